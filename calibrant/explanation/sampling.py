"""Shapley values from sampled orders of the columns, with their standard errors."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from calibrant.arrays import Flags, Floats, Ints
from calibrant.models.model import CalibratedModel

MAX_ROUNDS = 1024
RELATIVE_ERROR = 0.027
"""By default a row's errors are at most this share of its values, both as root mean squares."""
ROUNDING = 1e-3
"""The most that the end of a path may be off. An SVM's paths are in single precision."""
_FEWEST_ORDERS = 20
"""With a small background, two rounds may agree by chance, and would then claim no error."""
_STEPS_AT_ONCE = 500_000
_GLOBAL_RANDOM_STATE = threading.Lock()


@dataclass(frozen=True)
class Sampler:
    """A sampler draws rounds of estimates, and says how many it can hold in memory."""

    draw: Callable[[Floats, range], Floats]
    """For rows and rounds, ``(rows, parts, rounds, columns, outputs)``. The parts of a round are
    drawn independently and add up to an estimate. A round is the same for every row."""
    first_rounds: int
    most_rounds: int
    """Without a tolerance, no row gets more."""
    rounds_at_once: int
    rows_at_once: int


def sample_shapley(
    sampler: Sampler, rows: Floats, tolerance: float | None
) -> tuple[Floats, Floats]:
    """Estimate ``(rows, columns, outputs)`` Shapley values and their standard errors.

    A row gets more rounds until its errors are within the tolerance or, without one, within
    `RELATIVE_ERROR`. That depends on the row alone, so its values are the same in any batch.
    """
    first = sampler.draw(rows, range(sampler.first_rounds))
    sums, squares = first.sum(axis=2), (first**2).sum(axis=2)
    rounds = np.full((len(rows), 1, 1), done := sampler.first_rounds)
    while True:
        variances = (squares - sums**2 / rounds[..., None]).sum(axis=1) / (rounds - 1) / rounds
        shapley, errors = sums.sum(axis=1) / rounds, np.sqrt(np.maximum(variances, 0))
        rough = _too_rough(shapley, errors, tolerance)
        if not rough.any() or done >= (MAX_ROUNDS if tolerance else sampler.most_rounds):
            return shapley, errors
        goal = min(done + max(1, done // 2), MAX_ROUNDS)
        for start in range(done, goal, sampler.rounds_at_once):
            more = sampler.draw(rows[rough], range(start, goal)[: sampler.rounds_at_once])
            sums[rough] += more.sum(axis=2)
            squares[rough] += (more**2).sum(axis=2)
        rounds[rough] = done = goal


def _too_rough(shapley: Floats, errors: Floats, tolerance: float | None) -> Flags:
    if tolerance:
        return errors.max(axis=(1, 2), initial=0) > tolerance
    return (errors**2).sum(axis=(1, 2)) > RELATIVE_ERROR**2 * (shapley**2).sum(axis=(1, 2))


def path_sampler(model: CalibratedModel, background: Floats, weights: Floats, seed: int) -> Sampler:
    """Sample permutations antithetically, on the scorer's own compiled paths.

    In each round, each background row gets an order of its own, forwards and backwards, as in
    shap's PermutationExplainer.
    """
    count, columns = background.shape
    origins = model.scorer.totals(background)

    def served(totals: Floats) -> Floats:
        return model.calibrator.outputs(model.scorer.linked(totals))

    starts = served(origins)

    def orders_of(round_: int) -> Ints:
        rng = np.random.default_rng([seed, round_])
        return rng.permuted(np.tile(np.arange(columns), (count, 1)), axis=1)

    def draw(rows: Floats, rounds: range) -> Floats:
        forwards = np.stack([orders_of(round_) for round_ in rounds], axis=1)
        orders = np.concatenate([forwards, forwards[..., ::-1]], axis=1)
        totals = model.scorer.totals_along(rows, background, orders)
        ends = model.scorer.totals(rows)
        _check_ends(totals, origins, ends)
        gains = np.diff(served(totals), axis=-2)
        # Rounding on the way is shared among the steps that moved, so that the sum is exact.
        missed = (served(ends)[:, None] - starts)[:, :, None] - gains.sum(axis=-2)
        sizes = np.abs(gains)
        gains += sizes * (missed / np.maximum(sizes.sum(axis=-2), 1e-100))[..., None, :]
        others, paths = np.ogrid[:count, : orders.shape[1]]
        gains = gains[:, others[..., None], paths[..., None], np.argsort(orders)]
        return sum(np.split(gains, 2, axis=2)) * weights[:, None, None, None] / 2

    steps_a_row = 4 * count * columns * starts.shape[1]
    rows_at_once = int(np.clip(_STEPS_AT_ONCE // steps_a_row, 1, 25))
    # A row whose values nearly cancel needs many rounds, which only a narrow table can afford.
    most_rounds = int(np.clip(130_000 // columns**3, 19, 300))
    return Sampler(draw, max(2, _FEWEST_ORDERS // count), most_rounds, 2, rows_at_once)


def _check_ends(totals: Floats, origins: Floats, ends: Floats) -> None:
    """Make sure that only rounding parts each path's ends from the scorer's own totals."""
    errors = np.maximum(
        np.abs(totals[..., 0, :] - origins[:, None]),
        np.abs(totals[..., -1, :] - ends[:, None, None]),
    )
    if errors.max(initial=0) > ROUNDING + 1e-9 * np.abs(totals).max(initial=0):
        raise RuntimeError(f"A SHAP path misses the model's own total by {errors.max():.2g}.")


def shap_sampler(model: CalibratedModel, background: Floats, weights: Floats, seed: int) -> Sampler:
    """Sample with shap's PermutationExplainer, for a model that is a black box to us.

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

    return Sampler(draw, 4, 4, 4, 25)
