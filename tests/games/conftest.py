import pytest

from abstract_play.games.catalogue import find_story


@pytest.fixture
def bundled_bytes():
    return find_story().path.read_bytes()
