"""LIME, with a measure of how far to trust it. The only module that imports the lime package.

LIME draws each column from the training table, and weighs a neighbour by ``exp(-m / 2w²)``, where
m counts the columns that fall in another range than the row's. That weight is a product over
columns, so we draw from the weighted distribution itself, and no draw is wasted at a narrow
width. Sobol points in place of random ones steady the result further.

A column that stays in range keeps the row's own value, where lime would draw another from the
range. The rules then explain this row, even when it lies at the far end of a wide range.

Two more changes let a line fit. It is fitted to the log odds, since probabilities level off near 0
and 1, where the rows of most interest lie. And a number's rule has one side: the values on both
sides of a middle range push opposite ways, which no single weight can follow.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from ..arrays import Flags, Floats, Ints, modelled_classes
from ..columns.schema import Schema
from ..columns.strings import carrying
from ..columns.words import quoted
from ..config import LimeConfig
from ..models.model import CalibratedModel
from ..parallel import compiled

_BITS = 30
_SUREST = 1e-5
_RAREST = 0.05
"""Each column both keeps and leaves the row's range this often, or its weight would be noise."""


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """The range that each of a row's values lies in, and draws of rows around it."""

    row: Floats
    varied: Ints
    """The positions of the columns that neighbours may change. All below is of those alone."""
    ordered: Floats
    """The training sample, each column sorted by itself, so that a range is a run of rows."""
    first: Ints
    alike: Ints
    """Where each column's run in the row's range starts, and its length."""
    rules: list[str]

    @classmethod
    def of(
        cls, row: Floats, schema: Schema, ordered: Floats, cuts: Mapping[int, float | None]
    ) -> "Neighbourhood":
        """Find a ``(columns,)`` row's side of the cut of each column to vary, by its position."""
        ranges = [_range_of(schema, row, at, ordered[:, at], each) for at, each in cuts.items()]
        rules, inside = [rule for rule, _ in ranges], np.array([mask for _, mask in ranges])
        varied = np.array([*cuts])
        return cls(row, varied, ordered[:, varied], inside.argmax(1), inside.sum(1), rules)

    def keeping(self, width: float) -> Floats:
        """Give the chance that each column stays in the row's range."""
        share = self.alike / len(self.ordered)
        chance = share / (share + (1 - share) * np.exp(-0.5 / width**2))
        return np.where(share == 1, 1, chance.clip(_RAREST, 1 - _RAREST))

    def draw(self, width: float, points: Floats) -> tuple[Floats, Flags]:
        """Give a neighbour for each point of the unit cube, and which columns it keeps in range."""
        chances = self.keeping(width)
        values, own = np.tile(np.asarray(self.row), (len(points), 1)), self.row[self.varied]
        values[:, self.varied] = _draw(points, chances, own, self.ordered, self.first, self.alike)
        return carrying(values, self.row, self.ordered), points < chances


@compiled
def _draw(
    points: Floats, chances: Floats, row: Floats, ordered: Floats, first: Ints, alike: Ints
) -> Floats:
    """Keep the row's value below the chance. Higher coordinates span those out of its range."""
    values, size = np.empty_like(points), len(ordered)
    for column in range(len(row)):
        scale = (size - alike[column]) / max(1 - chances[column], 1e-9)
        for at in range(len(points)):
            excess = points[at, column] - chances[column]
            place = first[column] + alike[column] + int(max(excess, 0) * scale)
            other = ordered[place - size * (place >= size), column]
            values[at, column] = row[column] if excess < 0 else other
    return values


def _range_of(
    schema: Schema, row: Floats, position: int, sample: Floats, cut: float | None
) -> tuple[str, Flags]:
    column, value = schema.columns[position], row[position]
    if np.isnan(value):
        return f"{column.name} is missing", np.isnan(sample)
    if cut is None:
        text = schema.texts_of(row)[position]
        return f"{column.name} = {quoted(text) if column.kind == 'text' else text}", sample == value
    if value <= cut:
        return f"{column.name} <= {column.text(cut)}", sample <= cut
    return f"{column.name} > {column.text(cut)}", sample > cut


def sobol_points(start: int, stop: int, shift: Ints) -> Floats:
    """Give part of the Sobol sequence. Each `random_shift` makes an independent copy of it."""
    return (_sobol(len(shift), 1 << (stop - 1).bit_length())[start:stop] ^ shift) / 2**_BITS


def random_shift(columns: int, rng: np.random.Generator) -> Ints:
    """Draw a digital shift, which makes Sobol points random and keeps them evenly spread."""
    return rng.integers(2**_BITS, size=columns, dtype=np.uint32)


@lru_cache(maxsize=16)
def _sobol(columns: int, count: int) -> Ints:
    from scipy.stats import qmc

    return (qmc.Sobol(columns, bits=_BITS, rng=0).random(count) * 2**_BITS).astype(np.uint32)


WIDTHS = (0.5, 0.65, 0.85, 1.2)
"""lime's default, 0.75 √columns, weighs nearly the whole table alike. These stay near the row."""
TOP = 5
_MOST_VARIED = 200
"""A fit costs the cube of its columns, so of more, those with the largest SHAP values vary."""
_DRAWS = 4
_SWEEP_SAMPLES = 512
LEAST_FIDELITY, LEAST_STABILITY, MOST_MISS = 0.5, 0.6, 0.2


@dataclass(frozen=True, eq=False)
class LimeExplanation:
    """A linear model of one class's log odds near one row."""

    label: str
    """The class: the positive of two, or else the likeliest."""
    probability: float
    local_prediction: float
    """What the linear model gives for the row, to hold beside `probability`."""
    fidelity: float
    """The share of the probability's variance among the neighbours that it explains (R²)."""
    stability: float
    """How far the top five columns agree between independent halves of the draws (Jaccard)."""
    shap_agreement: float
    """The share of the top five that are in SHAP's top five too."""
    width: float
    samples: int
    sweep: pd.DataFrame = field(repr=False)
    """Fidelity, stability and the share of columns changed, at each width that was tried."""
    rules: pd.DataFrame = field(repr=False)
    """``column``, ``rule`` and ``weight``, largest first.

    A weight is what the row's probability would lose if that rule alone did not hold.
    """

    @property
    def reliable(self) -> bool:
        """Say whether the rules fit the model, are stable, and come near the row's probability."""
        return (
            self.fidelity >= LEAST_FIDELITY
            and self.stability >= LEAST_STABILITY
            and abs(self.local_prediction - self.probability) <= MOST_MISS
        )

    def as_list(self) -> list[tuple[str, float]]:
        """List each rule with its weight, as lime does."""
        return list(zip(self.rules["rule"], self.rules["weight"].tolist(), strict=True))


def quality_of(explanation: LimeExplanation) -> dict[str, Any]:
    """Give the measures that go into JSON and tables."""
    about = ("label", "probability", "local_prediction", "width", "samples")
    trust = ("fidelity", "stability", "shap_agreement", "reliable")
    return {name: getattr(explanation, name) for name in (*about, *trust)}


class Lime:
    """LIME for one model's rows. Ribeiro, Singh and Guestrin, KDD 2016."""

    def __init__(self, model: CalibratedModel, config: LimeConfig) -> None:
        self._model, self._config = model, config
        self._rough = replace(model, scorer=model.scorer.rough())
        self._ordered = np.sort(model.background.sample, axis=0)
        self._cuts = _cut_points(model, config.discretizer)

    def explain(self, row: Floats, shapley: Floats, seed: int) -> LimeExplanation:
        """Fit rules near a ``(columns,)`` row, and compare them with its SHAP values."""
        model, config = self._model, self._config
        served = model.outputs(row[None])[0]
        output = int(served.argmax())
        varied = np.sort(np.argsort(-np.abs(shapley), kind="stable")[:_MOST_VARIED])
        cuts = self._nearest_cuts(row, varied, output)
        near = Neighbourhood.of(row, model.schema, self._ordered, cuts)
        sweep = self._sweep(near, output)
        width = float(sweep["width"][(sweep["fidelity"] * sweep["stability"]).idxmax()])
        draws = _Draws(self._rough, near, output, width, seed).grown_to(config.samples)
        while (stability := draws.stability()) < 1 and 2 * draws.size <= config.max_samples:
            draws.grown_to(2 * draws.size)
        weights, fidelity, local_prediction = _fit_surrogate(draws, served[output], config)
        names = [model.schema.names[at] for at in varied]
        rules = [(names[at], near.rules[at], float(weight)) for at, weight in weights]
        top = {int(varied[at]) for at, _ in weights[:TOP]}
        return LimeExplanation(
            model.target.classes[modelled_classes(len(model.target.classes))[output]],
            float(served[output]),
            local_prediction,
            fidelity,
            stability,
            len(top & _top(shapley)) / len(top),
            width,
            draws.size,
            sweep,
            pd.DataFrame(rules, columns=["column", "rule", "weight"]),
        )

    def _nearest_cuts(self, row: Floats, varied: Ints, output: int) -> dict[int, float | None]:
        """Take the cut below each number or the one above it, whichever hides the larger change."""
        chosen: dict[int, float | None] = dict.fromkeys(varied.tolist())
        tried = []
        for at in chosen:
            if (cuts := self._cuts[at]) is None or np.isnan(row[at]):
                continue
            place = int(np.searchsorted(cuts, row[at]))
            ends, sample = cuts[max(place - 1, 0) : place + 1], self._ordered[:, at]
            chosen[at] = ends[0]
            sides = sample[sample <= ends[0]], sample[sample > ends[-1]]
            if len(ends) == 2 and all(map(len, sides)):
                tried.append((at, ends, [each[len(each) // 2] for each in sides]))
        rows = np.tile(row, (1 + 2 * len(tried), 1))
        for number, (at, _, middles) in enumerate(tried):
            rows[1 + 2 * number : 3 + 2 * number, at] = middles
        served = self._rough.outputs(carrying(rows, row))[:, output]
        changes = np.abs(served[1:] - served[0]).reshape(-1, 2)
        for (at, ends, _), change in zip(tried, changes, strict=True):
            chosen[at] = ends[change.argmax()]
        return chosen

    def _sweep(self, near: Neighbourhood, output: int) -> pd.DataFrame:
        """Try each width, with draws that ignore the seed, so that every seed picks the same."""
        rows = []
        for width in (self._config.width,) if self._config.width else WIDTHS:
            draws = _Draws(self._rough, near, output, width, seed=2**32).grown_to(_SWEEP_SAMPLES)
            rows.append(
                (width, draws.fidelity(), draws.stability(), 1 - near.keeping(width).mean())
            )
        return pd.DataFrame(rows, columns=["width", "fidelity", "stability", "columns_changed"])


class _Draws:
    """Independent draws of neighbours, with the model's probability for each."""

    def __init__(
        self, model: CalibratedModel, near: Neighbourhood, output: int, width: float, seed: int
    ) -> None:
        self._model, self._near, self._output, self._width = model, near, output, width
        rng, columns = np.random.default_rng(seed), len(near.varied)
        self._shifts = [random_shift(columns, rng) for _ in range(_DRAWS)]
        self.kept = np.empty((_DRAWS, 0, columns), bool)
        self.probabilities = np.empty((_DRAWS, 0))
        # Each draw's sums of products of 1, the kept columns and the probability.
        self._moments = np.zeros((_DRAWS, columns + 2, columns + 2))

    @property
    def size(self) -> int:
        return self.probabilities.size

    def grown_to(self, size: int) -> "_Draws":
        points = [
            sobol_points(self.size // _DRAWS, size // _DRAWS, shift) for shift in self._shifts
        ]
        values, kept = self._near.draw(self._width, np.vstack(points))
        probabilities = self._model.outputs(values)[:, self._output]
        terms = np.column_stack([np.ones(len(kept)), kept, probabilities]).reshape(
            _DRAWS, -1, kept.shape[1] + 2
        )
        self._moments += terms.mT @ terms
        self.kept = np.hstack([self.kept, kept.reshape(_DRAWS, -1, kept.shape[1])])
        self.probabilities = np.hstack([self.probabilities, probabilities.reshape(_DRAWS, -1)])
        return self

    def _ridge(self, draws: Iterable[int]) -> tuple[Floats, float]:
        """Give the weights and R² of lime's regression on all columns, for some of the draws."""
        moments = self._moments[list(draws)].sum(axis=0)
        scatter = moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:]) / moments[0, 0]
        if scatter[-1, -1] < 1e-12 * moments[0, 0]:  # The probability is flat here.
            return np.zeros(len(scatter) - 1), 1.0
        weights = np.linalg.solve(scatter[:-1, :-1] + np.eye(len(scatter) - 1), scatter[:-1, -1])
        return weights, float(weights @ scatter[:-1, -1] / scatter[-1, -1])

    def fidelity(self) -> float:
        return self._ridge(range(_DRAWS))[1]

    def stability(self) -> float:
        tops = [_top(self._ridge(half)[0]) for half in combinations(range(_DRAWS), _DRAWS // 2)]
        # Combinations come in an order in which the reverse of the list holds their complements.
        return float(
            np.mean([len(a & b) / len(a | b) for a, b in zip(tops, tops[::-1], strict=True)])
        )


def _top(weights: Floats) -> set[int]:
    return set(np.argsort(-np.abs(weights), kind="stable")[:TOP].tolist())


def _cut_points(model: CalibratedModel, discretizer: str) -> list[Floats | None]:
    """Let lime cut the columns into ranges, one at a time, since it cannot take blanks."""
    from lime import discretize

    kind = getattr(discretize, f"{discretizer.title()}Discretizer")
    sample = model.background.sample
    served = model.probabilities(sample)
    labels = (
        served.argmax(axis=1) if served.shape[1] > 2 else served[:, 1] > np.median(served[:, 1])
    )

    def cuts(values: Floats) -> Floats:
        filled = ~np.isnan(values)
        data = values[filled, None]
        return np.unique(kind(data, [], [""], labels[filled]).bins(data, labels[filled])[0])

    pairs = zip(model.schema.columns, sample.T, strict=True)
    return [
        None if c.is_discrete or np.isnan(values).all() else cuts(values) for c, values in pairs
    ]


def _fit_surrogate(
    draws: _Draws, probability: float, config: LimeConfig
) -> tuple[list[tuple[int, float]], float, float]:
    """Let lime pick the columns and fit their log odds. It wants the row first.

    Give what each rule adds to the row's probability, the fit's R² and its probability of the row.
    Weights of ``p(1 - p)`` make the fit nearly a logistic regression (Berkson 1953).
    """
    from lime.lime_base import LimeBase

    kept = np.vstack([np.ones(draws.kept.shape[2]), *draws.kept])
    served = np.append(probability, draws.probabilities)
    flat, bounded = np.ptp(served) < 1e-12, served.clip(_SUREST, 1 - _SUREST)
    information = bounded * (1 - bounded)
    intercept, rules, _, (own,) = LimeBase(
        lambda _: information / information.mean(), random_state=0
    ).explain_instance_with_data(
        kept,
        logit(bounded)[:, None],
        np.zeros(len(kept)),
        0,
        config.features,
        "highest_weights" if flat else config.feature_selection,
    )
    columns, weights = np.transpose(rules)
    fitted = expit(intercept + kept[:, columns.astype(int)] @ weights)
    fidelity = 1.0 if flat else max(0.0, 1 - np.mean((served - fitted) ** 2) / served.var())
    effects = expit(own) - expit(own - weights)
    ranked = [(int(columns[at]), effects[at]) for at in np.argsort(-abs(effects), kind="stable")]
    return ranked, float(fidelity), float(expit(own))
