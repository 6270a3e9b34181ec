from pathlib import Path
from typing import Annotated

from typer import Option

from calibrant.cli import options
from calibrant.cli.terminal import show, show_json, show_list, working
from calibrant.errors import InputError, counted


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
    with working():
        from calibrant.data.writing import write_batches
        from calibrant.scoring import BatchScoring
        from calibrant.tracking.registry import fetch_model

        config = options.config_from(None, settings, {"data.path": data})
        if output.resolve() == Path(data).resolve():
            raise InputError(f"The output would replace {data}. Choose another file.")
        scoring = BatchScoring(fetch_model(model), config, id_, explain)
        write_batches(scoring.batches(), output)
    if json:
        found = {"unknown_categories": scoring.unknown, "notes": scoring.notes}
        show_json({"rows": scoring.rows, "output": str(output)} | found)
    else:
        rows = counted(scoring.rows, "row")
        show(f"Wrote {rows} to {output}, scored by {scoring.model.name}.", wrap=False)
        show_list(scoring.notes, "Note:", "yellow")
