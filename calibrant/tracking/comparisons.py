"""A comparison in MLflow: a parent run, with a child for each candidate."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from mlflow.entities import Dataset as DatasetEntity
from mlflow.entities import DatasetInput, InputTag

from calibrant.config import Config, config_text
from calibrant.data.dataset import Dataset
from calibrant.evaluation.candidates import Candidate, Contender
from calibrant.evaluation.comparison import Comparison
from calibrant.evaluation.summary import LoggedSummary, Summary
from calibrant.reporting.style import colours_of
from calibrant.reporting.text import comparison_markdown, escaped, model_card
from calibrant.tracking.mlflow_models import log_model
from calibrant.tracking.runs import DESCRIPTION, KIND, Run, open_run
from calibrant.tracking.store import open_store
from calibrant.tracking.views import describe_latest, on_any_host, save_ranking

# The keys of these settings are the user's columns or classes, which MLflow could refuse.
_KEYED_BY_USERS = ("kinds", "mutable", "reason_codes", "monotone", "base_rate", "class_weight")


@contextmanager
def comparison_run(config: Config, kind: str) -> Iterator[Run]:
    """Open the parent run of a comparison or an audit, with its settings."""
    with open_run(open_store(), config.experiment, kind) as run:
        settings = _flattened(config.model_dump(mode="json"))
        run.log(params={re.sub(r"[^\w.-]", "_", key): value for key, value in settings.items()})
        run.log_files({"config.yaml": config_text(config, with_defaults=True).encode()})
        yield run


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        nested = isinstance(value, dict) and value and key not in _KEYED_BY_USERS
        flat |= _flattened(value, f"{prefix}{key}.") if nested else {prefix + key: value}
    return flat


def log_dataset(run: Run, dataset: Dataset, config: Config) -> None:
    """Log the table's name, digest and size as the run's input."""
    shape = {"rows": len(dataset), "features": len(dataset.schema.columns)}
    source = json.dumps({"uri": config.data.path})
    entity = DatasetEntity(
        dataset.origin, dataset.digest, "local", source, profile=json.dumps(shape)
    )
    run.store.client.log_inputs(
        run.id, [DatasetInput(entity, [InputTag("mlflow.data.context", "training")])]
    )
    run.log(params={"data_digest": dataset.digest} | shape)


def log_contender(
    parent: Run, contender: Contender, comparison: Comparison[Contender], files: Mapping[str, bytes]
) -> Run:
    """Log a contender as a child run, with its model if it has one."""
    with parent.child(contender.name, "candidate") as run:
        tags: dict[str, Any] = {
            "verdict": contender.assessment.verdict,
            "winner": contender is comparison.winner,
            "mlflow.runColor": colours_of(each.base for each in comparison.ranked)[contender.base],
            "tied": contender.name in comparison.tied,
        }
        params = {}
        if isinstance(contender, Candidate):
            provenance = contender.model.provenance
            params = {
                "model": contender.base,
                "calibrator": contender.method,
                "data_digest": provenance.data_digest,
            }
            params = provenance.hyperparameters | params
            tags[DESCRIPTION] = model_card(contender)
            run = log_model(run, contender.model, params)
        run.log(
            {"rank": comparison.ranked.index(contender) + 1} | contender.metrics(), params, tags
        )
        run.log_files(files)
    return run


def log_summary(run: Run, summary: Summary, children: Mapping[str, str]) -> LoggedSummary:
    """Show the winner on the parent run and the experiment. ``children`` holds the runs' ids."""
    winner, started = summary.candidates[0], run.store.client.get_run(run.id)
    kind = started.data.tags[KIND]
    when = f"{datetime.fromtimestamp(started.info.start_time / 1000):%Y-%m-%d %H:%M}"
    result = f"{winner.name} wins" if kind == "comparison" else f"{kind} of {winner.name}"
    link = save_ranking(run, f"{when} {result}", run.id)
    ranking, report = on_any_host(link), on_any_host(run.report_link)
    tags = {
        "mlflow.runName": f"{result} {when}",
        "winner": winner.name,
        "verdict": winner.verdict,
        "reason": summary.reason,
        DESCRIPTION: comparison_markdown(summary, ranking, report),
    }
    run.log(winner.metrics | {"rank": None}, tags=tags)  # A search by rank finds only candidates.
    links = f"[Candidates, best first]({ranking}) · [Report]({report})"
    describe_latest(run, kind, f"{escaped(result)} ({winner.verdict}). {links} · {when}")
    candidates = [
        each.model_copy(update={"run_id": children[each.name]}) for each in summary.candidates
    ]
    return LoggedSummary(
        **dict(summary) | {"candidates": candidates}, run_id=run.id, mlflow_url=link
    )
