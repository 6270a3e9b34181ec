"""The commands that put a model to use: `predict` and `export`."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from calibrant.cli import options
from calibrant.cli.terminal import show, show_json, show_list, show_table, working
from calibrant.errors import InputError, counted, listing

if TYPE_CHECKING:
    from calibrant.models.model import CalibratedModel
    from calibrant.serving.exports import Export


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
        if destination:  # Before the model is opened, which takes seconds.
            destination.check_apart_from(data)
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
    output: Annotated[Path, Option(metavar="FILE", help="The .onnx or .sql file to write.")],
    dialect: Annotated[
        Literal["sqlite", "postgresql", "duckdb"] | None, Option(help="The database, for SQL.")
    ] = None,
    table: Annotated[
        str | None, Option(metavar="NAME", help="The table that the query scores.")
    ] = None,
    id_: options.Id = None,
    json: options.Json = False,
) -> None:
    """Write a model as ONNX, for Java, C# or a browser, or as one SQL query.

    Either is run against the model before it is written.

    \b
    Examples:
      calibrant export loans --output loans.onnx
      calibrant export loans --output loans.sql --dialect postgresql --table applicants
    """
    if (suffix := output.suffix.lower()) not in (".onnx", ".sql"):
        raise InputError(f"Cannot write {output}: an export's name ends in .onnx or .sql.")
    if suffix == ".sql" and not (dialect and table):
        raise InputError("SQL needs --dialect, and the --table that holds the rows to score.")
    if suffix == ".onnx" and (dialect or table or id_):
        raise InputError("--dialect, --table and --id are only for SQL.")
    with working():
        from calibrant.serving.exports import NotExportable
        from calibrant.tracking.model_sources import open_model

        write: Callable[[CalibratedModel, Path], Export]
        if dialect and table:
            from calibrant.serving.sql.export import export_query

            write = partial(export_query, dialect=dialect, table=table, id_=id_)
        else:
            from calibrant.serving.onnx.export import export_model as write
        try:
            done = write(open_model(model), output)
        except NotExportable as error:
            raise InputError(f"{error} {_alternative(model, write)}") from None
    if json:
        show_json(done.document())
        return
    show(f"Wrote {done.model} to {output} ({output.stat().st_size / 1000:,.0f} kB).\n", wrap=False)
    show_table([("Input", "Type", "Holds"), *((i.name, i.type, i.holds) for i in done.inputs)])
    classes = listing(done.classes, 100)
    if dialect:
        show(f"\nThe query gives the id and a probability for each of {classes}.")
    else:
        show("\nEach input is (rows, 1). A blank is NaN or an empty string.")
        show(f"The output 'probabilities' has a column for each of {classes}.")
    show(
        f"On {counted(done.checked_rows, 'row')}, with blanks and unknown categories, "
        f"{'SQLite' if dialect else 'onnxruntime'} differs from `predict` by at most "
        f"{done.largest_difference:.1g}."
    )
    show_list(done.notes, "Note:", "yellow")


def _alternative(model: str, write: "Callable[[CalibratedModel, Path], Export]") -> str:
    """Point to the best candidate of the model's own run that can be written."""
    from calibrant.serving.exports import NotExportable
    from calibrant.tracking.model_sources import open_model, rivals_of

    with TemporaryDirectory() as folder:
        for rival in rivals_of(model):
            with suppress(NotExportable):
                name = write(open_model(rival), Path(folder, "trial")).model
                return (
                    f"The best candidate of its run that can be written is {name}: export {rival}"
                )
    return "Train a logistic, scorecard or boosting model, or serve this one with MLflow."
