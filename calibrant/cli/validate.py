"""The command `calibrant validate`."""

from datetime import datetime
from typing import Any

from calibrant.cli import options
from calibrant.cli.jobs import show_comparison
from calibrant.cli.recalibrate import remedy
from calibrant.cli.terminal import show_json, show_links, working


def validate(
    data: options.Data,
    model: options.Model,
    target: options.Target = None,
    group: options.Group = None,
    time: options.Time = None,
    report: options.Report = None,
    config: options.ConfigFile = None,
    settings: options.Settings = None,
    json: options.Json = False,
) -> None:
    """Judge a stored model on new rows with outcomes, beside its figures from training.

    It writes a report, and changes neither the registry nor the nightly history.

    \b
    Examples:
      calibrant validate swiss.csv --model heart
      calibrant validate swiss.csv --model heart/2 --set evaluation.subgroups=sex
    """
    roles = {"data.path": data, "data.target": target, "data.group": group, "data.time": time}
    with working():
        from calibrant.data.reading import read_table
        from calibrant.evaluation.auditing import validate_model
        from calibrant.models.inheritance import inherited_settings
        from calibrant.publishing import publish_audit
        from calibrant.tracking.registry import fetch_model
        from calibrant.workspace.folders import report_path

        chosen = options.config_from(config, settings, roles)
        options.check_report(report, chosen)
        stored = fetch_model(model)
        reading = stored.schema.reading(chosen.data, data, chosen.data.query)
        table = read_table(reading, stored.schema.names)
        chosen = options.config_from(config, settings, roles, inherited_settings(stored, table))
        comparison, notes = validate_model(stored, table, chosen)
        report = report or report_path(
            f"{chosen.experiment}-validation-{datetime.now():%Y%m%d-%H%M%S}"
        )
        summary = publish_audit(comparison, chosen, report, False, f"{model} on {table.origin}")
    if json:
        show_json(summary.document())
        return
    show_comparison(summary, notes)
    flags: dict[str, Any] = {"model": model, "target": target, "group": group, "time": time}
    flags |= {"config": config and str(config), "set": settings}
    show_links(summary.links() | remedy(comparison, data, flags))
