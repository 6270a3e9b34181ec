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
from calibrant.reporting.nights import Summary
from calibrant.reporting.text import escaped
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


@dataclass(frozen=True, eq=False)
class _Found:
    name: str
    number: str
    model: CalibratedModel
    run_id: str
    made: int
    """When, in milliseconds."""


def find_watched(store: Store, reference: str, with_history: bool = True) -> Watched:
    champion, key = _find(store, reference), history_key(reference)
    nights = list(_read_nights(store, champion.name, key)) if with_history else []

    def version_of(found: _Found) -> Version:
        born = sum(len(added.outcomes) for started, added, _ in nights if started <= found.made)
        return Version(found.number, found.model, born)

    challenger = None
    if key == history_key(champion.name):
        number = registry.aliases(store, champion.name).get(registry.CHALLENGER)
        if number not in (None, champion.number):
            challenger = version_of(_find(store, f"{champion.name}/{number}"))
    tags = store.client.get_run(champion.run_id).data.tags
    return Watched(
        store,
        champion.name,
        key,
        version_of(champion),
        challenger,
        history=History().extended(*(added for _, added, _ in nights)),
        summaries=[summary for _, _, summary in nights],
        comparison=tags.get(_COMPARISON, tags.get(PARENT)),
    )


def _find(store: Store, reference: str) -> _Found:
    if version := registry.find_version(store, reference):
        model, number = registry.load_version(store, version), str(version.version)
        return _Found(version.name, number, model, version.run_id, version.creation_timestamp)
    if not reference.startswith("runs:/"):
        raise InputError(f"Only a model in MLflow can be watched. {reference!r} is no name or run.")
    model = registry.download(store, reference)
    run = store.client.get_run(reference.split("/")[1]).info
    name = store.client.get_experiment(run.experiment_id).name
    return _Found(name, run.run_id, model, run.run_id, run.start_time)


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
        origin = f"version {watched.champion.number}, made to {model.provenance.origin}"
        card = f"{model.name}: {origin}. {verdict}"
        child.log(tags={DESCRIPTION: escaped(card), _COMPARISON: watched.comparison})
        registry.log_model(child, model)
    return registry.register(watched.store, watched.name, child.id)
