"""A model as MLflow keeps it. It carries its scoring code, and so needs no Calibrant."""

import hashlib
import io
import json
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import mlflow.pyfunc
import numpy as np
import pandas as pd
from mlflow.entities import LoggedModelOutput, ViewType
from mlflow.exceptions import MlflowException
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

from calibrant.arrays import Floats
from calibrant.columns.schema import Column
from calibrant.models.model import CalibratedModel
from calibrant.models.scorers import Scorecard
from calibrant.models.storage import FOLDER, save_model
from calibrant.tracking.runs import LONGEST_TEXT, PARENT, Run
from calibrant.tracking.store import Store

LIBRARIES = (
    "joblib",
    "mlflow-skinny",
    "narwhals",
    "numba",
    "numpy",
    "pandas",
    "pyarrow",
    "pydantic",
    "pyyaml",
    "scipy",
    "threadpoolctl",
)
"""Scoring imports these, and no others unless the model holds a user's own estimator."""
_PARAMS = [  # The fields of a `Request`. MLflow drops any other param.
    ParamSpec("reasons", "string", None),
    ParamSpec("coverage", "double", None),
    *(ParamSpec(name, "boolean", False) for name in ("explain", "interval", "unusual", "what_if")),
]
_PACKAGE = Path(__file__).parents[1]
CARRIED = (
    *("arrays.py", "errors.py", "formatting.py", "parallel.py", "pyfunc.py", "results.py"),
    *("columns", "config", "decisions", "explanation", "models"),
)
"""The code that scores. It imports itself relatively, so that it works under any package name."""


def save_mlflow_model(model: CalibratedModel, folder: Path, described: Model | None = None) -> None:
    """Write the model into a new folder. ``described`` gives the ids that MLflow knows it by."""
    with tempfile.TemporaryDirectory() as scratch:
        own_libraries = save_model(model, Path(scratch, FOLDER))
        libraries = [*LIBRARIES, *([] if model.scorer.has_paths else ["shap"])]
        loader, code = _carried_code()
        for name, content in code.items():
            Path(scratch, name).write_bytes(content)
        mlflow.pyfunc.save_model(
            folder,
            loader_module=loader,
            data_path=Path(scratch, FOLDER),
            code_paths=[str(Path(scratch, name)) for name in code],
            pip_requirements=sorted({*map(_pinned, libraries), *own_libraries}),
            mlflow_model=described,
            signature=_signature(model),
            input_example=_example(model),
            uv_project_path=scratch,  # Or MLflow takes the user's uv.lock, with Calibrant in it.
        )


@cache
def _pinned(library: str) -> str:
    return f"{library}=={version(library)}"


def _signature(model: CalibratedModel) -> ModelSignature:
    """Describe the outputs and the params, and leave out the inputs.

    MLflow enforces a schema of inputs. With types it refuses blanks and whole numbers, and with
    ``any`` it refuses CSV. Both drop a column whose name is written in another case.
    """
    outputs = [ColSpec("double", f"probability_{label}") for label in model.target.classes]
    kind = {"i": "long", "b": "boolean"}.get(model.classes.dtype.kind, "string")
    outputs.append(ColSpec(kind, "prediction"))
    if isinstance(model.scorer, Scorecard):
        outputs.append(ColSpec("long", "points"))
    return ModelSignature(outputs=Schema([*outputs]), params=ParamSchema(_PARAMS))


def _example(model: CalibratedModel) -> pd.DataFrame:
    """Make a row of each column's typical value, since MLflow shows the example to everyone."""
    pairs = zip(model.schema.columns, model.background.sample.T, strict=True)
    return pd.DataFrame([{column.name: _typical(column, values) for column, values in pairs}])


def _typical(column: Column, values: Floats) -> str | float | None:
    if not len(known := values[np.isfinite(column.numbers(values))]):
        return None
    if column.is_discrete:
        levels, counts = np.unique(known, return_counts=True)
        return column.text(levels[counts.argmax()])
    middle = float(np.quantile(known, 0.5, method="lower"))
    is_date = column.kind == "date"
    return pd.Timestamp(column.text(middle), tz="UTC").isoformat() if is_date else middle


@cache
def _carried_code() -> tuple[str, dict[str, bytes]]:
    """Give the name of the loader, and its file and archive by their names.

    The name holds a digest of the code, so that models of several releases can share a process.
    One archive uploads in one request, where its modules would take one each.
    """
    loader, sources = Path(__file__).with_name("loader.py").read_bytes(), scoring_sources()
    digest = hashlib.sha256(loader + repr(sources).encode()).hexdigest()
    name, archive = f"calibrant_{digest[:12]}", io.BytesIO()
    with ZipFile(archive, "w") as files:
        for path, source in sources.items():
            files.writestr(ZipInfo(path), source, ZIP_DEFLATED)
    # In a ".zip", numba would insist on a cache folder, which a container may not let it write.
    return name, {f"{name}.py": loader, f"{name}.pyz": archive.getvalue()}


def scoring_sources() -> dict[str, bytes]:
    """Give the source of each carried module, by its path in the package."""
    files = sorted(f for at in CARRIED for f in [_PACKAGE / at, *_PACKAGE.glob(f"{at}/**/*.py")])
    return {f.relative_to(_PACKAGE).as_posix(): f.read_bytes() for f in files if f.is_file()}


MODEL = "model"
"""The name of every LoggedModel. MLflow resolves ``runs:/<id>/model`` to no other."""
_VERSIONS, _FINGERPRINTS = "mlflow.modelVersions", "calibrant.fingerprints"
FINGERPRINTS_FILE = "training_row_hashes.npy"


def log_model(run: Run, model: CalibratedModel, params: Mapping[str, Any] | None = None) -> Run:
    """Log the model as a LoggedModel, which outlives its run. Later metrics go to both."""
    with tempfile.TemporaryDirectory() as scratch, logging_model(run, model.name, params) as made:
        folder = Path(scratch, MODEL)
        save_mlflow_model(model, folder, Model(run_id=run.id, model_id=made))
        run.store.client.log_model_artifacts(made, str(folder))
    _log_fingerprints(run, model)
    return replace(run, model_id=made)


@contextmanager
def logging_model(run: Run, name: str, params: Mapping[str, Any] | None = None) -> Iterator[str]:
    """Give the id of a candidate's new LoggedModel, which is ready if the block succeeds."""
    client = run.store.client
    texts = {key: str(value)[:LONGEST_TEXT] for key, value in (params or {}).items()}
    made = client.create_logged_model(run.experiment, MODEL, run.id, {"candidate": name}, texts)
    try:
        yield made.model_id
    except BaseException:
        with suppress(Exception):  # If the store itself failed, the first error is the one to tell.
            client.finalize_logged_model(made.model_id, "FAILED")
        raise
    client.finalize_logged_model(made.model_id, "READY")
    client.log_outputs(run.id, [LoggedModelOutput(made.model_id, step=0)])


def logged_model_of(store: Store, run_id: str) -> Any | None:
    """Find the LoggedModel of a candidate's run, even if the run has been purged."""
    wanted = f"source_run_id = '{run_id}' and status = 'READY'"
    found = store.client.search_logged_models(all_experiments(store), wanted)
    return found[0] if len(found) == 1 else None


def show_version(store: Store, model_id: str, name: str, version: str) -> None:
    """Name a registered version beside its LoggedModel, unless a server has done so."""
    known = json.loads(store.client.get_logged_model(model_id).tags.get(_VERSIONS, "[]"))
    if (name, version) not in [(each["name"], str(each["version"])) for each in known]:
        versions = json.dumps([*known, {"name": name, "version": version}])
        store.client.set_logged_model_tags(model_id, {_VERSIONS: versions})


def _log_fingerprints(run: Run, model: CalibratedModel) -> None:
    """Keep the hashes of the training rows on the parent run, once for all of its candidates."""
    client, digest = run.store.client, model.provenance.data_digest
    parent = replace(run, id=client.get_run(run.id).data.tags.get(PARENT, run.id))
    if model.fingerprints is not None and _FINGERPRINTS not in client.get_run(parent.id).data.tags:
        np.save(content := io.BytesIO(), model.fingerprints)
        parent.log_files({FINGERPRINTS_FILE: content.getvalue()})
        parent.log(tags={_FINGERPRINTS: digest})


def with_fingerprints(store: Store, model: CalibratedModel) -> CalibratedModel:
    """Give the model the hashes of its training rows, if a run in this store has them."""
    wanted = f"tags.`{_FINGERPRINTS}` = '{model.provenance.data_digest}'"
    runs = store.client.search_runs(all_experiments(store), wanted, ViewType.ALL, max_results=1)
    if not runs:
        return model
    # They are an aid to judging a model, and no reason to refuse it.
    with tempfile.TemporaryDirectory() as folder, suppress(MlflowException, OSError, ValueError):
        file = store.client.download_artifacts(runs[0].info.run_id, FINGERPRINTS_FILE, folder)
        return replace(model, fingerprints=np.load(file))
    return model


def all_experiments(store: Store) -> list[str]:
    """List the ids of the store's experiments, deleted ones included."""
    return [each.experiment_id for each in store.client.search_experiments(ViewType.ALL)]
