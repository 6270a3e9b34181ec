from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

import samples
from calibrant import Model, predict
from calibrant.errors import InputError
from samples import loans

ROWS = loans(25, seed=1)
MUTABLE = {"income": "increasing", "age": "any", "region": ["north", "east"], "owner": "any"}


def strict(*which):
    return Model(replace(samples.model(*which), threshold=0.25))


def what_ifs(model, rows, mutable):
    """Each row, with its prediction and each of its answers."""
    table = predict(model, rows, what_if=True, mutable=mutable)
    return [
        (rows.loc[[at]], table["prediction"][at], answer)
        for at, answers in table["what_if"].items()
        for answer in answers
    ]


@pytest.mark.parametrize(
    "which", [("logistic", "isotonic"), ("tree", "raw"), ("svm", "platt"), ("forest", "isotonic")]
)
def test_every_answer_is_allowed_and_crosses_on_the_served_model(which):
    model, seen = strict(*which), loans()
    found = what_ifs(model, ROWS, MUTABLE)
    assert len({row.index[0] for row, *_ in found}) >= 20
    for row, prediction, answer in found:
        changes = answer["changes"]
        changed = row.assign(**changes)
        assert model.predict(changed)[0] == answer["prediction"] != prediction
        assert model.predict_proba(changed)[0, 1] == pytest.approx(answer["probability"], abs=1e-9)
        assert changes.get("region", "north") in MUTABLE["region"]
        assert str(changes.get("age", 18)) in map(str, range(18, 80))
        if "income" in changes:
            assert row["income"].item() < changes["income"] <= seen["income"].max().round(-1)


def test_no_fewer_changes_would_do_and_none_goes_further_than_it_must():
    model, mutable = strict("logistic", "isotonic"), ["age", "region", "owner"]
    everything = pd.DataFrame(
        product(range(18, 80), ["north", "south", "east", "west"], ["yes", "no"]), columns=mutable
    )
    table = predict(model, ROWS, what_if=True, mutable=mutable)
    for at, row in ROWS.iterrows():
        crosses = model.predict(everything.assign(income=row["income"])) != table["prediction"][at]
        counts = (everything[crosses] != row[mutable]).sum(axis=1)
        answers = table["what_if"][at]
        assert bool(answers) == crosses.any()
        if answers:
            changes = answers[0]["changes"]
            assert len(changes) == counts.min()
            if "age" in changes:
                nearer = changes | {"age": changes["age"] + np.sign(row["age"] - changes["age"])}
                assert model.predict(ROWS.loc[[at]].assign(**nearer)) == table["prediction"][at]


def test_the_answer_is_a_sentence_and_so_is_the_lack_of_one():
    row = ROWS[:1].assign(income=40.0, age=45, region="north", owner="no")
    (text,) = predict(strict(), row, what_if=True, mutable="income")["what_if_text"]
    assert text.startswith("With income at 5")
    assert " in place of 40, the probability of 'yes' is 2" in text
    assert text.endswith("%, below your 25%.")
    none = predict(strict(), row, what_if=True, mutable={"income": "decreasing"}).iloc[0]
    assert none["what_if"] == []
    assert none["what_if_text"].startswith("No allowed change of 'income' was found")
    blank = predict(
        strict(), row.assign(income=None), what_if=True, mutable={"income": "increasing"}
    )
    assert blank["what_if_text"][0].endswith("income is missing, so it cannot rise or fall.")


def test_values_that_never_go_together_are_a_last_resort_and_say_so():
    frame = loans()
    frame["garden"] = np.where((frame["owner"] == "yes") & (frame["age"] % 2 == 0), "yes", "no")
    frame.loc[frame["garden"] == "yes", "default"] = "no"
    model = Model(samples.trained(frame, {"models": "logistic"})["logistic+platt"].model)
    tenant = frame[:1].assign(income=25.0, age=41, region="north", owner="no", garden="no")
    (_, _, answer), *_ = what_ifs(model, tenant, ["garden", "owner"])
    assert (answer["changes"], answer["plausible"]) == ({"garden": "yes", "owner": "yes"}, True)
    ((_, _, forced),) = what_ifs(model, tenant, ["garden"])
    assert not forced["plausible"] and "Few training rows" in forced["text"]


def test_a_stray_extreme_in_training_is_a_last_resort_too():
    frame = loans()
    frame.loc[:3, ["income", "default"]] = [[100 + 3 * at, "no"] for at in range(4)]
    model = samples.trained(frame, {"models": "logistic"})["logistic+platt"].model
    row = ROWS[:1].assign(income=40.0, age=20, region="south", owner="no")
    model = Model(replace(model, threshold=Model(model).predict_proba(row.assign(income=98))[0, 1]))
    ((_, _, forced),) = what_ifs(model, row, ["income"])
    assert forced["changes"]["income"] > 98 and not forced["plausible"]
    found = [answer for *_, answer in what_ifs(model, row, ["income", "age"])]
    assert found[0]["plausible"] and all(each["changes"]["income"] < 95 for each in found)


def test_a_change_stops_between_the_few_values_of_a_long_tail():
    frame = loans()
    frame.loc[0, ["income", "default"]] = [400, "no"]
    model = samples.trained(frame, {"models": "logistic"})["logistic+platt"].model
    row = ROWS[:1].assign(income=40.0)
    threshold = Model(model).predict_proba(row.assign(income=150))[0, 1]
    ((_, _, answer),) = what_ifs(Model(replace(model, threshold=threshold)), row, ["income"])
    assert 150 < answer["changes"]["income"] < 155


def test_of_several_classes_another_becomes_the_likeliest():
    model = samples.served("logistic", "platt", samples.graded)
    found = what_ifs(model, ROWS, ["income", "age"])
    assert len(found) >= len(ROWS)
    for row, prediction, answer in found:
        assert (
            model.predict(row.assign(**answer["changes"]))[0] == answer["prediction"] != prediction
        )


def test_dates_booleans_fractions_and_coded_categories_come_back_as_the_model_reads_them():
    frame = loans()
    frame = frame.assign(
        income=frame["income"] / 1e5,
        age=(pd.Timestamp("2020-01-01") - pd.to_timedelta(frame["age"] * 30, "D")).astype(str),
        region=frame["region"].map({"north": 10, "south": 20, "east": 30, "west": 40}),
        owner=frame["owner"] == "yes",
    )
    settings = {"models": "logistic", "data.kinds": {"region": "category", "age": "date"}}
    model = Model(samples.trained(frame, settings)["logistic+platt"].model)
    for name, kind in {"income": float, "age": str, "region": int, "owner": bool}.items():
        found = what_ifs(model, frame[:30], [name])
        assert {type(answer["changes"][name]) for *_, answer in found} == {kind}
        for row, _, answer in found:
            served = model.predict_proba(row.assign(**answer["changes"]))[0, 1]
            assert served == pytest.approx(answer["probability"], abs=1e-9)


@pytest.mark.parametrize(
    ("mutable", "cause"),
    [
        ([], r"explain\.mutable, and the model has none"),
        (["incme"], "Did you mean 'income'"),
        ({"region": "increasing"}, "is a category"),
        ({"region": ["nort"]}, "Did you mean 'north'"),
        ({"income": "up"}, "'up' is no direction"),
        ({"age": ["old"]}, "cannot be 'old'"),
    ],
)
def test_a_wrong_list_of_columns_is_refused_with_its_cause(mutable, cause):
    with pytest.raises(InputError, match=cause):
        predict(samples.served(), ROWS, what_if=True, mutable=mutable)
