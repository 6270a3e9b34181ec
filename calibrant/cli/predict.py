"""This is `calibrant predict`."""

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
    reasons: options.Reasons = None,
    coverage: options.Coverage = None,
    interval: options.Interval = False,
    unusual: Annotated[
        bool, Option("--unusual", help="Add the values and categories that training never had.")
    ] = False,
    what_if: options.WhatIf = False,
    id_: options.Id = None,
    settings: options.Settings = None,
    json: options.Json = False,
) -> None:
    """Write the probabilities of each row of a table.

    \b
    Examples:
      calibrant predict new.csv --model loans --output scores.csv
      calibrant predict new.csv --model loans@challenger --output why.csv --explain
      calibrant predict new.csv --model loans --output letters.csv --reasons adverse
      calibrant predict new.csv --model loans --output sets.csv --coverage 0.9
    """
    with working():
        from calibrant.data.writing import write_batches
        from calibrant.explanation.answers import Request
        from calibrant.models.policy import with_policy
        from calibrant.scoring import BatchScoring
        from calibrant.tracking.fetching import fetch_model

        config = options.config_from(None, settings, {"data.path": data})
        if output.resolve() == Path(data).resolve():
            raise InputError(f"The output would replace {data}. Choose another file.")
        request = Request(explain, reasons, coverage, interval, unusual, what_if)
        loaded = with_policy(fetch_model(model), config.explain)
        scoring = BatchScoring(loaded, config, id_, request, output.suffix.lower() == ".jsonl")
        write_batches(scoring.batches(), output)
    if json:
        found = {"unknown_categories": scoring.unknown, "notes": scoring.notes}
        show_json({"rows": scoring.rows, "output": str(output)} | found)
    else:
        rows = counted(scoring.rows, "row")
        show(f"Wrote {rows} to {output}, scored by {scoring.model.name}.", wrap=False)
        show_list(scoring.notes, "Note:", "yellow")
