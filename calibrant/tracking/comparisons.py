"""A comparison in MLflow: a parent run, a child for each candidate, and a view that ranks them."""

import json
import re
from collections.abc import Mapping
from typing import Any

from mlflow.entities import Dataset as DatasetEntity
from mlflow.entities import DatasetInput, InputTag

from calibrant.config import Config, config_text
from calibrant.data.dataset import Dataset
from calibrant.evaluation.candidates import Candidate, Contender, metrics_of
from calibrant.evaluation.comparison import Comparison
from calibrant.reporting.style import colours_of
from calibrant.reporting.text import Summary, comparison_markdown, model_card
from calibrant.tracking.registry import log_model
from calibrant.tracking.runs import DESCRIPTION, PARENT, Run

# The UI pins these two, and on a first visit gives a quarter of the window to a side panel.
_PINNED = {"attributes.`Run Name`": 170, "runDateAndNestInfo": 45}
# With their widths. The three to choose by come first, so that a small window shows them.
_COLUMNS = {
    "metrics.`calibration_error`": 135,
    "metrics.`brier_discrimination`": 150,
    "metrics.`brier`": 90,
    "metrics.`roc_auc`": 90,
    "metrics.`rank`": 90,
    "tags.`calibrated`": 100,
}


def log_settings(run: Run, config: Config) -> None:
    settings = _flattened(config.model_dump(mode="json"))
    run.log(params={re.sub(r"[^\w.-]", "_", key): value for key, value in settings.items()})
    run.log_files({"config.yaml": config_text(config, with_defaults=True).encode()})


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        # The keys of data.kinds are the user's column names, which MLflow would refuse.
        nested = isinstance(value, dict) and value and key != "kinds"
        flat |= _flattened(value, f"{prefix}{key}.") if nested else {prefix + key: value}
    return flat


def log_dataset(run: Run, dataset: Dataset, config: Config) -> None:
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
    with parent.child(contender.name, "candidate") as run:
        tags: dict[str, Any] = {
            "calibrated": contender.assessment.calibrated,
            "winner": contender is comparison.winner,
            "mlflow.runColor": colours_of(each.name for each in comparison.ranked)[contender.name],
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
            log_model(run, contender.model)
        run.log(
            {"rank": comparison.ranked.index(contender) + 1} | metrics_of(contender), params, tags
        )
        run.log_files(files)
    return run


def log_verdict(run: Run, summary: Summary, children: Mapping[str, Run]) -> Summary:
    """Describe the parent run, and give the summary with what MLflow adds to it."""
    link = save_view(run)
    description = comparison_markdown(summary, link[link.index("#") :])  # On any host and port.
    run.log(
        tags={"winner": summary["winner"], "reason": summary["reason"], DESCRIPTION: description}
    )
    candidates = [each | {"run_id": children[each["name"]].id} for each in summary["candidates"]]
    return summary | {"run_id": run.id, "mlflow_url": link, "candidates": candidates}


def save_view(parent: Run) -> str:
    """A link to the run's children, best first. Without a saved view, the UI hides all metrics."""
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
