"""Examples are the encoded rows that one fit learns from."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from calibrant.arrays import Flags, Floats, Ints, modelled_classes, sample_rows
from calibrant.data.dataset import Dataset
from calibrant.models.encoding import BLANK, Encoder
from calibrant.models.libraries import weights_for


@dataclass(frozen=True, eq=False)
class Examples:
    """These are the encoded rows of one fit."""

    dataset: Dataset
    rows: Ints
    encoder: Encoder
    features: Floats
    outcomes: Ints
    weights: Floats | None
    training_rows: int
    """The size of the whole training set. Every fold decides by it, so that all decide alike."""
    column_directions: Ints
    """For each column, 1 or -1 where the score may only rise or only fall with it, and else 0."""

    @property
    def outputs(self) -> list[int]:
        """List the classes that get a score of their own."""
        return modelled_classes(self.outcomes.max() + 1)

    @property
    def directions(self) -> Ints:
        """Give each feature the direction of its column. A blank is neither high nor low."""
        return self.column_directions[self.encoder.columns] * (self.encoder.operations != BLANK)

    def fit(self, estimator: Any, **more: Any) -> Any:
        """Fit an estimator to these rows, with their weights if they have any."""
        weights = weights_for(estimator, self.weights)
        return estimator.fit(self.features, self.outcomes, **weights, **more)

    def take(self, kept: Ints | Flags) -> "Examples":
        """Keep some of the rows."""
        return replace(
            self,
            rows=self.rows[kept],
            features=self.features[kept],
            outcomes=self.outcomes[kept],
            weights=None if self.weights is None else self.weights[kept],
        )

    def sample(self, most: int) -> "Examples":
        """Draw about that many rows, with every class among them."""
        one_of_each = np.unique(self.outcomes, return_index=True)[1]
        return self.take(np.union1d(sample_rows(len(self.outcomes), most), one_of_each))
