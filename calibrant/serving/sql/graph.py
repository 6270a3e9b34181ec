"""A model's tensors as SQL expressions. A blank is NULL, and a category is its level's name."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from calibrant.arrays import Flags, Floats
from calibrant.columns.schema import Column, Schema
from calibrant.models.encoding import AS_IS, BLANK, SCALED, Encoder
from calibrant.models.libraries import steps_of
from calibrant.models.scorers import Additive, Kernel, Scorecard, Scorer, Trees, Wrapped
from calibrant.models.scorers.scorecard import POINT
from calibrant.serving.exports import NotExportable, refuse_text
from calibrant.serving.formulas import features_of
from calibrant.serving.sql.expressions import Expression, case, joined, sql, total
from calibrant.serving.tensors import Graph, Tensor

Dialect = Literal["sqlite", "postgresql", "duckdb"]
_ELEMENTWISE = {
    "Add": "({} + {})",
    "Sub": "({} - {})",
    "Mul": "({} * {})",
    "Div": "({} / {})",
    "Neg": "(0.0 - {})",
    "Abs": "abs({})",
    "Log": "ln({})",
    "Asinh": "asinh({})",
    "Sine": "sin({})",
    "Reciprocal": "(1.0 / {})",
    "Less": "{} < {}",
    "GreaterOrEqual": "{} >= {}",
    "Equal": "{} = {}",
    "And": "({} AND {})",
    "IsNaN": "{} IS NULL",
    "Where": "CASE WHEN {} THEN {} ELSE {} END",
}
_CONDITIONS = ("Less", "GreaterOrEqual", "Equal", "And", "IsNaN")
_FARTHEST_EXPONENT = 200.0
"""PostgreSQL raises an error where a number would overflow or underflow."""


def other_level(column: Column) -> str:
    """Give what stands for an unknown level, which is none of the column's own."""
    return next(name for name in ("(other)", "") if name not in column.levels)


class SqlGraph(Graph):
    """A graph in which each tensor is a list of expressions, one for each of its columns."""

    def __init__(self, schema: Schema, dialect: Dialect) -> None:
        super().__init__(schema.names)
        self.schema, self.dialect = schema, dialect
        self._tensors: list[list[Expression]] = []
        self._conditions: set[Expression] = set()
        self.unrounded: dict[Expression, Expression] = {}
        """What each number in single precision was rounded from."""

    def tensor(self, columns: Iterable[Expression]) -> Tensor:
        """Make a tensor of these expressions."""
        self._tensors.append(listed := list(columns))
        return Tensor(self, str(len(self._tensors) - 1), len(listed))

    def columns(self, tensor: Tensor) -> list[Expression]:
        """Give a tensor's expressions."""
        return self._tensors[int(tensor.name)]

    def add(self, operator: str, operands: Iterable[Any], width: int, **attributes: Any) -> Tensor:
        given: list[Any] = [
            self.columns(each) if isinstance(each, Tensor) else np.asarray(each).tolist()
            for each in operands
        ]
        first, *others = given
        match operator:
            case "Concat":
                return self.tensor(column for each in given for column in each)
            case "Gather" if attributes:
                return self.tensor(first[at] for at in others[0])
            case "Gather":  # Only a category looks up, and those are written by their levels.
                return self.tensor([sql("NULL")] * width)
            case "ReduceSum":
                return self.tensor([sql("({})", joined(" + ", first))])
            case "ReduceMax":
                return self.tensor([self._extreme("max", *first)])
            case "MatMul":
                return self.tensor(_weighted(first, each) for each in np.transpose(others[0]))
            case "Interpolate":
                return self.tensor([_interpolated(first[0], np.array(others[0]))])
        rows = np.broadcast(*(np.array(each, object) for each in given))
        return self.tensor(self._element(operator, *each, **attributes) for each in rows)

    def _element(self, operator: str, x: Expression, *others: Any, **attributes: Any) -> Expression:
        match operator:
            case "Max":
                return self._extreme("max", x, *others)
            case "Clip":
                return self._extreme("min", self._extreme("max", x, others[0]), others[1])
            case "Exp":
                return sql(
                    "exp({})", self._element("Clip", x, -_FARTHEST_EXPONENT, _FARTHEST_EXPONENT)
                )
            case "Mod":
                return sql("({} - {} * trunc({} / {}))", x, others[0], x, others[0])
            case "Cast" if x in self._conditions:
                return sql("CASE WHEN {} THEN 1.0 ELSE 0.0 END", x)
            case "Cast":
                return self._single(x) if attributes["to"] == np.float32 else x
        found = sql(_ELEMENTWISE[operator], x, *others)
        if operator in _CONDITIONS:
            self._conditions.add(found)
        return found

    def _extreme(self, name: str, *operands: Any) -> Expression:
        name = name if self.dialect == "sqlite" else {"max": "greatest", "min": "least"}[name]
        return sql(name + "({})", joined(", ", operands))

    def _single(self, x: Expression) -> Expression:
        """Round as an estimator's features are rounded. SQLite needs Veltkamp's splitting."""
        rounded = sql("CAST(CAST({} AS REAL) AS DOUBLE PRECISION)", x)
        if self.dialect == "sqlite":
            shift = 2.0**29 + 1
            rounded = sql("({} * {} - ({} * {} - {}))", x, shift, x, shift, x)
        self.unrounded[rounded] = x
        return rounded

    def totals(self, scorer: Scorer, values: Tensor) -> Tensor:
        is_forest = (
            isinstance(scorer, Trees) and scorer.link == "probability" and scorer.roots[1:].size
        )
        if is_forest or not isinstance(scorer, Additive | Trees):
            kinds = {Trees: "forest", Kernel: "SVM", Wrapped: "model inside another"}
            kind = (
                kinds.get(type(scorer))
                or type(steps_of(getattr(scorer, "estimator", None))[-1]).__name__
            )
            raise NotExportable(f"SQL cannot hold this model's {kind}.")
        features = _Features(self, scorer.encoder, values)
        outputs = range(len(scorer.bias))
        if isinstance(scorer, Scorecard):
            refuse_text([self.schema.columns[at] for at in scorer.positions])
            return self.tensor([_double(_points(scorer, features), "points")]) * POINT
        refuse_text(list(self.schema.columns))
        write = _trees if isinstance(scorer, Trees) else _additive
        return self.tensor(_double(write(scorer, features, at), "total") for at in outputs)  # type: ignore[arg-type]


def _double(terms: list[Expression], label: str) -> Expression:
    return sql("CAST({} AS DOUBLE PRECISION)", total(terms)).named(label)


def _weighted(terms: Iterable[Expression], weights: Iterable[float]) -> Expression:
    products = [sql("{} * {}", by, it) for it, by in zip(terms, weights, strict=True) if by]
    return sql("({})", joined(" + ", products or [0.0]))


def _interpolated(x: Expression, parameters: Floats) -> Expression:
    corners, heights = np.split(parameters, 2)
    slopes = np.diff(heights) / np.diff(corners)
    lines = [
        sql("{} + {} * ({} - {})", height, slope, x, start) if slope else height
        for height, slope, start in zip(heights, slopes, corners, strict=False)
    ]
    below = [sql("{} < {}", x, corner) for corner in corners]
    found = case(zip(below, [heights[0], *lines], strict=True), heights[-1])
    return sql("CAST({} AS DOUBLE PRECISION)", found).named("calibrated")


@dataclass(frozen=True, eq=False)
class _Features:
    """An encoder's features: as expressions, and for discrete columns as a table by level."""

    graph: SqlGraph
    encoder: Encoder
    values: Tensor

    @cached_property
    def expressions(self) -> list[Expression]:
        return self.graph.columns(features_of(self.encoder, self.values))

    @cached_property
    def levels(self) -> Floats:
        """Give rows of each column's levels in turn, then of an unknown one, and last of blanks."""
        counts = np.array([len(each.levels) for each in self.graph.schema.columns])
        codes = np.minimum(np.arange(counts.max() + 1)[:, None], counts)
        return np.vstack([codes, np.full(len(counts), np.nan)])

    @cached_property
    def of_levels(self) -> Floats:
        return self.encoder.transform(self.levels).astype(float)

    def cell(self, position: int) -> Expression:
        return self.graph.columns(self.values)[position]

    def is_among(self, position: int, chosen: Flags) -> Expression:
        """Ask whether a cell has one of the levels, or else the unknown one, that are chosen."""
        column = self.graph.schema.columns[position]
        names = [*column.levels, other_level(column)]
        listed = joined(", ", (name for name, it in zip(names, chosen, strict=False) if it))
        return sql("{} IN ({})", self.cell(position), listed) if listed.parts[1:] else sql("1 = 0")

    def by_level(self, position: int, terms: Floats) -> Expression:
        """Give each level its term. The last term is a blank's."""
        known = terms[: len(self.graph.schema.columns[position].levels) + 1]
        others = np.setdiff1d(known, terms[-1])
        return case([(self.is_among(position, known == it), it) for it in others], terms[-1])


def _points(card: Scorecard, features: _Features) -> list[Expression]:
    terms = [sql("{}", card.base_points)]
    for at in card.positions:
        column = features.graph.schema.columns[at]
        cells, points = card.bins(at, len(column.levels))
        bins = zip(cells[-2::-1], points[-2::-1], strict=True)
        steps = [(sql("{} >= {}", features.cell(at), cut), each) for cut, each in bins]
        terms.append(
            features.by_level(at, points) if column.is_discrete else case(steps, points[-1])
        )
    return terms


def _additive(scorer: Additive, features: _Features, output: int) -> list[Expression]:
    terms, by_level = [sql("{}", scorer.bias[output])], scorer.terms(features.levels)
    for at, column in enumerate(features.graph.schema.columns):
        own = slice(*scorer.encoder.starts[at : at + 2])
        linear, quadratic = scorer.linear[own, output], scorer.quadratic[own, output]
        if column.is_discrete:
            terms.append(features.by_level(at, by_level[:, at, output]))
        else:
            squares = [sql("{} * {}", each, each) for each in features.expressions[own]]
            terms.append(_weighted([*features.expressions[own], *squares], [*linear, *quadratic]))
    return terms


def _trees(trees: Trees, features: _Features, output: int) -> list[Expression]:
    """Write each tree as one CASE. Its leaves come in an order that needs no negations."""

    def leaves(
        node: int, way: tuple[tuple[str | Expression, ...], ...]
    ) -> Iterator[tuple[Expression, float]]:
        if trees.features[node] < 0:
            yield joined(" AND ", map(Expression, way)), trees.leaves[node, output]
            return
        question, side = _question(trees, node, features)
        yield from leaves(trees.children[node, side], (*way, question.parts))
        yield from leaves(trees.children[node, 1 - side], way)

    terms, ends = [sql("{}", trees.bias[output])], [*trees.roots[1:], len(trees.features)]
    for root, end in zip(trees.roots, ends, strict=True):
        if trees.leaves[root:end, output].any():
            *branches, (_, last) = leaves(root, ())
            terms.append(case(branches, last))
    return terms


def _question(trees: Trees, node: int, features: _Features) -> tuple[Expression, int]:
    """Give a condition that is never true of a blank, and the child to which it leads."""
    encoder, feature, threshold = trees.encoder, trees.features[node], float(trees.thresholds[node])
    is_pair = feature >= len(encoder.columns)
    at, operation = (-1, -1) if is_pair else (encoder.columns[feature], encoder.operations[feature])
    if not is_pair and features.graph.schema.columns[at].is_discrete:
        of_levels, which = features.of_levels[:, feature], trees.nodes[4][node]
        right = trees.sets[which, of_levels.astype(int)] if which >= 0 else of_levels > threshold
        return features.is_among(at, right[:-1] != right[-1]), int(not right[-1])
    if operation == BLANK:
        return sql("{} IS NULL", features.cell(at)), 1
    cut = threshold if operation >= AS_IS else _last_rounded_to(threshold)
    if operation == SCALED:
        side, cut = int(threshold >= 0), cut * encoder.b[feature] + encoder.a[feature]
        return sql("{} > {}" if side else "{} <= {}", features.cell(at), cut), side
    exact = features.expressions[feature]
    return sql("{} <= {}", features.graph.unrounded.get(exact, exact), cut), 0


def _last_rounded_to(threshold: float) -> float:
    """Give the largest double that is at most the threshold once it is in single precision."""
    below = np.float32(threshold)
    below = np.nextafter(below, np.float32("-inf")) if float(below) > threshold else below
    middle = (float(below) + float(np.nextafter(below, np.float32("inf")))) / 2
    return middle if np.float32(middle) == below else float(np.nextafter(middle, -np.inf))
