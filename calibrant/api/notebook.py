"""A result's plot, its report and its form in a notebook."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from calibrant.config import Config
from calibrant.errors import InputError, suggestion
from calibrant.evaluation.candidates import Candidate, Contender
from calibrant.evaluation.comparison import Comparison

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from calibrant.training.pipeline import Setup

_MOST_CURVES = 6


@dataclass(frozen=True, eq=False)
class Findings:
    """What a search or an audit keeps, to show its result from."""

    title: str
    comparison: Comparison[Contender]
    config: Config
    setup: "Setup | None" = None

    def telling(self) -> list[Contender]:
        """Pick the winner's model before and after calibration, or an audit's best columns."""
        ranked = self.comparison.ranked
        if not self.setup:
            return list(ranked[:_MOST_CURVES])
        own = [each for each in ranked if each.base == ranked[0].base]
        before = [each for each in own if each.method == "raw"]
        return [each for each in own if each.method != "raw"][:1] + before


class Reported:
    """A result's plot, its report and its form in a notebook."""

    _findings: Findings | None

    def plot(self, ax: "Axes | None" = None, *, names: Sequence[str] | None = None) -> "Axes":
        """Draw reliability curves on ``ax``, or on new axes, and give the axes.

        ``names`` are those of the leaderboard. By default a search draws its winner before and
        after calibration, and an audit its best six.
        """
        from calibrant.reporting.reliability import draw_curves

        found = self._found()
        by_name = {each.name: each for each in found.comparison.ranked}
        names = [names] if isinstance(names, str) else list(names or [])
        for name in names:
            if name not in by_name:
                raise InputError(f"There is no candidate {name!r}. {suggestion(name, by_name)}")
        if ax is None:
            import matplotlib.pyplot as plt

            ax = plt.subplots(figsize=(5, 5))[1]
        draw_curves(ax, [by_name[name] for name in names] or found.telling())
        return ax

    def report(self, path: str | Path) -> Path:
        """Write the full report as one HTML file, and give its path."""
        from calibrant.evaluation.study import study_model
        from calibrant.reporting import artifacts
        from calibrant.reporting.pages import comparison_page
        from calibrant.reporting.style import colours_of
        from calibrant.workspace.folders import write_report

        found, studies = self._found(), []
        comparison, config, setup = found.comparison, found.config, found.setup
        winner = comparison.winner
        colour = colours_of(each.base for each in comparison.ranked)[winner.base]
        files = artifacts.comparison_files(comparison)
        files |= artifacts.contender_files(
            winner.name, colour, winner.assessment, winner.test, for_page=True
        )
        if setup and isinstance(winner, Candidate) and config.explain.candidates != "none":
            studies.append(study_model(winner.model, setup.dataset, setup.split, config))
            files |= artifacts.study_files(studies[0], colour)
        dataset = setup.dataset if setup else None
        page = comparison_page(
            found.title, comparison, files, config, dataset, studies, by_command=False
        )
        return write_report(Path(path), page)

    def _inline(self) -> str:
        from calibrant.reporting.pages import inline_page
        from calibrant.reporting.reliability import curves_figure

        found = self._found()
        return inline_page(found.comparison, curves_figure(found.telling()).png)

    def _found(self) -> Findings:
        if (found := getattr(self, "_findings", None)) is None:
            raise InputError("There is nothing to show before a fit, and a pickle keeps no curves.")
        return found
