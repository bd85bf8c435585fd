"""`FrotzEnv` in the place of Jericho's."""

import os
import subprocess
import sys

import jericho
import pytest

from abstract_play import FrotzEnv
from abstract_play.games import frotz_env
from abstract_play.games.catalogue import find_story

pytestmark = pytest.mark.filterwarnings("ignore::jericho.UnsupportedGameWarning")
BUNDLED = str(find_story().path)


@pytest.mark.parametrize("name", ["zork1", "detective"])
def test_it_gives_what_jericho_gives_however_often_it_searches(suite, name):
    ours, theirs = FrotzEnv(suite(name)), jericho.FrotzEnv(suite(name))
    assert isinstance(ours, jericho.FrotzEnv) and ours.reset() == theirs.reset()
    assert len(ours.get_dictionary()) == len(theirs.get_dictionary())
    for command in ours.get_walkthrough()[:60]:
        assert ours.get_valid_actions(use_object_tree=True, use_ctypes=True, use_parallel=False)
        assert ours.step(command) == theirs.step(command)
        assert ours.get_world_state_hash() == theirs.get_world_state_hash()
    assert ours.get_player_location().name == theirs.get_player_location().name
    assert (ours.get_valid_actions() == []) == theirs.victory()


def test_the_search_follows_states_copies_loads_and_seeds(suite):
    env = FrotzEnv(suite("zork1"))
    start, _ = env.get_state(), env.step("open mailbox")
    twin = env.copy()
    env.set_state(start)
    assert type(twin) is FrotzEnv and "take leaflet" in twin.get_valid_actions()
    assert env.get_valid_actions() == ["north", "south", "west", "open mailbox"]
    env.load(BUNDLED)
    assert env.get_valid_actions() == ["north", "south"] and not env.is_fully_supported
    assert "take leaflet" in twin.get_valid_actions()

    def dice(kind):
        env = kind(suite("zork1"), seed=5)
        env.seed(77)
        env.reset()
        return [env.step("jump")[0] for _ in range(8)]

    assert dice(FrotzEnv) == dice(jericho.FrotzEnv)


def test_a_loop_halts_the_game_and_a_state_revives_it(faulty_story, monkeypatch):
    monkeypatch.setattr(frotz_env, "_SECONDS", 0.2)
    env = FrotzEnv(faulty_story)
    env.step("take coin")
    state = env.get_state()
    assert env.step("spin")[2] and env.get_valid_actions() == []
    env.set_state(state)
    assert "drop coin" in env.get_valid_actions() and "Attic" in env.step("north")[0]


def test_it_needs_no_spacy_and_leaves_no_file(tmp_path):
    program = f"""
import sys
from abstract_play import FrotzEnv
env = FrotzEnv({BUNDLED!r})
for command in ("save", "script", "restore", "look \\\\help", "north"):
    assert not env.step(command)[2]
assert "take lantern" in env.get_valid_actions() and not {{"spacy", "jax"}} & sys.modules.keys()
"""
    run = subprocess.run([sys.executable, "-W", "ignore", "-c", program], cwd=tmp_path, capture_output=True)
    assert (run.returncode, run.stdout, run.stderr, os.listdir(tmp_path)) == (0, b"", b"", [])


def test_a_missing_file_is_jerichos_error():
    with pytest.raises(FileNotFoundError):
        FrotzEnv("nowhere.z5")
