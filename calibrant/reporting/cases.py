"""The sentences about one row, which the terminal and the pages share."""

from typing import Any

from calibrant.explanation.answers import RowAnswer
from calibrant.formatting import exact_percent, joined


def describe_answer(answer: RowAnswer) -> dict[str, list[str]]:
    """Give a row's sentences under their headings, without the headings that have none."""
    codes = answer.reason_codes or [""] * len(answer.reasons)
    reasons = [
        f"{reason.removesuffix('.')}{f' (code {code})' if code else ''}."
        for reason, code in zip(answer.reasons, codes, strict=True)
    ]
    ways = [each.text for each in answer.what_if or []]
    sections = {
        "This row is unusual, so trust its probability less": answer.unusual,
        "Why": reasons or ["No column moves the probability enough to be a reason."],
        "What would change the model's prediction": ways or [answer.what_if_text or ""],
        "How sure": [_describe_interval(answer), _describe_set(answer)],
    }
    return {
        heading: [each for each in sentences if each]
        for heading, sentences in sections.items()
        if any(sentences)
    }


def _describe_interval(answer: RowAnswer) -> str:
    if not answer.interval:
        return ""
    low, high = map(exact_percent, answer.interval)
    return (
        f"Another training sample could have given {low} to {high}. "
        "That range leaves out any bias of the model."
    )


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
    """Say whether to trust a LIME explanation, with the measures that decide it."""
    local = quality["local_prediction"]
    gives = f"{'' if 0 <= local <= 1 else 'an impossible '}{local:.1%}"
    return (
        f"LIME is {'reliable' if quality['reliable'] else 'UNRELIABLE'}: "
        f"R² {quality['fidelity']:.2f}, stability {quality['stability']:.2f}, "
        f"agreement with SHAP {quality['shap_agreement']:.0%}; "
        f"it gives {gives} for {exact_percent(quality['probability'])}"
    )
