"""The commands that judge probabilities and train nothing: `audit` and `validate`."""

from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from calibrant.cli import options
from calibrant.cli.jobs import show_findings, show_leaderboard
from calibrant.cli.terminal import show_json, show_links, working
from calibrant.cli.train import remedy
from calibrant.errors import InputError
from calibrant.formatting import joined


def audit(
    probability: Annotated[
        list[str], Option(metavar="COLUMN", help="A column of probabilities. Repeats.")
    ],
    data: options.OptionalData = None,
    target: options.Target = None,
    positive: options.Positive = None,
    id_: options.Id = None,
    group: options.Group = None,
    time: options.Time = None,
    horizon: options.Horizon = None,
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
    roles = {"target": target, "positive": positive, "id": id_}
    roles |= {"group": group, "time": time, "horizon": horizon}
    with working():
        from calibrant.data.reader import read_table
        from calibrant.evaluation.audit import audit_table

        given = options.data_flags(path=data, **roles)
        chosen = options.config_from(config, settings, {"name": name} | given)
        if chosen.data.target is None:
            raise InputError("Name the outcome with --target.")
        options.check_report(report, chosen)
        comparison, notes = audit_table(read_table(chosen.data, probability), probability, chosen)
        summary = comparison.summary()
        if report or log:
            from calibrant.tracking.publication import publish_audit

            title = f"an audit of {chosen.experiment}"
            summary = publish_audit(comparison, chosen, report, log, title)
    if json:
        show_json(summary.document())
        return
    show_leaderboard(summary)
    show_findings(summary, notes)
    columns = probability if len(summary.classes) > 2 else [summary.winner]
    others = [each for each in probability if each not in columns]
    flags: dict[str, Any] = {"probability": columns, **roles, "drop": others}
    flags |= {"name": name, "config": config, "set": settings}
    if links := summary.links() | remedy(comparison, data, flags):
        show_links(links)


def validate(
    model: Annotated[
        list[str],
        Option(
            "--model",
            metavar="MODEL",
            help="A registered name, an MLflow URI or a file. Repeats, to compare with the first.",
        ),
    ],
    data: options.OptionalData = None,
    classes: options.Classes = None,
    target: options.Target = None,
    positive: options.Positive = None,
    id_: options.Id = None,
    group: options.Group = None,
    time: options.Time = None,
    horizon: options.Horizon = None,
    report: options.Report = None,
    config: options.ConfigFile = None,
    settings: options.Settings = None,
    json: options.Json = False,
) -> None:
    """Judge trained models on new rows with outcomes, beside their figures from training.

    It writes a report, and changes neither the registry nor the nightly history.

    \b
    Examples:
      calibrant validate swiss.csv --model heart
      calibrant validate swiss.csv --model heart/2 --set evaluation.subgroups=sex
      calibrant validate recent.csv --model loans --model loans@challenger
      calibrant validate recent.csv --model booster.txt --target default
    """
    roles = {"target": target, "positive": positive, "id": id_}
    roles |= {"group": group, "time": time, "horizon": horizon}
    flags = options.data_flags(path=data, **roles)
    if len(set(model)) < len(model):
        raise InputError("The same --model is given twice. Name two, as in loans@challenger.")
    with working():
        from calibrant.own_models.validation import validate_model, validate_models
        from calibrant.reporting.text import describe_model
        from calibrant.tracking.model_sources import open_trained, pinned
        from calibrant.tracking.publication import publish_audit
        from calibrant.workspace.folders import report_path

        options.check_report(report, options.config_from(config, settings, flags))
        exact, models, record = {each: pinned(each) for each in model}, {}, {}
        for given, reference in exact.items():
            own = {"models": {"original": {"trained": reference, "classes": classes}}}
            trained = open_trained(reference)
            models[given] = trained, partial(options.config_from, config, settings, flags | own)
            record[given if model[1:] else "Model"] = describe_model(reference, trained)
        found = validate_models(models) if model[1:] else validate_model(*models[model[0]])
        comparison, notes, chosen = found
        command = ["validate", *(f"--model={each}" for each in exact.values())]
        command += [f"--class={each}" for each in classes or ()]
        comparison = replace(comparison, record=record | comparison.record, command=command)
        name = f"{chosen.experiment}-validation-{datetime.now():%Y%m%d-%H%M%S}"
        title = f"{joined([*exact.values()])} on {Path(chosen.data.path or '').name}"
        summary = publish_audit(comparison, chosen, report or report_path(name), False, title)
    if json:
        show_json(summary.document())
        return
    show_leaderboard(summary)
    show_findings(summary, notes)
    winner = exact[summary.winner if model[1:] else model[0]]
    again = {"model": winner, "class": classes, **roles, "config": config, "set": settings}
    show_links(summary.links() | remedy(comparison, data, again))
