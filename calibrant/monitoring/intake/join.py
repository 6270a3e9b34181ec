"""The join of outcomes to scorings. An outcome joins exactly one scoring, or it waits."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from calibrant.arrays import Flags, Ints
from calibrant.columns.table import Table
from calibrant.columns.target import NO_OUTCOME
from calibrant.errors import InputError, listing
from calibrant.monitoring.history.log import NOWHERE, latest
from calibrant.monitoring.history.records import classes_of, identities_of
from calibrant.monitoring.intake.identity import look_up
from calibrant.monitoring.intake.ledger import Arrival, Intake, LacksColumn, accounted, has_news
from calibrant.monitoring.intake.tables import read_cases
from calibrant.monitoring.watch import Watch

_AMBIGUOUS = -2
"""In place of a row: the outcome may belong to more than one."""
_NOTABLE_SHARE = 0.05
"""If this share of a delivery's outcomes of one class joins no row, it could bias the checks."""


def waiting_outcomes(watch: Watch) -> pd.DataFrame | None:
    """Give the outcomes that have joined no row, if there are any."""
    waiting = watch.history.pending("waiting")
    if waiting is not None and "notable" not in waiting:  # Format 2.
        waiting = waiting.assign(notable=False, one_case=True, arrived=0.0)
    return waiting


def join_outcomes(arrivals: Sequence[Arrival], watch: Watch, intake: Intake) -> None:
    """Join the outcomes that have waited, and then those of each table of outcomes."""
    if arrivals and watch.roles.id is None:
        raise InputError("Late outcomes are joined by id. Train with --id, or set data.id.")
    before = waiting = waiting_outcomes(watch)
    if waiting is not None and not intake.is_empty:
        waiting = _join_waiting(waiting, watch, intake)
    for arrival in (each for each in arrivals if has_news(each, watch, intake)):
        with accounted(arrival, watch, intake):
            repeated = intake.counts["outcomes_repeated"]
            lines = watch.state.sources[arrival.location].rows
            left = [_join_table(each, arrival, waiting, watch, intake) for each in arrival.tables()]
            if waiting is not None and not arrival.known_lines:
                # A file that says again all that had joined is the same file, with its ids mended.
                own = waiting["source"] == arrival.source.number
                joined, repeated = lines - own.sum(), intake.counts["outcomes_repeated"] - repeated
                is_mended = repeated >= joined > 0 or (not joined and arrival.source.rows == lines)
                if is_mended and arrival.source.rows >= lines and not sum(map(len, left)):
                    waiting = waiting.assign(notable=waiting["notable"] & ~own)
            if left := [each for each in left if len(each)]:
                waiting = pd.concat([waiting, *left], ignore_index=True)
    if waiting is not None and waiting is not before:
        watch.history.keep_pending("waiting", waiting)


def record_outcomes(said: pd.DataFrame, arrival: Arrival, watch: Watch, intake: Intake) -> Flags:
    """Enter what a source says is each ``row``'s ``outcome``, and flag the lines that are news."""
    is_last: Flags = ~said["row"].duplicated(keep="last").to_numpy()
    if not len(said):
        return is_last
    rows, source = said["row"].to_numpy(), arrival.source.number
    revisions = watch.history.revisions(rows)
    entries = latest(revisions).set_index("row").loc[rows].reset_index()
    # A file that is read again must not undo another file's correction.
    before = latest(revisions[revisions["outcome_source"] == source]).set_index("row")["outcome"]
    now, known, its_own = (
        classes_of(each, watch.model)
        for each in (said["outcome"], entries["outcome"], before.reindex(rows, fill_value=""))
    )
    news = is_last & (now != known) & (now != its_own)
    if arrival.feed == "rows":  # Nor must a snapshot of the rows undo the feed of outcomes.
        ledger = watch.state.sources.items()
        own_feed = [each.number for place, each in ledger if place.startswith("outcomes:")]
        news &= ~entries["outcome_source"].isin(own_feed).to_numpy()
    corrected = news & (known != NO_OUTCOME)
    intake.counts.update(outcomes=(news & ~corrected).sum(), outcomes_revised=corrected.sum())
    intake.counts.update(outcomes_repeated=(~news).sum())
    watch.history.add(entries.assign(outcome=said["outcome"].array, outcome_source=source)[news])
    for cohort, positions in watch.history.cohorts_of(rows[news]):
        # An outcome also corrects the one that its row was taken to have when it had none.
        is_overdue = watch.settings.missing_outcome is not None and cohort.mature == cohort.rows
        cohort.corrected += int((corrected[news][positions] | is_overdue).sum())
        cohort.tallied = cohort.assessed = False
    return news


def report_refused(
    refused: list[str], table: Table, arrival: Arrival, intake: Intake, has_news: bool
) -> None:
    """Count and name the outcomes that are no class. They are a fault of a table that is news."""
    intake.counts["outcomes_refused"] += len(refused)
    unknown = listing(dict.fromkeys(refused))
    problem = f"{table.origin} has outcomes that the model does not know: {unknown}."
    if refused and has_news:
        intake.fault(arrival, problem)
    elif refused:  # A query gives its old outcomes again every night.
        intake.notes.append(problem)


def _join_table(
    table: Table, arrival: Arrival, waiting: pd.DataFrame | None, watch: Watch, intake: Intake
) -> pd.DataFrame:
    """Join a table of outcomes, and give those that begin to wait."""
    try:
        for name in (watch.roles.id or "", watch.model.target.name):
            table.require(name)
    except InputError as error:
        raise LacksColumn(str(error)) from None
    said, refused = read_cases(table.read_like(watch.model.schema.notation), watch)
    old = max(0, arrival.known_lines - arrival.source.rows)
    arrival.source.rows += len(table)
    letters = "".join(said["id"].tolist())
    said = said.assign(one_case=letters in (letters.lower(), letters.upper()))[old:]
    said = said[said["outcome"] != ""].drop(columns="date")
    nameless = (said["id"] == "").to_numpy() | watch.history.is_forgotten(said["id"])
    intake.counts.update(outcomes_repeated=min(old, len(table)), outcomes_refused=nameless.sum())

    said = said[~nameless].assign(source=arrival.source.number, arrived=watch.today)
    rows, news = _find_rows(said, watch), np.zeros(len(said), bool)
    news[rows >= 0] = record_outcomes(said.assign(row=rows)[rows >= 0], arrival, watch, intake)
    report_refused(refused, table, arrival, intake, bool(news.any() or arrival.source.digest))
    unjoined = rows < 0
    intake.counts["outcomes_unmatched"] += unjoined.sum()
    if not unjoined.any():
        return said[:0]
    same = ["id", "time", "outcome"]
    if waiting is not None:
        unjoined &= look_up(said, waiting.assign(row=0), same) == NOWHERE
    share = pd.Series(unjoined, said.index, float).where(unjoined | news)
    share = share.groupby(said["outcome"]).transform("mean")
    return said.assign(ambiguous=rows == _AMBIGUOUS, notable=share >= _NOTABLE_SHARE)[unjoined]


def _join_waiting(waiting: pd.DataFrame, watch: Watch, intake: Intake) -> pd.DataFrame:
    """Give tonight's rows the outcomes that came before them, and give those that still wait."""
    rows = np.full(len(waiting), _AMBIGUOUS)
    early = ~waiting["ambiguous"].to_numpy()
    rows[early] = _find_rows(waiting[early], watch)
    for source, said in waiting.assign(row=rows)[rows >= 0].groupby("source"):
        arrival = Arrival("outcomes", "waiting", list)
        arrival.source.number = source
        record_outcomes(said, arrival, watch, intake)
    if (rows[early] == NOWHERE).all():
        return waiting
    return waiting.assign(ambiguous=rows == _AMBIGUOUS)[rows < 0]


def _find_rows(said: pd.DataFrame, watch: Watch) -> Ints:
    """Give each outcome's row, or why it has none."""
    new, rows = identities_of(said), np.full(len(said), NOWHERE)
    if not len(known := latest(watch.history.find("key", new["key"].to_numpy()))):
        return rows
    new = _respelt(new, known, said["one_case"].to_numpy())
    timed = new["time"].notna().to_numpy()

    def fill(among: Flags, scorings: pd.DataFrame, by: list[str]) -> None:
        if (left := among & (rows == NOWHERE)).any():
            rows[left] = look_up(new[left], scorings, by, only=True)

    fill(timed, known, ["spelling", "time"])
    fill(timed, known.assign(time=np.floor(known["time"])), ["spelling", "time"])
    # An id's only scoring is the one, unless the two times differ by more than their spelling can.
    only = look_up(new, known, ["spelling"], only=True)
    times = np.array([new["time"], known.set_index("row")["time"].reindex(only)])
    slack = np.where((times % 1 == 0).sum(axis=0) == 1, 1.6, 1)
    fill(~(np.abs(times[0] - times[1]) >= slack), known, ["spelling"])

    has_times = new["spelling"].isin(known["spelling"][known["time"].notna()]).to_numpy()
    several = (rows == NOWHERE) & new["spelling"].isin(known["spelling"]).to_numpy()
    if (several := several & ~(timed & has_times)).any():
        if not _retells(said[several], new[several], known, watch):
            once = ~new["spelling"].duplicated(keep=False).to_numpy()
            fill(several & once, known[known["outcome"] == ""], ["spelling"])
        rows[several & (rows == NOWHERE)] = _AMBIGUOUS
    if (held := watch.history.pending("held")) is not None:
        rows[new["key"].isin(identities_of(held)["key"]).to_numpy()] = NOWHERE
    return rows


def _respelt(new: pd.DataFrame, known: pd.DataFrame, one_case: Flags) -> pd.DataFrame:
    """Take an id for the only one like it, if its whole table was put in one letter case."""
    spellings = known.drop_duplicates("spelling").drop_duplicates("key", keep=False)
    position = pd.Index(spellings["key"]).get_indexer(new["key"])
    alone = ~new["key"].isin((each := new.drop_duplicates("spelling")["key"])[each.duplicated()])
    if not (respelt := one_case & alone.to_numpy() & (position >= 0)).any():
        return new
    other = spellings["spelling"].to_numpy()[position]
    return new.assign(spelling=np.where(respelt, other, new["spelling"]))


def _retells(said: pd.DataFrame, new: pd.DataFrame, known: pd.DataFrame, watch: Watch) -> bool:
    """Tell whether outcomes agree so well with their ids' last ones that they may be the same."""
    closed = known[known["outcome"] != ""].drop_duplicates("spelling", keep="last")
    last = closed.set_index("spelling")["outcome"].reindex(new["spelling"], fill_value="")
    then, now = classes_of(last, watch.model), classes_of(said["outcome"], watch.model)
    then, now = then[then != NO_OUTCOME], now[then != NO_OUTCOME]
    by_chance = sum((then == each).mean() * (now == each).mean() for each in np.unique(then))
    return bool(len(then) and (then == now).mean() >= (1 + by_chance) / 2)
