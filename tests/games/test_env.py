import os
import pickle
import random
import subprocess
import sys
import warnings

import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env
from jericho import FrotzEnv

from abstract_play import TextGame, UserError
from abstract_play.games.state import GameState

ZORK_LOOP = "n/e/open window/w/take sack/open sack/take garlic/take lunch/e/n/n/u/take egg/take nest/put sack in nest"


def play(env, commands):
    env.reset()
    return [env.step(command) for command in commands][-1]


def run_python(program, **environment):
    run = subprocess.run([sys.executable, "-c", program], env=os.environ | environment, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    return run.stdout


def test_the_bundled_game_is_won_with_offered_commands(solution):
    env, rewards = TextGame(), []
    _, info = env.reset()
    for command in solution:
        assert command in info["valid_actions"]
        _, reward, terminated, truncated, info = env.step(command)
        rewards += [reward] * (reward != 0)
    assert rewards == [5, 5, 10, 5, 10, 10, 15, 5, 15, 20]
    assert (terminated, truncated, info["score"], info["valid_actions"], env.max_score) == (True, False, 100, (), 100)


def test_death_terminates_and_the_move_limit_truncates():
    fall = ["north", "north", "west", "down"]
    assert play(TextGame(max_moves=4), fall)[2:4] == (True, False)
    _, _, terminated, truncated, info = play(TextGame(max_moves=3), fall[:3])
    assert (terminated, truncated) == (False, True)
    assert "down" in info["valid_actions"]


@pytest.mark.parametrize(("name", "steps"), [("zork1", 600), ("pentari", 200), ("zork3", 300), ("detective", 200)])
def test_episodes_equal_plain_jericho(suite, name, steps):
    env, chance = TextGame(suite(name), max_moves=60, game_seed="random"), random.Random(0)
    env.reset(seed=0)
    over = True
    for _ in range(steps):
        if over:
            observation, info = env.reset()
            with warnings.catch_warnings(action="ignore"):
                plain = FrotzEnv(str(env.story.path), info["game_seed"])
            assert observation["text"] == plain.reset()[0]
        command = chance.choice(info["valid_actions"])
        observation, reward, terminated, truncated, info = env.step(command)
        text, their_reward, done, _ = plain.step(command)
        assert observation["text"] == text or (terminated and observation["text"].startswith(text.rstrip()))
        assert (reward, terminated) == (their_reward, done)
        state, over = plain.get_state(), terminated or truncated
        for key in () if over else ("look", "inventory"):
            assert observation[key] == plain.step(key)[0]
            plain.set_state(state)


def test_states_move_between_environments(solution):
    first, second = TextGame(), TextGame()
    shown = play(first, solution[:5])
    for state in (pickle.loads(pickle.dumps(first.get_state())), GameState.from_json(first.get_state().to_json())):
        assert state == first.get_state()
        observation, info = second.set_state(state)
        assert (observation, info["score"], info["moves"]) == (shown[0], 20, 5)
    assert [first.step(command)[:4] for command in solution[5:]] == [
        second.step(command)[:4] for command in solution[5:]
    ]


def test_a_state_of_another_story_is_refused(faulty_story):
    env = TextGame()
    env.reset()
    with pytest.raises(UserError, match="not a state of test"):
        TextGame(faulty_story).set_state(env.get_state())


def test_it_is_a_registered_gymnasium_environment():
    env = gymnasium.make("abstract_play.games:abstract_play/TextGame-v0", max_moves=7)
    check_env(env.unwrapped, skip_render_check=True)
    assert play(env, ["wait"] * 7)[3]


def test_episodes_do_not_depend_on_the_hash_seed_and_jax_stays_out():
    program = """
import random, sys
from abstract_play import GamePool, TextGame
for actions in ("fast", "extended"):
    env, chance = TextGame(actions=actions, max_moves=20), random.Random(0)
    _, info = env.reset()
    for _ in range(80):
        _, _, terminated, truncated, info = env.step(chance.choice(info["valid_actions"]))
        print(info)
        _, info = env.reset() if terminated or truncated else (None, info)
assert "jax" not in sys.modules and "spacy" not in sys.modules
"""
    assert run_python(program, PYTHONHASHSEED="1") == run_python(program, PYTHONHASHSEED="2")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"game_seed": 0}, "game_seed"),
        ({"game_seed": 2**32 - 1}, "game_seed"),
        ({"game_seed": -1}, "game_seed"),
        ({"game_seed": "7"}, "game_seed"),
        ({"max_moves": 0}, "max_moves"),
        ({"actions": "all"}, "actions is one of"),
        ({"actions": "jericho"}, "no templates for lighthouse"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(UserError, match=message):
        TextGame(**settings)


@pytest.mark.parametrize(
    ("typed", "played"),
    [
        *(
            (typed, "north")
            for typed in ("north\n", "  north ", "\n north\r\nsouth", "n\xf6rth", "north \U0001f9ed", "nor\0th")
        ),
        ("say \u201chi\u201d to Zoe\u0308\u2019s half\u2011wit\u2026", 'say "hi" to Zoe\'s half-wit...'),
        ("look\\q\tnow", "look q now"),
        ("x" * 10**6, "x" * 197),
        (" ", " "),
        ("\u5317", ""),
    ],
)
def test_what_a_model_types_is_played(typed, played):
    env = TextGame(actions=None, render_mode="ansi")
    expected = play(env, [played])
    assert play(env, [typed]) == expected and f"> {played}\n" in env.render()
    assert (played == "north") == (expected[4]["room"] == "Beach")


def test_a_command_that_is_no_text_is_refused():
    env = TextGame()
    env.reset()
    with pytest.raises(UserError, match="A command is a string"):
        env.step(3)
    assert env.step("north")[4]["moves"] == 1


@pytest.mark.parametrize("name", [None, "zork1"])
def test_no_command_writes_a_file_or_prints(suite, name, tmp_path):
    program = f"""
import os
from abstract_play import TextGame
env = TextGame({name and suite(name)!r})
os.chdir({str(tmp_path)!r})
env.reset()
for command in ("save", "restore", "script", "look", "unscript", "quit"):
    assert not any(env.step(command)[2:4])
assert env.step("yes")[2]
"""
    assert run_python(program) == ""
    assert not list(tmp_path.iterdir())


def test_a_loop_costs_one_probe_or_one_episode(faulty_story):
    env = TextGame(faulty_story)
    _, info = env.reset()
    assert {"north", "take coin", "take top"} <= set(info["valid_actions"])
    assert "push top" not in info["valid_actions"]
    _, reward, terminated, truncated, info = env.step("spin")
    assert (reward, terminated, truncated, info["halted"]) == (0, False, True, True)
    with pytest.raises(UserError, match="episode is over"):
        env.step("north")
    assert "Attic" in play(env, ["north"])[0]["text"]


def test_the_watchdog_survives_a_fork(faulty_story):
    program = f"""
import os, warnings
from abstract_play import TextGame
warnings.simplefilter("ignore")
env = TextGame({str(faulty_story)!r})
env.reset()
if os.fork() == 0:
    os._exit(int(env.step("spin")[4]["halted"]))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert run_python(program) == "1\n"


@pytest.mark.parametrize(
    ("name", "commands"),
    [("zork1", f"{ZORK_LOOP}/put all in sack"), ("detective", "showverb eight"), ("balances", "take her")],
)
def test_commands_that_break_jericho_truncate(suite, name, commands):
    _, _, terminated, truncated, info = play(TextGame(suite(name)), commands.split("/"))
    assert (terminated, truncated, info["halted"]) == (False, True, True)
    assert info["valid_actions"]


def test_undo_fails_without_a_crash(suite):
    env = TextGame(suite("sherlock"))
    assert not any(play(env, ["undo"])[2:4])
