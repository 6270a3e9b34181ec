"""This command checks a stored model on rows with known outcomes."""

from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from calibrant.cli import options
from calibrant.cli.jobs import show_comparison
from calibrant.cli.recalibrate import remedy
from calibrant.cli.terminal import show_json, show_links, working


def validate(
    model: Annotated[str, options.TRAINED],
    data: options.OptionalData = None,
    classes: options.Classes = None,
    target: options.Target = None,
    positive: options.Positive = None,
    group: options.Group = None,
    time: options.Time = None,
    report: options.Report = None,
    config: options.ConfigFile = None,
    settings: options.Settings = None,
    json: options.Json = False,
) -> None:
    """Judge a trained model on new rows with outcomes, beside its figures from training.

    It writes a report, and changes neither the registry nor the nightly history.

    \b
    Examples:
      calibrant validate swiss.csv --model heart
      calibrant validate swiss.csv --model heart/2 --set evaluation.subgroups=sex
      calibrant validate recent.csv --model booster.txt --target default
    """
    roles = {"target": target, "positive": positive, "group": group, "time": time}
    flags: dict[str, Any] = {f"data.{role}": value for role, value in roles.items()}
    flags |= {"data.path": data, "models": {"original": {"trained": model, "classes": classes}}}
    with working():
        from calibrant.fetching import open_trained
        from calibrant.publishing import publish_audit
        from calibrant.validation import validate_model
        from calibrant.workspace.folders import report_path

        configured = partial(options.config_from, config, settings, flags)
        options.check_report(report, configured())
        comparison, notes, chosen = validate_model(open_trained(model), configured)
        name = f"{chosen.experiment}-validation-{datetime.now():%Y%m%d-%H%M%S}"
        title = f"{model} on {Path(chosen.data.path or '').name}"
        summary = publish_audit(comparison, chosen, report or report_path(name), False, title)
    if json:
        show_json(summary.document())
        return
    show_comparison(summary, notes)
    again = {"model": model, "class": classes, **roles, "config": config, "set": settings}
    show_links(summary.links() | remedy(comparison, data, again))
