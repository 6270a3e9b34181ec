"""Every setting, with its default and meaning. docs/config.md is generated from this file."""

import codecs
import re
from datetime import datetime
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from calibrant.errors import suggestion


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float | Path) else value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


def _without_password(location: str) -> str:
    if re.search(r"^[\w+]+://([^/]*:[^/]*@|.*[?&;](password|pwd)=)", location, re.IGNORECASE):
        raise ValueError(
            "the URL holds a password, which would be logged. "
            "Put it in the environment variable CALIBRANT_DB_PASSWORD."
        )
    return location


Text = Annotated[str, BeforeValidator(_as_text)]
Location = Annotated[Text, AfterValidator(_without_password)]
Texts = Annotated[list[Text], BeforeValidator(_as_list)]
Name = Annotated[Text, Field(pattern=r"^\w[\w .-]{0,99}$")]
Share = Annotated[float, Field(gt=0, lt=1)]
Count = Annotated[int, Field(gt=0)]
Kind = Literal["number", "boolean", "category", "date"]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if given is None:  # A heading with nothing under it.
            return {}
        if isinstance(given, dict) and cls.model_config["extra"] == "forbid":
            for key in given:
                if key not in cls.model_fields:
                    raise ValueError(f"there is no setting {key!r}. {cls._nearest(str(key))}")
        return given

    @classmethod
    def _nearest(cls, key: str) -> str:
        """Suggest a setting of this section, or of the section below where the key belongs."""
        for name, field in cls.model_fields.items():
            below = getattr(field.annotation, "model_fields", {})
            if key in below and not get_close_matches(key, cls.model_fields, cutoff=0.8):
                return f"Did you mean '{name}.{key}'?"
        return suggestion(key, cls.model_fields)


class DataConfig(Section):
    """The table, the roles of its columns, and how to read it."""

    path: Location | None = None
    """A file, or a database URL that goes with `query`."""
    query: str | None = None
    """The SQL query to run on the database at `path`."""
    test_path: Location | None = None
    """A separate test file, used in place of `split.test_size`."""
    target: Text | None = None
    """The outcome column. `last` means the last one."""
    positive: Texts = []
    """The value or values that count as positive. By default yes, true or 1, else the rarer."""
    id: Text | None = None
    """The column that names each row. Late outcomes are joined by it."""
    group: Text | None = None
    """Rows that share this column's value stay on one side of every split."""
    time: Text | None = None
    """Dates or numbers that order the rows, so that every split trains on the past."""
    weight: Text | None = None
    """Sample weights, for the models, the calibrators and the metrics."""
    drop: Texts = []
    """Columns that are no features."""
    kinds: dict[Text, Kind] = {}
    """The kind of a column, where the guess is wrong: number, boolean, category or date."""
    small_classes: Literal["refuse", "merge", "drop"] = "refuse"
    """What to do with classes that have too few rows."""
    min_class_rows: Count | None = None
    """The fewest rows that a class may have. By default, what the folds need."""
    missing: Texts | None = None
    """The words that mean a blank, besides an empty cell. By default the usual ones."""
    separator: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    """The character between cells. A space stands for any run of spaces."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    day_first: bool | None = None
    """Whether 01/02/2024 is the first of February."""
    encoding: str | None = None
    """The text encoding, such as `utf-8` or `cp1251`."""
    header: bool | None = None
    """Whether the table's first row holds the column names."""
    skip_rows: Annotated[int, Field(ge=0)] | None = None
    """How many lines stand above the table."""
    columns: Texts = []
    """Names for the columns of a file with no header. By default `column_1` and so on."""
    sheet: Text | None = None
    """The worksheet of an Excel file."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            return encoding and codecs.lookup(encoding).name
        except LookupError:
            raise ValueError(f"{encoding!r} is no encoding. Try utf-8 or cp1252.") from None


class SplitConfig(Section):
    """How rows are held out."""

    test_size: Annotated[float, Field(ge=0, lt=1)] = 0.2
    """The share of rows that only reports, and takes no part in training or choosing."""
    folds: Annotated[int, Field(ge=2, le=100)] = 5
    """Cross-validation folds."""
    ordered: bool = False
    """The rows are in time order, though no column says so."""


class ModelConfig(Section):
    """One model. Any key besides these is a hyperparameter of its estimator."""

    model_config = ConfigDict(extra="allow")

    estimator: str | None = None
    """A built-in model or the import path of a classifier class. By default the entry's name."""
    search: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    """Hyperparameter values to try, inside each fold."""
    search_trials: Count = 12
    """The most combinations to try."""
    trained: Text | None = None
    """A skops, joblib or pickle file with a fitted classifier that has not seen these rows."""

    @model_validator(mode="after")
    def _trained_stands_alone(self) -> Self:
        if self.trained and (self.model_extra or self.estimator or self.search):
            raise ValueError("a trained model is only calibrated, and takes no other setting.")
        return self


class Costs(Section):
    """What each kind of error costs. They set the threshold at which to act."""

    false_positive: Annotated[float, Field(gt=0)]
    """The cost of acting on a negative row."""
    false_negative: Annotated[float, Field(gt=0)]
    """The cost of missing a positive row."""

    @property
    def threshold(self) -> float:
        return self.false_positive / (self.false_positive + self.false_negative)


class EvaluationConfig(Section):
    """How candidates are measured and chosen."""

    bins: Annotated[int, Field(ge=2, le=100)] = 10
    """Bins of the reliability curve and of `ece`."""
    binning: Literal["quantile", "uniform"] = "quantile"
    """Bins of equal count or of equal width."""
    tolerance: Annotated[float, Field(ge=0, lt=1)] = 0.005
    """How far above its noise floor a calibrated candidate's error may be."""
    resamples: Annotated[int, Field(ge=100, le=10_000)] = 500
    """Resamples behind each interval, noise floor and tie."""
    subgroups: Texts = []
    """Columns in whose groups calibration is checked. They need not be features."""
    costs: Costs | None = None
    """The costs of the two errors."""


class LimeConfig(Section):
    """LIME's neighbourhood and surrogate."""

    rows: Annotated[int, Field(ge=0)] | None = None
    """Rows that get LIME's rules beside SHAP's values. By default 10, fewer above 100 columns."""
    samples: Annotated[int, Field(ge=64)] = 2048
    """Neighbours to start with."""
    max_samples: Annotated[int, Field(ge=64)] = 16_384
    """The budget: neighbours are doubled up to here until the top five settle."""
    width: Annotated[float, Field(ge=0.2)] | None = None
    """The kernel width. By default it is chosen for each row from a sweep."""
    features: Count = 10
    """The most rules in an explanation."""
    feature_selection: Literal["highest_weights", "forward_selection", "lasso_path", "none"] = (
        "highest_weights"
    )
    """How lime picks those rules."""
    discretizer: Literal["quartile", "decile", "entropy"] = "quartile"
    """How lime cuts numbers into ranges."""


class ExplainConfig(Section):
    """What is explained, and how closely."""

    candidates: Literal["best", "all", "winner", "none"] = "best"
    """Which candidates to explain. `best` is the best of each model."""
    rows: Count | None = None
    """Rows behind the global SHAP figures. By default 200, and down to 20 above 100 columns."""
    ids: Texts = []
    """Rows to explain one by one, in place of the telling ones. Row numbers without `data.id`."""
    background: Literal["sample", "kmeans"] = "sample"
    """What a row is compared with: a sample of the training rows or a k-means summary."""
    background_rows: Annotated[int, Field(ge=1, le=1000)] = 100
    """The size of that background."""
    tolerance: Share | None = None
    """Sample until every SHAP value's standard error is below this."""
    lime: LimeConfig = LimeConfig()


class MonitorConfig(Section):
    """The nightly re-evaluation."""

    model: Text | None = None
    """The registered model to watch. By default `name`."""
    path: Location | None = None
    """New rows: a file, a folder, a pattern, or a database URL that goes with `query`."""
    query: str | None = None
    """The SQL query for new rows."""
    outcomes: Location | None = None
    """Late outcomes with their ids: a file, a folder, a pattern or a database URL."""
    outcomes_query: str | None = None
    """The SQL query for late outcomes."""
    cron: str = "0 2 * * *"
    """When to run."""
    timezone: str = "UTC"
    """The time zone of `cron`."""
    false_alarm_rate: Annotated[float, Field(ge=0.001, le=0.5)] = 0.01
    """The most that all checks together may alert on a night when nothing changed."""
    min_shift: Share = 0.1
    """The smallest change in a distribution worth an alert, as a share of the rows."""
    min_loss: Share = 0.02
    """The smallest loss of calibration, AUC or confidence worth an alert."""
    min_rows: Annotated[int, Field(ge=10)] = 50
    """Rows are pooled over nights until there are this many."""
    min_outcomes: Annotated[int, Field(ge=30)] = 200
    """Outcomes are pooled over nights until there are this many."""
    max_empty_nights: Count = 3
    """Alert after this many nights in a row without new data."""
    challenger: Literal["recalibrate", "retrain", "none"] = "recalibrate"
    """What to build when outcomes show that the champion has gone wrong."""
    challenger_rows: Annotated[int, Field(ge=100)] | None = None
    """The outcomes to build it from. By default the night's, topped up to 500 (retrain: 50,000)."""
    promotion: Literal["manual", "automatic"] = "manual"
    """Whether a clearly better challenger becomes the champion by itself."""
    webhook_env: str = "CALIBRANT_WEBHOOK_URL"
    """The environment variable that holds a Slack-compatible webhook for alerts."""

    @field_validator("cron")
    @classmethod
    def _valid_cron(cls, cron: str) -> str:
        try:
            CronSim(cron, datetime.now())
        except CronSimError:
            raise ValueError(f"{cron!r} is no cron schedule. '0 2 * * *' is 02:00 daily.") from None
        return cron

    @field_validator("timezone")
    @classmethod
    def _known_timezone(cls, timezone: str) -> str:
        try:
            return ZoneInfo(timezone).key
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{timezone!r} is no time zone. Try UTC or Europe/Paris.") from None


class ComputeConfig(Section):
    """Where the work runs. No result depends on it."""

    threads: Count | None = None
    """Tasks that run at once. By default one a core."""
    dask: str | None = None
    """The address of a Dask scheduler to run the tasks on."""
    cache_mb: Annotated[int, Field(ge=0)] = 2000
    """The most disk space that finished fits are kept in. 0 keeps none."""


class Config(Section):
    """All the settings of a comparison and of its nightly re-evaluation."""

    name: Name | None = None
    """The MLflow experiment and registered model. By default the data file's name."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """The seed of every random choice."""
    data: DataConfig = DataConfig()
    split: SplitConfig = SplitConfig()
    models: Annotated[dict[Name, ModelConfig], Field(min_length=1)] = {
        name: ModelConfig() for name in ("tree", "svm", "forest", "logistic")
    }
    """A list of names, or names with settings. Also built in: `boosting`, `naive_bayes`."""
    calibrators: Annotated[Texts, Field(min_length=1)] = ["raw", "platt", "isotonic"]
    """The calibrators to try on each model. Also built in: `beta`, `temperature`."""
    evaluation: EvaluationConfig = EvaluationConfig()
    explain: ExplainConfig = ExplainConfig()
    monitor: MonitorConfig = MonitorConfig()
    compute: ComputeConfig = ComputeConfig()

    @field_validator("models", mode="before")
    @classmethod
    def _models_by_name(cls, models: Any) -> Any:
        if isinstance(models, dict):
            return models
        if not all(isinstance(name, str) for name in _as_list(models)):
            raise ValueError("write a list of names, or names with settings and no dashes.")
        return {name: {} for name in _as_list(models)}

    @property
    def experiment(self) -> str:
        """`name`, or else a safe one made from the data file's."""
        stem = Path(self.data.path or "").name.split(".")[0]
        return self.name or re.sub(r"[^\w-]+", "-", stem).strip("-")[:100] or "calibrant"

    @property
    def watched(self) -> str:
        return self.monitor.model or self.experiment
