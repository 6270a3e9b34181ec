"""The explanations of a candidate in a comparison: over many rows, and of a few telling ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from calibrant.arrays import Floats, Ints, sample_rows
from calibrant.config import Config, ExplainConfig
from calibrant.data.dataset import Dataset
from calibrant.data.splits import Split
from calibrant.decisions.reasons import largest_reasons, with_reasons
from calibrant.evaluation.candidates import Candidate, best_of_each_model
from calibrant.explanation.shapley import Contributions, contributions
from calibrant.explanation.surrogate import Lime, LimeExplanation, quality_of
from calibrant.explanation.whitebox import whitebox_tables
from calibrant.models.model import CalibratedModel

_POOL_ROWS = 5000


@dataclass(frozen=True, eq=False)
class Case:
    """One row, explained by both SHAP and LIME."""

    key: str
    """The stem of its files' names."""
    title: str
    contributions: Contributions
    lime: LimeExplanation

    @property
    def base(self) -> float:
        """Give the explained class's probability on average."""
        return float(self.contributions.base[self.contributions.explained_class[0]])

    @property
    def reasons(self) -> list[str]:
        """Word the row's largest SHAP values."""
        return [reason for reason in largest_reasons(self.contributions).iloc[0] if reason]


@dataclass(frozen=True, eq=False)
class Study:
    """One candidate's explanations, with their tables and metrics."""

    candidate: str
    contributions: Contributions
    cases: list[Case]
    tables: dict[str, pd.DataFrame]
    metrics: dict[str, float]


def candidates_to_explain(ranked: Sequence[Candidate], config: ExplainConfig) -> list[Candidate]:
    """Pick the candidates that ``explain.candidates`` asks for, best first."""
    chosen = {"all": ranked, "best": best_of_each_model(ranked), "winner": ranked[:1], "none": []}
    return list(chosen[config.candidates])


def explain_case(
    model: CalibratedModel,
    row: Floats,
    key: str,
    title: str,
    config: Config,
    lime: Lime | None = None,
) -> Case:
    """Explain one ``(columns,)`` row with SHAP and LIME."""
    found = contributions(model, row[None], config.explain.tolerance)
    lime = lime or Lime(model, config.explain.lime)
    return Case(
        key,
        title,
        found,
        lime.explain(row, found.of_explained_class(found.shapley)[0], config.seed),
    )


def study_model(model: CalibratedModel, dataset: Dataset, split: Split, config: Config) -> Study:
    """Explain a sample of the test rows together, and a few telling ones singly."""
    settings = config.explain
    shap_rows, lime_rows = _row_budgets(settings, len(model.schema.columns))
    among = split.test if len(split.test) else split.train
    pool = among[sample_rows(len(among), max(_POOL_ROWS, shap_rows), config.seed)]
    rows = pool[:shap_rows]
    found = contributions(model, dataset.values[rows], settings.tolerance)
    lime = Lime(model, settings.lime)
    chosen = {f"row_{at}": row for at, row in enumerate(dataset.find_rows(settings.ids), 1)}
    cases = [
        explain_case(model, dataset.values[row], key, _title(key, row, dataset), config, lime)
        for key, row in (chosen or _telling_rows(model, dataset, pool)).items()
    ]
    ids = dataset.ids.iloc[rows].tolist()
    pairs = zip(found.rows[:lime_rows], found.of_explained_class(found.shapley), strict=False)
    surrogates = [lime.explain(row, shapley, config.seed) for row, shapley in pairs]
    quality = pd.DataFrame(map(quality_of, [*surrogates, *(case.lime for case in cases)]))
    tables = {"importance": found.importance(), "shap": with_reasons(found)}
    if len(found.outputs) > 1:
        tables["shap"].insert(0, "class", np.take(found.outputs, found.explained_class))
    _with_ids(tables["shap"], ids)
    dots = found.long_table()
    tables["beeswarm"] = _with_ids(dots, np.take(ids, dots.pop("row")).tolist())
    if surrogates:
        rules = [
            _with_ids(each.rules.assign(**quality_of(each)), id_)
            for each, id_ in zip(surrogates, ids, strict=False)
        ]
        tables["lime"] = pd.concat(rules)
    metrics = {
        f"lime_{name}": float(quality[name].mean())
        for name in ("fidelity", "stability", "reliable")
    }
    metrics["shap_standard_error"] = float(np.sqrt(np.mean(found.errors**2)))
    return Study(model.name, found, cases, tables | whitebox_tables(model), metrics)


def _row_budgets(settings: ExplainConfig, columns: int) -> tuple[int, int]:
    """Count the rows for SHAP and for LIME. A row of a wide table takes seconds."""
    shap_rows = int(np.clip(20_000 // columns, 20, 200))
    lime_rows = shap_rows // 20 if settings.lime.rows is None else settings.lime.rows
    return settings.rows or shap_rows, lime_rows


def _with_ids(table: pd.DataFrame, ids: list[str] | str) -> pd.DataFrame:
    table.insert(0, "id", ids)
    return table


def _telling_rows(model: CalibratedModel, dataset: Dataset, pool: Ints) -> dict[str, int]:
    served = model.probabilities(dataset.values[pool])
    if served.shape[1] == 2:
        top = {"highest_risk": served[:, 1].argmax()}
        margins = np.abs(served[:, 1] - (model.threshold or 0.5))
    else:
        top = {"most_confident": served.max(axis=1).argmax()}
        margins = np.diff(np.sort(served, axis=1)[:, -2:]).ravel()
    given = served[np.arange(len(pool)), dataset.outcomes[pool]]
    wrong = {"confidently_wrong": given.argmin()} if given.min() < 0.5 else {}
    return {
        key: int(pool[at]) for key, at in (top | {"borderline": margins.argmin()} | wrong).items()
    }


def _title(key: str, row: int, dataset: Dataset) -> str:
    which = f"{dataset.schema.id or 'row'} {dataset.ids.iloc[row]}"
    outcome = f"outcome {dataset.target.classes[dataset.outcomes[row]]}"
    kind = "Chosen" if key.startswith("row_") else key.replace("_", " ").capitalize()
    return f"{kind}: {which}, {outcome}"
