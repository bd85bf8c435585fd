"""ExtLang end to end, beside plain PyTorch. Needs the `experiments` extra."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import hints_torch
import jax
import numpy as np
import torch
import tyro
from benchmark import hardware
from flax.traverse_util import flatten_dict

from abstract_play.hints.pool import TaskPool
from abstract_play.hints.ppo import update as learner
from abstract_play.hints.ppo.learner import PpoLearner
from abstract_play.hints.ppo.settings import Ppo
from abstract_play.hints.reward_model import model as reward
from abstract_play.hints.tasks import find_task
from abstract_play.nn.optimiser import unstacked
from abstract_play.runs.allocator import reuse_freed_memory
from abstract_play.runs.compile_cache import compile_cache
from abstract_play.runs.folder import RunFolder
from abstract_play.support.downloads import user_cache
from abstract_play.support.workers import limit_cores, usable_cores

_LEAST_STEPS = 20 * Ppo.num_envs * Ppo.rollout_steps  # The first ten updates are not part of the steady speed.


def timed(command: list[Any], **environment: str) -> tuple[float, str]:
    started = time.monotonic()
    done = subprocess.run(
        [sys.executable, *map(str, command)],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return time.monotonic() - started, done.stdout


def disagreement(ppo: Ppo, task: int, arrays: dict[str, Any]) -> float:
    """How far apart the two programs' weights are after the same update, over how far the update moves them."""
    agents = PpoLearner(ppo, [learner.initial_state(ppo, 0)], [np.random.default_rng(0)])
    with TaskPool(task, num_envs=ppo.num_envs, workers=0) as pool:
        agents.see(*pool.reset(seed=0))
        frames, rollout, _, _ = agents.play(pool)
    rollout = rollout._replace(
        rewards=np.random.default_rng(0).normal(0, 0.1, rollout.rewards.shape).astype(np.float32)
    )
    agents.randoms, random = [np.random.default_rng(1)], np.random.default_rng(1)
    agents.learn(frames, rollout)
    ours = hints_torch.policy_with(
        flatten_dict({"policy": unstacked(agents.state, 0).params}, sep="/"), ppo.memory_size
    )

    first, theirs = (hints_torch.policy_with(arrays, ppo.memory_size) for _ in range(2))
    order = random.permuted(np.tile(np.arange(ppo.minibatches), (ppo.epochs, 1)), axis=1).ravel()
    seen, columns = torch.tensor(np.concatenate(frames[0], axis=1)), [torch.tensor(column[0]) for column in rollout]
    hints_torch.update(ppo, theirs, hints_torch.optimiser_for(theirs, ppo), seen, columns, order)
    before, mine, other = (
        torch.cat([w.detach().flatten() for w in policy.parameters()]) for policy in (first, ours, theirs)
    )
    return float((mine - other).norm() / (other - before).norm())


def steady(*folders: str) -> float:
    """The steps a second of each of these runs after its first ten updates, added up."""
    logs = [RunFolder(folder).records("metrics.jsonl") for folder in folders]
    return sum((log[-1]["env_steps"] - log[0]["env_steps"]) / (log[-1]["seconds"] - log[0]["seconds"]) for log in logs)


def main(task: int = 4, steps: int = 51_200, memory_size: int = Ppo.memory_size, out: Path | None = None) -> None:
    """Measures steps a second from each program's launch to its exit. Only the first of our runs compiles.

    Args:
        task: a goal from 1 to 15.
        steps: agent steps for each program.
        memory_size: the size of the policy's GRU.
        out: a JSON Lines file to which the result is added.
    """
    if steps < _LEAST_STEPS or jax.default_backend() != "cpu":
        raise SystemExit(
            f"This needs at least {_LEAST_STEPS} steps, and JAX_PLATFORMS=cpu: the baseline runs on the CPU."
        )
    ppo = Ppo(memory_size=memory_size)
    with compile_cache(), reuse_freed_memory():
        model = reward.reward_model()
        weights = {"policy": learner.initial_state(ppo, 0).params, "judge": model.weights["judge"]}
        arrays: Any = flatten_dict(weights, sep="/") | {"hint": reward.encode_hints(model, [find_task(task).hint])}
        apart = disagreement(ppo, task, arrays)
    with TemporaryDirectory() as scratch:
        np.savez(f"{scratch}/arrays.npz", **arrays)
        Path(scratch, "abstract-play").mkdir()
        Path(scratch, "abstract-play/hints").symlink_to(user_cache() / "hints")  # A cache with R, but no programs.
        command = ["-m", "abstract_play", "hints", "train", "--method", "extlang", "--task", task, "--steps", steps]
        command += ["--memory-size", memory_size, "--out"]
        caches = {"XDG_CACHE_HOME": scratch, "NUMBA_CACHE_DIR": f"{scratch}/numba"}
        cold, _ = timed([*command, f"{scratch}/cold"], **caches)
        theirs, printed = timed(
            [hints_torch.__file__, f"{scratch}/arrays.npz", task, steps, memory_size, usable_cores()]
        )
        warm, _ = timed([*command, f"{scratch}/warm"], **caches)
        timed([*command, f"{scratch}/two", "--seeds", 2], **caches)
        timed([*command, f"{scratch}/one_core"], **caches, **limit_cores(1))
        speeds = {name: steady(f"{scratch}/{name}") for name in ("cold", "warm", "one_core")}
        side_by_side = steady(f"{scratch}/two/seed-0", f"{scratch}/two/seed-1")
        successes = RunFolder(f"{scratch}/cold").records("metrics.jsonl")[-1]["successes"]
    baseline = json.loads(printed)
    figures = {
        "first_run": steps / cold,
        "later_run": steps / warm,
        "steady": (speeds["cold"] + speeds["warm"]) / 2,
        "steady_on_one_core": speeds["one_core"],
        "steady_of_two_runs": side_by_side,
        "torch_run": steps / theirs,
        "torch_steady": baseline["steady"],
        "successes": successes,
        "torch_successes": baseline["successes"],
        "disagreement_after_an_update": apart,
    }
    figures |= {f"{name}_ratio": figures[name] / figures["torch_run"] for name in ("first_run", "later_run")}
    figures["steady_ratio"] = figures["steady"] / figures["torch_steady"]
    result = {"task": task, "steps": steps, "memory_size": memory_size}
    line = json.dumps(
        result | {name: float(f"{value:.4g}") for name, value in figures.items()} | {"machine": hardware()}
    )
    print(line)
    if out:
        with out.open("a") as file:
            print(line, file=file)


if __name__ == "__main__":
    tyro.cli(main)
