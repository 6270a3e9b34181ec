import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, ShuffleSplit, TimeSeriesSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

import samples
from calibrant import CalibratedSearchCV, load
from calibrant.errors import InputError

FRAME = samples.loans(600)
X, Y = FRAME.drop(columns="default"), FRAME["default"]
CANNOT_APPLY = {
    "check_sample_weight_equivalence_on_dense_data": (
        "a weight is importance, not a count of rows: it leaves a penalty's strength as it is"
    )
}


@pytest.mark.filterwarnings("ignore:Class .* has")
@parametrize_with_checks(
    [CalibratedSearchCV(["logistic"], ["platt"], cv=2)],
    expected_failed_checks=lambda _: CANNOT_APPLY,
)
def test_scikit_learns_estimator_checks_pass(estimator, check):
    check(estimator)


def test_a_search_gives_the_model_that_the_flow_gives(calibrant, prefect, write_config):
    write_config({"name": "same", "split.test_size": 0}, FRAME)
    by_flow = calibrant("run", "--json").json
    search = CalibratedSearchCV(config="calibrant.yaml").fit(X, Y)
    assert (search.best_name_, search.reason_) == (by_flow["winner"], by_flow["reason"])
    for row, each in zip(
        search.leaderboard_.to_dict("records"), by_flow["candidates"], strict=True
    ):
        assert (row["name"], row["verdict"]) == (each["name"], each["verdict"])
        metrics = {key: value for key, value in each["metrics"].items() if value is not None}
        assert len(metrics) > 20 and {key: row[key] for key in metrics} == metrics
    np.testing.assert_array_equal(search.predict_proba(X), load("same").predict_proba(X))


@pytest.mark.parametrize(
    ("cv", "groups"), [(GroupKFold(3), np.arange(600) // 4), (TimeSeriesSplit(3), None)]
)
def test_a_splitter_can_give_the_folds(cv, groups):
    weights = np.arange(600) % 5  # Rows of weight 0 are left out, and the folds follow.
    search = CalibratedSearchCV(["logistic"], cv=cv).fit(X, Y, weights, groups)
    assert search.leaderboard_["roc_auc"][0] > 0.75


def test_folds_that_overlap_are_refused():
    with pytest.raises(InputError, match="hold no row out twice"):
        CalibratedSearchCV(["logistic"], cv=ShuffleSplit(random_state=0)).fit(X, Y)


def test_a_column_that_is_left_out_is_told_of():
    search = CalibratedSearchCV(["logistic"], ["platt"], cv=None).fit(X, Y)
    assert search.warnings_ == ["Column 'id' is left out: it looks like an id."]
