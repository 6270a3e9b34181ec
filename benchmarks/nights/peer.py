"""NannyML's default monitors, in an environment of their own.

NANNYML_PYTHON names that environment's Python, which runs this file. It has no Calibrant.
"""

import os
import subprocess
import sys
from contextlib import chdir, redirect_stdout
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

PYTHON = os.environ.get("NANNYML_PYTHON")


@cache
def _process() -> subprocess.Popen[str]:
    """Start one process for all calls, since NannyML takes long to import."""
    quiet = os.environ | {"NML_DISABLE_USAGE_LOGGING": "1", "PYTHONWARNINGS": "ignore"}
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    return subprocess.Popen([str(PYTHON), "-P", __file__], env=quiet, text=True, **pipes)


def nannyml_alerts(reference: pd.DataFrame, analysis: pd.DataFrame, rows: int) -> pd.DataFrame:
    """Say of each night of that many rows whether ``any`` monitor alerts, or one of ``outcomes``.

    Both tables have the outcome ``y``, the probability ``p`` and, for ``any``, the features.
    """
    with TemporaryDirectory() as folder:
        reference.to_csv(Path(folder, "reference.csv"), index=False)
        analysis.to_csv(Path(folder, "analysis.csv"), index=False)
        print(rows, folder, file=_process().stdin, flush=True)
        _process().stdout.readline()
        return pd.read_csv(Path(folder, "alerts.csv"))


def _monitor(rows: int) -> None:
    import nannyml

    reference, analysis = (pd.read_csv(f"{name}.csv") for name in ("reference", "analysis"))
    columns = list(reference)
    for table in (reference, analysis):
        table["decision"] = (table["p"] > 0.5).astype(int)
    kinds = {"treat_as_categorical": ["y", *reference.select_dtypes(exclude="number")]}
    of_auc = {
        "metrics": ["roc_auc"],
        "y_true": "y",
        "y_pred": "decision",
        "y_pred_proba": "p",
        "problem_type": "classification_binary",
        "chunk_size": rows,
    }

    def alerts(monitor: object) -> pd.DataFrame:
        run = getattr(monitor.fit(reference), "estimate", None) or monitor.calculate
        table = run(analysis).filter(period="analysis").to_df()
        return table.xs("alert", axis=1, level=-1).fillna(False).astype(bool)

    drift = alerts(nannyml.UnivariateDriftCalculator(columns, chunk_size=rows, **kinds))
    realised = alerts(nannyml.PerformanceCalculator(**of_auc))
    found = {"outcomes": [drift["y"], realised]}
    if len(columns) > 2:
        found["any"] = [drift, realised, alerts(nannyml.CBPE(**of_auc))]
    table = pd.DataFrame({name: np.hstack(parts).any(axis=1) for name, parts in found.items()})
    table.to_csv("alerts.csv", index=False)


if __name__ == "__main__":
    for line in sys.stdin:
        size, place = line.rstrip("\n").split(" ", 1)
        with chdir(place), redirect_stdout(sys.stderr):
            _monitor(int(size))
        print("done", flush=True)
