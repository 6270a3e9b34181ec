"""Walking through a history in batches, as nights would have. Nothing is stored or promoted."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from calibrant.config import Config
from calibrant.data.roles import read_times
from calibrant.data.schema import Schema
from calibrant.data.table import Table
from calibrant.monitoring.history import History, Version
from calibrant.monitoring.intake import Intake
from calibrant.monitoring.night import Night, review_night


def replay(
    champion: Version, tables: Sequence[Table], outcomes: Sequence[Table], rows: int, config: Config
) -> Iterator[Night]:
    champion, history, challenger = replace(champion, born=0), History(), None
    for number, batch in enumerate(_batches(tables, champion.model.schema, rows), 1):
        intake = Intake(history, champion)
        intake.add_rows([batch], all_new=True)
        notes = list(intake.notes)
        intake.add_late_outcomes(outcomes)
        intake.notes = notes  # Outcomes of the batches to come have no row yet, which is no news.
        night = review_night(history, intake, challenger, dict, config)
        history = night.history
        if night.duel and night.duel.version is None:
            challenger = Version(f"replay-{number}", night.duel.challenger, len(history.outcomes))
        if night.promote and challenger:
            champion, challenger = challenger, None
        yield night


def _batches(tables: Sequence[Table], schema: Schema, rows: int) -> Iterator[Table]:
    for table in tables:
        frame = table.frame
        if schema.time and (name := table.find(schema.time)):
            times = read_times(table.read_like(schema.notation), name)
            frame = frame.iloc[times.argsort(kind="stable")]
        for start in range(0, len(frame), rows):
            yield replace(table, frame=frame.iloc[start : start + rows])
