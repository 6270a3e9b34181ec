"""The embedded table of loans (see NOTICE), its settings, and two simulated nights."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from calibrant.config import Config
from calibrant.data.dataset import Dataset
from calibrant.data.splits import split_rows

NIGHT_ROWS = 600
SETTINGS: dict[str, Any] = {
    "name": "credit",
    "data.path": str(Path(__file__).with_name("credit_data.csv")),
    "data.target": "Status",
    "data.positive": "bad",
    "evaluation.subgroups": ["Job", "Age"],
    "evaluation.costs": {"false_positive": 1, "false_negative": 3},
}


def simulated_nights(dataset: Dataset, config: Config) -> pd.DataFrame:
    """Test rows drawn again: as they are, then with lower incomes and thrice the odds of bad."""
    split = split_rows(dataset, config.split, config.seed)
    test = split.test if len(split.test) else split.train
    rng = np.random.default_rng(config.seed)
    tilt = 1.0 + 2 * dataset.outcomes[test]
    rows = np.concatenate(
        [rng.choice(test, NIGHT_ROWS, p=odds) for odds in (None, tilt / tilt.sum())]
    )
    nights = dataset.schema.frame_of(dataset.values[rows])
    if "Income" in nights:
        nights.loc[NIGHT_ROWS:, "Income"] *= 0.75
    return nights.assign(Status=np.array(dataset.target.classes)[dataset.outcomes[rows]])
