"""A notebook goes from a frame and its own estimators to a model that the commands take."""

import pickle
import sys
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from matplotlib.figure import Figure
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import samples
import user_models
from calibrant import CalibratedSearchCV, Model, audit, load
from calibrant.api.model import ClassOrderError
from calibrant.errors import InputError

FRAME = user_models.table(600)
X, Y = FRAME.drop(columns=["id", "default"]), FRAME["default"]
WORDS = Y.map({"yes": "bad", "no": "good"})
QUICK = {"evaluation.resamples": 100, "explain.rows": 10, "explain.lime.rows": 0}


def searched(models=("logistic",), calibrators=("platt",), config=None, X=X, y=Y):
    return CalibratedSearchCV(models, calibrators, 3, config=QUICK | (config or {})).fit(X, y)


@pytest.fixture(scope="module")
def search():
    costs = {"false_positive": 1, "false_negative": 4}
    settings = {"evaluation.costs": costs, "evaluation.subgroups": "region"}
    renamed = X.replace({"region": {"south": "<b>south"}})
    return searched(calibrators=["raw", "platt"], config=settings, X=renamed)


@pytest.fixture(scope="module")
def unsorted():
    """Its positive class comes first in the alphabet."""
    return searched(config={"data.positive": "bad"}, y=WORDS)


def test_a_search_takes_estimators_and_leaves_them_unfitted():
    given = [user_models.untrained("lightgbm", 8), user_models.encoded(LogisticRegression())]
    found = searched([*given, "tree", ("mine", LogisticRegression(C=0.1))])
    names = {name.removesuffix("+platt") for name in found.leaderboard_["name"]}
    assert names == {"LGBMClassifier", "LogisticRegression", "tree", "mine"}
    assert found.leaderboard_["roc_auc"][2] > 0.7
    assert not any(hasattr(each, "classes_") for each in given)


@pytest.mark.parametrize(
    "heavy",
    [
        CatBoostClassifier(30, depth=2, class_weights=[9, 1]),
        CatBoostClassifier(30, depth=2, class_weights={"good": 1, "bad": 9}),
        GridSearchCV(LogisticRegression(), {"class_weight": [{"bad": 9}]}, cv=2),
    ],
)
def test_an_estimators_weights_go_to_the_classes_that_they_would_go_to_without_us(heavy):
    found = searched([heavy], ["raw"], {"data.positive": "bad"}, y=WORDS)
    assert found.predict_proba(X)[:, 0].mean() > 0.6 > (WORDS == "bad").mean()


def test_categories_by_position_are_the_frames_own_columns():
    given = [CatBoostClassifier(5, depth=2, cat_features=[2, 3, 4])]
    assert searched(given).best_model_._model.schema.columns[4].levels == ("10", "20", "30")
    with pytest.raises(InputError, match="by position, but Calibrant leaves out 'id'"):
        searched(given, X=FRAME.drop(columns="default"))


@pytest.mark.parametrize("name", ["lightgbm", "catboost", "forest"])
def test_a_frozen_estimator_is_calibrated_as_it_is(name):
    old = user_models.fitted(name, trees=5)
    rows = user_models.features(FRAME, name)
    found = searched([FrozenEstimator(old)], ["raw"], X=rows.iloc[:, ::-1])
    np.testing.assert_allclose(
        found.best_model_.predict_proba(rows), old.predict_proba(rows), atol=1e-6
    )


def test_a_fitted_estimator_that_is_not_frozen_is_fitted_anew_with_a_warning():
    old = LogisticRegression().fit(X[["age"]], Y)
    assert "FrozenEstimator" in searched([old]).warnings_[0]


def test_costs_decide_a_searchs_predictions(search):
    assert ((search.predict(X) == "yes") == (search.predict_proba(X)[:, 1] >= 0.2)).all()


def test_a_search_keeps_a_direction_that_its_config_names():
    found = searched(config={"monotone": {"income": "increasing"}})
    rows = X.loc[[0] * 9].assign(income=np.linspace(10, 90, 9))
    assert np.diff(found.predict_proba(rows)[:, 1]).min() >= 0


def test_an_argument_overrides_the_config_unless_it_is_the_default():
    Path("config.yaml").write_text("seed: 7\nsplit: {folds: 4}")
    for arguments, expected in [({}, (7, 4)), ({"cv": 3, "random_state": 1}, (1, 3))]:
        config = CalibratedSearchCV(config="config.yaml", **arguments)._settings()[0]
        assert (config.seed, config.split.folds) == expected


def test_a_search_shows_itself_inline_and_writes_its_report(search):
    inline = search._repr_mimebundle_()["text/html"]
    assert search.best_name_ in inline and "&lt;b&gt;south" in inline and "<style" not in inline
    page = search.report("search.html").read_text()
    assert search.best_name_ in page and "SHAP" in page and "<b>south" not in page
    assert "CalibratedSearchCV" in CalibratedSearchCV()._repr_html_()


def test_results_draw_on_the_axes_that_they_are_given(search):
    left, right = Figure().subplots(1, 2)
    p = search.predict_proba(X)[:, 1]
    found = audit(Y, {"new": p, "old": p**3})
    assert search.plot(left) is left and found.plot(right, names=["old"]) is right
    labels = [
        [label.strip() for label in ax.get_legend_handles_labels()[1]] for ax in (left, right)
    ]
    assert {"logistic+raw", "logistic+platt"} <= set(labels[0]) and "new" not in labels[1]
    curve = next(line for line in right.lines if line.get_label().strip() == "old")
    assert np.mean(curve.get_xdata()) == pytest.approx(np.mean(p**3), abs=0.01)
    assert "miscalibrated" in found._repr_html_()
    assert "old" in found.report("audit.html").read_text()
    with pytest.raises(InputError, match="Did you mean 'old'"):
        found.plot(right, names=["olds"])


def test_a_pickle_keeps_the_model_and_none_of_the_table(search):
    again = pickle.loads(pickled := pickle.dumps(search))
    np.testing.assert_array_equal(again.predict_proba(X), search.predict_proba(X))
    assert b"calibrant.data" not in pickled
    with pytest.raises(InputError, match="a pickle keeps no curves"):
        again.plot()


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: FrozenEstimator(model).fit(X, WORDS),
        lambda model: make_pipeline(FunctionTransformer(), model).fit(X, WORDS),
    ],
)
def test_scikit_learn_scores_a_model_by_its_classes_names(unsorted, wrap):
    wrapped, bad = wrap(unsorted.best_model_.as_estimator()), unsorted.predict_proba(X)[:, 0]
    assert wrapped.classes_.tolist() == ["bad", "good"]
    np.testing.assert_array_equal(wrapped.predict_proba(X)[:, 0], bad)
    with pytest.raises(ClassOrderError, match="as_estimator"):
        get_scorer("roc_auc")(wrap(unsorted.best_model_), X, WORDS)
    for scoring, expected in [
        ("roc_auc", roc_auc_score(WORDS == "bad", bad)),
        ("neg_log_loss", -log_loss(WORDS == "bad", bad)),
        ("accuracy", wrapped.score(X, WORDS)),
    ]:
        assert get_scorer(scoring)(wrapped, X, WORDS) == pytest.approx(expected)
    for scoring in (None, "roc_auc"):
        found = permutation_importance(wrapped, X, WORDS, scoring=scoring, random_state=0)
        assert X.columns[found.importances_mean.argmax()] == "income"


def test_scikit_learns_own_tools_get_sorted_classes(unsorted):
    model, expected = unsorted.best_model_.as_estimator(), unsorted.predict_proba(X)
    np.testing.assert_allclose(cross_val_predict(model, X, WORDS, method="predict_proba"), expected)
    again = CalibratedClassifierCV(FrozenEstimator(model), method="isotonic").fit(X, WORDS)
    assert np.abs(again.predict_proba(X) - expected).mean() < 0.06


def test_a_model_of_an_array_ends_a_pipeline():
    rows = X[["age", "grade"]].to_numpy(float)
    scaler = StandardScaler().fit(rows)
    model = searched(X=scaler.transform(rows)).best_model_
    expected = model.predict_proba(scaler.transform(rows))
    np.testing.assert_array_equal(make_pipeline(scaler, model).predict_proba(rows), expected)


def test_a_saved_folder_is_loaded_scored_and_served(search, calibrant):
    expected = search.predict_proba(X)[:, 1]
    samples.served().save("models/loans")
    folder = search.best_model_.save("models/loans")
    X.to_csv("new.csv", index=False)
    assert calibrant("predict", "new.csv", "--model", folder, "--output", "out.csv").code == 0
    for found in (
        load(folder).predict_proba(X)[:, 1],
        pd.read_csv("out.csv")["probability_yes"],
        mlflow.pyfunc.load_model(str(folder)).predict(X)["probability_yes"],
    ):
        np.testing.assert_allclose(found, expected)
    assert [path.name for path in Path("models").iterdir()] == ["loans"]
    assert not list(Path().glob("ml*"))


def test_saving_replaces_nothing_but_a_model(search):
    (search.best_model_.save("model") / "notes.txt").write_text("mine")
    for folder in ("model", "model/notes.txt", "."):
        with pytest.raises(InputError, match="Name a new folder"):
            search.best_model_.save(folder)
    assert Path("model/notes.txt").read_text() == "mine" and isinstance(load("model"), Model)


def test_a_model_that_no_other_program_could_load_is_not_kept(monkeypatch):
    monkeypatch.setattr(sys.modules["__main__"], "halved", None, raising=False)
    exec("def halved(rows): return rows / 2", vars(sys.modules["__main__"]))
    for function in (sys.modules["__main__"].halved, lambda rows: rows / 2):
        pipeline = make_pipeline(FunctionTransformer(function), LogisticRegression())
        model = searched([pipeline], X=X[["age"]]).best_model_
        for keep in (model.save, model.register):
            with pytest.raises(InputError, match=r"(halved|lambda).* must be in a module"):
                keep("mine")
    assert not list(Path().iterdir())


def test_a_registered_model_is_the_champion_and_the_next_one_its_challenger(search, unsorted):
    assert search.best_model_.register("mine") == "models:/mine/1"
    assert unsorted.best_model_.register("mine") == "models:/mine/2"
    np.testing.assert_array_equal(load("mine").predict_proba(X), search.predict_proba(X))
    assert load("mine@challenger").classes_.tolist() == ["good", "bad"]
    with pytest.raises(InputError, match="name"):
        search.best_model_.register("a/b")
