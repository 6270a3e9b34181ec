"""What the benchmarks share: timing, and printing their tables as Markdown."""

import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil

from calibrant.arrays import sample_rows
from calibrant.columns.table import Table
from calibrant.config import Config, config_text, make_config
from calibrant.data.dataset import Dataset, make_dataset
from calibrant.data.splits import Split, checked_split, held_out, make_folds
from calibrant.demo import SETTINGS
from calibrant.evaluation.candidates import Candidate
from calibrant.evaluation.comparison import Comparison
from calibrant.models.model import CalibratedModel
from calibrant.parallel import using_threads
from calibrant.tracking.model_sources import open_configured
from calibrant.training.pipeline import calibrate, fit_models, prepare, run_pipeline

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("CALIBRANT_TABLES", Path(__file__).parents[2] / "shared/data")).resolve()
TABLES: dict[str, tuple[str, dict[str, Any]]] = {
    "telco": ("Telco-Customer-Churn.csv", {"data.target": "Churn", "data.id": "customerID"}),
    "adult": ("adult.data", {"data.target": "last", "data.test_path": str(DATA / "adult.test")}),
    "bank": ("bank-additional-full.csv", {"data.target": "y", "data.drop": "duration"}),
    "german": ("german.data", {"data.target": "last", "data.positive": 2}),
    "taiwan": ("taiwan_credit_default.xlsx", {"data.target": "default payment next month"}),
    "hpc": ("hpc_data.csv", {"data.target": "class"}),
    "ecoli": ("ecoli.data", {"data.target": "last", "data.small_classes": "merge"}),
    "mammography": ("mammography.csv", {"data.target": "last"}),
    "elec": ("elec.csv", {"data.target": "class", "split.ordered": True}),
    "pbcseq": (
        "pbcseq.csv",
        {"data.target": "status", "data.positive": 2, "data.group": "id", "data.drop": "futime"},
    ),
    "heart": ("heart_4sites.csv", {"data.target": "num", "data.positive": [1, 2, 3, 4]}),
}


def config_of(table: str, settings: dict[str, Any] | None = None) -> Config:
    """Give the config of a public table, or for "credit" that of the demo's."""
    if table == "credit":
        return make_config(None, SETTINGS | (settings or {}))
    file, given = TABLES[table]
    return make_config(None, {"data.path": str(DATA / file)} | given | (settings or {}))


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The median seconds of the repeats, and the last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return sorted(seconds)[repeats // 2], result


def cpu_timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """Give the CPU seconds of one call, which other load hardly changes, and its result."""
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def show(title: str, table: pd.DataFrame) -> None:
    def text(cell: Any) -> str:
        if not isinstance(cell, float):
            return str(cell)
        return f"{cell:,.0f}" if abs(cell) >= 100 else f"{cell:.3g}"

    rows = [list(table.columns), ["---"] * table.shape[1], *table.to_numpy(object).tolist()]
    print(
        f"\n{title}\n", *(f"| {' | '.join(map(text, row))} |" for row in rows), sep="\n", flush=True
    )


def candidates_of(dataset: Dataset, config: Config) -> list[Candidate]:
    """Train what the flow trains, in the config's order, without Prefect or MLflow."""
    setup = prepare(dataset, config, given=open_configured(config))
    fits = fit_models(setup)
    return [calibrate(fit, method, setup) for fit in fits for method in fit.plan.calibrators]


def winner_of(table: Table, config: Config) -> CalibratedModel:
    return run_pipeline(prepare(make_dataset(table, config), config)).winner.model


def rows_apart(dataset: Dataset, most: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Give at most so many rows to train on, and a fifth of the table as new rows."""
    apart = held_out(dataset, np.arange(len(dataset)), 0.2, seed + 1000)
    others = np.flatnonzero(~apart)
    return np.sort(others[sample_rows(len(others), most, seed)]), np.flatnonzero(apart)


def compared_on(dataset: Dataset, rows: np.ndarray, config: Config) -> Comparison[Candidate]:
    """Run the comparison on one thread, as if the table had only these rows."""
    apart = held_out(dataset, rows, config.split.test_size, config.seed)
    folds = make_folds(dataset, rows[~apart], config.split.folds, config.seed)
    split = checked_split(dataset, Split(rows[~apart], rows[apart], folds))
    with using_threads(1):
        return run_pipeline(prepare(dataset, config, split))


@dataclass
class Job:
    summary: dict[str, Any]
    seconds: float
    steps: dict[str, float]
    """The second at which each line of progress came."""
    gigabytes: float
    """The most memory that the command and its servers held together."""
    cpu_seconds: float


def run_job(config: Config, folder: Path | None = None) -> Job:
    """`calibrant run` as a user starts it: by default in a new folder, with no server or store."""
    with tempfile.TemporaryDirectory() as scratch:
        file, out, err = (Path(scratch, name) for name in ("config.yaml", "out", "err"))
        file.write_text(config_text(config))
        command = [sys.executable, "-m", "calibrant", "run", "--config", str(file), "--json"]
        start, peak, spent = time.perf_counter(), 0, {}
        with out.open("w") as stdout, err.open("w") as stderr:
            process = psutil.Popen(command, cwd=folder or scratch, stdout=stdout, stderr=stderr)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
                spent |= {each.pid: sum(each.cpu_times()[:2]) for each in family}
            time.sleep(0.2)
        seconds = time.perf_counter() - start
        assert process.returncode == 0, err.read_text()
        steps = {line: float(at) for at, line in re.findall(r"(\d+) s  (.*)", err.read_text())}
        return Job(json.loads(out.read_text()), seconds, steps, peak / 2**30, sum(spent.values()))
