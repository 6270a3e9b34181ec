"""This package holds every setting with its default, and reads them from YAML."""

from calibrant.config.policy import Policy
from calibrant.config.reading import config_text, make_config, parse_settings
from calibrant.config.settings import (
    ComputeConfig,
    Config,
    Costs,
    DataConfig,
    EvaluationConfig,
    ExplainConfig,
    LimeConfig,
    ModelConfig,
    MonitorConfig,
    SplitConfig,
)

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
    "Policy",
    "SplitConfig",
    "config_text",
    "make_config",
    "parse_settings",
]
