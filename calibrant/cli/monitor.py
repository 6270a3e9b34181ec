"""The command `monitor` runs a night by hand, or replays past rows."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from calibrant.cli import options
from calibrant.cli.jobs import orchestrated
from calibrant.cli.terminal import show, show_json, show_links, show_list, show_table, working
from calibrant.errors import InputError
from calibrant.workspace.folders import DEFAULT_CONFIG

if TYPE_CHECKING:
    from calibrant.monitoring.summary import LoggedNight, NightSummary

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
    restart: Annotated[
        bool, Option("--restart", help="Set the model's history aside, and start a new one.")
    ] = False,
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
        from calibrant.monitoring.summary import LoggedNight
        from calibrant.tracking import registry, store

        if replay and restart:
            raise InputError("A replay changes nothing, so it cannot go with --restart.")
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

            night = LoggedNight.model_validate(
                reevaluation.replay(chosen, replay)
                if replay
                else reevaluation.reevaluate(chosen, restart)
            )
    if json:
        show_json(night.document())
    else:
        _show(night)
    if night.status == "alert":
        raise Exit(ALERT)


def _show(night: "LoggedNight") -> None:
    title = f"{night.name}, version {night.model_version}"
    if night.batches:
        _show_batches(night.batches)
        title += f", batch {night.batch}"
    show(f"\n{title}: {night.status.replace('_', ' ')}. {night.headline}.", "bold")
    rows = [
        [check.name, check.status.replace("not_enough_data", "waiting"), check.detail]
        for check in night.checks
    ]
    styles = [_STYLES.get(check.status, "dim") for check in night.checks]
    show_table([["Check", "Status", "Finding"], *rows], styles=styles)
    show()
    if "estimated_brier" in night.metrics:
        _show_estimates(night.metrics)
    show_list(night.notes, "Note:", "dim")
    lines = [
        f"{each.name}, since {each.since.astimezone().date()}."
        + f" {each.detail}" * (each.name not in night.alerts)
        for each in night.open_alerts
        if each.since < night.at
    ]
    show_list(lines, "Still open:", "red")
    show_list(night.advice, "Advice:", "bold")
    show_links({"Report": night.report, "MLflow": night.mlflow_url})


def _show_batches(batches: list["NightSummary"]) -> None:
    from calibrant.formatting import number

    rows = [
        [
            batch.batch,
            batch.model_version,
            batch.status,
            number(batch.metrics.get("calibration_error"), 3),
            ", ".join(batch.alerts),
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
