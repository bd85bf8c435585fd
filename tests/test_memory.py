"""What a run holds levels off. `benchmark_memory.py` measures whole processes, with the real limits."""

from contextlib import closing
from itertools import count

import numpy as np

from abstract_play import Config, GamePool
from abstract_play.dqn import actor
from abstract_play.dqn.replay import SkillPrior
from abstract_play.explore import lookahead
from abstract_play.explore.explorer import Explorer
from abstract_play.explore.rollout_pool import RolloutPool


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


def test_an_explorers_states_are_few_and_their_number_changes_no_episode(monkeypatch):
    def explored():
        config = Config(preset="explore").resolved()
        with closing(RolloutPool(config, workers=0)) as pool:
            explorer = Explorer(config, pool)
            return [explorer.step(10**5) for _ in range(6)], len(pool._local._senses._states)

    expected, many = explored()
    monkeypatch.setattr(lookahead, "_MOST_STATES", 3)
    assert explored() == (expected, 3) and many > 3
