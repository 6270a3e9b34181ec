"""This command trains, compares and registers models."""

import shlex
from typing import TYPE_CHECKING

from calibrant.cli import options
from calibrant.cli.jobs import calibrated, ready_to_calibrate, show_comparison
from calibrant.cli.terminal import show, show_json, show_links, working
from calibrant.workspace.addresses import mlflow_address, served_addresses
from calibrant.workspace.folders import DEFAULT_CONFIG

if TYPE_CHECKING:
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
    roles = {
        "path": data,
        "target": target,
        "positive": positive,
        "id": id_,
        "group": group,
        "time": time,
        "drop": drop,
    }
    with working():
        chosen = options.config_from(
            config, settings, {"name": name} | {f"data.{k}": v for k, v in roles.items()}
        )
        with ready_to_calibrate(chosen) as dataset:
            summary = calibrated(chosen, dataset)
    if json:
        show_json(summary.document())
    else:
        show_comparison(summary, dataset.notes)
        show_next_steps(summary)


def show_next_steps(summary: "RunSummary") -> None:
    """Say what was registered, where to look, and what to run next."""
    name, version = shlex.quote(summary.name), summary.model_version
    show(f"\n{summary.winner} is version {version} of {name}, the {summary.alias}.", "bold")
    links = summary.links()
    if not served_addresses() and summary.mlflow_url.startswith(mlflow_address()):
        links[""] = "(once `calibrant up` is running)"
    if summary.alias != "champion":
        links["Promote"] = f"calibrant promote {name} {version}"
    show_links(links | {"Score": f"calibrant predict NEW.csv --model {name} --output scores.csv"})
