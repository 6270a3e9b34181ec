"""The result in plain words."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from calibrant.evaluation.assessment import Assessment
from calibrant.evaluation.candidates import Candidate, Contender
from calibrant.evaluation.selection import is_ahead
from calibrant.evaluation.subgroups import TOO_FEW
from calibrant.formatting import joined, percent, points

_MOST_NAMED = 4


def describe_error(assessment: Assessment) -> str:
    error, floor = assessment["calibration_error"], assessment.floor
    if error <= floor:
        judgement = "which is within noise"
    elif assessment.calibrated:
        judgement = f"which is close to what noise explains ({points(floor)})"
    else:
        judgement = f"more than the {points(floor)} that noise explains"
    return f"off by {points(error)} on average, {judgement}"


def give_reason(ranked: Sequence[Contender], tied: list[str]) -> str:
    winner = ranked[0]
    error = describe_error(winner.assessment)
    opening = (
        f"{winner.name} wins: its probabilities are"
        if ranked[1:]
        else f"The probabilities of {winner.name} are"
    )
    named = tied if len(tied) <= _MOST_NAMED else [*tied[:2], f"{len(tied) - 2} others"]
    ties = f"; {joined(named)} {'is' if len(tied) == 1 else 'are'} tied with it" if tied else ""
    sentences = [f"{opening} {error}{ties}.", describe_confidence(winner.assessment)]
    sentences += _effects_of_calibration([each for each in ranked if isinstance(each, Candidate)])
    return " ".join(filter(None, sentences))


def describe_confidence(assessment: Assessment) -> str:
    """In what way and where probabilities are off. Empty where nothing is beyond noise."""
    slope, intercept = (
        assessment.estimates[f"calibration_{part}"] for part in ("slope", "intercept")
    )
    faults = {
        "over-confident": slope.high < 1 or np.isinf(assessment["log_loss"]),
        "under-confident": slope.low > 1,
        "too high overall": intercept.high < 0 and len(assessment.curves) == 1,
        "too low overall": intercept.low > 0 and len(assessment.curves) == 1,
    }
    bins = assessment.headline_curves.binned
    outside = np.maximum(bins["band_low"] - bins["observed"], bins["observed"] - bins["band_high"])
    worst = bins.iloc[(outside * bins["rows"]).argmax()]
    example = f"it says {percent(worst['predicted'])}, {percent(worst['observed'])} happens"
    found = [fault for fault, present in faults.items() if present]
    if assessment["calibration_error"] <= assessment.floor:
        return ""
    if found:
        return f"It is {joined(found)}: where {example}."
    return f"Where {example}." if not assessment.calibrated else ""


def _effects_of_calibration(candidates: Sequence[Candidate]) -> Iterator[str]:
    helped, unhelped = [], []
    for raw in (candidate for candidate in candidates if candidate.method == "raw"):
        best = next((c for c in candidates if c.base == raw.base and c is not raw), None)
        if best is None:
            continue
        before = raw.assessment["calibration_error"]
        after = best.assessment.estimates["calibration_error"]
        if raw.assessment.calibrated or after.high >= before:
            unhelped.append(raw.base)
        else:
            helped.append(f"{raw.base} from {100 * before:.1f} to {points(after.value)}")
    if helped:
        yield f"Calibration cut the error of {joined(helped)}."
    if unhelped:
        yield f"Calibration did not help {joined(unhelped)}."


def warn_of_result(ranked: Sequence[Contender], subgroups: pd.DataFrame) -> Iterator[str]:
    winner = ranked[0]
    if not winner.assessment.informative:
        yield (
            "No candidate is clearly better than the base rate: always giving the average would "
            "do as well. Do not act on these probabilities."
        )
    if not winner.assessment.calibrated:
        which = " that beats the base rate" * any(each.assessment.calibrated for each in ranked)
        yield (
            f"No candidate{which} is calibrated. "
            f"Do not take {winner.name}'s probabilities at face value."
        )
    # A raw tree among our own candidates is always so, and is no news unless it wins.
    yield from filter(
        None, map(_certain_and_wrong, ranked[:1] if isinstance(winner, Candidate) else ranked)
    )
    yield from _disagreements([each for each in ranked if isinstance(each, Candidate)])
    for group in subgroups[~subgroups["status"].isin(["calibrated", TOO_FEW])].itertuples():
        yield (
            f"Where {group.column} is {group.group}, {winner.name} is {group.status}: it says "
            f"{percent(group.predicted)} on average and {percent(group.observed)} happens."
        )


def _certain_and_wrong(contender: Contender) -> str | None:
    rows = contender.predictions
    wrong = int((rows.probabilities[np.arange(len(rows)), rows.outcomes] == 0).sum())
    if not wrong:
        return None
    return (
        f"{contender.name} is certain and wrong in {wrong:,} of {len(rows):,} rows, "
        "so its log loss is infinite and it has no calibration slope."
    )


def _disagreements(candidates: Sequence[Candidate]) -> Iterator[str]:
    if not candidates or (test := candidates[0].test) is None:
        return
    name = candidates[0].name
    if not test.calibrated:
        stance = "disagrees" if candidates[0].assessment.calibrated else "agrees"
        finding = f"The test set {stance}: there, {name} is {describe_error(test)}."
        yield f"{finding} {describe_confidence(test)}".strip()
    errors = ndtri(1 - 0.025 / len(candidates))  # One of many will be ahead by luck.
    better = [
        c.name
        for c in candidates
        if c.test and c.test.calibrated and is_ahead(c.test, test, errors)
    ]
    if better:
        yield (
            f"The test set disagrees with the choice: there, {better[0]} is calibrated and "
            f"clearly more informative than {name}."
        )
