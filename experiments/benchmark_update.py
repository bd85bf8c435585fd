"""Times the update with every loss: against PyTorch, and against one core's matrix-product rate."""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from abstract_play.optimiser import LearnerState
from abstract_play.runs.allocator import reuse_freed_memory
from abstract_play.skills import learner
from abstract_play.skills.actor import Actor
from abstract_play.skills.batches import Batch, decoding_terms, pack_batch
from abstract_play.skills.config import Config
from abstract_play.skills.engines import kernel_for, make_engine, packed_programs
from abstract_play.skills.profiling import useful_flops
from abstract_play.text.capacity import Capacities

BATCHES, ROUNDS = 6, 5


def against_pytorch(actor: Actor) -> dict[str, Any]:
    """Both start from the same weights and take turns on the same batches. Only our time includes building them."""
    import torch
    from torch_agent import TorchAgent, torch_batch

    config, rows, state = actor.config, actor.sample(BATCHES), _initial_state(actor)
    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    agent = TorchAgent(config, state.params, len(actor.memory.store.word_ids), device)
    batches = [torch_batch(actor.memory, actor.replay.table.take(own), device) for own in rows]

    def ours(config: Config, seeds: int) -> Callable[[], np.ndarray]:
        engine = make_engine(config, range(seeds), [state] * seeds)
        dispatches = rows[None] if kernel_for(config) == "padded" else rows[:, None]

        def run() -> np.ndarray:
            running = None
            metrics: list[np.ndarray] = []
            for own in dispatches:  # As in training, one update runs while the next is built.
                queued = engine.update([actor.memory] * seeds, [actor.replay] * seeds, np.stack([own] * seeds))
                metrics += [running()[0]] if running else []
                running = queued
            return np.concatenate([*metrics, queued()[0]])

        return run

    def theirs(threads: int) -> Callable[[], np.ndarray]:
        def run() -> np.ndarray:
            torch.set_num_threads(threads)
            return torch.stack([torch.stack(agent.update(batch)) for batch in batches]).cpu().numpy()

        return run

    threads = torch.get_num_threads()
    entries = {"jax": ours(config, 1)}
    if kernel_for(config) == "padded":
        entries |= {"jax_bfloat16": ours(replace(config, dtype="bfloat16"), 1), "jax_16_seeds": ours(config, 16)}
    with reuse_freed_memory():  # It helps both.
        expected = theirs(threads)()
        best_threads = min({1, threads}, key=lambda count: _seconds(theirs(count)))
        first = {name: run() for name, run in entries.items()}
        entries["torch"] = theirs(best_threads)
        seconds: dict[str, list[float]] = {name: [] for name in entries}
        for _ in range(ROUNDS):
            for name, run in entries.items():
                time.sleep(0.25)  # PyTorch's threads spin for a while after its turn.
                seconds[name].append(_seconds(run))
    torch.set_num_threads(threads)

    # The same losses and gradients over a whole series of updates show that the two do the same work.
    totals = np.c_[first["jax"][:, :-1].sum(axis=1), first["jax"][:, -1]]
    np.testing.assert_allclose(totals, expected, rtol=1e-3 if device == "cpu" else 1e-2)
    ms = {name: 1000 * statistics.median(own) / BATCHES for name, own in seconds.items()}
    result = {f"{name}_ms": value for name, value in ms.items()}
    result |= {"torch_threads": best_threads, "speedup": ms["torch"] / ms["jax"]}
    if "jax_16_seeds" in ms:
        result["speedup_a_seed_at_16_seeds"] = 16 * ms["torch"] / ms["jax_16_seeds"]
    return result | _describe(actor, rows.ravel())


def on_one_core(actor: Actor) -> dict[str, Any]:
    """Useful FLOP/s as a share of the best matrix-product rate, both in a process that is pinned to one core."""
    config, state, capacities = actor.config, _initial_state(actor), Capacities()
    drawn = [actor.replay.table.take(rows) for rows in actor.sample(BATCHES)]
    for _ in range(2):  # The first pass settles the capacities.
        batches = [pack_batch(actor.memory, own, decoding_terms(config.weights), capacities) for own in drawn]
    flops = statistics.mean(useful_flops(config, config.weights, state.params, batch) for batch in batches)
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            seconds, rate = pool.submit(_time_pinned, config, state, batches).result()
    finally:
        os.sched_setaffinity(0, cores)
    figures = {"ms": 1000 * seconds, "useful_gflop": flops / 1e9, "product_gflop_per_s": rate / 1e9}
    return figures | {"share": flops / seconds / rate}


def _time_pinned(config: Config, state: LearnerState, batches: list[Batch]) -> tuple[float, float]:
    """The best time of each, taken in turns, because other work on the machine only ever slows them."""
    state, update = jax.device_put(state), packed_programs()[1]

    def run() -> None:
        nonlocal state
        for batch in batches:
            state, _ = jax.block_until_ready(update(config, state, batch))

    host = np.random.default_rng(0).random((2048, 2048), np.float32)
    matrix, product = jax.device_put(host), jax.jit(jax.numpy.matmul)
    products = [lambda: host @ host, lambda: product(matrix, matrix).block_until_ready()]
    with reuse_freed_memory():
        times = np.array([[_seconds(own) for own in (run, *products)] for _ in range(12)])
    return times[:, 0].min() / len(batches), 2 * len(host) ** 3 / times[:, 1:].min()


def _seconds(function: Callable[[], Any]) -> float:
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def _initial_state(actor: Actor) -> LearnerState:
    capacity = learner.vocabulary_capacity(actor.config, len(actor.memory.store.word_ids))
    return learner.initial_state(actor.config, 0, capacity)


def _describe(actor: Actor, rows: np.ndarray) -> dict[str, Any]:
    drawn, memory = actor.replay.table.take(rows), actor.memory
    return {
        "replay_steps": actor.env_steps,
        "vocabulary": len(memory.store.word_ids),
        "words_a_state": memory.store.texts.lengths(drawn.state).sum(axis=1).mean(),
        "actions_a_state": memory.action_lists.lengths(drawn.next_actions).mean(),
    }
