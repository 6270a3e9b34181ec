"""The MLflow store: ``./mlruns``, unless MLflow's variables name another."""

import os
import re
import shlex
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.version import VERSION
from requests import RequestException

from calibrant.errors import InputError, without_logins
from calibrant.workspace.addresses import mlflow_address
from calibrant.workspace.folders import replacing

# MLflow stores the absolute address of artifacts in these places.
_ADDRESSES = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)
_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
_ARTIFACT_PACKAGES = {
    "botocore": "boto3",
    "google": "google-cloud-storage",
    "azure": "azure-storage-blob",
}


@dataclass(frozen=True, eq=False)
class Store:
    """A store, with runs at one URI, and registered models at the same or another."""

    uri: str
    registry_uri: str
    client: MlflowClient
    artifacts: Path | None
    """The folder of artifacts, unless a server decides where they go."""

    @property
    def is_remote(self) -> bool:
        """Tell whether a tracking server holds the runs."""
        return self.uri.startswith(("http://", "https://"))

    @property
    def address(self) -> str:
        """Give the address of the UI."""
        return without_logins(self.uri).rstrip("/") if self.is_remote else mlflow_address()

    def experiment(self, name: str) -> str:
        """Give the id of an experiment, which is made or restored if need be."""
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
    """Open the store. Unless told to ``create`` one, refuse a folder that has none."""
    uri, registry = os.environ.get("MLFLOW_TRACKING_URI"), os.environ.get("MLFLOW_REGISTRY_URI")
    database = _database()
    if uri and not (
        uri.startswith("sqlite:///") and Path(uri.split(":///")[1]).resolve() == database.resolve()
    ):
        return _connect(uri, registry, None)
    if not create and not database.exists():
        if registry:
            return _connect(registry, registry, None)
        raise InputError(
            f"There is no MLflow store in {Path.cwd()}. Go to the folder where you ran "
            "`calibrant run`, or set MLFLOW_TRACKING_URI."
        )
    database.parent.mkdir(exist_ok=True)
    connect = partial(_connect, _uri_of(database), registry, database.with_name("artifacts"))
    if not create and not os.access(database.parent, os.W_OK):
        return connect()
    # Making the database takes seconds, and fails in all but one of the processes that try at once.
    with FileLock(database.with_name(".lock")):
        if not database.exists():
            _create(database)
        store = connect()
        _follow_move(database)
    return store


def _database() -> Path:
    return Path.cwd() / "mlruns" / "mlflow.db"


def _uri_of(database: Path) -> str:
    return (
        f"sqlite:///{quote(database.as_posix(), safe='/: ')}"
        if re.search("[?%#]", str(database))
        else f"sqlite:///{database.as_posix()}"
    )


def _connect(uri: str, registry: str | None, artifacts: Path | None) -> Store:
    """Make a client, and find out now whether it can be used."""
    remedy = "Mend it, or unset MLFLOW_TRACKING_URI to use ./mlruns."
    with _reaching(uri, "Restore it from a backup." if artifacts else remedy):
        client = MlflowClient(uri, registry or uri)
        client.search_experiments(max_results=1)
    if registry:
        with _reaching(registry, "Mend it, or unset MLFLOW_REGISTRY_URI."):
            client.search_registered_models(max_results=1)
    return Store(uri, registry or uri, client, artifacts)


@contextmanager
def _reaching(uri: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each kind of store fails in a way of its own.
        cause = str(error).replace(uri, "it").partition("\n")[0][:200].rstrip(".")
        if isinstance(error.__context__, RequestException):
            cause = "nothing answers there"
        elif _is_of_another_version(error, uri):
            cause = f"another MLflow than {VERSION} made it"
            remedy = (
                "If that was newer, upgrade MLflow. If it was older, back the store up and run "
                f"`mlflow db upgrade {shlex.quote(uri)}`."
            )
        elif getattr(error, "error_code", "") in ("UNAUTHENTICATED", "PERMISSION_DENIED"):
            cause, remedy = (
                "it wants another login",
                "Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD.",
            )
        message = f"The MLflow store at {uri} cannot be used: {cause}. {remedy}"
        raise InputError(without_logins(message)) from None


def _is_of_another_version(error: Exception, uri: str) -> bool:
    """Tell whether a database answered, and MLflow or its migrations then refused its tables."""
    by_mlflow = type(error) is MlflowException and error.__context__ is None
    is_database = uri.partition(":")[0].partition("+")[0] in _DATABASES
    return is_database and (by_mlflow or type(error).__module__.startswith("alembic."))


def _create(database: Path) -> None:
    """Make the database under another name, since one that was cut short cannot be opened again."""
    with replacing(database) as draft:
        MlflowClient(_uri_of(draft), _uri_of(draft))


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


@contextmanager
def reaching_artifacts(uri: str) -> Iterator[None]:
    """Name the library that a place of artifacts needs, such as boto3 for ``s3://``."""
    try:
        yield
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        package = _ARTIFACT_PACKAGES.get(module, module)
        raise InputError(
            f"MLflow needs {package} for the artifacts at {uri}. Run `pip install {package}`."
        ) from None
    except Exception as error:
        if isinstance(error, MlflowException | OSError | InputError):
            raise
        raise InputError(f"The artifacts at {uri} cannot be reached: {error}") from None
