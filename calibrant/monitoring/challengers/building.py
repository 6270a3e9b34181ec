"""This builds a challenger from recent outcomes, when they show that the champion is wrong."""

from dataclasses import replace

import numpy as np
import pandas as pd

from calibrant.data.dataset import Dataset
from calibrant.errors import InputError
from calibrant.models.model import CalibratedModel, Provenance
from calibrant.monitoring.challengers.judging import (
    FEWEST_OF_A_CLASS,
    MOST_LABELLED_ROWS,
    Challenge,
    ChallengerResult,
    compare_with_champion,
    sound_rows,
)
from calibrant.monitoring.checks.outcomes import OUTCOME_CHECKS
from calibrant.monitoring.checks.review import Review
from calibrant.monitoring.history.records import groups_of, values_of, weights_of
from calibrant.monitoring.watch import Watch
from calibrant.training.updates import refit_calibrator, retrain

_FEWEST_ROWS = 500
_HELD_OUT_SHARE = 0.3
_PROMISING = 1.0
"""A challenger that leads by this many standard errors is given more nights."""


def build_challenger(watch: Watch, review: Review, standing: Challenge) -> Challenge:
    """Build a challenger if the champion needs one and has none that will do, or say why not."""
    failing = watch.state.incidents.keys() & OUTCOME_CHECKS
    if not failing or (standing.result and standing.result.clearly_better):
        return standing
    try:
        _refuse_to_build(watch, review, standing, failing)
        return Challenge(_build(watch, review), standing.notes)
    except Exception as error:  # The night's findings matter more than its challenger.
        reason = str(error) if isinstance(error, InputError) else f"it failed with {error!r}."
        return replace(standing, notes=(*standing.notes, f"No challenger was built: {reason}"))


def _refuse_to_build(watch: Watch, review: Review, standing: Challenge, failing: set[str]) -> None:
    method, result = watch.settings.challenger, standing.result
    reasons = {
        "monitor.challenger is none.": method == "none",
        "the model is not watched as a champion, which one could replace.": not watch.follows_alias,
        "the data look broken, and it would learn their fault.": review.looks_broken,
        "too few outcomes are new.": review.labelled.records is None,
        f"a calibrator cannot mend {' or '.join(sorted(failing))}.": (
            "calibration" not in failing and method != "retrain"
        ),
        "the last one has not been judged yet.": standing.is_waiting,
        "the last one is ahead, and needs more outcomes.": result and result.lead > _PROMISING,
    }
    if reason := next((reason for reason, holds in reasons.items() if holds), None):
        raise InputError(reason)


def _build(watch: Watch, review: Review) -> ChallengerResult:
    """Fit on the outcomes since the champion went wrong, but for the latest: its first look."""
    settings, off, classes = watch.settings, review.outcomes.off, watch.model.target.classes
    assert review.labelled.records is not None
    fresh = min(len(review.labelled.records), MOST_LABELLED_ROWS)
    held_out = round(_HELD_OUT_SHARE * fresh)
    since = min(max(fresh, off.rows if off else 0), MOST_LABELLED_ROWS) - held_out
    # Rows from before the error dilute it, so a new model takes no more than the old one had.
    trained_on = watch.model.provenance.training_rows if settings.challenger == "retrain" else 0
    count = settings.challenger_rows or max(
        _FEWEST_ROWS, since, min(trained_on, MOST_LABELLED_ROWS)
    )
    if not (found := sound_rows(watch, review, count + held_out)):
        raise InputError("no sound rows have outcomes.")
    cohorts, parts = zip(*found, strict=True)
    records = pd.concat(parts).sort_values(["date", "time", "row"])
    fitted, first_look = records[:-held_out].tail(count), records[-held_out:]
    sizes = np.bincount(fitted["class"], minlength=len(classes))
    if sizes.min() < FEWEST_OF_A_CLASS:
        raise InputError(f"only {sizes.min()} recent outcomes are {classes[sizes.argmin()]!r}.")
    if settings.challenger == "retrain":
        model = retrain(watch.model, _dataset_of(fitted, watch), watch.config)
    else:
        model = refit_calibrator(watch.model, _dataset_of(fitted, watch))
    model = replace(model, provenance=_provenance(model, len(fitted), watch))
    return replace(compare_with_champion(model, first_look, cohorts, watch, review), built=True)


def _dataset_of(records: pd.DataFrame, watch: Watch) -> Dataset:
    """Give labelled records as a training table, with their weights, groups and order in time."""
    champion, times = watch.model, records["time"].to_numpy()
    if np.isnan(times).any():
        ordered = champion.provenance.ordered or watch.config.split.ordered or watch.roles.time
        times = np.arange(len(records), dtype=float) if ordered else None
    values, outcomes = values_of(records, champion.schema), records["class"].to_numpy()
    structure = weights_of(records), groups_of(records), times
    return Dataset(champion.schema, champion.target, values, outcomes, *structure, origin="nights")


def _provenance(model: CalibratedModel, rows: int, watch: Watch) -> Provenance:
    """Say how the model came about, and hand on the columns that its own nights will need."""
    roles, made = watch.roles, watch.model.provenance
    return model.provenance.model_copy(
        update={
            "origin": f"{watch.settings.challenger} on {rows:,} recent outcomes",
            "group": roles.group,
            "weight": roles.weight,
            "subgroups": roles.subgroups,
            "columns": made.columns,
        }
    )
