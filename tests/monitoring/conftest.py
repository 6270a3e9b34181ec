import pytest

import samples
from calibrant.data.table import Table
from calibrant.monitoring.history import History, Version
from calibrant.monitoring.intake import Intake
from calibrant.monitoring.night import review_night


class Watch:
    """Night after night for one champion, with no store."""

    def __init__(self, model):
        self.champion, self.challenger, self.history = Version("1", model), None, History()

    def night(self, *frames, outcomes=(), rivals=dict, **settings):
        intake = Intake(self.history, self.champion)
        intake.add_rows([Table(frame) for frame in frames])
        intake.add_late_outcomes([Table(frame) for frame in outcomes])
        config = samples.config_for({f"monitor.{key}": value for key, value in settings.items()})
        night = review_night(self.history, intake, self.challenger, rivals, config)
        self.history = night.history
        return night


@pytest.fixture(scope="session")
def champion():
    return samples.trained(samples.loans(8000), {"models": "logistic"})["logistic+platt"].model


@pytest.fixture
def watch(champion):
    return Watch(champion)
