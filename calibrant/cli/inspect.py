"""This command shows how a table is read."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from calibrant.cli import options
from calibrant.cli.terminal import show, show_json, show_list, show_table

if TYPE_CHECKING:
    from calibrant.config import Config
    from calibrant.data.profile import ColumnProfile


@dataclass(frozen=True)
class Inspection:
    """An inspection says how a table is read. Its fields are the keys of the command's JSON."""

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
    found = inspection(
        options.config_from(
            config, settings, {"data.path": data, "data.target": target, "data.positive": positive}
        )
    )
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
    from calibrant.data.dataset import fewest_class_rows, rows_with_outcomes
    from calibrant.data.profile import survey
    from calibrant.data.reading import read_table
    from calibrant.data.target import find_target

    table = read_table(data := config.data)
    found = survey(table, data)
    notes, sizes = [*filter(None, [table.read_as]), *found.notes], {}
    if data.target:
        target = find_target(table[data.target], table.notation, data, fewest_class_rows(config))
        kept, outcomes = rows_with_outcomes(table, target, data)
        notes += kept.notes[len(table.notes) :]
        sizes = {label: int((outcomes == at).sum()) for at, label in enumerate(target.classes)}
    positive = list(sizes)[1] if len(sizes) == 2 else None
    return Inspection(len(table), found.profile, list(sizes), sizes, positive, notes)
