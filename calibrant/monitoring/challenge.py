"""Building a challenger from recent outcomes, and judging it on later ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from calibrant.arrays import Floats, Ints, sample_rows
from calibrant.config import Config
from calibrant.data.dataset import Dataset
from calibrant.errors import InputError
from calibrant.evaluation.predictions import Predictions
from calibrant.evaluation.scores import squared_errors
from calibrant.formatting import points
from calibrant.models.calibrators import fit_calibrator
from calibrant.models.model import REFERENCE_ROWS, CalibratedModel, Reference
from calibrant.monitoring.checks import calibration_error
from calibrant.monitoring.history import History
from calibrant.pipeline import retrain

_FEWEST_OF_A_CLASS = 5
_Z = 1.96


@dataclass(frozen=True, eq=False)
class Duel:
    challenger: CalibratedModel
    version: str | None
    """None for a challenger that was built tonight."""
    clearly_better: bool
    detail: str


def judge(
    challenger: CalibratedModel,
    version: str | None,
    champion: CalibratedModel,
    history: History,
    rows: Ints,
    outcomes: Ints,
) -> Duel:
    """Clearly better is a lower Brier score by a paired test, and no higher calibration error."""
    new, old = (
        Predictions(outcomes, model.probabilities(history.values(model.schema, rows)))
        for model in (challenger, champion)
    )
    gains = squared_errors(old) - squared_errors(new)
    errors = calibration_error(new), calibration_error(old)
    better = bool(
        gains.mean() > _Z * gains.std() / np.sqrt(len(rows)) + 1e-12 and errors[0] <= errors[1]
    )
    detail = (
        f"On {len(rows):,} rows that neither has seen, the challenger {challenger.name} is "
        f"{'' if better else 'not '}clearly better: Brier {squared_errors(new).mean():.4f} against "
        f"{squared_errors(old).mean():.4f}, "
        f"calibration error {points(errors[0])} against {points(errors[1])}."
    )
    return Duel(challenger, version, better, detail)


def build_challenger(
    champion: CalibratedModel, history: History, before: int, fresh: int, config: Config
) -> CalibratedModel:
    """From the latest outcomes of rows before ``before``, and at least the ``fresh`` last ones."""
    build, default_rows = _BUILDERS[config.monitor.challenger]
    rows, outcomes = history.scorable(champion)
    count = config.monitor.challenger_rows or max(default_rows, fresh)
    rows, outcomes = rows[rows < before][-count:], outcomes[rows < before][-count:]
    sizes = np.bincount(outcomes, minlength=len(champion.target.classes))
    if sizes.min() < _FEWEST_OF_A_CLASS:
        raise InputError(
            f"only {sizes.min()} recent outcomes are {champion.target.classes[sizes.argmin()]!r}."
        )
    model = build(champion, history.values(champion.schema, rows), outcomes, config)
    origin = f"{config.monitor.challenger} on {len(rows):,} recent outcomes"
    return replace(
        model,
        threshold=champion.threshold,
        provenance=model.provenance.model_copy(update={"origin": origin}),
    )


def _recalibrate(
    champion: CalibratedModel, values: Floats, outcomes: Ints, config: Config
) -> CalibratedModel:
    """With Platt, whose two numbers a few hundred outcomes are enough for."""
    scores = champion.scorer.scores(values)
    calibrator = fit_calibrator("platt", champion.scorer.link, scores, outcomes)
    kept = sample_rows(len(values), REFERENCE_ROWS)
    reference = Reference(values[kept], outcomes[kept], calibrator.probabilities(scores[kept]))
    name = f"{champion.provenance.base}+platt"
    return replace(champion, name=name, calibrator=calibrator, reference=reference)


def _retrain(
    champion: CalibratedModel, values: Floats, outcomes: Ints, config: Config
) -> CalibratedModel:
    return retrain(champion, Dataset(champion.schema, champion.target, values, outcomes), config)


_BUILDERS: dict[
    str, tuple[Callable[[CalibratedModel, Floats, Ints, Config], CalibratedModel], int]
] = {
    "recalibrate": (_recalibrate, 500),
    "retrain": (_retrain, 50_000),
}
