"""What a tree or a linear model says in its own terms: its rules, or its whole equation."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..columns.schema import Column
from ..models.calibrators import Calibrator
from ..models.encoding import (
    AS_IS,
    BLANK,
    EQUALS,
    LEVEL,
    LOG,
    LOOKUP,
    RAMP,
    SCALED,
    TEXT,
    Encoder,
)
from ..models.model import CalibratedModel
from ..models.scorers import Additive, Trees
from ..models.scorers.scorecard import EVEN_ODDS, POINT, Scorecard

_RULE_DEPTH = 3


def whitebox_tables(model: CalibratedModel) -> dict[str, pd.DataFrame]:
    """Tabulate a tree's top rules, a scorecard, a linear model's equation or a blend's weights."""
    scorer = model.scorer
    if isinstance(scorer, Trees) and scorer.link == "probability" and len(scorer.roots) == 1:
        shares = [f"share_{label}" for label in model.target.classes[-len(scorer.bias) :]]
        rules = pd.DataFrame(_rules(model, scorer, 0, []), columns=["rule", "rows", *shares])
        return {"tree_rules": rules.sort_values(shares[0], ascending=False)}
    if isinstance(scorer, Scorecard):
        return _scorecard_tables(model, scorer)
    if isinstance(scorer, Additive) and not scorer.quadratic.any():
        return {"coefficients": equation(model, scorer)} | _corners(model.calibrator)
    if weights := model.provenance.shares:
        return {"blend_weights": pd.DataFrame(weights.items(), columns=["member", "weight"])}
    return {}


def _scorecard_tables(model: CalibratedModel, card: Scorecard) -> dict[str, pd.DataFrame]:
    """Tabulate each bin's points, and the probability that is served for each score."""
    sign, columns = model.points_sign, model.schema.columns
    bins = {at: card.bins(at, len(columns[at].levels)) for at in card.positions}
    rows = [("(base)", "every row", EVEN_ODDS + sign * card.base_points)]
    for at in sorted(bins, key=lambda at: -np.ptp(bins[at][1])):
        rows += [(columns[at].name, *each) for each in _bins(columns[at], *bins[at], sign)]
    low, high = (
        card.base_points + sum(end(each) for _, each in bins.values()) for end in (min, max)
    )
    own = np.arange(low, high + 1, dtype=int)[::sign]
    served = model.calibrator.outputs(card.linked(POINT * own[:, None]))[:, 0]
    scale = {"points": EVEN_ODDS + sign * own, f"probability_{model.target.classes[1]}": served}
    return {
        "scorecard": pd.DataFrame(rows, columns=["column", "bin", "points"]),
        "scorecard_scale": pd.DataFrame(scale),
    }


def _bins(column: Column, cells: Floats, points: Floats, sign: int) -> Iterator[tuple[str, int]]:
    *shown, of_blanks = (sign * points).astype(int).tolist()
    if column.is_discrete:
        levels = [*column.levels, *["(other)"] * (column.kind == "category")]
        for each in sorted(set(shown[: len(levels)])):
            yield ", ".join(it for it, own in zip(levels, shown, strict=False) if own == each), each
    else:
        # Not `Column.text`, which rounds: a cut must be read exactly as it is applied.
        cuts = [column.text(it) if column.kind == "date" else f"{it:.15g}" for it in cells[1:-1]]
        starts, ends = ["", *(f"from {it}" for it in cuts)], [*(f"below {it}" for it in cuts), ""]
        for start, end, each in zip(starts, ends, shown, strict=True):
            yield ", ".join(filter(None, [start, end])) or "any value", each
    yield "(blank)", of_blanks


def _rules(
    model: CalibratedModel, tree: Trees, node: int, way: list[str]
) -> Iterator[tuple[object, ...]]:
    feature = tree.features[node]
    if feature < 0 or len(way) == _RULE_DEPTH:
        yield " and ".join(way) or "all rows", int(tree.sizes[node]), *tree.leaves[node]
        return
    if tree.encoder.operations[feature] in (AS_IS, LEVEL):
        sides = _sides_on_column(model, tree, node)
    else:
        sides = _sides(model, tree.encoder, feature, float(tree.thresholds[node]))
    for child, side in zip(tree.children[node], sides, strict=True):
        yield from _rules(model, tree, child, [*way, side])


def _sides_on_column(model: CalibratedModel, tree: Trees, node: int) -> tuple[str, str]:
    """Say what holds on each side of a converted tree's split."""
    column = model.schema.columns[tree.encoder.columns[tree.features[node]]]
    if tree.set_of[node] < 0:
        cut = column.text(float(tree.thresholds[node]))
        return f"{column.name} <= {cut}", f"{column.name} > {cut}"
    right = tree.sets[tree.set_of[node], : len(column.levels)]
    levels = " or ".join(np.array(column.levels)[right]) or "missing"
    return f"{column.name} is not {levels}", f"{column.name} is {levels}"


def _sides(
    model: CalibratedModel, encoder: Encoder, feature: int, threshold: float
) -> tuple[str, str]:
    """Say what holds at most and above a feature's threshold."""
    column = model.schema.columns[encoder.columns[feature]]
    operation, a, b = encoder.operations[feature], encoder.a[feature], encoder.b[feature]
    if operation in (EQUALS, BLANK):
        value = column.text(a if operation == EQUALS else np.nan)
        return f"{column.name} is not {value}", f"{column.name} is {value}"
    if column.kind == "boolean":
        return f"{column.name} is {column.levels[0]}", f"{column.name} is {column.levels[1]}"
    if operation == SCALED:
        name, cut = column.name, column.text(threshold * b + a)
    elif operation == LOG:
        name, cut = f"the scaled logarithm of {column.name}", f"{threshold:.2f}"
    elif operation == RAMP:
        name, cut = (
            f"{column.name} from {column.text(a)} to {column.text(a + b)}",
            f"{threshold:.2f}",
        )
    elif operation == LOOKUP:
        name, cut = f"the scaled outcome rate of {column.name}'s level", f"{threshold:.2f}"
    else:
        name, cut = (
            f"the {a:.0f}-day {'cosine' if b else 'sine'} of {column.name}",
            f"{threshold:.2f}",
        )
    return f"{name} <= {cut}", f"{name} > {cut}"


class _Term(NamedTuple):
    """A term of a feature, which is the sum of ``scale * term + shift``, or 0 for a blank."""

    text: str
    scale: float = 1
    shift: float = 0


def equation(model: CalibratedModel, scorer: Additive) -> pd.DataFrame:
    """Tabulate the intercept and each term's coefficient, the weightiest column first.

    A row's log odds are the intercept plus each term times its coefficient. A statement counts as 1
    where it holds. For a blank, ``<column> is missing`` is its column's only term.
    """
    encoder, intercept = scorer.encoder, scorer.bias.astype(float)
    sizes = np.maximum.reduceat(np.abs(scorer.linear).max(axis=1), encoder.starts[:-1])
    rows = []
    for position in np.argsort(-sizes, kind="stable"):
        column, zeros = model.schema.columns[position], np.zeros_like(intercept)
        coefficients: dict[str, Floats] = {}
        shift = zeros.copy()
        for feature in range(*encoder.starts[position : position + 2]):
            for term in _terms(column, encoder, feature):
                before = coefficients.get(term.text, zeros)
                coefficients[term.text] = before + term.scale * scorer.linear[feature]
                shift += term.shift * scorer.linear[feature]
        intercept += shift
        coefficients[_missing(column)] = coefficients.pop(_missing(column), zeros) - shift
        rows += [(text, *each) for text, each in coefficients.items() if each.any()]
    names = [f"log_odds_{label}" for label in model.target.classes[-len(intercept) :]]
    return pd.DataFrame([("intercept", *intercept), *rows], columns=["term", *names])


def served_formula(model: CalibratedModel) -> str:
    """Say how an equation's log odds x become the probability that is served."""
    calibrator, is_binary = model.calibrator, len(model.target.classes) == 2
    s, logistic = calibrator.smoothing, "1 / (1 + exp(-{}))".format
    own = f"Let q be {logistic('x')}" if is_binary else "Let q be each class's share of exp(x)"
    if calibrator.method == "raw":
        return f"{own}. That is the probability."
    z = f"{own}, and z be ln((q + {s:.8g}) / (1 - q + {s:.8g}))" if s else own
    if is_binary and calibrator.method == "platt":
        slope, intercept = calibrator.parameters[0]
        return f"{z}. The probability is {logistic(f'({slope:.8g} z {intercept:+.8g})')}."
    if is_binary and calibrator.method == "smooth":
        return f"{z}. Interpolate w between the corners below. The probability is {logistic('w')}."
    if is_binary and calibrator.method == "isotonic":
        return f"{own}. Interpolate the probability between the corners below."
    return f"{own}. It is then calibrated by {calibrator.method}, which a SQL export spells out."


def _corners(calibrator: Calibrator) -> dict[str, pd.DataFrame]:
    names = {"isotonic": ["q", "probability"], "smooth": ["z", "w"]}.get(calibrator.method)
    if not names or calibrator.parameters[1:]:
        return {}
    corners = np.reshape(calibrator.parameters[0], (2, -1)).T
    return {"calibrator_corners": pd.DataFrame(corners, columns=names)}


def _missing(column: Column) -> str:
    return f"{column.name} is missing"


def _terms(column: Column, encoder: Encoder, feature: int) -> Iterator[_Term]:
    operation, a, b = encoder.operations[feature], encoder.a[feature], encoder.b[feature]
    unit = "days since 1970" if column.kind == "date" else column.duration or column.unit.strip()
    number = f"{column.name} (in {unit})" if unit else column.name
    if operation == BLANK:
        yield _Term(_missing(column))
    elif operation == EQUALS:
        yield _Term(f"{column.name} is {column.text(a)}")
    elif operation == SCALED:
        text = f"{column.name} is {column.levels[1]}" if column.is_discrete else number
        yield _Term(text, 1 / b, -a / b)
    elif operation == LOG:
        yield _Term(f"asinh({number} / {encoder.c[feature]:.8g})", 1 / b, -a / b)
    elif operation == RAMP:
        yield _Term(f"clip({number}, {a:.8g}, {a + b:.8g})", 1 / b, -a / b - encoder.c[feature])
    elif operation == LOOKUP:
        for level, rate in zip(column.levels, encoder.lookups[int(a) :], strict=False):
            yield _Term(f"{column.name} is {level}", rate)
    elif operation == TEXT:
        of_class = f" {int(encoder.c[feature]) + 1}" * bool(encoder.c[feature])
        yield _Term(f"score{of_class} of the words in {column.name}")
    else:
        yield _Term(f"{'cos' if b else 'sin'}(2π {number} / {a:.8g})")
