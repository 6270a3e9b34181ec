"""This command judges probabilities that any model has given."""

from typing import Annotated, Any

from typer import Option

from calibrant.cli import options
from calibrant.cli.jobs import show_comparison
from calibrant.cli.recalibrate import remedy
from calibrant.cli.terminal import show_json, show_links, working
from calibrant.errors import InputError


def audit(
    probability: Annotated[
        list[str], Option(metavar="COLUMN", help="A column of probabilities. Repeats.")
    ],
    data: options.OptionalData = None,
    target: options.Target = None,
    positive: options.Positive = None,
    group: options.Group = None,
    time: options.Time = None,
    report: options.Report = None,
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
        options.check_report(report, chosen)
        comparison, notes = audit_table(read_table(chosen.data, probability), probability, chosen)
        summary = comparison.summary()
        if report or log:
            from calibrant.publishing import publish_audit

            title = f"an audit of {chosen.experiment}"
            summary = publish_audit(comparison, chosen, report, log, title)
    if json:
        show_json(summary.document())
        return
    show_comparison(summary, notes)
    columns = probability if len(summary.classes) > 2 else [summary.winner]
    others = [each for each in probability if each not in columns]
    flags: dict[str, Any] = {"probability": columns, "target": target, "positive": positive}
    flags |= {"group": group, "time": time, "drop": others, "name": name}
    flags |= {"config": config, "set": settings}
    if links := summary.links() | remedy(comparison, data, flags):
        show_links(links)
