"""Saved views and a description, which lead a visitor of MLflow's UI to the results.

By itself the UI opens on an empty page for language models, and then on runs without metrics.
"""

import json
import re
import time
from collections.abc import Mapping

from calibrant.tracking.runs import DESCRIPTION, KIND, PARENT, Run

# The UI pins these two, and on a first visit gives a quarter of the window to a side panel.
_PINNED = {"attributes.`Run Name`": 170, "runDateAndNestInfo": 45}
# With their widths. Those to choose by come first, so that a small window shows them.
_METRICS = {
    "metrics.`brier`": 90,
    "metrics.`calibration_error`": 135,
    "metrics.`observed_expected`": 150,
    "metrics.`roc_auc`": 90,
}


def save_ranking(parent: Run, name: str, key: str) -> str:
    """Save a view of a run's children, best first, and give its link. It replaces that key's."""
    search = {
        "searchFilter": f"tags.`{PARENT}` = '{parent.id}'",
        "orderByKey": "metrics.`rank`",
        "orderByAsc": True,
    }
    columns = {"tags.`verdict`": 115} | _METRICS | {"metrics.`rank`": 90}
    return _save_view(parent, name, key, search, _PINNED, columns)


def save_nights(night: Run) -> str:
    """Save a view of the experiment's nights, newest first, and give its link."""
    search = {"searchFilter": f"tags.`{KIND}` = 'night'"}
    pinned = _PINNED | {"attributes.`Run Name`": 300}
    return _save_view(night, "Nights", "nights", search, pinned, {"metrics.`rows`": 90} | _METRICS)


def _save_view(
    run: Run,
    name: str,
    key: str,
    search: Mapping[str, object],
    pinned: dict[str, int],
    columns: dict[str, int],
) -> str:
    widths = pinned | columns
    layout = {"selectedColumns": [*columns], "columnOrder": [*widths], "columnWidths": widths}
    state = json.dumps({**search, **layout})
    view = {"name": name, "createdAt": int(time.time() * 1000), "state": state}
    run.store.client.set_experiment_tag(
        run.experiment, f"mlflow.sharedViewState.{key}", json.dumps(view)
    )
    return f"{run.page()}&viewStateShareKey={key}"


def describe_latest(run: Run, kind: str, text: str, first: bool = False) -> None:
    """Rewrite the line on the latest run of a kind in the experiment's description, and no more.

    The UI shows only the ``first`` line unfolded.
    """
    client, opening = run.store.client, f"Latest {kind}: "
    before = client.get_experiment(run.experiment).tags.get(DESCRIPTION, "")
    line = opening + text
    after, found = re.subn(
        rf"(?m)^{opening}.*viewStateShareKey.*$", lambda _: line * (not first), before
    )
    parts = [line, after] if first else [after, line * (not found)]
    described = "\n\n".join(filter(None, map(str.strip, parts)))
    client.set_experiment_tag(run.experiment, DESCRIPTION, described)


def on_any_host(link: str) -> str:
    """Shorten a link for use within the UI, whose host and port may change."""
    return link[link.index("#") :]
