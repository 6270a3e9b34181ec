"""Interventional Shapley values of the calibrated probability, one a column of the user's."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from calibrant.arrays import Floats, Ints
from calibrant.data.schema import Schema
from calibrant.errors import InputError
from calibrant.explanation.exact import tree_shapley
from calibrant.explanation.sampling import MAX_ROUNDS, path_sampler, sample_shapley, shap_sampler
from calibrant.models.model import CalibratedModel
from calibrant.models.scorers import Trees
from calibrant.parallel import map_blocks

if TYPE_CHECKING:
    import shap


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

    @property
    def probabilities(self) -> Floats:
        """Give the ``(rows, outputs)`` probabilities that the values add up to."""
        return self.base + self.shapley.sum(axis=1)

    @property
    def explained_class(self) -> Ints:
        """Give the output that each row's explanation is about: the positive or likeliest one."""
        return self.probabilities.argmax(axis=1)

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
    return Contributions(
        model.schema, outputs, rows, weights @ model.outputs(background), shapley, errors
    )


def _shapley(
    model: CalibratedModel,
    rows: Floats,
    background: Floats,
    weights: Floats,
    tolerance: float | None,
) -> tuple[Floats, Floats]:
    scorer = model.scorer
    if isinstance(scorer, Trees) and len(scorer.roots) == 1:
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
