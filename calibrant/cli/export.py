"""This is `calibrant export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from calibrant.cli import options
from calibrant.cli.terminal import show, show_json, show_list, show_table, working
from calibrant.errors import InputError, counted, listing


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
        from calibrant.exporting.writing import export_model
        from calibrant.tracking.fetching import fetch_model

        done = export_model(fetch_model(model), output)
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
