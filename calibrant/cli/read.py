"""The commands that show how a table is read: `inspect` and `init`."""

import json as jsonlib
import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from calibrant.cli import options
from calibrant.cli.terminal import show, show_json, show_list, show_table
from calibrant.errors import InputError
from calibrant.workspace.folders import DEFAULT_CONFIG, replacing

if TYPE_CHECKING:
    from calibrant.config import Config
    from calibrant.data.profile import ColumnProfile


@dataclass(frozen=True)
class Inspection:
    """How a table is read. Its fields are the keys of the command's JSON."""

    rows: int
    columns: tuple["ColumnProfile", ...]
    classes: list[str]
    class_rows: dict[str, int]
    positive: str | None
    notes: list[str]


def inspect(
    data: options.OptionalData = None,
    target: options.Target = None,
    positive: options.Positive = None,
    config: options.ConfigFile = None,
    settings: options.Settings = None,
    json: options.Json = False,
) -> None:
    """Show how a table is read: kinds, blanks, values and classes.

    \b
    Examples:
      calibrant inspect loans.csv --target default
      calibrant inspect loans.csv --set data.kinds.zip=category
    """
    flags = options.data_flags(path=data, target=target, positive=positive)
    found = inspection(options.config_from(config, settings, flags))
    if json:
        show_json(asdict(found))
        return
    show(f"{found.rows:,} rows, {len(found.columns):,} columns\n", "bold")
    rows = [[c.name, c.kind, c.role, f"{c.missing:,}", c.summary] for c in found.columns]
    styles = ["dim" if column.reason else "" for column in found.columns]
    show_table([["Column", "Kind", "Role", "Blanks", "Values"], *rows], [3], styles)
    if found.classes:
        classes = ", ".join(f"{label} ({rows:,})" for label, rows in found.class_rows.items())
        show(f"\nClasses: {classes}." + (f" Positive: {found.positive}." if found.positive else ""))
    show()
    show_list(found.notes)


def inspection(config: "Config") -> Inspection:
    """Read the config's table as training would, without refusing its small classes."""
    import numpy as np

    from calibrant.columns.target import find_target
    from calibrant.data.cases import examine_cases, read_cases
    from calibrant.data.dataset import fewest_class_rows
    from calibrant.data.profile import survey, without_rare_levels
    from calibrant.data.reader import read_table

    table = read_table(data := config.data)
    found, groups, rows = survey(table, data), None, np.arange(len(table))
    notes, sizes = [*filter(None, [table.read_as]), *found.notes], {}
    if data.target:
        target = find_target(table[data.target], table.notation, data, fewest_class_rows(config))
        cases = read_cases(table, target, config)
        notes += cases.table.notes[len(table.notes) :]
        rows = table.frame.index.get_indexer(cases.table.frame.index)
        features = dict(zip(found.schema.columns, found.values[rows].T, strict=True))
        try:
            repeats = examine_cases(cases, features, config, trains=True)
        except InputError as question:
            notes.append(f"A run would stop here. {question}")
        else:
            notes += filter(None, [repeats.note])
            groups = repeats.groups
            if repeats.column and not (data.id or data.group):
                found = survey(table, data.model_copy(update={"id": repeats.column}))
        counts = (int((cases.outcomes == at).sum()) for at in range(len(target.classes)))
        sizes = dict(zip(target.classes, counts, strict=True))
    known = replace(found, values=found.values[rows], notes=())
    found = without_rare_levels(known, groups, data.min_cases)
    notes += found.notes
    positive = list(sizes)[1] if len(sizes) == 2 else None
    return Inspection(len(table), found.profile, list(sizes), sizes, positive, notes)


_TEMPLATE = """\
# Run it with `calibrant run --config {file}`. Remove a # to change that setting.
name: {name}

data:
{data}
  # group: customer       # rows that share this value stay on one side of every split
  # time: signed_on       # train on the past, and test on what came after
  # horizon: 180d         # how long an outcome takes to be known
  # drop: [closed_on]     # above all, columns that are known only after the outcome
  # kinds:                # how each column was read: number, boolean, category, text or date
{kinds}
# models: [tree, svm, forest, logistic, boosting, blend]  # also: scorecard, naive_bayes
# calibrators: [raw, platt, isotonic, smooth]  # also: beta, temperature

# evaluation:
#   capacity: 500                          # the rows that you can act on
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
    flags = options.data_flags(path=data, target=target, positive=positive)
    config = options.config_from(None, settings, flags)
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
