"""Nights in MLflow. A night counts once its run has FINISHED, so a failed one leaves no trace.

Its run holds what it added to the history: ``history/rows.parquet``, ``history/outcomes.parquet``
and ``history/night.json``. These are a stored format.
"""

import hashlib
import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.entities import ViewType
from mlflow.exceptions import MlflowException
from pydantic import BaseModel

from calibrant.errors import InputError
from calibrant.models.model import CalibratedModel
from calibrant.monitoring.history import FORMAT, History, Progress, Version
from calibrant.monitoring.night import Night
from calibrant.reporting.text import Summary, escaped
from calibrant.tracking import registry
from calibrant.tracking.comparisons import save_view
from calibrant.tracking.runs import DESCRIPTION, KIND, PARENT, Run
from calibrant.tracking.store import Store

_WATCHED, _COMPARISON = "calibrant.watched", "calibrant.comparison"


class Record(BaseModel):
    format: int
    night: int
    progress: Progress
    summary: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Watched:
    """A model to re-evaluate, with its past. The aliases are read once, here."""

    store: Store
    name: str
    key: str
    """Names the history: one for a name's champions, and one for each other URI."""
    champion: Version
    challenger: Version | None
    history: History
    summaries: list[Summary]
    comparison: str | None
    """The run in which the champion, or the model that it was made from, was chosen."""

    @property
    def follows_champion(self) -> bool:
        return self.key == history_key(self.name)

    def rivals(self) -> dict[str, CalibratedModel]:
        if self.comparison is None:
            return {}
        experiment = self.store.client.get_run(self.comparison).info.experiment_id
        children = _finished(
            self.store,
            experiment,
            {PARENT: self.comparison, KIND: "candidate"},
            ViewType.ACTIVE_ONLY,
        )
        return {
            run.info.run_name: registry.download(self.store, f"runs:/{run.info.run_id}/model")
            for run in children
        }


def history_key(reference: str) -> str:
    reference = reference.removeprefix("models:/").removesuffix(f"@{registry.CHAMPION}")
    return hashlib.sha256(reference.encode()).hexdigest()[:16]


def find_watched(store: Store, reference: str, with_history: bool = True) -> Watched:
    version = registry.find_version(store, reference)
    if version is None and not reference.startswith("runs:/"):
        raise InputError(f"Only a model in MLflow can be watched. {reference!r} is no name or run.")
    model = (
        registry.load_version(store, version) if version else registry.download(store, reference)
    )
    run = store.client.get_run(version.run_id if version else reference.split("/")[1])
    name = version.name if version else store.client.get_experiment(run.info.experiment_id).name
    key = history_key(reference)
    nights = list(_read_nights(store, name, key)) if with_history else []

    def born(made: int) -> int:
        return sum(len(added.outcomes) for started, added, _ in nights if started <= made)

    challenger, standing = None, version and registry.aliases(store, name).get(registry.CHALLENGER)
    if version and key == history_key(name) and standing not in (None, str(version.version)):
        found = store.client.get_model_version(name, str(standing))
        loaded = registry.load_version(store, found)
        challenger = Version(str(standing), loaded, born(found.creation_timestamp))
    made = version.creation_timestamp if version else run.info.start_time
    return Watched(
        store,
        name,
        key,
        Version(str(version.version) if version else run.info.run_id, model, born(made)),
        challenger,
        History().extended(*(added for _, added, _ in nights)),
        [summary for _, _, summary in nights],
        run.data.tags.get(_COMPARISON, run.data.tags.get(PARENT)),
    )


def _finished(store: Store, experiment: str, tags: dict[str, str], view: int) -> Iterator[Any]:
    wanted = " and ".join(
        ["attributes.status = 'FINISHED'", *(f"tags.`{k}` = '{v}'" for k, v in tags.items())]
    )
    token = None
    while True:
        page = store.client.search_runs(
            [experiment], wanted, view, order_by=["start_time ASC"], page_token=token
        )
        yield from page
        if not (token := page.token):
            return


def _read_nights(store: Store, name: str, key: str) -> Iterator[tuple[int, History, Summary]]:
    """Deleted runs too, since later nights refer to their rows by position."""
    for number, run in enumerate(
        _finished(store, store.experiment(name), {_WATCHED: key}, ViewType.ALL), 1
    ):
        with tempfile.TemporaryDirectory() as folder:
            try:
                added, record = read_night(
                    Path(store.client.download_artifacts(run.info.run_id, "history", folder))
                )
            except InputError:
                raise
            except (MlflowException, OSError, ValueError) as error:
                raise InputError(
                    f"The history in run {run.info.run_id} is damaged: {error}. Restore it."
                ) from None
        if record.night != number:
            raise InputError(
                f"Night {number} of {name} is not in MLflow exactly once. Restore the store."
            )
        yield run.info.start_time, added, record.summary


def read_night(folder: Path) -> tuple[History, Record]:
    document = json.loads((folder / "night.json").read_bytes())
    if document["format"] > FORMAT:
        raise InputError(
            f"The history has format {document['format']}, too new for this Calibrant. Upgrade it."
        )
    record = Record.model_validate(document)
    rows, outcomes = (pd.read_parquet(folder / f"{part}.parquet") for part in ("rows", "outcomes"))
    return History(rows, outcomes, record.progress), record


def log_history(run: Run, watched: Watched, night: Night, summary: Summary) -> None:
    added = night.history.since(watched.history)
    record = Record(
        format=FORMAT, night=len(watched.summaries) + 1, progress=added.progress, summary=summary
    )
    run.log_files(
        {
            "history/rows.parquet": added.rows.to_parquet(index=False),
            "history/outcomes.parquet": added.outcomes.to_parquet(index=False),
            "history/night.json": record.model_dump_json(indent=1).encode(),
        }
    )
    run.log(tags={_WATCHED: watched.key})


def log_rivals(run: Run, night: Night) -> None:
    for rank, (name, assessment) in enumerate(night.rivals.items(), 1):
        with run.child(name, "rescored") as child:
            child.log(
                {"rank": rank} | assessment.metrics(), tags={"calibrated": assessment.calibrated}
            )
    if night.rivals:
        save_view(run)


def log_challenger(run: Run, watched: Watched, model: CalibratedModel, verdict: str) -> str:
    """Register a challenger that was built tonight, and give its version."""
    with run.child(model.name, "challenger") as child:
        origin = f"version {watched.champion.number}, made to {model.provenance['origin']}"
        card = f"{model.name}: {origin}. {verdict}"
        child.log(tags={DESCRIPTION: escaped(card), _COMPARISON: watched.comparison})
        registry.log_model(child, model)
    return registry.register(watched.store, watched.name, child.id)
