import json
import multiprocessing
import platform
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import pytest

from abstract_play import GamePool, TextGame, UserError
from abstract_play.support import workers


def rollout(pool, infos, steps):
    """Plays at random, but as a function of what is shown. Returns all that was seen, and the last infos."""
    seen = []
    for step in range(steps):
        situations = zip(infos["valid_actions"], infos["game_seed"], infos["moves"], strict=True)
        commands = [random.Random(f"{seed} {moves}").choice(valid) for valid, seed, moves in situations]
        *outcome, infos = pool.step(commands)
        seen.append(repr((step, outcome, infos)))
    return seen, infos


def make_pool(workers):
    return GamePool(num_envs=3, max_moves=9, game_seed="random", workers=workers)


@pytest.fixture(scope="module")
def expected():
    with make_pool(0) as pool:
        first, infos = rollout(pool, pool.reset(seed=1)[1], 14)
        return first, rollout(pool, infos, 14)[0]


def test_episodes_survive_a_kill_and_a_move_to_another_pool(expected):
    with make_pool(2) as pool, make_pool(1) as other:
        first, infos = rollout(pool, pool.reset(seed=1)[1], 14)
        stored = json.loads(json.dumps(pool.state_dict()))
        pool.jobs.workers.children[1].process.kill()
        assert (first, rollout(pool, infos, 14)[0]) == expected
        assert pool.faults["replaced_workers"] == 1
        assert rollout(other, other.load_state_dict(stored)[1], 14)[0] == expected[1]


def test_an_ending_resets_in_the_same_step():
    pool = gymnasium.make_vec("abstract_play/TextGame-v0", num_envs=2, max_moves=4, workers=0)
    assert isinstance(pool, GamePool)
    start, _ = pool.reset()
    for commands in zip(["north", "north", "west", "down"], ["north", "take lantern", "wait", "wait"], strict=True):
        observations, _, terminated, truncated, infos = pool.step(commands)
    assert observations == start and observations in pool.observation_space
    assert (list(terminated), list(truncated)) == ([True, False], [False, True])
    assert "You have died" in infos["final_obs"][0]["text"]
    assert (list(infos["final_info"]["score"]), list(infos["score"])) == ([0, 5], [0, 0])
    assert "switch lantern" in infos["final_info"]["valid_actions"][1]


def test_states_pass_between_a_pool_and_a_game(solution):
    env = TextGame()
    env.reset()
    for command in solution[:-2]:
        env.step(command)
    with GamePool(num_envs=2, workers=1) as pool, GamePool(num_envs=2, workers=0) as other:
        pool.reset()
        assert list(pool.set_states([None, env.get_state()])[1]["score"]) == [0, 65]
        pool.step(["north", solution[-2]])
        assert "Beach" in env.set_state(pool.get_states()[0])[0]["look"]
        other.load_state_dict(json.loads(json.dumps(pool.state_dict())))
        assert list(other.step(["take lantern", solution[-1]])[1]) == [5, 20]


@pytest.mark.parametrize(("command", "replaced"), [("spin", 0), ("divide", 0), ("crash", 2)])
def test_a_fault_costs_only_its_episode_and_is_counted(faulty_story, command, replaced):
    if command == "crash" and platform.machine() != "x86_64":
        pytest.skip("only x86 traps a division by zero")
    with GamePool(faulty_story, num_envs=2, workers=1) as pool:
        pool.reset()
        pool.step(["take coin", "take coin"])
        observations, _, terminated, truncated, infos = pool.step([command, "north"])
        assert (list(terminated), list(truncated)) == ([False, False], [True, False])
        assert infos["final_info"]["halted"][0] and list(infos["moves"]) == [0, 2]
        assert "coin" in observations["inventory"][1]
        assert (pool.faults["halted_episodes"], pool.faults["replaced_workers"]) == (1, replaced)
        assert pool.faults["halted_probes"] > 0


def test_a_worker_that_hangs_is_replaced(monkeypatch):
    with GamePool(num_envs=1, workers=1) as pool:
        pool.reset()
        stuck = pool.jobs.workers.children[0]
        stuck.process.send_signal(signal.SIGSTOP)
        poll = stuck.connection.poll
        monkeypatch.setattr(stuck.connection, "poll", lambda deadline: poll(deadline / workers.DEADLINE_SECONDS / 10))
        assert "Beach" in pool.step(["north"])[0]["text"][0]
        assert stuck.process.poll() is not None


def test_after_an_interrupt_only_a_reset_goes_on(monkeypatch):
    def interrupt(seconds):
        raise KeyboardInterrupt

    with GamePool(num_envs=1, workers=1) as pool:
        start = pool.reset()[0]
        monkeypatch.setattr(pool.jobs.workers.children[0], "reply", interrupt)
        with pytest.raises(KeyboardInterrupt):
            pool.step(["north"])
        monkeypatch.undo()
        with pytest.raises(UserError, match="reset"):
            pool.step(["north"])
        assert pool.reset()[0] == start


def test_a_refused_step_changes_nothing():
    pool = GamePool(num_envs=2, workers=0)
    pool.reset()
    for commands in (["north"], "no", ["north", None]):
        with pytest.raises(UserError):
            pool.step(commands)
    assert list(pool.step(["north\n", "a\\b \u2603" * 99])[4]["moves"]) == [1, 1]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_it_works_inside_a_daemon_process():
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    context.Process(
        target=lambda: theirs.send(GamePool(num_envs=1).reset()[1]["valid_actions"][0]), daemon=True
    ).start()
    assert ours.poll(60) and ours.recv() == ("north", "south")


def test_no_worker_outlives_a_killed_parent():
    program = """
import os
from abstract_play import GamePool
pool = GamePool(num_envs=1)
pool.reset()
print(pool.jobs.workers.children[0].process.pid, flush=True)
os.kill(os.getpid(), 9)
"""
    status = Path(f"/proc/{int(subprocess.run([sys.executable, '-c', program], stdout=subprocess.PIPE).stdout)}/status")
    deadline = time.monotonic() + 30
    while status.exists() and "zombie" not in status.read_text():
        assert time.monotonic() < deadline
        time.sleep(0.05)
