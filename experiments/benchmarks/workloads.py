"""Real replays for the benchmarks, filled by random play."""

from dataclasses import replace

import numpy as np

from abstract_play.config import Config
from abstract_play.dqn.actor import Actor
from abstract_play.games.pool import GamePool
from abstract_play.skills.agent import skill_prior


def random_play(config: Config, steps: int) -> Actor:
    """An actor that has taken `steps` steps with every valid command equally likely."""
    config = config.resolved()
    with GamePool(config.game, config.num_envs, workers=config.workers, **config.rules()) as pool:
        actor = Actor(replace(config, acting="softmax"), pool, skill_prior(config))
        actor.reset()
        while actor.env_steps < steps:
            counts = actor.memory.action_lists.lengths(actor.situations.actions)
            actor.begin_step(np.where(np.arange(counts.max()) < counts[:, None], 0, -np.inf))
            actor.finish_step()
    return actor
