"""A model away from home: in an environment of its own, and as ONNX.

python -m benchmarks.serving [environment] [onnx]
"""

import subprocess
import sys
import tempfile
import venv
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import (
    TABLES,
    compared_on,
    config_of,
    cpu_timed,
    rows_apart,
    show,
)
from calibrant import Model
from calibrant.arrays import Floats
from calibrant.columns.table import Table
from calibrant.data.dataset import load_dataset
from calibrant.data.reader import read_table
from calibrant.evaluation.comparison import Comparison
from calibrant.parallel import using_threads
from calibrant.serving.onnx.export import export_model
from calibrant.tracking.mlflow_models import save_mlflow_model
from calibrant.workspace.environment import prepare_environment

ROWS = 1000
SERVE = """
import importlib.util, mlflow.pyfunc, pandas
assert not importlib.util.find_spec("calibrant")
answers = mlflow.pyfunc.load_model("model").predict(pandas.read_csv("rows.csv"))
answers.iloc[:, :-1].to_parquet("answers.parquet")
"""


def trained(table: str) -> tuple[Comparison, pd.DataFrame]:
    """Train the default candidates on some rows. Give others, with blanks and unknown levels."""
    config, rng = config_of(table, {"evaluation.resamples": 100}), np.random.default_rng(0)
    dataset = load_dataset(config)
    comparison = compared_on(dataset, rows_apart(dataset, ROWS, 0)[0], config)
    rows = read_table(config.data).frame[dataset.schema.names]
    rows = rows.sample(ROWS, replace=len(rows) < ROWS, random_state=1, ignore_index=True)
    for column in dataset.schema.columns:
        if column.kind == "category":
            rows[column.name] = rows[column.name].astype("str").mask(rng.random(ROWS) < 0.05, "new")
    return comparison, rows.mask(rng.random(rows.shape) < 0.05)


def environment() -> list[dict]:
    """Install a blend's requirements and nothing else, and let MLflow load it there."""
    comparison, rows = trained("telco")
    model = next(each.model for each in comparison.ranked if each.name == "blend+platt")
    save_mlflow_model(model, Path("model"))
    rows.to_csv("rows.csv", index=False)
    venv.create("env", symlinks=True)
    python, packages = "env/bin/python", next(Path("env").glob("lib/*/site-packages"))
    install = ["install", "--quiet", "--no-compile", "--requirement", "model/requirements.txt"]
    subprocess.run([sys.executable, "-m", "pip", "--python", python, *install], check=True)
    size = sum(each.stat().st_size for each in packages.rglob("*") if each.is_file())
    subprocess.run([python, "-I", "-c", SERVE], check=True)
    own = Model(model).predict_proba(pd.read_csv("rows.csv"))
    difference = np.abs(pd.read_parquet("answers.parquet").to_numpy() - own).max()
    count = len(list(packages.glob("*.dist-info")))
    return [{"packages": count, "MB": size / 1e6, "largest difference": difference}]


def onnx_inputs(session: Any, frame: pd.DataFrame) -> dict[str, np.ndarray]:
    """Prepare a frame as the manual tells an engineer to, with none of Calibrant's own reading."""
    inputs = {}
    for each in session.get_inputs():
        cells = frame[each.name]
        if each.type == "tensor(string)":
            cells = cells.astype("str").fillna("").astype(object)
        elif cells.dtype.kind == "M":
            cells = (cells - pd.Timestamp(0)) / pd.Timedelta(days=1)
        else:
            cells = pd.to_numeric(cells, errors="coerce").astype(float)
        inputs[each.name] = cells.to_numpy().reshape(-1, 1)
    return inputs


def exported(model: Any, rows: pd.DataFrame) -> tuple[Any, Floats]:
    """Give a session of the model's graph on one thread, and its probabilities."""
    import onnxruntime  # Only now is its telemetry switched off.

    export_model(model, Path("model.onnx"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession("model.onnx", options)
    return session, session.run(None, onnx_inputs(session, rows))[0]


def onnx_of(table: str) -> dict:
    comparison, rows = trained(table)
    differences, winner = [], comparison.winner.model
    best = {each.base: each.model for each in comparison.ranked[::-1]}
    for model in sorted(best.values(), key=lambda each: each is winner):
        session, found = exported(model, rows)
        own = model.probabilities(model.schema.read(Table(rows)).values)
        differences.append(np.abs(found - own).max())
    row = winner.schema.frame_of(winner.reference.values[:1])  # It takes our quickest path.
    inputs, ours = onnx_inputs(session, row), Model(winner)
    calls = {"ONNX": lambda: session.run(None, inputs), "ours": lambda: ours.predict_proba(row)}
    with using_threads(1):
        ms = {
            f"{name}, ms": 5 * cpu_timed(lambda call=call: [call() for _ in range(200)])[0]
            for name, call in calls.items()
        }
    found = {"table": table, "models": len(differences), "difference": np.max(differences)}
    found |= {"winner": winner.name, "kB": Path("model.onnx").stat().st_size / 1000} | ms
    print(found, file=sys.stderr, flush=True)
    return found


def onnx() -> list[dict]:
    """Set the graph of each model's best candidate beside `predict`, and time the winner's."""
    return [onnx_of(table) for table in TABLES]


if __name__ == "__main__":
    prepare_environment()
    studies = {study.__name__: study for study in (environment, onnx)}
    for name in sys.argv[1:] or studies:
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            show(name.capitalize(), pd.DataFrame(studies[name]()))
