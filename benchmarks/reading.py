"""Reading a clean CSV file of 100,000 rows and 30 columns, beside pyarrow and pandas.

python -m benchmarks.reading
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
import pyarrow.csv

from benchmarks.harness import show
from calibrant.config import make_config
from calibrant.data.dataset import load_dataset
from calibrant.data.reader import read_table

ROWS, REPEATS = 100_000, 11


def table_of(categories: int) -> pd.DataFrame:
    """Make 29 features, of which some are categories and the rest numbers, and an outcome."""
    rng = np.random.default_rng(0)
    numbers = {f"x{at}": rng.normal(50, 15, ROWS).round(4) for at in range(29 - categories)}
    words = {f"c{at}": rng.choice(["north", "south", "east"], ROWS) for at in range(categories)}
    return pd.DataFrame(numbers | words | {"default": rng.choice(["no", "yes"], ROWS)})


def cpu_seconds(work: Callable[[], object]) -> float:
    """Time some work on all threads together, so that the number of cores does not matter."""
    start = time.process_time()
    work()
    return time.process_time() - start


def results_of(categories: int, path: Path) -> list[dict]:
    """Time each reader, in turns so that all meet the same load on the machine."""
    table_of(categories).to_csv(path, index=False)
    config = make_config(None, {"data.path": str(path), "data.target": "default"})
    readers = {
        "pyarrow.csv.read_csv": lambda: pyarrow.csv.read_csv(path),
        "pandas.read_csv": lambda: pd.read_csv(path),
        "Calibrant, to cells": lambda: read_table(config.data),
        "Calibrant, to a training set": lambda: load_dataset(config),
    }
    rounds = [[cpu_seconds(read) for read in readers.values()] for _ in range(REPEATS)]
    seconds = [median(column) for column in zip(*rounds, strict=True)]
    return [
        {"categories": categories, "reader": name, "CPU s": each, "ratio": each / seconds[0]}
        for name, each in zip(readers, seconds, strict=True)
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        results = [row for count in (0, 10) for row in results_of(count, Path(scratch, "t.csv"))]
    show("Reading", pd.DataFrame(results))
