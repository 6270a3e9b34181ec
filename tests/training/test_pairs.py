"""Ratios and differences of columns, which the model `pairs` finds."""

from functools import cache

import numpy as np
import onnxruntime
import pytest

import samples
from benchmarks import simulation
from benchmarks.serving import onnx_inputs
from calibrant import Model, explain_shap, load
from calibrant.explanation.shapley import contributions
from calibrant.serving.onnx.export import export_model
from samples import brute_force

NEW, TRUTH = simulation.loans(3000, np.random.default_rng(1))
MODELS = {"boosting": {"max_iter": 50}, "pairs": {}, "logistic": {}, "blend": {}}


@cache
def candidates(monotone=False):
    rng = np.random.default_rng(0)
    frame, risk = simulation.loans(2000, rng)
    settings = {"models": MODELS, "data.id": None, "explain.background_rows": 10}
    settings["monotone"] = {"debt": "increasing", "income": "decreasing"} if monotone else {}
    return samples.trained(frame.assign(default=(rng.random(2000) < risk) * 1), settings)


def risks(name, rows=NEW, **options):
    return Model(candidates(**options)[name].model).predict_proba(rows)[:, 1]


def test_debt_over_income_is_found():
    distances = {name: np.std(risks(name) - TRUTH) for name in candidates()}
    assert distances["pairs+platt"] < 0.85 * distances["boosting+platt"]
    assert candidates()["blend+platt"].model.provenance.shares["pairs"] > 0.3


def test_a_blend_leaves_pairs_out_where_the_folds_show_no_gain():
    found = samples.trained(samples.loans(), {"models": MODELS})
    assert found["blend+platt"].model.provenance.shares["pairs"] == 0


def test_shap_credits_the_users_own_columns():
    model, rows = candidates()["pairs+platt"].model, NEW[:2].assign(income=[np.nan, 30_000])
    values = model.schema.values_of(rows)
    expected = [brute_force(model, row) for row in values]
    np.testing.assert_allclose(contributions(model, values, 1e-3).shapley, expected, atol=4e-3)
    assert model.scorer.has_paths and explain_shap(Model(model), rows).feature_names == list(NEW)


@pytest.mark.parametrize(("column", "sign"), [("debt", 1), ("income", -1)])
def test_directions_hold(column, sign):
    sweep = [NEW[:50].assign(**{column: each}) for each in np.geomspace(100, 1e6, 30)]
    steps = sign * np.diff([risks("pairs+platt", each, monotone=True) for each in sweep], axis=0)
    assert steps.min() > -1e-9 and steps.max() > 0.05


def test_it_is_stored_and_exported(tmp_path):
    model = candidates()["pairs+platt"].model
    rows = NEW[:300].mask(np.random.default_rng(2).random((300, 6)) < 0.1)
    Model(model).save(tmp_path / "model")
    np.testing.assert_array_equal(
        load(tmp_path / "model").predict_proba(rows)[:, 1], risks("pairs+platt", rows)
    )
    export_model(model, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    exported = session.run(["probabilities"], onnx_inputs(session, rows))[0][:, 1]
    np.testing.assert_allclose(exported, risks("pairs+platt", rows), atol=1e-7)
