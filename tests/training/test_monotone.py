import joblib
import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

import samples
from calibrant import Model
from calibrant.errors import InputError
from calibrant.tracking.model_sources import open_configured
from calibrant.training.pipeline import prepare, run_pipeline
from calibrant.training.updates import retrain
from samples import SMALL, graded, loans


def compared(frame, settings):
    config, dataset = samples.config_for(settings), samples.dataset_of(frame, settings)
    return run_pipeline(prepare(dataset, config, given=open_configured(config)))


def steps(model, column, values):
    rows = loans(40, seed=3)
    return np.diff(
        [Model(model).predict_proba(rows.assign(**{column: each}))[:, 1] for each in values], axis=0
    )


def test_every_candidate_keeps_the_directions_or_is_left_out_with_a_note():
    light = {"estimator": "lightgbm.LGBMClassifier", "n_estimators": 15, "verbose": -1}
    models = SMALL | {"spline": {}, "light": light, "blend": {}}
    monotone = {"Income": "decreasing", "age": "increasing"}  # The data has age the other way.
    found = compared(
        loans(600), {"models": models, "monotone": monotone, "calibrators": ["raw", "isotonic"]}
    )
    assert {each.base for each in found.ranked} == set(models) - {"svm", "naive_bayes"}
    assert "svm was left out, since it cannot be made monotone." in found.warnings
    for each in found.ranked:
        falling = steps(each.model, "income", np.linspace(-50, 150, 12))
        assert falling.min() < -0.01 and falling.max() < 1e-9
        assert steps(each.model, "age", range(10, 100, 10)).min() > -1e-9


def test_a_retrained_model_keeps_them():
    model = compared(loans(300), {"models": "tree", "monotone.age": "decreasing"}).winner.model
    again = retrain(model, samples.dataset_of(loans(300, seed=1)), samples.config_for())
    assert steps(again, "age", range(10, 100, 3)).max() < 1e-9


@pytest.mark.parametrize("constraint", [{"age": -1}, [0, -1, 0, 0]])
def test_scikit_learn_s_own_setting_names_the_user_s_columns(constraint):
    model = compared(loans(300), {"models": {"tree": {"monotonic_cst": constraint}}}).winner.model
    assert steps(model, "age", range(10, 100, 3)).max() < 1e-9


def test_a_model_that_came_trained_is_checked():
    past = loans(300, seed=1)
    joblib.dump(
        RandomForestClassifier(5, random_state=0).fit(past[["age"]], past["default"]), "old.joblib"
    )
    found = compared(loans(300), {"models.old.trained": "old.joblib", "monotone.age": "decreasing"})
    assert "old" not in {each.base for each in found.ranked}
    assert any("its probability is not decreasing in 'age'" in each for each in found.warnings)


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (loans, {"monotone.incom": "decreasing"}, "Did you mean 'income'"),
        (loans, {"monotone.region": "decreasing"}, "levels have no order"),
        (graded, {"monotone.age": "decreasing"}, "needs two classes"),
        (loans, {"models": "svm", "monotone.age": "decreasing"}, "cannot be made monotone"),
        (loans, {"models": {"tree": {"monotonic_cst": [1]}}}, "needs columns by name"),
    ],
)
def test_a_direction_that_cannot_be_kept_is_refused(table, settings, message):
    with pytest.raises(InputError, match=message):
        compared(table(200), settings)
