"""The embedded table of loans (see NOTICE), its settings, and two simulated nights."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from calibrant.models.model import CalibratedModel

NIGHT_ROWS = 600
SETTINGS: dict[str, Any] = {
    "name": "credit",
    "data.path": str(Path(__file__).with_name("credit_data.csv")),
    "data.target": "Status",
    "data.positive": "bad",
    "evaluation.subgroups": ["Job", "Age"],
    "evaluation.costs": {"false_positive": 1, "false_negative": 3},
}


def simulated_nights(model: CalibratedModel) -> pd.DataFrame:
    """Draw outcomes for made-up rows: as the model says, then at lower incomes and higher odds."""
    rng = np.random.default_rng(model.provenance.seed)
    values = rng.permutation(np.vstack([model.background.sample, model.reference.values]))
    nights = model.schema.frame_of(values[: 2 * NIGHT_ROWS])
    if "Income" in nights:
        nights.loc[NIGHT_ROWS:, "Income"] *= 0.75
    good, bad = model.probabilities(model.schema.values_of(nights)).T
    bad = bad * np.where(nights.index < NIGHT_ROWS, 1, 3)
    outcomes = rng.random(len(nights)) < bad / (good + bad)
    return nights.assign(Status=np.take(model.target.classes, outcomes.astype(int)))
