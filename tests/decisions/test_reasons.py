from dataclasses import replace

import numpy as np
import pytest

import samples
from calibrant import predict
from calibrant.decisions.reasons import adverse_reasons
from calibrant.errors import InputError
from calibrant.explanation.shapley import contributions
from samples import loans

ROWS = loans(60, seed=1)
COLUMNS = ["income", "age", "region", "owner"]
REASONS = [f"reason_{rank}" for rank in (1, 2, 3, 4)]
RISKY = ROWS[:1].assign(income=45.0, age=20, region="south", owner="no")


def columns_named(row):
    return [reason.split(" is ")[0] for reason in row[REASONS] if reason]


@pytest.mark.parametrize("base", ["tree", "logistic", "forest"])
def test_adverse_reasons_all_raised_the_risk_and_come_largest_first(base):
    table = predict(samples.served(base), ROWS, explain=True, reasons="adverse")
    for _, row in table.iterrows():
        effects = [row[f"shap_{name}"] for name in columns_named(row)]
        assert effects == sorted(effects, reverse=True) and min(effects, default=1) > 0
        assert {name for name in COLUMNS if row[f"shap_{name}"] > 0.02} <= {*columns_named(row)}
    assert {0, 3} <= {len(columns_named(row)) for _, row in table.iterrows()}


def test_the_default_reasons_are_the_three_largest_either_way():
    table = predict(samples.served(), ROWS, explain=True)
    assert list(table.filter(like="reason")) == REASONS[:3]
    assert table["reason_1"].str.contains("lowers").any()
    assert predict(samples.served(), ROWS, reasons="largest").equals(
        table.drop(columns=table.filter(like="shap_").columns)
    )


def test_columns_with_one_code_count_together_in_the_users_wording():
    codes = {"region": {"code": "H1", "text": "Housing"}, "Owner": "H1", "age": 7}
    plain = predict(samples.served(), RISKY, explain=True).iloc[0]
    assert max(plain["shap_region"], plain["shap_owner"]) < plain["shap_age"]
    assert plain["shap_age"] < plain["shap_region"] + plain["shap_owner"]
    row = predict(samples.served(), RISKY, reasons="adverse", reason_codes=codes).iloc[0]
    assert row.filter(like="code").tolist() == ["H1", "7", "", ""]
    assert row["reason_1"] == "Housing"
    assert columns_named(row)[1:] == ["age", "income"]


def test_a_code_whose_columns_lower_the_risk_together_is_no_reason():
    row, codes = RISKY.assign(income=95.0), {"income": "A", "owner": "A"}
    table = predict(samples.served(), row, reasons="adverse", reason_codes=codes)
    assert "A" not in table.filter(like="code").iloc[0].tolist()


def test_sampling_noise_is_no_reason():
    model = samples.model()
    found = contributions(model, model.schema.values_of(RISKY))
    noisy = replace(found, errors=np.abs(found.shapley) * np.array([0, 1, 0, 0])[:, None])
    assert "age" in columns_named(adverse_reasons(found, model).iloc[0])
    assert "age" not in columns_named(adverse_reasons(noisy, model).iloc[0])


def test_the_risk_can_be_the_other_class_and_must_be_named_among_several():
    table = predict(samples.served(), ROWS, explain=True, reasons="adverse", adverse_class="no")
    assert all(row[f"shap_{n}"] < 0 for _, row in table.iterrows() for n in columns_named(row))
    graded = samples.served("logistic", "platt", samples.graded)
    with pytest.raises(InputError, match=r"3 classes.*explain\.adverse_class"):
        predict(graded, ROWS, reasons="adverse")
    rich = predict(graded, RISKY.assign(income=90.0, age=45), reasons="adverse", adverse_class="a")
    assert rich["reason_1"][0].startswith(
        "income is 90 (high), which raises the probability of 'a' by"
    )


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"reasons": "advers"}, "Did you mean 'adverse'"),
        ({"reason_codes": {"incme": "A"}}, "Did you mean 'income'"),
        ({"adverse_class": "maybe"}, "'maybe', which is not a class"),
        ({"coverage": "0.9"}, "'0.9', but must be a number between 0 and 1"),
        ({"reason_code": {}}, "Did you mean 'reason_codes'"),
        (
            {"reason_codes": {"age": {"code": 1, "text": "A"}, "owner": {"code": 1, "text": "B"}}},
            "two wordings",
        ),
    ],
)
def test_a_wrong_request_is_refused_with_its_cause(asked, cause):
    with pytest.raises(InputError, match=cause):
        predict(samples.served(), ROWS, **asked)
