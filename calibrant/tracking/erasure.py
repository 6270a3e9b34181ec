"""The erasure of a customer from a model's histories, and the places that it cannot reach."""

import re
from html import unescape
from pathlib import Path

from calibrant.config import Config
from calibrant.errors import InputError
from calibrant.models.contents import holdings
from calibrant.monitoring.history.storage import HistoryLost
from calibrant.results import Result
from calibrant.tracking import registry
from calibrant.tracking.history import erase_from_format_1, histories_of, open_history
from calibrant.tracking.nights import write_overview
from calibrant.tracking.runs import KIND, PARENT, find_run
from calibrant.tracking.store import Store
from calibrant.tracking.watched import find_watched, history_key, history_runs, open_watch
from calibrant.workspace.folders import locked, report_path

_COPIES = (
    "Backups, the output of `calibrant predict`, messages that were sent, and the .calibrant "
    "folder of any other machine that runs this model's nights."
)


class Erasure(Result):
    """What `calibrant forget` did."""

    name: str
    id: str
    erased: int
    """The rows, and the outcomes without a row, that the model's histories had of this id."""
    elsewhere: list[str]
    """The other places that may still hold them."""


def forget(store: Store, name: str, id: str) -> Erasure:
    """Erase an id from every history of a registered model, which will not take it in again."""
    if not (id := id.strip()):
        raise InputError("The id is blank.")
    registry.registered(store, name)
    erased, places = 0, []
    with locked(f"night-{history_key(name)}"):
        if history_key(name) not in history_runs(store, name):  # A history remembers the erasure.
            open_watch(find_watched(store, name), Config(), restart=False)
        current = history_runs(store, name)
        histories = histories_of(store, name)
        histories |= {run: open_history(store, run) for run in current.values()}
        for run, history in histories.items():
            try:
                if history is None:
                    raise HistoryLost("Its state is damaged.")
                count, sources = history.forget(id)
            except HistoryLost:
                places.append(f"The damaged history in the MLflow run {run}. Delete that run.")
                continue
            erased += count
            places += [f"Your own source of rows or outcomes: {each}." for each in sources]
            if history.state.has_nameless_rows:
                places.append(f"Rows that came without an id, in the MLflow run {run}.")
        for key in current:
            erase_from_format_1(store, key, id)
        states = [each.state for each in histories.values() if each]
        lacks_ids = all(each.has_nameless_rows or not each.rows for each in states)
        if not erased and lacks_ids and not find_watched(store, name).champion.model.schema.id:
            raise InputError(
                f"{name} has no id column, so {id!r} can be neither found in its history nor kept "
                "out. Train it with --id. The rows so far go only with the MLflow run "
                f"'{name} history': delete that, and run `mlflow gc`."
            )
    write_overview(store)
    places += [*_reports(id), *_versions(store, name), _COPIES]
    return Erasure(name=name, id=id, erased=erased, elsewhere=list(dict.fromkeys(places)))


def _reports(id: str) -> list[str]:
    word = re.compile(rf"(?<![\w.-]){re.escape(id)}(?![\w-]|\.\d)", re.IGNORECASE)
    pages = sorted(Path(report_path("status")).parent.glob("*.html"))
    named = [page for page in pages if word.search(_visible_text(page))]
    return [f"{page} names the id, as may its run in MLflow and in Prefect." for page in named]


def _visible_text(page: Path) -> str:
    markup = r"(?s)<(script|style|svg)\b.*?</\1>|<[^>]*>"
    return unescape(re.sub(markup, " ", page.read_text("utf-8", "replace")))


def _versions(store: Store, name: str) -> list[str]:
    """Name the versions that can hold single rows, and the runs that explained some."""
    found = []
    for version in store.client.search_model_versions(f"name = '{name}'"):
        label = f"Version {version.version}, and its copies and exports"
        try:
            model = registry.load(store, f"{name}/{version.version}")
        except InputError as error:
            found.append(f"{label}, which could not be looked into. {error}")
            continue
        if model.has_real_rows:
            found.append(f"{label}. An earlier release stored real rows in it.")
        elif held := holdings(model)[1:-1]:
            found.append(f"{label}. {' '.join(held)}")
        if (run := find_run(store, version.run_id)) and run.data.tags.get(KIND) == "candidate":
            found.append(
                f"The MLflow run {run.data.tags[PARENT]}, which made version {version.version}: "
                "the rows that it explained, its other candidates and the hashes of its rows."
            )
    return found
