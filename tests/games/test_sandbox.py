import random

import pytest

from abstract_play import TextGame
from abstract_play.games.catalogue import find_story
from abstract_play.games.machine import zmachine
from abstract_play.games.machine.emulator import HALTED_TEXT
from abstract_play.games.machine.game import Game
from abstract_play.games.machine.grammar import is_typable
from abstract_play.games.machine.sandbox import Sandbox
from abstract_play.games.machine.story import Story


# Versions 3, 4, 5 and 8; Infocom's compiler, Inform 5, 6 and 7, and a parser that throws.
@pytest.mark.parametrize("name", [None, "zork1", "trinity", "sherlock", "theatre", "anchor", "afflicted", "murdac"])
def test_it_ends_in_frotzs_state(suite, solution, name):
    game, chance = Game(find_story(name and suite(name))), random.Random(0)
    frotz, words = game.prober, [word for word in game.story.words if is_typable(word)]
    route = game.bindings["walkthrough"].split("/")[:60] if name else solution
    frotz.start(game.default_seed)
    compared = 0
    for command in route:
        start = frotz.snapshot()
        for typed in (", ".join(chance.choices(words, k=2)), " ".join(chance.choices(words, k=3)), command):
            finished = game.sandbox.play(start, typed) in (zmachine.AT_PROMPT, zmachine.UNCHANGED)
            if finished or typed is command:
                frotz.restore(start)
                frotz.run(typed)
            if finished:
                compared += 1
                ours, theirs = game.sandbox.snapshot(b""), frotz.snapshot()
                assert (ours.ram, *ours[2:7]) == (theirs.ram, *theirs[2:7]), typed
                assert ours.stack[2 * ours.sp :] == theirs.stack[2 * ours.sp :]
                assert (ours.random[0] - theirs.random[0]) % 2**32 == 0 and ours.random[1:] == theirs.random[1:]
    assert compared > 2.7 * len(route)


@pytest.mark.parametrize("name", [None, "zork1", "reverb", "library", "anchor"])
def test_screening_hides_no_effect(suite, solution, name):
    game = Game(find_story(name and suite(name)))
    turn, effects = game.start(game.default_seed), []
    for command in game.bindings["walkthrough"].split("/")[:150] if name else solution:
        view = game.view(turn)
        for typed in (command, "jump", "down", "east", "sing"):
            effects.append(game.effect(view, game.attempt(view, typed, on_frotz=True)))
            assert game.effect(view, game.attempt(view, typed, screen=True)) == effects[-1], typed
        turn = game.play(turn, command, game.default_seed)
    assert None in effects and any(effect and effect.reward for effect in effects)


def test_it_reads_the_reply():
    game = Game(find_story())
    game.sandbox.play(game.prober.snapshot(), "JUMP.score")
    assert game.sandbox.reply().split()[:-1] == game.prober.run("JUMP.score").encode().split()[1:]  # the prompts


@pytest.mark.parametrize("command", ["divide", "babble"])
def test_what_would_kill_frotz_only_ends_the_episode(faulty_story, command):
    env = TextGame(faulty_story)
    env.reset()
    *_, terminated, truncated, info = env.step(command)
    assert (terminated, truncated, info["halted"]) == (False, True, True)
    assert "north" in env.reset()[1]["valid_actions"]


def test_a_fatal_look_does_not_end_the_episode(suite):
    env = TextGame(suite("hollywood"), None, max_moves=None)
    env.reset()
    steps = [env.step(command) for command in env._game.bindings["walkthrough"].split("/")]
    assert HALTED_TEXT in [step[0]["look"] for step in steps]
    assert steps[-1][4]["score"] == env.max_score


def test_it_halts_on_a_bad_object_number_as_frotz_does(compile_story):
    story = compile_story(
        'Object Hall "Hall" with description "A hall.", has light; [ Initialise; location = Hall; ];',
        grammar="[ PrySub bad; bad = 2001; @get_parent bad -> bad; ]; Verb meta 'nose' * -> Pry;",
    )
    game = Game(find_story(story))
    assert game.sandbox.play(game.first, "nose") == zmachine.HALTED
    game.prober.restore(game.first)
    game.prober.run("nose")
    assert game.prober.halted


def test_damaged_code_cannot_hang_or_crash_it(bundled_bytes):
    start, chance, endings = Game(find_story()).prober.snapshot(), random.Random(0), set()
    story = Story(bundled_bytes)
    for _ in range(150):
        data = bytearray(bundled_bytes)
        for at in chance.sample(range(int.from_bytes(data[4:6]), len(data)), chance.choice((10, 300))):
            data[at] = chance.randrange(256)
        story.data = bytes(data)
        endings.add(Sandbox(story, bytes(256)).play(start, "take all"))
    assert endings >= {zmachine.UNCHANGED, zmachine.GAVE_UP, zmachine.LOOPED}
