"""This decides which rows can be judged by their outcomes.

Where only some mature rows have outcomes, they are judged only if they look like the rest, or if
the user says that they are a fair sample. Rows that were broken stop counting once sound ones come.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import ndtr

from calibrant.columns.target import NO_OUTCOME
from calibrant.errors import counted
from calibrant.evaluation.metrics import squared_errors
from calibrant.evaluation.predictions import Predictions
from calibrant.formatting import percent
from calibrant.monitoring.checks.inputs import MOST_ROWS
from calibrant.monitoring.checks.tallies import mature_rows
from calibrant.monitoring.history.records import predictions_of, served
from calibrant.monitoring.history.state import Cohort
from calibrant.monitoring.watch import Watch

_FEWEST_EVENTS = 5
_UNLIKE = 0.02
"""At this p-value, rows with outcomes differ from the rest. A false finding only means waiting."""


@dataclass(eq=False)
class Labelled:
    """These are the champion's mature rows with outcomes that no night has judged yet."""

    usable: list[Cohort]
    """All the cohorts whose outcomes can be judged, oldest first."""
    coverage: str
    """A sentence on the share of rows that have outcomes."""
    is_biased: bool
    records: pd.DataFrame | None = None
    """None while there are too few."""
    notes: list[str] = field(default_factory=list)

    def predictions(self, watch: Watch) -> Predictions:
        """Put what the champion said beside what happened."""
        assert self.records is not None
        return predictions_of(self.records, served(self.records, watch.model))


def gather_outcomes(watch: Watch) -> Labelled:
    """Choose the cohorts that can be judged, and draw the rows that tonight's metrics are of."""
    cohorts = [cohort for cohort in watch.state.cohorts if cohort.rows]
    partly_known = [cohort for cohort in cohorts if is_partial(cohort, watch)]
    score, variance = np.sum([(0, 0), *(cohort.selection for cohort in partly_known)], axis=0)
    is_biased = bool(variance and 2 * ndtr(-abs(score) / np.sqrt(variance)) < _UNLIKE)
    usable = [c for c in cohorts if c.known and not (is_biased and is_partial(c, watch))]
    found = Labelled(usable, _coverage(partly_known, is_biased, watch), is_biased)
    if partly_known:
        found.notes.append(found.coverage)
    if not next((cohort.broken for cohort in cohorts[::-1] if cohort.checked), True):
        found.usable = [cohort for cohort in usable if not cohort.broken]
        if left_out := sum(cohort.known for cohort in usable if cohort.broken):
            outcomes = counted(left_out, "outcome")
            found.notes.append(f"Broken rows have {outcomes}, which count once those are mended.")
    if fresh := [cohort for cohort in found.usable if not cohort.assessed]:
        _draw(fresh, found, watch)
    return found


def _draw(fresh: list[Cohort], found: Labelled, watch: Watch) -> None:
    share = min(1, MOST_ROWS / sum(cohort.known for cohort in fresh))
    records = pd.concat(
        each.sample(frac=share, random_state=0) if share < 1 else each
        for _, each in labelled_rows(fresh, watch)
    )
    for version, part in records.groupby("version"):
        said = predictions_of(part, served(part, watch.model))
        if version == watch.champion.number:
            found.records = part if _is_enough(said, watch) else None
        elif not np.isnan(said.probabilities).any():
            found.notes.append(
                f"{counted(len(said), 'outcome')} came for rows that version {version} scored: "
                f"Brier {said.headline().mean(squared_errors(said)):.4f}."
            )


def labelled_rows(cohorts: Iterable[Cohort], watch: Watch) -> Iterator[tuple[Cohort, pd.DataFrame]]:
    """Give the mature records of each cohort that have an outcome, with their ``class``."""
    for cohort, records in watch.history.read(cohorts):
        mature = mature_rows(records, watch)
        yield cohort, mature[mature["class"] != NO_OUTCOME]


def is_partial(cohort: Cohort, watch: Watch) -> bool:
    """Tell whether so many outcomes are unknown that they could bias the rarest class by 10%."""
    if not cohort.known or watch.settings.partial_outcomes == "fair":
        return False
    return bool(cohort.mature - cohort.known > 0.1 * watch.rarest_rate * cohort.mature)


def _is_enough(labelled: Predictions, watch: Watch) -> bool:
    """Many rows with no event are enough too, where the model expected plenty."""
    seen = len(labelled) - np.bincount(labelled.outcomes).max()
    expected = len(labelled) - labelled.probabilities.sum(axis=0).max()
    enough = len(labelled) >= watch.settings.min_outcomes
    return enough and max(seen, expected / 2) >= _FEWEST_EVENTS


def _coverage(partly_known: list[Cohort], is_biased: bool, watch: Watch) -> str:
    cohorts, delay = watch.state.cohorts, watch.settings.outcome_delay
    known, mature = np.sum(
        [(0, 0), *((c.known, c.mature) for c in partly_known or cohorts)], axis=0
    )
    rows = counted(mature, "row") + (f" at least {delay} old" if delay else "")
    share = f"{percent(known / max(mature, 1))} of {rows} have an outcome"
    if not partly_known:
        return f"{share}." if mature else f"No row is {delay} old yet." if delay else "No rows yet."
    setting = "monitor.missing_outcome" if delay else "monitor.outcome_delay"
    if is_biased:
        return (
            f"Only {share}, and those differ from the rest in their predicted risk, so they cannot "
            f"be judged. Set {setting}, or wait for the other outcomes."
        )
    return (
        f"Only {share}. They look like the rest, but may not be a fair sample, so nothing is "
        f"promoted on them. Set {setting}, or monitor.partial_outcomes to fair."
    )
