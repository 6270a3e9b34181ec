"""All that one nightly run hands to the next, besides the rows. It is a stored format.

Format 3 only adds fields with defaults to format 2, so both are read alike.
"""

from collections.abc import Iterable
from datetime import datetime
from secrets import randbits
from typing import Literal

from pydantic import BaseModel, Field

from calibrant.columns.schema import Column

FORMAT = 3

Feed = Literal["rows", "outcomes"]


class Source(BaseModel):
    """The ledger's entry for a file that has been read."""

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


class LogFile(BaseModel):
    """One file of the log of revisions."""

    file: str
    entries: int
    lowest_row: int
    highest_row: int
    merges: int = 0


class OutcomeTally(BaseModel):
    """What a cohort's outcomes say about one class, overall or in one subgroup."""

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
    """Rows of about one date that were scored together, and what is known about them."""

    file: str
    """The file of their cells, and of any earlier rows that were revised at the same time."""
    first_row: int
    rows: int
    arrived: datetime
    dates: tuple[float, float]
    """The first and last of the rows' dates, in days since 1970."""
    time: float | None = None
    """The median of the rows' own times, if they have any."""
    is_evidence: bool = True
    """False for training rows and for a backfill of old ones, which say nothing about today."""
    checked: bool = False
    """Whether the input checks have seen the rows as they now are."""
    misread: bool = False
    """Whether their file lacked a column, or had one that could not be read."""
    broken: bool = False
    """Whether they hold a fault of the data, so that nothing may be learned from them."""
    suspects: list[str] = []
    """The columns in which a check found something."""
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
    """How many of its rows and outcomes were changed after they came."""
    selection: tuple[float, float] = (0.0, 0.0)
    """The score and variance of a test that rows with an outcome are like those without."""
    version: str | None = None
    """The version whose probabilities the tallies are of."""
    tallies: list[OutcomeTally] = []


def evidence_of(cohorts: Iterable[Cohort]) -> list[Cohort]:
    """Keep the cohorts that say something about today, in the order of their rows' own times."""
    kept = (cohort for cohort in cohorts if cohort.rows and cohort.is_evidence)
    return sorted(kept, key=lambda cohort: (cohort.dates[1], cohort.time or 0))


class Incident(BaseModel):
    """An alert, from the night that it opens until its cause is gone."""

    name: str
    since: datetime
    detail: str
    remedy: str | None
    """The key of its advice."""
    subjects: list[str] = []
    """All that it has been about, such as columns. People hear of each new one."""


class Judgement(BaseModel):
    """How a challenger fared against a champion. It stands until there is a newer one."""

    version: str | None = None
    """None for a challenger that was built tonight, until it is registered."""
    champion: str
    is_leading: bool
    """Whether it is ahead by a standard error and on the latest rows, and so worth more nights."""
    clearly_better: bool
    detail: str
    held: str | None
    """Why these rows are no proof, however it fared."""
    manual: str | None = None
    """Why only a person may promote it, though promotion is automatic."""
    has_low_auc: bool = False
    """Whether the champion's AUC has fallen, and it wins none of that back."""


class Message(BaseModel):
    """A message, which waits in the outbox until it has been delivered."""

    at: datetime
    run_id: str | None = None
    text: str
    event: str
    advice: list[str] = []
    emitted: bool = False
    """Whether Prefect has had its event."""
    tried: bool = False
    """Whether a webhook has failed to take it."""


class PastNight(BaseModel):
    """One night on the timeline."""

    at: datetime
    status: str
    version: str
    alerts: list[str]
    metrics: dict[str, float | None] = {}
    challenger: str | None = None
    """The version that the night built."""
    judged: str | None = None
    """What the night found of a challenger that was built earlier."""
    promoted: str | None = None
    report: str | None = None


class Caller(BaseModel):
    """How the latest night was started."""

    command: str = "calibrant monitor"
    """The command that runs it again."""
    config_file: str | None = None
    webhook_env: str = ""
    reference: str | None = None
    """What `--model` named."""
    process: str | None = None
    """The process that runs it, until it has ended."""


class State(BaseModel):
    """The state, which is saved whole as the last step of whatever changes the history."""

    format: int = FORMAT
    saves: int = 0
    restarted: datetime | None = None
    """When it took the place of an earlier history, whose rows may then have come again."""
    caller: Caller = Caller()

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
    log: list[LogFile] = []
    waiting: str | None = None
    """The file of the outcomes that have joined no row."""
    held: str | None = None
    """The file of the rows that wait for `monitor.repeated_ids`."""
    salt: int = Field(default_factory=lambda: randbits(63))
    forgotten: list[int] = []
    """The salted hashes of the ids that were erased, and are not taken in again."""

    outcomes_heard: float = 0
    """The day up to which the feed of outcomes is known to be whole."""
    mature_until: float | None = None
    tallied_with: str = ""
    """The settings behind the tallies, which are made anew when those change."""
    cuts: dict[str, list[float]] = {}
    """The cut points of each subgroup's column of numbers that the config gives none."""
    strengths: dict[str, list[int]] = {}
    """How strongly each input check found something on the latest nights."""
    accepted: list[int] = []
    """The cohorts whose drift a user accepted, by their positions."""
    accepted_before: list[list[int]] = []
    """The same for the few times before that."""
    unjoined_accepted: float = 0
    """The day until which a user accepted the outcomes that join no row."""

    champion: str | None = None
    """The version that the last night watched."""
    judgement: Judgement | None = None
    incidents: dict[str, Incident] = {}
    last_told: datetime | None = None
    outbox: list[Message] = []
    timeline: list[PastNight] = []
    patience_days: float = 3
    """How long a pause between nights is normal."""

    def judgement_on(self, challenger: str | None, champion: str | None) -> Judgement | None:
        """Give the last verdict, unless somebody has moved an alias since."""
        last = self.judgement
        return last if last and (last.version, last.champion) == (challenger, champion) else None
