"""The host loop: play a rollout, shape it, update, and now and then save."""

from collections.abc import Callable, Sequence

import jax
import numpy as np

from abstract_play.hints.agents import Agents
from abstract_play.hints.learner import Rollout
from abstract_play.hints.pool import TaskPool
from abstract_play.hints.run import Run
from abstract_play.runs.progress import Report
from abstract_play.runs.scores import latest_mean


def train_runs(runs: Sequence[Run], should_stop: Callable[[], bool], report: Report) -> None:
    """Trains runs that have the same `Ppo`, step limit, budget and step, until the budget or until told to stop."""
    config, steps, tasks = runs[0].config, runs[0].plan.steps, [run.plan.task for run in runs]
    for run in runs:
        run.start_clock()
    with TaskPool([*tasks], num_envs=config.num_envs, workers=config.workers, max_moves=config.max_moves) as pool:
        agents = Agents(config.ppo, [run.first_state for run in runs], [run.random for run in runs])
        if saved := [run.saved["acting"] for run in runs if run.saved]:
            agents.see(*pool.load_state_dict([env for own in saved for env in own["envs"]]))
            agents.memory, agents.firsts = (np.stack([own[name] for own in saved]) for name in ("memory", "firsts"))
            agents.capacities.update(saved[0]["capacities"])  # The same programs give the same rounding.
        else:
            agents.see(*pool.reset(seed=[seed for run in runs for seed in run.env_seeds()]))

        while runs[0].env_steps < steps and not should_stop():
            _round(runs, agents, pool)
            if runs[0].is_due_to_save:
                _save(runs, agents, pool)
            rate = latest_mean(run.scores for run in runs)
            report(runs[0].env_steps, 100 * rate if rate is not None and tasks[0].goal else None)
        _save(runs, agents, pool)
    for run in runs:
        run.conclude(jax.devices()[0].device_kind)


def _round(runs: Sequence[Run], agents: Agents, pool: TaskPool) -> None:
    frames, rollout, terminated, starts = agents.play(pool)
    rewards = [
        run.note_rollout(Rollout(*(column[index] for column in rollout)), terminated[index], starts[index])
        for index, run in enumerate(runs)
    ]
    for run, metrics in zip(runs, agents.learn(frames, rollout._replace(rewards=np.stack(rewards))), strict=True):
        run.note_update(metrics)


def _save(runs: Sequence[Run], agents: Agents, pool: TaskPool) -> None:
    envs, memory, size = pool.state_dict(), np.array(agents.memory), agents.ppo.num_envs
    for index, (run, state) in enumerate(zip(runs, agents.states(), strict=True)):
        acting = {"envs": envs[index * size : (index + 1) * size], "capacities": dict(agents.capacities)}
        run.save(learner=state._asdict(), acting=acting | {"memory": memory[index], "firsts": agents.firsts[index]})
