import pickle
import subprocess
import sys
from itertools import permutations
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import samples
import user_models
from calibrant import Model, explain_shap
from calibrant.errors import InputError
from calibrant.explanation.whitebox import whitebox_tables
from calibrant.models.scorers import PrefitScorer
from calibrant.models.storage import save_model
from samples import graded, loans
from user_models import adopted, assert_same, compared, features, fitted, table

CONVERTED = ["lightgbm", "xgboost", "catboost", "histogram", "forest", "gradient"]


def test_converted_models_give_their_own_probabilities_even_without_their_libraries():
    new = table(400, 5)
    new.to_parquet("new.parquet")
    for name in CONVERTED:
        for source in (loans, graded):
            old = fitted(name, source)
            model = adopted(old, table(400, source=source))
            assert_same(model, new, own := old.predict_proba(features(new, name)))
            save_model(model._model, folder := Path("models", f"{name} {source.__name__}"))
            assert {file.name for file in folder.iterdir()} == {"arrays.npz", "model.json"}
            np.save(f"{folder}.npy", own)
    script = """if True:
        import sys, pathlib, numpy, pandas
        sys.modules.update(dict.fromkeys(["lightgbm", "xgboost", "catboost", "sklearn", "skops"]))
        from calibrant.pyfunc import _load_pyfunc
        for own in pathlib.Path("models").glob("*.npy"):
            scored = _load_pyfunc(own.with_suffix("")).predict(pandas.read_parquet("new.parquet"))
            print(abs(scored.iloc[:, :-1].to_numpy() - numpy.load(own)).max())
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    errors = [float(line) for line in done.stdout.split()]
    assert len(errors) == 12 and max(errors) < 1e-6, done.stderr


@pytest.mark.parametrize("source", [loans, graded])
@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("lightgbm", "old.txt"),
        ("lightgbm", "booster.pkl"),
        ("xgboost", "old.json"),
        ("xgboost", "old.ubj"),
        ("xgboost", "booster.pkl"),
        ("catboost", "old.cbm"),
    ],
)
def test_a_boosters_own_file_is_loaded(name, file, source):
    old, new = fitted(name, source), table(400, source=source)
    booster = old.get_booster() if name == "xgboost" else getattr(old, "booster_", old)
    joblib.dump(booster, file) if file.endswith("pkl") else booster.save_model(file)
    assert_same(adopted(file, new), new, old.predict_proba(features(new, name)))


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "forest"])
def test_columns_and_levels_that_this_table_does_not_vary_are_still_the_models(name):
    old, new = fitted(name), table(600)
    narrow = new[new["region"].isin(["north", "east"])].assign(owner="no", grade=30)
    model = adopted(old, narrow[narrow.columns[::-1]])
    assert_same(model, new, old.predict_proba(features(new, name)))


@pytest.mark.parametrize("name", ["lightgbm", "catboost", "forest"])
def test_a_typed_table_gives_the_model_its_types(name):
    old, new = fitted(name), table(400)
    typed = new.astype({"region": "category", "age": "Int16", "grade": "category"})
    assert_same(
        adopted(old, typed, file="rows.parquet"), new, old.predict_proba(features(new, name))
    )


def test_a_column_that_is_a_category_here_reaches_the_model_as_its_integers():
    past, new = table(900, 1), table(400)
    old = LogisticRegression().fit(past[["age", "grade"]], past["default"])
    model = adopted(old, new, {"data.kinds": {"grade": "category"}})
    assert_same(model, new, old.predict_proba(new[["age", "grade"]]))


@pytest.mark.parametrize(
    ("settings", "fit"),
    [
        ({}, {"categorical_feature": ["grade"]}),
        ({"zero_as_missing": True}, {}),
        ({"boosting_type": "dart"}, {}),
        ({"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}, {}),
    ],
)
def test_lightgbms_other_ways_are_converted(settings, fit):
    past, new = (table(900, seed).assign(age=lambda t: t["age"] % 7 - 2) for seed in (1, 0))
    columns = ["income", "age", "grade"]
    old = lightgbm.LGBMClassifier(n_estimators=15, verbose=-1, n_jobs=1, **settings)
    model = adopted(old.fit(past[columns], past["default"], **fit), new)
    assert model._model.scorer.has_paths
    assert_same(model, new, old.predict_proba(new[columns]))


@pytest.mark.parametrize("ordered", [False, True])
def test_lightgbms_lists_of_categories_go_to_the_columns_that_they_came_from(ordered):
    """Zeros and ones could be the no and yes of a later column, and a count its 1, 2 and 3."""
    past, new = (
        table(900, seed).assign(
            senior=lambda rows: (rows["age"] > 60) * 1,
            children=lambda rows: rows["age"] % 3,
            grade=lambda rows: rows["grade"] // 10,
        )
        for seed in (1, 0)
    )
    types = {"owner": "category", "grade": pd.CategoricalDtype([1, 2, 3], ordered)}
    rows = [each[["senior", "children", "owner", "grade"]].astype(types) for each in (past, new)]
    old = user_models.untrained("lightgbm").fit(rows[0], past["default"])
    assert_same(adopted(old, new), new, old.predict_proba(rows[1]))


@pytest.mark.parametrize(
    ("wrap", "converted"),
    [
        (lambda booster: CalibratedClassifierCV(booster, cv=2), False),
        (
            lambda booster: VotingClassifier(
                [("a", user_models.encoded(LogisticRegression())), ("b", booster)], voting="soft"
            ),
            False,
        ),
        (lambda booster: FixedThresholdClassifier(booster, threshold=0.3), True),
    ],
)
def test_a_booster_inside_another_estimator_gets_its_categories(wrap, converted):
    past, new = table(900, 1), table(400)
    old = wrap(user_models.untrained("lightgbm", 5)).fit(
        features(past, "lightgbm"), past["default"]
    )
    comparison = compared(old, new)
    assert ("its trees are inside a" in " ".join(comparison.warnings)) != converted
    assert_same(Model(comparison.winner.model), new, old.predict_proba(features(new, "lightgbm")))


@pytest.mark.parametrize("rows", [60, 2400], ids=["like an id", "over 1,000 levels"])
def test_a_category_with_many_levels_reaches_the_model_whole(rows):
    past = table(2400, 1).sort_values("default")
    past = past.assign(shop=[f"s{row // 2}" for row in range(2400)]).sample(frac=1, random_state=0)
    old = CatBoostClassifier(5, depth=3, cat_features=["shop"], **user_models.QUIET)
    old.fit(past[["shop", "age"]], past["default"])
    comparison = compared(old, new := past[:rows])
    assert "count as one" not in " ".join(comparison.notes)
    assert_same(Model(comparison.winner.model), new, old.predict_proba(new[["shop", "age"]]))


def test_xgboosts_classifier_stops_at_its_best_iteration_and_its_booster_does_not():
    past, new = table(900, 1), table(400)
    old = xgboost.XGBClassifier(enable_categorical=True, early_stopping_rounds=10)
    pairs = [(features(each, "xgboost"), each["default"] == "yes") for each in (past, new)]
    old.fit(*pairs[0], eval_set=pairs[1:], verbose=False).save_model("classifier.json")
    (booster := old.get_booster()).save_model("booster.json")
    best = old.predict_proba(pairs[1][0])
    last = booster.predict(xgboost.DMatrix(pairs[1][0], enable_categorical=True))
    assert np.abs(best[:, 1] - last).mean() > 0.02
    assert_same(adopted("classifier.json", new), new, best)
    for given in (booster, "booster.json"):
        assert_same(adopted(given, new), new, np.column_stack([1 - last, last]))


def test_trees_that_cannot_be_converted_are_kept_with_a_warning():
    old, new = fitted(name := "catboost with combinations"), table(400)
    comparison = compared(old, new)
    model = pickle.loads(pickle.dumps(Model(comparison.winner.model)))
    assert isinstance(model._model.scorer, PrefitScorer)
    assert "combinations of columns" in " ".join(comparison.warnings)
    assert_same(model, new, old.predict_proba(features(new, name)))


@pytest.mark.parametrize("source", [loans, graded])
def test_the_paths_of_converted_trees_give_the_shapley_values_of_the_original(source):
    old, new = fitted("lightgbm", source), table(400, source=source)
    model, rows, other = adopted(old, new), new[:2], new[7:8]
    names, expected = model._model.schema.names, 0
    for order in (orders := list(permutations(names))):
        path = pd.concat([other] * (len(names) + 1), ignore_index=True)
        for step, name in enumerate(order, 1):
            path.loc[step:, name] = rows[name].iloc[0]
        gains = np.diff(model.predict_proba(path), axis=0)
        expected += gains[[order.index(name) for name in names]] / len(orders)
    found = explain_shap(model, rows, other, tolerance=0.005).values[0]
    np.testing.assert_allclose(found, expected[:, 1] if source is loans else expected, atol=0.02)


def test_a_converted_tree_has_rules_and_exact_shapley_values():
    past, new = table(1500, 1), table(400)
    old = user_models.encoded(DecisionTreeClassifier(max_depth=3))
    model = adopted(old.fit(features(past, "tree").assign(age=0), past["default"]), new)
    found = explain_shap(model, new[:20])
    np.testing.assert_allclose(
        found.base_values + found.values.sum(1), old.predict_proba(new[:20])[:, 1]
    )
    rules = " ".join(whitebox_tables(model._model)["tree_rules"]["rule"])
    assert "income <= " in rules and "owner is " in rules


@pytest.mark.parametrize("base", ["logistic", "forest"])
def test_a_calibrant_model_finds_its_columns_by_name(base):
    old, new = samples.served(base), loans(500, 4)
    swapped = new[["default", "owner", "age", "id", "income", "region"]].assign(
        extra=new["age"] % 3
    )
    model = pickle.loads(pickle.dumps(adopted(old, swapped[swapped["region"] != "east"])))
    assert_same(model, swapped, old.predict_proba(new))
    found = explain_shap(model, swapped[:5])
    np.testing.assert_allclose(
        found.base_values + found.values.sum(1), old.predict_proba(new[:5])[:, 1]
    )
    assert not found[:, "extra"].values.any()


def test_a_calibrant_model_whose_class_joins_several_values_is_matched():
    settings = {"data.positive": ["a", "b"]}
    old = Model(samples.trained(graded(), settings)["logistic+platt"].model)
    new = graded(400, 3)
    assert_same(adopted(old, new, settings), new, old.predict_proba(new))
    with pytest.raises(InputError, match=r"Set data\.positive"):
        adopted(old, new)


def test_numbered_classes_that_the_rows_contradict_are_refused_until_they_are_named():
    past, new = table(900, 1), table(400)
    old = xgboost.XGBClassifier(n_estimators=5).fit(past[["income"]], past["default"] == "no")
    old.save_model("old.json")
    with pytest.raises(InputError, match=r"Name them, in its order, in models\.old\.classes"):
        adopted("old.json", new)
    model = adopted("old.json", new, {"models.old.classes": ["yes", "no"]})
    assert_same(model, new, old.predict_proba(new[["income"]])[:, ::-1])


def test_a_model_that_tells_two_spellings_apart_gets_each():
    past, new = (table(600, seed).dropna() for seed in (1, 0))
    for each in (past, new):
        each.loc[(each["default"] == "yes") & (each["region"] == "south"), "region"] = "South"
    old = make_pipeline(OneHotEncoder(), LogisticRegression())
    old.fit(past[["region"]], past["default"])
    assert_same(adopted(old, new), new, old.predict_proba(new[["region"]]))


def test_blanks_and_new_levels_that_a_model_refuses_are_refused_by_row_and_column():
    past, new = (table(600, seed).dropna() for seed in (1, 0))
    columns = make_column_transformer((OneHotEncoder(), ["region"]), ("passthrough", ["age"]))
    old = make_pipeline(columns, LogisticRegression()).fit(past, past["default"])
    models = {"old": {"trained": "old.joblib"}, "logistic": {}}
    found = {each.base: Model(each.model) for each in compared(old, new, {"models": models}).ranked}
    for later, cause in [
        (new[:2].assign(region=["north", "North"]), "row 2: column 'region' has 'North'"),
        (new[:2].assign(age=[30, np.nan]), "row 2: column 'age' has a blank"),
    ]:
        with pytest.raises(InputError, match=cause):
            pickle.loads(pickle.dumps(found["old"])).predict_proba(later)
        assert np.isfinite(found["logistic"].predict_proba(later)).all()
    with pytest.raises(InputError, match=r"cannot score this table.*unknown categories"):
        adopted(old, table(400))


def test_a_model_without_names_gets_the_columns_in_order_and_says_so():
    past, new = (table(600, seed)[["id", "age", "grade", "default"]] for seed in (1, 0))
    old = RandomForestClassifier(5).fit(past[["age", "grade"]].to_numpy(), past["default"])
    comparison = compared(old, new)
    assert "gets 'age', 'grade' in that order" in " ".join(comparison.notes)
    own = old.predict_proba(new[["age", "grade"]].to_numpy())
    assert_same(Model(comparison.winner.model), new, own)
    with pytest.raises(InputError, match="takes 2 columns without names, and the table has 5"):
        adopted(old, table(400))


def test_a_pipeline_with_a_step_of_its_own_is_not_converted():
    past, new = table(600, 1), table(400)
    old = make_pipeline(FunctionTransformer(np.sin), RandomForestClassifier(5))
    comparison = compared(old.fit(past[["age"]], past["default"]), new)
    assert "its pipeline has a FunctionTransformer" in " ".join(comparison.warnings)
    assert_same(Model(comparison.winner.model), new, old.predict_proba(new[["age"]]))


def test_catboost_that_knows_none_of_a_columns_values_is_told_of():
    past = table(900, 1).assign(region=lambda rows: "in " + rows["region"].fillna(""))
    old = CatBoostClassifier(20, cat_features=["region"], **user_models.QUIET)
    comparison = compared(old.fit(past[["region", "age"]], past["default"]), table(400).dropna())
    assert "knows no value in 'region'" in " ".join(comparison.notes)


def test_what_is_no_classifier_or_lacks_a_column_is_refused():
    past, new = table(300, 1), table(300)
    lightgbm.LGBMRegressor(verbose=-1, n_jobs=1).fit(
        past[["age"]], past["grade"]
    ).booster_.save_model("a.txt")
    Path("b.json").write_text('{"weights": [1, 2]}')
    Path("c.json").write_text('{"learner": {')
    for trained, message in [
        ("a.txt", "gives no probabilities: its objective is regression"),
        ("b.json", "no model of XGBoost or CatBoost"),
        ("c.json", "cannot be loaded as a xgboost classifier"),
        (LogisticRegression(), "holds no fitted classifier"),
        (CatBoostClassifier(), "holds no fitted classifier"),
        (fitted("lightgbm"), "needs the columns 'grade', which rows.csv lacks"),
    ]:
        with pytest.raises(InputError, match=message):
            adopted(trained, new.drop(columns="grade"))


def logged(frame, columns, settings=None):
    return compared(None, frame, {"models": {"old": {"scores": columns}}} | (settings or {}))


def test_logged_scores_are_a_model_whose_one_reason_is_their_column():
    new = loans(600, 3)
    new["p"] = samples.served().predict_proba(new)[:, 1]
    model = pickle.loads(pickle.dumps(Model(logged(new, "p").winner.model)))
    np.testing.assert_allclose(model.predict_proba(new)[:, 1], new["p"])
    found = explain_shap(model, new[:5])
    np.testing.assert_allclose(found.base_values + found[:, "p"].values, new["p"][:5])
    for wrong in (73, np.nan):
        with pytest.raises(InputError, match="must hold a probability from 0 to 1"):
            model.predict_proba(new[:1].assign(p=wrong))
    with pytest.raises(InputError, match="do not fit 'yes', but another class"):
        logged(new.assign(p=1 - new["p"]), "p")


def test_logged_scores_of_several_classes_are_found_by_their_names():
    new = graded(600, 3)
    new[["p_a", "p_b", "p_c"]] = own = samples.served("logistic", "platt", graded).predict_proba(
        new
    )
    assert_same(Model(logged(new, ["p_c", "p_a", "p_b"]).winner.model), new, own)
