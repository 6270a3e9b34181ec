"""Figures of calibration: reliability curves, histograms, subgroups and net benefit."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from calibrant.evaluation.assessment import Assessment
from calibrant.evaluation.candidates import Contender, best_of_each_model
from calibrant.evaluation.curves import Curves
from calibrant.reporting.style import (
    BAND,
    GREY,
    INK,
    LOWERS,
    RAISES,
    as_percent,
    colours_of,
    drawn,
    inches_of,
    line_of,
    panel,
    plain,
    probability_axis,
)

_PREDICTED, _OBSERVED = "Predicted probability", "How often it happened"
_BY_VERDICT = {"calibrated": LOWERS, "inconclusive": GREY, "miscalibrated": RAISES}
_SQUARE = 3.2
"""The plot of a reliability curve is this many inches high."""
_MOST_CURVES = 8


class _Line(NamedTuple):
    contender: Contender
    label: str
    colour: str


def _highest(curves: Iterable[pd.DataFrame]) -> float:
    return max(each[["predicted", "observed", "band_high"]].to_numpy().max() for each in curves)


def _last_bar(curves: Curves) -> float:
    return curves.histogram["to"][curves.histogram["share"] > 0].max()


def _frame(ax: Axes, title: str, base_rate: float, highest: float) -> None:
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, zorder=1.5)
    ax.set(title=title, xlabel=_PREDICTED, ylabel=_OBSERVED)
    probability_axis(ax, "x", base_rate, highest)
    probability_axis(ax, "y", base_rate, highest)


def _band(ax: Axes, curve: pd.DataFrame) -> None:
    band = curve["predicted"], curve["band_low"], curve["band_high"]
    ax.fill_between(*band, color=BAND, label="Band of a calibrated model")
    if len(curve) == 1:  # The band has no width.
        ax.vlines(*band, color=BAND, linewidth=4, zorder=1)


def _banded(title: str, curve: pd.DataFrame, base_rate: float, **style: Any) -> Figure:
    figure, (ax,) = panel(_SQUARE)
    figure.set_label("curve")
    _frame(ax, title, base_rate, _highest([curve]))
    _band(ax, curve)
    ax.plot(curve["predicted"], curve["observed"], linewidth=1.6, clip_on=False, **style)
    return figure


def _histogram(ax: Axes, curves: Curves, **style: Any) -> None:
    ax.stairs(curves.histogram["share"], [0, *curves.histogram["to"]], **style)
    ax.set(xlabel=_PREDICTED, ylabel="Share of rows")
    ax.locator_params(axis="y", nbins=3)
    ax.yaxis.set_major_formatter(as_percent())


@drawn
def reliability_figure(name: str, assessment: Assessment, colour: str) -> list[Figure]:
    """Draw the reliability curve in bins and without, each in the band of a calibrated model."""
    curves, rate = assessment.headline_curves, assessment.base_rate
    title = f"{plain(name, 22)}{', top label' * (len(assessment.curves) > 1)}: in bins"
    binned = _banded(title, curves.binned, rate, color=colour, marker="o")
    binned.axes[0].legend(loc="upper left")
    return [binned, _banded("The same, without bins", curves.isotonic, rate, color=colour)]


def draw_curves(ax: Axes, contenders: Sequence[Contender]) -> None:
    """Draw reliability curves on any axes, in the band that the first would have if calibrated."""
    first, colours = contenders[0].assessment, colours_of(each.base for each in contenders)
    _band(ax, first.headline_curves.binned)
    lines = [_Line(each, each.name, colours[each.base]) for each in contenders]
    _overlay(ax, lines, "Top label" * (len(first.curves) > 1))


def _overlay(ax: Axes, lines: Sequence[_Line], title: str) -> None:
    curves = [line.contender.assessment.headline_curves.binned for line in lines]
    _frame(ax, title, lines[0].contender.assessment.base_rate, _highest(curves))
    for at, (line, curve) in enumerate(zip(lines, curves, strict=True)):
        label = f" {plain(line.label, 22)}"  # A legend skips a label that starts with "_".
        style = line_of(line.contender.method)
        style.update(color=line.colour, label=label, zorder=3 - at / len(lines))
        ax.plot(curve["predicted"], curve["observed"], **style)
    ax.legend(loc="upper left", frameon=True, edgecolor="none", handlelength=2.4, labelspacing=0.25)


def _overlay_with_histograms(lines: Sequence[_Line], title: str) -> Figure:
    figure, (top, bottom) = panel(_SQUARE, 0.9)
    bottom.sharex(top)
    _overlay(top, lines, title + ", top label" * (len(lines[0].contender.assessment.curves) > 1))
    for contender, _, colour in lines:
        style = {"color": colour, "linestyle": line_of(contender.method)["linestyle"]}
        _histogram(bottom, contender.assessment.headline_curves, linewidth=1.1, **style)
    highest = max(_last_bar(line.contender.assessment.headline_curves) for line in lines)
    if highest > top.get_xlim()[1]:
        probability_axis(top, "x", lines[0].contender.assessment.base_rate, highest)
    top.set(xlabel="")
    top.tick_params(labelbottom=False)
    return figure


@drawn
def curves_figure(contenders: Sequence[Contender]) -> Figure:
    """Draw the contenders' reliability curves in one small panel."""
    figure, (ax,) = panel(_SQUARE)
    draw_curves(ax, contenders)
    return figure


@drawn
def classwise_figure(assessment: Assessment, colour: str) -> list[Figure]:
    """Draw a reliability curve for each class against the rest."""
    return [
        _banded(
            f"Class {plain(label, 30)}",
            curves.binned,
            np.average(curves.binned["observed"], weights=curves.binned["rows"]),
            color=colour,
            marker="o",
        )
        for label, curves in list(assessment.curves.items())[1:]
    ]


@drawn
def histogram_figure(name: str, assessment: Assessment, colour: str) -> Figure:
    """Draw how often each probability is given."""
    figure, (ax,) = panel(1.6)
    curves, rate = assessment.headline_curves, assessment.base_rate
    _histogram(ax, curves, color=colour, fill=True)
    tallest = curves.histogram["share"].max()
    ax.set_ylim(0, next(each for each in (0.1, 0.2, 0.4, 0.6, 1.0) if each >= min(tallest, 1)))
    figure.set_label("histogram")
    label = "Accuracy" if len(assessment.curves) > 1 else "Base rate"
    ax.axvline(rate, color=GREY, linewidth=1, linestyle="--", label=label)
    ax.set(title=plain(name, 18) + ", top label" if len(assessment.curves) > 1 else plain(name, 26))
    probability_axis(ax, "x", rate, _last_bar(curves))
    ax.legend(loc="lower right", bbox_to_anchor=(1.03, 0.97), borderpad=0)
    return figure


@drawn
def together_figure(ranked: Sequence[Contender]) -> Figure:
    """Draw the reliability curve and the histogram of each model's best candidate."""
    colours, best = colours_of(each.base for each in ranked), best_of_each_model(ranked)
    lines = [_Line(each, each.name, colours[each.base]) for each in best[:_MOST_CURVES]]
    title = "The best of each model" if len(best) < len(ranked) else "All candidates"
    return _overlay_with_histograms(lines, title if len(lines) == len(best) else "The best eight")


@drawn
def before_and_after_figure(ranked: Sequence[Contender]) -> list[Figure]:
    """Draw a panel for each base model, with a curve for each of its calibrators."""
    colours = colours_of(each.base for each in ranked)
    lines: dict[str, list[_Line]] = {}
    for each in ranked:
        colour = GREY if each.method == "raw" else colours[each.base]
        lines.setdefault(each.base, []).append(_Line(each, str(each.method), colour))
    return [_overlay_with_histograms(own, plain(base, 24)) for base, own in lines.items()]


@drawn
def subgroup_figure(table: pd.DataFrame) -> list[Figure]:
    """Draw each subgroup's gap with its interval, in a panel for each column."""
    table = table.dropna(subset="gap")
    reach = 105 * table[["gap_low", "gap_high"]].abs().to_numpy().max()
    panels = []
    for column, groups in table.groupby("column", sort=False):
        labels, places = [plain(each, 22) for each in groups["group"]], np.arange(len(groups))
        left = max(0.8, 0.25 + max(map(inches_of, labels)))
        figure, (ax,) = panel(0.2 + 0.26 * len(groups), left=left)
        shades = [_BY_VERDICT[verdict] for verdict in groups["verdict"]]
        ax.hlines(places, 100 * groups["gap_low"], 100 * groups["gap_high"], colors=shades)
        ax.scatter(100 * groups["gap"], places, color=shades, s=22)
        ax.axvline(0, color=GREY, linewidth=0.8)
        ax.set_yticks(places, labels)
        ax.locator_params(axis="x", nbins=5)
        ax.set(title=plain(column, 26), xlim=(-reach, reach), ylim=(len(groups) - 0.5, -0.5))
        ax.set_xlabel("Happened minus predicted, in points")
        panels.append(figure)
    return panels


@drawn
def backtest_figure(table: pd.DataFrame) -> list[Figure]:
    """Draw what was predicted and what happened in each period, beside each period's verdict."""
    labels = [plain(period, 46).replace(" to ", " to\n") for period in table["period"]]
    left = max(0.8, 0.25 + max(inches_of(line) for each in labels for line in each.splitlines()))
    places, shades = np.arange(len(table)), [_BY_VERDICT[each] for each in table["verdict"]]
    rates, (ax,) = panel(0.3 + 0.42 * len(table), left=left)
    low, high = (table["predicted"] + table[end].astype(float) for end in ("gap_low", "gap_high"))
    ax.hlines(places, low.clip(0, 1), high.clip(0, 1), colors=shades)
    ax.scatter(table["observed"], places, color=shades, s=34, zorder=3)
    ax.plot(table["predicted"], places, "|:", color=INK, markersize=12, linewidth=0.8)
    ax.set_yticks(places, labels)
    ax.xaxis.set_major_formatter(as_percent())
    ax.locator_params(axis="x", nbins=4)
    ax.set(title="Predicted (|) and happened (●)", ylim=(len(table) - 0.5, -0.5))
    ax.set_xlabel("Share of the period's rows")
    return [rates]


@drawn
def net_benefit_figure(contender: Contender, table: pd.DataFrame, colour: str) -> Figure:
    """Draw the decision curve, beside acting on all and on none."""
    figure, (ax,) = panel(2.4)
    thresholds, found = table["threshold"], contender.assessment
    model, everyone = 100 * table["model"], 100 * table["act_on_all"]
    ax.plot(thresholds, model, color=colour, linewidth=1.8, label=f" {plain(contender.name, 20)}")
    ax.plot(thresholds, everyone, color=GREY, linestyle="--", label=" Act on all")
    ax.axhline(0, color=GREY, linewidth=0.8, label=" Act on none")
    if found.decision:
        ax.axvline(found.decision.threshold, color=INK, linestyle=":", label=" Your threshold")
    best = max(model.max(), everyone.max(), 0.01)
    ax.set(xlabel="Act from this probability up", ylabel="Net benefit in 100 rows")
    ax.set(title="What acting on it is worth", ylim=(-0.15 * best, 1.1 * best))
    ax.locator_params(axis="y", nbins=6, steps=[1, 2, 5, 10])
    probability_axis(ax, "x", found.base_rate)
    ax.legend(loc="upper right")
    return figure
