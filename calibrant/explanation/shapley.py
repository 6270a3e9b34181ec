"""Interventional Shapley values of the calibrated probability, one for each of the user's columns.

Those of a single tree are exact. All others come from sampled orders of the columns, with their
standard errors.
"""

import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import beta

from ..arrays import Flags, Floats, Ints
from ..columns.schema import Schema
from ..columns.words import quoted
from ..errors import InputError
from ..formatting import joined
from ..models.model import CalibratedModel
from ..models.scorers import Trees
from ..models.scorers.trees import goes_right
from ..parallel import compiled, map_blocks
from .phrases import telling_phrases

if TYPE_CHECKING:
    import shap

_OPEN, _ROW, _OTHER = 0, 1, 2


def tree_shapley(
    tree: Trees, leaves: Floats, rows: Floats, background: Floats, weights: Floats
) -> Floats:
    """``(rows, columns, outputs)``. ``leaves`` holds the probabilities served at each node."""
    columns = rows.shape[1]
    sizes = np.arange(1, min(columns, tree.depth) + 2)
    chances = beta(sizes[:, None], sizes)  # a! b! / (a + b + 1)!
    others = tree.encoder.transform(background)

    def explain(block: slice) -> Floats:
        features = tree.encoder.transform(rows[block])
        shapley = np.zeros((len(features), columns, leaves.shape[1]))
        _walk(
            features,
            others,
            weights,
            *tree.nodes[1:],
            tree.encoder.columns,
            leaves,
            chances,
            shapley,
        )
        return shapley

    return np.concatenate(map_blocks(explain, len(rows), 32))


@compiled
def _walk(
    rows: Floats,
    others: Floats,
    weights: Floats,
    features: Ints,
    thresholds: Floats,
    sets: Flags,
    set_of: Ints,
    children: Ints,
    column_of: Ints,
    leaves: Floats,
    chances: Floats,
    shapley: Floats,
) -> None:
    """Go down the tree with a row and a background row, and branch only where they part.

    A leaf is reached when the columns decided on the way are taken from the right one of the two
    rows. With a columns from the row and b from the other, its Shapley values are closed in form.
    """
    side = np.zeros(shapley.shape[1], np.int8)
    decided = np.empty(len(chances), np.int64)
    detours = np.empty((len(chances), 3), np.int64)  # node, columns decided, of them the row's
    for row, other in np.ndindex(len(rows), len(others)):
        detours[0], pending = 0, 1
        while pending:
            pending -= 1
            node, count, own = detours[pending, 0], detours[pending, 1], detours[pending, 2]
            if count:
                side[decided[count - 1]] = _OTHER
            while features[node] >= 0:
                feature = features[node]
                column = column_of[feature]
                threshold, which = thresholds[node], set_of[node]
                mine = np.int64(goes_right(rows[row, feature], threshold, sets, which))
                theirs = np.int64(goes_right(others[other, feature], threshold, sets, which))
                if mine != theirs and side[column] == _OPEN:
                    decided[count], side[column] = column, _ROW
                    detours[pending, 0] = children[node, theirs]
                    detours[pending, 1], detours[pending, 2] = count + 1, own
                    count, own, pending = count + 1, own + 1, pending + 1
                node = children[node, theirs if side[column] == _OTHER else mine]
            gain, loss = chances[own - 1, count - own], -chances[own, count - own - 1]
            for output in range(leaves.shape[1]):
                value = weights[other] * leaves[node, output]
                for at in range(count):
                    share = gain if side[decided[at]] == _ROW else loss
                    shapley[row, decided[at], output] += value * share
            for at in range(detours[pending - 1, 1] if pending else 0, count):
                side[decided[at]] = _OPEN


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


@dataclass(frozen=True, eq=False)
class Contributions:
    """For each row and output, ``base`` plus the columns' ``shapley`` is the probability served."""

    schema: Schema
    outputs: tuple[str, ...]
    """The positive class of two, or else every class."""
    rows: Floats
    base: Floats
    shapley: Floats
    """``(rows, columns, outputs)``."""
    errors: Floats
    """Their standard errors."""
    phrases: dict[tuple[int, int], list[list[str]]]
    """For each text cell, by its row and column, the `telling_phrases` of each output."""

    usual: Floats
    """``(2, columns)``: the background's lower and upper terciles, or NaN for a discrete column."""

    def fact(self, row: int, position: int, output: int) -> str:
        """Say what a cell holds, of a text only the words that counted: ``contains 'late'``."""
        text = self.schema.texts_of(self.rows[row])[position]
        if (row, position) not in self.phrases:
            value, (low, high) = self.rows[row, position], self.usual[:, position]
            is_date = self.schema.columns[position].kind == "date"
            below, above = ("early", "late") if is_date else ("low", "high")
            return (
                f"is {text}"
                + f" ({below})" * bool(value < low)
                + f" ({above})" * bool(value > high)
            )
        if (phrases := self.phrases[row, position][output]) in ([], [text.strip()]):
            return f"is {quoted(text)}"
        return f"contains {joined([*map(quoted, phrases)])}"

    @property
    def probabilities(self) -> Floats:
        """Give the ``(rows, outputs)`` probabilities that the values add up to."""
        return self.base + self.shapley.sum(axis=1)

    @property
    def explained_class(self) -> Ints:
        """Give the output that each row's explanation is about: the positive or likeliest one."""
        return self.probabilities.argmax(axis=1)

    @property
    def most_moved(self) -> int:
        """Give the output that the columns move most, which figures of many rows are about."""
        return int(np.abs(self.shapley).sum(axis=(0, 1)).argmax())

    def long_table(self) -> pd.DataFrame:
        """Tabulate each row's cell and SHAP value in each column, for the `most_moved` class."""
        count, columns = self.rows.shape
        return pd.DataFrame(
            {
                "row": np.arange(count).repeat(columns),
                "class": self.outputs[self.most_moved],
                "column": [*self.schema.names] * count,
                "value": [text for row in self.rows for text in self.schema.texts_of(row)],
                "shap": self.shapley[..., self.most_moved].ravel(),
            }
        )

    def of_explained_class(self, array: Floats) -> Floats:
        """Pick each row's explained class from a ``(rows, ..., outputs)`` array."""
        return array[np.arange(len(array)), ..., self.explained_class]

    def importance(self) -> pd.DataFrame:
        """Rank the columns by their mean absolute SHAP value."""
        sizes = np.abs(self.shapley).mean(axis=(0, 2))
        table = pd.DataFrame({"column": self.schema.names, "mean_abs_shap": sizes})
        return table.sort_values("mean_abs_shap", ascending=False, kind="stable")

    def table(self) -> pd.DataFrame:
        """Tabulate each row's base value and SHAP values, for the class that it is about."""
        shapley = self.of_explained_class(self.shapley)
        # A column called "base" gets an underscore, so that shap_base keeps its meaning.
        names = [f"shap_{name}{'_' * (name.rstrip('_') == 'base')}" for name in self.schema.names]
        cells = np.column_stack([self.base[self.explained_class], shapley])
        return pd.DataFrame(cells, columns=["shap_base", *names])

    def explanation(self, cells: np.ndarray) -> "shap.Explanation":
        """Give shap's own form, with the user's ``cells``. Two classes have no axis of outputs."""
        import shap

        binary = len(self.outputs) == 1
        part = 0 if binary else slice(None)
        return shap.Explanation(
            self.shapley[..., part],
            base_values=np.tile(self.base, (len(self.rows), 1))[..., part],
            data=cells,
            display_data=cells.astype(object),
            feature_names=list(self.schema.names),
            output_names=None if binary else list(self.outputs),
            error_std=self.errors[..., part],
        )


def contributions(
    model: CalibratedModel,
    rows: Floats,
    tolerance: float | None = None,
    background: Floats | None = None,
) -> Contributions:
    """Give the interventional Shapley values of ``(rows, columns)`` values.

    They are exact for a single tree, and else sampled until their standard errors are within any
    ``tolerance``. ``background`` replaces the model's own. Lundberg and Lee, NeurIPS 2017.
    """
    if tolerance is not None and not tolerance > 0:
        raise InputError(f"The tolerance must be above 0, not {tolerance}.")
    if background is None:
        background, weights = model.background.values, model.background.weights
    else:
        weights = np.full(len(background), 1 / len(background))
    shapley, errors = _shapley(model, rows, background, weights, tolerance)
    if tolerance and errors.max() > tolerance:
        warnings.warn(
            f"After {MAX_ROUNDS} rounds a standard error is still {errors.max():.2g}.", stacklevel=1
        )
    outputs = model.target.classes[-shapley.shape[2] :]
    is_text = np.array([column.kind == "text" for column in model.schema.columns])
    phrases = {
        (row, position): telling_phrases(model, rows[row], position, shapley[row, position])
        for row, position in np.argwhere(is_text & ~np.isnan(rows)).tolist()
    }
    base = weights @ model.outputs(background)
    return Contributions(
        model.schema, outputs, rows, base, shapley, errors, phrases, _usual(model, background)
    )


def _usual(model: CalibratedModel, background: Floats) -> Floats:
    """Give each number's terciles. A blank sorts last, so the filled values come first."""
    filled = (~np.isnan(background)).sum(axis=0)
    terciles = np.take_along_axis(
        np.sort(background, axis=0), np.outer([1, 2], filled) // 3, axis=0
    )
    return np.where([each.is_discrete for each in model.schema.columns], np.nan, terciles)


def _shapley(
    model: CalibratedModel,
    rows: Floats,
    background: Floats,
    weights: Floats,
    tolerance: float | None,
) -> tuple[Floats, Floats]:
    scorer = model.scorer
    if isinstance(scorer, Trees) and len(scorer.roots) == 1 and not len(scorer.encoder.pairs):
        leaves = model.calibrator.outputs(scorer.linked(scorer.bias + scorer.leaves))
        exact = tree_shapley(scorer, leaves, rows, background, weights)
        return exact, np.zeros_like(exact)
    make = path_sampler if scorer.has_paths else shap_sampler
    sampler = make(model, background, weights, model.provenance.seed)
    blocks = map_blocks(
        lambda block: sample_shapley(sampler, rows[block], tolerance),
        len(rows),
        sampler.rows_at_once,
    )
    shapley, errors = map(np.concatenate, zip(*blocks, strict=True))
    return shapley, errors
