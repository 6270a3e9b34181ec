"""The whole job on long and wide tables.

python -m benchmarks.size [rows] [shapes] [growth]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import run_job, show
from benchmarks.simulation import PROBLEMS
from calibrant.config import make_config


def job_on(rows: int, numbers: int, levels: list[int], classes: int = 2) -> dict:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, numbers))
    frame = (
        pd.DataFrame(x.round(4))
        .add_prefix("x")
        .mask(rng.random(x.shape) < 0.01 * (np.arange(numbers) < 3))
    )
    for at, count in enumerate(levels):
        frame[f"c{at}"] = "v" + pd.Series(rng.integers(count, size=rows)).astype("str")
    frame["y"] = np.where(rng.random(rows) < PROBLEMS["curved"](x), "yes", "no")
    if classes > 2:
        frame["y"] = pd.qcut(x[:, 0] + x[:, 1] + rng.normal(size=rows), classes, labels=False)
        frame["y"] = "class " + frame["y"].astype("str")
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "table.csv"), index=False)
        del frame, x
        job = run_job(make_config(None, {"data.path": str(path), "data.target": "y"}))
    found = {
        "rows": f"{rows:,}",
        "columns": f"{numbers + len(levels):,}",
        "most levels": f"{max(levels):,}",
        "classes": classes,
        "winner": job.summary["winner"],
        "minutes": job.seconds / 60,
        "CPU minutes": job.cpu_seconds / 60,
        "GB": job.gigabytes,
    }
    print(found, job.steps, file=sys.stderr, flush=True)
    return found


def rows() -> None:
    show(
        "Long tables",
        pd.DataFrame(job_on(count, 24, [3, 4, 5, 8, 10, 20]) for count in (10**4, 10**6)),
    )


def shapes() -> None:
    show("Wide tables", pd.DataFrame([job_on(2000, 990, [5] * 10), job_on(150_000, 4, [50_000])]))


def growth() -> None:
    jobs = [job_on(300, columns - 1, [5]) for columns in (300, 3000)]
    jobs += [job_on(1000, 9, [5], classes) for classes in (5, 50)]
    show("Ten times the columns, and ten times the classes", pd.DataFrame(jobs))


if __name__ == "__main__":
    studies = {study.__name__: study for study in (rows, shapes, growth)}
    for name in sys.argv[1:] or studies:
        studies[name]()
