"""The settings of scheduled scoring."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from .fields import Location, Section, Text
from .monitor import checked_cron


def is_bucket(location: str) -> bool:
    """Tell whether a location lies in Amazon's S3, a store like it, or Google Cloud Storage."""
    return bool(re.match(r"(s3|gs)://[^/]", location))


def is_database(location: str | None) -> bool:
    """Tell a database's URL from the path of a file."""
    return location is not None and "://" in location and not is_bucket(location)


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
        if self.path and is_database(self.output) != bool(self.table):
            raise ValueError("table goes with an output that is a database URL. Set both or none.")
        return self
