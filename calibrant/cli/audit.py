from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from calibrant.cli import options
from calibrant.cli.jobs import show_comparison
from calibrant.cli.terminal import show_json, show_links, working
from calibrant.errors import InputError
from calibrant.workspace.disk import replacing

if TYPE_CHECKING:
    from calibrant.config import Config
    from calibrant.data.target import Target
    from calibrant.evaluation.candidates import Contender
    from calibrant.evaluation.comparison import Comparison


def audit(
    probability: Annotated[
        list[str], Option(metavar="COLUMN", help="A column of probabilities. Repeats.")
    ],
    data: options.OptionalData = None,
    target: options.Target = None,
    positive: options.Positive = None,
    group: options.Group = None,
    time: options.Time = None,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="Write the HTML report here.")
    ] = None,
    log: Annotated[bool, Option("--log", help="Log the audit to MLflow.")] = False,
    name: options.Name = None,
    config: options.ConfigFile = None,
    settings: options.Settings = None,
    json: options.Json = False,
) -> None:
    """Judge probabilities from any model, with no server.

    With more than two classes, give one column a class, each named to end in its class.

    \b
    Examples:
      calibrant audit scored.csv --target default --probability p_old --probability p_new
      calibrant audit scored.csv --target default --probability p --report audit.html
    """
    roles = {"path": data, "target": target, "positive": positive, "group": group, "time": time}
    with working():
        from calibrant.data.reading import read_table
        from calibrant.evaluation.auditing import audit_table

        chosen = options.config_from(
            config, settings, {"name": name} | {f"data.{k}": v for k, v in roles.items()}
        )
        if chosen.data.target is None:
            raise InputError("Name the outcome with --target.")
        if report and report.resolve() == Path(chosen.data.path or "").resolve():
            raise InputError(f"The report would replace {report}. Choose another file.")
        table = read_table(chosen.data, probability)
        comparison, found, notes = audit_table(
            table, {column: [column] for column in probability}, chosen
        )
        summary = comparison.summary() | {
            "classes": found.classes,
            "notes": notes,
            "report": report and str(report),
        }
        if report or log:
            summary = _publish(summary, comparison, found, notes, chosen, report, log)
    if json:
        show_json(summary)
        return
    show_comparison(summary)
    if links := {
        label: str(summary[key])
        for label, key in (("Report", "report"), ("MLflow", "mlflow_url"))
        if summary.get(key)
    }:
        show_links(links)


def _publish(
    summary: dict[str, Any],
    comparison: "Comparison[Contender]",
    target: "Target",
    notes: Sequence[str],
    config: "Config",
    report: Path | None,
    log: bool,
) -> dict[str, Any]:
    from calibrant.reporting.artifacts import comparison_files, contender_files
    from calibrant.reporting.pages import comparison_page
    from calibrant.reporting.style import colours_of

    colours = colours_of(each.name for each in comparison.ranked)
    own = {
        each.name: contender_files(each.name, colours[each.name], each.assessment, None)
        for each in comparison.ranked[: None if log else 1]
    }
    files = comparison_files(comparison)
    page = comparison_page(
        f"an audit of {config.experiment}",
        comparison,
        target,
        files | own[comparison.winner.name],
        config,
        notes=notes,
    )
    if report:
        with replacing(report) as draft:
            draft.write_text(page, encoding="utf-8")
    if not log:
        return summary
    from calibrant.tracking import comparisons, runs, store

    with runs.open_run(store.open_store(), config.experiment, "audit") as run:
        comparisons.log_settings(run, config)
        run.log_files(files | {"report.html": page.encode()})
        children = {
            each.name: comparisons.log_contender(run, each, comparison, own[each.name])
            for each in comparison.ranked
        }
        return comparisons.log_verdict(run, summary, children)
