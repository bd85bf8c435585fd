"""What users of Gymnasium, planners and language-model agents expect of an environment."""

import copy
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import pytest

from abstract_play import GamePool, GameState, TextGame, UserError

ID = "abstract_play.games:abstract_play/TextGame-v0"
COPIERS = [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))]


def after(commands, **settings):
    env = TextGame(**settings)
    steps = [env.reset(), *map(env.step, commands)]
    return env, steps[-1][-1]


def wander(env, steps=60):
    chance, seen = random.Random(0), []
    for _ in range(steps):
        seen.append(env.step(chance.choice(env.valid_actions())))
        seen += [env.reset()] if any(seen[-1][2:4]) else []
    return seen


def test_without_an_action_set_nothing_is_searched_until_asked():
    env, info = after(["north"], actions=None)
    assert "valid_actions" not in info and env._game.probes == 0
    assert env.valid_actions() == after(["north"])[1]["valid_actions"]
    assert "wait" in env.valid_actions("extended") and "wait" not in env.valid_actions()
    with pytest.raises(UserError, match="actions is one of"):
        env.valid_actions("all")


def test_a_state_keeps_the_commands_that_were_found_for_it():
    (env, info), other = after(["north"]), TextGame()
    assert other.set_state(GameState.from_json(env.get_state().to_json()))[1] == info and other._game.probes == 0
    assert "wait" in TextGame(actions="extended").set_state(env.get_state())[1]["valid_actions"]


def test_the_key_is_equal_for_the_same_world():
    def key(*commands):
        return after(["north", *commands], actions=None)[0].get_state().key

    assert len({key("south", "north"), key("wait", "south", "inventory", "north"), key("south", "north", "look")}) == 1
    assert len({key(), key("take lantern"), key("switch lantern"), key("south"), key("west")}) == 5


def test_a_state_of_version_0_1_still_opens():
    env, info = after(["north", "take lantern"])
    old = GameState.from_json(GameState(*env.get_state()[:6]).to_json().rsplit(", false, {", 1)[0] + "]")
    assert env.set_state(old)[1] == info and env.get_state().key == after(["north", "take lantern"])[0].get_state().key


@pytest.mark.parametrize("duplicate", COPIERS)
def test_a_copy_goes_on_as_the_original_would_and_leaves_it_alone(duplicate):
    env = gymnasium.make(ID, game_seed="random", max_moves=15, render_mode="ansi")
    env.reset(seed=3)
    wander(env.unwrapped, 20)
    twin = duplicate(env)
    assert twin.render() == env.render() and wander(twin.unwrapped) == wander(env.unwrapped)
    assert duplicate(TextGame()).reset() == TextGame().reset()


def test_copies_can_play_in_threads():
    env, _ = after([])
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(wander, [copy.deepcopy(env) for _ in range(4)]))
    assert results == [wander(env)] * 4


@pytest.mark.parametrize("duplicate", COPIERS)
def test_a_pool_can_be_copied(duplicate):
    pool = GamePool(num_envs=2, workers=0)
    pool.reset()
    pool.step(["north", "wait"])
    assert repr(duplicate(pool).step(["take lantern", "north"])) == repr(pool.step(["take lantern", "north"]))


def test_ansi_is_the_episodes_transcript():
    env, _ = after(["north", "take lantern"], render_mode="ansi")
    assert "THE DARK LIGHTHOUSE" in env.render() and "> take lantern\nTaken." in env.render()
    env.reset()
    assert ">" not in env.render()
    pool = gymnasium.make_vec(ID, 2, render_mode="ansi", workers=0)
    pool.reset()
    pool.step(["north", "wait"])
    assert ["> north\nBeach" in text for text in pool.render()] == [True, False]
    with pytest.raises(UserError, match="render_mode"):
        TextGame(render_mode="rgb_array")


def test_info_tells_the_outcome_and_the_room(solution):
    def told(commands):
        return [after(commands, actions=None)[1][key] for key in ("won", "lost", "room")]

    assert told(["north"]) == [False, False, "Beach"]
    assert told(["north", "west"])[:2] == [False, True] and told(solution)[:2] == [True, False]


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("copies", [True, False])
def test_gymnasiums_own_workers_return_the_texts(copies):
    def texts(mode, **options):
        pool = gymnasium.make_vec(ID, 2, vectorization_mode=mode, vector_kwargs=options)
        seen = [tuple(pool.reset(seed=0)[0]["text"]), tuple(pool.step(("north", "inventory"))[0]["text"])]
        pool.close()
        return seen

    assert texts("async", copy=copies) == texts("sync") and "Beach" in texts("sync")[1][0]


def test_a_pool_resets_some_environments_with_seeds_of_their_own():
    pool = GamePool(num_envs=3, workers=0)
    assert list(pool.reset(options={"game_seed": [4, 5, 6]})[1]["game_seed"]) == [4, 5, 6]
    pool.step(["north"] * 3)
    _, info = pool.reset(options={"reset_mask": np.array([False, True, False]), "game_seed": 9})
    assert (list(info["room"]), list(info["game_seed"])) == (["Beach", "Jetty", "Beach"], [4, 9, 6])
    assert list(pool.step(["take lantern"] * 3)[1]) == [5, 0, 5]
    for options in ({"reset_mask": [True]}, {"reset_mask": [0, 1, 2]}, {"game_seed": [1, 2]}, {"game_seed": -3}):
        with pytest.raises(UserError):
            pool.reset(options=options)


def test_a_pool_plays_several_games_with_or_without_a_score(compile_story):
    story = compile_story(
        'Object Hall "Hall" with description "A hall.", has light; [ Initialise; location = Hall; ];',
        constants="Constant NO_SCORE;",
    )
    with pytest.raises(UserError, match="states no score"):
        GamePool([None, story], workers=0)
    with GamePool([None, story], 3, workers=2, require_score=False) as pool:
        pool.reset()
        pool.jobs.workers.children[1].process.kill()
        info = pool.step(["north"] * 3)[4]
        assert (list(info["game"]), list(info["score"])) == (["lighthouse", "test", "lighthouse"], [0, None, 0])
        assert list(info["room"]) == ["Beach", "Hall", "Beach"] and pool.max_scores[::2] == [100, 100]
        with copy.deepcopy(pool) as twin:
            assert list(twin.step(["take lantern"] * 3)[1]) == [5, 0, 5]
        with pytest.raises(UserError, match="unfinished states"):
            pool.set_states([*pool.get_states()[1:], None])
