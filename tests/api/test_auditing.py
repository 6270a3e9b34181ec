import doctest

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from calibrant import audit
from calibrant.api import auditing
from calibrant.errors import InputError

RNG = np.random.default_rng(0)
MAIN, REST = RNG.normal(size=(2, 5000))
TRUTH = expit(MAIN + REST)
OUTCOMES = (RNG.random(5000) < TRUTH).astype(int)


def test_audit_takes_the_order_of_a_models_classes():
    p = expit(MAIN)
    outcomes = np.where(np.random.default_rng(1).random(len(p)) < p, "bad", "good")
    found = audit(outcomes, np.column_stack([1 - p, p]), classes=["good", "bad"])
    assert found.metrics == audit(outcomes, p, positive="bad").metrics
    assert audit([0.0, 1.0, 2.0], np.eye(3) / 2 + 1 / 6).metrics["accuracy"] == 1


def test_audit_takes_what_predict_proba_gives_and_any_labels():
    labels, expected = np.array(["bad", "good"])[OUTCOMES], audit(OUTCOMES, TRUTH).metrics
    assert audit(labels, np.c_[1 - TRUTH, TRUTH]).metrics == expected
    assert audit(pd.Series(OUTCOMES == 1), pd.Series(TRUTH)).metrics == expected
    assert audit(labels, 1 - TRUTH, positive="bad").metrics["brier"] == pytest.approx(
        expected["brier"]
    )


@pytest.mark.parametrize(
    ("p", "message"),
    [
        ([0.1, 0.2, 70], "row 3.*a probability from 0 to 1"),
        ([0.1, np.nan, 0.3], "row 2.*a blank"),
        ([0.1, 0.2], "3 outcomes"),
    ],
)
def test_audit_refuses_what_is_no_probability(p, message):
    with pytest.raises(InputError, match=message):
        audit([0, 1, 1], p)


def test_the_example_in_audits_docstring_holds():
    assert doctest.testmod(auditing, optionflags=doctest.ELLIPSIS) == (0, 1)
