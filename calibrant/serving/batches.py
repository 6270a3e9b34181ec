"""Scores for a table of any size, partition by partition, here or on a Dask cluster."""

import json
import pickle
import tempfile
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from calibrant.columns.cells import as_text
from calibrant.columns.notation import Notation
from calibrant.columns.table import Table, check_names
from calibrant.config import Config, DataConfig
from calibrant.data import roles
from calibrant.data.files import absolute
from calibrant.data.formats import Partition
from calibrant.data.kinds import examine
from calibrant.data.reader import find_partitions, read_batches, read_notation
from calibrant.data.writer import Destination
from calibrant.decisions.answers import Request, answer
from calibrant.decisions.policy import adverse_class, with_policy
from calibrant.errors import InputError, counted
from calibrant.evaluation.totals import Portfolio, Total
from calibrant.models.model import CalibratedModel
from calibrant.parallel import using_threads
from calibrant.progress import progress
from calibrant.results import Result
from calibrant.workspace.cluster import dask_client, results_in_order

_LISTS = ["prediction_set", "unusual", "what_if"]
_ON_REQUEST = (
    r"reason_(code_)?\d+|shap_.+|probability_.+_(low|high)|prediction_set|unusual|what_if(_text)?"
)
"""The answers that one run may write and the next not, and that would then be of an old score."""


class ScoringSummary(Result):
    """What was scored and where it went. Its keys are public."""

    rows: int
    output: str | None
    table: str | None
    model: str
    model_version: str
    candidate: str = Field(exclude=True)
    total: Total | None
    selected: Total | None
    """The events to expect among the rows that ``evaluation.capacity`` selects."""
    unknown_categories: dict[str, int]
    """The number of rows with an unknown category, by column."""
    notes: list[str]

    def sentences(self) -> Iterator[str]:
        """Say what was done, and what to expect of the rows."""
        rows = counted(self.rows, "row")
        if self.output is None:
            yield f"Scored {rows} by {self.candidate}."
        else:
            place = f"the table {self.table!r} of {self.output}" if self.table else self.output
            yield f"Wrote {rows} to {place}, scored by {self.candidate}."
        if self.total:
            yield f"In all, expect {self.total.phrase}."
        if self.selected:
            top = counted(self.selected.rows, "row")
            yield f"Of the {top} marked as selected, expect {self.selected.phrase}."


@dataclass
class Tally:
    """What the batches have shown so far, apart from their scores."""

    rows: int = 0
    unknown: Counter[str] = field(default_factory=Counter)
    notes: dict[str, None] = field(default_factory=dict)
    portfolios: list[Portfolio] = field(default_factory=list)
    likeliest: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The ``probability`` and the ``priority`` of the rows within the capacity, by row number."""

    def add(self, other: "Tally", capacity: int | None) -> None:
        """Count the next batch in. Of rows with equal priority, the earlier ones are kept."""
        self.rows += other.rows
        self.unknown += other.unknown
        self.notes |= other.notes
        self.portfolios += other.portfolios
        if capacity:
            both = pd.concat([self.likeliest, other.likeliest])
            self.likeliest = both.nlargest(capacity, "priority").sort_index()


Scored = tuple[pd.DataFrame, Tally]


@dataclass(frozen=True)
class Scoring:
    """A model, and what to do with each batch of the config's table. Dask workers get a copy."""

    model: CalibratedModel
    name: str
    version: str
    config: Config
    request: Request
    destination: Destination | None
    total: bool = False
    amounts: str | None = None
    """The column by which the total weighs each row's event."""
    started: datetime = field(default_factory=lambda: datetime.now(UTC).replace(tzinfo=None))

    @property
    def capacity(self) -> int | None:
        """Give the number of rows to select: the config's, or else the model's own."""
        return self.config.evaluation.capacity or self.model.provenance.capacity

    @property
    def event(self) -> int:
        """Give the position of the class that totals and the capacity are about."""
        return adverse_class(self.model.policy, self.model.schema, self.model.target)

    def run(self) -> ScoringSummary:
        """Score the table, and write all of the scores or none."""
        source, destination = self.config.data.path or "", self.destination
        if destination:
            destination.check_apart_from(source)
        scoring, tally = replace(self, model=with_policy(self.model, self.config.explain)), Tally()
        frames = scoring._frames(tally)
        if self.capacity:
            frames = _with_selection(frames, tally)
        if destination:
            destination.write(frames, self._key_names(), _ON_REQUEST)
        else:
            deque(frames, maxlen=0)
        return scoring._summary(tally)

    def score(self, table: Table) -> Scored:
        """Score one batch. The frame keeps the table's index, which numbers the source's rows."""
        model = self.model
        table = table.read_like(model.schema.notation)
        reading = model.schema.read(table).checked(table.origin)
        answers = answer(model, reading, self.request, self.config.explain.tolerance)
        unknown = Counter({column.name: len(cells) for column, cells in reading.unknown.items()})
        tally = Tally(len(table), unknown, dict.fromkeys((*table.notes, *reading.remarks)))
        if self.total:
            amounts = roles.read_amounts(table, self.amounts) if self.amounts else None
            tally.portfolios = [Portfolio.of(answers.iloc[:, self.event].to_numpy(), amounts)]
        if self.capacity:
            priority = model.untied(model.scorer.scores(reading.values))[:, self.event]
            ranks = pd.DataFrame({"probability": answers.iloc[:, self.event], "priority": priority})
            tally.likeliest = ranks.set_axis(table.frame.index).nlargest(self.capacity, "priority")
        return self._labelled(answers, table).set_axis(table.frame.index), tally

    def _frames(self, tally: Tally) -> Iterator[pd.DataFrame]:
        schema, data = self.model.schema, self.config.data
        options = schema.reading(data, data.path, data.query)
        if address := self.config.compute.dask:
            scored = self._score_on_cluster(address, options)
        else:
            scored = map(self.score, read_batches(options, schema.names))
        for frame, found in scored:
            tally.add(found, self.capacity)
            progress.info(f"Scored {counted(tally.rows, 'row')}")
            yield frame

    def _score_on_cluster(self, address: str, options: DataConfig) -> Iterator[Scored]:
        """Let workers read their own partitions of Parquet. Other sources are read here."""
        with dask_client(address, __name__) as client:
            submit = partial(client.submit, pure=False)
            scoring = submit(pickle.loads, pickle.dumps(self))  # It is sent once, for all tasks.
            tasks: Iterator[tuple[Any, ...]]
            options = options.model_copy(update={"path": absolute(options.path or "")})
            if partitions := find_partitions(options):
                notation = submit(read_notation, options)
                tasks = (
                    (_score_partition, scoring, options, each, notation) for each in partitions
                )
            else:
                batches = read_batches(options, self.model.schema.names)
                tasks = ((_score_batches, scoring, [each]) for each in batches)
            futures = (submit(*task) for task in tasks)
            for scored in results_in_order(futures, 2 * sum(client.nthreads().values())):
                yield from scored

    def _labelled(self, answers: pd.DataFrame, table: Table) -> pd.DataFrame:
        """Put each row's id before its answers and, for a team's records, say who scored when."""
        if self.destination is None:
            return answers
        for name in () if self.destination.holds_lists else answers.columns.intersection(_LISTS):
            answers[name] = [json.dumps(cell, ensure_ascii=False) for cell in answers[name]]
        if not self.destination.is_record:
            return pd.concat([self._ids(table), answers], axis=1)
        stamps = {"model": self.name, "model_version": self.version, "scored_at": self.started}
        parts = [self._ids(table), self._times(table), answers, pd.DataFrame(stamps, answers.index)]
        frame = pd.concat(parts, axis=1)
        check_names(frame.columns, "The table of scores")
        return frame

    def _key_names(self) -> list[str]:
        schema, data = self.model.schema, self.config.data
        names = [data.id or schema.id, data.time or schema.time, "model", "model_version"]
        return list(filter(None, names))

    def _ids(self, table: Table) -> pd.Series:
        """Give the column that was asked for, else the model's own id, else the row numbers."""
        asked, own = self.config.data.id, self.model.schema.id
        is_key = bool(self.destination and self.destination.table)
        if name := asked or (own if own and table.find(own) else None):
            ids = as_text(table[name]).rename(table.require(name) if asked and not is_key else name)
            roles.refuse_rows(table, name, (ids == "").to_numpy() & is_key, "the row's id")
            return ids
        if is_key:
            raise InputError(
                "Scores in a database need an id, by which a rerun finds them. "
                f"Name a column of {table.origin} with --id or data.id."
            )
        return pd.Series(table.frame.index + 1, name="row")

    def _times(self, table: Table) -> pd.Series | None:
        """Give the rows' own dates or numbers, whichever way the table spells them."""
        asked, own = self.config.data.time, self.model.schema.time
        if not (name := asked or (own if own and table.find(own) else None)):
            return None
        times, column = roles.read_times(table, name), examine(table, name).column
        return pd.Series(column.cells(times) if column.kind == "date" else times, name=name)

    def _summary(self, tally: Tally) -> ScoringSummary:
        total = selected = None
        if self.total:
            portfolio = Portfolio(*np.sum(tally.portfolios, axis=0))
            total = portfolio.total(self.model, self.event, self.amounts)
        if self.capacity:
            portfolio = Portfolio.of(tally.likeliest["probability"].to_numpy())
            selected = portfolio.total(self.model, self.event)
        unknown = [
            f"Column {name!r} has an unknown category in {counted(count, 'row')}."
            for name, count in tally.unknown.items()
        ]
        return ScoringSummary(
            rows=tally.rows,
            output=self.destination.location if self.destination else None,
            table=self.destination.table if self.destination else None,
            model=self.name,
            model_version=self.version,
            candidate=self.model.name,
            total=total,
            selected=selected,
            unknown_categories=tally.unknown,
            notes=[*tally.notes, *unknown],
        )


def _score_partition(
    scoring: Scoring, options: DataConfig, partition: Partition, notation: Notation
) -> list[Scored]:
    return _score_batches(scoring, read_batches(options, (), partition, notation))


def _score_batches(scoring: Scoring, batches: Iterable[Table]) -> list[Scored]:
    with using_threads(1):  # A worker runs a task on each of its cores.
        return [scoring.score(batch) for batch in batches]


def _with_selection(frames: Iterable[pd.DataFrame], tally: Tally) -> Iterator[pd.DataFrame]:
    """Mark the rows within the capacity. The scores wait on disk until the last one is known."""
    with tempfile.TemporaryFile() as waiting:
        for frame in frames:
            pickle.dump(frame, waiting)
        end = waiting.tell()
        waiting.seek(0)
        while waiting.tell() < end:
            frame = pickle.load(waiting)
            yield frame.assign(selected=frame.index.isin(tally.likeliest.index))
