"""Compilation, several seeds, and the path for accelerators as far as a CPU can check it."""

import os
import subprocess
import sys
from dataclasses import replace

import chex
import jax
import numpy as np
import pytest

from abstract_play.config import Config
from abstract_play.dqn.learner import make_learner, packed_programs, padded_programs
from abstract_play.dqn.replay import Situations
from abstract_play.dqn.update import initial_state
from abstract_play.nn.cpu import choose_kernel
from abstract_play.skills.agent import SkillAgent

TINY = Config(hidden_size=8, embedding_size=8, batch_size=16, replay_size=600, learning_rate=1e-2).resolved()


def start(config, seeds, capacity=256):
    model = SkillAgent.model_for(config)
    return make_learner(
        choose_kernel(config.kernel), model, seeds, [initial_state(model, seed, capacity) for seed in seeds]
    )


def test_one_compilation_serves_batches_of_every_ordinary_size(invented_replay):
    config = replace(TINY, hidden_size=6, forward_weight=0, recovery_weight=0, inverse_weight=0)
    learner, before = start(config, [0]), [program._cache_size() for program in packed_programs()]
    for seed in range(12):
        memory, replay = invented_replay(config, seed, words=10 + 20 * seed, longest=2 + 3 * seed)
        drawn = replay.table.take(np.arange(8))
        learner.q_values([memory], [Situations(drawn.state, drawn.next_actions, drawn.skill)])
        assert np.isfinite(learner.update([memory], [replay], np.arange(16)[None, None])()).all()
    assert [program._cache_size() for program in packed_programs()] == [count + 1 for count in before]


@pytest.mark.skipif(jax.device_count() > 1, reason="already on several devices")
def test_seeds_are_sharded_over_simulated_devices():
    test = f"{__file__}::test_seeds_together_learn_what_each_learns_alone"
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", test], env=environment, capture_output=True, text=True
    )
    assert "1 passed" in result.stdout, result.stdout


@pytest.mark.skipif(jax.device_count() == 1, reason="run on simulated devices by the test above")
def test_seeds_together_learn_what_each_learns_alone(invented_replay):
    seeds, random = [0, 1, 2], np.random.default_rng(0)  # Three seeds on two devices leave a spare place.
    memories, replays = zip(*(invented_replay(TINY, seed) for seed in seeds), strict=True)
    together = start(replace(TINY, kernel="padded"), seeds)
    alone = [start(replace(TINY, kernel="packed"), [seed]) for seed in seeds]
    for dispatch in range(3):
        rows = np.array([[replay.sample(random, 16) for _ in range(2)] for replay in replays])
        metrics = together.update(memories, replays, rows)()
        for seed, learner in enumerate(alone):
            expected = learner.update([memories[seed]], [replays[seed]], rows[[seed]])()
            np.testing.assert_allclose(metrics[seed], expected[0], rtol=5e-3)
        # New texts and transitions, more than one piece of them, must reach the devices before the next dispatch.
        for memory, replay in zip(memories, replays, strict=True):
            fresh = replay.table.take(random.integers(64, size=300))
            fresh.next_state[:, 0] = [
                memory.store.add(f"w{index % 9} w{index % 7} w{dispatch}") for index in range(300)
            ]
            replay.add(fresh)

    embedding = together.state.params["words"]["embedding"]
    assert len(embedding.sharding.device_set) > 1 and not embedding.sharding.is_fully_replicated
    for seed, learner in enumerate(alone):
        state = together.host_state(seed)
        chex.assert_trees_all_close(state.params["encoders"], learner.host_state().params["encoders"], atol=2e-3)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_update_lowers_for_accelerators(invented_replay, monkeypatch, dtype):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")  # So that the loop is unrolled, as it would be.
    config = replace(TINY, kernel="padded", dtype=dtype)
    memory, replay = invented_replay(config)
    learner = start(config, [0, 1])
    arguments = learner.update_arguments([memory] * 2, [replay] * 2, np.zeros((2, 4, 16), np.int32))
    exported = jax.export.export(padded_programs(learner.mesh)[1], platforms=["cuda", "tpu"])(*arguments)
    assert exported.platforms == ("cuda", "tpu")
    assert ("bf16" in exported.mlir_module()) == (dtype == "bfloat16")
    assert exported.out_avals[-1].shape == (2, 4, len(learner.model.metric_names))
