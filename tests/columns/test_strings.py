import pickle

import numpy as np
import pandas as pd
import pytest

from calibrant.columns.schema import Column, Schema
from calibrant.columns.strings import carrying, marked

SCHEMA = Schema(
    (
        Column("age", "number"),
        Column("note", "text"),
        Column("postcode", "category", ("AB1", "CD2"), verbatim=True),
    )
)
FIRST = pd.DataFrame(
    {"age": [1, 2, 3], "note": [" Late, again ", "遅延", None], "postcode": ["AB1", "ab1 ", "ZZ9"]}
)
SECOND = pd.DataFrame({"age": [4], "note": ["paid"], "postcode": ["XY7"]})


def cells(values):
    return SCHEMA.frame_of(values).iloc[:, 1:].fillna("").to_numpy().tolist()


def test_cells_come_back_untouched_and_the_whole_part_is_the_level():
    reading = SCHEMA.read_rows(FIRST)
    assert cells(reading.values) == [[" Late, again ", "AB1"], ["遅延", "ab1 "], ["", "ZZ9"]]
    assert np.floor(reading.values[:, 2]).tolist() == [0, 0, 2]
    assert [each.tolist() for each in reading.unknown.values()] == [["ZZ9"]]
    assert SCHEMA.texts_of(reading.values[2]) == ["3", "missing", "ZZ9"]


def test_a_row_has_the_same_values_in_any_batch():
    together = SCHEMA.values_of(pd.concat([FIRST, SECOND]))
    assert together[3].tolist() == SCHEMA.values_of(SECOND)[0].tolist()


def test_strings_follow_values_that_are_joined_mixed_assigned_and_pickled():
    first, second = SCHEMA.values_of(FIRST), SCHEMA.values_of(SECOND)
    assert cells(np.vstack([first, second])[[3, 1]]) == [["paid", "XY7"], ["遅延", "ab1 "]]
    assert cells(np.where([True, True, False], first[1:2], second)) == [["遅延", "XY7"]]
    first[0] = second[0]
    assert cells(pickle.loads(pickle.dumps(first))[:2]) == [["paid", "XY7"], ["遅延", "ab1 "]]


def test_values_without_their_strings_are_an_error_and_never_other_strings():
    values = SCHEMA.values_of(SECOND)
    with pytest.raises(RuntimeError, match="parted from their strings"):
        cells(carrying(np.array(values), SCHEMA.values_of(FIRST)))
    assert cells(carrying(np.array(values), values)) == [["paid", "XY7"]]


def test_strings_whose_hashes_collide_stay_apart():
    texts = [str(number) for number in range(200)]
    values = marked("x", np.full(200, 2.0**40), texts)  # This leaves 11 bits for the hash.
    assert values.strings[0].texts[np.asarray(values)].tolist() == texts


def test_a_table_without_strings_is_a_plain_array():
    assert type(Schema(SCHEMA.columns[:1]).values_of(FIRST)) is np.ndarray
