"""A comparison in MLflow: a parent run, a child for each candidate, and a view that ranks them."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from mlflow.entities import Dataset as DatasetEntity
from mlflow.entities import DatasetInput, InputTag

from calibrant.config import Config, config_text
from calibrant.data.dataset import Dataset
from calibrant.evaluation.candidates import Candidate, Contender
from calibrant.evaluation.comparison import Comparison
from calibrant.evaluation.summary import LoggedSummary, Summary
from calibrant.reporting.style import colours_of
from calibrant.reporting.text import comparison_markdown, model_card
from calibrant.tracking.logged_models import log_model
from calibrant.tracking.runs import DESCRIPTION, PARENT, Run, open_run
from calibrant.tracking.store import open_store

# The UI pins these two, and on a first visit gives a quarter of the window to a side panel.
_PINNED = {"attributes.`Run Name`": 170, "runDateAndNestInfo": 45}
# With their widths. The three to choose by come first, so that a small window shows them.
_COLUMNS = {
    "metrics.`brier`": 90,
    "metrics.`calibration_error`": 135,
    "metrics.`observed_expected`": 150,
    "metrics.`roc_auc`": 90,
    "metrics.`rank`": 90,
    "tags.`verdict`": 120,
}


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
        # The keys of these are the user's column names, which MLflow would refuse.
        nested = (
            isinstance(value, dict) and value and key not in ("kinds", "mutable", "reason_codes")
        )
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
            "calibrated": contender.assessment.calibrated,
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
    """Describe the parent run. ``children`` gives the id of each contender's run."""
    link = save_view(run)
    description = comparison_markdown(summary, link[link.index("#") :])  # On any host and port.
    run.log(tags={"winner": summary.winner, "reason": summary.reason, DESCRIPTION: description})
    candidates = [
        each.model_copy(update={"run_id": children[each.name]}) for each in summary.candidates
    ]
    return LoggedSummary(
        **dict(summary) | {"candidates": candidates}, run_id=run.id, mlflow_url=link
    )


def save_view(parent: Run) -> str:
    """Give a link to the run's children, best first. Without a saved view, the UI hides metrics."""
    view = {
        "searchFilter": f"tags.`{PARENT}` = '{parent.id}'",
        "orderByKey": "metrics.`rank`",
        "orderByAsc": True,
        "selectedColumns": list(_COLUMNS),
        "columnOrder": [*_PINNED, *_COLUMNS],
        "columnWidths": _PINNED | _COLUMNS,
    }
    parent.store.client.set_experiment_tag(
        parent.experiment, f"mlflow.sharedViewState.{parent.id}", json.dumps(view)
    )
    return f"{parent.page()}&viewStateShareKey={parent.id}"
