"""This tallies what each cohort's mature outcomes show, so that later nights need not read them.

A row is mature once `monitor.outcome_delay` has passed since its date.
"""

import numpy as np
import pandas as pd

from calibrant.arrays import Flags, Floats
from calibrant.columns.target import NO_OUTCOME
from calibrant.config import MonitorConfig
from calibrant.errors import InputError, suggestion
from calibrant.evaluation.bootstrap import design_effect
from calibrant.evaluation.predictions import Predictions
from calibrant.models.model import CalibratedModel, group_size
from calibrant.monitoring.checks.groupings import subgroups_of
from calibrant.monitoring.checks.sequential import Band
from calibrant.monitoring.history.records import (
    classes_of,
    groups_of,
    predictions_of,
    served,
    table_of,
)
from calibrant.monitoring.history.state import Cohort, OutcomeTally
from calibrant.monitoring.watch import Watch

_TALLIED_COHORTS = 1000


def tally_outcomes(watch: Watch) -> None:
    """Tally each cohort whose rows or outcomes have changed, or have matured."""
    _mark_due(watch)
    bands, cohorts = bands_of(watch.model, watch.settings), watch.state.cohorts
    for cohort, records in watch.history.read(each for each in cohorts if not each.tallied):
        _tally(cohort, mature_rows(records, watch), bands, watch)
    for cohort in [each for each in cohorts if each.tallies][:-_TALLIED_COHORTS]:
        cohort.tallies = []


def rates_of(tallies: list[OutcomeTally]) -> tuple[float, float, float]:
    """Pool tallies into the rate predicted, the rate observed and the rows that they are worth."""
    rates = [(each.predicted, each.observed) for each in tallies]
    said, seen = np.average(rates, axis=0, weights=[each.rows for each in tallies])
    return float(said), float(seen), sum(each.worth for each in tallies)


def bands_of(model: CalibratedModel, settings: MonitorConfig) -> dict[int, Band]:
    """Give the band of each modelled class of a model."""
    made = model.provenance
    fitted = made.calibration_rows or max(made.training_rows, len(model.reference.outcomes))
    if model.held_out and not made.calibration_rows:
        # A table that was thinned to data.base_rate is worth half the rows behind its events.
        events = np.bincount(model.held_out.outcomes).min()
        rate = model.reference.probabilities.mean(axis=0).min()
        fitted = max(fitted, round(events / rate / 2))
    rows = round(fitted / (made.group_size or 1))
    reference = Predictions(model.reference.outcomes, model.reference.probabilities)
    return {at: Band.of(reference.probabilities[:, at], rows, settings) for at in reference.outputs}


def _cutoff(watch: Watch) -> float:
    delay = watch.settings.delay_days
    return np.inf if delay is None else watch.today - delay


def _mark_due(watch: Watch) -> None:
    """Mark the cohorts that have matured since the last night, or all if a setting changed."""
    state, settings, cutoff = watch.state, watch.settings, _cutoff(watch)
    deciding = {"outcome_delay", "missing_outcome", "min_loss"}
    used = f"{settings.model_dump_json(include=deciding)}{watch.roles.subgroups}"
    before = np.inf if state.mature_until is None else state.mature_until
    for cohort in state.cohorts:
        first, last = cohort.dates
        if first <= max(before, cutoff) and last > min(before, cutoff) and before != cutoff:
            cohort.tallied = cohort.assessed = False
        cohort.tallied &= used == state.tallied_with
    state.tallied_with, state.mature_until = used, cutoff if np.isfinite(cutoff) else None


def mature_rows(records: pd.DataFrame, watch: Watch) -> pd.DataFrame:
    """Keep the records that are old enough to judge, and give each its ``class`` if it has one."""
    records = records[(records["date"] <= _cutoff(watch)) & (records["weight"] > 0)]
    outcomes = records["outcome"]
    if (meaning := watch.settings.missing_outcome) is not None:
        if classes_of(pd.Series([meaning]), watch.model)[0] == NO_OUTCOME:
            hint = suggestion(meaning, watch.model.target.classes)
            raise InputError(f"monitor.missing_outcome is {meaning!r}, which is no outcome. {hint}")
        outcomes = outcomes.mask(outcomes == "", meaning)
    return records.assign(**{"class": classes_of(outcomes, watch.model)})


def _tally(cohort: Cohort, mature: pd.DataFrame, bands: dict[int, Band], watch: Watch) -> None:
    model, known = watch.model, (mature["class"] != NO_OUTCOME).to_numpy()
    cohort.mature, cohort.known = len(mature), int(known.sum())
    cohort.selection = _selection(mature, known, watch)
    own = mature[known & (mature["version"] == watch.champion.number)]
    cohort.version, cohort.tallies = watch.champion.number, []
    if len(own):
        predictions = predictions_of(own, served(own, model))
        groups = {("", ""): np.ones(len(own), bool)} | {
            (column, group): (labels == group).to_numpy()
            for column, labels in subgroups_of(table_of(own), watch)[1].items()
            for group in labels.unique()
        }
        for (column, group), rows in groups.items():
            part = predictions.take(rows)
            cohort.tallies += [
                _tally_of(part, at, band, rows.mean(), model.target.classes[at], column, group)
                for at, band in bands.items()
            ]
    cohort.tallied = True


def _tally_of(
    part: Predictions, at: int, band: Band, share: float, label: str, column: str, group: str
) -> OutcomeTally:
    forecast = part.of_class(at)
    residuals = forecast.outcomes - forecast.probabilities
    # Unequal weights, and rows of a group that err together, make each row count for less.
    effect = design_effect(residuals, forecast.weights, part.groups) * (forecast.weights**2).mean()
    return OutcomeTally(
        label=label,
        column=column,
        group=group,
        rows=len(part),
        worth=round(len(part) / effect, 1),
        predicted=forecast.mean(forecast.probabilities),
        observed=forecast.mean(forecast.outcomes),
        ratios=(band.ratios(forecast, share) / effect).round(4).tolist(),
    )


def _selection(mature: pd.DataFrame, known: Flags, watch: Watch) -> tuple[float, float]:
    """Test whether having an outcome goes with the probability, as it does if bad news is fast."""
    if known.all() or not known.any():
        return 0.0, 0.0
    rarest = watch.model.reference.probabilities.mean(axis=0).argmin()
    p: Floats = np.nan_to_num(served(mature, watch.model)[:, rarest])
    variance = len(p) * p.var() * known.var() * group_size(groups_of(mature))
    return float((p - p.mean()) @ known), float(variance)
