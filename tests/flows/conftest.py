import pytest

from calibrant.tracking.store import open_store


@pytest.fixture
def runs():
    """Gives the store's runs of one kind, oldest first."""

    def of_kind(kind, experiment="loans"):
        store = open_store()
        wanted = f"tags.`calibrant.kind` = '{kind}'"
        return store.client.search_runs([store.experiment(experiment)], wanted)[::-1]

    return of_kind
