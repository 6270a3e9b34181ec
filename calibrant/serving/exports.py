"""What every export shares: its inputs, the rows that it is checked on, and what is said of it."""

import numpy as np
import pandas as pd

from calibrant.arrays import Floats, sample_rows
from calibrant.columns.cells import BLANK_WORDS, TRUTHS, cell_text
from calibrant.columns.notation import Notation
from calibrant.columns.numbers import parse_number
from calibrant.columns.schema import Column
from calibrant.errors import InputError, listing
from calibrant.models.contents import holdings
from calibrant.models.model import CalibratedModel
from calibrant.results import Result

_CHECKED_ROWS = 1000


class NotExportable(InputError):
    """A model that this kind of export cannot hold, where another of its run may do."""


class ExportInput(Result):
    """One column that an export reads."""

    name: str
    type: str
    holds: str


class Export(Result):
    """What `calibrant export` tells of the file that it wrote."""

    model: str
    output: str
    inputs: list[ExportInput]
    classes: list[str]
    threshold: float | None
    checked_rows: int
    largest_difference: float
    training_rows: int
    """The training rows that the file holds, as support vectors."""
    notes: list[str]


def is_text(column: Column) -> bool:
    """Tell whether a column's input is a string, and not a double."""
    return column.kind == "category" or (column.is_discrete and column.levels != ("0", "1"))


def describe(column: Column) -> str:
    """Say what a column's input holds."""
    if column.kind == "category":
        return "a category"
    if column.is_discrete:
        return " or ".join(column.levels)
    if column.kind == "date":
        return "days since 1970-01-01 UTC"
    if column.is_probability:
        return "a probability"
    if column.most_fraction:
        return "a fraction, such as 0.12 for 12%"
    unit = column.duration or column.unit.strip()
    return f"a number, in {unit}" if unit else "a number"


def spellings(column: Column, notation: Notation) -> dict[str, float]:
    """List the usual ways to write each level and a blank, with the values that `predict` reads.

    Neither ONNX nor SQL can fold case in the same way on every machine.
    """
    blanks = ["", "NaN", *sorted(BLANK_WORDS), *(notation.missing or ())]
    words = [*column.levels, *column.spellings, *TRUTHS, *blanks]
    numbers = [word.lstrip("0") or "0" for word in words if word.isdecimal()]
    numbers += [word for word in words if word.startswith("-") and word[1:].isdecimal()]
    words += [*numbers, *(f"{number}.0" for number in numbers)]
    cases = (str, str.lower, str.upper, str.title, str.capitalize)
    texts = pd.Series([case(word).strip(" ") for word in words for case in cases]).drop_duplicates()
    values, unknown = column.read(texts, notation)
    return dict(zip(texts[~unknown], values[~unknown].tolist(), strict=True))


def blank_numbers(notation: Notation) -> list[float]:
    """List the numbers that ``data.missing`` names."""
    numbers = (parse_number(word, ".") for word in notation.missing or ())
    return [each for each in numbers if np.isfinite(each) and notation.is_blank(cell_text(each))]


def refuse_text(columns: list[Column]) -> None:
    """Refuse a model that reads free text."""
    if texts := [column.name for column in columns if column.kind == "text"]:
        raise NotExportable(
            f"An export cannot hold the text in {listing(texts)}. Serve the model with MLflow, or "
            "train again with that in data.drop, or as a category in data.kinds."
        )


def notes_on(model: CalibratedModel) -> list[str]:
    """Say what the file holds of its training rows, and any threshold."""
    notes = holdings(model)
    if model.threshold is not None:
        notes.append(
            f"By its costs, the model predicts {model.target.classes[1]!r} from a probability of "
            f"{model.threshold:.6g}."
        )
    return notes


def probes_of(model: CalibratedModel) -> Floats:
    """Give stored rows, and copies in which a tenth of the cells are blanks and odd values."""
    rng, stored = np.random.default_rng(0), model.reference.values
    stored = np.vstack([stored, model.background.sample])
    real = stored[sample_rows(len(stored), _CHECKED_ROWS)]
    made = real[rng.integers(len(real), size=_CHECKED_ROWS)]
    for position, column in enumerate(model.schema.columns):
        if not column.is_probability:
            unknown = [len(column.levels)] if column.kind == "category" else []
            odd = [np.nan, *unknown, *column.infinities, *rng.permutation(len(column.levels))]
            rows = rng.permutation(len(made))[: len(made) // 10]
            made[rows, position] = np.resize(np.array(odd, float), len(rows))
    return np.vstack([real, made])
