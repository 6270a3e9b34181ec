"""The identity of a row: which scoring in the history it is, if any.

A row with an id is known by that id and its time. A row without one is known by its place in a
file, or by its values where more rows are equal than chance explains.
"""

import numpy as np
import pandas as pd

from calibrant.arrays import Flags, Ints
from calibrant.monitoring.history.log import NOWHERE, latest
from calibrant.monitoring.history.records import beyond_chance, content_of, hashes, repeated_share
from calibrant.monitoring.watch import Watch

_TELLING_CHANGES = 10
"""Two runs of rows that change their values this often, and alike, are the same rows."""


def look_up(new: pd.DataFrame, known: pd.DataFrame, by: list[str], only: bool = False) -> Ints:
    """Give the last known row that agrees in these fields, or with ``only`` the only one."""
    if not len(new) or not len(known):
        return np.full(len(new), NOWHERE)
    rows = pd.Series(known["row"].to_numpy(), hashes(known[by]))
    rows = rows[~rows.index.duplicated(False if only else "last")]
    return rows.reindex(hashes(new[by]), fill_value=NOWHERE).to_numpy().copy()


def recognise(
    records: pd.DataFrame, entries: pd.DataFrame, taken: Ints, watch: Watch
) -> tuple[Ints, Flags]:
    """Give each row's number in the history or `NOWHERE`, and whether its values are the same.

    The earlier batches of its file have ``taken`` some rows.
    """
    history, rows = watch.history, np.full(len(entries), NOWHERE)
    named, timed = (entries["key"] != 0).to_numpy(), entries["time"].notna().to_numpy()
    source, own_layout = entries["source"].iloc[0], entries["layout"].iloc[0]

    def in_layout(number: int) -> pd.DataFrame:
        if number == own_layout:
            return entries
        return entries.assign(content=content_of(records, watch.state.layouts[number]))

    def fill(among: Flags, new: pd.DataFrame, known: pd.DataFrame, by: list[str]) -> None:
        if len(known) and (left := among & (rows == NOWHERE)).any():
            rows[left] = look_up(new[left], known, by)

    revisions = history.find("key", entries["key"][named].to_numpy())
    known = latest(revisions)
    # A file that is read again must not undo another file's correction.
    said = pd.concat([latest(revisions[revisions["source"] == source]), known])
    for layout, part in said.groupby("layout"):
        new = in_layout(layout)
        fill(named, new, part, ["key", "time", "content"])
        fill(named & ~timed, new, part, ["key", "content"])
        fill(named & timed, new, part[part["time"].isna()], ["key", "content"])
    same = rows != NOWHERE
    fill(named & timed, entries, known, ["spelling", "time"])
    fill(named & ~timed, entries, known, ["spelling"])

    for layout in range(len(watch.state.layouts)):
        left = (rows == NOWHERE) & (~named | watch.state.has_nameless_rows)
        if left.any():
            # Rows that came with an id are only compared with those that lack one.
            new, keyless = in_layout(layout)[left], named[left].any()
            column, value = ("key", 0) if keyless else ("layout", layout)
            known = latest(history.find(column, np.array([value])))
            known = known[(known["layout"] == layout) & ~known["row"].isin([*taken, *rows[~left]])]
            rows[left], same[left] = _without_ids(new, known, watch)
    return rows, same


def _without_ids(new: pd.DataFrame, known: pd.DataFrame, watch: Watch) -> tuple[Ints, Flags]:
    rows = np.full(len(new), NOWHERE)
    if not len(known):
        return rows, rows != NOWHERE
    timed = new["time"].notna().all() and known["time"].notna().all()
    ours, theirs = (
        hashes(each[["content", "time"] if timed else ["content"]]) for each in (new, known)
    )
    is_open = known["row"].isin(open_rows(watch)).to_numpy()
    own = np.flatnonzero(known["source"] == new["source"].iloc[0])
    places: Ints = own[_places(ours, theirs[own], is_open[own], from_the_top=True)]
    if len(anywhere := _places(ours, theirs, is_open)) > len(places):
        places = anywhere
    while 0 < len(places) < len(new):  # An export may put earlier files one after another.
        free = np.setdiff1d(np.arange(len(known)), places)
        if not len(more := _places(ours[len(places) :], theirs[free], is_open[free])):
            break
        places = np.concatenate([places, free[more]])
    found = np.full(len(new), NOWHERE)
    found[: len(places)] = places
    if len(places) < len(own) <= len(new):
        # A file in which most rows of their own kind have kept their places is still that file.
        kept = (ours[: len(own)] == theirs[own]) & ~pd.Index(theirs[own]).duplicated(False)
        if kept.sum() >= max(len(own) / 2, _TELLING_CHANGES):
            rows[: len(own)] = known["row"].to_numpy()[own]
            is_whole = ~is_open[own] | (ours[: len(own)] == theirs[own])
            return rows, np.pad(is_whole, (0, len(new) - len(own)))

    free = np.setdiff1d(np.arange(len(known)), places)
    equal = _numbered(theirs[free]).get_indexer(_numbered(ours[len(places) :]))
    counts = pd.Series(ours).value_counts().to_numpy()
    in_training = 2 * repeated_share(watch.model) / max(watch.model.provenance.training_rows, 1)
    chance = max(in_training, counts @ (counts - 1) / len(new) ** 2)  # That two rows are equal.
    if beyond_chance((equal >= 0).sum(), len(equal) * min(1, chance * len(free))):
        found[len(places) :][equal >= 0] = free[equal[equal >= 0]]
    elif not len(places) and len(own) == len(new):  # It may be a broken file, mended.
        cohorts = watch.history.cohorts_of(known["row"].to_numpy()[own])
        found = own if any(cohort.broken for cohort, _ in cohorts) else found
    rows[found >= 0] = known["row"].to_numpy()[found[found >= 0]]
    return rows, (found >= 0) & (theirs[found] == ours)


def _places(new: Ints, known: Ints, is_open: Flags, from_the_top: bool = False) -> Ints:
    """Give the places of the known rows that a table repeats in order, from its first row on.

    The run lasts until either ends. A line that may have been cut short need not be equal.
    """
    changes = 1 + np.flatnonzero(new[1:-1] != new[:-2])[:_TELLING_CHANGES]
    starts = np.flatnonzero(known == new[0])
    if from_the_top:
        starts = starts[starts == 0]
    elif len(changes) < _TELLING_CHANGES:
        starts = starts[:0]
    else:
        starts = starts[starts + changes[-1] < len(known)]
        for offset in changes:
            starts = starts[(known[starts + offset] == new[offset]) | is_open[starts + offset]]
    for start in starts:
        places = np.arange(start, min(start + len(new), len(known)))
        agrees = (known[places] == new[: len(places)]) | is_open[places]
        if agrees[: len(new) - 1].all():
            return places
    return np.empty(0, int)


def _numbered(keys: Ints) -> pd.Index:
    """Tell equal keys apart by their order, so that the n-th of a table is the n-th known."""
    occurrence = pd.Series(keys).groupby(keys, sort=False).cumcount()
    return pd.Index(hashes(pd.DataFrame({"key": keys, "occurrence": occurrence})))


def open_rows(watch: Watch) -> list[int]:
    """List the rows that were read from a last line without a line break."""
    return [each.open_row[1] for each in watch.state.sources.values() if each.open_row]
