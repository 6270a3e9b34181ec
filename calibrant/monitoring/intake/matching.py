"""This finds the scored row that each outcome belongs to, where an id may have several."""

import numpy as np
import pandas as pd

from calibrant.arrays import Flags, Ints
from calibrant.columns.target import NO_OUTCOME
from calibrant.monitoring.history.log import NOWHERE
from calibrant.monitoring.history.records import classes_of, hashes, identities_of
from calibrant.monitoring.watch import Watch

AMBIGUOUS, SAID_BEFORE = -2, -3
"""In place of a row, these say why an outcome joins none."""


def find_rows(said: pd.DataFrame, known: pd.DataFrame, watch: Watch) -> Ints:
    """Give each outcome's row, or why it has none. The n-th of an id joins its n-th scoring."""
    rows = np.full(len(said), NOWHERE)
    if not len(known) or not len(said):
        return rows
    new = _respelled(identities_of(said), known)
    has_times = new["spelling"].isin(known["spelling"][known["time"].notna()])
    timed = (new["time"].notna() & has_times).to_numpy()
    for part, by in ((timed, ["spelling", "time"]), (~timed, ["spelling"])):
        if part.any():
            scorings = known.assign(whose=hashes(known[by])).sort_values(["whose", "row"])
            rows[part] = _find_scorings(said[part], hashes(new[part][by]), scorings, watch)
    return rows


def _respelled(new: pd.DataFrame, known: pd.DataFrame) -> pd.DataFrame:
    """Take an id for one in another letter case, unless ids that differ only so are in use."""
    spellings = known.drop_duplicates("spelling").drop_duplicates("key", keep=False)
    position = pd.Index(spellings["key"]).get_indexer(new["key"])
    alone = (new.groupby("key")["spelling"].transform("nunique") == 1) & (position >= 0)
    if not alone.any():
        return new
    other = spellings["spelling"].to_numpy()[position]
    return new.assign(spelling=np.where(alone, other, new["spelling"]))


def _find_scorings(said: pd.DataFrame, whose: Ints, scorings: pd.DataFrame, watch: Watch) -> Ints:
    first, end = (scorings["whose"].searchsorted(whose, side) for side in ("left", "right"))
    count, turn = end - first, said["turn"].to_numpy()
    # Where id and time name one row, a second outcome for it is a correction.
    turn = np.where((count == 1) & said["time"].notna(), 0, turn)
    rows = np.where(
        turn < count, scorings["row"].to_numpy()[(first + turn).clip(max=end - 1)], NOWHERE
    )
    if (several := (count > 1) & (said["turns"] == 1).to_numpy()).any():
        rows[several] = _choose_scoring(said[several], whose[several], scorings, watch)
    return rows


def _choose_scoring(said: pd.DataFrame, whose: Ints, scorings: pd.DataFrame, watch: Watch) -> Ints:
    """Join an id's one outcome to the one of its scorings that has none, if that is sure."""
    is_open = scorings["outcome"] == ""
    only_open = scorings[is_open].drop_duplicates("whose", keep=False).set_index("whose")["row"]
    rows = only_open.reindex(whose, fill_value=AMBIGUOUS).to_numpy().copy()

    closed = scorings[~is_open]
    own = closed["outcome_source"] == said["source"].iloc[0]
    last = pd.concat([closed[~own], closed[own]]).drop_duplicates("whose", keep="last")
    last = last.set_index("whose")
    then = classes_of(last["outcome"].reindex(whose, fill_value=""), watch.model)
    now, had = classes_of(said["outcome"], watch.model), then != NO_OUTCOME
    if had.any() and _retells(then[had], now[had], same_file=bool(own.any())):
        rows[had] = np.where(then == now, SAID_BEFORE, AMBIGUOUS)[had]
    return rows


def _retells(then: Ints, now: Ints, same_file: bool) -> bool:
    """Tell whether a file gives earlier outcomes again, perhaps corrected, and not new ones."""
    agrees: Flags = then == now
    varied = len(np.unique(then)) > 1
    if not same_file:
        return varied and bool(agrees.all())
    by_chance = sum((then == each).mean() * (now == each).mean() for each in np.unique(then))
    return not varied or agrees.mean() > (1 + by_chance) / 2
