import os

import pytest

from abstract_play.games import catalogue


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def no_real_downloads(monkeypatch):
    monkeypatch.setattr(catalogue, "SUITE_URL", "http://127.0.0.1:1/")


@pytest.fixture
def suite():
    """Returns a function from a suite game's name to its path, which skips the test if the game is not at hand."""

    def path_of(name):
        if not os.environ.get("ABSTRACT_PLAY_GAMES") or catalogue.stored_path(name) is None:
            pytest.skip(f"needs {name} in the folder that $ABSTRACT_PLAY_GAMES names")
        return str(catalogue.stored_path(name))

    return path_of
