"""Results and single rows as short text, for the terminal, the pages, MLflow and Prefect."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from calibrant.decisions.answers import RowAnswer
from calibrant.decisions.uncertainty import interval_caveats
from calibrant.errors import counted
from calibrant.evaluation.candidates import Candidate
from calibrant.evaluation.odds import LARGEST_FACTOR
from calibrant.evaluation.sentences import describe_error, describe_margin, describe_order
from calibrant.evaluation.study import Case
from calibrant.evaluation.subgroups import in_words
from calibrant.evaluation.summary import (
    CandidateSummary,
    Change,
    ColumnShift,
    Duel,
    Gain,
    Period,
    SubgroupSummary,
    Summary,
)
from calibrant.explanation.surrogate import LEAST_FIDELITY, LEAST_STABILITY, MOST_MISS
from calibrant.formatting import (
    amount,
    exact_percent,
    factor,
    joined,
    number,
    p_value,
    percent,
    points,
    significant,
)
from calibrant.models.contents import holdings
from calibrant.models.model import CalibratedModel


def leaderboard_rows(summary: Summary, lines: Sequence[CandidateSummary] = ()) -> list[list[str]]:
    """Give a heading, and then a row for each of the ``lines``, by default for all candidates."""
    score = summary.ranked_by
    scores: dict[str, str] = {score.replace("_", " ").capitalize(): score}
    if f"test_{score}" in summary.candidates[0].metrics:
        scores["On test"] = f"test_{score}"
    return [["#", "Candidate", "Verdict", "Odds off", *scores, "AUC"]] + [
        [
            f"{each.rank or ''}{'=' * (each.name in summary.tied)}",
            each.name,
            each.verdict,
            odds_range((each["odds_error_low"], each["odds_error_high"])),
            *(significant(each[name]) for name in scores.values()),
            number(each["roc_auc"], 3),
        ]
        for each in filter(None, [*(lines or summary.candidates), summary.training])
    ]


def best_lines(summary: Summary) -> list[CandidateSummary]:
    """Pick the best candidate of each model, or all candidates where there is one model."""
    best: dict[str, CandidateSummary] = {}
    for each in summary.candidates:
        best.setdefault(each.model or each.name, each)
    return list(best.values()) if len(best) > 1 else summary.candidates


def leaderboard_key(summary: Summary) -> str:
    """Explain the leaderboard's order and columns."""
    scores = [each[summary.ranked_by] for each in summary.candidates]
    order = f"{describe_order(scores, summary.ranked_by)} " * (len(scores) > 1)
    ties = "= marks a tie with the winner. " * bool(summary.tied)
    return f"{order}{ties}{describe_margin(summary.margin)}"


def odds_range(factors: tuple[float, float], between: str = "-") -> str:
    """Write the bounds on a factor: ``1.00-1.21``, ``3.7-4.4``, ``100+``."""
    ends = [factor(each) + "+" * (each >= LARGEST_FACTOR) for each in factors]
    return between.join(dict.fromkeys(ends))


def subgroup_rows(summary: Summary) -> list[list[str]]:
    """Give a heading, and then a row for each subgroup."""
    return [["Subgroup", "Verdict", "Rows", "Says", "Happens", "AUC"]] + [
        [
            f"{each.column.strip()}: {each.group}"
            + f" (class {each.event})"
            * (len(summary.classes) > 2 and each.event in summary.classes),
            *_judged_cells(each),
        ]
        for each in summary.subgroups
    ]


def backtest_rows(summary: Summary) -> list[list[str]]:
    """Give a heading, and then a row for each period."""
    return [["Period", "Verdict", "Rows", "Says", "Happens", "AUC"]] + [
        [each.period, *_judged_cells(each)] for each in summary.backtest
    ]


def _judged_cells(part: SubgroupSummary | Period) -> list[str]:
    rates = percent(part.predicted or 0), percent(part.observed or 0)
    return [in_words(part), f"{part.rows:,}", *rates, number(part.roc_auc, 2)]


def grade_rows(summary: Summary) -> list[list[str]]:
    """Give a heading, and then a row for each grade."""
    return [["Grade", "Verdict", "Rows", "Events", "Says", "Happens", "Jeffreys p"]] + [
        [
            each.grade,
            "too few rows" if each.too_few_rows else each.verdict,
            f"{each.rows:,}",
            f"{each.events:,}",
            percent(each.predicted),
            percent(each.observed),
            p_value(each.jeffreys_p),
        ]
        for each in summary.grades
    ]


def describe_capacity(gains: Sequence[Gain]) -> str:
    """Say what the rows within ``evaluation.capacity`` give, if it is set."""
    if not (gain := next((each for each in gains if each.is_capacity), None)):
        return ""
    return (
        f"Your capacity covers the top {gain.rows:,} of {round(gain.rows / gain.share):,} rows. "
        f"Expect {amount(gain.expected)} events among them, against "
        f"{amount(gain.events / gain.lift if gain.lift > 0 else 0)} in as many drawn by lot."
    )


def describe_model(reference: str, model: object) -> str:
    """Identify a model for the record: by its exact reference and, if known, its training."""
    if not isinstance(model, CalibratedModel):
        return reference
    made = model.provenance
    return (
        f"{reference}: {model.name}, trained by calibrant {made.calibrant} on {made.data}, "
        f"digest {made.data_digest}"
    )


def describe_challenge(duel: Duel) -> str:
    """Say how a run's winner did against the champion, and what to do about it."""
    advice = {duel.new: "Promote it.", duel.old: "Keep the champion."}.get(
        duel.better or "", "Before you promote it, compare the two on newer rows."
    )
    where = ", on rows that neither has seen" * bool(duel.rows)
    return f"Against the champion{where}: {duel.reason} {advice}"


def describe_moves(change: Change) -> str:
    """Say how far the probabilities move, through which columns, and how many decisions change."""
    shares = [f"{name} ({share:.0%})" for name, share in change.columns.items()][:5]
    old, new = map(percent, change.thresholds)
    return (
        f"From {change.old} to {change.new}, a probability moves by {points(change.mean_move)} on "
        "average."
        + (f" The columns that explain the moves: {joined(shares)}." if shares else "")
        + f" The threshold goes from {old} to {new}, by the costs." * (old != new)
        + f" The decision changes for {counted(len(change.changed_rows), 'row')}."
    )


def switch_rows(change: Change) -> list[list[str]]:
    """Give a heading, and then a row for each way in which decisions change."""
    return [["Was", "Becomes", "Rows", "Was right", "Becomes right"]] + [
        [each.old, each.new, *map("{:,}".format, (each.rows, each.old_right, each.new_right))]
        for each in change.switches
    ]


def group_change_rows(change: Change) -> list[list[str]]:
    """Give a heading, and then a row for each group."""
    return [["Group", "Rows", "Decisions changed", "Mean move, points"]] + [
        [f"{it.column}: {it.group}", f"{it.rows:,}", percent(it.changed), f"{100 * it.move:+z.1f}"]
        for it in change.groups
    ]


def changed_rows(change: Change) -> list[list[str]]:
    """Give a heading, and then the ten changed decisions whose probability moved most."""
    return [["Row", "Was", "Becomes", "Outcome", "Class", change.old, change.new]] + [
        [
            *(each.id, each.old, each.new, each.outcome, each.event),
            *map(exact_percent, (each.old_probability, each.new_probability)),
        ]
        for each in change.changed_rows[:10]
    ]


def cohort_rows(shifts: Sequence[ColumnShift]) -> list[list[str]]:
    """Give a heading, and then a row for each column."""
    return [["Column", "Training rows", "These rows", "Shift", "PSI"]] + [
        [each.column, each.training, each.now, each.shift, number(each.psi, 2)] for each in shifts
    ]


def escaped(text: object) -> str:
    """Escape text, so that Markdown shows it as it is."""
    text = " ".join(str(text).split()).replace("&", "&amp;").replace("<", "&lt;")
    return re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#>+=-]", r"\\\g<0>", text)


def markdown_table(rows: Sequence[Sequence[object]]) -> str:
    """Write a table. MLflow gives cells no padding, so each ends in a wide space."""
    heading, *body = (f"| {'&emsp; | '.join(map(escaped, row))} |" for row in rows)
    return "\n".join([heading, "|" + " --- |" * len(rows[0]), *body])


def bullets(lines: Iterable[str]) -> str:
    """Write lines as a Markdown list."""
    return "\n".join(f"- {escaped(line)}" for line in lines)


def paragraphs(*parts: str) -> str:
    """Join the parts that are not empty as paragraphs."""
    return "\n\n".join(filter(None, parts))


def comparison_markdown(summary: Summary, candidates: str, report: str) -> str:
    """Describe a comparison. The two links come first, since MLflow folds later lines away."""
    return paragraphs(
        f"[Candidates, best first]({candidates}) · [Report]({report})",
        escaped(summary.reason),
        escaped(describe_challenge(summary.champion)) if summary.champion else "",
        bullets(summary.warnings),
        markdown_table(leaderboard_rows(summary)),
        escaped(leaderboard_key(summary)),
        *(
            markdown_table(rows)
            for rows in (subgroup_rows(summary), grade_rows(summary))
            if rows[1:]
        ),
    )


def model_card(candidate: Candidate) -> str:
    """Describe a candidate for its MLflow run and registered version."""
    model, assessment = candidate.model, candidate.assessment
    classes = model.target.classes
    event = f"is {classes[1]!r}" if len(classes) == 2 else f"is each of {len(classes)} classes"
    facts = [
        f"Trained on {model.provenance.training_rows:,} rows and "
        f"{len(model.schema.columns)} columns of {model.provenance.data}.",
        f"Out of fold it is {describe_error(assessment)}. "
        f"Brier {significant(assessment['brier'])}, AUC {number(assessment['roc_auc'], 3)}.",
    ]
    if candidate.test:
        facts.append(
            f"On {candidate.test.rows:,} test rows it is {describe_error(candidate.test)}."
        )
    if model.threshold is not None:
        facts.append(f"It predicts {classes[1]!r} from a probability of {model.threshold:.1%} up.")
    facts += ["This holds for rows like the training rows.", *holdings(model)]
    opening = f"{model.name} gives the probability that {model.target.name} {event}."
    return paragraphs(escaped(opening), bullets(facts))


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
    far = f", over {100 * MOST_MISS:g} points off" if abs(local - served) > MOST_MISS else ""
    return (
        f"LIME is {'reliable' if quality['reliable'] else 'UNRELIABLE, so go by SHAP'}: "
        f"R² {_beside_limit(quality['fidelity'], LEAST_FIDELITY)}, "
        f"stability {_beside_limit(quality['stability'], LEAST_STABILITY)}, "
        f"agreement with SHAP {quality['shap_agreement']:.0%}; "
        f"it gives {exact_percent(local)} for {exact_percent(served)}{far}"
    )


def _beside_limit(measure: float, least: float) -> str:
    if measure >= least:
        return f"{measure:.2f}"
    return f"{min(measure, least - 0.01):.2f} (under {least:.2f})"
