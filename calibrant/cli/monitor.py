import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from calibrant.cli import options
from calibrant.cli.jobs import orchestrated
from calibrant.cli.terminal import show, show_json, show_links, show_list, show_table, working
from calibrant.errors import InputError
from calibrant.workspace.folders import DEFAULT_CONFIG

ALERT = 3
_STYLES = {"alert": "bold red", "error": "yellow", "ok": ""}


def monitor(
    data: Annotated[
        str | None,
        Argument(
            metavar="[DATA]", help="New rows: a file, a folder, a quoted pattern or a database URL."
        ),
    ] = None,
    model: Annotated[
        str | None,
        Option(
            "--model", metavar="MODEL", help="A registered name (its champion) or an MLflow URI."
        ),
    ] = None,
    outcomes: Annotated[
        str | None, Option(metavar="FILE", help="Outcomes that came late, with their ids.")
    ] = None,
    replay: Annotated[
        int | None,
        Option(min=1, metavar="ROWS", help="Walk through DATA in batches, and change nothing."),
    ] = None,
    config: options.ConfigFile = None,
    settings: options.Settings = None,
    json: options.Json = False,
) -> None:
    """Check a model on the rows that it has not seen. An alert exits with 3.

    \b
    Examples:
      calibrant monitor incoming/ --model loans --outcomes repaid.csv
      calibrant monitor last-year.csv --model loans --replay 1000
    """
    with working():
        from calibrant.config import make_config
        from calibrant.data.files import check_file
        from calibrant.tracking import registry, store

        own = config is None and DEFAULT_CONFIG.exists()
        if own and model in (None, make_config(DEFAULT_CONFIG).watched):
            config = DEFAULT_CONFIG  # This counts as a night, so it has the nights' settings.
        chosen = options.config_from(
            config,
            settings,
            {"monitor.path": data, "monitor.model": model, "monitor.outcomes": outcomes},
        )
        locations = list(filter(None, (chosen.monitor.path, chosen.monitor.outcomes)))
        if not locations or not (model or config):
            raise InputError("Name the new data and --model, or a config that sets monitor.path.")
        for location in filter(None, (data, outcomes)):
            # A pattern or a configured file may still be to come. A typed name is likelier a slip.
            if not re.search(r"://|[*?[]", location) and not Path(location).exists():
                check_file(Path(location))
        registry.find_version(store.open_store(create=False), chosen.watched)
        with orchestrated("calibrant.flows.reevaluation"):
            from calibrant.flows import reevaluation

            summary = (
                reevaluation.replay(chosen, replay) if replay else reevaluation.reevaluate(chosen)
            )
    assert summary is not None
    if json:
        show_json(summary)
    else:
        _show(summary)
    if summary["status"] == "alert":
        raise Exit(ALERT)


def _show(summary: dict[str, Any]) -> None:
    title = f"{summary['name']}, version {summary['model_version']}"
    if batches := summary.get("batches"):
        _show_batches(batches)
        title += f", batch {summary['batch']}"
    show(f"\n{title}: {summary['status'].replace('_', ' ')}", "bold")
    checks = summary["checks"]
    rows = [
        [check["name"], check["status"].replace("not_enough_data", "waiting"), check["detail"]]
        for check in checks
    ]
    styles = [_STYLES.get(check["status"], "dim") for check in checks]
    show_table([["Check", "Status", "Finding"], *rows], styles=styles)
    show()
    if "estimated_brier" in summary["metrics"]:
        _show_estimates(summary["metrics"])
    show_list(summary["notes"], "Note:", "dim")
    show_list(summary["advice"], "Advice:", "bold")
    show_links({"Report": summary["report"], "MLflow": summary["mlflow_url"]})


def _show_batches(batches: list[dict[str, Any]]) -> None:
    from calibrant.formatting import number
    from calibrant.reporting.timeline import alerts_of

    rows = [
        [
            batch["batch"],
            batch["model_version"],
            batch["status"],
            number(batch["metrics"].get("calibration_error"), 3),
            ", ".join(alerts_of(batch)),
        ]
        for batch in batches
    ]
    show_table([["Batch", "Version", "Status", "Error", "Alerts"], *rows], [0, 3])


def _show_estimates(metrics: dict[str, float | None]) -> None:
    from calibrant.formatting import number

    parts = []
    for label, name in {"accuracy": "accuracy", "AUC": "roc_auc", "Brier": "brier"}.items():
        ends = ("", "_low", "_high")
        value, low, high = (number(metrics[f"estimated_{name}{end}"], 3) for end in ends)
        parts.append(f"{label} {value} ({low} to {high})")
    show(f"Estimated without outcomes: {', '.join(parts)}.")
