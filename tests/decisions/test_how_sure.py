from dataclasses import replace

import numpy as np
import pytest

import samples
from calibrant import Model, load, predict
from calibrant.data.splits import resampled_split
from calibrant.decisions.uncertainty import bootstrap_intervals
from calibrant.errors import InputError
from calibrant.evaluation.candidates import fold_movement
from calibrant.models.model import HeldOut, Refit
from calibrant.models.storage import save_model
from calibrant.training.pipeline import prepare, run_pipeline
from calibrant.training.updates import refit_calibrator, retrain
from samples import ROOT, graded, loans

ROWS = loans(200, seed=1)


def compared(frame, settings, **given):
    settings = {"models": "logistic"} | settings
    dataset, config = samples.dataset_of(frame, settings), samples.config_for(settings)
    return run_pipeline(prepare(dataset, config, given=given))


def coverage_by_class(model, frame, coverage):
    sets = predict(Model(model), frame, coverage=coverage)["prediction_set"]
    held = frame["default"].combine(sets, lambda truth, members: truth in members)
    return held.astype(float).groupby(frame["default"]).mean().to_numpy()


def rare(rows, seed=0):
    return loans(rows, seed, odds=0.02)


@pytest.mark.parametrize(("table", "rows"), [(loans, 2000), (graded, 3000), (rare, 20_000)])
def test_sets_cover_each_class_even_on_the_plateaus_of_isotonic(table, rows):
    model = compared(table(rows), {"calibrators": "isotonic"}).winner.model
    for coverage in (0.8, 0.9):
        covered = coverage_by_class(model, table(40_000, seed=1), coverage)
        assert covered == pytest.approx(coverage, abs=0.045)  # 3.5 standard errors.


def test_a_class_is_in_the_set_from_its_own_rows_conformal_quantile():
    model = samples.model("logistic", "raw")
    scores = np.tile(np.arange(1, 20) / 20, 2)[:, None]
    model = replace(model, held_out=HeldOut(scores, np.repeat([0, 1], 19)))
    table = predict(Model(model), ROWS, coverage=0.8)  # The 4th lowest of 19 is each one's limit.
    expected = [
        ["no"] * (p <= 0.8) + ["yes"] * (p >= 0.2) for p in table["probability_yes"].tolist()
    ]
    assert table["prediction_set"].tolist() == expected
    with pytest.warns(UserWarning, match="in every set: it has 19 held-out rows.* needs 99"):
        assert predict(Model(model), ROWS, coverage=0.99)["prediction_set"].map(len).min() == 2


def test_a_model_of_the_first_format_gives_sets_and_says_how_to_get_intervals():
    model = load(ROOT / "tests/fixtures/format-1/models/logistic")
    reference = model._model.reference
    rows = model._model.schema.frame_of(reference.values)
    sets = predict(model, rows, coverage=0.8)["prediction_set"]
    held = np.array([a in b for a, b in zip(model.classes_[reference.outcomes], sets, strict=True)])
    assert 0.8 <= held.mean() < 0.95
    with pytest.raises(InputError, match=r"train again with --set explain\.bootstrap=40"):
        predict(model, rows, interval=True)


def test_intervals_are_about_as_wide_as_new_samples_move_a_row():
    model = Model(compared(loans(500), {"explain.bootstrap": 40}).winner.model)
    table = predict(model, ROWS, interval=True)
    low, high = table["probability_yes_low"], table["probability_yes_high"]
    assert table["probability_yes"].between(low, high).all()
    assert np.allclose(table["probability_no_low"], 1 - high)
    others = [Model(compared(loans(500, seed), {}).winner.model) for seed in range(2, 14)]
    spread = np.std([each.predict_proba(ROWS)[:, 1] for each in others], axis=0, ddof=1)
    assert 0.75 < np.median((high - low) / (2 * 1.96 * spread)) < 1.5


def test_an_interval_is_stretched_on_the_side_that_the_refits_fall_short_of():
    model = samples.model()
    model = replace(model, refits=(Refit(None, model.calibrator),) * 39)
    values = model.schema.values_of(ROWS[:5])
    refitted = model.probabilities(values)
    angles = np.arcsin(np.sqrt(refitted))
    served, beyond = (np.sin(angles + step * np.array([-1, 1])) ** 2 for step in (0.01, 0.02))
    low, high = bootstrap_intervals(model, values, served)
    assert np.allclose([low[:, 1], high[:, 1]], [refitted[:, 1], beyond[:, 1]])
    assert np.allclose(low[:, 0], 1 - high[:, 1])


def test_a_blends_refits_and_rules_are_stored_and_pass_to_a_retrained_model(tmp_path):
    settings = {
        "models": {"tree": {}, "logistic": {}, "blend": {"members": ["tree", "logistic"]}},
        "calibrate_by": "region",
        "split.refit": True,
        "explain": {"bootstrap": 2, "mutable": {"age": "increasing"}, "reason_codes": {"age": "A"}},
    }
    model = compared(graded(600), settings).winner.model
    save_model(model, tmp_path / "model")
    asked = {"interval": True, "coverage": 0.9, "what_if": True}
    with pytest.warns(UserWarning, match="2 refits is an interval of 33%"):
        before, after = (predict(m, ROWS[:9], **asked) for m in (Model(model), load("model")))
    assert before.equals(after)
    assert (before["probability_b_low"] < before["probability_b_high"]).all()
    again = retrain(model, samples.dataset_of(graded(600, seed=2)), samples.config_for())
    assert (again.policy, len(again.refits)) == (model.policy, 2)


def test_a_recalibrated_models_intervals_move_with_it():
    model = compared(loans(), {"explain.bootstrap": 5}).winner.model
    model = refit_calibrator(model, samples.dataset_of(loans(3000, seed=2, odds=10)))
    with pytest.warns(UserWarning, match="5 refits"):
        table = predict(Model(model), ROWS, interval=True)
    assert 0 < (table["probability_yes_high"] - table["probability_yes_low"]).median() < 0.15


def test_a_trained_models_interval_is_its_calibrators_and_the_model_is_stored_once(tmp_path):
    settings = {"models": {"own": {"trained": "own.pkl"}}, "explain.bootstrap": 40}
    model = compared(loans(400, seed=2), settings, own=samples.model("forest")).winner.model
    save_model(model, tmp_path / "model")
    assert not [name for name in np.load("model/arrays.npz") if name.startswith("refit")]
    with pytest.warns(UserWarning, match="own came trained.* leaves out the luck of that training"):
        table = predict(load("model"), ROWS, interval=True).sort_values("probability_yes")
    assert table["probability_yes_low"].is_monotonic_increasing
    assert (table["probability_yes_low"] < table["probability_yes_high"]).all()


def test_no_rows_give_an_empty_table_with_every_column():
    asked = {"explain": True, "reasons": "adverse", "coverage": 0.9, "unusual": True}
    none, one = (
        predict(samples.served(), ROWS[:count], **asked, what_if=True, mutable="age")
        for count in (0, 1)
    )
    assert (len(none), list(none)) == (0, list(one))


def test_a_wrong_rule_is_refused_before_any_fit():
    with pytest.raises(InputError, match=r"explain\.mutable names 'id', which is no feature"):
        prepare(samples.dataset_of(loans()), samples.config_for({"explain.mutable": "id"}))


def test_a_bootstrap_sample_draws_whole_groups_keeps_every_class_and_leaks_no_row():
    frame = loans(300).assign(family=np.arange(300) // 3, default="no")
    frame.loc[::40, "default"] = "yes"
    settings = {"data.group": "family"}
    setup = prepare(samples.dataset_of(frame, settings), samples.config_for(settings))
    for number in range(30):
        split = resampled_split(setup.sample, setup.split, [0, number])
        counts = np.bincount(np.append(split.train, split.test), minlength=300).reshape(-1, 3)
        assert counts.sum() == 300 and counts.max() > 1 and not np.ptp(counts, axis=1).any()
        for fitted, scored in split.folds:
            assert setup.sample.outcomes[fitted].any() and not np.isin(scored, fitted).any()


def test_a_rows_move_is_its_range_over_the_fold_models():
    scores = np.array([[0.1, 0.45, 0.7], [0.12, 0.55, 0.9], [0.11, 0.5, 0.8]])[..., None]
    found = fold_movement(samples.model("logistic", "raw"), scores)
    assert (found.median, found.worst_tenth, found.flipped) == pytest.approx((0.1, 0.18, 1 / 3))
    assert found.is_large


@pytest.mark.parametrize(("base", "rows", "warns"), [("logistic", 3000, 0), ("tree", 300, 1)])
def test_only_a_winner_whose_rows_move_far_is_warned_of(base, rows, warns):
    found = compared(loans(rows), {"models": base, "calibrators": "raw"})
    assert sum("luck of the training sample" in each for each in found.warnings) == warns
    assert found.winner.metrics()["fold_movement_p90"] == found.winner.movement.worst_tenth > 0
