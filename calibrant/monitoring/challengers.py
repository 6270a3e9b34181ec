"""Challengers: how one is built from recent outcomes, and judged on cases that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise

import numpy as np
import pandas as pd

from calibrant.arrays import MIN_CASES
from calibrant.data.dataset import Dataset
from calibrant.errors import InputError, counted, listing
from calibrant.evaluation.assessment import Assessment
from calibrant.evaluation.metrics import squared_errors
from calibrant.evaluation.selection import is_ahead
from calibrant.formatting import points
from calibrant.models.model import CalibratedModel
from calibrant.monitoring.alerts import looks_broken
from calibrant.monitoring.checks.discrimination import Fall
from calibrant.monitoring.checks.feeds import deliveries, patience
from calibrant.monitoring.checks.outcomes import (
    FEWEST_EVENTS,
    OUTCOME_CHECKS,
    OutcomeFindings,
    is_partial,
    labelled_rows,
)
from calibrant.monitoring.checks.results import Findings, crashed
from calibrant.monitoring.history.records import (
    groups_of,
    key_of,
    lacking,
    rescored,
    seen_in_training,
    values_of,
    weights_of,
)
from calibrant.monitoring.history.state import Cohort, Judgement
from calibrant.monitoring.intake.ledger import Intake
from calibrant.monitoring.rivals import assessed
from calibrant.monitoring.watch import LONG_AGO, Version, Watch
from calibrant.training.updates import refit_calibrator, retrain

_FEWEST_ROWS, _MOST_ROWS = 500, 50_000
_HELD_OUT_SHARE = 0.3
_MANY_EXPECTED = 10
_TRIES = 18
"""A challenger is judged night after night. Allowing for so many asks for three standard errors."""
_RECENT_DAYS, _DAYS_OF_A_FALL = 365, 6
_DOUBTS = {
    "schema": "a file could not be read whole",
    "repeated_ids": "rows wait for monitor.repeated_ids",
    "join": "outcomes have joined no row",
    "new_outcomes": "outcomes have stopped",
}
"""While one of these alerts is open, some row or outcome is not accounted for."""


@dataclass(eq=False)
class Challenge(Findings):
    """Tonight's verdict on a challenger, if there is a new one."""

    judgement: Judgement | None = None
    built: CalibratedModel | None = None


@dataclass(frozen=True, eq=False)
class _Evidence:
    """Sound, mature records with outcomes, in the order of their times."""

    records: pd.DataFrame
    cohorts: Sequence[Cohort]


class _NotBuilt(Exception):
    """The reason why no challenger can be built tonight."""


def challenge(watch: Watch, intake: Intake, outcomes: OutcomeFindings) -> Challenge:
    """Judge the challenger, and build one if the champion needs one and has none that will do."""
    found = Challenge()
    try:
        is_waiting = _judge(watch, intake, outcomes, found)
        verdict = found.judgement or watch.judgement
        failing = sorted(watch.state.incidents.keys() & OUTCOME_CHECKS)
        # However far ahead it is, a challenger that leaves AUC as low cannot be the last word.
        is_low = found.judgement and found.judgement.has_low_auc
        is_enough = not (is_low and "discrimination" in failing)
        if failing and not (verdict and verdict.clearly_better and is_enough):
            _refuse_to_build(watch, outcomes, failing, is_waiting, verdict if is_enough else None)
            _build(watch, intake, outcomes, failing, found)
    except _NotBuilt as reason:
        found.notes.append(f"No challenger was built: {reason}")
    except Exception as error:  # The night's findings must still reach people.
        found.checks = [crashed("challenger", error)]
    return found


def _judge(watch: Watch, intake: Intake, outcomes: OutcomeFindings, found: Challenge) -> bool:
    """Judge the challenger on rows that came after it. Tell whether it only needs more of them."""
    if (challenger := watch.challenger) is None:
        return False
    name, model = f"Version {challenger.number}", challenger.model
    if model.target.classes != watch.model.target.classes:
        found.notes.append(f"{name} cannot be judged: it has other classes.")
        return False
    if outcomes.records is None:
        return True
    absent = lacking(outcomes.records.dropna(axis=1, how="all"), model.schema)
    if absent := [each for each in absent if each not in watch.model.schema.names]:
        found.notes.append(f"{name} cannot be judged: it also needs {listing(absent)}.")
        return False
    made = max(challenger.made, watch.champion.made, watch.state.restarted or LONG_AGO)
    later = _sound_rows(watch, outcomes, _MOST_ROWS, model, made)
    later = later and replace(later, records=_unseen(later.records, challenger, watch))
    if not later or len(later.records) < watch.settings.min_outcomes:
        wanted = f"{watch.settings.min_outcomes} outcomes of sound cases that it has not seen"
        hint = " An id that comes again counts only with monitor.outcome_delay." * bool(
            later and not watch.delay
        )
        found.notes.append(f"{name}, the challenger, waits for {wanted}.{hint}")
        return True
    found.judgement = _compare(model, later, watch, intake, outcomes)
    found.judgement.version = challenger.number
    return False


def _sound_rows(
    watch: Watch,
    outcomes: OutcomeFindings,
    count: int,
    model: CalibratedModel,
    after: datetime = LONG_AGO,
) -> _Evidence | None:
    """Read about that many labelled rows that a model can score, from the newest sound cohorts."""
    sound = [c for c in outcomes.usable if c.checked and not c.broken and c.arrived > after]
    needed = 1 + np.searchsorted(np.cumsum([cohort.known for cohort in sound[::-1]]), count)
    found = [
        (cohort, records)
        for cohort, records in labelled_rows(sound[-needed:], watch)
        if not any(lacking(records, each.schema) for each in (model, watch.model))
        and not _is_one_sided(records, watch)
    ]
    if not found:
        return None
    cohorts, parts = zip(*found, strict=True)
    return _Evidence(pd.concat(parts).sort_values(["date", "time", "row"]), cohorts)


def _is_one_sided(records: pd.DataFrame, watch: Watch) -> bool:
    """Tell whether so many rows share one outcome that it must be an export's default."""
    expected = len(records) * (1 - watch.model.reference.probabilities.mean(axis=0).max())
    return bool(records["class"].nunique() == 1 and expected >= _MANY_EXPECTED)


def _unseen(records: pd.DataFrame, challenger: Version, watch: Watch) -> pd.DataFrame:
    """Keep the records of cases that neither model was made from."""
    for model in (challenger.model, watch.model):
        is_earlier = records["time"] < (model.provenance.trained_until or -np.inf)
        records = records[~seen_in_training(records, model) & (~is_earlier | watch.is_replay)]
    if watch.delay or watch.is_replay:  # A whole horizon lies between fitted and later rows.
        return records
    keys, cohorts = key_of(records["id"]), watch.state.cohorts
    first_row = min((c.first_row for c in cohorts if c.arrived > challenger.made), default=0)
    earlier = watch.history.find("key", keys[keys != 0])
    return records[~np.isin(keys, earlier["key"][earlier["row"] < first_row])]


def _compare(
    model: CalibratedModel, rows: _Evidence, watch: Watch, intake: Intake, outcomes: OutcomeFindings
) -> Judgement:
    """Call a model clearly better if a paired test of Brier scores does, and it errs no more."""
    new, old = (assessed(rescored(rows.records, each), watch) for each in (model, watch.model))
    gains = squared_errors(old.predictions) - squared_errors(new.predictions)
    gains *= new.predictions.headline().weights
    # A lead from the past is no reason to change, if the latest rows speak against it.
    lately = gains[-max(watch.settings.min_outcomes, len(gains) // 5) :]
    is_leading = bool(lately.sum() > 0 and gains.sum() > 0)
    errors = new["calibration_error"], old["calibration_error"]
    better = is_leading and is_ahead(new, old, _TRIES) and errors[0] <= errors[1]
    detail = (
        f"On {counted(len(gains), 'row')} that neither has seen, the challenger {model.name} is "
        f"{'' if better else 'not '}clearly better: Brier {new['brier']:.4f} against "
        f"{old['brier']:.4f}, calibration error {points(errors[0])} against {points(errors[1])}."
    )
    fall = Fall.of(watch.model, old.predictions)
    has_fallen = "discrimination" in watch.state.incidents or (
        fall and fall.strength(watch.settings)
    )
    is_mended = new["roc_auc"] >= old["roc_auc"] + watch.settings.min_loss and old["roc_auc"] > 0.5
    return Judgement(
        champion=watch.champion.number,
        is_leading=is_leading and bool(gains.sum() > np.sqrt(len(gains)) * gains.std()),
        clearly_better=bool(better),
        detail=detail,
        held=_lacking_proof(old, rows, watch, intake, outcomes),
        manual=_why_manual(new, old, rows, watch, is_mended, bool(has_fallen)),
        has_low_auc=bool(has_fallen and not is_mended),
    )


def _lacking_proof(
    old: Assessment, rows: _Evidence, watch: Watch, intake: Intake, outcomes: OutcomeFindings
) -> str | None:
    """Name the first thing that is not shown to be in order, if the books do not balance."""
    incidents, happened = watch.state.incidents, old.predictions.outcomes
    recent = outcomes.usable[-len(rows.cohorts) - 3 :]
    corrected = sum(c.corrected for c in recent) / max(sum(c.known for c in recent), 1)
    moments, first = deliveries("outcomes", watch, intake), rows.records["date"].min()
    longest = max((b - a for a, b in pairwise(moments) if b > first), default=0)
    proofs = {
        "the data look broken": not looks_broken(watch.state),
        **{doubt: name not in incidents for name, doubt in _DOUBTS.items()},
        "a check could not run": all(each.remedy != "run again" for each in incidents.values()),
        "nearly all outcomes are of one class": (
            len(happened) - np.bincount(happened).max() >= FEWEST_EVENTS
        ),
        "only some of the rows have outcomes": not any(is_partial(c, watch) for c in rows.cohorts),
        "events may have been lost while their feed was silent": (
            watch.settings.missing_outcome is None or longest < patience(moments, watch)
        ),
        # The outcomes that it was judged on may be corrected as those before them were.
        "recent rows or outcomes were corrected after they came": corrected
        <= watch.rarest_rate / 10,
    }
    return next((doubt for doubt, is_shown in proofs.items() if not is_shown), None)


def _why_manual(
    new: Assessment, old: Assessment, rows: _Evidence, watch: Watch, mended: bool, fallen: bool
) -> str | None:
    """Name what a person must vouch for, given whether AUC has ``fallen`` or is ``mended``."""
    if (rows.records["id"] == "").any() and not watch.is_replay:
        return "the rows have no ids, so a case may have counted twice"
    if rows.records["date"].max() < watch.today - (watch.delay or 0) - _RECENT_DAYS:
        return "its rows are over a year old"
    if mended:  # No fault of the outcomes lets a model win AUC back.
        return None
    rarest = int(watch.model.reference.probabilities.mean(axis=0).argmin())
    after, before = (each.predictions.of_class(rarest) for each in (new, old))
    said, seen = before.mean(before.probabilities), before.mean(before.outcomes)
    # Events that are late, lost or still to be corrected look just like a fall in their rate.
    if seen < 0.9 * min(said, watch.rarest_rate) and np.ptp(rows.records["date"]) < _DAYS_OF_A_FALL:
        return "events have been rarer for under a week, and more may still be reported"
    # Outcomes on the wrong rows reward a timid model, but leave the rate as it is.
    by_level = (said - seen) ** 2 - (after.mean(after.probabilities) - seen) ** 2
    is_by_level = by_level >= (old["brier"] - new["brier"]) / 2
    return "discrimination has fallen" if fallen and not is_by_level else None


def _refuse_to_build(
    watch: Watch,
    outcomes: OutcomeFindings,
    failing: list[str],
    is_waiting: bool,
    verdict: Judgement | None,
) -> None:
    method, doubts = watch.settings.challenger, [*watch.state.incidents.keys() - {"schema"}]
    reasons = {
        "monitor.challenger is none.": method == "none",
        "the model is not watched as a champion, which one could replace.": not watch.follows_alias,
        "the data look broken, and it would learn their fault.": looks_broken(watch.state),
        **{f"{doubt}.": name in doubts for name, doubt in _DOUBTS.items()},
        "too few outcomes are new.": outcomes.records is None,
        "a calibrator cannot mend subgroups.": failing == ["subgroups"] and method != "retrain",
        "the last one has not been judged yet.": is_waiting,
        "the last one is ahead, and needs more outcomes.": verdict and verdict.is_leading,
    }
    if reason := next((reason for reason, holds in reasons.items() if holds), None):
        raise _NotBuilt(reason)


def _build(
    watch: Watch, intake: Intake, outcomes: OutcomeFindings, failing: list[str], found: Challenge
) -> None:
    """Fit on the outcomes since the champion went wrong, but for the latest: its first look."""
    settings, champion = watch.settings, watch.model
    fresh = min(0 if outcomes.records is None else len(outcomes.records), _MOST_ROWS)
    held_out = round(_HELD_OUT_SHARE * fresh)
    since = min(max(fresh, outcomes.off.rows if outcomes.off else 0), _MOST_ROWS) - held_out
    counts = {}
    if settings.challenger == "recalibrate" and "calibration" in failing:
        counts["recalibrate"] = max(_FEWEST_ROWS, since)
    if settings.challenger == "retrain" or "discrimination" in failing:
        # Rows from before the error dilute it, but a whole model needs more than a calibrator.
        enough = min(champion.provenance.training_rows // 4, _MOST_ROWS)
        counts["retrain"] = max(_FEWEST_ROWS, since, enough)
    most = settings.challenger_rows or max(counts.values())
    if not (rows := _sound_rows(watch, outcomes, most + held_out, champion)):
        raise _NotBuilt("no sound rows have outcomes.")
    first_look, models, causes = rows.records[-held_out:], [], []
    for method, count in counts.items():
        fitted = rows.records[:-held_out].tail(settings.challenger_rows or count)
        try:
            models.append(_fit(method, fitted, watch))
        except InputError as error:
            causes.append(str(error))
    if not models:
        raise _NotBuilt(causes[0])
    found.notes += [f"No retrained challenger was tried: {cause}" for cause in causes]
    rows = replace(rows, records=first_look)
    looks = {model: _compare(model, rows, watch, intake, outcomes) for model in models}
    errors = {model: squared_errors(rescored(first_look, model)).mean() for model in models}
    # Where AUC has fallen, a model that beats the champion and wins some of it back comes first.
    mending = [model for model, look in looks.items() if look.is_leading and not look.has_low_auc]
    if not mending and found.judgement and found.judgement.is_leading:
        raise _NotBuilt("the last one is ahead, and a retrained one wins no AUC back.")
    found.built = min(mending or models, key=errors.__getitem__)
    found.judgement = looks[found.built]


def _fit(method: str, records: pd.DataFrame, watch: Watch) -> CalibratedModel:
    """Make the champion again from labelled records, with their weights, groups and order."""
    champion, roles, times = watch.model, watch.roles, records["time"].to_numpy()
    sizes = np.bincount(records["class"], minlength=len(champion.target.classes))
    if sizes.min() < FEWEST_EVENTS:
        rarest = champion.target.classes[sizes.argmin()]
        raise InputError(f"only {sizes.min()} recent outcomes are {rarest!r}.")
    if np.isnan(times).any():
        ordered = champion.provenance.ordered or watch.config.split.ordered or roles.time
        times = np.arange(len(records), dtype=float) if ordered else None
    values, classes = values_of(records, champion.schema), records["class"].to_numpy()
    structure = weights_of(records), groups_of(records), times
    dataset = Dataset(
        champion.schema, champion.target, values, classes, *structure, origin="nights"
    )
    dataset = replace(dataset, min_cases=champion.provenance.min_cases or MIN_CASES)
    if method == "retrain":
        model = retrain(champion, dataset, watch.config)
    else:
        model = refit_calibrator(champion, dataset)
    made = {
        "origin": f"{method} on {len(records):,} recent outcomes",
        "trained_until": None
        if records["time"].isna().all()
        else records["time"].quantile(0.95) // 1,
        "columns": champion.provenance.columns,
        # It takes over the roles that its own nights will need.
        **{
            role: getattr(roles, role)
            for role in ("group", "weight", "horizon", "follow_up", "subgroups")
        },
    }
    return replace(model, provenance=model.provenance.model_copy(update=made))
