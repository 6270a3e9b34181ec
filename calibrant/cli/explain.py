"""The command `calibrant explain`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from calibrant.cli import options
from calibrant.cli.terminal import show, show_json, show_links, show_list, show_table, working
from calibrant.errors import InputError, counted
from calibrant.formatting import exact_percent

if TYPE_CHECKING:
    from calibrant.columns.schema import Reading, Schema
    from calibrant.config import DataConfig
    from calibrant.decisions.answers import RowAnswer
    from calibrant.evaluation.study import Case
    from calibrant.models.model import CalibratedModel


def explain(
    data: options.Data,
    model: options.Model,
    row: Annotated[
        int, Option(min=1, metavar="N", help="The row, counted from 1 below the header.")
    ],
    what_if: options.WhatIf = False,
    reasons: options.Reasons = None,
    coverage: options.Coverage = None,
    interval: options.Interval = False,
    settings: options.Settings = None,
    json: options.Json = False,
) -> None:
    """Say why one row gets its probability, with SHAP, LIME and plots.

    \b
    Examples:
      calibrant explain new.csv --model loans --row 17
      calibrant explain new.csv --model loans --row 17 --what-if --set explain.mutable=income
      calibrant explain new.csv --model loans --row 17 --set explain.lime.features=5
    """
    with working():
        from uuid import uuid4

        from calibrant.decisions.answers import Request, answer_row
        from calibrant.decisions.policy import with_policy
        from calibrant.evaluation.study import explain_case
        from calibrant.reporting.artifacts import case_files
        from calibrant.reporting.pages import case_page
        from calibrant.reporting.text import describe_model
        from calibrant.tracking.model_sources import open_version
        from calibrant.workspace.folders import report_path, write_report

        config = options.config_from(None, settings, {"data.path": data})
        request = Request(reasons=reasons, coverage=coverage, interval=interval, what_if=what_if)
        opened, name, version = open_version(model)
        loaded = with_policy(opened, config.explain)
        reading, notes, which = _read_row(loaded.schema, config.data, row)
        record = {"Model": describe_model(f"{name}/{version}", loaded), "Row": which}
        case = explain_case(loaded, reading.values[0], "row", f"Row {row}", config)
        answer = answer_row(loaded, reading, request, case.contributions)
        report = write_report(
            report_path(f"row-{row}-{uuid4().hex[:8]}"),
            case_page(loaded, case, answer, case_files([case]), record),
        )
    asked = {key: cell for key, cell in answer.document().items() if cell is not None}
    summary = {"row": row} | _summary(case) | asked | {"report": str(report), "notes": notes}
    if json:
        show_json(summary)
    else:
        _show_words(loaded, case, answer)
        _show_tables(summary)


def _read_row(
    schema: "Schema", settings: "DataConfig", row: int
) -> tuple["Reading", list[str], str]:
    """Read one row, and give the notes on it and the words that identify it."""
    from dataclasses import replace

    from calibrant.columns.cells import as_text
    from calibrant.data.cases import digest_of
    from calibrant.data.reader import read_batches

    for table in read_batches(
        schema.reading(settings, settings.path, settings.query), schema.names
    ):
        if row - 1 in table.frame.index:
            table = replace(table, frame=table.frame.loc[[row - 1]])
            reading, which = schema.read(table), f"{row} of {table.origin}"
            if (id_ := settings.id or schema.id) and table.find(id_):
                which += f", whose {id_} is {as_text(table[id_]).iloc[0]}"
            which += f", digest {digest_of(table)}"
            return reading.checked(table.origin), [*table.notes, *reading.notes], which
    raise InputError(
        f"{table.origin} has {counted(table.frame.index[-1] + 1, 'row')}, so there is no row {row}."
    )


def _summary(case: "Case") -> dict[str, Any]:
    from calibrant.explanation.surrogate import quality_of

    found, lime = case.contributions, case.lime

    def by_column(cells: list[Any]) -> dict[str, Any]:
        return dict(zip(found.schema.names, cells, strict=True))

    return {
        "class": lime.label,
        "probability": lime.probability,
        "values": by_column(found.schema.texts_of(found.rows[0])),
        "shap": {
            "base": case.base,
            "values": by_column(found.of_explained_class(found.shapley)[0].tolist()),
            "standard_errors": by_column(found.of_explained_class(found.errors)[0].tolist()),
        },
        "lime": quality_of(lime)
        | {"rules": lime.rules.to_dict("records"), "sweep": lime.sweep.to_dict("records")},
    }


def _show_words(model: "CalibratedModel", case: "Case", answer: "RowAnswer") -> None:
    from calibrant.reporting.text import NOT_CAUSAL, describe_answer, describe_prediction

    show(f"{case.title}: {exact_percent(case.lime.probability)} for {case.lime.label!r}", "bold")
    show(f"{describe_prediction(model, case, answer)}\n")
    for heading, sentences in describe_answer(model, answer).items():
        show(heading, "bold")
        show_list(sentences)
        show()
    show(f"{NOT_CAUSAL}\n", "dim")


def _show_tables(summary: dict[str, Any]) -> None:
    from calibrant.reporting.text import describe_lime

    shap, lime = summary["shap"], summary["lime"]
    parts, errors = shap["values"], shap["standard_errors"]
    rows = [
        [name, summary["values"][name], f"{100 * parts[name]:+.1f}", f"{100 * errors[name]:.2f}"]
        for name in sorted(parts, key=lambda name: -abs(parts[name]))[:10]
    ]
    show_table([["SHAP", "Value", "Points", "Standard error"], *rows], [2, 3])
    show()
    rules = [[rule["rule"], f"{100 * rule['weight']:+.1f}"] for rule in lime["rules"]]
    show_table([["LIME", "Points"], *rules], [1])
    show(f"{describe_lime(lime)}.\n", "" if lime["reliable"] else "yellow")
    show_list(summary["notes"], "Note:", "yellow")
    show_links({"Plots": summary["report"]})
