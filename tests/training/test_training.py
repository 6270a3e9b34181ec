from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

import samples
from benchmarks.privacy import membership
from calibrant import Model
from calibrant.errors import InputError
from calibrant.parallel import using_threads
from calibrant.training.centroids import find_centroids, fit_machines
from calibrant.training.fits import Part, fit_part
from calibrant.training.pipeline import fit_model, prepare
from samples import BUILT_IN, SMALL, graded, loans, trained


def prepared(frame, settings):
    setup = prepare(samples.dataset_of(frame, settings), samples.config_for(settings))
    return setup.plans[0], setup


@pytest.mark.parametrize("table", [loans, graded])
@pytest.mark.parametrize("name", [each for each in BUILT_IN if each != "svm"])
def test_the_compiled_scorer_gives_what_scikit_learn_gives(name, table):
    plan, setup = prepared(table(600), {"models": {name: SMALL[name]}})
    dataset, split = setup.dataset, setup.split
    fit = fit_part(plan, Part("all", split.train, split.test, ships=True), dataset, split)
    features = fit.scorer.encoder.transform(dataset.values).astype(float)
    train, test, outcomes = (
        features[split.train],
        features[split.test],
        dataset.outcomes[split.train],
    )
    outputs = [1] if table is loans else [0, 1, 2]
    expected = plan.estimator().fit(train, outcomes).predict_proba(test)[:, outputs]
    np.testing.assert_allclose(fit.scores, expected, atol=1e-9)


def test_a_model_is_fitted_once_a_fold_then_for_the_test_set_and_then_on_all_rows():
    plan, setup = prepared(loans(300), {"models": "logistic", "split.folds": 4})
    sizes = []

    def counting(estimator, examples):
        sizes.append(len(examples.outcomes))
        return plan.recipe.fit(estimator, examples)

    fit_model(replace(plan, recipe=replace(plan.recipe, fit=counting)), setup)
    assert sizes == pytest.approx([180, 180, 180, 180, 240, 300], abs=1)


def test_the_default_candidates_have_no_raw_svm_and_an_unpruned_tree():
    found = trained(loans(300), {"models": ["tree", "svm"], "calibrators": ["raw", "platt"]})
    assert list(found) == ["tree+raw", "tree+platt", "svm+platt"]
    assert set(found["tree+raw"].predictions.probabilities.ravel()) == {0, 1}


def test_isotonic_is_judged_on_rows_that_it_was_not_fitted_to():
    (candidate,) = trained(loans(), {"models": "logistic", "calibrators": "isotonic"}).values()
    assert candidate.assessment["brier_miscalibration"] > 0.001  # On its own rows it would be 0.


def test_weights_reach_the_base_model_the_calibrator_and_the_metrics():
    frame = loans(2000)
    frame["w"] = np.where(frame["default"] == "yes", 4, 1)
    rate = np.average(frame["default"] == "yes", weights=frame["w"])
    settings = {"models": "logistic", "calibrators": ["raw", "platt"], "data.weight": "w"}
    for candidate in trained(frame, settings).values():
        served = Model(candidate.model).predict_proba(frame)[:, 1]
        assert np.average(served, weights=frame["w"]) == pytest.approx(rate, abs=0.01)
        assert candidate.assessment["brier_uncertainty"] == pytest.approx(
            rate * (1 - rate), abs=1e-3
        )


@pytest.mark.parametrize("table", [loans, graded])
def test_the_svm_on_centroids_is_as_good_as_the_exact_one(table):
    found = trained(table(), {"models": {"svm": {}, "exact": {"estimator": "sklearn.svm.SVC"}}})
    ours, exact = found["svm+platt"], found["exact+platt"]
    assert ours.assessment["log_loss"] < exact.assessment["log_loss"]
    assert ours.model.scorer.sizes.min() >= 10 and exact.model.scorer.estimator.support_.size


def test_the_machine_is_scikit_learns_on_the_same_centroids():
    rng = np.random.default_rng(0)
    x, costs = rng.normal(size=(400, 3)), rng.uniform(0.5, 2, 400)
    hits, (centroids, _) = x[:, 0] * x[:, 1] > rng.normal(size=400), find_centroids(x, 10)
    mapped = Nystroem(gamma=0.3, n_components=len(centroids)).fit(centroids).transform(x)
    peer = LinearSVC(intercept_scaling=100, tol=1e-8).fit(mapped, hits, costs)
    bias, coefficients = fit_machines(x, centroids, 0.3, hits[:, None], costs)
    margins = rbf_kernel(x, centroids, 0.3) @ coefficients + bias
    np.testing.assert_allclose(margins[:, 0], peer.decision_function(mapped), atol=0.01)


def test_the_centroids_lie_hardly_nearer_to_the_training_rows_than_to_new_ones():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(1600, 12))).add_prefix("x")
    given = rows[:800].assign(id=range(800), default=rows["x0"] + rows["x1"] > 0)
    model = trained(given, {"models": "svm", "split.folds": 2})["svm+platt"].model
    features = model.scorer.encoder.transform(model.schema.values_of(rows))
    assert model.scorer.sizes.min() >= 10
    assert membership(model.scorer.vectors, features[:800], features[800:]) < 0.56


def test_a_date_becomes_useful_features():
    days = pd.Series(pd.date_range("2020", periods=1200))
    frame = loans().assign(day=days, default=np.where(days.dt.dayofweek >= 5, "yes", "no"))
    assert trained(frame, {"models": "logistic"})["logistic+platt"].test["roc_auc"] > 0.99


def test_a_search_picks_good_values_inside_each_fold():
    plain = trained(loans(), {"models": "tree"})["tree+platt"]
    search = {"tree": {"search": {"min_samples_leaf": [1, 40]}}}
    searched = trained(loans(), {"models": search})["tree+platt"]
    assert searched.model.provenance.hyperparameters["min_samples_leaf"] == "40"
    assert searched.assessment["brier"] < plain.assessment["brier"]


def test_a_fold_is_scored_without_any_use_of_its_outcomes():
    search = {"tree": {"search": {"max_depth": [1, 2, 3, 4, 5, 6]}}}
    plan, setup = prepared(loans(400), {"models": search})
    dataset, scored = setup.dataset, setup.split.folds[0][1]
    flipped = dataset.outcomes.copy()
    flipped[scored] ^= 1
    before, after = (
        fit_model(plan, replace(setup, sample=replace(dataset, outcomes=outcomes))).held_out
        for outcomes in (dataset.outcomes, flipped)
    )
    np.testing.assert_array_equal(before[: len(scored)], after[: len(scored)])


@pytest.mark.parametrize("table", [loans, graded])
@pytest.mark.parametrize(
    ("settings", "methods"),
    [
        ({"estimator": "sklearn.svm.LinearSVC", "C": 0.5}, ["platt"]),
        ({"estimator": "lightgbm.LGBMClassifier", "n_estimators": 20}, ["raw", "platt"]),
    ],
)
def test_any_classifier_can_be_named_by_its_import_path(settings, methods, table):
    found = trained(table(), {"models": {"own": settings}, "calibrators": ["raw", "platt"]})
    assert list(found) == [f"own+{method}" for method in methods]
    assert found["own+platt"].test["roc_auc"] > 0.7


def test_a_path_that_is_no_classifier_is_refused_without_being_called():
    with pytest.raises(InputError, match="not a scikit-learn classifier class"):
        trained(loans(100), {"models": {"own": {"estimator": "os.mkdir", "path": "made"}}})
    assert not Path("made").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"models": "forrest"}, "Did you mean 'forest'"),
        ({"models": {"forest": {"n_estimater": 5}}}, "Did you mean 'n_estimators'"),
        ({"models": {"tree": {"max_depth": -1}}}, "models.tree: The 'max_depth' parameter"),
        ({"calibrators": "plat"}, "Did you mean 'platt'"),
        ({"models": "svm", "calibrators": "raw"}, "give margins"),
    ],
)
def test_a_wrong_model_setting_is_refused_before_any_fit(settings, message):
    with pytest.raises(InputError, match=message):
        prepared(loans(100), settings)


def test_a_trained_model_is_calibrated_as_it_is():
    encoder = make_column_transformer(
        (OneHotEncoder(), ["region", "owner"]), (SimpleImputer(), ["income", "age"])
    )
    old = make_pipeline(encoder, LogisticRegression(max_iter=1000))
    past, new = loans(2000, seed=1, odds=4), loans(2000)
    joblib.dump(old.fit(past.drop(columns=["id", "default"]), past["default"]), "old.joblib")

    found = trained(new, {"models.old.trained": "old.joblib", "calibrators": ["raw", "platt"]})

    np.testing.assert_allclose(
        Model(found["old+raw"].model).predict_proba(new), old.predict_proba(new)
    )
    assert not found["old+raw"].assessment.passes
    assert found["old+platt"].assessment.passes


@pytest.mark.parametrize("name", BUILT_IN)
def test_scores_are_the_same_at_any_thread_count(name):
    rows, found = loans(9000, seed=2), []
    for threads in (1, 3):
        with using_threads(threads):
            found.append(samples.served(name).predict_proba(rows))
    np.testing.assert_array_equal(*found)
