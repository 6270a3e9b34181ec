"""The commands on watched models: `monitor`, `status`, `accept` and `forget`."""

import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from calibrant.cli import options
from calibrant.cli.jobs import orchestrated
from calibrant.cli.terminal import show, show_json, show_links, show_list, show_table, working
from calibrant.errors import InputError, counted
from calibrant.workspace.folders import DEFAULT_CONFIG

if TYPE_CHECKING:
    from calibrant.monitoring.status import Overview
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
        from calibrant.data.files import check_file
        from calibrant.monitoring.history.state import Caller
        from calibrant.monitoring.summary import LoggedNight
        from calibrant.tracking import registry, store

        if replay and restart:
            raise InputError("A replay changes nothing, so it cannot go with --restart.")
        config = _config_file(config, model)
        flags = {"monitor.path": data, "monitor.model": model, "monitor.outcomes": outcomes}
        chosen = options.config_from(config, settings, flags)
        given = [
            ("--model", model),
            ("--outcomes", outcomes),
            ("--config", config),
            *(("--set", each) for each in settings or ()),
        ]
        words = [data, *(word for pair in given if pair[1] for word in pair)]
        caller = Caller(
            command=shlex.join(["calibrant", "monitor", *map(str, filter(None, words))]),
            config_file=config and str(config.resolve()),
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
                else reevaluation.reevaluate(chosen, restart, caller)
            )
    if json:
        show_json(night.document())
    else:
        _show(night)
    if night.status == "alert":
        raise Exit(ALERT)


def _config_file(path: Path | None, model: str | None) -> Path | None:
    """Give a night's config. If earlier nights read it and now it fails, so has the night."""
    from calibrant.config import make_config
    from calibrant.tracking.nights import report_failure

    if path is None and not DEFAULT_CONFIG.exists():
        return None
    try:
        watched = make_config(path or DEFAULT_CONFIG).watched
    except InputError as error:
        report_failure(str((path or DEFAULT_CONFIG).resolve()), str(error))
        raise
    # A check by hand counts as a night, so it has the nights' settings.
    return path or (DEFAULT_CONFIG if model in (None, watched) else None)


def status(json: options.Json = False) -> None:
    """List every watched model, its open alerts and the next step. An alert exits with 3.

    \b
    Example:
      calibrant status
    """
    from calibrant.tracking import nights, store

    overview = nights.write_overview(store.open_store(create=False))
    if json:
        show_json(overview.document())
    else:
        _show_overview(overview)
    if any(model.open_alerts for model in overview.models):
        raise Exit(ALERT)


def accept(
    model: Annotated[str, Argument(metavar="MODEL", help="The watched model.")],
    json: options.Json = False,
) -> None:
    """Take a model's open drift as real, so that its alerts close and challengers go on.

    \b
    Example:
      calibrant accept loans
    """
    from calibrant.tracking import nights, store

    closed = nights.accept_changes(store.open_store(create=False), model)
    if json:
        show_json({"name": model, "closed": closed})
    else:
        show(f"Accepted and closed: {', '.join(closed)}. A further change will alert again.")


def forget(
    id: Annotated[str, Argument(metavar="ID", help="A value of the model's id column.")],
    model: Annotated[str, Option("--model", metavar="NAME", help="A registered name.")],
    json: options.Json = False,
) -> None:
    """Erase a customer from a model's history and the caches, and list what may still hold them.

    \b
    Example:
      calibrant forget C-1042 --model loans
    """
    with working():
        from calibrant.tasks.cache import clear_cache
        from calibrant.tracking import erasure, store

        done = erasure.forget(store.open_store(create=False), model, id)
        clear_cache()
    if json:
        show_json(done.document())
        return
    found = f"Erased {counted(done.erased, 'row')} of" if done.erased else "The history has no"
    show(f"{found} {done.id!r}. Nights of {model} will not take that id in again.")
    show("\nThese may still hold the customer:", "bold")
    show_list(done.elsewhere, "-", "")


def _show_overview(overview: "Overview") -> None:
    rows = [
        [
            model.name,
            model.status.replace("_", " "),
            model.champion or "",
            f"{model.last_night.astimezone():%Y-%m-%d %H:%M}" if model.last_night else "",
            ", ".join(alert.name for alert in model.open_alerts),
            model.challenger or "",
        ]
        for model in overview.models
    ]
    if not rows:
        show("No model is watched yet. `calibrant monitor --help` shows how to begin.")
        return
    heading = ["Model", "Status", "Champion", "Last night", "Open alerts", "Challenger"]
    show_table([heading, *rows], styles=["bold red" * bool(e.open_alerts) for e in overview.models])
    show()
    show_list(
        [f"{e.name}: {e.next_step}" for e in overview.models if e.next_step], "Next for", "bold"
    )
    show_links({"Page": overview.page})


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
