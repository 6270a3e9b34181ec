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
        from calibrant.data.writer import write_batches
        from calibrant.decisions.answers import Request
        from calibrant.decisions.policy import with_policy
        from calibrant.serving.batches import BatchScoring
        from calibrant.tracking.model_sources import open_model

        config = options.config_from(None, settings, {"data.path": data})
        if output.resolve() == Path(data).resolve():
            raise InputError(f"The output would replace {data}. Choose another file.")
        request = Request(explain, reasons, coverage, interval, unusual, what_if)
        loaded = with_policy(open_model(model), config.explain)
        scoring = BatchScoring(loaded, config, id_, request, output.suffix.lower() == ".jsonl")
        write_batches(scoring.batches(), output)
    if json:
        found = {"unknown_categories": scoring.unknown, "notes": scoring.notes}
        show_json({"rows": scoring.rows, "output": str(output)} | found)
    else:
        rows = counted(scoring.rows, "row")
        show(f"Wrote {rows} to {output}, scored by {scoring.model.name}.", wrap=False)
        show_list(scoring.notes, "Note:", "yellow")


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
    if not done.training_rows:
        show("The file holds no training rows.")
    show_list(done.notes, "Note:", "yellow")
