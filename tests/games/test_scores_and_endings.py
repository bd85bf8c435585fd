"""Scores and endings are the game's own, also where Jericho's bindings are wrong."""

import re

import pytest

from abstract_play import TextGame
from abstract_play.games.catalogue import SUITE

HALL = 'Object Hall "Hall" with description "A hall.", has light; [ Initialise; location = Hall; ];'


def along_walkthrough(path, steps=None):
    env = TextGame(path, None, max_moves=None)
    env.reset()
    return env, [env.step(command) for command in env._game.bindings["walkthrough"].split("/")[:steps]]


@pytest.mark.parametrize("name", [name for name in SUITE if name != "lgop"])
def test_each_walkthrough_wins_with_the_scores_that_the_game_states(suite, name):
    env = TextGame(suite(name), None, max_moves=None)
    total = env.reset()[1]["score"]
    for number, command in enumerate(env._game.bindings["walkthrough"].split("/")):
        observation, reward, terminated, truncated, info = env.step(command)
        total += reward
        assert not (truncated or re.search(r"Moves: ?\d", observation["look"]))
        if number % 20 == 10 and not terminated:
            state = env.get_state()
            if stated := re.search(r"(?:scored|score is|rating of) -?(\d+)", env.step("score")[0]["text"]):
                assert abs(info["score"]) == int(stated[1])
            env.set_state(state)
    assert terminated and info["won"] and not info["lost"]
    assert 0 < total == info["score"] <= (env.max_score or total)


def test_murdacs_score_is_computed(suite):
    _, steps = along_walkthrough(suite("murdac"), 301)
    assert steps[-1][4]["score"] == 234


def test_plundereds_other_endings_terminate(suite):
    env, _ = along_walkthrough(suite("plundered"), 30)
    assert any(env.step("wait")[2] for _ in range(27)) and env.get_state().terminated and not env.get_state().won


def test_afflicted_has_no_maximum(suite):
    env, steps = along_walkthrough(suite("afflicted"))
    assert (env.max_score, steps[-1][4]["score"]) == (None, 75)


def test_an_ending_in_a_storys_own_words_is_found_and_talk_of_quitting_is_not_one(compile_story):
    story = compile_story(
        HALL,
        grammar="""
        [ HelpSub; "Would you like to RESTART, RESTORE or QUIT? Just type so."; ];  Verb 'help' * -> Help;
        [ LoseSub; print "*** You lost! ***^";
            for (::) { print "QUIT? "; KeyboardPrimitive(buffer, parse); if (parse-->1 == 'restart') @restart; } ];
        Verb 'lose' * -> Lose;
        """,
    )
    env = TextGame(story)
    env.reset()
    assert not env.step("help")[2]
    *_, terminated, _, info = env.step("lose")
    assert terminated and info["lost"] and not info["won"]


@pytest.mark.parametrize(
    "statement",
    ['"You have ", points, " out of 9 experience points."', '"You have scored ", 2 * points - points, " out of 9."'],
)
def test_a_score_is_found_however_it_is_kept(compile_story, statement):
    kept = "Global points;" if "experience" in statement else "Array held --> 1;"
    variable = "points" if "experience" in statement else "(held-->0)"
    statement = re.sub(r"points(?![.\w])", variable, statement)
    story = compile_story(
        HALL,
        constants=f"Replace ScoreSub; {kept}",
        grammar=f"[ ScoreSub; {statement}; ]; [ WinSub; {variable} = {variable} + 3; ]; Verb 'win' * -> Win;",
    )
    env = TextGame(story, None)
    env.reset()
    assert [env.step(command)[1] for command in ("win", "wait", "win")] == [3, 0, 3] and env.max_score == 9
