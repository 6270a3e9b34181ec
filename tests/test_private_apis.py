"""Each test fails when a dependency changes something private that docs/architecture.md lists."""

from importlib.resources import files
from inspect import signature

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

import samples
from calibrant.errors import InputError


def test_boosted_trees_that_change_their_meaning_are_refused(monkeypatch):
    fit = HistGradientBoostingClassifier.fit

    def fit_with_other_leaves(self, *args):
        honest = fit(self, *args).predict_proba
        self.predict_proba = lambda rows: honest(rows) ** 1.01
        return self

    monkeypatch.setattr(HistGradientBoostingClassifier, "fit", fit_with_other_leaves)
    with pytest.raises(InputError, match="differ from scikit-learn's own"):
        samples.trained(samples.loans(200), {"models": {"boosting": {"max_iter": 3}}})


def test_scikit_learn_still_checks_settings_and_weights_without_a_fit():
    from sklearn.utils.validation import _check_sample_weight

    with pytest.raises(ValueError, match="max_iter"):
        HistGradientBoostingClassifier(max_iter=-1)._validate_params()
    assert _check_sample_weight(2, np.zeros((3, 1))).tolist() == [2, 2, 2]


def test_prefects_last_logs_and_events_can_still_be_flushed():
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    for worker in (APILogWorker, EventsWorker):
        assert "timeout" in signature(worker.drain_all).parameters


@pytest.mark.parametrize("name", ["PREFECT__SERVER_EPHEMERAL", "PREFECT__SERVER_FINAL"])
def test_prefects_server_still_reads_the_variables_that_start_it(name):
    assert name in files("prefect").joinpath("server/api/server.py").read_text(encoding="utf-8")


def test_shap_still_ships_the_script_of_its_force_plot():
    script = files("shap.plots").joinpath("resources/bundle.js").read_text(encoding="utf-8")
    assert "AdditiveForceVisualizer" in script
