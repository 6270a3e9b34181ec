from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

import samples
from calibrant.arrays import complete
from calibrant.evaluation.costs import gains
from calibrant.evaluation.predictions import Predictions
from calibrant.evaluation.totals import Portfolio, calibration_lines


def predictions(outcomes, probabilities, weights=None):
    return Predictions(np.array(outcomes, int), complete(np.c_[probabilities]), weights)


def total(probabilities, held_out):
    model = samples.model()
    made = model.provenance.model_copy(update={"calibration_lines": calibration_lines(held_out)})
    return Portfolio.of(probabilities).total(replace(model, provenance=made), 1)


def held_out(rows, rate, said):
    return predictions(np.arange(rows) < rows * rate, np.full(rows, said))


@pytest.mark.parametrize(("rows", "rate"), [(100, 0.3), (1000, 0.01), (1000, 0.97)])
def test_with_a_sure_calibration_the_range_is_the_binomial_one(rows, rate):
    found = total(np.full(rows, rate), held_out(200_000, rate, rate))
    covered = binom.cdf(found.high, rows, rate) - binom.cdf(found.low - 1, rows, rate)
    assert found.expected == pytest.approx(rows * rate)
    assert 0.93 < covered < 0.97


def test_a_large_portfolio_is_only_as_sure_as_the_rows_that_calibrated_the_model():
    found = total(np.full(1_000_000, 0.3), held_out(1000, 0.3, 0.3))
    margin = 1.96 * np.sqrt(0.3 * 0.7 / 1000) * 1_000_000
    assert (found.low, found.high) == pytest.approx((3e5 - margin, 3e5 + margin), rel=0.002)


def test_the_range_reaches_what_happened_where_the_model_was_off():
    found = total(np.full(100_000, 0.2), held_out(10_000, 0.3, 0.2))
    assert found.low == pytest.approx(found.expected) == 20_000
    assert 30_000 < found.high < 31_500


def test_gains_count_the_events_of_the_top_rows_and_share_out_a_tie():
    said = [0.9] + [0.5] * 8 + [0.1] * 91
    outcomes = [1] + [1, 1, 1, 1, 0, 0, 0, 0] + [1] * 5 + [0] * 86
    top, five, nine, *_ = gains(predictions(outcomes, said), None, 9)
    assert (top.rows, top.events, top.lift, top.lowest_probability) == (1, 1, 10, 0.9)
    assert (five.events, five.expected, five.share_of_events) == pytest.approx((3, 2.9, 0.3))
    assert (nine.is_capacity, nine.events, nine.lowest_probability) == (True, 5, 0.5)
    assert gains(predictions(outcomes, said), 200, None)[1].events == pytest.approx(6)


def test_a_weight_counts_in_gains_as_that_many_rows():
    rng = np.random.default_rng(0)
    said, weights = rng.random(300), rng.integers(1, 4, 300)
    outcomes = rng.random(300) < said
    weighted = gains(predictions(outcomes, said, weights), int(weights.sum()), 50)
    repeated = gains(predictions(outcomes.repeat(weights), said.repeat(weights)), None, 50)
    assert [each.events for each in weighted] == pytest.approx([each.events for each in repeated])
