"""The result in plain words. Every figure in a sentence stands in a table too."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import logit, rel_entr

from calibrant.errors import counted
from calibrant.evaluation.assessment import Assessment
from calibrant.evaluation.candidates import Candidate, Contender
from calibrant.evaluation.odds import LARGEST_FACTOR, TRIFLE
from calibrant.evaluation.selection import is_ahead
from calibrant.evaluation.summary import Score
from calibrant.evaluation.verdict import TOP_LABEL, Judgement
from calibrant.formatting import factor, joined, percent, significant

_MOST_NAMED = 2
_GOOD_AUC = 0.7


def give_reason(ranked: Sequence[Contender], tied: Sequence[str], simplest: str | None) -> str:
    """Say who wins and how far to trust it, who is tied, and what recalibrating would give."""
    winner = ranked[0]
    link = "and" if winner.assessment.verdict == "calibrated" else "but"
    opening = f"{winner.name} wins, {link} is" if ranked[1:] else f"{winner.name} is"
    sentences = [f"{opening} {describe_error(winner.assessment)}."]
    if tied:
        who = joined(tied) if len(tied) <= _MOST_NAMED else f"{len(tied)} others"
        which = "none is simpler" if simplest == winner.name else f"the simplest is {simplest}"
        aside = f", and {which}" if simplest else ""
        sentences.append(f"{who} {'is' if len(tied) == 1 else 'are'} tied with it{aside}.")
    return " ".join([*sentences, *_what_recalibrating_gives(ranked)])


def describe_models(ranked: Sequence[Contender]) -> str:
    """Say what blending gains, and what calibration does to each model."""
    candidates = [each for each in ranked if isinstance(each, Candidate)]
    if ranked[0].assessment.judgement.too_few_groups:
        return ""
    return " ".join([*_what_blending_gains(candidates), *_effects_of_calibration(candidates)])


def describe_error(assessment: Assessment) -> str:
    """Give the verdict and its grounds, to follow "it is", with no full stop."""
    found, faults = assessment.judgement, list(_faults(assessment))
    if found.verdict == "miscalibrated":
        return f"miscalibrated: {'; '.join(faults) or _example(assessment)}"
    if found.too_few_groups:
        groups = counted(found.too_few_groups, "group")
        return f"inconclusive: {groups} {'is' if groups == '1 group' else 'are'} too few to judge"
    if found.verdict == "calibrated":
        return f"calibrated: its odds are right to within {_as_factor(found)}"
    whose = (
        "its odds" if assessment.predictions.is_binary else f"the odds of {name_event(found.event)}"
    )
    signs = f". In these rows, {'; '.join(faults)}" if faults else ""
    return (
        f"inconclusive: {whose} may be off by up to {_as_factor(found)}{signs}"
        f"{_events_needed(assessment)}"
    )


def name_event(event: str) -> str:
    """Name a class, or the top label, inside a sentence."""
    return "its likeliest class" if event == TOP_LABEL else repr(event)


def describe_order(scores: Sequence[float], score: Score) -> str:
    """Say how a leaderboard is ordered, given each line's score."""
    opening = f"The order is by {'Brier score' if score == 'brier' else 'log loss'}"
    if list(scores) == sorted(scores):
        return f"{opening}."
    return (
        f"{opening}, except for the winner. A lead that may be luck does not count for a candidate "
        "that is less steady, or less surely calibrated."
    )


def describe_margin(margin: float | None) -> str:
    """Explain the range on the odds, and how a verdict follows from it."""
    meaning = "“Odds off” is the factor by which the odds may be wrong."
    if margin is None:
        return meaning
    low, high = (percent(odds / (1 + odds)) for odds in (0.25 / margin, 0.25 * margin))
    return (
        f"{meaning} A range that stays within {margin:g} is calibrated, one that lies wholly "
        f"beyond it is miscalibrated, and any other is inconclusive. Odds off by {margin:g} "
        f"mean that a chance given as 20% is really {low} or {high}."
    )


def _as_factor(found: Judgement) -> str:
    most = found.error.factors[1]
    return f"a factor of {factor(most)}{' or more' * (most >= LARGEST_FACTOR)}"


def _events_needed(assessment: Assessment) -> str:
    found = assessment.judgement
    if not found.events_needed:
        return ""
    unit = "events" if assessment.predictions.is_binary else f"rows of {found.event!r}"
    unit = "right answers" if found.event == TOP_LABEL else unit
    return (
        f". About {found.events_needed:,} {unit} would settle it; these rows have {found.events:,}"
    )


def _faults(assessment: Assessment) -> Iterator[str]:
    """Name the errors of level and of slope that their intervals show, unless they are trifles."""
    ratio, slope = (
        assessment.estimates[name] for name in ("observed_expected", "calibration_slope")
    )
    rates = np.clip([assessment.base_rate, assessment.predicted_rate], 1e-12, 1 - 1e-12)
    shown = assessment.predictions.is_binary and (ratio.low > 1 or ratio.high < 1)
    if off_in_level := shown and np.ptp(logit(rates)) > TRIFLE / 2:
        yield _level(assessment)
    # Beside an error of level, a point of the curve would show that and not the slope.
    example = "" if off_in_level else f": {_example(assessment)}"
    if slope.high < 1 and slope.value < np.exp(-TRIFLE / 2):
        yield f"it is over-confident (slope {slope.value:.2f}){example}"
    elif slope.low > 1 and slope.value > np.exp(TRIFLE / 2):
        yield f"it is under-confident (slope {slope.value:.2f}){example}"
    elif np.isinf(assessment["log_loss"]):
        yield "it is over-confident, and rules out what then happens"


def _level(assessment: Assessment) -> str:
    ratio, low, high = assessment.estimates["observed_expected"]
    way = "too low" if ratio > 1 else "too high"
    if not assessment.is_rare:
        said, seen = percent(assessment.predicted_rate), percent(assessment.base_rate)
        return f"it is {way} overall, saying {said} where {seen} happens"
    if not ratio:
        return f"risks are at least {factor(1 / high)} times too high, with no event seen"
    ratio, low, high = (ratio, low, high) if ratio > 1 else (1 / ratio, 1 / high, 1 / low)
    return f"risks are {factor(ratio)} times {way} ({factor(low)} to {factor(high)})"


def _example(assessment: Assessment) -> str:
    """Quote the point of the reliability curve where the error costs the most log loss."""
    event = assessment.judgement.event
    curve = assessment.curves[event].binned
    seen, said = curve["observed"], curve["predicted"].clip(0, 1)
    losses = curve["rows"] * (rel_entr(seen, said) + rel_entr(1 - seen, 1 - said))
    worst = curve.iloc[losses.argmax()]
    of = "" if assessment.predictions.is_binary else f" for {name_event(event)}"
    return f"where it says {percent(worst['predicted'])}{of}, {percent(worst['observed'])} happens"


def _what_recalibrating_gives(ranked: Sequence[Contender]) -> Iterator[str]:
    """Speak of the forecast that would be best once recalibrated, if it would beat the winner."""
    tried = {each.base for each in ranked if each.method not in (None, "raw")}
    mendable = [e for e in ranked if e.assessment.needs_recalibration and e.base not in tried]
    best = min(mendable, key=lambda each: each.assessment.recalibrated_brier, default=None)
    if best is None or best.assessment.recalibrated_brier >= ranked[0].assessment["brier"]:
        return
    found = best.assessment
    how = "well" if found["roc_auc"] >= _GOOD_AUC else "better than chance"
    yield (
        f"{'It' if best is ranked[0] else best.name} ranks {how} (AUC {found['roc_auc']:.2f}), so "
        f"recalibrating on such rows would take its Brier score from {significant(found['brier'])} "
        f"to about {significant(found.recalibrated_brier)}, against "
        f"{significant(found['brier_uncertainty'])} for the base rate."
    )


def _what_blending_gains(candidates: Sequence[Candidate]) -> Iterator[str]:
    """Give the best blend's weights, and set it beside the best single and logistic models."""
    singles = [each for each in candidates if not each.model.provenance.shares]
    if not (blend := next((each for each in candidates if each not in singles), None)):
        return
    shares = sorted(blend.model.provenance.shares.items(), key=lambda pair: -pair[1])
    if parts := [f"{share:.0%} {name}" for name, share in shares if share]:
        yield f"The weights in {blend.base} are {joined(parts)}."
    peers = dict.fromkeys(singles[:1], "the best single model")
    if logistic := next((each for each in singles if each.kind == "logistic"), None):
        peers.setdefault(logistic, "logistic regression")
    if gains := [_gain(blend, peer, title) for peer, title in peers.items()]:
        yield f"The Brier score of {blend.name} is {', and '.join(gains)}."


def _gain(blend: Candidate, peer: Candidate, title: str) -> str:
    ours, theirs = blend.assessment, peer.assessment
    change = ours["brier"] / max(theirs["brier"], 1e-12) - 1
    noise = "" if is_ahead(ours, theirs) or is_ahead(theirs, ours) else ", within noise"
    side = "above" if change > 0 else "below"
    return f"{abs(change):.1%} {side} that of {title} ({peer.name}{noise})"


def _effects_of_calibration(candidates: Sequence[Candidate]) -> Iterator[str]:
    """Compare each model as trained with its best calibrated candidate."""
    models: dict[str, list[str]] = {}
    for raw in (candidate for candidate in candidates if candidate.method == "raw"):
        if best := next((c for c in candidates if c.base == raw.base and c is not raw), None):
            models.setdefault(_effect(raw.assessment, best.assessment), []).append(raw.base)
    for effect, names in models.items():
        yield f"Calibration {effect} {joined(names)}."


def _effect(before: Assessment, after: Assessment) -> str:
    if not before.passes:
        if after.passes:
            return "mended" if after.verdict == "calibrated" else "helped"
        return "helped, but did not mend," if is_ahead(after, before) else "did not mend"
    if after.passes and is_ahead(after, before):
        return "helped"
    return "gave no clear gain in Brier score for" if after.passes else "did not help"
