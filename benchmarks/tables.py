"""The whole job on each real table.

python -m benchmarks.tables [TABLE]...
"""

import sys
from pathlib import Path

import pandas as pd

from benchmarks.harness import TABLES, config_of, run_job, show


def result_of(name: str, folder: Path | None = None) -> dict:
    job = run_job(config_of(name), folder)
    winner = job.summary["candidates"][0]
    metrics = winner["metrics"]
    return {
        "file": TABLES[name][0],
        "winner": winner["name"],
        "calibrated": "yes" if winner["calibrated"] else "no",
        "error": metrics["calibration_error"],
        "test error": metrics["test_calibration_error"],
        "test floor": metrics["test_calibration_error_floor"],
        "test AUC": metrics["test_roc_auc"],
    }


if __name__ == "__main__":
    show("Real tables", pd.DataFrame(map(result_of, sys.argv[1:] or TABLES)))
