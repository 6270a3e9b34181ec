"""Prints config.md from the settings' own docstrings. `make docs` runs it."""

import json
from collections.abc import Iterator
from typing import Literal, get_args, get_origin

from calibrant.config.fields import Section
from calibrant.config.policy import ReasonCode
from calibrant.config.settings import Config, Costs, ModelConfig

OPENING = """\
# Config reference

A config is YAML, and `configs/` has examples. An unknown key is an error. Paths are read from the
config's folder, unless they exist only from the working one. Flags override it, except that
`--drop` adds to its list. `--set split.folds=10` reaches any setting.
"""
INSIDE = {
    "models": ("models.NAME", ModelConfig),
    "costs": ("evaluation.costs", Costs),
    "reason_codes": ("explain.reason_codes.COLUMN", ReasonCode),
}


def tables(section: type[Section], path: str = "") -> Iterator[str]:
    yield f"## {path or 'Top level'}\n\n{section.__doc__}\n"
    yield "| Setting | Default | Meaning |\n|---|---|---|"
    below = []
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            below.append((f"{path}.{name}".lstrip("."), type(field.default)))
            continue
        below += [INSIDE[name]] if name in INSIDE else []
        default = list(field.default) if name == "models" else field.default
        unset = field.is_required() or default in (None, [], {})
        shown = "" if unset else f"`{json.dumps(default)}`"
        choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        one_of = f" One of `{'`, `'.join(choices)}`." if choices else ""
        yield f"| `{name}` | {shown} | {' '.join(field.description.split())}{one_of} |"
    for name, kind in below:
        yield ""
        yield from tables(kind, name)


if __name__ == "__main__":
    print(OPENING, *tables(Config), sep="\n")
