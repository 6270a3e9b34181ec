import re

import numpy as np
import pandas as pd
import pytest

import samples
from calibrant.explanation.whitebox import served_formula, whitebox_tables
from samples import graded, loans


def by_hand(term, frame):
    """A term's value in each row, from its text alone."""
    if term == "intercept":
        return np.ones(len(frame))
    if " is " in term:
        name, level = term.split(" is ")
        return frame[name].isna() if level == "missing" else frame[name] == level
    days = (pd.to_datetime(frame["opened"]) - pd.Timestamp(0)).dt.days
    names = {"asinh": np.arcsinh, "clip": np.clip, "sin": np.sin, "cos": np.cos, "pi": np.pi}
    formula = re.sub(r"opened \(in days since 1970\)", "days", term).replace("2π", "2 * pi *")
    return eval(formula, names | dict(frame.items()) | {"days": days}).fillna(0)


@pytest.mark.parametrize(("base", "table"), [("logistic", loans), ("spline", graded)])
def test_the_equation_gives_the_models_log_odds_from_the_users_own_cells(base, table):
    rng, frame = np.random.default_rng(5), table(1500)
    frame = frame.assign(
        debt=rng.lognormal(8, 1.5, 1500).round(),
        opened=(np.datetime64("2020-01-01") + rng.integers(900, size=1500)).astype(str),
        shop=[f"shop {number}" for number in rng.integers(60, size=1500)],
    )
    model = samples.trained(frame, {"models": base})[f"{base}+platt"].model
    rows = frame[:200].mask(rng.random((200, frame.shape[1])) < 0.1)
    found = whitebox_tables(model)["coefficients"].set_index("term")
    terms = np.column_stack([by_hand(term, rows) for term in found.index]).astype(float)
    expected = model.scorer.totals(model.schema.values_of(rows))
    assert terms @ found.to_numpy() == pytest.approx(expected, abs=1e-4)
    assert found.index[0] == "intercept" and {"age", "shop is shop 59"} <= set(found.index)


def test_the_formula_beside_it_gives_the_served_probability():
    model, rows = samples.model("logistic", "platt"), loans(20, seed=1)
    formulas = re.findall(r"(?:be|is) (.*?\))(?:, and|\. |\.$)", served_formula(model))
    names = {"x": model.scorer.totals(model.schema.values_of(rows)), "exp": np.exp, "ln": np.log}
    for name, formula in zip("qzp", formulas, strict=True):
        names[name] = eval(formula.replace(" z ", " * z "), names)
    assert names["p"][:, 0] == pytest.approx(samples.served().predict_proba(rows)[:, 1], abs=1e-7)
