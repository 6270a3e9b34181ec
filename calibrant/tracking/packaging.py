"""This module writes an MLflow model that carries its scoring code, and so needs no Calibrant."""

import hashlib
import io
import re
import tempfile
from collections.abc import Iterator
from functools import cache
from importlib.metadata import version
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import mlflow.pyfunc
import numpy as np
import pandas as pd
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

from calibrant.arrays import Floats
from calibrant.data.schema import Column
from calibrant.models.model import CalibratedModel
from calibrant.models.storage import FOLDER, save_model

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
_OWN_IMPORT = re.compile(r"^( *from )calibrant\b([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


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
    return ModelSignature(
        outputs=Schema([*outputs, ColSpec(kind, "prediction")]), params=ParamSchema(_PARAMS)
    )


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
    return column.text(middle) if column.kind == "date" else middle


@cache
def _carried_code() -> tuple[str, dict[str, bytes]]:
    """Give the name of the loader, and its file and archive by their names.

    The name holds a digest of the code, so that models of several releases can share a process.
    One archive uploads in one request, where its modules would take one each.
    """
    loader, sources = Path(__file__).with_name("loader.py").read_bytes(), _scoring_sources()
    digest = hashlib.sha256(loader + repr(sources).encode()).hexdigest()
    name, archive = f"calibrant_{digest[:12]}", io.BytesIO()
    with ZipFile(archive, "w") as files:
        for path, source in sources.items():
            renamed = _OWN_IMPORT.sub(rf"\1{name}\2 import \3", source)
            files.writestr(ZipInfo(path), renamed, ZIP_DEFLATED)
    # In a ".zip", numba would insist on a cache folder, which a container may not let it write.
    return name, {f"{name}.py": loader, f"{name}.pyz": archive.getvalue()}


def _scoring_sources() -> dict[str, str]:
    """Give the source of each module that `calibrant.pyfunc` can import, by its path."""
    sources: dict[str, str] = {}
    waiting = ["pyfunc.py"]
    while waiting:
        if (path := waiting.pop()) not in sources and (_PACKAGE / path).is_file():
            sources[path] = (_PACKAGE / path).read_text(encoding="utf-8")
            waiting += _imported_paths(sources[path])
    return dict(sorted(sources.items()))


def _imported_paths(source: str) -> Iterator[str]:
    """Give each path that an import may mean, with those of the packages above it."""
    for _, module, names in _OWN_IMPORT.findall(source):
        for name in re.findall(r"\w+", names):
            parts = [*module.split(".")[1:], name]
            for depth in range(1, len(parts) + 1):
                stem = "/".join(parts[:depth])
                yield from (f"{stem}.py", f"{stem}/__init__.py")
