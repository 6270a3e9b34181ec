"""This command mends the probabilities of a model that exists."""

import shlex
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from calibrant.cli import options
from calibrant.cli.jobs import calibrated, ready_to_calibrate, show_comparison
from calibrant.cli.run import show_next_steps
from calibrant.cli.terminal import show_json, working
from calibrant.errors import InputError

if TYPE_CHECKING:
    from calibrant.evaluation.candidates import Contender
    from calibrant.evaluation.comparison import Comparison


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
    roles = {"path": data, "target": target, "positive": positive, "id": id_}
    roles |= {"group": group, "time": time, "drop": drop}
    flags: dict[str, Any] = {f"data.{role}": value for role, value in roles.items()}
    flags |= {
        "name": name,
        "models": {"original" if model else "logged": own | {"classes": classes}},
    }
    with working():
        from calibrant.fetching import open_trained
        from calibrant.recalibration import recalibration

        trained = open_trained(model) if model else None
        chosen, dataset = recalibration(
            trained, partial(options.config_from, config, settings, flags)
        )
        with ready_to_calibrate(chosen, dataset) as dataset:
            summary = calibrated(chosen, dataset)
    if json:
        show_json(summary.document())
    else:
        show_comparison(summary, dataset.notes)
        show_next_steps(summary)


def remedy(
    comparison: "Comparison[Contender]", data: str | None, flags: dict[str, Any]
) -> dict[str, str]:
    """Give the command that recalibrates, under its label, if the winner is shown to need it."""
    if comparison.winner.assessment.calibrated:
        return {}
    words = ["calibrant", "recalibrate", *filter(None, [data])]
    for flag, given in flags.items():
        for value in given if isinstance(given, list) else filter(None, [given]):
            words += [f"--{flag}", str(value)]
    return {"Recalibrate": shlex.join(words)}
