"""Looks inside a trained agent, on its own replay."""

import os
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from abstract_play.runs.folder import RunFolder
from abstract_play.skills import learner
from abstract_play.skills.batches import Batch, pack_batch
from abstract_play.skills.config import Config
from abstract_play.skills.evaluation import load_checkpoint
from abstract_play.skills.networks import Agent
from abstract_play.skills.objective import Features
from abstract_play.skills.replay import Memory, Replay
from abstract_play.text.capacity import Capacities


class Trained(NamedTuple):
    config: Config
    params: learner.Params
    memory: Memory
    replay: Replay


def open_run(run: str | os.PathLike[str]) -> Trained:
    config, saved = load_checkpoint(RunFolder(run))
    memory, replay = Memory.from_state_dict(config, saved["actor"]["memory"]), Replay(config)
    replay.load_state_dict(saved["actor"]["replay"])
    state = learner.LearnerState(**saved["learner"]["state"])
    capacity = learner.vocabulary_capacity(config, len(memory.store.word_ids))
    return Trained(config, jax.device_put(learner.grown(state, config, config.seed, capacity).params), memory, replay)


def representations(run: str | os.PathLike[str], count: int = 1000) -> dict[str, np.ndarray]:
    """The `skill` [N, Z], `difference` s' - s [N, H] and `state` [N, H] of up to `count` recent transitions."""
    config, params, memory, replay = open_run(run)
    rows = np.random.default_rng(0).permutation(min(replay.recent_added, replay.recent_size))[:count]

    @jax.jit
    def encode(params: learner.Params, batch: Batch) -> dict[str, Array]:
        features = Features(Agent(config, learner.capacity_of(params)).bind({"params": params}), batch, [])
        return {"skill": features.skill, "difference": features.next_state - features.state, "state": features.state}

    return jax.device_get(encode(params, pack_batch(memory, replay.table.take(rows), [], Capacities())))
