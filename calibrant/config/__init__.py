"""Every setting with its default, and the reading of YAML."""

from .policy import Policy
from .settings import (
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
from .yaml_files import config_text, make_config, parse_settings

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
