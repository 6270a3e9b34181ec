from dataclasses import replace

import numpy as np
import pytest

import samples
from calibrant import explain_lime, explain_shap
from calibrant.data.splits import split_rows
from calibrant.errors import InputError
from calibrant.evaluation.study import study_model
from calibrant.explanation import surrogate
from calibrant.explanation.surrogate import quality_of
from calibrant.explanation.whitebox import whitebox_tables
from calibrant.reporting.text import describe_lime
from samples import loans

ROW = loans(1, seed=1).assign(income=25.0, age=30, region="south", owner="no")


def test_rules_are_in_the_users_words_and_point_the_right_way():
    found = explain_lime(samples.served(), ROW)
    rules = dict(found.as_list())
    first = next(iter(rules))
    assert first.startswith("income <= ") and 35 < float(first.split()[-1]) < 45
    assert min(rules[first], rules["region = south"], rules["owner = no"]) > 0
    assert found.reliable and found.shap_agreement == 1
    assert found.probability == samples.served().predict_proba(ROW)[0, 1]


def test_a_blank_is_shown_as_missing_and_gets_a_finite_weight():
    rules = dict(explain_lime(samples.served("forest"), ROW.assign(income=np.nan)).as_list())
    assert "income is missing" in rules
    assert np.isfinite(list(rules.values())).all()


def test_the_same_row_and_seed_give_the_same_answer():
    model = samples.served("svm")
    first = explain_lime(model, ROW).as_list()
    assert explain_lime(model, ROW, seed=1).as_list() != first
    assert explain_lime(model, ROW).as_list() == first


def test_the_width_is_the_best_of_a_sweep_that_stays_near_the_row():
    found = explain_lime(samples.served("forest"), ROW)
    merits = found.sweep.set_index("width").eval("fidelity * stability")
    assert len(merits) > 1 and merits[found.width] == merits.max()
    assert found.sweep["columns_changed"].max() < 0.7


@pytest.mark.parametrize("discretizer", ["decile", "entropy"])
@pytest.mark.parametrize("selection", ["forward_selection", "lasso_path"])
def test_everything_can_be_set(discretizer, selection):
    settings = {"samples": 256, "max_samples": 256, "width": 0.7, "features": 2}
    model = samples.served()
    found = explain_lime(
        model, ROW, discretizer=discretizer, feature_selection=selection, **settings
    )
    assert (found.samples, found.width, len(found.as_list())) == (256, 0.7, 2)
    assert found.as_list()[0][0] != explain_lime(model, ROW).as_list()[0][0]


def test_a_surrogate_that_misses_the_model_is_labelled_unreliable():
    model, rows = samples.served("tree", "raw"), loans(12, seed=1)
    found = [explain_lime(model, rows[at : at + 1], max_samples=2048) for at in range(12)]
    poor = [each for each in found if each.fidelity < 0.5]
    assert poor and not any(each.reliable for each in poor)


def test_of_many_classes_the_likeliest_is_explained():
    model = samples.served("logistic", "platt", samples.graded)
    assert explain_lime(model, ROW).label == model.predict(ROW)[0]


def test_more_than_one_row_is_refused():
    with pytest.raises(InputError, match="one row at a time"):
        explain_lime(samples.served(), loans(2))


def studied(settings):
    config = samples.config_for({"explain.rows": 20, "explain.lime.rows": 1} | settings)
    dataset = samples.dataset_of(loans())
    model = replace(samples.model(), threshold=0.3)
    return study_model(model, dataset, split_rows(dataset, config.split, 0), config)


def test_the_telling_rows_are_what_they_are_called():
    cases = {case.key: case for case in studied({}).cases}
    assert cases["highest_risk"].lime.probability > 0.9
    assert cases["borderline"].lime.probability == pytest.approx(0.3, abs=0.01)
    wrong = cases["confidently_wrong"]
    assert (wrong.lime.probability > 0.5) == wrong.title.endswith("outcome no")


def test_rows_can_be_named_by_id():
    (case,) = studied({"explain.ids": "L0-00007"}).cases
    assert "id L0-00007" in case.title
    assert case.lime.probability == pytest.approx(
        samples.served().predict_proba(loans()[7:8])[0, 1]
    )


def test_white_boxes_show_their_rules_and_coefficients():
    rules = whitebox_tables(samples.model("tree"))["tree_rules"]
    assert rules["rows"].sum() == 1200 and rules["rule"].iloc[0].startswith("income <= ")
    terms = whitebox_tables(samples.model())["coefficients"].set_index("term")["log_odds_yes"]
    assert terms["owner is yes"] < 0 < terms["region is south"]


def test_the_rules_fit_a_row_of_the_highest_risk_and_never_pass_certainty():
    found = explain_lime(samples.served(), ROW.assign(income=5.0, age=18))
    assert found.probability > 0.98 and found.reliable and found.fidelity > 0.7
    assert found.local_prediction == pytest.approx(found.probability, abs=0.01)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"fidelity": 0.499}, "R² 0.49 (under 0.50)"),
        ({"stability": 0.43}, "stability 0.43 (under 0.60)"),
        ({"local_prediction": 0.5, "probability": 0.9}, "50.0% for 90.0%, over 20 points off"),
    ],
)
def test_an_unreliable_explanation_names_the_limit_that_it_misses(fault, words):
    said = describe_lime(quality_of(replace(explain_lime(samples.served(), ROW), **fault)))
    assert said.startswith("LIME is UNRELIABLE, so go by SHAP") and words in said


def test_of_many_columns_those_with_the_largest_shap_values_are_varied(monkeypatch):
    monkeypatch.setattr(surrogate, "_MOST_VARIED", 2)
    found = explain_lime(samples.served(), ROW)
    largest = np.argsort(-abs(explain_shap(samples.served(), ROW).values[0]))[:2]
    assert set(found.rules["column"]) == {samples.model().schema.names[at] for at in largest}
    assert found.as_list()[0][0].startswith("income <= ") and found.shap_agreement == 1
