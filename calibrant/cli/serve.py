"""The commands that put a model to use: `predict` and `export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from calibrant.cli import options
from calibrant.cli.terminal import show, show_json, show_list, show_table, working
from calibrant.errors import InputError, counted, listing


def predict(
    data: options.Data,
    model: options.Model,
    output: Annotated[
        str | None,
        Option(metavar="PLACE", help="A .csv, .tsv, .jsonl or .parquet file, or a database URL."),
    ] = None,
    table: Annotated[
        str | None, Option(metavar="NAME", help="The database table to write to.")
    ] = None,
    total: Annotated[
        str | None,
        Option(metavar="[COLUMN]", help="Give the expected events, or their sum of a column."),
    ] = None,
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
    """Write the probabilities of each row of a table, or add them up.

    \b
    Examples:
      calibrant predict new.csv --model loans --output scores.csv
      calibrant predict new.csv --model loans@challenger --output why.csv --explain
      calibrant predict new.csv --model loans --output letters.csv --reasons adverse
      calibrant predict new.csv --model loans --output sets.csv --coverage 0.9
      calibrant predict new.csv --model loans --output sqlite:///bank.db --table scores
      calibrant predict book.csv --model loans --total exposure
    """
    if output is None and (table or total is None):
        raise InputError("Say where the scores go with --output, or ask only for their --total.")
    with working():
        from calibrant.data.writer import Destination
        from calibrant.decisions.answers import Request
        from calibrant.serving.batches import Scoring
        from calibrant.tracking.model_sources import open_version

        flags = {"data.path": data, "data.id": id_, "score.output": output}
        config = options.config_from(None, settings, flags)
        request = Request(explain, reasons, coverage, interval, unusual, what_if)
        destination = Destination(output, table) if output else None
        summary = Scoring(
            *open_version(model), config, request, destination, total is not None, total or None
        ).run()
    if json:
        show_json(summary.document())
        return
    for sentence in summary.sentences():
        show(sentence, wrap=False)
    show_list(summary.notes, "Note:", "yellow")


def export(
    model: Annotated[
        str,
        Argument(metavar="MODEL", help="A registered name (its champion), a URI or a folder."),
    ],
    output: Annotated[Path, Option(metavar="FILE", help="The .onnx file to write.")],
    json: options.Json = False,
) -> None:
    """Write a model as ONNX, for Java, C# or a browser.

    The graph has an input for each column, by its name, and the output 'probabilities'. It is
    checked with onnxruntime before it is written.

    \b
    Example:
      calibrant export loans --output loans.onnx
    """
    if output.suffix.lower() != ".onnx":
        raise InputError(f"Cannot write {output}: the name of an ONNX file ends in .onnx.")
    with working():
        from calibrant.serving.onnx.export import export_model
        from calibrant.tracking.model_sources import open_model

        done = export_model(open_model(model), output)
    if json:
        show_json(done.document())
        return
    show(f"Wrote {done.model} to {output} ({output.stat().st_size / 1000:,.0f} kB).\n", wrap=False)
    show_table([("Input", "Type", "Holds"), *((i.name, i.type, i.holds) for i in done.inputs)])
    show("\nEach input is (rows, 1). A blank is NaN or an empty string.")
    show(f"The output 'probabilities' has a column for each of {listing(done.classes, 100)}.")
    show(
        f"On {counted(done.checked_rows, 'row')}, with blanks and unknown categories, onnxruntime "
        f"differs from `predict` by at most {done.largest_difference:.1g}."
    )
    show_list(done.notes, "Note:", "yellow")
