from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import samples
from calibrant.monitoring.history.log import History
from calibrant.monitoring.history.storage import Storage
from calibrant.monitoring.replay import Simulation
from calibrant.monitoring.watch import Version


class Nights:
    """Night after night on the folders incoming/ and outcomes/, with no server."""

    def __init__(self, model):
        for folder in ("incoming", "outcomes"):
            Path(folder).mkdir()
        storage = Storage(Path("history").resolve()).start()
        self.simulation = Simulation("loans", Version("1", model), storage)
        self.now, self.files = datetime(2025, 3, 2, 2, tzinfo=UTC), 0
        self.settings = {"monitor.path": "incoming", "monitor.outcomes": "outcomes"}

    def __call__(self, *frames, outcomes=None, days=1, **settings):
        """Put each frame in a new file, and give the summary of the next night."""
        for frame in frames:
            self.write(frame)
        if outcomes is not None:
            self.write(outcomes, folder="outcomes")
        self.now += timedelta(days)
        given = self.settings | {f"monitor.{key}": value for key, value in settings.items()}
        self.last = self.simulation.night(samples.config_for(given), self.now)
        return self.last.summary

    def write(self, frame, name=None, folder="incoming"):
        self.files += 1
        path = Path(folder, f"{name or self.files:0>3}.csv")
        frame.to_csv(path, index=False)
        return path

    def watch(self, model, number="1"):
        self.simulation.champion = Version(number, model)

    def challenge_with(self, model):
        self.simulation.challenger = Version("2", model, self.now + timedelta(hours=1))

    @property
    def state(self):
        return History(self.simulation.storage).state

    @property
    def messages(self):
        return [message.text for message in self.state.outbox]


@pytest.fixture(scope="session")
def champion():
    return samples.trained(samples.loans(8000), {"models": "logistic"})["logistic+platt"].model


@pytest.fixture
def nights(champion):
    return Nights(champion)
