"""A linear model's whole equation, in the user's own units."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from calibrant.arrays import Floats
from calibrant.data.schema import Column
from calibrant.models.encoding import BLANK, EQUALS, LOG, LOOKUP, RAMP, SCALED, Encoder
from calibrant.models.model import CalibratedModel
from calibrant.models.scorers import Additive


class _Term(NamedTuple):
    """A feature is the sum of ``scale * term + shift`` over its terms, and 0 for a blank."""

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
    else:
        yield _Term(f"{'cos' if b else 'sin'}(2π {number} / {a:.8g})")
