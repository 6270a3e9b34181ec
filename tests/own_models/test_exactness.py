"""What ships gives the user's own probabilities for any later row, or it refuses."""

import json
import os
import pickle
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostClassifier
from hypothesis import HealthCheck, Phase, event, given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    AdaBoostClassifier,
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
    TargetEncoder,
)
from sklearn.svm import SVC

import samples
from calibrant import Model, explain_shap
from calibrant.cli.options import config_from
from calibrant.errors import InputError
from calibrant.models.scorers import PrefitScorer, Trees
from calibrant.models.storage import load_model, save_model
from calibrant.own_models.recalibration import recalibration
from calibrant.own_models.validation import validate_model
from user_models import QUIET, adopted, assert_same, compared

NUMBERS, WORDS = ["debt", "age"], ["shop", "owner", "grade"]
EXAMPLES = int(os.environ.get("MODELS_TO_DRAW", "6"))
"""The models that are drawn for each library."""


def cases(rows, seed, classes=2, shops=30):
    """Numbers with blanks, zeros and a code for a blank, and categories of words and of numbers."""
    rng = np.random.default_rng(seed)
    shop, debt = rng.integers(shops, size=rows), rng.gamma(2, 20, rows).round(1)
    debt = np.choose(rng.choice(4, rows, p=[0.7, 0.1, 0.1, 0.1]), [debt, 0, -999, np.nan])
    frame = pd.DataFrame({"id": [f"{seed}-{row}" for row in range(rows)], "debt": debt})
    frame["age"], frame["grade"] = rng.integers(18, 80, rows), rng.choice([10, 20, 30], rows)
    frame["shop"] = [["missing", "S 1", "s 1"][at] if at < 3 else f"s{at}" for at in shop]
    frame["owner"] = rng.choice(["yes", "no"], rows)
    risk = np.sin(shop * 7) + np.isin(debt, (0, -999)) - np.isnan(debt) + np.fmax(debt, 0) / 40
    risk += (frame["age"] == 18) * 2 + (frame["grade"] == 20) - (frame["owner"] == "yes")
    luck = risk + rng.logistic(size=rows)
    return frame.assign(default=np.digitize(luck, [1] if classes == 2 else [0, 2]))


def later_batches(classes):
    """New rows, and each kind of odd cell in its own batch, so that no refusal hides another."""
    rows = cases(150, 3, classes, shops=40)
    plain = cases(150, 4, classes).fillna({"debt": 5})
    odd = {
        "shop": [["S5", " s5", "s5.", "NA", "none", "?", "é"], [np.nan, "s5"]],
        "owner": [["Yes", "maybe", "1"]],
        "grade": [[15, 40, 0, -1]],
        "debt": [[-999.00001, 1e-40, -5, 1e9]],
        "age": [[0, 18.5, -999], [np.nan]],
    }
    return [rows, plain] + [
        plain.assign(**{name: pd.Series(cells * len(plain))})
        for name, lists in odd.items()
        for cells in lists
    ]


def steps(draw):
    """Draw the first step of a pipeline."""
    imputer = draw(st.sampled_from([None, {}, {"strategy": "median", "add_indicator": True}]))
    imputer = draw(st.sampled_from([imputer, imputer, {"missing_values": -999}]))
    scaler = draw(st.sampled_from([None, StandardScaler, MinMaxScaler, KBinsDiscretizer]))
    numbers = [SimpleImputer(**imputer)] * 1 if imputer is not None else []
    numbers += [scaler()] if scaler else []
    encoder = draw(
        st.sampled_from(
            [
                OneHotEncoder(),
                OneHotEncoder(handle_unknown="ignore"),
                OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=20),
                OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
                TargetEncoder(),
            ]
        )
    )
    twice = [("passthrough", ["grade"])] * draw(st.sampled_from([0, 0, 1]))
    branches = (make_pipeline(*numbers) if numbers else "passthrough", NUMBERS), (encoder, WORDS)
    return make_column_transformer(*branches, *twice, sparse_threshold=draw(st.integers(0, 1)))


def logistic_loss(outcomes, margins):
    return expit(margins) - outcomes, expit(margins) * expit(-margins)


def estimator_of(library, classes, draw):
    def one(*choices):
        return draw(st.sampled_from(choices))

    if library == "lightgbm":
        two = ("binary", "cross_entropy", logistic_loss)
        return lightgbm.LGBMClassifier(
            objective=one(*two) if classes == 2 else one("multiclass", "multiclassova"),
            n_estimators=12,
            min_data_per_group=5,
            verbose=-1,
            n_jobs=1,
            **one({}, {"zero_as_missing": True}, {"use_missing": False}, {"linear_tree": True}),
        )
    if library == "xgboost":
        two = ("binary:logistic", "binary:logistic", "binary:logitraw", "binary:hinge")
        return xgboost.XGBClassifier(
            objective=one(*two) if classes == 2 else one("multi:softprob", "multi:softmax"),
            n_estimators=12,
            enable_categorical=True,
            missing=one(np.nan, -999, 0),
            n_jobs=1,
            **one({}, {"booster": "dart", "rate_drop": 0.3}, {"num_parallel_tree": 2}),
        )
    if library == "catboost":
        losses = ["Logloss"] if classes == 2 else ["MultiClass", "MultiClassOneVsAll"]
        return CatBoostClassifier(
            12,
            depth=3,
            loss_function=one(*losses),
            nan_mode=one("Min", "Max"),
            **one({}, {"max_ctr_complexity": 1}, {"one_hot_max_size": 50}),
            **QUIET,
        )
    return one(
        ExtraTreesClassifier(5, min_samples_leaf=3),
        GradientBoostingClassifier(n_estimators=8, n_iter_no_change=2),
        HistGradientBoostingClassifier(max_iter=8, early_stopping=True),
        AdaBoostClassifier(n_estimators=5),
        LogisticRegression(max_iter=30),
    )


def trained(library, classes, draw):
    """Fit a model as a user might, and give it with the function by which that user scores rows."""
    past, model = cases(600, 1, classes), estimator_of(library, classes, draw)
    if library == "scikit-learn" or draw(st.booleans()):
        model = make_pipeline(steps(draw), model)
        model.fit(past[NUMBERS + WORDS], past["default"])
        return model, lambda rows: model.predict_proba(rows[NUMBERS + WORDS])

    coded = draw(st.sampled_from([WORDS, WORDS[:2]]))
    levels = {name: sorted(past[name].unique()) for name in coded if library != "catboost"}

    def taken(rows):
        known = {name: rows[name].where(rows[name].isin(each)) for name, each in levels.items()}
        types = {name: pd.CategoricalDtype(each) for name, each in levels.items()}
        return rows[NUMBERS + WORDS].assign(**known).astype(types)

    more, stopping = {"cat_features": coded} if library == "catboost" else {}, cases(60, 2, classes)
    if draw(st.booleans()):
        model.set_params(early_stopping_rounds=1)
        more["eval_set"] = [(taken(stopping), stopping["default"])]
    model.fit(taken(past), past["default"], **more)
    if library == "catboost" or draw(st.booleans()):
        return model, lambda rows: model.predict_proba(taken(rows))
    if library == "lightgbm":
        return model.booster_, lambda rows: model.booster_.predict(taken(rows))
    booster = model.get_booster()
    if model.objective == "multi:softmax":  # Its own answer would only name the class.
        booster.set_param("objective", "multi:softprob")
    return booster, lambda rows: booster.predict(
        xgboost.DMatrix(taken(rows), enable_categorical=True)
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "catboost", "scikit-learn"])
@settings(max_examples=EXAMPLES, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
@given(data=st.data(), classes=st.sampled_from([2, 2, 3]), file=st.sampled_from(["csv", "parquet"]))
def test_any_model_gives_its_own_probabilities_or_refuses(library, classes, file, data):
    try:
        old, own_of = trained(library, classes, data.draw)
    except (ValueError, TypeError):  # These steps do not go together.
        event("cannot be trained")
        return
    table = cases(200, 5, classes, shops=data.draw(st.sampled_from([30, 12])))
    try:
        model = adopted(old, table, {"data.positive": [1] * (classes == 2)}, f"rows.{file}")
    except InputError as error:
        assert "margins" in str(error) or "gives no probabilities" in str(error)
        event("gives no probabilities")
        return
    event(f"is {'kept' if isinstance(model._model.scorer, PrefitScorer) else 'converted'}")
    with pytest.raises(InputError, match="'inf', which no training row had"):
        model.predict_proba(table.assign(debt=np.inf))
    for rows in later_batches(classes):
        try:
            own = own_of(rows).reshape(len(rows), -1)
        except Exception:
            with pytest.raises(InputError):
                model.predict_proba(rows)
            continue
        ours = model.predict_proba(rows)[:, -own.shape[1] :]
        np.testing.assert_allclose(ours, own, rtol=0, atol=1e-6)


@pytest.mark.parametrize(("shops", "kind"), [(1400, PrefitScorer), (20, Trees)])
def test_catboost_gets_postcodes_that_this_table_never_held(shops, kind):
    past, table, new = (
        cases(rows, seed, shops=shops).assign(shop=lambda each: each["shop"].str[1:].str.zfill(5))
        for seed, rows in enumerate([4000, 400, 400])
    )
    past, table, new = (each[each["shop"].str.isdigit()] for each in (past, table, new))
    for read in (str, int):
        old = CatBoostClassifier(30, cat_features=["shop"], max_ctr_complexity=1, **QUIET)
        old.fit(past[["shop", "age"]].astype({"shop": read}), past["default"])
        model = pickle.loads(pickle.dumps(adopted(old, table, {"data.positive": [1]})))
        assert isinstance(model._model.scorer, kind)
        assert_same(model, new, old.predict_proba(new[["shop", "age"]].astype({"shop": read})))


@pytest.mark.parametrize(
    ("file", "text", "target"),
    [("job_titles.csv", "emp_title", "high_income"), ("tate.csv", "title", "on_paper")],
)
@pytest.mark.parametrize("in_a_table", [True, False])
def test_a_text_pipeline_gets_its_text(file, text, target, in_a_table):
    frame = pd.read_csv(samples.public_file(file))[[text, target]].sample(2400, random_state=0)
    frame = frame.rename(columns={target: "default"}).assign(id=range(2400))
    texts = frame[[text] if in_a_table else text].fillna("")
    words = make_column_transformer((TfidfVectorizer(), text)) if in_a_table else TfidfVectorizer()
    old = make_pipeline(words, LogisticRegression()).fit(texts[:1500], frame["default"][:1500])
    model = adopted(old, frame[1500:2000], {"data.positive": [str(old.classes_[1])]})
    model = pickle.loads(pickle.dumps(model))
    assert_same(model, frame[2000:], own := old.predict_proba(texts[2000:]))
    found = explain_shap(model, frame[2000:2002])
    np.testing.assert_allclose(found.base_values + found.values.sum(1), own[:2, 1])


def test_a_bare_booster_that_stopped_early_gives_what_its_own_predict_gives():
    past, new = (xgboost.DMatrix((r := cases(400, seed))[NUMBERS], r["default"]) for seed in (1, 2))
    settings = {"objective": "binary:logistic", "nthread": 1}
    old = xgboost.train(settings, past, 99, evals=[(new, "new")], early_stopping_rounds=9)
    assert old.best_iteration < old.num_boosted_rounds() - 5
    ours = adopted(old, cases(400, 2), {"data.positive": [1]}).predict_proba(cases(400, 2))
    np.testing.assert_allclose(ours[:, 1], old.predict(new), rtol=0, atol=1e-6)


def test_rows_that_lack_one_of_three_classes_are_validated():
    past, new = cases(600, 1, classes=3), cases(300, 2, classes=3).query("default != 1")
    old = LogisticRegression().fit(past[["age"]], past["default"])
    new.to_csv("rows.csv", index=False)
    flags = {
        "data.path": "rows.csv",
        "data.target": "default",
        "models": {"old": {"trained": "old"}},
    }
    configured = partial(config_from, None, ["evaluation.resamples=100"], flags)
    judged = validate_model(old, configured).comparison.winner.predictions
    np.testing.assert_allclose(judged.probabilities, old.predict_proba(new[["age"]]))
    assert judged.outcomes.tolist() == new["default"].tolist()
    with pytest.raises(InputError, match="Class '1' has 0 rows"):
        recalibration(old, configured)


def months(rows):
    return rows["term"].astype(str).str.extract(r"(\d+) months").astype(float).fillna(0)


def test_a_pipeline_that_reads_its_own_numbers_gets_them_as_written():
    past, new = (
        cases(300, seed).assign(term=lambda rows: rows["age"].astype(str) + " months")
        for seed in (1, 2)
    )
    old = make_pipeline(FunctionTransformer(months), LogisticRegression())
    old.fit(past[["term"]], past["default"])
    assert_same(adopted(old, past, {"data.positive": [1]}), new, old.predict_proba(new[["term"]]))


def test_margins_from_predict_proba_are_calibrated_as_margins():
    past, new = cases(900, 1), cases(400, 2)
    old = lightgbm.LGBMClassifier(objective=logistic_loss, n_estimators=20, verbose=-1, n_jobs=1)
    old.fit(past[NUMBERS], past["default"])
    model = adopted(old, new, {"calibrators": "platt", "data.positive": [1]})
    ours, own = model.predict_proba(new)[:, 1], old.predict(new[NUMBERS], raw_score=True)
    assert roc_auc_score(new["default"], ours) == pytest.approx(roc_auc_score(new["default"], own))


class Linear(LogisticRegression):
    def predict_proba(self, X):
        return np.column_stack([1 - X["age"] / 100, X["age"] / 100])


def centred(rows):
    return rows - rows.mean()


def test_outputs_that_are_not_what_they_claim_are_refused():
    past = cases(300, 1)
    model = adopted(
        old := Linear().fit(past[["age"]], past["default"]), past, {"data.positive": [1]}
    )
    with pytest.raises(InputError, match=r"should give probabilities, but they run from -0\.2 to"):
        model.predict_proba(past[:1].assign(age=120))
    with pytest.raises(InputError, match="should give probabilities"):
        adopted(old, past.assign(age=past["age"] * 2))
    old = make_pipeline(FunctionTransformer(centred), LogisticRegression())
    with pytest.raises(InputError, match="another score alone than beside other rows"):
        adopted(old.fit(past[["grade"]], past["default"]), past)
    past = cases(300, 1, classes=3)
    with pytest.raises(InputError, match="scores pairs of classes"):
        adopted(SVC(decision_function_shape="ovo").fit(past[["age"]], past["default"]), past)


@pytest.mark.parametrize(
    ("numbers", "sparse", "booster"),
    [
        ("passthrough", 0, {"missing": -999}),
        (make_pipeline(SimpleImputer(), MinMaxScaler()), 1, {}),
        (SimpleImputer(strategy="median"), 1, {"booster": "dart", "rate_drop": 0.3}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*dart")
def test_numbers_that_xgboost_takes_for_blanks_are_converted_exactly(numbers, sparse, booster):
    past, new = cases(900, 1), cases(400, 2)
    branches = (numbers, NUMBERS), (OneHotEncoder(handle_unknown="ignore"), WORDS)
    old = make_pipeline(
        make_column_transformer(*branches, sparse_threshold=sparse),
        xgboost.XGBClassifier(n_estimators=15, n_jobs=1, **booster),
    ).fit(past[NUMBERS + WORDS], past["default"])
    model = adopted(old, new.query("debt > 0 and age > 18"), {"data.positive": [1]})
    assert isinstance(model._model.scorer, Trees)
    assert_same(model, new, old.predict_proba(new))


def test_an_estimator_that_another_version_cannot_load_names_both_and_the_remedy(monkeypatch):
    past = cases(300, 1)
    old = AdaBoostClassifier(n_estimators=3).fit(past[["age"]], past["default"])
    save_model(compared(old, past, {"data.positive": [1]}).winner.model, Path("model"))
    manifest = json.loads((file := Path("model/model.json")).read_text())
    file.write_text(json.dumps(manifest | {"requirements": ["scikit-learn==0.9"]}))
    assert_same(Model(load_model(Path("model"))), past, old.predict_proba(past[["age"]]))
    monkeypatch.setattr("sklearn.ensemble._weight_boosting.AdaBoostClassifier", None)
    remedy = r"with scikit-learn 0\.9, .* scikit-learn 1\.\d+.* pip install scikit-learn==0\.9"
    with pytest.raises(InputError, match=remedy):
        load_model(Path("model"))
