"""NannyML's default monitors, in an environment of their own.

NANNYML_PYTHON names that environment's Python, which runs this file. It has no Calibrant.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

PYTHON = os.environ.get("NANNYML_PYTHON")


def nannyml_alerts(reference: pd.DataFrame, analysis: pd.DataFrame, rows: int) -> pd.DataFrame:
    """Say of each night of that many rows whether ``any`` monitor alerts, or one of ``outcomes``.

    Both tables have the features, the outcome ``y`` and the probability ``p``.
    """
    with TemporaryDirectory() as folder:
        reference.to_csv(Path(folder, "reference.csv"), index=False)
        analysis.to_csv(Path(folder, "analysis.csv"), index=False)
        quiet = os.environ | {"NML_DISABLE_USAGE_LOGGING": "1", "PYTHONWARNINGS": "ignore"}
        command = [str(PYTHON), "-P", __file__, str(rows)]
        subprocess.run(command, cwd=folder, env=quiet, check=True)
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
    estimated = alerts(nannyml.CBPE(**of_auc))
    found = {"any": [drift, realised, estimated], "outcomes": [drift["y"], realised]}
    table = pd.DataFrame({name: np.hstack(parts).any(axis=1) for name, parts in found.items()})
    table.to_csv("alerts.csv", index=False)


if __name__ == "__main__":
    _monitor(int(sys.argv[1]))
