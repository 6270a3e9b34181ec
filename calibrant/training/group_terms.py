"""Calibration by group adds a term for each group to a model's log odds.

The terms are random effects: their variance is found by empirical Bayes (Efron and Morris 1975), so
a small group stays near the overall fit, and groups that do not differ get next to nothing.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, softmax

from calibrant.arrays import Flags, Floats, Ints, is_shared
from calibrant.columns.cells import name_key
from calibrant.columns.schema import Column
from calibrant.config import Config
from calibrant.data.dataset import Dataset
from calibrant.data.splits import Split
from calibrant.errors import InputError
from calibrant.models.encoding import BLANK, EQUALS
from calibrant.models.logistic import FAINT, as_rows, fit_penalised, smoothing_for
from calibrant.models.made_up import Cases
from calibrant.models.scorers import Additive, Blend
from calibrant.models.scorers.blend import as_logits
from calibrant.training.features import Feature, encoder_of, level_features, ramps
from calibrant.training.fits import BaseFit
from calibrant.training.held_out import cross_fit, held_out_rows

_SPREADS = np.geomspace(0.01, 3, 30)
"""The standard deviations of the groups' terms that are tried, in log odds."""
_MOST_VALUES = 20
"""A number with more different values is not taken as groups, but gets a curve through fifths."""


def group_columns(config: Config, dataset: Dataset) -> list[int]:
    """Find the columns that ``calibrate_by`` names."""
    for name in config.calibrate_by:
        if name_key(name) == name_key(config.data.group or ""):
            raise InputError(
                f"calibrate_by names {name!r}, but data.group holds its groups out whole, "
                "so no group's term could be checked. Remove one of the two settings."
            )
        if dataset.schema.columns[dataset.schema.position(name, "calibrate_by")].kind == "text":
            raise InputError(
                f"calibrate_by names {name!r}, which is text. Make it a category in data.kinds."
            )
        if name_key(name) in map(name_key, config.monotone):
            raise InputError(f"{name!r} cannot be in both calibrate_by and monotone.")
    return sorted({dataset.schema.position(name, "calibrate_by") for name in config.calibrate_by})


def add_group_terms(
    fit: BaseFit, positions: Sequence[int], dataset: Dataset, split: Split, refit: bool
) -> BaseFit:
    """Give the fit with cross-fitted terms for the groups in the columns at these positions."""
    cases = Cases.of(split.train, dataset.groups, dataset.min_cases)
    encoder = encoder_of(
        [
            _groups(column, dataset.values[split.train, at], cases) if at in positions else []
            for at, column in enumerate(dataset.schema.columns)
        ]
    )
    rows, used = held_out_rows(split), np.isin(encoder.columns, positions)
    hits, weights = as_rows(*dataset.labels_of(rows))
    smoothing = smoothing_for(*as_rows(*dataset.labels_of(split.scored)))
    logits = as_logits(fit.held_out, fit.scorer.link, smoothing)
    design = encoder.transform(dataset.values[rows])[:, used].astype(float)

    def fitted_on(part: Flags) -> Blend:
        linear = np.zeros((len(used), hits.shape[1]))
        slope, bias, linear[used] = _fit_terms(
            logits[part], design[part], encoder.columns[used], hits[part], weights[part]
        )
        terms = Additive("margin", encoder, np.zeros_like(bias), linear, np.zeros_like(linear))
        return Blend("logit", (fit.scorer, terms), np.append(slope, 1), bias, smoothing)

    def scores(blend: Blend, own: Floats, of_rows: Ints) -> Floats:
        terms = blend.members[1].totals(dataset.values[of_rows])
        return blend.linked(blend.totals_of_scores([own, terms]))

    found = cross_fit(
        fitted_on, lambda blend, part: scores(blend, fit.held_out[part], rows[part]), split, refit
    )
    fold_scores = scores(found.fitted, fit.fold_scores, split.probes)
    return replace(fit, scorer=found.fitted, held_out=found.held_out, fold_scores=fold_scores)


def _fit_terms(
    logits: Floats, design: Floats, columns: Ints, hits: Floats, weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """Give the slope of the logits, the bias, and the ``(terms, outputs)`` of the groups."""
    ones, scores = np.ones((len(hits), 1)), logits[..., None]
    slope, bias = fit_penalised(hits, weights, ones, FAINT, scores, pull=FAINT)
    overall = slope * logits + bias
    fitted = expit(overall) if hits.shape[1] == 1 else softmax(overall, axis=1)
    penalties = np.append(FAINT, _penalties(design, columns, fitted, hits, weights))[:, None]
    design = np.column_stack([ones, design])
    slope, found = fit_penalised(hits, weights, design, penalties, scores, pull=FAINT)
    return slope, found[0], found[1:]


def _groups(column: Column, values: Floats, cases: Cases) -> list[Feature]:
    filled, cases = values[~np.isnan(values)], cases.take(~np.isnan(values))
    if column.kind == "category":
        return [Feature(BLANK), *level_features(column, filled, len(values))]
    distinct, codes = np.unique(filled, return_inverse=True)
    if len(distinct) <= _MOST_VALUES:
        shared = distinct[is_shared(codes, cases.groups, cases.fewest_rows)]
        return [Feature(BLANK), *(Feature(EQUALS, value) for value in shared)]
    return [Feature(BLANK), *ramps(filled, (0.01, 0.2, 0.4, 0.6, 0.8, 0.99), cases)]


def _penalties(
    design: Floats, columns: Ints, fitted: Floats, hits: Floats, weights: Floats
) -> Floats:
    """Give each term the penalty that makes the errors in its column's groups likeliest."""
    errors = design.T @ (weights[:, None] * (hits - fitted))
    information = (design**2).T @ (weights[:, None] * fitted * (1 - fitted))
    variances = _SPREADS[:, None, None] ** 2
    inflation = 1 + variances * information
    evidence = (variances * errors**2 / inflation - np.log(inflation)).sum(axis=2)
    spreads = {
        each: _SPREADS[evidence[:, columns == each].sum(axis=1).argmax()] for each in columns
    }
    return np.array([0.5 / spreads[each] ** 2 for each in columns])
