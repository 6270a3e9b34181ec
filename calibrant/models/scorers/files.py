"""Taking a scorer apart into arrays, estimators and settings, and putting it together again.

This is part of the stored format. A member's arrays and files have the names that they would have
in a model of their own, after a prefix such as ``member0.``.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from pydantic import BaseModel

from calibrant.data.schema import Schema
from calibrant.models.calibrators import Calibrator
from calibrant.models.encoding import Encoder
from calibrant.models.scorers import SCORERS, Scorer
from calibrant.models.scorers.inputs import Input

_ESTIMATOR = "estimator.skops"


class _Details(BaseModel):
    """These are the fields that are stored as JSON, for the kinds of scorer that have them."""

    inputs: tuple[Input, ...] = ()
    member_schema: Schema | None = None
    calibrator: Calibrator | None = None


class ScorerRecord(BaseModel):
    """This is what the manifest says of a scorer, and of each scorer inside it."""

    scorer: str
    scorer_settings: dict[str, str | float]
    scorer_details: _Details = _Details()
    members: list["ScorerRecord"] = []


@dataclass
class Contents:
    """These are a model's arrays by key, and its estimators by file name."""

    arrays: dict[str, Any] = field(default_factory=dict)
    estimators: dict[str, Any] = field(default_factory=dict)


def take_apart(scorer: Scorer, contents: Contents, prefix: str = "") -> ScorerRecord:
    """Add a scorer's arrays and estimators to ``contents``, and describe the rest of it."""
    parts = fields_of(scorer)
    arrays = {key: part for key, part in parts.items() if isinstance(part, np.ndarray)}
    contents.arrays |= prefixed(f"{prefix}scorer", arrays)
    if "encoder" in parts:
        contents.arrays |= prefixed(f"{prefix}encoder", fields_of(parts["encoder"]))
    if "estimator" in parts:
        contents.estimators[prefix + _ESTIMATOR] = parts["estimator"]
    return ScorerRecord(
        scorer=next(name for name, kind in SCORERS.items() if type(scorer) is kind),
        scorer_settings={key: part for key, part in parts.items() if isinstance(part, str | float)},
        scorer_details=_Details.model_validate(parts),
        members=[
            take_apart(member, contents, f"{prefix}member{at}.")
            for at, member in enumerate(parts.get("members", ()))
        ],
    )


def put_together(
    record: ScorerRecord, contents: Contents, schema: Schema, prefix: str = ""
) -> Scorer:
    """Rebuild the scorer that `take_apart` described."""
    kind, details = SCORERS[record.scorer], record.scorer_details
    builders: dict[str, Callable[[], Any]] = {
        "encoder": lambda: Encoder(**under(f"{prefix}encoder", contents.arrays)),
        "estimator": lambda: contents.estimators[prefix + _ESTIMATOR],
        "schema": lambda: schema,
        "members": lambda: tuple(
            put_together(member, contents, details.member_schema or schema, f"{prefix}member{at}.")
            for at, member in enumerate(record.members)
        ),
    }
    built = {part.name: builders[part.name]() for part in fields(kind) if part.name in builders}
    built |= {key: part for key, part in details if part}
    parts: dict[str, Any] = under(f"{prefix}scorer", contents.arrays) | record.scorer_settings
    return kind(**parts, **built)


def fields_of(instance: Any) -> dict[str, Any]:
    """Give a dataclass's fields by name, without copying them."""
    return {each.name: getattr(instance, each.name) for each in fields(instance)}


def prefixed(prefix: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Put a prefix before each array's key, and leave out those that are None."""
    return {f"{prefix}.{key}": array for key, array in arrays.items() if array is not None}


def under(prefix: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Pick the arrays that `prefixed` named, under their own keys."""
    start = f"{prefix}."
    return {key.removeprefix(start): each for key, each in arrays.items() if key.startswith(start)}
