import pickle
import sys

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import samples
import user_models
from calibrant import Model
from calibrant.errors import InputError
from calibrant.models.scorers import Trees
from calibrant.training.pipeline import fit_model, prepare
from calibrant.training.updates import retrain
from samples import graded, loans
from user_models import table

BOOSTERS = {
    "lightgbm.LGBMClassifier": {"n_estimators": 15},
    "xgboost.XGBClassifier": {"n_estimators": 15, "max_depth": 3},
    "catboost.CatBoostClassifier": {"iterations": 15, "depth": 3},
}


def candidate(settings, frame=None, more=None):
    settings = {"models": {"own": settings}, "calibrators": "raw", "split.folds": 2} | (more or {})
    return samples.trained(table(600) if frame is None else frame, settings)["own+raw"]


@pytest.mark.parametrize("source", [loans, graded])
@pytest.mark.parametrize("path", BOOSTERS)
def test_a_booster_is_trained_on_the_users_columns_and_converted(path, source, capfd, tmp_path):
    frame = table(600, source=source).rename(columns={"age": "age [years]"})
    found = candidate({"estimator": path, **BOOSTERS[path]}, frame)
    assert isinstance(found.model.scorer, Trees) and found.test["roc_auc"] > 0.62
    assert capfd.readouterr().out == "" and not list(tmp_path.iterdir())


def test_a_forest_that_is_named_by_its_class_is_as_compiled_as_the_built_in_one():
    own = {"estimator": "sklearn.ensemble.RandomForestClassifier", "n_estimators": 5}
    assert isinstance(candidate(own).model.scorer, Trees)


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"estimator": "logistic"}, "class_weight"),
        ({"estimator": "forest", "n_estimators": 5}, "class_weight"),
        ({"estimator": "lightgbm.LGBMClassifier", "n_estimators": 10}, "class_weight"),
        ({"estimator": "catboost.CatBoostClassifier", "iterations": 10}, "class_weights"),
    ],
)
def test_class_weights_go_by_the_users_names(settings, key):
    frame = table(600).replace({"default": {"yes": 1, "no": 2}})  # The positive one sorts first.
    light, heavy = (
        candidate(settings | {key: {1: weight, 2: 1}}, frame).predictions.probabilities[:, 1].mean()
        for weight in (1, 5)
    )
    assert heavy > light + 0.1


def test_a_setting_that_names_no_class_is_refused():
    with pytest.raises(
        InputError, match="class_weight names 'bad', but the classes are 'no', 'yes'"
    ):
        candidate({"estimator": "logistic", "class_weight": {"bad": 3}})


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"estimator": "boosting", "max_iter": 15}, "interaction_cst"),
        ({"estimator": "lightgbm.LGBMClassifier", "n_estimators": 15}, "interaction_constraints"),
        ({"estimator": "xgboost.XGBClassifier", "n_estimators": 15}, "interaction_constraints"),
    ],
)
def test_interactions_go_by_the_users_names(settings, key):
    apart = [["income"], ["age", "region", "owner", "grade"]]
    model = candidate(settings | {key: apart}).model
    rows = model.background.sample[:50].copy()
    rows[:, 0] = 30
    low = model.scorer.totals(rows)
    rows[:, 0] = 70
    effects = low - model.scorer.totals(rows)
    assert effects.min() > 0.1 and np.ptp(effects) < 1e-6


@pytest.mark.parametrize("path", BOOSTERS)
def test_a_booster_keeps_directions_and_takes_categories_by_name(path):
    key = "cat_features" if "cat" in path else "categorical_feature"
    own = {"estimator": path, key: ["grade"], "monotone_constraints": {"income": 1}}
    model = candidate(own | BOOSTERS[path]).model
    assert model.schema.columns[-1].kind == "category"
    rows = np.repeat(model.background.sample[:1], 30, axis=0)
    rows[:, 0] = np.linspace(0, 100, 30)
    assert np.diff(model.outputs(rows)[:, 0]).min() >= 0


@pytest.fixture
def imblearn():
    """It uses private parts of scikit-learn, and so lags behind a new release."""
    return pytest.importorskip("imblearn", exc_type=ImportError)


def test_a_pipeline_at_an_import_path_gets_the_users_columns_and_is_trained_again(
    monkeypatch, imblearn
):
    pipeline = imblearn.pipeline.make_pipeline(
        user_models.encoded()[0],
        imblearn.over_sampling.SMOTE(),
        RandomForestClassifier(5, min_samples_leaf=5),
    ).set_params(smote__sampling_strategy={"yes": 2000})
    monkeypatch.setattr(user_models, "PIPELINE", pipeline, raising=False)
    found = candidate({"estimator": "user_models.PIPELINE"})
    assert isinstance(found.model.scorer, Trees)
    assert found.predictions.probabilities[:, 1].mean() > 0.5, "the positives were oversampled"
    model = pickle.loads(pickle.dumps(Model(found.model)))._model
    again = retrain(model, samples.dataset_of(table(600, 2)), samples.config_for())
    assert again.provenance.base_settings.estimator == "user_models.PIPELINE"


def test_a_module_in_this_folder_that_python_does_not_find_is_told_of(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each not in ("", ".")])
    (tmp_path / "scorecard.py").touch()
    with pytest.raises(InputError, match="set PYTHONPATH"):
        candidate({"estimator": "scorecard.PIPELINE"})


def test_a_pipeline_that_takes_only_numbers_gets_features_and_says_so(imblearn):
    steps = [("smote", imblearn.over_sampling.SMOTE()), ("fit", LogisticRegression())]
    settings = {"models": {"own": {"estimator": "imblearn.pipeline.Pipeline", "steps": steps}}}
    setup = prepare(samples.dataset_of(table(400), settings), samples.config_for(settings))
    assert setup.warnings == ["own cannot take text or blanks, so it gets encoded features."]
    assert fit_model(setup.plans[0], setup).held_out.mean() == pytest.approx(0.45, abs=0.05)
