"""How scikit-learn fits each built-in model, and how that fit becomes a scorer."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from calibrant.arrays import Flags, Floats, Ints, modelled_classes, sample_rows
from calibrant.data.dataset import Dataset
from calibrant.data.splits import held_out
from calibrant.errors import InputError
from calibrant.models.encoding import BLANK, Encoder
from calibrant.models.libraries import weights_for
from calibrant.models.made_up import Cases, made_up_rows
from calibrant.models.scorers import Additive, Kernel, Scorer
from calibrant.models.scorers.estimator import EstimatorScorer, link_of
from calibrant.own_models.conversion import Inexact, convert_features, is_tree_ensemble
from calibrant.own_models.estimators import path_of
from calibrant.training.centroids import find_centroids, fit_machines
from calibrant.training.features import Numbers
from calibrant.training.scorecards import fit_scorecard


@dataclass(frozen=True, eq=False)
class Examples:
    """The encoded rows of one fit."""

    dataset: Dataset
    rows: Ints
    encoder: Encoder
    features: Floats
    outcomes: Ints
    weights: Floats | None
    column_directions: Ints
    """For each column, 1 or -1 where the score may only rise or only fall with it, and else 0."""

    @property
    def outputs(self) -> list[int]:
        """List the classes that get a score of their own."""
        return modelled_classes(self.outcomes.max() + 1)

    @property
    def directions(self) -> Ints:
        """Give each feature the direction of its column. A blank is neither high nor low."""
        own = self.column_directions[self.encoder.columns] * (self.encoder.operations != BLANK)
        first, second, signs = self.encoder.pairs.T
        return np.append(own, np.sign(own[first] + signs * own[second]))

    def filled(self, position: int) -> tuple[Floats, Cases]:
        """Give a column's cells that are not blank, and whose they are."""
        cells = self.dataset.values[self.rows, position]
        rows = self.rows[~np.isnan(cells)]
        return cells[~np.isnan(cells)], Cases.of(rows, self.dataset.groups, self.dataset.min_cases)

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


_GAMMA = 0.6
"""The SVM's default gamma, times the features' total variance."""
SAMPLED_ROWS = 50_000
"""The most rows behind the SVM, and behind each tree of a forest."""
_CLUSTERED_ROWS = 6000
EARLY_STOPPING_ROWS, EARLY_STOPPING_EVENTS = 12_500, 600
"""Boosting stops early from this many rows, and rows of the rarest class. With fewer, the rows that
it must hold out cost more than a better number of trees gains."""


def fit_estimator(estimator: Any, examples: Examples) -> Scorer:
    """Fit any classifier. Its trees are converted where that is exact, and else it is kept."""
    why_slow = ""
    if is_tree_ensemble(examples.fit(estimator)):
        try:
            return convert_features(estimator, examples.encoder, examples.features)
        except Inexact as reason:
            why_slow = str(reason)
    return EstimatorScorer(link_of(estimator), examples.encoder, estimator, why_slow)


@dataclass(frozen=True)
class Recipe:
    """An estimator class, and how its fit becomes a scorer."""

    estimator: str
    fit: Callable[[Any, Examples], Scorer] = fit_estimator
    defaults: dict[str, Any] = field(default_factory=dict)
    large: tuple[int, str] | None = None
    """Above this many training rows the fit takes a short cut, which the run tells in this note."""
    numbers: Numbers = "linear"
    keeps_directions: bool = False
    """Whether ``fit`` itself keeps the score monotone, with no hyperparameter for it."""
    defaults_for: Callable[[Dataset], dict[str, Any]] | None = None
    """A function that gives the defaults that depend on the table."""
    overfits: bool = False
    """Whether the spread of its log odds depends on its number of rows, as in boosting."""
    takes_pairs: bool = False
    """Whether it also gets ratios and differences of columns. In a blend it must show a gain."""


def _fit_tree(estimator: Any, examples: Examples) -> Scorer:
    return convert_features(examples.fit(estimator), examples.encoder, examples.features)


def _fit_forest(estimator: Any, examples: Examples) -> Scorer:
    if estimator.bootstrap and estimator.max_samples is None:
        estimator.set_params(max_samples=min(len(examples.outcomes), SAMPLED_ROWS))
    return _fit_tree(estimator, examples)


def _boosting_length(dataset: Dataset) -> dict[str, Any]:
    rarest = np.bincount(dataset.outcomes).min()
    if len(dataset) < EARLY_STOPPING_ROWS or rarest < EARLY_STOPPING_EVENTS:
        return {"max_iter": 200, "early_stopping": False}
    return {"max_iter": 1000, "early_stopping": True, "n_iter_no_change": 20}


def _fit_boosting(estimator: Any, examples: Examples) -> Scorer:
    if estimator.early_stopping is True and isinstance(estimator.validation_fraction, float):
        _stop_early(estimator, examples)
    else:
        examples.fit(estimator)
    if estimator.is_categorical_ is not None:
        return EstimatorScorer("probability", examples.encoder, estimator)
    return convert_features(estimator, examples.encoder, examples.features)


def _stop_early(estimator: Any, examples: Examples) -> None:
    """Stop on whole groups, or on the latest rows. scikit-learn's own choice of rows would leak."""
    dataset, classes = examples.dataset, len(examples.dataset.target.classes)
    apart = held_out(dataset, examples.rows, estimator.validation_fraction, seed=0)
    fitted, checked = examples.take(~apart), examples.take(apart)
    if any(len(np.unique(part.outcomes)) < classes for part in (fitted, checked)):
        examples.fit(estimator)
        return
    weights = {} if checked.weights is None else {"sample_weight_val": checked.weights}
    fitted.fit(estimator, X_val=checked.features, y_val=checked.outcomes, **weights)
    if dataset.times is not None:  # The latest rows are the most like those to come.
        best = max(int(estimator.validation_score_.argmax()), 1)
        examples.fit(estimator.set_params(max_iter=best, early_stopping=False))


def _fit_logistic(estimator: Any, examples: Examples) -> Scorer:
    """Fit again without each term that runs against its direction, until there is none."""
    examples = replace(examples, features=examples.features.astype(float))
    while (wrong := examples.fit(estimator).coef_[0] * examples.directions < 0).any():
        examples.features[:, wrong] = 0
    bias, linear = np.zeros(len(estimator.coef_)) + estimator.intercept_, estimator.coef_.T
    return Additive("logit", examples.encoder, bias, linear, np.zeros_like(linear))


def _scorecard_defaults(dataset: Dataset) -> dict[str, Any]:
    if len(dataset.target.classes) > 2:
        raise InputError("A scorecard needs two classes. Name the event in data.positive.")
    return {"C": 0.06}


def _fit_naive_bayes(estimator: Any, examples: Examples) -> Scorer:
    fitted = replace(examples, features=examples.features.astype(float)).fit(estimator)
    means, variances = fitted.theta_.T, fitted.var_.T
    bias = np.log(fitted.class_prior_) - (np.log(variances) + means**2 / variances).sum(0) / 2
    terms = [bias, means / variances, -0.5 / variances]
    if len(bias) == 2:
        terms = [np.diff(term) for term in terms]
    return Additive("logit", examples.encoder, *terms)


def _fit_svm(estimator: Any, examples: Examples) -> Scorer:
    """Fit one machine a class against the rest, on centroids. The SVC only holds the settings."""
    from sklearn.utils.class_weight import compute_sample_weight

    if estimator.kernel != "rbf" or link_of(estimator) != "margin":
        return fit_estimator(estimator, examples)
    examples = examples.sample(SAMPLED_ROWS)
    dataset, features = examples.dataset, examples.features.astype(float)
    usual = {"scale": _GAMMA / (features.var(axis=0).sum() or 1), "auto": 1 / features.shape[1]}
    gamma = float(usual.get(estimator.gamma, estimator.gamma))
    # A mean of ten real rows lies nearer to those than to new rows, which would give them away.
    rows = examples.sample(_CLUSTERED_ROWS).rows
    cases = Cases.of(rows, dataset.groups, dataset.min_cases)
    like = examples.encoder.transform(made_up_rows(dataset.schema, dataset.values[rows], cases))
    centroids, sizes = find_centroids(like.astype(float), dataset.min_cases)
    costs = estimator.C * compute_sample_weight(estimator.class_weight, examples.outcomes)
    costs *= 1 if examples.weights is None else examples.weights
    hits = examples.outcomes[:, None] == examples.outputs
    bias, coefficients = fit_machines(features, centroids, gamma, hits, costs)
    return Kernel("margin", examples.encoder, bias, centroids, coefficients, gamma, sizes)


RECIPES = {
    # Unpruned, so that its histogram shows why raw probabilities cannot be trusted.
    "tree": Recipe("sklearn.tree.DecisionTreeClassifier", _fit_tree),
    "svm": Recipe(
        "sklearn.svm.SVC",
        _fit_svm,
        large=(SAMPLED_ROWS, f"it is fitted on a sample of {SAMPLED_ROWS:,}"),
        numbers="log",
    ),
    "forest": Recipe(
        "sklearn.ensemble.RandomForestClassifier",
        _fit_forest,
        {"min_samples_leaf": 5},
        large=(SAMPLED_ROWS, f"each tree draws {SAMPLED_ROWS:,} rows unless max_samples is set"),
    ),
    "logistic": Recipe(
        "sklearn.linear_model.LogisticRegression",
        _fit_logistic,
        {"max_iter": 1000},
        numbers="linear and log",
        keeps_directions=True,
    ),
    "spline": Recipe(
        "sklearn.linear_model.LogisticRegression",
        _fit_logistic,
        {"max_iter": 1000, "C": 0.1},
        numbers="spline",
        keeps_directions=True,
    ),
    "scorecard": Recipe(
        "sklearn.linear_model.LogisticRegression",
        fit_scorecard,
        keeps_directions=True,
        defaults_for=_scorecard_defaults,
    ),
    "boosting": Recipe(
        "sklearn.ensemble.HistGradientBoostingClassifier",
        _fit_boosting,
        {
            "max_leaf_nodes": 16,
            "max_features": 0.3,
            "l2_regularization": 1.0,
            "min_samples_leaf": 3,
        },
        defaults_for=_boosting_length,
        overfits=True,
    ),
    "pairs": Recipe(
        "sklearn.ensemble.HistGradientBoostingClassifier",
        _fit_boosting,
        {
            "max_iter": 50,
            "learning_rate": 0.15,
            "max_leaf_nodes": 8,
            "max_features": 0.5,
            "l2_regularization": 1.0,
            "min_samples_leaf": 10,
            "early_stopping": False,
        },
        overfits=True,
        takes_pairs=True,
    ),
    # An indicator that is constant within a class needs more than the default smoothing.
    "naive_bayes": Recipe(
        "sklearn.naive_bayes.GaussianNB", _fit_naive_bayes, {"var_smoothing": 1e-2}
    ),
}


def recipe_for(path: str, kind: type, settings: dict[str, Any]) -> Recipe:
    """Make the recipe for a user's own class, with the ``settings`` of an instance as defaults."""
    exact = path_of(kind) == RECIPES["logistic"].estimator
    return Recipe(path, _fit_logistic if exact else fit_estimator, settings, keeps_directions=exact)
