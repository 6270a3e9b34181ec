"""The sentences about one row, which the terminal and the pages share."""

from typing import Any

from calibrant.explanation.answers import RowAnswer
from calibrant.explanation.intervals import interval_caveats
from calibrant.explanation.study import Case
from calibrant.explanation.surrogate import LEAST_FIDELITY, LEAST_STABILITY, MOST_MISS
from calibrant.formatting import exact_percent, joined
from calibrant.models.model import CalibratedModel

NOT_CAUSAL = "All of this describes the model, not cause and effect."


def describe_prediction(model: CalibratedModel, case: Case, answer: RowAnswer) -> str:
    """Say what the model predicts for a row and by which rule, and what the average row gets."""
    rule = "the likelier class" if len(model.classes) == 2 else "the likeliest class"
    if model.threshold is not None:
        side = "is below" if case.lime.probability < model.threshold else "reaches"
        rule = f"since that {side} your threshold of {100 * model.threshold:.3g}%"
    return (
        f"The model predicts {str(answer.prediction)!r}, {rule}. "
        f"The average row gets {exact_percent(case.base)}."
    )


def describe_answer(model: CalibratedModel, answer: RowAnswer) -> dict[str, list[str]]:
    """Give a row's sentences under their headings, without the headings that have none."""
    codes = answer.reason_codes or [""] * len(answer.reasons)
    reasons = [
        f"{reason.removesuffix('.')}{f' (code {code})' if code else ''}."
        for reason, code in zip(answer.reasons, codes, strict=True)
    ]
    effect = "raises the risk" if answer.adverse else "moves the probability"
    no_reason = f"No column {effect} enough to be a reason."
    ways = [each.text for each in answer.what_if or []]
    sections = {
        "This row is unusual, so trust its probability less": answer.unusual,
        "What raises the risk" if answer.adverse else "Why": reasons or [no_reason],
        "What would change the model's prediction": ways or [answer.what_if_text or ""],
        "How sure": [_describe_interval(model, answer), _describe_set(answer)],
    }
    return {
        heading: [each for each in sentences if each]
        for heading, sentences in sections.items()
        if any(sentences)
    }


def _describe_interval(model: CalibratedModel, answer: RowAnswer) -> str:
    if not answer.interval:
        return ""
    low, high = map(exact_percent, answer.interval)
    sentence = (
        f"Another training sample could have given {low} to {high}. "
        "That range leaves out any bias of the model."
    )
    return " ".join([sentence, *interval_caveats(model)])


def _describe_set(answer: RowAnswer) -> str:
    if answer.prediction_set is None or not answer.coverage:
        return ""
    opening = f"At {100 * answer.coverage:g}% coverage, the set of classes"
    if not answer.prediction_set:
        return f"{opening} is empty: the row is typical of none, so a person should look."
    names = joined([repr(str(label)) for label in answer.prediction_set])
    if len(answer.prediction_set) == 1:
        return f"{opening} holds only {names}."
    return f"{opening} holds {names}, so a person should look."


def describe_lime(quality: dict[str, Any]) -> str:
    """Say whether to trust a LIME explanation, with the measures and any limit that one misses."""
    local, served = quality["local_prediction"], quality["probability"]
    gives = f"{'' if 0 <= local <= 1 else 'an impossible '}{exact_percent(local)}"
    far = f", over {100 * MOST_MISS:g} points off" if abs(local - served) > MOST_MISS else ""
    return (
        f"LIME is {'reliable' if quality['reliable'] else 'UNRELIABLE, so go by SHAP'}: "
        f"R² {_beside_limit(quality['fidelity'], LEAST_FIDELITY)}, "
        f"stability {_beside_limit(quality['stability'], LEAST_STABILITY)}, "
        f"agreement with SHAP {quality['shap_agreement']:.0%}; "
        f"it gives {gives} for {exact_percent(served)}{far}"
    )


def _beside_limit(measure: float, least: float) -> str:
    if measure >= least:
        return f"{measure:.2f}"
    return f"{min(measure, least - 0.01):.2f} (under {least:.2f})"
