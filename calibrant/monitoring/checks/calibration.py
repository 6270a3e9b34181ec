"""The evidence that the champion is miscalibrated, overall or in a group."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from calibrant.columns.dates import date_text
from calibrant.errors import counted
from calibrant.evaluation.predictions import Forecast
from calibrant.formatting import percent
from calibrant.monitoring.checks.results import CheckResult, alert, passed, waiting
from calibrant.monitoring.checks.sequential import Cusum, cusum, limit_of
from calibrant.monitoring.checks.tallies import rates_of
from calibrant.monitoring.history.state import Cohort, OutcomeTally
from calibrant.monitoring.watch import Watch

_MOST_GROUPS_NAMED = 4
_FEWEST_TO_WANDER, _MOST_TO_WANDER = 6, 15


@dataclass(frozen=True, eq=False)
class Stream:
    """The evidence on one class, overall or in one group, since the test last reset."""

    test: Cusum
    cohorts: list[Cohort]
    tallies: list[OutcomeTally]

    @property
    def rows(self) -> int:
        """Count the outcomes behind the evidence."""
        return sum(tally.rows for tally in self.tallies)

    @property
    def since(self) -> str:
        """Give the day of the first of those rows."""
        return date_text(np.floor(min(cohort.dates[0] for cohort in self.cohorts)))

    def sentence(self) -> str:
        """Say how the probabilities have erred."""
        said, seen, _ = rates_of(self.tallies)
        return (
            f"probabilities of {self.tallies[0].label!r} have been {self.test.alternative} "
            f"since {self.since}: on {counted(self.rows, 'outcome')} the model said "
            f"{percent(said)} on average and {percent(seen)} happened"
        )


def streams_of(watch: Watch, usable: list[Cohort], grouped: bool) -> list[Stream]:
    """Run the sequential test on each class, overall or in each group, the strongest first."""
    series: dict[tuple[str, str, str], list[tuple[Cohort, OutcomeTally]]] = defaultdict(list)
    for cohort in usable:
        for each in cohort.tallies if cohort.version == watch.champion.number else ():
            if bool(each.column) == grouped:
                series[each.label, each.column, each.group.lower()].append((cohort, each))
    limit, streams = limit_of(watch.settings, max(len(series), 1)), []
    for pairs in series.values():
        test = cusum([tally.ratios for _, tally in pairs], limit)
        cohorts, tallies = zip(*pairs[test.start :], strict=True)
        streams.append(Stream(test, list(cohorts), list(tallies)))
    return sorted(streams, key=lambda each: (each.test.is_off, each.test.evidence), reverse=True)


def check_calibration(
    worst: Stream, tonight: Forecast, cohorts: list[Cohort], watch: Watch
) -> CheckResult:
    """Judge the strongest evidence, and tell a fault of the inputs from one of the model."""
    test = worst.test
    if not test.is_off:
        said, seen = (percent(tonight.mean(e)) for e in (tonight.probabilities, tonight.outcomes))
        return passed(
            "calibration",
            f"On {counted(len(tonight.outcomes), 'outcome')} the model said {said} on average and "
            f"{seen} happened. The evidence of miscalibration is {test.evidence:.1f}, and it "
            f"alerts at {test.limit:.1f}.",
        )
    detail = f"The {worst.sentence()}."
    if cause := not _wanders(cohorts) and _blamed_on_inputs(worst, watch):
        return alert("calibration", f"{detail} {cause}", "fix or accept")
    # A slope that is wrong can be a shadow of the level, and is no news beside it.
    subjects = {test.alternative} & {"too low", "too high"}
    return alert("calibration", detail, "recalibrate", subjects)


def _blamed_on_inputs(off: Stream, watch: Watch) -> str | None:
    """Name the drift that moved the predictions while the outcomes stayed as they were."""
    pairs = [(c, tally) for c, tally in zip(off.cohorts, off.tallies, strict=True) if c.drifted]
    if sum(tally.rows for _, tally in pairs) <= off.rows / 2:
        return None
    said, seen, _ = rates_of([tally for _, tally in pairs])
    position = watch.model.target.classes.index(off.tallies[0].label)
    usual = float(np.mean(watch.model.reference.probabilities[:, position]))
    if abs(seen - usual) >= abs(said - usual) / 3:
        return None
    return (
        f"The rate has stayed near its usual {percent(usual)}, so it is the inputs that changed. "
        f"{pairs[-1][0].drifted}"
    )


def _wanders(cohorts: list[Cohort]) -> bool:
    """Tell whether predictions move from night to night, as a market does. A fault is a step."""
    tallies = [cohort.tallies[0] for cohort in cohorts if cohort.tallies][-_MOST_TO_WANDER:]
    if len(tallies) < _FEWEST_TO_WANDER:
        return False
    said, worth = np.array([(each.predicted, each.worth) for each in tallies]).T
    errors = np.sqrt(said * (1 - said) / worth)
    return bool(np.median(np.abs(np.diff(said)) - 1.5 * np.hypot(errors[1:], errors[:-1])) > 0)


def check_subgroups(streams: list[Stream], all_are_off: bool) -> CheckResult:
    """Name the groups that are miscalibrated, or that stand out where the whole model is."""
    if not streams:
        return waiting("subgroups", "The rows lack the columns of the subgroups.")
    off = [each for each in streams if each.test.is_off and (not all_are_off or _stands_out(each))]
    if not off:
        verb = "errs by more than the rest" if all_are_off else "shows an error"
        return passed("subgroups", f"No group {verb}.")
    names = [f"{each.tallies[0].column} is {each.tallies[0].group!r}" for each in off]
    pairs = zip(names, off, strict=True)
    sentences = [f"Where {name}, the {each.sentence()}." for name, each in pairs]
    if more := len(sentences[_MOST_GROUPS_NAMED:]):
        sentences[_MOST_GROUPS_NAMED:] = [f"So it is in {counted(more, 'more group')}."]
    return alert("subgroups", " ".join(sentences), "mend group", names)


def _stands_out(stream: Stream) -> bool:
    """Tell whether a group errs by clearly more than the rest, when the whole model is off."""
    own = stream.tallies[0]
    rest = [
        each
        for cohort in stream.cohorts
        for each in cohort.tallies
        if (each.label, each.column) == (own.label, own.column) and each.group != own.group
    ]
    if not rest:
        return False
    gaps, variances = [], []
    for said, seen, rows in (rates_of(stream.tallies), rates_of(rest)):
        seen = (seen * rows + 0.5) / (rows + 1)
        gaps.append(logit(seen) - logit(np.clip(said, 1e-9, 1 - 1e-9)))
        variances.append(1 / (rows * seen * (1 - seen)))
    return bool(np.sign(gaps[0]) * (gaps[0] - gaps[1]) > 0.2 + 2 * np.sqrt(sum(variances)))
