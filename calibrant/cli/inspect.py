from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from calibrant.cli import options
from calibrant.cli.terminal import show, show_json, show_list, show_table

if TYPE_CHECKING:
    from calibrant.config import Config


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
        show_json(found)
        return
    show(f"{found['rows']:,} rows, {len(found['columns']):,} columns\n", "bold")
    columns = found["columns"]
    rows = [[c["name"], c["kind"], c["role"], f"{c['missing']:,}", c["summary"]] for c in columns]
    show_table(
        [["Column", "Kind", "Role", "Blanks", "Values"], *rows],
        [3],
        ["dim" * bool(c["reason"]) for c in columns],
    )
    if found["classes"]:
        classes = ", ".join(f"{label} ({rows:,})" for label, rows in found["class_rows"].items())
        show(
            f"\nClasses: {classes}."
            + (f" Positive: {found['positive']}." if found["positive"] else "")
        )
    show()
    show_list(found["notes"])


def inspection(config: "Config") -> dict[str, Any]:
    import numpy as np

    from calibrant.data.dataset import fewest_class_rows, rows_with_outcomes
    from calibrant.data.profile import survey
    from calibrant.data.reading import read_table
    from calibrant.data.target import find_target

    table = read_table(config.data)
    found = survey(table, config.data)
    notes, classes = [*filter(None, [table.read_as]), *found.notes], {}
    if config.data.target:
        target = find_target(
            table[config.data.target], table.notation, config.data, fewest_class_rows(config)
        )
        kept, outcomes = rows_with_outcomes(table, target, config.data)
        notes += kept.notes[len(table.notes) :]
        classes = dict(
            zip(
                target.classes,
                np.bincount(outcomes, minlength=len(target.classes)).tolist(),
                strict=True,
            )
        )
    return {
        "rows": len(table),
        "columns": [asdict(column) for column in found.profile],
        "classes": list(classes),
        "class_rows": classes,
        "positive": list(classes)[1] if len(classes) == 2 else None,
        "notes": notes,
    }
