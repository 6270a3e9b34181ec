"""The whole config. docs/config.md is generated from the docstrings of its sections."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    field_validator,
)

from .data import DataConfig
from .evaluation import Costs, EvaluationConfig
from .explain import ExplainConfig, LimeConfig
from .fields import (
    Count,
    Name,
    Section,
    Text,
    Texts,
    as_list,
)
from .monitor import MonitorConfig
from .score import ScoreConfig
from .training import BLEND_MEMBERS, ModelConfig, SplitConfig

# Pickled configs find their sections in this module.
__all__ = [
    "ComputeConfig",
    "Config",
    "Costs",
    "DataConfig",
    "EvaluationConfig",
    "ExplainConfig",
    "LimeConfig",
    "ModelConfig",
    "MonitorConfig",
    "SplitConfig",
]


class ComputeConfig(Section):
    """Where the work runs. No result depends on them."""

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
        name: ModelConfig() for name in ("tree", "svm", "forest", "logistic", "boosting")
    } | {"blend": ModelConfig(members=list(BLEND_MEMBERS))}
    """A list of names, or names with settings.

    Also built in: `scorecard`, `spline`, `pairs`, `naive_bayes`.
    """
    calibrators: Annotated[Texts, Field(min_length=1)] = [
        "raw",
        "platt",
        "isotonic",
        "smooth",
        "matrix",
    ]
    """What to try on each model (`matrix` needs three classes).

    Also built in: `intercept`, `beta`, `temperature`.
    """
    calibrate_by: Texts = []
    """Columns whose groups are calibrated too. Scoring by a protected attribute may be unlawful."""
    monotone: dict[Text, Literal["increasing", "decreasing"]] = {}
    """Columns with which the probability may only rise, or only fall."""
    evaluation: EvaluationConfig = EvaluationConfig()
    explain: ExplainConfig = ExplainConfig()
    monitor: MonitorConfig = MonitorConfig()
    score: ScoreConfig = ScoreConfig()
    compute: ComputeConfig = ComputeConfig()

    @field_validator("models", mode="before")
    @classmethod
    def _models_by_name(cls, models: Any) -> Any:
        if isinstance(models, dict):
            return models
        if not all(isinstance(name, str) for name in as_list(models)):
            raise ValueError("write a list of names, or names with settings and no dashes.")
        return {name: {} for name in as_list(models)}

    @property
    def experiment(self) -> str:
        """Give `name`, or else a safe one made from the data file's."""
        stem = Path(self.data.path or "").name.split(".")[0]
        return self.name or re.sub(r"[^\w-]+", "-", stem).strip("-")[:100] or "calibrant"

    @property
    def watched(self) -> str:
        """Name the registered model that the nightly run watches."""
        return self.monitor.model or self.experiment
