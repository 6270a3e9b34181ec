import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter
from scipy.special import expit, logit, softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import samples
from calibrant import Model
from calibrant.data.splits import split_rows
from calibrant.models.calibrators import METHODS, Calibrator, fit_calibrator
from calibrant.training.features import fit_encoder

LEARNED = [name for name, each in METHODS.items() if each.calibrates and each.fewest_classes == 2]


def calibrated(method, scores, outcomes, at, link="margin", weights=None):
    fitted = fit_calibrator(method, link, np.c_[scores], np.array(outcomes), weights)
    return fitted.probabilities(np.c_[at])[:, 1]


class Encoded(SVC):
    """An SVM with the encoder inside its fit, as Calibrant trains one."""

    def fit(self, values, outcomes):
        self.encoder_ = fit_encoder(self.schema, values, np.arange(len(values)))
        return super().fit(self.encoder_.transform(values), outcomes)

    def decision_function(self, values):
        return super().decision_function(self.encoder_.transform(values))


@pytest.mark.parametrize(("ours", "theirs"), [("platt", "sigmoid"), ("isotonic", "isotonic")])
def test_the_shipped_model_is_scikit_learns_on_the_same_folds(ours, theirs):
    exact = {"estimator": "sklearn.svm.SVC", "gamma": 0.2}
    settings = {"models": {"svm": exact}, "calibrators": ours, "split.test_size": 0}
    dataset = samples.dataset_of(samples.loans(600), settings)
    split = split_rows(dataset, samples.config_for(settings).split, 0)
    Encoded.schema = dataset.schema
    peer = CalibratedClassifierCV(Encoded(gamma=0.2), method=theirs, cv=split.folds, ensemble=False)
    peer.fit(dataset.values, dataset.outcomes)
    new = samples.loans(300, seed=1)

    served = Model(
        samples.trained(samples.loans(600), settings)[f"svm+{ours}"].model
    ).predict_proba(new)

    # Our isotonic fit stops half a row short of 0 and 1.
    tolerance = 1e-5 if ours == "platt" else 0.5 / 600
    expected = peer.predict_proba(dataset.schema.values_of(new))
    np.testing.assert_allclose(served, expected, atol=tolerance)


def test_isotonic_on_a_trees_probabilities_is_scikit_learns():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 2))
    y = (rng.random(2000) < expit(x[:, 0])).astype(int)
    tree = DecisionTreeClassifier(min_samples_leaf=30, random_state=0)
    folds = [(np.arange(1000), np.arange(1000, 2000)), (np.arange(1000, 2000), np.arange(1000))]
    peer = CalibratedClassifierCV(tree, method="isotonic", cv=folds, ensemble=False).fit(x, y)
    scores = np.empty(2000)
    for fitted, scored in folds:
        scores[scored] = tree.fit(x[fitted], y[fitted]).predict_proba(x[scored])[:, 1]
    ours = calibrated("isotonic", scores, y, tree.fit(x, y).predict_proba(x)[:, 1], "probability")
    np.testing.assert_allclose(ours, peer.predict_proba(x)[:, 1], atol=0.5 / 2000)


def test_isotonic_on_denormal_scores_stays_finite_also_when_stored():
    scores = np.c_[[0, 1e-320, 1e-310, 1]]
    fitted = fit_calibrator("isotonic", "probability", scores, np.array([0, 0, 1, 1]))
    stored = TypeAdapter(Calibrator)
    for each in (fitted, stored.validate_json(stored.dump_json(fitted))):
        assert 0 <= each.probabilities(np.c_[[5e-311]])[0, 1] <= 1


def test_platt_does_not_depend_on_the_scale_of_the_scores():
    scores, outcomes = np.array([0, 1e-320, 1e-310, 1]), [0, 0, 1, 1]
    plain, scaled = (calibrated("platt", scores * k, outcomes, scores * k) for k in (1, 1e8))
    np.testing.assert_allclose(plain, scaled, atol=1e-9)


@pytest.mark.parametrize("method", LEARNED)
@given(st.lists(st.tuples(st.floats(0, 1), st.booleans()), min_size=2, max_size=30))
def test_a_calibrated_probability_is_never_certain(method, rows):
    scores, outcomes = zip(*rows, strict=True)
    found = calibrated(
        method, [*scores], np.array(outcomes, int), np.linspace(0, 1, 9), "probability"
    )
    assert ((found > 0) & (found < 1)).all()


@pytest.mark.parametrize("method", [each for each in LEARNED if each != "intercept"])
def test_each_calibrator_undoes_over_confidence(method):
    rng = np.random.default_rng(0)
    truth, at = rng.uniform(0.1, 0.9, 30_000), np.array([0.2, 0.5, 0.8])
    outcomes = (rng.random(len(truth)) < truth).astype(int)
    found = calibrated(
        method, expit(2 * logit(truth)), outcomes, expit(2 * logit(at)), "probability"
    )
    np.testing.assert_allclose(found, at, atol=0.035)


def test_temperature_is_shared_by_all_classes():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(20_000, 3)) * 0.7
    outcomes = (rng.random((20_000, 1)) > softmax(logits, axis=1).cumsum(axis=1)).sum(axis=1)
    fitted = fit_calibrator("temperature", "logit", softmax(2 * logits, axis=1), outcomes)
    assert fitted.parameters == ((pytest.approx(2, abs=0.15),),)


@pytest.mark.parametrize("method", ["platt", "beta", "smooth"])
def test_rounding_in_a_constant_score_is_not_taken_for_signal(method):
    scores = np.repeat([-1, -1 + 1e-14], 20)
    assert np.ptp(calibrated(method, scores, scores > -1, scores)) == 0


@pytest.mark.parametrize("shifts", [[1.0], [1.0, 0.0, -0.5]])
def test_an_intercept_matches_each_classes_rate_and_keeps_the_odds_ratios(shifts):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(2000, len(shifts)))
    padding = ((0, 0), (int(len(shifts) == 1), 0))
    given, true = (softmax(np.pad(each, padding), axis=1) for each in (logits, logits + shifts))
    outcomes = (rng.random((2000, 1)) > true.cumsum(axis=1)).sum(axis=1)
    scores = given[:, -len(shifts) :]
    found = fit_calibrator("intercept", "probability", scores, outcomes).probabilities(scores)
    np.testing.assert_allclose(found.mean(axis=0), np.bincount(outcomes) / 2000, atol=1e-3)
    assert np.abs(found - true).mean() < 0.015


def test_smooth_follows_a_bend_that_platt_cannot_and_stays_straight_without_one():
    rng, at = np.random.default_rng(0), np.linspace(-2, 2, 9)
    scores, luck = rng.normal(size=20_000), rng.random(20_000)
    bent = (luck < expit(np.maximum(2 * scores, 0) - 2)).astype(int)
    truth = expit(np.maximum(2 * at, 0) - 2)
    np.testing.assert_allclose(calibrated("smooth", scores, bent, at), truth, atol=0.025)
    assert np.abs(calibrated("platt", scores, bent, at) - truth).max() > 0.1
    straight = (luck < expit(scores)).astype(int)
    smooth, platt = (calibrated(each, scores, straight, at) for each in ("smooth", "platt"))
    np.testing.assert_allclose(smooth, platt, atol=0.005)


@given(st.lists(st.tuples(st.floats(-1e6, 1e6), st.booleans()), min_size=2, max_size=60))
def test_smooth_never_falls_and_is_flat_beyond_its_scores(rows):
    scores, outcomes = zip(*rows, strict=True)
    at = [-1e9, *sorted(scores), 1e9]
    steps = np.diff(calibrated("smooth", [*scores], np.array(outcomes, int), at))
    assert steps.min() >= -1e-12 and steps[0] == steps[-1] == 0
