"""A `Config` from a YAML file and the flags that override it, and the way back."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from ..errors import InputError
from .evaluation import migrated
from .settings import Config

MAX_BYTES = 256 * 1024
_MAX_VALUES = 100_000
_PATHS = {
    "data": ("path", "test_path"),
    "monitor": ("path", "outcomes", "metrics_output"),
    "score": ("path", "output"),
}


class _Loader(yaml.SafeLoader):
    """A reader of YAML 1.2, where ``no`` and ``007`` stay text, and ``1e-3`` is a number."""

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(("null", "merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    None, None, f"{key.value!r} is set twice", key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    """A writer that quotes text that `_Loader` would take for a number."""


for _tag, _pattern in {
    "bool": r"(true|false)$",
    "int": r"[-+]?(0|[1-9][0-9]*)$",
    "float": r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?$",
}.items():
    for _kind in (_Loader, _Dumper):
        _kind.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(_pattern, re.I), None)


def make_config(
    source: Config | Path | str | None = None,
    overrides: Mapping[str, Any] | None = None,
    defaults: Mapping[str, Any] | None = None,
) -> Config:
    """Give the settings of a file, with ``overrides`` such as ``{"split.folds": 10}`` over them.

    ``defaults`` only apply where neither says anything.
    """
    if isinstance(source, Config):
        settings = source.model_dump(exclude_unset=bool(defaults))
    else:
        # Prefect's form keeps the line break after a path that was pasted into it.
        source = source.strip() if isinstance(source, str) else source
        settings = _read_file(Path(source)) if source else {}
    for key, value in (overrides or {}).items():
        _assign(settings, key, value)
    for key, value in (defaults or {}).items():
        _assign(settings, key, value, unless_set=True)
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        place = f"{source}: " if isinstance(source, Path | str) else ""
        raise InputError(place + _first_problem(error)) from None


def config_text(config: Config, with_defaults: bool = False) -> str:
    """Write YAML that gives this config again, wherever the file is put."""
    settings = config.model_dump(mode="json", exclude_defaults=not with_defaults)
    _resolve_paths(settings, Path.cwd())
    return yaml.dump(settings, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """Read overrides from ``KEY=VALUE`` flags, whose values are YAML."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, as in split.folds=10, not {assignment!r}.")
        punctuation = len(text) == 1 and not text.isalnum()  # Such as a separator.
        overrides[key.strip()] = text if punctuation else _parse(text, f"--set {key}")
    return overrides


def _read_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"There is no config file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 1024} KB, too big for a config.")
    settings = _parse(path.read_bytes(), str(path)) or {}
    if not isinstance(settings, dict):
        raise InputError(f"{path} is not a config: it should hold lines such as 'name: loans'.")
    _resolve_paths(settings, path.parent)
    if "evaluation" in settings:  # Flags may add keys, after which its format cannot be told.
        settings["evaluation"] = migrated(settings["evaluation"])
    return settings


def _resolve_paths(settings: dict[str, Any], folder: Path) -> None:
    models = settings.get("models")
    holders = [(settings.get(section), key) for section, keys in _PATHS.items() for key in keys]
    for model in models.values() if isinstance(models, dict) else []:
        trained = model.get("trained") if isinstance(model, dict) else None
        if isinstance(trained, str) and Path(_anchor(trained, folder)).exists():
            holders.append((model, "trained"))  # Anything else is a registered name or a URI.
    for holder, key in holders:
        if isinstance(holder, dict) and isinstance(holder.get(key), str):
            holder[key] = _anchor(holder[key], folder)


def _anchor(location: str, folder: Path) -> str:
    """A path is read from the config's folder, unless it exists only from the working one."""
    if "://" in location:
        return location
    path = Path(location).expanduser()
    return str(path if path.exists() and not (folder / path).exists() else folder / path)


def _parse(text: bytes | str, place: str) -> Any:
    try:
        document = yaml.compose(text, _Loader)
        _refuse_expansion(document, place)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{place}{line} is not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{place} cannot be read as YAML. Save it as UTF-8 text.") from None


def _refuse_expansion(document: yaml.Node | None, place: str) -> None:
    """Aliases let a few lines stand for billions of values."""
    pending: list[Any] = [document]
    for _ in range(_MAX_VALUES):
        if not pending:
            return
        node = pending.pop()
        if isinstance(node, yaml.CollectionNode | tuple):
            pending.extend(node if isinstance(node, tuple) else node.value)
    raise InputError(f"{place} expands to over {_MAX_VALUES:,} values, too many for a config.")


def _assign(settings: dict[str, Any], key: str, value: Any, unless_set: bool = False) -> None:
    *sections, last = key.split(".")
    if sections[:1] == ["models"]:  # A setting of one model keeps the other models.
        models = settings.get("models") or Config().model_dump()["models"]
        settings["models"] = (
            {str(name): {} for name in models} if isinstance(models, list) else models
        )
    for section in sections:
        if settings.get(section) is None:
            settings[section] = {}
        settings = settings[section]
        if not isinstance(settings, dict):
            raise InputError(f"Cannot set {key}: {section} has no settings under it.")
    settings[last] = settings.get(last, value) if unless_set else value


def _first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    key = ".".join(str(part) for part in problem["loc"] if part != "[key]")
    if problem["type"] == "value_error":
        cause = str(problem["ctx"]["error"])
        return f"{key}: {cause}" if key else cause[0].upper() + cause[1:]
    if problem["type"] == "missing":
        return f"{key} must be set."
    rule = {
        "string_pattern_mismatch": "may hold only letters, digits, spaces and . _ -",
        "model_type": "should have settings under it",
    }.get(problem["type"], problem["msg"].removeprefix("Input "))
    return f"{key} is {str(problem['input'])[:60]!r}, but {rule}."
