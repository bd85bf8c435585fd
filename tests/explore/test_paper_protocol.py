"""`--protocol paper`: the agent has the three texts, the score and the valid commands, and nothing else."""

from collections import Counter

import pytest

from abstract_play import Config, UserError, evaluate, report, train
from abstract_play.explore import rollout_pool
from abstract_play.explore.explorer import Explorer
from abstract_play.explore.features import parts_of
from abstract_play.explore.paper_game import Shown
from abstract_play.explore.text_senses import TextSenses, room_of, things_in
from abstract_play.games.episode import Episode
from abstract_play.runs.folder import RunFolder


class Desert:
    """A game with no Z-machine behind it. Every place looks the same, and one has a treasure."""

    STRIDES = {"north": 1j, "south": -1j, "east": 1, "west": -1}  # noqa: RUF012

    def __init__(self):
        self.episodes = []

    def reset(self, game_seed, commands):
        self._place, self._has_spade, self._score = 0j, False, 0
        self.episodes.append([])
        return [self._shown("Sand."), *map(self.step, commands)][-1]

    def step(self, command):
        assert command in self.valid_actions()
        self.episodes[-1].append(command)
        self._place += self.STRIDES.get(command, 0)
        self._has_spade |= command == "take spade"
        self._score += command == "dig"
        return self._shown("Desert\nSand." if command in self.STRIDES else "Done.")

    def valid_actions(self):
        here = {-1: "take spade" * (not self._has_spade), 2 + 1j: "dig" * (self._has_spade and not self._score)}
        return tuple(filter(None, [*self.STRIDES, here.get(self._place)]))

    def _shown(self, text):
        return Shown(text, "Desert\nSand.", "You have:" + "\n  a spade" * self._has_spade, self._score, False, False)


class DesertPool:
    def __init__(self):
        self.game, self.faults = Desert(), Counter()

    def draw_seed(self, random):
        return 1

    def run(self, model, plans, should_stop):
        return [rollout_pool.play(TextSenses(self.game), model, plan) for plan in plans]


def test_texts_alone_lead_it_across_a_desert_in_whole_episodes_of_valid_commands():
    explorer = Explorer(Config(preset="explore", protocol="paper").resolved(), pool := DesertPool())
    for _ in range(25):
        explorer.step(10**5)
    assert explorer.best.rank == (1, -7)
    assert {len(episode) for episode in pool.game.episodes} == {100} and explorer.env_steps == 25 * 8 * 100


def test_a_run_counts_every_command_and_never_restores_or_previews(tmp_path, monkeypatch):
    played, advance, replay = [], Episode.advance, Episode.replay
    monkeypatch.setattr(
        Episode, "advance", lambda episode, command: played.append(command) or advance(episode, command)
    )
    monkeypatch.setattr(
        Episode, "replay", lambda episode, commands: played.extend(commands) or replay(episode, commands)
    )
    monkeypatch.delattr(Episode, "restore")
    monkeypatch.delattr(rollout_pool, "OneStepLookahead")
    small = {"hidden_size": 32, "embedding_size": 32, "batch_size": 16, "learning_rate": 5e-3, "progress": False}
    summary = train(Config(preset="explore", protocol="paper", steps=6000, workers=0, out=tmp_path, **small))
    assert len(played) == summary["env_steps"] == 6000
    assert evaluate(tmp_path, episodes=1)["mean"] == summary["score_greedy"] == 100
    assert max(episode["moves"] for episode in RunFolder(tmp_path).records("episodes.jsonl")) == 100
    text = report(tmp_path)
    assert "at most 100 moves, fast actions, emulator seed fixed" in text and "object tree" not in text


@pytest.mark.parametrize("setting", [{"actions": "extended"}, {"max_moves": 200}, {"restore": True}, {"game_seed": 3}])
def test_the_protocols_rules_cannot_be_changed(setting):
    with pytest.raises(UserError, match=f"protocol fixes {min(setting)}"):
        Config(preset="explore", protocol="paper", **setting).resolved()


def test_a_room_keeps_its_number_when_things_come_and_go():
    hall = room_of("\nHall\nA long hall. The door is shut.\n\nYou can see a cat here.")
    assert hall == room_of("Hall\nA long hall. The door is open.") != room_of("Hall\nA short hall.")


def test_an_inventory_is_read_as_a_list_or_as_prose():
    listed = things_in("You are carrying:\n  a lamp\n  some rope\n\nA bell rings.")
    assert len(listed) == 2 and listed == things_in("You are carrying a lamp and some rope.")
    (lit,) = things_in("You are carrying:\n  a lamp (providing light)\n  some rope") - listed
    assert parts_of(lit)[1] in {parts_of(packed)[1] for packed in listed}
    assert not things_in("You are empty-handed.")
