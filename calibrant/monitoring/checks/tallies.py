"""What each cohort's mature outcomes show, tallied so that later nights need not read them.

A row is mature once `monitor.outcome_delay` has passed since its date.
"""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from calibrant.arrays import Flags, Floats
from calibrant.columns.table import Table
from calibrant.columns.target import NO_OUTCOME
from calibrant.config import MonitorConfig
from calibrant.config.evaluation import Factor, Subgroup
from calibrant.config.fields import as_list
from calibrant.data.breakdown import FEW_NUMBERS, read_subgroups
from calibrant.errors import InputError, suggestion
from calibrant.evaluation.bootstrap import design_effect
from calibrant.evaluation.predictions import Predictions
from calibrant.models.model import CalibratedModel, group_size
from calibrant.monitoring.checks.sequential import Band
from calibrant.monitoring.history.records import (
    classes_of,
    groups_of,
    predictions_of,
    served,
    table_of,
)
from calibrant.monitoring.history.state import Cohort, OutcomeTally, evidence_of
from calibrant.monitoring.watch import Watch

_TALLIED_COHORTS = 1000
Cuts = dict[str, list[float]]


def tally_outcomes(watch: Watch) -> dict[str, Any]:
    """Give the state's fields after a tally of each cohort that has changed or matured."""
    state, cutoff, bands = watch.state, _cutoff(watch), bands_of(watch.model, watch.settings)
    deciding = watch.settings.model_dump_json(include={"missing_outcome", "min_loss"})
    used, cuts = f"{deciding}{watch.delay}{watch.roles.subgroups}", dict(state.cuts)
    before = np.inf if state.mature_until is None else state.mature_until
    cohorts = [cohort.model_copy() for cohort in state.cohorts]
    for cohort in cohorts:
        first, last = cohort.dates
        if first <= max(before, cutoff) and last > min(before, cutoff) and before != cutoff:
            cohort.tallied = cohort.assessed = False
        cohort.tallied &= used == state.tallied_with
    for cohort, records in watch.history.read(c for c in evidence_of(cohorts) if not c.tallied):
        _tally(cohort, mature_rows(records, watch), bands, cuts, watch)
    for cohort in [each for each in cohorts if each.tallies][:-_TALLIED_COHORTS]:
        cohort.tallies = []
    mature_until = cutoff if np.isfinite(cutoff) else None
    return {"cohorts": cohorts, "cuts": cuts, "tallied_with": used, "mature_until": mature_until}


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
    """Give the date of the last mature row. That it had no event is only known from a delivery."""
    events_only = watch.settings.missing_outcome is not None and not watch.is_replay
    known_until = watch.state.outcomes_heard if events_only else watch.today
    return known_until - watch.delay if watch.delay else np.inf


def mature_rows(records: pd.DataFrame, watch: Watch) -> pd.DataFrame:
    """Keep the records that are old enough to judge, and give each its ``class`` if it has one."""
    records = records[(records["date"] <= _cutoff(watch)) & (records["weight"] > 0)]
    outcomes = records["outcome"]
    if (meaning := watch.settings.missing_outcome) is not None:
        if watch.delay is None:
            raise InputError(
                "monitor.missing_outcome needs outcome_delay, to say when one is missing."
            )
        if classes_of(pd.Series([meaning]), watch.model)[0] == NO_OUTCOME:
            hint = suggestion(meaning, watch.model.target.classes)
            raise InputError(f"monitor.missing_outcome is {meaning!r}, which is no outcome. {hint}")
        outcomes = outcomes.mask(outcomes == "", meaning)
    return records.assign(**{"class": classes_of(outcomes, watch.model)})


def _tally(
    cohort: Cohort, mature: pd.DataFrame, bands: dict[int, Band], cuts: Cuts, watch: Watch
) -> None:
    model, known = watch.model, (mature["class"] != NO_OUTCOME).to_numpy()
    cohort.mature, cohort.known = len(mature), int(known.sum())
    cohort.selection = _selection(mature, known, watch)
    own = mature[known & (mature["version"] == watch.champion.number)]
    cohort.version, cohort.tallies = watch.champion.number, []
    if len(own):
        predictions = predictions_of(own, served(own, model))
        groups = {("", ""): np.ones(len(own), bool)} | {
            (column, group): (labels == group).to_numpy()
            for column, labels in _subgroups(table_of(own), cuts, watch).items()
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


def _subgroups(table: Table, cuts: Cuts, watch: Watch) -> pd.DataFrame:
    """Give each row's groups, for the entries of `evaluation.subgroups` that its cells allow."""
    entries: list[Subgroup] = []
    for entry in watch.roles.subgroups:
        with suppress(InputError):  # These rows lack the column, which the intake has noted.
            fixed = [_with_cuts(factor, table, cuts) for factor in as_list(entry)]
            read_subgroups(table, [fixed])
            entries.append(fixed)
    return read_subgroups(table, entries)


def _with_cuts(factor: Factor, table: Table, cuts: Cuts) -> Factor:
    """Cut numbers at the quartiles of the first rows to have them, and not at each night's own."""
    if not isinstance(factor, str):
        return factor
    cells = table[factor]
    if factor not in cuts and cells.dtype.kind == "f" and cells.nunique() > FEW_NUMBERS:
        cuts[factor] = np.unique(np.nanquantile(cells, [0.25, 0.5, 0.75], method="lower")).tolist()
    return {factor: cuts[factor]} if factor in cuts else factor
