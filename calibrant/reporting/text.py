"""Results as short text, for the terminal, MLflow's descriptions and Prefect's artifacts."""

import re
from collections.abc import Iterable, Sequence

from calibrant.evaluation.candidates import Candidate
from calibrant.evaluation.summary import Summary
from calibrant.evaluation.verdict import describe_error
from calibrant.formatting import number


def leaderboard_rows(summary: Summary) -> list[list[str]]:
    """Give a heading, and then a row for each candidate. Errors are in points."""
    tested = "test_calibration_error" in summary.candidates[0].metrics
    rows = [["#", "Candidate", "Calibrated", "Error", "Floor", "Brier", "AUC", "Test error"]]
    rows += [
        [
            f"{each.rank}{'=' * (each.name in summary.tied)}",
            each.name,
            "yes" if each.calibrated else "no",
            number(100 * each["calibration_error"], 1),
            number(100 * each["calibration_error_floor"], 1),
            number(each["brier"]),
            number(each["roc_auc"], 3),
            number(100 * each["test_calibration_error"], 1),
        ]
        for each in summary.candidates
    ]
    return rows if tested else [row[:-1] for row in rows]


LEADERBOARD_KEY = (
    "Error is the calibration error in percentage points, and Floor what noise alone can give. "
    "= marks a tie with the winner."
)


def escaped(text: object) -> str:
    """Text that Markdown shows as it is."""
    text = " ".join(str(text).split()).replace("&", "&amp;").replace("<", "&lt;")
    return re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#>+=-]", r"\\\g<0>", text)


def markdown_table(rows: Sequence[Sequence[object]]) -> str:
    """MLflow gives cells no padding, so each ends in a wide space."""
    heading, *body = (f"| {'&emsp; | '.join(map(escaped, row))} |" for row in rows)
    return "\n".join([heading, "|" + " --- |" * len(rows[0]), *body])


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {escaped(line)}" for line in lines)


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def comparison_markdown(summary: Summary, link: str) -> str:
    """The table comes last, since MLflow folds all but the first lines away."""
    return paragraphs(
        f"{escaped(summary.reason)} [Compare the candidates in MLflow]({link})",
        bullets(summary.warnings),
        markdown_table(leaderboard_rows(summary)),
        escaped(LEADERBOARD_KEY),
    )


def model_card(candidate: Candidate) -> str:
    model, assessment = candidate.model, candidate.assessment
    classes = model.target.classes
    event = f"is {classes[1]!r}" if len(classes) == 2 else f"is each of {len(classes)} classes"
    facts = [
        f"Trained on {model.provenance.training_rows:,} rows and "
        f"{len(model.schema.columns)} columns of {model.provenance.data}.",
        f"Out of fold it is {describe_error(assessment)}. "
        f"Brier {number(assessment['brier'])}, AUC {number(assessment['roc_auc'], 3)}.",
    ]
    if candidate.test:
        facts.append(
            f"On {candidate.test.rows:,} test rows it is {describe_error(candidate.test)}."
        )
    if model.threshold is not None:
        facts.append(f"It predicts {classes[1]!r} from a probability of {model.threshold:.1%} up.")
    facts.append(
        "This holds for rows like the training rows. The stored model contains some of those."
    )
    opening = f"{model.name} gives the probability that {model.target.name} {event}."
    return paragraphs(escaped(opening), bullets(facts))
