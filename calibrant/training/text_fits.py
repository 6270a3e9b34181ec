"""The fit of a text column's score: a penalised logistic regression on TF-IDF, in every fold."""

from collections.abc import Callable
from functools import partial
from hashlib import sha256

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.sparse import csr_array, diags_array
from scipy.special import expit, logit

from calibrant.arrays import Flags, Floats, Ints, fewest_groups
from calibrant.columns.strings import Strings, locate
from calibrant.models.logistic import fit_logistic, softplus
from calibrant.models.text import Bags, TextModel, is_whole

MAX_GRAMS = 30_000
"""A model keeps at most this many of a column's grams, the most used."""
_WHOLE_WORDS = 3
"""A whole term weighs this many times as much as a piece of a word."""
_PENALTIES = 2 / 2.0 ** np.arange(8)
_MOST_STEPS = 40
_CASES_AT_ONCE = 1000


def fit_text(
    values: Floats, hits: Floats, weights: Floats, groups: Ints | None, folds: Ints, min_cases: int
) -> tuple[TextModel, Floats]:
    """Fit a text column's ``(rows,)`` values to ``(rows, outputs)`` hits, in log odds.

    Also give each row's score from the other folds. Models that learn from the same rows share the
    one fit. Blanks take no part, and score 0.
    """
    filled = ~np.isnan(values)
    strings, places = _one_batch(values[filled])
    cases = None if groups is None else groups[filled]
    given = places, hits[filled], weights[filled], folds[filled], cases, min_cases
    key = sha256(b"|".join(np.asarray(each).tobytes() for each in given)).digest()
    scores = np.zeros_like(hits)
    model, scores[filled] = strings.once(key, partial(_fit, Bags.of_batch(strings), *given))
    return model, scores


def _one_batch(values: Floats) -> tuple[Strings, Ints]:
    """Give the strings of some values, even if several batches hold them, and each one's place."""
    (strings, _, places), *others = found = list(locate(values))
    if not others:
        return strings, places
    texts = pd.concat([each.texts.iloc[np.unique(used)] for each, _, used in found])
    return Strings(strings.column, texts), texts.index.get_indexer(np.asarray(values))


def _fit(
    bags: Bags,
    places: Ints,
    hits: Floats,
    weights: Floats,
    folds: Ints,
    groups: Ints | None,
    min_cases: int,
) -> tuple[TextModel, Floats]:
    kept, uses = _vocabulary(bags, places, groups, min_cases)
    grams = [bags.grams[at] for at in kept]
    scales = np.zeros(len(bags.grams))
    scales[kept] = 1 + np.log(len(places) / uses)
    scales[kept] *= [_WHOLE_WORDS if is_whole(gram) else 1 for gram in grams]
    divisors = bags.divisors(scales)[places]
    # In this unit the average text has a length of 1, so one range of penalties suits any column.
    unit = 1 / divisors.mean()
    term_grams = (bags.term_grams[:, kept] @ diags_array(scales[kept] * unit)).tocsr()
    used = np.flatnonzero(np.diff(term_grams.indptr))
    text_terms = diags_array(1 / divisors) @ bags.text_terms[places][:, used]
    coefficients, scores = _tuned(text_terms, term_grams[used], hits, weights, folds)
    return TextModel(grams, scales[kept], coefficients * scales[kept, None] * unit), scores


def _vocabulary(bags: Bags, places: Ints, groups: Ints | None, min_cases: int) -> tuple[Ints, Ints]:
    """Choose the grams that enough cases use, by the rule of `is_shared`, and count their rows.

    They come in alphabetical order, since the order in which they were met would spell out texts.
    """
    rows = bags.text_terms[places]
    uses = _users(rows, bags.term_grams)
    shared = uses >= min_cases
    if groups is not None:
        members = csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
        shared &= _users(members @ rows, bags.term_grams) >= fewest_groups(groups, min_cases)
    kept = np.array(sorted(np.flatnonzero(shared), key=bags.grams.__getitem__), int)
    kept = kept[np.sort(np.argsort(-uses[kept], kind="stable")[:MAX_GRAMS])]
    return kept, uses[kept]


def _users(case_terms: csr_array, term_grams: csr_array) -> Ints:
    """Count the cases that use each gram."""
    counts = np.zeros(term_grams.shape[1], int)
    for start in range(0, case_terms.shape[0], _CASES_AT_ONCE):
        np.add.at(counts, (case_terms[start : start + _CASES_AT_ONCE] @ term_grams).indices, 1)
    return counts


def _tuned(
    text_terms: csr_array, term_grams: csr_array, hits: Floats, weights: Floats, folds: Ints
) -> tuple[Floats, Floats]:
    """Lower the penalty while that helps out of fold, and give the coefficients and those scores.

    Both are stretched by the slope that suits the scores, which is about 0 for useless text.
    """
    outputs, count = hits.shape[1], folds.max() + 2  # The last fit leaves no fold out.
    solve = _solver(text_terms, term_grams, hits, weights, folds[:, None] != np.arange(count))
    coefficients = np.zeros((term_grams.shape[1], count, outputs))
    best, lowest = (coefficients[:, -1], np.zeros_like(hits)), np.inf
    for penalty in _PENALTIES if coefficients.size else ():
        coefficients, totals = solve(penalty, coefficients)
        scores = totals[np.arange(len(hits)), folds]
        fits = [_stretch(*each, weights) for each in zip(scores.T, hits.T, strict=True)]
        slopes, losses = np.transpose(fits)
        if losses.sum() >= lowest:
            break
        best, lowest = (coefficients[:, -1] * slopes, scores * slopes), losses.sum()
    return best


def _solver(
    text_terms: csr_array, term_grams: csr_array, hits: Floats, weights: Floats, fitted: Flags
) -> Callable[[float, Floats], tuple[Floats, Floats]]:
    """Give a function that makes all fits at once, each on its rows of ``(rows, fits)``.

    From a penalty and a start, it gives ``(grams, fits, outputs)`` coefficients and
    ``(rows, fits, outputs)`` totals. The base rate is an offset, so unknown words score 0.
    """
    offset = logit((weights @ hits + 0.5) / (weights.sum() + 1))
    shares, targets = (weights[:, None] * fitted)[..., None], hits[:, None]

    def totals(coefficients: Floats) -> Floats:
        by_gram = coefficients.reshape(term_grams.shape[1], -1)
        return (text_terms @ (term_grams @ by_gram)).reshape(*fitted.shape, -1)

    def loss(coefficients: Floats, penalty: float) -> tuple[float, Floats]:
        logits = totals(coefficients) + offset
        errors = (shares * (expit(logits) - targets)).reshape(len(hits), -1)
        gradient = (term_grams.T @ (text_terms.T @ errors)).ravel() + penalty * coefficients
        misfit = (shares * (softplus(logits) - targets * logits)).sum()
        return misfit + penalty * (coefficients @ coefficients) / 2, gradient

    def solve(penalty: float, start: Floats) -> tuple[Floats, Floats]:
        options = {"maxiter": _MOST_STEPS, "maxcor": 5, "ftol": 1e-4}
        found = minimize(loss, start.ravel(), (penalty,), "L-BFGS-B", True, options=options).x
        return found.reshape(start.shape), totals(found)

    return solve


def _stretch(scores: Floats, hits: Floats, weights: Floats) -> tuple[float, float]:
    """Give the slope, at least 0, that turns scores into log odds, and the loss that is left."""
    design = np.column_stack([np.ones(len(scores)), scores])
    targets = hits + (0.5 - hits) / len(hits)  # This keeps the slope finite if text tells all.
    if (found := fit_logistic(design, targets, weights))[1] < 0:
        found = np.append(fit_logistic(design[:, :1], targets, weights), 0)
    logits = design @ found
    return found[1], float(weights @ (softplus(logits) - targets * logits))
