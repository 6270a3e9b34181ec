from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.special import expit

import samples
from calibrant.config import Config, make_config
from calibrant.errors import InputError
from calibrant.evaluation.sentences import describe_models
from calibrant.models.scorers import Blend
from calibrant.models.storage import load_model, save_model
from calibrant.training import pipeline
from calibrant.training.updates import retrain
from samples import SMALL, graded, loans, trained

MODELS = {name: SMALL[name] for name in ("logistic", "svm", "forest", "boosting")} | {"blend": {}}


def setup_of(frame, settings):
    return pipeline.prepare(samples.dataset_of(frame, settings), samples.config_for(settings))


@cache
def candidates(table):
    return trained(table(900), {"models": MODELS, "calibrators": ["raw", "platt"]})


def test_the_default_models_end_in_boosting_and_a_blend_with_a_member_of_its_own():
    setup = setup_of(loans(200), {"models": Config().models})
    compared = [plan.name for plan in [*setup.plans, *setup.blends] if plan.calibrators]
    assert compared == ["tree", "svm", "forest", "logistic", "boosting", "blend"]
    assert setup.blends[0].members == ("logistic", "spline", "svm", "forest", "boosting", "pairs")
    assert (
        make_config(None, {"models.tree.max_depth": 3}).models["blend"] == Config().models["blend"]
    )


def test_a_list_of_models_gets_exactly_those_candidates():
    found = trained(loans(200), {"models": {"tree": {}, "blend": {"members": ["spline", "tree"]}}})
    assert list(found) == ["tree+platt", "blend+platt"]
    assert set(found["blend+platt"].model.provenance.shares) == {"spline", "tree"}


@pytest.mark.parametrize("table", [loans, graded])
def test_a_blend_is_about_as_good_as_its_best_member_and_is_stored_as_arrays(table, tmp_path):
    found = candidates(table)
    losses = {name: each.assessment["log_loss"] for name, each in found.items()}
    assert losses["blend+raw"] < min(losses.values()) + 0.01
    model = found["blend+platt"].model
    assert sum(model.provenance.shares.values()) == pytest.approx(1)
    save_model(model, tmp_path / "blend")
    assert {file.name for file in (tmp_path / "blend").iterdir()} == {"model.json", "arrays.npz"}
    values = model.background.sample
    loaded = load_model(tmp_path / "blend")
    np.testing.assert_array_equal(loaded.probabilities(values), model.probabilities(values))


@pytest.mark.parametrize("table", [loans, graded])
def test_without_a_refit_the_test_figures_are_those_of_the_model_that_ships(table):
    setup = setup_of(table(400), {"models": MODELS, "split.refit": False})
    fit = pipeline.fit_models(setup)[-1]
    test = setup.split.test
    np.testing.assert_allclose(
        fit.held_out[-len(test) :], fit.scorer.scores(setup.dataset.values[test])
    )


def with_scores(setup, *columns):
    """Fits whose held-out scores are given, for the rows in the order of the table."""
    rows = np.concatenate([setup.split.all_scored, setup.split.test])
    fits = [pipeline.fit_model(plan, setup) for plan in setup.plans]
    return [
        replace(fit, held_out=each[rows, None]) for fit, each in zip(fits, columns, strict=True)
    ]


THREE = {"models": {name: {"estimator": "logistic"} for name in "abc"} | {"blend": {}}}


def test_members_that_know_different_things_share_the_weight_and_a_wrong_one_is_dropped():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 4000))
    frame = loans(4000).assign(default=rng.random(4000) < expit(first + second))
    setup = setup_of(frame, THREE)
    fit = pipeline.blend(
        setup.blends[0], with_scores(setup, *expit([first, second / 2, -first])), setup
    )
    assert fit.shares == pytest.approx({"a": 0.5, "b": 0.5, "c": 0}, abs=0.05)
    assert isinstance(fit.scorer, Blend)
    assert fit.scorer.weights == pytest.approx([1, 2], rel=0.15)


@pytest.mark.parametrize("repeats", [1, 3])
def test_the_weights_behind_a_row_s_score_never_saw_its_outcome(repeats):
    setup = setup_of(loans(300), THREE | {"split.repeats": repeats})
    fits = with_scores(setup, *np.random.default_rng(0).random((3, 300)))
    scored, flipped = setup.split.folds[0][1], setup.dataset.outcomes.copy()
    first = np.isin(np.concatenate([setup.split.all_scored, setup.split.test]), scored)
    flipped[scored] = np.random.default_rng(0).permutation(flipped[scored])
    before, after = (
        pipeline.blend(setup.blends[0], fits, replace(setup, dataset=dataset)).held_out
        for dataset in (setup.dataset, replace(setup.dataset, outcomes=flipped))
    )
    np.testing.assert_array_equal(before[first], after[first])
    assert not np.allclose(before[~first], after[~first])


def test_the_report_gives_the_weights_and_the_gain_over_the_best_single_model():
    found = candidates(loans)
    ranked = pipeline.compare([*found.values()], {}, setup_of(loans(900), {"models": MODELS}))
    blend, single = (
        next(c for c in ranked.ranked if (c.base == "blend") == is_) for is_ in (True, False)
    )
    said = describe_models(ranked.ranked)
    change = abs(blend.assessment["brier"] / single.assessment["brier"] - 1)
    assert f"{blend.model.provenance.shares['logistic']:.0%} logistic" in said
    assert f"{blend.name} is {change:.1%}" in said
    assert f"that of the best single model ({single.name}" in said


def test_a_blend_is_retrained_with_its_members_settings():
    model = candidates(loans)["blend+platt"].model
    again = retrain(model, samples.dataset_of(loans(300, seed=1)), samples.config_for())
    assert again.name == "blend+platt"
    assert again.provenance.members == model.provenance.members
    assert again.provenance.training_rows == 300


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ({"blend": {"members": ["forrest"]}}, "Did you mean 'forest'"),
        ({"blend": {"members": ["blend"]}}, "no single model"),
        ({"blend": {"C": 1}}, "only setting is members"),
        ({"tree": {"members": ["svm"]}}, "blends alone"),
    ],
)
def test_a_wrong_blend_is_refused(models, message):
    with pytest.raises(InputError, match=message):
        setup_of(loans(100), {"models": models})
