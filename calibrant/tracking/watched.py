"""What a night watches in MLflow: the champion, its challenger, rivals and history."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import chain

from mlflow.exceptions import MlflowException

from calibrant.config import Config
from calibrant.errors import InputError
from calibrant.models.model import CalibratedModel
from calibrant.monitoring.history.log import History
from calibrant.monitoring.history.state import State
from calibrant.monitoring.messages import record_failure
from calibrant.monitoring.migration import migrate
from calibrant.monitoring.watch import Version, Watch
from calibrant.tracking import registry
from calibrant.tracking.history import format_1_nights, histories_of, new_history, open_history
from calibrant.tracking.runs import KIND, PARENT, find_run, finished_runs, moment
from calibrant.tracking.store import Store

_POINTER = "calibrant.history."
COMPARISON = "calibrant.comparison"
"""The tag of a challenger's run that names the comparison that its champion came from."""


def history_key(reference: str) -> str:
    """Name a history: one for a name's champions, and one for each other URI."""
    reference = reference.removeprefix("models:/").removesuffix(f"@{registry.CHAMPION}")
    return hashlib.sha256(reference.encode()).hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class Owner:
    """What a history belongs to: a registered model, or else the run of a model."""

    store: Store
    reference: str
    name: str
    made: datetime
    history_run: str | None
    run_id: str | None = None
    """The run, where there is no registered model."""

    @classmethod
    def of(cls, store: Store, reference: str) -> "Owner":
        """Find the owner of whatever `--model` names."""
        if name := registry.name_in(reference):
            found = registry.registered(store, name)
            made = moment(found.creation_timestamp)
            return cls(store, reference, name, made, found.tags.get(_pointer(reference)))
        run = find_run(store, reference.split("/")[1]) if reference.startswith("runs:/") else None
        if run is None:
            raise InputError(
                f"Only a model in MLflow can be watched. {reference!r} is no name or run."
            )
        name = store.client.get_experiment(run.info.experiment_id).name
        history_run = run.data.tags.get(_pointer(reference))
        return cls(
            store, reference, name, moment(run.info.start_time), history_run, run.info.run_id
        )

    def point_at(self, history_run: str) -> None:
        """Let the history in that run be the one that counts."""
        client, tag = self.store.client, _pointer(self.reference)
        if self.run_id:
            client.set_tag(self.run_id, tag, history_run)
        else:
            client.set_registered_model_tag(self.name, tag, history_run)


def _pointer(reference: str) -> str:
    return _POINTER + history_key(reference)


def history_runs(store: Store, name: str) -> dict[str, str]:
    """Give the run of each history that a registered model points at, by the history's key."""
    tags = registry.registered(store, name).tags.items()
    return {tag.removeprefix(_POINTER): run for tag, run in tags if tag.startswith(_POINTER)}


def watched_states(store: Store, now: datetime) -> dict[str, State]:
    """Give the state of each registered model's history, by what `--model` calls that model."""
    found, pages = {}, [store.client.search_registered_models()]
    while pages[-1].token:
        pages.append(store.client.search_registered_models(page_token=pages[-1].token))
    for model in chain.from_iterable(pages):
        for tag in (tag for tag in model.tags if tag.startswith(_POINTER)):
            try:
                state = open_history(store, model.tags[tag]).state
            except (InputError, MlflowException) as error:  # One must not hide the others.
                record_failure(state := State(saves=1), model.name, str(error), now, 1)
            other = state.caller.reference or f"{model.name} ({tag})"
            found[model.name if tag == _pointer(model.name) else other] = state
    return found


@dataclass(frozen=True, eq=False)
class Watched:
    """A model to re-evaluate. Its alias is read once, here."""

    owner: Owner
    champion: Version
    experiment: str
    """The name of the experiment that gets its nights."""
    comparison: str | None
    """The run in which the champion, or the model that it was made from, was chosen."""

    def rivals(self) -> dict[str, Callable[[], CalibratedModel]]:
        """Give a way to load each candidate of the champion's comparison, while MLflow has it."""
        store = self.owner.store
        if (parent := find_run(store, self.comparison)) is None:
            return {}
        tags = {PARENT: parent.info.run_id, KIND: "candidate"}
        return {
            run.info.run_name: partial(registry.load, store, f"runs:/{run.info.run_id}/model")
            for run in finished_runs(store, [parent.info.experiment_id], tags)
        }


def find_watched(store: Store, reference: str) -> Watched:
    """Load the model that ``reference`` names now."""
    owner, run_id = Owner.of(store, reference), None
    if version := registry.find_version(store, reference):
        champion, run_id = _loaded(store, version), version.run_id
    else:
        champion = Version(str(owner.run_id), registry.load(store, reference), owner.made)
    run, experiment = find_run(store, run_id or owner.run_id), owner.name
    if run and store.client.get_experiment_by_name(owner.name) is None:  # It was renamed.
        experiment = store.client.get_experiment(run.info.experiment_id).name
    tags = run.data.tags if run else {}
    return Watched(owner, champion, experiment, tags.get(COMPARISON, tags.get(PARENT)))


def open_watch(watched: Watched, config: Config, restart: bool) -> Watch:
    """Open the model's history. The first night starts one, with any nights of format 1."""
    owner, store, key = watched.owner, watched.owner.store, history_key(watched.owner.reference)
    follows_alias = owner.run_id is None and key == history_key(owner.name)
    challenger, notes = _challenger(watched) if follows_alias else (None, [])
    now = datetime.now(UTC)

    def watch_of(history: History) -> Watch:
        return Watch(
            owner.name, watched.champion, challenger, history, config, now, follows_alias, notes
        )

    if owner.history_run and not restart:
        return watch_of(open_history(store, owner.history_run))
    with new_history(store, watched.experiment, owner.name) as (run_id, history):
        if (earlier := _erasures(owner)) is not None:
            history.state.salt, history.state.forgotten = earlier.salt, earlier.forgotten
        if restart:
            history.state.restarted = now
            notes.append("The history starts again tonight, so every row counts as new.")
        else:
            migrate(format_1_nights(store, key, owner.made), watch_of(history))
    owner.point_at(run_id)
    return watch_of(history)


def _erasures(owner: Owner) -> State | None:
    """Give the state of an earlier history that knows which ids were erased, if one is left."""
    states = [each.state for each in histories_of(owner.store, owner.name).values() if each]
    return max(states, key=lambda state: len(state.forgotten), default=None)


def _challenger(watched: Watched) -> tuple[Version | None, list[str]]:
    """Load the challenger, or say why it cannot be. Also record who the champion is."""
    store, name = watched.owner.store, watched.owner.name
    registry.notice_champion(store, name)
    number = registry.aliases(store, name).get(registry.CHALLENGER)
    if number in (None, watched.champion.number):
        return None, []
    try:
        return _loaded(store, registry.find_version(store, f"{name}/{number}")), []
    except InputError as error:
        return None, [f"Version {number}, the challenger, cannot be judged. {error}"]


def _loaded(store: Store, version: registry.ModelVersion) -> Version:
    model = registry.load(store, f"{version.name}/{version.version}")
    return Version(str(version.version), model, moment(version.creation_timestamp))
