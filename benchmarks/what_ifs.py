"""What-ifs beside DiCE's, on the same model, rows and mutable columns.

python -m benchmarks.what_ifs [TABLE]..., in an environment that also has dice-ml.
"""

import io
import sys
import warnings
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

import numpy as np
import pandas as pd

import calibrant
from benchmarks.harness import config_of, cpu_timed, show
from calibrant.data.dataset import load_dataset
from calibrant.models.model import CalibratedModel
from calibrant.training.pipeline import calibrate, fit_models, prepare

ROWS, ANSWERS = 100, 3
MUTABLE = {
    "credit": ["Amount", "Time", "Expenses", "Income", "Assets", "Debt"],
    "german": [f"column_{number}" for number in (1, 2, 5, 6, 8, 10)],
    "telco": ["Contract", "PaymentMethod", "MonthlyCharges", "TechSupport", "OnlineSecurity"],
}
Changes = list[dict[str, Any]]


def refused_rows(table: str) -> tuple[CalibratedModel, pd.DataFrame, pd.DataFrame]:
    """Give the blend, its training rows, and test rows that it refuses. DiCE takes no blanks."""
    settings = {
        "explain.mutable": MUTABLE[table],
        "evaluation.costs": {"false_positive": 1, "false_negative": 3},
        "split.test_size": 0.25,
    }
    config = config_of(table, settings)
    setup = prepare(load_dataset(config), config)
    model = calibrate(fit_models(setup)[-1], "platt", setup).model
    train, test = (setup.dataset.values[rows] for rows in (setup.split.train, setup.split.test))
    refused = test[model.predicted_classes(model.probabilities(test)) == 1]
    train, refused = (model.schema.frame_of(each).dropna() for each in (train, refused))
    return model, train, refused[:ROWS]


def ours(model: CalibratedModel, rows: pd.DataFrame) -> list[Changes]:
    """Give each row's answers, as `calibrant.predict` finds them."""
    found = calibrant.predict(calibrant.Model(model), rows, what_if=True)["what_if"]
    return [[answer["changes"] for answer in answers] for answers in found]


class Centred:
    """This is the model with its odds scaled, so that its threshold is DiCE's 50%."""

    def __init__(self, model: CalibratedModel) -> None:
        self._model, self._scale = calibrant.Model(model), [model.threshold, 1 - model.threshold]

    def predict_proba(self, rows: pd.DataFrame) -> np.ndarray:
        scaled = self._model.predict_proba(rows) * self._scale
        return scaled / scaled.sum(axis=1, keepdims=True)

    def predict(self, rows: pd.DataFrame) -> np.ndarray:
        return self.predict_proba(rows).argmax(axis=1)


def dices(
    model: CalibratedModel, train: pd.DataFrame, rows: pd.DataFrame, method: str, **options: Any
) -> list[Changes]:
    """Give each row's answers, as one of DiCE's methods finds them."""
    import dice_ml
    from raiutils.exceptions import UserConfigValidationException

    centred, mutable = Centred(model), list(model.policy.mutable)
    numbers = list(train.select_dtypes("number"))
    whole = {name: int for name in numbers if (train[name] % 1 == 0).all()}
    train, rows = train.astype(whole), rows.astype(whole)
    labelled = train.assign(outcome=centred.predict(train))
    data = dice_ml.Data(dataframe=labelled, continuous_features=numbers, outcome_name="outcome")
    explainer = dice_ml.Dice(data, dice_ml.Model(centred, backend="sklearn"), method)
    found = []
    for at in range(len(rows)):
        try:
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                (result,) = explainer.generate_counterfactuals(
                    rows[at : at + 1], ANSWERS, features_to_vary=mutable, **options
                ).cf_examples_list
        except UserConfigValidationException:  # That is how it says that it found none.
            found.append([])
            continue
        sparse = result.final_cfs_df_sparse
        answers = (result.final_cfs_df if sparse is None else sparse)[mutable].to_dict("records")
        own = rows.iloc[at]
        found.append([{k: new for k, new in each.items() if new != own[k]} for each in answers])
    return found


def judged(
    model: CalibratedModel, train: pd.DataFrame, rows: pd.DataFrame, found: list[Changes]
) -> pd.DataFrame:
    """Check each answer on the model. Distance counts a number's move in standard deviations."""
    served, spreads = calibrant.Model(model), train.std(numeric_only=True)
    return pd.DataFrame(
        {
            "row": at,
            "valid": served.predict(rows[at : at + 1].assign(**changes))[0] == served.classes_[0],
            "columns": len(changes),
            "distance": sum(
                abs(new - rows[name].iloc[at]) / spreads[name] if name in spreads else 1
                for name, new in changes.items()
            ),
        }
        for at, answers in enumerate(found)
        for changes in answers
    )


def results_of(table: str) -> list[dict[str, Any]]:
    """Compare the searches. Columns and distance are of the rows that both have answered."""
    model, train, rows = refused_rows(table)
    ours(model, rows[:2])  # This loads the compiled code.
    np.random.seed(0)
    searches = {
        "Calibrant": lambda: ours(model, rows),
        # Its default, the linear search, takes a call of the model for each unit of a number.
        "DiCE": lambda: dices(model, train, rows, "random", posthoc_sparsity_algorithm="binary"),
    }
    answers, seconds = {}, {}
    for name, search in searches.items():
        seconds[name], found = cpu_timed(search)
        answers[name] = judged(model, train, rows, found)
    best = {
        name: each[each["valid"]].sort_values(["columns", "distance"]).groupby("row").first()
        for name, each in answers.items()
    }
    both = best["Calibrant"].index.intersection(best["DiCE"].index)
    return [
        {
            "table": table,
            "search": name,
            "found": f"{len(best[name])} of {len(rows)}",
            "valid": f"{answers[name]['valid'].mean():.1%}",
            **best[name].loc[both, ["columns", "distance"]].mean(),
            "ms a row": 1000 * seconds[name] / len(rows),
            "times slower": seconds[name] / seconds["Calibrant"],
        }
        for name in searches
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tables = sys.argv[1:] or MUTABLE
    show("What-ifs", pd.DataFrame(row for table in tables for row in results_of(table)))
