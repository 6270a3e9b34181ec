"""This is all that one night hands to the next, besides the rows. It is a stored format."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from calibrant.columns.schema import Column

FORMAT = 2

Kind = Literal["rows", "outcomes"]


class Source(BaseModel):
    """This is the ledger's entry for a file that has been read."""

    number: int
    stamp: str = ""
    """Its size and times, which spare a night the reading of a file that is unchanged."""
    digest: str = ""
    size: int = 0
    rows: int = 0
    misread_with: str | None = None
    """The settings with which it had faults. It is read again once they change."""
    open_row: tuple[int, int] | None = None
    """The position and row number of a last line that had no line break, and so may go on."""


class Segment(BaseModel):
    """This is one file of the log of revisions."""

    file: str
    entries: int
    lowest_row: int
    highest_row: int
    merges: int = 0


class OutcomeTally(BaseModel):
    """This is what a cohort's outcomes say about one class, overall or in one subgroup."""

    label: str
    column: str = ""
    group: str = ""
    rows: int
    worth: float
    """The number of independent rows that they are worth."""
    predicted: float
    observed: float
    ratios: list[float]
    """The log-likelihood ratio of each of `sequential.ALTERNATIVES`."""


class Cohort(BaseModel):
    """A cohort is the rows that were scored together, and what has been found out about them."""

    file: str
    """It holds their cells, and those of any earlier rows that were revised at the same time."""
    first_row: int
    rows: int
    arrived: datetime
    dates: tuple[float, float]
    """The first and last of the rows' dates, in days since 1970."""
    checked: bool = False
    """Whether the input checks have seen the rows as they now are."""
    misread: bool = False
    """Whether their file lacked a column, or had one that could not be read."""
    broken: bool = False
    """Whether they hold a fault of the data, so that nothing may be learned from them."""
    drifted: str = ""
    """How a column had changed, if it moved the predictions while most others stayed."""
    tallied: bool = False
    """Whether the fields below are up to date."""
    assessed: bool = False
    """Whether a night's metrics have covered the outcomes as they now are."""
    mature: int = 0
    known: int = 0
    """How many of the mature rows have an outcome."""
    corrected: int = 0
    selection: tuple[float, float] = (0.0, 0.0)
    """The score and variance of a test that rows with an outcome are like those without."""
    version: str | None = None
    """The version whose probabilities the tallies are of."""
    tallies: list[OutcomeTally] = []


class Incident(BaseModel):
    """An incident is an alert from the night that it opens until its cause is gone."""

    name: str
    since: datetime
    detail: str
    remedy: str | None
    """The key of its advice."""
    subjects: list[str] = []
    """All that it has been about, such as columns. People hear of each new one."""


class Message(BaseModel):
    """A message waits here until it has been delivered."""

    at: datetime
    run_id: str | None = None
    text: str
    event: str
    advice: list[str] = []
    if_promoted: tuple[str, str] | None = None
    """A version, and the text to send instead if that version did become the champion."""
    emitted: bool = False
    """Whether Prefect has had its event."""
    tried: bool = False
    """Whether a webhook has failed to take it."""


class PastNight(BaseModel):
    """This is one night on the timeline."""

    at: datetime
    status: str
    version: str
    alerts: list[str]
    metrics: dict[str, float | None]
    challenger: str | None = None
    """The version that the night built."""
    promoted: str | None = None


class State(BaseModel):
    """The state is saved whole, as the last step of whatever changes the history."""

    format: int = FORMAT
    saves: int = 0
    restarted: datetime | None = None
    """When it took the place of an earlier history, whose rows may then have come again."""
    rows: int = 0
    sources: dict[str, Source] = {}
    digests: dict[str, int] = {}
    """The number of rows of every file content that has been read."""
    layouts: list[tuple[Column, ...]] = []
    """Each set of columns by which rows have been fingerprinted."""
    has_nameless_rows: bool = False
    """Whether any row came without an id."""
    beside_outcomes: list[str] = []
    """The other columns of the latest table of rows that had outcomes."""
    cohorts: list[Cohort] = []
    log: list[Segment] = []
    waiting: str | None = None
    """The file of the outcomes that have no row yet."""
    mature_until: float | None = None
    tallied_with: str = ""
    """The settings behind the tallies, which are made anew when those change."""
    cuts: dict[str, list[float]] = {}
    """The cut points of each subgroup's column of numbers that the config gives none."""
    strengths: dict[str, list[int]] = {}
    """How strongly each input check found something on the latest nights."""
    empty_nights: int = 0
    champion: str | None = None
    """The version that the last night watched."""
    commended: str | None = None
    """The last version of which people heard that it is clearly better."""
    incidents: dict[str, Incident] = {}
    last_told: datetime | None = None
    outbox: list[Message] = []
    timeline: list[PastNight] = []
