"""Tiny games whose Q-values are known, played through the real actor, replay and learners."""

from dataclasses import replace

import numpy as np
import pytest

from abstract_play.config import Config
from abstract_play.dqn.actor import Actor
from abstract_play.dqn.learner import make_learner
from abstract_play.dqn.policy import Policy
from abstract_play.dqn.update import initial_state
from abstract_play.nn.kernel_choice import choose_kernel
from abstract_play.skills.agent import SkillAgent, skill_prior

PROBE = Config(
    preset="drrn",
    hidden_size=16,
    embedding_size=8,
    batch_size=32,
    learning_rate=3e-3,
    discount=0.5,
    temperature=100,
    max_vocabulary=128,
    q_error="squared",
).resolved()


def view(rooms, room):
    return {"text": room, "look": "", "inventory": "nothing"}, {"valid_actions": tuple(rooms.get(room, ()))}


class ProbePool:
    """`rooms[room][command]` is a reward and the next room. Play starts in "start", and ends outside `rooms`."""

    def __init__(self, rooms, count, max_moves):
        self.rooms, self.count, self.max_moves = rooms, count, max_moves

    def reset(self, seed):
        self.places, self.moves, self.scores = ["start"] * self.count, np.zeros(self.count, int), np.zeros(self.count)
        return self.observe()

    def observe(self):
        texts, infos = zip(*(view(self.rooms, room) for room in self.places), strict=True)
        info = {"valid_actions": [own["valid_actions"] for own in infos], "score": self.scores.copy()}
        info |= {"moves": self.moves.copy(), "game_seed": [1] * self.count, "halted": [False] * self.count}
        info["game"] = ["probe"] * self.count
        return {field: [own[field] for own in texts] for field in texts[0]}, info

    def step_async(self, commands):
        self.commands = commands

    def step_wait(self):
        results = [self.rooms[room][command] for room, command in zip(self.places, self.commands, strict=True)]
        rewards, self.places = np.array([own[0] for own in results]), [own[1] for own in results]
        self.moves, self.scores = self.moves + 1, self.scores + rewards
        terminated = np.array([room not in self.rooms for room in self.places])
        truncated = ~terminated & (self.moves >= self.max_moves)
        final = {"final_obs": [view(self.rooms, room)[0] for room in self.places], "final_info": self.observe()[1]}
        for env in np.flatnonzero(terminated | truncated):
            self.places[env], self.moves[env], self.scores[env] = "start", 0, 0
        observations, info = self.observe()
        return observations, rewards, terminated, truncated, info | final


def learnt_values(rooms, max_moves=100, config=PROBE):
    actor = Actor(config, ProbePool(rooms, config.num_envs, max_moves), skill_prior(config))
    model = SkillAgent.model_for(config)
    learner = make_learner(choose_kernel(config.kernel), model, [0], [initial_state(model, 0)])
    actor.reset()
    for _ in range(500):
        actor.begin_step(learner.q_values([actor.memory], [actor.situations])()[0])
        actor.finish_step()
        learner.update([actor.memory], [actor.replay.table], actor.sample(1)[None])
    policy = Policy(learner, [actor.memory.store], config.num_envs, actor.skills)
    return {
        f"{room}: {command}": value
        for room in rooms
        for command, value in zip(rooms[room], policy.values([view(rooms, room)])[0], strict=True)
    }


def test_an_ending_does_not_bootstrap():
    # The last text is the first one's, so only the ending tells them apart.
    assert learnt_values({"start": {"wait": (1, "START")}}) == pytest.approx({"start: wait": 1}, abs=0.05)


def test_a_move_limit_bootstraps_from_the_state_that_it_cut_off():
    rooms = {"start": {"in": (0, "hall")}, "hall": {"wait": (1, "hall")}}
    assert learnt_values(rooms, max_moves=2) == pytest.approx({"start: in": 1, "hall: wait": 2}, abs=0.05)


@pytest.mark.parametrize("kernel", ["packed", "padded"])
def test_values_depend_on_state_and_action_and_padding_cannot_win(kernel):
    # In the pit every real value is far below the padding's, which is never trained.
    rooms = {
        "start": {"left": (0, "pit"), "right": (0, "vault"), "give up": (1, "over")},
        "pit": {"left": (-4, "over")},
        "vault": {"left": (3, "over"), "right": (-1, "over")},
    }
    expected = {"start: left": -2, "start: right": 1.5, "start: give up": 1}
    expected |= {"pit: left": -4, "vault: left": 3, "vault: right": -1}
    assert learnt_values(rooms, config=replace(PROBE, kernel=kernel)) == pytest.approx(expected, abs=0.1)


def test_each_game_has_its_own_skill_for_five_moves_and_stores_it():
    config = replace(PROBE, skills="continuous")
    actor = Actor(config, ProbePool({"start": {"wait": (0, "start")}}, 8, max_moves=7), skill_prior(config))
    actor.reset()
    for _ in range(9):
        actor.begin_step(np.zeros((8, 1)))
        actor.finish_step()
    skills = actor.replay.table.skill[:72].reshape(9, 8, -1)
    assert len(np.unique(skills[0], axis=0)) == 8 and -1 <= skills.min() < 0 < skills.max() <= 1
    redrawn = (skills[1:] != skills[:-1]).all(axis=(1, 2))
    assert (np.flatnonzero(redrawn) + 1).tolist() == [5, 7]  # After five moves, and with the new episode.
