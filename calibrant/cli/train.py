"""The commands that train and register a model: `run`, `recalibrate` and `demo`."""

import shlex
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from calibrant.cli import options
from calibrant.cli.jobs import calibrated, ready_to_calibrate, show_findings
from calibrant.cli.terminal import show, show_json, show_links, show_list, working
from calibrant.errors import InputError
from calibrant.workspace.addresses import mlflow_address, served_addresses
from calibrant.workspace.folders import DEFAULT_CONFIG, state_folder

if TYPE_CHECKING:
    from calibrant.evaluation.candidates import Contender
    from calibrant.evaluation.comparison import Comparison
    from calibrant.evaluation.summary import RunSummary


def run(
    data: options.OptionalData = None,
    config: options.ConfigFile = None,
    target: options.Target = None,
    positive: options.Positive = None,
    name: options.Name = None,
    id_: options.Id = None,
    group: options.Group = None,
    time: options.Time = None,
    horizon: options.Horizon = None,
    drop: options.Drop = None,
    settings: options.Settings = None,
    json: options.Json = False,
) -> None:
    """Find and register the best-calibrated model for a table.

    With neither DATA nor --config, it reads calibrant.yaml.

    \b
    Examples:
      calibrant run loans.csv --target default
      calibrant run visits.xlsx --target died --group patient --drop discharged
      calibrant run --config loans.yaml --set models.forest.n_estimators=500
    """
    if data is None and config is None and DEFAULT_CONFIG.exists():
        config = DEFAULT_CONFIG
    flags = options.data_flags(path=data, target=target, positive=positive, id=id_)
    flags |= options.data_flags(group=group, time=time, horizon=horizon, drop=drop)
    with working():
        chosen = options.config_from(config, settings, flags | {"name": name})
        with ready_to_calibrate(chosen) as setup:
            summary = calibrated(setup, json)
    if json:
        show_json(summary.document())
    else:
        show_findings(summary, setup.sample.notes)
        show_next_steps(summary)


def show_next_steps(summary: "RunSummary") -> None:
    """Say what was registered, where to look, and what to run next."""
    from calibrant.reporting.text import describe_challenge

    name, version = shlex.quote(summary.name), summary.model_version
    links, model = summary.links(), name if summary.alias else f"{name}/{version}"
    standing = f"the {summary.alias}"
    if summary.alias is None:
        standing = f"but neither champion nor challenger, since {summary.objection}"
    show(f"\n{summary.winner} is version {version} of {name}, {standing}.", "bold")
    if not served_addresses() and summary.mlflow_url.startswith(mlflow_address()):
        links[""] = "(once `calibrant up` is running)"
    if duel := summary.champion:
        show(f"{describe_challenge(duel)}\n")
    promote = f"calibrant promote {name} {version}"
    if summary.alias is None or (duel and duel.better == duel.old):
        links["Promote anyway"] = promote
    elif summary.alias != "champion":
        if duel and not duel.better:
            both = f"--model {name} --model {name}/{version}"
            links["Compare"] = f"calibrant validate NEW.csv {both}"
        links["Promote"] = promote
    show_links(links | {"Score": f"calibrant predict NEW.csv --model {model} --output scores.csv"})


def recalibrate(
    data: options.OptionalData = None,
    model: Annotated[str | None, options.TRAINED] = None,
    probability: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A column of logged probabilities. Repeats, once a class."),
    ] = None,
    classes: options.Classes = None,
    target: options.Target = None,
    positive: options.Positive = None,
    name: options.Name = None,
    id_: options.Id = None,
    group: options.Group = None,
    time: options.Time = None,
    horizon: options.Horizon = None,
    drop: options.Drop = None,
    config: options.ConfigFile = None,
    settings: options.Settings = None,
    json: options.Json = False,
) -> None:
    """Calibrate a model that you already have, or its logged scores, and register the result.

    The model must not have seen these rows. Loading its file can run code, so it must be trusted.

    \b
    Examples:
      calibrant recalibrate scored.csv --probability p_prod --target default --name prod
      calibrant recalibrate swiss.csv --model heart --name heart-swiss
      calibrant recalibrate recent.csv --model booster.txt --target default
    """
    if bool(model) == bool(probability):
        raise InputError("Give either --model or --probability.")
    own = {"trained": model} if model else {"scores": probability}
    flags = options.data_flags(path=data, target=target, positive=positive, id=id_)
    flags |= options.data_flags(group=group, time=time, horizon=horizon, drop=drop)
    flags |= {
        "name": name,
        "models": {"original" if model else "logged": own | {"classes": classes}},
    }
    with working():
        from calibrant.own_models.recalibration import recalibration
        from calibrant.tracking.model_sources import open_trained

        trained = open_trained(model) if model else None
        chosen, dataset = recalibration(
            trained, partial(options.config_from, config, settings, flags)
        )
        with ready_to_calibrate(chosen, dataset) as setup:
            summary = calibrated(setup, json)
    if json:
        show_json(summary.document())
    else:
        show_findings(summary, setup.sample.notes)
        show_next_steps(summary)


def remedy(
    comparison: "Comparison[Contender]", data: str | None, flags: dict[str, Any]
) -> dict[str, str]:
    """Give the command that recalibrates, under its label, if the winner is shown to need it."""
    if comparison.winner.assessment.passes:
        return {}
    words = ["calibrant", "recalibrate", *filter(None, [data])]
    for flag, given in flags.items():
        for value in given if isinstance(given, list) else filter(None, [given]):
            words += [f"--{flag}", str(value)]
    return {"Recalibrate": shlex.join(words)}


def demo(settings: options.Settings = None, json: options.Json = False) -> None:
    """Run the whole job on 4,454 real loans, and two simulated nights.

    \b
    Example:
      calibrant demo
    """
    with working() as progress:
        from calibrant.config import make_config, parse_settings
        from calibrant.demo import NIGHT_ROWS, SETTINGS, simulated_nights

        config = make_config(None, SETTINGS | parse_settings(settings or []))
        with ready_to_calibrate(config, is_demo=True) as setup:
            summary = calibrated(setup, json)
            progress.info("Simulating two nights")
            from calibrant.flows.reevaluation import replay
            from calibrant.tracking.model_sources import open_model

            path = state_folder("demo") / "simulated-nights.csv"
            winner = f"{summary.name}/{summary.model_version}"
            simulated_nights(open_model(winner)).to_csv(path, index=False)
            watch = {"monitor.path": str(path), "monitor.model": winner}
            nights = replay(make_config(config, watch), NIGHT_ROWS)
    if json:
        show_json(summary.document() | {"simulated_nights": nights})
        return
    from calibrant.monitoring.summary import LoggedNight

    show_findings(summary, setup.sample.notes)
    show("\nTwo simulated nights", "bold")
    titles = ("A quiet night", "Lower incomes and more bad loans")
    for title, night in zip(titles, LoggedNight.model_validate(nights).batches or (), strict=True):
        show(f"{title}: {night.status}")
        show_list([*night.alerts.values(), *night.advice], "  -")
    show_links({"Their report": nights["report"]})
    show_next_steps(summary)
