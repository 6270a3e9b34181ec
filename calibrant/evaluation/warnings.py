"""What to watch in a result, and signs in the data that it will look better than it is.

Each error is told once, and only where the rows show it.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from calibrant.arrays import Flags, Floats, Ints, modelled_classes, sample_rows
from calibrant.columns.schema import Column
from calibrant.columns.words import words_of
from calibrant.data.breakdown import CROSSED
from calibrant.data.dataset import Dataset
from calibrant.data.splits import Split
from calibrant.errors import counted
from calibrant.evaluation.candidates import Candidate, Contender
from calibrant.evaluation.metrics import Tally
from calibrant.evaluation.odds import TRIFLE
from calibrant.evaluation.predictions import Forecast
from calibrant.evaluation.selection import is_ahead
from calibrant.evaluation.sentences import describe_error, name_event
from calibrant.evaluation.summary import Segment
from calibrant.evaluation.verdict import FEWEST_GROUPS
from calibrant.formatting import factor, percent, significant
from calibrant.models.calibrators import METHODS

_NOT_THERE = "Do not rely on it for those rows."


def warn_of_result(ranked: Sequence[Contender], classes: Sequence[str]) -> Iterator[str]:
    """Warn of what is wrong with the winner as a whole."""
    winner = ranked[0]
    if groups := winner.assessment.judgement.too_few_groups:
        yield (
            f"{winner.name} was judged on {counted(groups, 'group')}, too few to show how it "
            f"does in a new one: that takes {FEWEST_GROUPS} or more. Look at each group's result."
        )
    elif not winner.assessment.informative:
        others, found = any(each.assessment.informative for each in ranked), winner.assessment
        yield (
            f"{f'{winner.name} is not' if others else 'No candidate is'} clearly better than the "
            f"base rate: the Brier score of {winner.name} is "
            f"{significant(found['brier'])}, and giving every row the average scores "
            f"{significant(found['brier_uncertainty'])}. Do not act on these probabilities."
        )
    if not winner.assessment.passes:
        passing = [each.name for each in ranked if each.assessment.passes]
        lead = "No candidate is calibrated. " if ranked[1:] and not passing else ""
        rival = f" {passing[0]} is not miscalibrated, but scores clearly worse." if passing else ""
        yield (
            f"{lead}{winner.name} has its odds off by a factor of at least "
            f"{factor(winner.assessment.judgement.error.factors[0])}. "
            f"Do not take its probabilities at face value.{rival}"
        )
    # A raw tree among our own candidates is always so, and is no news unless it wins.
    for each in ranked[:1] if isinstance(winner, Candidate) else ranked:
        yield from _certain_and_wrong(each)
        yield from _inverted(each, classes)
    yield from _disagreements(ranked)


def warn_of_parts(
    winner: Contender, segments: Sequence[Segment], subgroups: pd.DataFrame, grades: pd.DataFrame
) -> Iterator[str]:
    """Warn of the segments, groups and grades that are off, other than by the overall error."""
    binary, overall = winner.predictions.is_binary, not winner.assessment.passes
    off = subgroups[subgroups["verdict"] == "miscalibrated"]
    parts = {each.rule: _sentence(each.rule, each, binary) for each in segments}
    for group in off.itertuples():
        if group.beyond_overall or not overall:
            rule = _rule(group.column, group.group)
            slope = group.calibration_slope if group.gap_low < 0 < group.gap_high else None
            parts[rule] = _sentence(rule, group, binary, slope)
    yield from parts.values()
    for grade in grades[grades["verdict"] == "miscalibrated"].itertuples() if not overall else ():
        yield _sentence(f"the grade is {grade.grade}", grade, binary)


def _rule(column: str, group: str) -> str:
    columns, groups = column.strip().split(CROSSED), group.split(CROSSED)
    pairs = zip(columns, groups, strict=True) if len(columns) == len(groups) else [(column, group)]
    return " and ".join(f"{name} is {value}" for name, value in pairs)


def _sentence(rule: str, part: Any, binary: bool, slope: float | None = None) -> str:
    """Tell of a part's rates. ``slope`` is given where they do not show what is wrong."""
    where = f"Where {rule} ({counted(part.rows, 'row')})"
    event = "" if binary else name_event(part.event)
    rates = f"{percent(part.predicted)}{event and ' for '}{event} and {percent(part.observed)}"
    if slope is None:
        return f"{where}, it says {rates} happens. {_NOT_THERE}"
    fault = "too high for some and too low for others"
    if abs(slope - 1) > 2 * TRIFLE:
        fault = f"{'over' if slope < 1 else 'under'}-confident (slope {slope:.2f})"
    return f"{where}, it is {fault}. On average it says {rates} happens. {_NOT_THERE}"


def _certain_and_wrong(contender: Contender) -> Iterator[str]:
    rows = contender.predictions
    if wrong := int((rows.probabilities[np.arange(len(rows)), rows.outcomes] == 0).sum()):
        slope = " and it has no calibration slope" * rows.is_binary
        yield (
            f"{contender.name} is certain and wrong in {wrong:,} of {len(rows):,} rows, "
            f"so its log loss is infinite{slope}. A calibrator would keep it from 0 and 1."
        )


def _inverted(contender: Contender, classes: Sequence[str]) -> Iterator[str]:
    found = contender.assessment
    backwards = found.estimates["roc_auc"].high < 0.5 and not found.passes
    if backwards and len(classes) == 2 and not isinstance(contender, Candidate):
        yield (
            f"{contender.name} is higher where the outcome is {classes[0]!r} (AUC "
            f"{found['roc_auc']:.2f}). If it is that class's probability, not that of "
            f"{classes[1]!r}, name it as the positive one."
        )


def _disagreements(ranked: Sequence[Contender]) -> Iterator[str]:
    winner = ranked[0]
    if (test := winner.test) is None:
        return
    if not test.passes:
        stances = {"calibrated": "disagrees", "miscalibrated": "agrees"}
        stance = stances.get(winner.assessment.verdict, "finds an error")
        yield (
            f"The test set {stance}: there, {winner.name} is {describe_error(test)}. If new rows "
            "will be like the test rows, recalibrate on such rows."
        )
    if test.judgement.too_few_groups:
        return
    # One of many will be ahead by luck, and a candidate that the gate barred is no choice.
    better = [
        (each.test["brier"], each.name)
        for each in ranked
        if each.test and each.test.passes and each.assessment.passes
        if is_ahead(each.test, test, among=len(ranked))
    ]
    if better:
        brier, name = min(better)
        yield (
            f"The test set disagrees with the choice: there, {name} has a clearly lower Brier "
            f"score than {winner.name} ({significant(brier)} against "
            f"{significant(test['brier'])}). Prefer it if new rows will be like the test rows."
        )


_GIVEAWAY_AUC = 0.97
_SUSPECT_AUC = 0.78
_NEARLY_ALL = 0.8
"""A column carries a model if alone it has this share of the model's AUC above one half."""


def warn_of_data(dataset: Dataset, split: Split, winner: Candidate) -> list[str]:
    """Warn of leaks, of a horizon that the folds could not keep, and of too few rows."""
    return [
        *_leaks(dataset, split.train[sample_rows(len(split.train), 20_000)], winner),
        *_short_span(dataset, split),
        *_scarcity(dataset, split, winner.method),
    ]


def _leaks(dataset: Dataset, rows: Ints, winner: Candidate) -> Iterator[str]:
    columns, overall = dataset.schema.columns, winner.assessment["roc_auc"]
    if len(columns) == 1 and columns[0].is_probability:
        return
    outputs = modelled_classes(len(dataset.target.classes))
    hits = (dataset.outcomes[rows, None] == outputs).astype(float)
    units = np.arange(len(rows)) if dataset.groups is None else dataset.groups[rows]
    half = np.unique(units, return_inverse=True)[1] % 2 == 0
    aucs = [
        _text_auc(column.cells(dataset.values[rows[:4000], at]), hits[:4000], half[:4000])
        if column.kind == "text"
        else np.mean(
            [_held_out_auc(_codes(column, dataset.values[rows, at]), y, half) for y in hits.T]
        )
        for at, column in enumerate(columns)
    ]
    enough = max(_SUSPECT_AUC, 0.5 + _NEARLY_ALL * (overall - 0.5)) if columns[1:] else 1
    for at in np.argsort(-np.array(aucs), kind="stable")[:3]:
        name, auc = columns[at].name, aucs[at]
        if auc >= _GIVEAWAY_AUC:
            sign = f"gives the outcome away: alone it has an AUC of {auc:.3f}"
        elif auc >= enough and auc == max(aucs):
            sign = (
                f"carries nearly all of the model: alone it has an AUC of {auc:.2f}, and the model "
                f"{overall:.2f}"
            )
        else:
            continue
        yield (
            f"Column {name!r} {sign}. If it is known only after the outcome, drop it. If it says "
            "how long a row was followed, name it in data.follow_up."
        )


def _text_auc(texts: np.ndarray, hits: Floats, learn: Flags) -> float:
    """Give the AUC of naive Bayes on the words of the rows to ``learn``, on the other rows."""
    words = pd.Series(texts).fillna("").map(lambda text: {*words_of(text[:2000])} or {""}).explode()
    rows, codes = words.index.to_numpy(), pd.factorize(words)[0]
    uses, aucs = np.bincount(codes, learn[rows]), []
    for y in hits.T:
        rate = y.mean().clip(1e-6, 1 - 1e-6)
        rates = (np.bincount(codes, (y * learn)[rows]) + 4 * rate) / (uses + 4)
        scores = expit(np.bincount(rows, logit(rates[codes]) - logit(rate)) / 10)[~learn]
        aucs.append(Tally.exact(Forecast(y[~learn], scores, np.ones(len(scores)))).roc_auc()[0])
    return float(np.mean(aucs))


def _short_span(dataset: Dataset, split: Split) -> Iterator[str]:
    fitted, scored = split.folds[0]
    times = dataset.times
    if (
        times is not None
        and dataset.gap
        and times[fitted].max() + dataset.gap > times[scored].min()
    ):
        yield (
            "The rows whose outcomes are known span too little time to leave data.horizon between "
            "a fold's past and its period. Customers are kept apart instead, so the backtest does "
            "not show what a whole horizon of drift would cost."
        )


def _codes(column: Column, values: Floats) -> Ints:
    filled = values[~np.isnan(values)]
    if column.is_discrete or not len(filled):
        return pd.factorize(values, use_na_sentinel=False)[0]
    cuts = np.unique(np.quantile(filled, np.linspace(0, 1, int(np.sqrt(len(filled))) + 1)))
    return np.searchsorted(cuts, values)


def _held_out_auc(codes: Ints, hits: Floats, learn: Flags) -> float:
    """Give the AUC of each code's rate in the rows to ``learn``, as a forecast for the others."""
    size, judge = codes.max() + 1, ~learn
    positives = np.bincount(codes[learn], hits[learn], size) + hits.mean()
    rates = positives / (np.bincount(codes[learn], minlength=size) + 1)
    return Tally.exact(
        Forecast(hits[judge], rates[codes[judge]], np.ones_like(hits[judge]))
    ).roc_auc()[0]


def _scarcity(dataset: Dataset, split: Split, name: str) -> Iterator[str]:
    sizes = np.bincount(dataset.outcomes[split.scored], minlength=len(dataset.target.classes))
    rarest = dataset.target.classes[sizes.argmin()]
    if sizes.min() < METHODS[name].fewest_positives:
        yield (
            f"Class {rarest!r} has {counted(sizes.min(), 'row')} to calibrate on, too few "
            f"for {name}, which overfits below {METHODS[name].fewest_positives}. "
            "Prefer platt, or add rows."
        )
