"""What a run holds levels off. `benchmark_memory.py` measures whole processes, with the real limits."""

from collections import defaultdict
from contextlib import closing
from itertools import count

import numpy as np

from abstract_play import Config, GamePool
from abstract_play.dqn import actor
from abstract_play.dqn.replay import SkillPrior
from abstract_play.explore import explorer
from abstract_play.games.job_pool import JobPool


def test_the_store_of_texts_is_flat_on_a_game_that_never_repeats_itself(monkeypatch):
    monkeypatch.setattr(actor, "_LEAST_STEPS_BETWEEN_PRUNINGS", 1)
    config, numbers = Config(preset="drrn", replay_size=200).resolved(), count()
    with GamePool(max_moves=10, workers=0) as pool:
        batch = pool._batch

        def numbered():
            observations, infos = batch()
            return observations | {"text": [" ".join(str(next(numbers))) for _ in range(8)]}, infos

        monkeypatch.setattr(pool, "_batch", numbered)
        player, sizes = actor.Actor(config, pool, SkillPrior()), []
        player.reset()
        while player.env_steps < 2400:
            before = player.memory.store.texts[player.situations.state[0, 0]].tolist()
            player.begin_step(np.zeros((8, 1)))
            player.finish_step()
            newest = player.replay.table.state[(player.replay.recent_added - 8) % player.replay.recent_size, 0]
            assert player.memory.store.texts[newest].tolist() == before
            sizes.append(len(player.memory.store.texts))
    assert max(sizes[150:]) < 1.1 * max(sizes[:150]) < 800  # Unpruned, it would hold over 2,400.


def explored(rounds, workers=0):
    """The explorer after each round."""
    config = Config(preset="explore").resolved()
    with closing(JobPool(None, config.num_envs, config.actions, config.max_moves, workers=workers)) as pool:
        agent = explorer.Explorer(config, pool)
        for _ in range(rounds):
            agent.step(room_for=1000)
            yield agent


def test_an_explorers_states_are_flat_and_it_still_wins(monkeypatch):
    monkeypatch.setattr(explorer, "_MOST_STATES", 20)
    sizes = defaultdict(list)
    for agent in explored(300):
        sizes["states"].append(
            sum(trajectory.state is not None for trajectory in set(agent.archive.kept_trajectories()))
        )
    assert max(sizes["states"]) <= 20 < len(set(agent.archive.kept_trajectories()))
    assert agent.best.score == 100


def test_a_trajectory_without_its_state_leads_to_the_same_episodes(monkeypatch):
    expected = [agent.statistics() for agent in explored(60)]
    monkeypatch.setattr(explorer, "_MOST_STATES", 1)
    assert [agent.statistics() for agent in explored(60)] == expected


def test_workers_learn_what_the_pool_does():
    alone, shared = ([agent.state_dict()["pool"] for agent in explored(40, workers)][-1] for workers in (0, 2))
    assert alone == shared and alone["memory"]
