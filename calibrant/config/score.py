"""The settings of scheduled scoring."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from .fields import Location, Section, Text
from .monitor import checked_cron


class ScoreConfig(Section):
    """Scheduled scoring, which does what `calibrant predict` does."""

    model: Text | None = None
    """The registered model whose champion scores. By default `name`."""
    path: Location | None = None
    """The rows to score: a file, a folder of Parquet, or a database URL that goes with `query`."""
    query: str | None = None
    """The SQL query for the rows to score."""
    output: Location | None = None
    """A file to replace, or a database URL that goes with `table`."""
    table: Text | None = None
    """The database table that gets the scores, as `scores` or `schema.scores`."""
    reasons: Literal["largest", "adverse"] | None = None
    """The kind of reasons to add to each score. By default none."""
    cron: Annotated[str, AfterValidator(checked_cron)] = "0 4 * * *"
    """When to run, written like `monitor.cron`."""
    timezone: str = "UTC"
    """The time zone of `cron`."""

    @model_validator(mode="after")
    def _has_an_output(self) -> Self:
        if self.path and not self.output:
            raise ValueError("path needs output, which says where the scores go.")
        if self.path and ("://" in (self.output or "")) != bool(self.table):
            raise ValueError("table goes with an output that is a database URL. Set both or none.")
        return self
