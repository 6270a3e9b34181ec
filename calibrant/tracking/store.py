"""Opening the MLflow store: ``./mlruns``, unless ``MLFLOW_TRACKING_URI`` names another."""

import os
import re
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from calibrant.errors import InputError
from calibrant.workspace.addresses import mlflow_address
from calibrant.workspace.disk import replacing

# MLflow stores the absolute address of artifacts in these places.
_ADDRESSES = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


@dataclass(frozen=True, eq=False)
class Store:
    uri: str
    client: MlflowClient
    artifacts: Path | None
    """The folder of artifacts, unless a server decides where they go."""

    @property
    def is_remote(self) -> bool:
        return self.uri.startswith(("http://", "https://"))

    @property
    def address(self) -> str:
        """Of the UI."""
        return _without_login(self.uri).rstrip("/") if self.is_remote else mlflow_address()

    def experiment(self, name: str) -> str:
        """The id of the experiment, which is made or restored if need be."""
        if self.client.get_experiment_by_name(name) is None:
            location = (self.artifacts / name).as_uri() if self.artifacts else None
            try:
                self.client.create_experiment(
                    name, location, {"mlflow.experimentKind": "custom_model_development"}
                )
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":  # Another run was quicker.
                    raise
        found = self.client.get_experiment_by_name(name)
        assert found is not None
        if found.lifecycle_stage != "active":
            self.client.restore_experiment(found.experiment_id)
        return found.experiment_id


def open_store(create: bool = True) -> Store:
    if uri := os.environ.get("MLFLOW_TRACKING_URI"):
        own = (
            uri.startswith("sqlite:///")
            and Path(uri.removeprefix("sqlite:///")).resolve() == _database().resolve()
        )
        if not own:
            return _given_store(uri)
    database = _database()
    if not create and not database.exists():
        raise InputError(
            f"There is no MLflow store in {Path.cwd()}. Go to the folder where you ran "
            "`calibrant run`, or set MLFLOW_TRACKING_URI."
        )
    database.parent.mkdir(exist_ok=True)
    # Making the database takes seconds, and fails in all but one of the processes that try at once.
    with FileLock(database.with_name(".lock")):
        if not database.exists():
            _create(database)
        _follow_move(database)
    uri = _uri_of(database)
    return Store(uri, MlflowClient(uri, uri), database.with_name("artifacts"))


def _database() -> Path:
    return Path.cwd() / "mlruns" / "mlflow.db"


def _uri_of(database: Path) -> str:
    return (
        f"sqlite:///{quote(database.as_posix(), safe='/: ')}"
        if re.search("[?%#]", str(database))
        else f"sqlite:///{database.as_posix()}"
    )


def _without_login(uri: str) -> str:
    return re.sub(r"://[^/]*@", "://", uri)


def _given_store(uri: str) -> Store:
    try:
        client = MlflowClient(uri, uri)
        client.search_experiments(max_results=1)
    except Exception as error:  # Each kind of store fails in a way of its own.
        cause = (
            "nothing answers there"
            if "Max retries" in str(error)
            else str(error).replace(uri, "it").splitlines()[0][:200]
        )
        raise InputError(
            f"The MLflow store at {_without_login(uri)} cannot be used: {cause}. "
            "Start it, or unset MLFLOW_TRACKING_URI to use ./mlruns."
        ) from None
    return Store(uri, client, None)


def _create(database: Path) -> None:
    """Make the database under another name, since one that was cut short cannot be opened again."""
    from sqlalchemy import Engine, event

    engines: set[Engine] = set()

    def hurry(connection: Any) -> None:
        """Leave out the hundreds of syncs, which a draft does not need."""
        if Path(connection.engine.url.database or "").name == draft.name:
            connection.connection.execute("PRAGMA synchronous = OFF")
            engines.add(connection.engine)

    with replacing(database) as draft:
        event.listen(Engine, "engine_connect", hurry)
        try:
            MlflowClient(_uri_of(draft), _uri_of(draft))
        finally:
            event.remove(Engine, "engine_connect", hurry)
            for engine in engines:
                engine.dispose()


def _follow_move(database: Path) -> None:
    """Point the store at its own artifacts, if its folder has been moved or copied."""
    record, here = database.with_name("location"), database.parent.as_uri() + "/"
    before = record.read_text() if record.exists() else here
    if before != here:
        with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
            for table, column in _ADDRESSES:
                connection.execute(
                    f"UPDATE {table} SET {column} = :here || substr({column}, length(:before) + 1) "
                    f"WHERE instr({column}, :before || 'artifacts/') = 1",
                    {"before": before, "here": here},
                )
    if before != here or not record.exists():
        with replacing(record) as draft:
            draft.write_text(here)
