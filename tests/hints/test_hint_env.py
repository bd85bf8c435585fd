import json
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

from abstract_play import UserError
from abstract_play.hints import Goal, HintTask, TaskPool, find_task
from abstract_play.hints.console import DOWN, LEFT, NOOP, UP
from abstract_play.hints.shrinking import shrink


def play(env, actions):
    for moves, action in enumerate(actions, 1):
        _, reward, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            return reward, terminated, truncated, moves
    return None


@pytest.mark.parametrize("goal", range(1, 16))
def test_every_stored_solution_reaches_its_goal(expected_tasks, goal):
    stored = expected_tasks[goal - 1]
    assert [find_task(goal, hint).hint.split() for hint in (1, 2, 3)] == [hint.split() for hint in stored["hints"]]
    env = HintTask(goal, frame_skip=(3, 3), noops=(9, 9), sticky=0)
    assert env.task.starts == (bytes.fromhex(stored["start_ram_hex"]),)
    for reading in ("released", "intended"):
        env.task, solution = find_task(goal, reading=reading), stored[f"solution_{reading}"]
        env.reset()
        assert play(env, solution) == (1, True, False, len(solution))
    if goal in (1, 3, 7):
        env.reset()
        assert play(env, stored["solution_released"]) is None  # It leaves the jewel.


def test_only_the_released_goal_4_can_be_reached_at_the_top_of_its_ladder(published):
    outcomes = []
    for reading in ("released", "intended"):
        env = HintTask(4, reading=reading, frame_skip=(1, 1), sticky=0)
        env.reset(seed=0)
        outcomes.append(play(env, [UP] * 20 + [DOWN] * 20))
    assert outcomes[0][0] == 1 and outcomes[1] is None


def test_it_is_a_gymnasium_environment(task_file):
    check_env(gymnasium.make("abstract_play/HintTask-v0", task=task_file).unwrapped)


def test_the_three_ways_to_end(task_file):
    env = HintTask(task_file, max_moves=60)
    for action, outcome in [(DOWN, (1, True, False)), (LEFT, (0, True, False)), (NOOP, (0, False, True, 60))]:
        env.reset(seed=0)
        assert play(env, [action] * 60)[: len(outcome)] == outcome
    for action, message in [(NOOP, "call reset"), (18, "from 0 to 17"), (1.5, "whole number")]:
        with pytest.raises(UserError, match=message):
            env.step(action)
        env.reset()


def test_frames_are_skipped_and_actions_stick(task_file):
    env, steps = HintTask(task_file), []
    env.reset(seed=0)
    for action in [2, 0] * 300:  # Up does nothing here.
        before = len(env.state_dict()["played"])
        env.step(action)
        steps.append([frame != action for frame in bytes.fromhex(env.state_dict()["played"][before:])])
    assert set(map(len, steps)) == {2, 3, 4}
    assert np.mean([step[0] for step in steps]) == pytest.approx(0.25, abs=0.05)


def test_a_goal_has_a_tolerance_and_flags():
    ram = np.zeros(128, np.uint8)
    ram[[3, 42, 43, 49]] = 4, 2, 250, 6
    goal = Goal(room=4, x=7, y=255, nonzero=49, zero=101)
    changes = [{}, {"x": 8}, {"y": 0}, {"room": 3}, {"nonzero": 50}, {"zero": 42}]
    assert [replace(goal, **change).is_reached(ram, room_before=4) for change in changes] == [True] + [False] * 5


def test_shrinking_averages_over_areas():
    screen = np.random.default_rng(0).integers(256, size=(210, 160), dtype=np.uint8)
    parts = screen.repeat(2, axis=0).repeat(21, axis=1).reshape(84, 5, 84, 40)
    np.testing.assert_array_equal(shrink(screen), np.floor(parts.mean(axis=(1, 3)) + 0.5))


def test_episodes_depend_on_no_worker_save_or_kill(task_file, monkeypatch):
    monkeypatch.setattr("abstract_play.hints.pool._MOST_CALLS", 16)
    actions = np.random.default_rng(0).integers(18, size=(80, 3))
    with TaskPool(task_file, num_envs=3, workers=0, max_moves=25) as pool:
        pool.reset(seed=5)
        steps = [pool.step(own) for own in actions[:40]]
        saved = json.loads(json.dumps(pool.state_dict()))
        steps += [pool.step(own) for own in actions[40:]]
    frames, *_, info = next(step for step in steps[40:] if "final_obs" in step[-1])
    ended = info["_final_obs"].argmax()
    assert info["moves"][ended] == 0 < info["final_info"]["moves"][ended]
    assert (frames[ended] != info["final_obs"][ended]).any()
    with gymnasium.make_vec("abstract_play/HintTask-v0", 3, task=task_file, workers=1, max_moves=25) as pool:
        np.testing.assert_array_equal(pool.load_state_dict(saved)[0], steps[39][0])
        for number, (own, wanted) in enumerate(zip(actions[40:], steps[40:], strict=True)):
            if number in (5, 30):  # Before and after the worker is saved anew.
                pool.workers.children[0].process.kill()
            assert data_equivalence(pool.step(own), wanted, exact=True)


def test_the_pool_imports_no_jax_and_its_workers_die_with_it(task_file):
    program = f"""
import os, sys
from abstract_play.hints import TaskPool
pool = TaskPool({str(task_file)!r}, num_envs=2, workers=1)
pool.reset()
print("jax" in sys.modules, pool.workers.children[0].process.pid, flush=True)
os.kill(os.getpid(), 9)
"""
    has_jax, worker = subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True).stdout.split()
    assert has_jax == "False"
    deadline = time.monotonic() + 20
    while Path(f"/proc/{worker}/cwd").exists():
        assert time.monotonic() < deadline
        time.sleep(0.05)
