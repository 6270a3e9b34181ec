"""Shapley values from sampled orders of the columns, with their standard errors."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from calibrant.arrays import Floats, Ints
from calibrant.explanation.paths import totals_along
from calibrant.models.model import CalibratedModel

MAX_ROUNDS = 1024
_STEPS_AT_ONCE = 500_000
_GLOBAL_RANDOM_STATE = threading.Lock()


@dataclass(frozen=True)
class Sampler:
    draw: Callable[[Floats, range], Floats]
    """For rows and rounds, ``(rows, parts, rounds, columns, outputs)``. The parts of a round are
    drawn independently and add up to an estimate. A round is the same for every row."""
    first_rounds: int
    rounds_at_once: int
    rows_at_once: int


def sample_shapley(
    sampler: Sampler, rows: Floats, tolerance: float | None
) -> tuple[Floats, Floats]:
    """Values and standard errors. A row's rounds double until its errors are within tolerance."""
    first = sampler.draw(rows, range(sampler.first_rounds))
    sums, squares = first.sum(axis=2), (first**2).sum(axis=2)
    rounds = np.full((len(rows), 1, 1), done := sampler.first_rounds)
    while True:
        variances = (squares - sums**2 / rounds[..., None]).sum(axis=1) / (rounds - 1) / rounds
        errors = np.sqrt(np.maximum(variances, 0))
        rough = errors.max(axis=(1, 2), initial=0) > (tolerance or np.inf)
        if not rough.any() or done >= MAX_ROUNDS:
            return sums.sum(axis=1) / rounds, errors
        for start in range(done, 2 * done, sampler.rounds_at_once):
            more = sampler.draw(
                rows[rough], range(start, min(start + sampler.rounds_at_once, 2 * done))
            )
            sums[rough] += more.sum(axis=2)
            squares[rough] += (more**2).sum(axis=2)
        rounds[rough] = done = 2 * done


def path_sampler(model: CalibratedModel, background: Floats, weights: Floats, seed: int) -> Sampler:
    """In each round, each background row gets an order of its own, forwards and backwards."""
    count, columns = background.shape
    starts = model.outputs(background)

    def orders_of(round_: int) -> Ints:
        rng = np.random.default_rng([seed, round_])
        return rng.permuted(np.tile(np.arange(columns), (count, 1)), axis=1)

    def draw(rows: Floats, rounds: range) -> Floats:
        forwards = np.stack([orders_of(round_) for round_ in rounds], axis=1)
        orders = np.concatenate([forwards, forwards[..., ::-1]], axis=1)
        totals = totals_along(model.scorer, rows, background, orders)
        steps = model.calibrator.outputs(model.scorer.linked(totals))
        gains = np.diff(steps, axis=-2)
        # Rounding on the way is shared among the steps that moved, so that the sum is exact.
        missed = (model.outputs(rows)[:, None] - starts)[:, :, None] - gains.sum(axis=-2)
        sizes = np.abs(gains)
        gains += sizes * (missed / np.maximum(sizes.sum(axis=-2), 1e-100))[..., None, :]
        others, paths = np.ogrid[:count, : orders.shape[1]]
        gains = gains[:, others[..., None], paths[..., None], np.argsort(orders)]
        return sum(np.split(gains, 2, axis=2)) * weights[:, None, None, None] / 2

    steps_a_row = 4 * count * columns * starts.shape[1]
    return Sampler(draw, 2, 2, int(np.clip(_STEPS_AT_ONCE // steps_a_row, 1, 25)))


def shap_sampler(model: CalibratedModel, background: Floats, weights: Floats, seed: int) -> Sampler:
    """shap's PermutationExplainer, for a model that is a black box to us.

    It is given the game of which columns are present, since its own masker has no weights and
    takes nearly equal values for equal.
    """
    import shap

    columns = background.shape[1]

    def draw_one(row: Floats, round_: int) -> Floats:
        def game(present: Floats) -> Floats:
            means = []
            for masks in np.array_split(present, -(-len(present) * background.size // 4_000_000)):
                mixed = np.where(masks[:, None], row, background).reshape(-1, columns)
                means.append(weights @ model.outputs(mixed).reshape(len(masks), len(weights), -1))
            return np.vstack(means)

        with _GLOBAL_RANDOM_STATE:
            state = np.random.get_state()
            explainer = shap.PermutationExplainer(
                game, np.zeros((1, columns)), seed=(seed + round_) % 2**32
            )
            found = explainer(
                np.ones((1, columns)),
                max_evals=2 * columns + 1,
                batch_size=2 * columns + 1,
                silent=True,
            )
            np.random.set_state(state)
        return found.values.reshape(columns, -1)

    def draw(rows: Floats, rounds: range) -> Floats:
        return np.array([[[draw_one(row, round_) for round_ in rounds]] for row in rows])

    return Sampler(draw, 4, 4, 25)
