"""This tells which rows of a table the history holds already, and which it revises.

A row with an id is known by that id and its time. Without a time, an id that comes back with other
values is either corrected or scored again, and its table as a whole decides which. A row without an
id is known by its values.
"""

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from calibrant.arrays import Flags, Ints
from calibrant.monitoring.history.log import NOWHERE, History, latest
from calibrant.monitoring.history.records import hashes
from calibrant.monitoring.intake.batches import Batch
from calibrant.monitoring.intake.differences import compare_cells, is_cut_from

_RUN = 10


class Recognition:
    """This finds each row's number in the history, or `NOWHERE`, and whether it is ``revised``."""

    def __init__(self, batch: Batch, history: History, claimed: Ints) -> None:
        """Recognise a batch. Earlier batches of its file have ``claimed`` some rows."""
        self._claimed = claimed
        self._batch, self._history, self._new = batch, history, batch.entries
        self.rows = np.full(len(self._new), NOWHERE)
        self.revised = np.zeros(len(self._new), bool)
        self.doubt: str | None = None
        """How known ids with other values were read, where they could have been read otherwise."""
        self._named = (self._new["key"] != 0).to_numpy()
        revisions = history.find("key", self._new["key"][self._named].to_numpy())
        if len(revisions):
            known = latest(revisions)
            self._match_repeats(known)
            # A file that is read again, because it grew, must not undo another file's correction.
            said = revisions[revisions["source"] == self._new["source"].iloc[0]]
            self._match_repeats(latest(said))
            self._match_revisions(known)
        self._match_by_values()

    def _free(self, known: pd.DataFrame) -> pd.DataFrame:
        return known[~known["row"].isin(np.concatenate([self.rows, self._claimed]))]

    def _pair(self, new: pd.DataFrame, known: pd.DataFrame, by: list[str]) -> Ints:
        """Match the rows that are left, and give the positions of those that found one."""
        new, known = new[self.rows[new.index] == NOWHERE], self._free(known)
        if not len(new) or not len(known):
            return np.empty(0, int)
        found = matches(hashes(new[by]), hashes(known[by]))
        paired = new.index[found != NOWHERE].to_numpy()
        self.rows[paired] = known["row"].to_numpy()[found[found != NOWHERE]]
        return paired

    def _pair_in_time(self, new: pd.DataFrame, known: pd.DataFrame, by: list[str]) -> Ints:
        """Match by time too, wherever both sides have one."""
        return np.concatenate(
            [
                self._pair(new, known, [*by, "time"]),
                self._pair(new[new["time"].isna()], known, by),
                self._pair(new, known[known["time"].isna()], by),
            ]
        )

    def _match_repeats(self, known: pd.DataFrame) -> None:
        for layout, part in known.groupby("layout"):
            new = self._new.assign(content=self._batch.content_in(layout))
            self._pair_in_time(new[self._named], part, ["key", "content"])

    def _match_revisions(self, known: pd.DataFrame) -> None:
        """Match by id alone: the latest scorings first, and those from the same file before all."""
        timed = self._new["time"].notna().to_numpy()
        unchanged = np.flatnonzero(
            (self.rows != NOWHERE)
            & ~(timed & np.isin(self.rows, known["row"][known["time"].notna()]))
            & ~self._new["key"].duplicated(keep=False).to_numpy()
        )
        new, known = self._new[self._named][::-1], known[::-1]
        own = known[known["source"] == self._new["source"].iloc[0]]
        paired = np.concatenate(
            [self._pair_in_time(new, each, ["spelling"]) for each in (own, known)]
        )
        if not len(paired):
            return
        old = known.set_index("row").loc[self.rows[paired]].reset_index()
        differs, changed = compare_cells(
            self._history.records(old), self._batch.records.iloc[paired], self._batch.columns
        )
        self.revised[paired] = differs
        unsure = ~(timed[paired] & old["time"].notna().to_numpy())
        if changed[unsure].any():
            self._decide(paired[unsure], old[unsure], changed[unsure], unchanged)

    def _decide(self, paired: Ints, old: pd.DataFrame, changed: Flags, unchanged: Ints) -> None:
        """Take known ids with other values for corrections, or else for new scorings."""
        new, cohorts = self._new.iloc[paired], self._history.state.cohorts
        rows = changed.any(axis=1)
        columns, half = changed[rows].sum(axis=1).mean(), changed.shape[1] / 2
        same_file = (old["source"] == new["source"].iloc[0]).mean() > 0.5
        was_broken = old["cohort"].isin([n for n, each in enumerate(cohorts) if each.broken]).all()
        is_over = (old["outcome"] != "").mean() > 0.5 and (
            old["outcome"].array != new["outcome"].array
        ).any()
        if (
            rows.sum() < (len(paired) + len(unchanged)) / 2
            or (was_broken and columns <= max(half, 1))
            or (not is_over and columns <= (max(half, 1) if same_file else 1))
        ):
            self.doubt = "corrections"
            return
        self.doubt = "new scorings"
        self.rows[paired], self.rows[unchanged], self.revised[paired] = NOWHERE, NOWHERE, False

    def _match_by_values(self) -> None:
        """Match where either side has no id."""
        for layout in range(len(self._history.state.layouts)):
            left = self.rows == NOWHERE
            if not self._history.state.has_nameless_rows:
                left &= ~self._named
            if not left.any():
                return
            new = self._new.assign(content=self._batch.content_in(layout))[left]
            known = latest(self._history.find("content", new["content"].to_numpy()))
            known = self._free(known[known["layout"] == layout])
            nameless = known[known["key"] == 0]
            for these, those in ((new[new["key"] == 0], known), (new[new["key"] != 0], nameless)):
                self._pair_in_time(these, _surely_the_same(these, those), ["content"])

    def is_cut_short(self) -> bool:
        """Tell whether the last row is a known one that breaks off."""
        if len(self.rows) < 2 or self.rows[-2] == NOWHERE or self.revised[-2]:
            return False
        if self.rows[-1] != NOWHERE and not self.revised[-1]:
            return False
        entries = latest(self._history.revisions(np.array([self.rows[-1], self.rows[-2] + 1])))
        records = self._history.records(entries).iterrows() if len(entries) else ()
        return any(is_cut_from(whole, self._batch.records.iloc[-1]) for _, whole in records)


def matches(keys: Ints, known: Ints) -> Ints:
    """Give the position in ``known`` of each key: of its n-th occurrence for the key's n-th."""

    def numbered(each: Ints) -> pd.Index:
        occurrence = pd.Series(each).groupby(each, sort=False).cumcount()
        return pd.Index(hashes(pd.DataFrame({"key": each, "occurrence": occurrence})))

    return numbered(known).get_indexer(numbered(keys))


def _surely_the_same(new: pd.DataFrame, known: pd.DataFrame) -> pd.DataFrame:
    """Keep the known rows that equal values prove. Where rows often repeat, only a run does."""
    if not len(new) or not len(known):
        return known[:0]
    timed = new["time"].notna().all() and known["time"].notna().all()
    if timed or all(each["content"].nunique() >= 0.99 * len(each) for each in (new, known)):
        return known

    def shares_a_run(part: pd.DataFrame) -> bool:
        run = min(_RUN, len(new), len(part) if part.name == new["source"].iloc[0] else _RUN)
        if len(part) < run:
            return False
        mixer = np.random.default_rng(0).integers(2**63, size=run, dtype=np.uint64) * 2 + 1
        ours, theirs = (sliding_window_view(each["content"], run) @ mixer for each in (new, part))
        return bool(np.isin(ours, theirs).any())

    return known.groupby("source").filter(shares_a_run)
