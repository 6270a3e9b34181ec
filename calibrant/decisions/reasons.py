"""A row's reasons in words: its largest SHAP values, or only those that raised its risk."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..errors import counted
from ..explanation.shapley import Contributions
from ..formatting import joined, points
from ..models.model import CalibratedModel
from ..models.scorers import Scorecard
from .policy import adverse_class, by_position

LARGEST_REASONS, ADVERSE_REASONS = 3, 4
_SMALLEST = 0.0005
_STANDARD_ERRORS = 2


@dataclass(frozen=True)
class _Reason:
    """A reason that could be given: one column, or all that share a code."""

    positions: Sequence[int]
    code: str = ""
    wording: str | None = None


def with_reasons(found: Contributions) -> pd.DataFrame:
    """Tabulate each row's SHAP values, and the largest in words."""
    return pd.concat([found.table(), largest_reasons(found)], axis=1)


def reasons_of(found: Contributions, model: CalibratedModel, kind: str | None) -> pd.DataFrame:
    """Word each row's adverse reasons, or by default its largest."""
    return adverse_reasons(found, model) if kind == "adverse" else largest_reasons(found)


def largest_reasons(found: Contributions) -> pd.DataFrame:
    """Word each row's three largest SHAP values, whichever way they point."""
    shapley = found.of_explained_class(found.shapley)
    largest = np.argsort(-np.abs(shapley), axis=1, kind="stable")[:, :LARGEST_REASONS]
    texts = [
        [
            _sentence(found, row, [at], output, _moves(effects[at]))
            if abs(effects[at]) >= _SMALLEST
            else ""
            for at in positions
        ]
        for row, (output, effects, positions) in enumerate(
            zip(found.explained_class, shapley, largest, strict=True)
        )
    ]
    names = [f"reason_{rank + 1}" for rank in range(largest.shape[1])]
    return pd.DataFrame(texts, columns=names, dtype="str")


def adverse_reasons(found: Contributions, model: CalibratedModel) -> pd.DataFrame:
    """Word up to four reasons that raised each row's risk, largest first, with any codes.

    The SHAP values of columns with one code are summed. A sum counts only if it is over two of its
    standard errors, so that sampling noise does not become a reason in a letter. A scorecard's
    reasons are instead the points that a row lost, beside each column's best bin.
    """
    adverse, reasons = adverse_class(model.policy, model.schema, model.target), _reasons(model)
    effects, errors, base = _of_class(found, adverse)
    card = model.scorer if isinstance(model.scorer, Scorecard) else None
    if card:
        effects, errors = _points_lost(card, model, found.rows), 0 * errors
    members = np.zeros((len(model.schema.columns), len(reasons)))
    for at, reason in enumerate(reasons):
        members[reason.positions, at] = 1
    effects, errors = effects @ members, np.sqrt(errors**2 @ members)
    # Beside a rare risk, a smaller effect is worth telling.
    smallest = np.clip(base / 100, _SMALLEST / 10, _SMALLEST)
    effects[effects < np.maximum(smallest, _STANDARD_ERRORS * errors)] = 0
    about = f" of {model.target.classes[adverse]!r}" if model.policy.adverse_class else ""

    output = adverse if len(found.outputs) > 1 else 0
    texts, codes = np.full((2, len(effects), ADVERSE_REASONS), "", object)
    for row, ranking in enumerate(np.argsort(-effects, axis=1, kind="stable")[:, :ADVERSE_REASONS]):
        for rank, at in enumerate(ranking[effects[row, ranking] > 0]):
            reason, codes[row, rank] = reasons[at], reasons[at].code
            effect = effects[row, at]
            what = f"costs {counted(round(effect), 'point')}" if card else _moves(effect, about)
            texts[row, rank] = reason.wording or _sentence(
                found, row, reason.positions, output, what
            )
    table = {f"reason_{rank}": cells for rank, cells in enumerate(texts.T, 1)}
    if model.policy.reason_codes:
        table |= {f"reason_code_{rank}": cells for rank, cells in enumerate(codes.T, 1)}
    return pd.DataFrame(table, dtype="str")


def _reasons(model: CalibratedModel) -> list[_Reason]:
    coded = by_position(model.policy.reason_codes, model.schema, "explain.reason_codes")
    wordings = {each.code: each.text for each in coded.values() if each.text}
    by_code: dict[str, list[int]] = {}
    for position, each in coded.items():
        by_code.setdefault(each.code, []).append(position)
    return [
        *(_Reason(positions, code, wordings.get(code)) for code, positions in by_code.items()),
        *(_Reason([at]) for at in range(len(model.schema.columns)) if at not in coded),
    ]


def _of_class(found: Contributions, position: int) -> tuple[Floats, Floats, float]:
    """Give one class's ``(rows, columns)`` SHAP values, their errors and its base value."""
    if len(found.outputs) > 1:
        return found.shapley[..., position], found.errors[..., position], found.base[position]
    shapley, errors, base = found.shapley[..., 0], found.errors[..., 0], found.base[0]
    return (shapley, errors, base) if position else (-shapley, errors, 1 - base)


def _points_lost(card: Scorecard, model: CalibratedModel, values: Floats) -> Floats:
    sign, best = model.points_sign, np.zeros(values.shape[1])
    for at in card.positions:
        best[at] = (sign * card.bins(at, len(model.schema.columns[at].levels))[1]).max()
    return best - sign * card.points(values)


def _moves(effect: float, about: str = "") -> str:
    return f"{'raises' if effect > 0 else 'lowers'} the probability{about} by {points(abs(effect))}"


def _sentence(
    found: Contributions, row: int, positions: Sequence[int], output: int, effect: str
) -> str:
    facts = [f"{found.schema.names[at]} {found.fact(row, at, output)}" for at in positions]
    return f"{joined(facts)}, which {effect}"
