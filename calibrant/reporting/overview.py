"""The report's first screen, in plain words: which model, how far to trust it, and what to do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from calibrant.errors import counted
from calibrant.evaluation.candidates import Candidate, Contender
from calibrant.evaluation.comparison import Comparison
from calibrant.evaluation.sentences import describe_error
from calibrant.evaluation.verdict import FEWEST_GROUPS
from calibrant.formatting import percent

_TERMS = {
    "blend": "a weighted mix of several models",
    "logistic": "logistic regression, a formula that adds up the columns",
    "scorecard": "a table of points for a few ranges of a few columns, which add up to a score",
    "spline": "logistic regression with a curve for each number",
    "tree": "a decision tree, a chain of yes-or-no questions",
    "forest": "the average of many decision trees",
    "boosting": "many small decision trees, each correcting the last",
    "pairs": "a few small decision trees on ratios and differences of columns",
    "svm": "a support vector machine, which goes by similar rows",
    "naive_bayes": "a model that weighs each column by itself",
    "raw": "the model's own probabilities, uncorrected",
    "platt": "its probabilities corrected along an S-shaped curve (Platt's method)",
    "isotonic": "its probabilities corrected in rising steps",
    "smooth": "its probabilities corrected along a rising curve that bends where the rows ask",
    "beta": "its probabilities corrected along a curve that bends at either end",
    "temperature": "its probabilities all made surer, or all less sure",
    "intercept": "its probabilities all shifted up, or all down",
    "matrix": "each class's probability corrected with the help of the others'",
}
_TRUST = {
    "calibrated": "Things happen about as often as it says.",
    "inconclusive": "These rows cannot tell whether things happen as often as it says.",
    "miscalibrated": "Things do not happen as often as it says.",
}
_LAST_CHECK = {
    "calibrated": "finds it calibrated",
    "inconclusive": "neither confirms nor faults it",
    "miscalibrated": "finds it miscalibrated",
}


@dataclass(frozen=True)
class Overview:
    """A headline, and a few sentences for each of a reader's three questions."""

    headline: str
    which: str
    trust: list[str]
    action: str

    @classmethod
    def of(cls, comparison: Comparison[Contender]) -> "Overview":
        """Word a comparison for a reader with no statistics."""
        headline, action = _conclusion(comparison)
        return cls(headline, _which(comparison), list(_trust(comparison)), action)


class Glossary:
    """A glossary of the parts of candidates' names, each only the first time."""

    def __init__(self, contenders: Sequence[Contender]) -> None:
        self._candidates = [each for each in contenders if isinstance(each, Candidate)]
        self._explained: set[str] = set()

    def new_in(self, *texts: str) -> dict[str, str]:
        """Explain the models, calibrators and members of blends that the texts name."""
        text, terms = " ".join(texts), dict[str, str | None]()
        for each in self._candidates:
            terms |= {m: _TERMS.get(m) for m in each.model.provenance.shares if f"% {m}" in text}
            if each.name in text:
                terms |= {each.base: _TERMS.get(each.kind), each.method: _TERMS.get(each.method)}
        new = {term: said for term, said in terms.items() if said and term not in self._explained}
        self._explained |= new.keys()
        return new


def _which(comparison: Comparison[Contender]) -> str:
    winner, count, tied = comparison.winner, len(comparison.ranked), len(comparison.tied)
    if count == 1:
        return f"{winner.name}, the only one that was judged."
    opening = f"{winner.name}, the best of {count} that were compared."
    if not tied:
        return opening
    simplest = comparison.simplest
    which = "None is simpler" if simplest == winner.name else f"The simplest of them is {simplest}"
    ties = f"As far as these rows can tell, {counted(tied, 'other')} {'do' if tied > 1 else 'does'}"
    return f"{opening} {ties} as well.{f' {which}.' if simplest else ''}"


def _trust(comparison: Comparison[Contender]) -> Iterator[str]:
    found, test = comparison.winner.assessment, comparison.winner.test
    overall = "Overall, " * (found.verdict == "calibrated" and _is_off_in_parts(comparison))
    overall = (
        "In the rows that chose it, "
        if found.verdict == "calibrated" and test and not test.passes
        else overall
    )
    yield f"{(overall + _TRUST[found.verdict]).capitalize()} It is {describe_error(found)}."
    if found.judgement.too_few_groups:
        return
    if test and not test.judgement.too_few_groups:
        yield f"A last check, on {test.rows:,} rows kept apart, {_LAST_CHECK[test.verdict]}."
    if found.predictions.is_binary:
        yield (
            f"Shown one row that is “{comparison.target.classes[1]}” and one that is not, it picks "
            f"the right one {100 * found['roc_auc']:.0f} times in 100."
        )
    else:
        yield f"Its likeliest class is the right one {100 * found['accuracy']:.0f} times in 100."


def _is_off_in_parts(comparison: Comparison[Contender]) -> bool:
    verdicts = [*comparison.subgroups["verdict"], *comparison.grades["verdict"]]
    return bool(comparison.segments) or "miscalibrated" in verdicts


def _conclusion(comparison: Comparison[Contender]) -> tuple[str, str]:
    """Give the headline and what to do, from the gravest finding."""
    winner, alone = comparison.winner, len(comparison.ranked) == 1
    name, found = winner.name, winner.assessment
    if found.judgement.too_few_groups and found.passes:
        return f"Too few groups to judge {name}", (
            "Look at each group's result, under Subgroups. Before you use it in a new group, "
            f"judge it on {FEWEST_GROUPS} groups or more."
        )
    if not found.informative:
        others = any(each.assessment.informative for each in comparison.ranked)
        subject = f"{name} does not clearly beat" if others else "Nothing here clearly beats"
        return f"{subject} the base rate", (
            "Do not act on these probabilities: giving every row the average may do as well. "
            "Look for more rows, or for columns that say more about the outcome."
        )
    if not found.passes and not isinstance(winner, Candidate):
        return f"{name} tells the rows apart, but needs recalibrating", (
            "Correct it with “calibrant recalibrate”. Until then, use it only to put rows in order."
        )
    if not found.passes:
        return f"{name} {'is the best here, but ' * (not alone)}is miscalibrated", (
            "Use it only to put rows in order. If the rows change over time, train on the latest. "
            "Otherwise try more models or calibrators."
        )
    if winner.test and not winner.test.passes:
        return f"{name} wins, but is off on the test set", (
            "Do not use it yet. Find out how the test rows differ from the others. If new rows "
            "will be like them, correct it on such rows with “calibrant recalibrate”."
        )
    headline, action = _go_ahead(comparison)
    if decision := found.decision:
        action += f" At your costs, act on a row from {percent(decision.threshold)} up."
    return headline, action


def _go_ahead(comparison: Comparison[Contender]) -> tuple[str, str]:
    name, alone = comparison.winner.name, len(comparison.ranked) == 1
    first = "Read the warnings below first. " if comparison.warnings else ""
    if comparison.winner.assessment.verdict == "inconclusive":
        doubt = f"{name} wins, but these rows cannot tell whether it"
        return f"{f'These rows cannot tell whether {name}' if alone else doubt} is calibrated", (
            f"{first}Use it only where an error of that size would do no harm, and judge it again "
            "when more outcomes are known."
        )
    if _is_off_in_parts(comparison):
        return f"{name} is calibrated overall, but off for some rows", (
            "Use it, except for the rows that the warnings below name. The setting calibrate_by "
            "can mend a group, where the law lets you score by its column."
        )
    headline = f"{name} is calibrated" if alone else f"Use {name}"
    return f"{headline}{', but read the warnings' * bool(first)}", (
        f"{first}Use it for rows like these, and let “calibrant monitor” tell you when they change."
    )
