"""Compilation, several seeds, and the path for accelerators as far as a CPU can check it."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from abstract_play.config import Config
from abstract_play.dqn.batches import Layout, make_batch
from abstract_play.dqn.learner import make_learner, packed_programs, sharded_programs
from abstract_play.dqn.replay import Situations
from abstract_play.dqn.update import initial_state
from abstract_play.nn.capacity import Capacities
from abstract_play.nn.cpu import use_threads
from abstract_play.nn.gru import lookup
from abstract_play.nn.kernel_choice import choose_kernel
from abstract_play.skills.agent import SkillAgent

TINY = Config(hidden_size=8, embedding_size=8, batch_size=16, replay_size=600, learning_rate=1e-2).resolved()


def start(config, seeds, capacity=256):
    model = SkillAgent.model_for(config)
    return make_learner(
        choose_kernel(config.kernel), model, seeds, [initial_state(model, seed, capacity) for seed in seeds]
    )


@pytest.mark.parametrize("kernel", ["packed", "padded"])
def test_one_compilation_serves_batches_of_every_ordinary_size(invented_replay, kernel):
    learner = start(replace(TINY, hidden_size=6, kernel=kernel), [0])
    programs = packed_programs() if kernel == "packed" else sharded_programs(learner.mesh)
    before = [program._cache_size() for program in programs]
    for seed in range(12):
        memory, replay = invented_replay(TINY, seed, words=10 + 20 * seed, longest=2 + 4 * seed)
        drawn = replay.table.take(np.arange(8))
        learner.q_values([memory], [Situations(drawn.state, drawn.next_actions, drawn.skill)])
        assert np.isfinite(learner.update([memory], [replay.table], np.arange(16)[None, None])()).all()
    assert [program._cache_size() for program in programs] == [count + 1 for count in before]


def test_an_update_is_the_same_bit_for_bit_with_any_number_of_threads(invented_replay):
    config = replace(TINY, hidden_size=6)
    memory, replay = invented_replay(config, longest=400)  # The first words' gradients are too small for a float.
    batch = make_batch("packed", memory, replay.table.take(np.arange(16)), Layout(terms=("forward",)), Capacities())
    assert min(batch.choices.texts.layout.strip_count, batch.targets.layout.strip_count, batch.targets.piece_count) > 3

    def updated(threads):
        learner = start(config, [0])
        use_threads(threads)
        learner.update([memory], [replay.table], np.arange(48).reshape(1, 3, 16))
        return learner.host_state()

    alone = updated(1)
    for threads in (2, 3, 16):
        chex.assert_trees_all_equal(updated(threads), alone)
    with ThreadPoolExecutor() as pool:  # Their kernels take turns at the helpers and the scratch space.
        for state in pool.map(updated, [2] * 3):
            chex.assert_trees_all_equal(state, alone)
    use_threads()


def test_a_repeated_text_is_sent_once(invented_replay):
    memory, replay = invented_replay(TINY)
    batch = make_batch("padded", memory, replay.table.take([5] * 16), Layout(terms=("forward",)), Capacities())
    assert all(np.count_nonzero(group.spans.lengths) <= 2 for group in batch.choices.texts.groups[:3])
    assert np.count_nonzero(batch.targets[0].inputs.spans.lengths) == 3


def test_padding_adds_to_no_row():
    def total(table):
        return lookup(table, np.array([1, 0, 0]), np.array([True, False, False])).sum()

    assert total(jnp.array([3.0, 5.0])) == 5 and jax.grad(total)(jnp.zeros(2)).tolist() == [0, 1]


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
        metrics = together.update(memories, [replay.table for replay in replays], rows)()
        for seed, learner in enumerate(alone):
            expected = learner.update([memories[seed]], [replays[seed].table], rows[[seed]])()
            np.testing.assert_allclose(metrics[seed], expected[0], rtol=5e-3)
        # One seed's texts outgrow the arrays, which the seeds before it have filled already.
        for memory, replay in zip(memories, replays, strict=True):
            fresh = replay.table.take(random.integers(64, size=300))
            words = f" w{dispatch}" * (200 if memory is memories[1] else 1)
            fresh.next_state[:, 0] = [memory.store.add(f"w{index % 9} w{index % 7}{words}") for index in range(300)]
            replay.add(fresh)

    assert together.capacities["decoder1_rows"] > 16 * 32
    embedding = together.state.params["words"]["embedding"]
    assert len(embedding.sharding.device_set) > 1 and not embedding.sharding.is_fully_replicated
    for seed, learner in enumerate(alone):
        state = together.host_state(seed)
        chex.assert_trees_all_close(state.params["encoders"], learner.host_state().params["encoders"], atol=2e-3)


@pytest.mark.parametrize(
    ("dtype", "precisions"),
    [("float32", {"HIGHEST"}), ("tf32", {"HIGH"}), ("bfloat16", {"HIGHEST", "bf16", "DEFAULT"})],
)
def test_the_update_lowers_for_accelerators_at_the_precision_asked_for(invented_replay, monkeypatch, dtype, precisions):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")  # So that the loop is unrolled, as it would be.
    config = replace(TINY, kernel="padded", dtype=dtype)
    memory, replay = invented_replay(config)
    learner = start(config, [0, 1])
    arguments = learner.update_arguments([memory] * 2, [replay.table] * 2, np.zeros((2, 4, 16), np.int32))
    exported = jax.export.export(sharded_programs(learner.mesh)[1], platforms=["cuda", "tpu"])(*arguments)
    assert exported.platforms == ("cuda", "tpu")
    assert exported.out_avals[-1].shape == (2, 4, len(learner.model.metric_names))
    products = [line for line in exported.mlir_module().splitlines() if "stablehlo.dot_general" in line]
    assert {re.search("HIGHEST|HIGH|bf16|DEFAULT", f"{line} DEFAULT")[0] for line in products} == precisions
