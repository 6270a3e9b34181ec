from dataclasses import replace

import numpy as np
import pytest
import shap
from hypothesis import given
from hypothesis import strategies as st

import samples
from calibrant import Model, explain_shap
from calibrant.errors import InputError
from calibrant.explanation.shapley import contributions
from calibrant.parallel import using_threads
from samples import BUILT_IN, brute_force, graded, loans

ROWS = loans(30, seed=1)
ODD = ROWS[:4].assign(income=[np.nan, 1e9, -400, 50], region=["south", None, "mars", "east"])


@pytest.mark.parametrize("table", [loans, graded])
@pytest.mark.parametrize("name", BUILT_IN)
def test_every_path_gives_the_brute_force_values(name, table):
    model = samples.model(name, "platt", table)
    rows = model.schema.values_of(ODD)
    found = contributions(model, rows, tolerance=1e-3)
    expected = [brute_force(model, row) for row in rows]
    np.testing.assert_allclose(found.shapley, expected, atol=1e-12 if name == "tree" else 4e-3)
    assert found.errors.max() <= (0 if name == "tree" else 1e-3)


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_path_scores_each_step_as_the_model_does(name):
    model = samples.model(name, "platt", graded)
    rows, others = model.schema.values_of(ODD), model.background.values[:5]
    orders = np.random.default_rng(0).permuted(np.tile(np.arange(4), (5, 3, 1)), axis=2)
    taken = np.argsort(orders)[:, :, None] < np.arange(5)[:, None]
    steps = np.where(taken, rows[:, None, None, None], others[:, None, None])
    expected = model.scorer.totals(steps.reshape(-1, 4)).reshape(*steps.shape[:-1], 3)
    found = model.scorer.totals_along(rows, others, orders)
    np.testing.assert_allclose(found, expected, atol=1e-4, rtol=1e-9)


@pytest.mark.parametrize("name", ["svm", "forest", "logistic"])
def test_paths_that_miss_the_model_are_refused_and_not_corrected(name, monkeypatch):
    model = samples.model(name)
    true = type(model.scorer).totals_along

    def noisy(*arguments):
        totals = true(*arguments)
        return totals + np.random.default_rng(0).normal(0, 0.01, totals.shape)

    monkeypatch.setattr(type(model.scorer), "totals_along", noisy)
    with pytest.raises(RuntimeError, match="misses the model's own total"):
        contributions(model, model.schema.values_of(ROWS[:2]))


def test_any_other_model_goes_through_shap():
    own = {"own": {"estimator": "lightgbm.LGBMClassifier", "n_estimators": 20}}
    model = samples.trained(loans(), {"models": own, "explain.background_rows": 10})[
        "own+platt"
    ].model
    rows = model.schema.values_of(ODD[:2])
    found = contributions(model, rows, tolerance=1e-3)
    np.testing.assert_allclose(found.shapley, [brute_force(model, row) for row in rows], atol=8e-3)
    np.testing.assert_allclose(found.probabilities, model.outputs(rows), atol=1e-9, rtol=0)


@pytest.mark.parametrize("name", ["tree", "forest"])
def test_the_values_agree_with_shaps_exact_explainer(name):
    model, rows = samples.model(name), ROWS.dropna()[:3]
    background = np.nan_to_num(model.background.values)
    exact = shap.ExactExplainer(lambda values: model.outputs(values)[:, 0], background)
    ours = explain_shap(Model(model), rows, model.schema.frame_of(background), tolerance=5e-4)
    np.testing.assert_allclose(ours.values, exact(model.schema.values_of(rows)).values, atol=2e-3)


@pytest.mark.parametrize("name", BUILT_IN)
@given(st.floats(allow_infinity=False), st.integers(-99, 200), st.sampled_from(["west", "", "x"]))
def test_base_plus_contributions_is_the_probability_served(name, income, age, region):
    model = samples.served(name, "isotonic")
    row = ROWS[:1].assign(income=income, age=age, region=region)
    found = explain_shap(model, row)
    assert found.values.shape == (1, 4)
    served = model.predict_proba(row)[0, 1]
    assert found.base_values[0] + found.values.sum() == pytest.approx(served, abs=1e-9)


@pytest.mark.parametrize("name", BUILT_IN)
@given(st.sampled_from(["income", "age", "region", "owner"]), st.integers(0, 29))
def test_a_column_that_changes_nothing_gets_nothing(name, column, row):
    background = ROWS.assign(**{column: ROWS[column][row]})
    found = explain_shap(samples.served(name), ROWS[row : row + 1], background)
    assert found[0, column].values == pytest.approx(0, abs=1e-9)


@given(st.floats(-3, 3))
def test_columns_that_play_one_part_get_one_value(value):
    model = samples.model("logistic")
    encoder = replace(
        model.scorer.encoder, a=model.scorer.encoder.a * 0, b=model.scorer.encoder.b**0
    )
    twins = replace(
        model, scorer=replace(model.scorer, encoder=encoder, linear=model.scorer.linear**0)
    )
    row, background = ROWS[:1].assign(income=value, age=value), ROWS.assign(income=0.5, age=0.5)
    found = explain_shap(Model(twins), row, background, tolerance=1e-3).values[0]
    assert found[0] == pytest.approx(found[1], abs=6e-3)


@given(st.integers(0, 29), st.floats(0, 1))
def test_the_values_of_a_mixture_are_the_mixture_of_the_values(row, share):
    model = samples.model("forest", "raw")
    leaves, rows = model.scorer.leaves, ROWS[row : row + 1]

    def values(leaves):
        changed = replace(model, scorer=replace(model.scorer, leaves=leaves))
        return explain_shap(Model(changed), rows, tolerance=1).values  # The same rounds for all.

    mixed = values(share * leaves + (1 - share) * leaves[::-1])
    expected = share * values(leaves) + (1 - share) * values(leaves[::-1].copy())
    np.testing.assert_allclose(mixed, expected, atol=1e-9)


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_rows_values_depend_on_neither_its_company_nor_the_threads(name):
    model = samples.served(name)
    with using_threads(1):
        together = explain_shap(model, ROWS, tolerance=3e-3).values
    with using_threads(3):
        np.testing.assert_array_equal(explain_shap(model, ROWS, tolerance=3e-3).values, together)
    alone = explain_shap(model, ROWS[27:28], tolerance=3e-3).values
    np.testing.assert_allclose(alone[0], together[27], atol=1e-7)


def test_standard_errors_are_as_large_as_the_real_errors():
    """All rows get the same orders, so one seed's errors go together."""
    model = samples.model("forest")
    rows = model.schema.values_of(ROWS[:10])
    exact, real, stated = [brute_force(model, row) for row in rows], [], []
    for seed in range(12):
        provenance = model.provenance.model_copy(update={"seed": seed})
        found = contributions(replace(model, provenance=provenance), rows)
        real.append(found.shapley - exact)
        stated.append(found.errors)
    assert np.linalg.norm(real) == pytest.approx(np.linalg.norm(stated), rel=0.25)


def test_a_random_column_gains_no_importance_from_having_many_levels():
    frame = loans(2000).assign(
        noise=[f"v{n}" for n in np.random.default_rng(1).integers(200, size=2000)]
    )
    model = samples.trained(frame, {"models.forest.n_estimators": 30})["forest+platt"].model
    importance = contributions(model, model.schema.values_of(frame[:50])).importance()
    assert importance["column"].tolist()[4:] == ["noise"]


def test_a_kmeans_background_is_a_weighted_summary_of_real_rows():
    settings = {"explain.background": "kmeans", "explain.background_rows": 12, "models": "tree"}
    model = samples.trained(loans(), settings)["tree+platt"].model
    assert len(set(model.background.weights)) > 1 == pytest.approx(model.background.weights.sum())
    rows = model.schema.values_of(ROWS[:1])
    np.testing.assert_allclose(
        contributions(model, rows).shapley[0], brute_force(model, rows[0]), atol=1e-12
    )


def test_shaps_own_plots_take_the_explanation():
    from matplotlib import pyplot

    pyplot.switch_backend("Agg")
    found = explain_shap(samples.served("forest"), ROWS)
    for plot, part in [
        (shap.plots.beeswarm, found),
        (shap.plots.bar, found),
        (shap.plots.heatmap, found),
        (shap.plots.waterfall, found[0]),
        (shap.plots.scatter, found[:, "region"]),
        (shap.plots.scatter, found[:, "income"]),
    ]:
        plot(part, show=False)
        assert pyplot.gcf().axes[0].has_data()
        pyplot.close("all")
    assert explain_shap(samples.served("tree", "platt", graded), ROWS).shape == (30, 4, 3)


def test_a_model_that_is_not_ours_is_refused():
    with pytest.raises(InputError, match="no Calibrant model"):
        explain_shap(object(), ROWS)


@pytest.mark.parametrize(
    "frame", [loans(), loans(6000, odds=0.005), samples.graded()], ids=["usual", "rare", "graded"]
)
def test_the_base_value_is_the_tables_rate(frame):
    rates = frame["default"].value_counts(normalize=True).sort_index().to_numpy()
    for each in samples.trained(frame).values():
        base = np.ravel(explain_shap(Model(each.model), frame[:1]).base_values)
        assert base == pytest.approx(rates[-len(base) :], rel=0.03)
