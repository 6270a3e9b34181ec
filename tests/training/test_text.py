import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import calibrant
import samples
from calibrant.api.model import Model
from calibrant.columns.table import Table
from calibrant.config import make_config
from calibrant.data.dataset import make_dataset
from calibrant.data.kinds import examine
from calibrant.errors import InputError
from calibrant.explanation.whitebox import whitebox_tables
from calibrant.models.storage import load_model, save_model
from calibrant.serving.onnx.export import graph_of
from calibrant.training.pipeline import prepare, run_pipeline

FILLERS = "the order came on a monday with my parcel and we asked about it again today"


def notes(rows=600, seed=0, bad="refund", good="thanks", fillers=FILLERS, space=" "):
    """Notes in which one word raises the odds of leaving, one lowers them, and no other counts."""
    rng = np.random.default_rng(seed)
    signs, age = rng.integers(-1, 2, rows), rng.normal(size=rows)
    words = [[*rng.choice(fillers.split(), 5), *[[], [bad], [good]][sign]] for sign in signs]
    texts = [space.join(rng.permutation(each)) for each in words]
    left = 3 * signs + age / 2 + rng.logistic(size=rows) > 0
    return pd.DataFrame({"age": age, "note": texts, "left": left})


def trained(frame, **settings):
    given = {"data.target": "left", "models": ["logistic"], "calibrators": ["platt"]}
    config = make_config(None, given | settings)
    return run_pipeline(prepare(make_dataset(Table.of(frame), config), config)).winner


@pytest.fixture(scope="module")
def model():
    frame = notes()
    frame.loc[:8, "note"] += " zyxwv"
    frame.loc[20:29, "note"] = None
    return trained(frame, models=["logistic", "boosting", "svm", "blend"]).model


def kind_of(cells, name="x"):
    found = examine(Table.of(pd.DataFrame({name: cells})), name)
    return found.unfit or found.column.kind


@pytest.mark.parametrize(
    ("pattern", "name", "kind"),
    [
        ("{a} {b}", "job", "text"),
        ("called about bill {n}", "note", "text"),
        ("{a};{b};urgent", "tags", "text"),
        ("请求退款{n}次", "note", "text"),
        ("{a} {b}", "Customer Name", "id"),
        ("{n} {a} road", "address_line_1", "id"),
        ("{a}.{b}@example.org", "x", "id"),
        ("https://example.org/{a}/{b}", "x", "id"),
        ("SW{few}A {few}AA", "x", "category"),
        ("INV-{n} / {few}", "x", "id"),
        ("Customer {n}", "x", "id"),
    ],
)
def test_phrases_are_text_and_ids_codes_and_postcodes_are_not(pattern, name, kind):
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice([*"abcdefgh"], 5)) for _ in range(400)]
    cells = [pattern.format(a=words[n], b=words[-n], n=n, few=n % 70) for n in range(200)]
    assert kind_of(cells, name) == kind


def test_a_fixed_list_of_phrases_stays_a_category():
    names = [f"Republic of {first}{second}" for first in "ABCDEF" for second in "aeiou"]
    assert kind_of(names * 20) == "category"


@pytest.mark.parametrize(
    ("bad", "good", "fillers", "space"),
    [
        ("возврат", "спасибо", "заказ пришёл в понедельник и мы спросили снова", " "),
        ("वापसी", "धन्यवाद", "मेरा सामान सोमवार को आया और हमने पूछा", " "),
        ("退款", "谢谢", "订单 星期 到了 我们 包裹 今天 再次 询问", ""),
    ],
    ids=["Cyrillic", "Devanagari", "Chinese"],
)
def test_any_script_is_learnt_and_its_word_is_named(bad, good, fillers, space):
    found = Model(trained(notes(400, 0, bad, good, fillers, space)).model)
    new = notes(300, 1, bad, good, fillers, space)
    assert roc_auc_score(new["left"], found.predict_proba(new)[:, 1]) > 0.85
    rows = new[new["note"].str.contains(bad)].head(5)
    assert calibrant.predict(found, rows, reasons="largest")["reason_1"].str.contains(bad).all()


@pytest.mark.parametrize("base", ["tree", "forest", "naive_bayes", "lightgbm.LGBMClassifier"])
def test_every_kind_of_model_gains_from_text(base):
    winner = trained(notes(400), models={"only": {"estimator": base}})
    assert winner.assessment["roc_auc"] > 0.75  # Age alone gives 0.55.


def test_text_that_says_nothing_does_not_flatter_the_model():
    frame = notes().assign(left=np.random.default_rng(5).random(600) < 0.5)
    found = trained(frame, calibrators=["raw"]).model
    assert found.probabilities(found.schema.values_of(frame))[:, 1].std() < 0.07


def test_each_of_three_classes_gets_its_own_word():
    frame = notes().assign(left=lambda rows: rows["note"].str.extract("(refund|thanks)")[0])
    found = Model(trained(frame.fillna({"left": "neither"})).model)
    new = pd.DataFrame({"age": 0, "note": ["my refund today", "thanks for it", "on a monday"]})
    table = calibrant.predict(found, new, reasons="largest")
    assert table["prediction"].tolist() == ["refund", "thanks", "neither"]
    assert table["reason_1"][0].startswith("note contains 'refund', which raises")


def test_a_row_scores_the_same_alone_in_a_batch_and_after_storage(model, tmp_path):
    odd = ["REFUNDS!!", "", None, "never seen", "\ud800", "😀", "refund " * 2000, 7]
    rows = pd.DataFrame({"age": 0.5, "note": pd.Series([*notes(5, 1)["note"], *odd], dtype=object)})
    save_model(model, tmp_path / "model")
    loaded = Model(load_model(tmp_path / "model"))
    alone = np.vstack([loaded.predict_proba(rows.iloc[[at]]) for at in range(len(rows))])
    assert alone == pytest.approx(Model(model).predict_proba(rows), abs=1e-12)
    assert alone[5, 1] > alone[8, 1] + 0.1  # An unseen form of a word counts like the word.


def test_shap_and_lime_see_one_column_and_a_reason_names_its_word(model):
    long = " ".join(f"word{number}" for number in range(80))
    rows = pd.DataFrame({"age": 0, "note": ["My Refund came", "it came, thanks", f"{long} refund"]})
    table = calibrant.predict(Model(model), rows, explain=True, reasons="largest")
    assert [*table.filter(like="shap_")] == ["shap_base", "shap_age", "shap_note"]
    total = table.filter(like="shap_").sum(axis=1)
    assert total.tolist() == pytest.approx(table["probability_True"].tolist())
    assert table["reason_1"].str.replace(" the probability.*", "", regex=True).tolist() == [
        "note contains 'Refund', which raises",
        "note contains 'thanks', which lowers",
        "note contains 'refund', which raises",
    ]
    rule, weight = calibrant.explain_lime(Model(model), rows.head(1)).as_list()[0]
    assert (rule, weight > 0.2) == ("note = 'My Refund came'", True)


def test_a_what_if_keeps_the_text_and_cannot_be_asked_to_change_it(model):
    row = pd.DataFrame({"age": [-0.5], "note": ["the order came on monday"]})
    (found,) = calibrant.predict(Model(model), row, what_if=True, mutable=["age"])["what_if"]
    changed = Model(model).predict_proba(row.assign(**found[0]["changes"]))
    assert changed[0, 1] == pytest.approx(found[0]["probability"])
    with pytest.raises(InputError, match="'note' is text"):
        calibrant.predict(Model(model), row, what_if=True, mutable=["note"])


def stored_bytes(model, folder):
    save_model(model, folder)
    with np.load(folder / "arrays.npz") as arrays:
        content = b"".join(array.tobytes() for array in arrays.values())
    return content + (folder / "model.json").read_bytes()


def test_no_rare_word_and_nobodys_note_is_stored(model, tmp_path):
    content = stored_bytes(model, tmp_path / "model")
    assert b"refund" in content
    assert b"zyx" not in content
    assert sum(f'"{note}"'.encode() in content for note in notes()["note"]) <= 2  # By chance.


def test_made_up_texts_have_the_common_words_and_give_shap_its_base(model):
    made = model.schema.frame_of(model.background.sample)["note"].dropna()
    assert made.str.count("refund").mean() == pytest.approx(1 / 3, abs=0.05)
    assert model.probabilities(model.background.values)[:, 1].std() > 0.2


def test_a_word_of_three_groups_is_rare_however_many_rows_they_have(tmp_path):
    frame = notes().assign(family=np.arange(600) // 20)
    frame.loc[:59, "note"] += " zyxwv"
    assert b"zyxwv" in stored_bytes(trained(frame.drop(columns="family")).model, tmp_path / "rows")
    grouped = trained(frame, **{"data.group": "family"}).model
    assert b"zyx" not in stored_bytes(grouped, tmp_path / "families")


def test_text_that_is_nearly_all_blank_or_has_no_common_word_does_no_harm():
    frame = notes(200).assign(left=lambda rows: rows["age"] > 0.1, rare=None)
    frame["note"] = [chr(0x4E00 + number) for number in range(200)]
    frame.loc[3, "rare"] = "one note"
    winner = trained(frame, **{"data.kinds": {"note": "text", "rare": "text"}})
    assert winner.assessment["roc_auc"] > 0.99


def test_an_export_refuses_text_by_name(model):
    with pytest.raises(InputError, match="text in 'note'"):
        graph_of(model)


def test_a_text_is_called_a_leak_only_if_it_tells_the_outcome_of_other_rows():
    rng, rows = np.random.default_rng(0), samples.loans(1000)
    words = [f"{a}{b}{c}" for a in "bdfgklm" for b in "aeiou" for c in "nprstvz"]
    noise = pd.Series([" ".join(rng.choice(words, 8)) for _ in range(1000)])
    for note, leaks in ((noise, False), (noise + " repaid " + rows["default"], True)):
        warnings = samples.compared(rows.assign(note=note)).warnings
        assert any("'note'" in each for each in warnings) == leaks


def test_the_equation_names_a_texts_score():
    terms = " ".join(each.to_csv() for each in whitebox_tables(trained(notes()).model).values())
    assert "score of the words in note" in terms and "cos" not in terms
