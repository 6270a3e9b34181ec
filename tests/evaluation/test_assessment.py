import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit, softmax
from sklearn import metrics as oracle
from sklearn.calibration import calibration_curve

from calibrant import audit
from calibrant.config import Costs, EvaluationConfig
from calibrant.evaluation.assessment import METRICS, assess
from calibrant.evaluation.costs import net_benefit
from calibrant.evaluation.predictions import Predictions
from calibrant.models.calibrators import fit_calibrator
from samples import public_file

PARTS = ["brier", "brier_miscalibration", "brier_discrimination"]


def forecast(rows=2000, seed=0, truth=lambda p: p):
    rng = np.random.default_rng(seed)
    p = expit(rng.normal(-0.5, 1, rows))
    return (rng.random(rows) < truth(p)).astype(int), p


def assessed(outcomes, p, weights=None, groups=None, times=None, **settings):
    predictions = Predictions(np.array(outcomes), np.c_[1 - np.array(p), p], weights, groups, times)
    return assess(predictions, "01", EvaluationConfig(**{"resamples": 200} | settings))


@pytest.mark.parametrize(
    ("column", "published"),
    [
        ("Logistic", [0.206, 0.0171, 0.0555]),
        ("EMOS", [0.232, 0.0183, 0.0305]),
        ("ENS", [0.266, 0.0661, 0.0441]),
        ("EPC", [0.234, 0.0223, 0.0323]),
    ],
)
def test_the_niamey_forecasts_have_their_published_decomposition(column, published):
    frame = pd.read_csv(public_file("../forecasts/niamey_2016.csv"))
    found = audit(frame["obs"], frame[column])
    rounded = [float(f"{found.metrics[name]:.3g}") for name in [*PARTS, "brier_uncertainty"]]
    assert rounded == [*published, 0.244]
    assert np.isinf(found.metrics["log_loss"]) == (column == "ENS")
    assert any("wrong in 6 of 92 rows" in each for each in found.warnings) == (column == "ENS")


def test_pmcalibrations_example_has_its_published_statistics():
    frame = pd.read_csv(public_file("../forecasts/valprob_sim.csv"))
    found = audit(frame["y"], frame["p"]).metrics
    names = ["roc_auc", "brier", "calibration_slope", "spiegelhalter_z"]
    published = [0.862783323, 0.057594793, 1.336388397, -1.684470284]
    assert [round(found[name], 9) for name in names] == published
    assert round(found["calibration_intercept"], 3) == -0.044


@pytest.mark.parametrize("weights", [None, np.random.default_rng(1).uniform(0.2, 5, 2000)])
def test_the_metrics_agree_with_scikit_learn_and_model_diagnostics(weights):
    from model_diagnostics.scoring import SquaredError, decompose

    outcomes, p = forecast(truth=lambda p: p**0.8)
    p = p.round(2).clip(0.01, 0.99)  # With ties.
    parts = decompose(outcomes, p, weights, scoring_function=SquaredError()).row(0, named=True)
    expected = {
        "brier": oracle.brier_score_loss(outcomes, p, sample_weight=weights),
        "log_loss": oracle.log_loss(outcomes, p, sample_weight=weights),
        "roc_auc": oracle.roc_auc_score(outcomes, p, sample_weight=weights),
        "average_precision": oracle.average_precision_score(outcomes, p, sample_weight=weights),
        "accuracy": oracle.accuracy_score(outcomes, p > 0.5, sample_weight=weights),
    } | {f"brier_{part}": parts[part] for part in parts if part != "score"}
    found = assessed(outcomes, p, weights)
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("truth", [lambda p: p, lambda p: p**0.7, lambda p: expit(logit(p) / 2)])
def test_the_calibration_error_agrees_with_relplot(truth):
    import relplot

    outcomes, p = forecast(truth=truth)
    expected = relplot.smECE(p, outcomes)
    assert assessed(outcomes, p)["calibration_error"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("binning", ["quantile", "uniform"])
def test_the_binned_curve_is_scikit_learns(binning):
    outcomes, p = forecast()
    found = assessed(outcomes, p, binning=binning)
    curve = found.headline_curves.binned
    expected = calibration_curve(outcomes, p, n_bins=10, strategy=binning)
    np.testing.assert_allclose([curve["observed"], curve["predicted"]], expected)
    gaps = np.abs(np.subtract(*expected))
    assert found["ece"] == pytest.approx(np.average(gaps, weights=curve["rows"]))
    assert curve["observed"].between(curve["band_low"], curve["band_high"]).mean() >= 0.8


def test_a_lower_brier_score_can_be_the_worse_calibrated():
    outcomes = [1, 0, 0, 0, 0, 1, 1, 1, 1, 0]
    constant, bold = assessed(outcomes, [0.5] * 10), assessed(outcomes, [0.05] * 5 + [0.95] * 5)
    assert [constant[name] for name in PARTS] == pytest.approx([0.25, 0, 0])
    assert [bold[name] for name in PARTS] == pytest.approx([0.1825, 0.0225, 0.09])


def test_auc_is_that_of_the_probabilities_served():
    fitted = fit_calibrator(
        "isotonic", "margin", np.c_[[0.1, 0.2, 0.3, 0.4]], np.array([0, 1, 0, 1])
    )
    assert assessed([0, 1], fitted.probabilities(np.c_[[0.22, 0.28]])[:, 1])["roc_auc"] == 0.5


ROWS = st.lists(st.tuples(st.integers(0, 1), st.integers(0, 100)), min_size=2, max_size=60)


@given(ROWS)
def test_the_parts_add_up_and_each_interval_holds_its_value(rows):
    outcomes, percents = np.array(rows).T
    found = assessed(outcomes, percents / 100)
    parts = (
        found["brier_miscalibration"] - found["brier_discrimination"] + found["brier_uncertainty"]
    )
    assert parts == pytest.approx(found["brier"], abs=1e-9)
    assert min(found["brier_miscalibration"], found["brier_discrimination"]) >= 0
    assert 0 <= found["calibration_error"] <= 1 + 1e-6
    for value, low, high in found.estimates.values():
        assert not low > value + 1e-12 and not high < value - 1e-12


@given(ROWS)
def test_order_repetition_and_the_naming_of_classes_change_no_value(rows):
    outcomes, percents = np.array(rows).T
    twice = np.arange(len(rows)).repeat(np.arange(len(rows)) % 2 + 1)[::-1]
    weighted = assessed(outcomes, percents / 100, np.arange(len(rows)) % 2 + 1.0)
    mirrored = assessed(1 - outcomes[twice], (100 - percents[twice]) / 100)
    for name in [*PARTS, "calibration_error", "roc_auc", "log_loss"]:
        assert mirrored[name] == pytest.approx(weighted[name], abs=1e-4, nan_ok=True)


def test_noise_is_not_called_miscalibration_and_a_real_error_is():
    quiet = [assessed(*forecast(500, seed)) for seed in range(40)]
    shifted = [assessed(*forecast(2000, seed, lambda p: p + 0.05)) for seed in range(40)]
    assert sum(not each.passes for each in quiet) <= 2
    assert sum(each.judgement.error.low > 0 for each in shifted) >= 36
    assert sum(each.estimates["calibration_error"].low == 0 for each in quiet) >= 35
    intervals = [each.estimates["calibration_error"] for each in shifted]
    assert sum(low <= 0.05 <= high for _, low, high in intervals) >= 35


@pytest.mark.parametrize("structure", ["groups", "times"])
def test_rows_that_repeat_each_other_do_not_narrow_the_intervals(structure):
    outcomes, p = forecast(300)
    copies = np.arange(300).repeat(9)

    def width(found):
        return np.ptp(found.estimates["brier"])

    repeated = assessed(outcomes[copies], p[copies], **{structure: copies})
    assert width(repeated) == pytest.approx(width(assessed(outcomes, p)), rel=0.3)


def test_many_classes_get_class_wise_and_top_label_curves():
    rng = np.random.default_rng(0)
    p = softmax(rng.normal(size=(1500, 3)), axis=1)
    outcomes = (rng.random((1500, 1)) > p.cumsum(axis=1)).sum(axis=1)
    found = assess(Predictions(outcomes, p), "abc", EvaluationConfig())
    assert list(found.curves) == ["(top label)", "a", "b", "c"]
    assert found.passes and list(found.estimates) == list(METRICS)
    assert found["brier"] == pytest.approx(oracle.brier_score_loss(outcomes, p))
    assert found["roc_auc"] == pytest.approx(oracle.roc_auc_score(outcomes, p, multi_class="ovr"))


def test_costs_give_the_threshold_and_what_acting_on_it_costs():
    outcomes, p = [1, 1, 0, 0, 0], [0.9, 0.1, 0.3, 0.2, 0.1]
    decision = assessed(outcomes, p, costs=Costs(false_positive=1, false_negative=3)).decision
    assert decision.threshold == 0.25
    costs = decision.cost.value, decision.cost_acting_on_all, decision.cost_acting_on_none
    assert costs == pytest.approx([4 / 5, 3 / 5, 6 / 5])
    rows = Predictions(np.array(outcomes), np.c_[1 - np.array(p), p]).headline()
    assert net_benefit(rows, np.array([0.25]))["model"][0] == pytest.approx((1 - 1 / 3) / 5)
