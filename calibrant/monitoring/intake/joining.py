"""This joins outcomes to the rows that were scored. Those that come early wait for their rows."""

import numpy as np
import pandas as pd

from calibrant.arrays import Ints
from calibrant.columns.cells import as_text
from calibrant.columns.table import Table
from calibrant.columns.target import NO_OUTCOME
from calibrant.errors import InputError, counted, listing
from calibrant.monitoring.history.log import NOWHERE, latest
from calibrant.monitoring.history.records import classes_of, identities_of
from calibrant.monitoring.intake.account import Arrival, Intake
from calibrant.monitoring.intake.arrivals import LacksColumn, accounted
from calibrant.monitoring.intake.batches import ids_and_times
from calibrant.monitoring.intake.matching import AMBIGUOUS, SAID_BEFORE, find_rows
from calibrant.monitoring.watch import Watch

WAITING = "They wait for their rows."


def join_outcomes(watch: Watch, intake: Intake) -> Intake:
    """Join the outcomes that have waited, and then those of each table of outcomes."""
    arrivals = [each for each in intake.arrivals if each.kind == "outcomes"]
    if arrivals and watch.roles.id is None:
        raise InputError(
            "Late outcomes are joined by id, and this model has none. Train it with --id."
        )
    waiting, changed = [], False
    if intake.arrivals and (waited := watch.history.waiting()) is not None:
        waiting = [_join_waiting(waited, watch, intake) if intake.counts["rows"] else waited]
        changed = len(waiting[0]) < len(waited)
    for arrival in arrivals:
        with accounted(arrival, watch, intake):
            for table in arrival.tables():
                waiting.append(_join_table(table, arrival, watch, intake))
                changed |= len(waiting[-1]) > 0
    if changed:
        same = ["id", "time", "turn", "ambiguous"]
        watch.history.keep_waiting(pd.concat(waiting).drop_duplicates(same, keep="last"))
    watch.history.write_log()
    return intake


def read_outcomes(table: Table, watch: Watch) -> tuple[pd.Series, int, str | None]:
    """Give a table's outcomes as text, how many the model does not know, and what those are."""
    target = watch.model.target
    if not table.find(target.name):
        return pd.Series("", range(len(table)), dtype="str"), 0, None
    cells = table[target.name]
    classes, unknown = target.read(cells, table.notation.over(watch.model.schema.notation))
    texts = as_text(cells)
    problem = f"{table.origin} has outcomes that the model does not know: {listing(unknown)}."
    refused = int(texts.isin([text.strip() for text in unknown]).sum())
    return texts.mask(classes == NO_OUTCOME, ""), refused, problem if unknown else None


def record_outcomes(said: pd.DataFrame, source: int, watch: Watch, intake: Intake) -> int:
    """Enter what a source says is each ``row``'s ``outcome``, and give how many were news."""
    if not len(said):
        return 0
    intake.counts["outcomes_repeated"] += int(said["row"].duplicated().sum())
    said = said.drop_duplicates("row", keep="last")
    rows, model = said["row"].to_numpy(), watch.model
    revisions = watch.history.revisions(rows)
    entries = latest(revisions).set_index("row").loc[rows].reset_index()
    # A file that is read again, because it grew, must not undo another file's correction.
    before = latest(revisions[revisions["outcome_source"] == source]).set_index("row")["outcome"]
    now, known, its_own = (
        classes_of(each, model)
        for each in (said["outcome"], entries["outcome"], before.reindex(rows, fill_value=""))
    )
    news = (now != known) & (now != its_own)
    corrected = news & (known != NO_OUTCOME)
    intake.counts.update(
        outcomes=int((news & ~corrected).sum()),
        outcomes_revised=int(corrected.sum()),
        outcomes_repeated=int((~news).sum()),
    )
    watch.history.add(entries.assign(outcome=said["outcome"].array, outcome_source=source)[news])
    for cohort, _ in watch.history.cohorts_of(rows[news]):
        cohort.tallied = cohort.assessed = False
    for cohort, count in watch.history.cohorts_of(rows[corrected]):
        cohort.corrected += count
    return int(news.sum())


def _join_table(table: Table, arrival: Arrival, watch: Watch, intake: Intake) -> pd.DataFrame:
    """Join a table of outcomes, and give those that found no row."""
    try:
        for name in (watch.roles.id or "", watch.model.target.name):
            table.require(name)
    except InputError as error:
        raise LacksColumn(str(error)) from None
    outcomes, refused, unknown = read_outcomes(table, watch)
    said = ids_and_times(table, watch)[["id", "time"]].assign(outcome=outcomes)
    same = said.groupby(["id", "time"], dropna=False, sort=False)["id"]
    said = said.assign(turn=same.cumcount(), turns=same.transform("size"))[outcomes != ""]
    intake.counts["outcomes_refused"] += refused + int((said["id"] == "").sum())
    said = said[said["id"] != ""].assign(source=arrival.source.number)
    arrival.source.rows += len(table)

    rows = find_rows(said, latest(watch.history.find("key", _keys(said))), watch)
    news = record_outcomes(said.assign(row=rows)[rows >= 0], arrival.source.number, watch, intake)
    if unknown and (news or arrival.source.digest):
        intake.fault(arrival, unknown)
    elif unknown:  # A query gives its old outcomes again every night.
        intake.notes.append(unknown)
    early, ambiguous = rows == NOWHERE, rows == AMBIGUOUS
    intake.counts["outcomes_repeated"] += int((rows == SAID_BEFORE).sum())
    intake.counts["outcomes_unmatched"] += int((early | ambiguous).sum())
    if early.any():
        intake.notes.append(
            f"{table.origin} has {counted(int(early.sum()), 'outcome')} with no scored row of "
            f"that id{' and time' * bool(said['time'].notna().any())}, such as "
            f"{listing(said['id'][early], 1)}. {WAITING}"
        )
    if ambiguous.any():
        intake.notes.append(
            f"{table.origin} has {counted(int(ambiguous.sum()), 'outcome')} whose id was scored "
            "more than once, so it is ambiguous which prediction each belongs to. They were not "
            "joined. Give rows and outcomes the date of the scoring, and name it in data.time."
        )
    return said.assign(ambiguous=ambiguous)[early | ambiguous]


def _join_waiting(waited: pd.DataFrame, watch: Watch, intake: Intake) -> pd.DataFrame:
    """Give tonight's rows the outcomes that came before them, and give those that still wait."""
    known = latest(watch.history.find("key", _keys(waited[~waited["ambiguous"]])))
    open_rows, joined = known["row"][known["outcome"] == ""], []
    for source, said in waited[~waited["ambiguous"]].groupby("source"):
        rows = find_rows(said, known, watch)
        record_outcomes(said.assign(row=rows)[np.isin(rows, open_rows)], source, watch, intake)
        joined += list(said.index[rows >= 0])
    return waited.drop(joined)


def _keys(said: pd.DataFrame) -> Ints:
    return identities_of(said)["key"].to_numpy()
