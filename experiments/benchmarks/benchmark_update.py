"""Times the update with every loss: against PyTorch, and against one core's matrix-product rate."""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from abstract_play.config import Config
from abstract_play.dqn.actor import Actor
from abstract_play.dqn.batches import Batch, make_batch
from abstract_play.dqn.learner import make_learner, packed_programs
from abstract_play.dqn.update import Model, initial_state
from abstract_play.nn.capacity import Capacities
from abstract_play.nn.cpu import use_threads
from abstract_play.nn.kernel_choice import choose_kernel
from abstract_play.nn.optimiser import LearnerState
from abstract_play.profiling import useful_flops
from abstract_play.runs.allocator import reuse_freed_memory
from abstract_play.skills.agent import SkillAgent

BATCHES, ROUNDS = 6, 5


def against_pytorch(actor: Actor, kernel: str = "auto") -> dict[str, Any]:
    """Both start from the same weights and take turns on the same batches. Only our time includes building them."""
    import torch
    from torch_agent import TorchAgent, torch_batch

    torch.set_flush_denormal(True)  # As XLA does. Long texts give tiny gradients, which are slow on some processors.
    (config, _, state), rows, kernel = _start(actor), actor.sample(BATCHES), choose_kernel(kernel)
    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    agent = TorchAgent(config, state.params, len(actor.memory.store.word_ids), device)
    batches = [torch_batch(actor.memory, actor.replay.table.take(drawn), device) for drawn in rows]

    def ours(config: Config, seeds: int, threads: int | None = None) -> Callable[[], np.ndarray]:
        learner = make_learner(kernel, SkillAgent.model_for(config), range(seeds), [state] * seeds)

        def run() -> np.ndarray:
            if kernel == "packed":
                use_threads(threads)
            running = None
            metrics: list[np.ndarray] = []
            for drawn in rows[:, None]:  # As in training, one update runs while the next is built.
                queued = learner.update([actor.memory] * seeds, [actor.replay.table] * seeds, np.stack([drawn] * seeds))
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
    if kernel == "packed":
        entries["jax_one_thread"] = ours(config, 1, threads=1)
    elif jax.default_backend() != "cpu":
        entries["jax_16_seeds"] = ours(config, 16)
    with reuse_freed_memory():  # It helps both.
        expected = theirs(threads)()
        best_threads = min({1, threads}, key=lambda count: _seconds(theirs(count)))
        with ThreadPoolExecutor(1 if kernel == "packed" else None) as pool:  # On a GPU they compile side by side.
            first = dict(zip(entries, pool.map(lambda run: run(), entries.values()), strict=True))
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
    ms = {name: 1000 * statistics.median(times) / BATCHES for name, times in seconds.items()}
    result = {f"{name}_ms": value for name, value in ms.items()}
    result |= {"torch_threads": best_threads, "speedup": ms["torch"] / ms["jax"]}
    if "jax_16_seeds" in ms:
        result["speedup_a_seed_at_16_seeds"] = 16 * ms["torch"] / ms["jax_16_seeds"]
    return result | _describe(actor, rows.ravel())


def on_one_core(actor: Actor) -> dict[str, Any]:
    """Useful FLOP/s as a share of the best matrix-product rate, both in a process that is pinned to one core."""
    (_, model, state), capacities = _start(actor), Capacities()
    drawn = [actor.replay.table.take(rows) for rows in actor.sample(BATCHES)]
    for _ in range(2):  # The first pass settles the capacities.
        batches = [make_batch("packed", actor.memory, rows, model.layout, capacities) for rows in drawn]
    flops = statistics.mean(useful_flops(model, state.params, batch) for batch in batches)
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            seconds, rate = pool.submit(_time_pinned, model, state, batches).result()
    finally:
        os.sched_setaffinity(0, cores)
    figures = {"ms": 1000 * seconds, "useful_gflop": flops / 1e9, "product_gflop_per_s": rate / 1e9}
    return figures | {"share": flops / seconds / rate}


def _time_pinned(model: Model, state: LearnerState, batches: list[Batch]) -> tuple[float, float]:
    """The best time of each, taken in turns, because other work on the machine only ever slows them."""
    state, update = jax.device_put(state), packed_programs()[1]

    def run() -> None:
        nonlocal state
        for batch in batches:
            state, _ = jax.block_until_ready(update(model, state, batch))

    host = np.random.default_rng(0).random((2048, 2048), np.float32)
    matrix, product = jax.device_put(host), jax.jit(jax.numpy.matmul)
    products = [lambda: host @ host, lambda: product(matrix, matrix).block_until_ready()]
    with reuse_freed_memory():
        times = np.array([[_seconds(timed) for timed in (run, *products)] for _ in range(12)])
    return times[:, 0].min() / len(batches), 2 * len(host) ** 3 / times[:, 1:].min()


def _seconds(function: Callable[[], Any]) -> float:
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def _start(actor: Actor) -> tuple[Config, Model, LearnerState]:
    assert isinstance(actor.config, Config)
    model = SkillAgent.model_for(actor.config)
    return actor.config, model, initial_state(model, 0, len(actor.memory.store.word_ids))


def _describe(actor: Actor, rows: np.ndarray) -> dict[str, Any]:
    drawn, memory = actor.replay.table.take(rows), actor.memory
    return {
        "replay_steps": actor.env_steps,
        "vocabulary": len(memory.store.word_ids),
        "words_a_state": memory.store.texts.lengths(drawn.state).sum(axis=1).mean(),
        "actions_a_state": memory.action_lists.lengths(drawn.next_actions).mean(),
    }
