"""This command writes a config for a table."""

import json as jsonlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from calibrant.cli import options
from calibrant.cli.inspect import Inspection, inspection
from calibrant.cli.terminal import show, show_json
from calibrant.errors import InputError
from calibrant.workspace.disk import replacing
from calibrant.workspace.folders import DEFAULT_CONFIG

if TYPE_CHECKING:
    from calibrant.config import Config
    from calibrant.data.profile import ColumnProfile

_TEMPLATE = """\
# Run it with `calibrant run --config {file}`. Remove a # to change that setting.
name: {name}

data:
{data}
  # group: customer       # rows that share this value stay on one side of every split
  # time: signed_on       # train on the past, and test on what came after
  # drop: [closed_on]     # above all, columns that are known only after the outcome
  # kinds:                # how each column was read: number, boolean, category or date
{kinds}
# models: [tree, svm, forest, logistic]    # also: boosting, naive_bayes
# calibrators: [raw, platt, isotonic]      # also: beta, temperature

# evaluation:
#   subgroups: [region]                    # check calibration inside these columns' groups
#   costs: {{false_positive: 1, false_negative: 5}}

# monitor:                                 # `calibrant up` checks these rows every night
#   path: incoming/*.csv
#   cron: "0 2 * * *"
"""


def init(
    data: Annotated[str | None, Argument(metavar="[DATA]", help="The table to describe.")] = None,
    target: options.Target = None,
    positive: options.Positive = None,
    output: Annotated[Path, Option(metavar="FILE", help="The config to write.")] = DEFAULT_CONFIG,
    settings: options.Settings = None,
    json: options.Json = False,
) -> None:
    """Write a commented config for a table.

    \b
    Example:
      calibrant init loans.csv --target default
    """
    if output.exists():
        raise InputError(f"{output} exists already. Remove it, or choose another with --output.")
    config = options.config_from(
        None, settings, {"data.path": data, "data.target": target, "data.positive": positive}
    )
    found = inspection(config) if data else Inspection(0, (), [], {}, None, [])
    with replacing(output) as draft:
        draft.write_text(_commented(config, found, output), encoding="utf-8")
    if json:
        show_json({"config": str(output)})
    else:
        first = "" if data and target else "Set data.path and data.target in it. "
        show(f"Wrote {output}. {first}Then: calibrant run --config {output}")


def _commented(config: "Config", found: Inspection, output: Path) -> str:
    def quoted(value: object) -> str:
        return jsonlib.dumps(value, ensure_ascii=False)  # JSON is YAML too.

    data = {"path": "your-table.csv", "target": None} | config.data.model_dump(
        exclude_defaults=True
    )
    if config.data.path and "://" not in config.data.path:
        data["path"] = os.path.relpath(config.data.path, output.parent)
    if found.positive:
        data.setdefault("positive", found.positive)
    if ids := [column.name for column in found.columns if column.kind == "id"]:
        data.setdefault("id", ids[0])

    def kind_line(column: "ColumnProfile") -> str:
        name = quoted(column.name)
        if column.role == "feature":
            return f"  #   {name}: {column.kind}\n"
        return f"  #   # {name}: {column.reason or 'it is the ' + column.role}\n"

    others = config.model_dump(mode="json", exclude_defaults=True, exclude={"name", "data"})
    return _TEMPLATE.format(
        file=output.name,
        name=quoted(config.experiment),
        data="\n".join(f"  {key}: {quoted(value)}" for key, value in data.items()),
        kinds="".join(map(kind_line, found.columns)),
    ) + "".join(f"\n{key}: {quoted(value)}\n" for key, value in others.items())
