from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from calibrant.cli import options
from calibrant.cli.terminal import show, show_json, show_list, working
from calibrant.errors import InputError, counted

if TYPE_CHECKING:
    import pandas as pd


def predict(
    data: options.Data,
    model: options.Model,
    output: Annotated[
        Path, Option(metavar="FILE", help="The file to write: .csv, .tsv, .jsonl or .parquet.")
    ],
    explain: Annotated[
        bool, Option("--explain", help="Add SHAP values, and the top reasons in words.")
    ] = False,
    id_: options.Id = None,
    settings: options.Settings = None,
    json: options.Json = False,
) -> None:
    """Write the probabilities of each row of a table.

    \b
    Examples:
      calibrant predict new.csv --model loans --output scores.csv
      calibrant predict new.csv --model loans@challenger --output why.csv --explain
    """
    with working() as progress:
        import pandas as pd

        from calibrant.data.cells import as_text
        from calibrant.data.reading import read_batches
        from calibrant.data.writing import write_batches
        from calibrant.explanation.shapley import contributions
        from calibrant.models.model import prediction_table
        from calibrant.tracking.registry import load

        config = options.config_from(None, settings, {"data.path": data})
        if output.resolve() == Path(data).resolve():
            raise InputError(f"The output would replace {data}. Choose another file.")
        loaded = load(model)
        schema, rows, notes = loaded.schema, 0, dict[str, None]()
        unknown: Counter[str] = Counter()

        def scored() -> Iterator["pd.DataFrame"]:
            nonlocal rows
            for table in read_batches(
                schema.reading(config.data, data, config.data.query), schema.names
            ):
                reading = schema.read(table).checked(table.origin)
                name = (
                    table.require(id_) if id_ else schema.id and table.find(schema.id) and schema.id
                )
                ids = (
                    as_text(table[name]).rename(name)
                    if name
                    else pd.Series(table.frame.index + 1, name="row")
                )
                parts = [ids, prediction_table(loaded, loaded._probabilities(reading.values))]
                if explain:
                    parts.append(
                        contributions(loaded, reading.values, config.explain.tolerance).table()
                    )
                unknown.update(
                    {column.name: len(cells) for column, cells in reading.unknown.items()}
                )
                notes.update(
                    dict.fromkeys(note for note in table.notes if not note.startswith("Read "))
                )
                progress.info(f"Scored {counted(rows := rows + len(table), 'row')}")
                yield pd.concat(parts, axis=1)

        write_batches(scored(), output)
    told = [
        *notes,
        *(
            f"Column {name!r} has an unknown category in {counted(count, 'row')}."
            for name, count in unknown.items()
        ),
    ]
    if json:
        show_json(
            {"rows": rows, "output": str(output), "unknown_categories": unknown, "notes": told}
        )
    else:
        show(f"Wrote {counted(rows, 'row')} to {output}, scored by {loaded.name}.", wrap=False)
        show_list(told, "Note:", "yellow")
