import pytest

from modetrack_sources.simulated import ModalStructure
from monitored_site import into_alarm


@pytest.fixture(scope="session")
def bridge():
    """Ten minutes of a six-channel structure with four steady modes."""
    return ModalStructure(seed=11).record(600)


@pytest.fixture(scope="session")
def in_alarm(tmp_path_factory):
    return into_alarm(tmp_path_factory.mktemp("in_alarm") / "state")
