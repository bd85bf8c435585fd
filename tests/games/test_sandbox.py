import random
import runpy
from pathlib import Path

import pytest

from abstract_play import TextGame
from abstract_play.games.catalogue import find_story
from abstract_play.games.machine import layout, native
from abstract_play.games.machine.emulator import HALTED_TEXT
from abstract_play.games.machine.game import Game
from abstract_play.games.machine.probes import ENDING, MARKS, OBJECTS
from abstract_play.games.machine.sandbox import Sandbox
from abstract_play.games.machine.story import Story

DIFFERENTIAL = Path(__file__).parents[2] / "experiments" / "benchmarks" / "differential.py"


# Versions 3, 4, 5 and 8; Infocom's compiler, Inform 5, 6 and 7, and a parser that throws.
@pytest.mark.parametrize("name", [None, "zork1", "trinity", "sherlock", "theatre", "anchor", "afflicted", "murdac"])
def test_interpreted_and_native_code_end_in_frotzs_state(suite, name):
    result = runpy.run_path(str(DIFFERENTIAL))["compare_with_frotz"](
        name and suite(name), steps=60, seed=0, least_heat=300 if name in (None, "anchor", "afflicted") else 100
    )
    assert result["different"] == [] and result["compared"] > 250 and result["native_share"] > 0.5


@pytest.mark.parametrize("name", [None, "zork1", "reverb", "library", "anchor"])
def test_a_sweep_sees_each_change_that_frotz_makes(suite, solution, name):
    game = Game(find_story(name and suite(name)))
    turn, effects = game.start(game.default_seed), []
    for command in game.bindings["walkthrough"].split("/")[:150] if name else solution:
        view, commands = game.view(turn), (command, "jump", "down", "east", "sing")
        for typed, row in zip(commands, game.sandbox.sweep(view.snapshot, commands), strict=True):
            effects.append(effect := game.effect(view, game.attempt(view, typed, on_frotz=True)))
            if row[ENDING] == layout.UNCHANGED:
                assert bool(row[OBJECTS] or row[MARKS]) == bool(effect), typed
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
    assert game.sandbox.play(game.first, "nose") == layout.HALTED
    game.prober.restore(game.first)
    game.prober.run("nose")
    assert game.prober.halted


def test_damaged_code_cannot_hang_or_crash_it_and_ends_alike_when_native(bundled_bytes):
    game, chance, endings = Game(find_story()), random.Random(0), set()
    start, story = game.prober.snapshot(), Story(bundled_bytes)
    for trial in range(150):
        data = bytearray(bundled_bytes)
        for at in chance.sample(range(int.from_bytes(data[4:6]), len(data)), chance.choice((10, 300))):
            data[at] = chance.randrange(256)
        story.data = bytes(data)
        sandbox = Sandbox(story, bytes(256))
        sandbox.go_native(game.objects, [story.globals + 20], [story.globals + 22])
        endings.add(ending := sandbox.play(start, "take all"))
        if trial % 5 == 0 or ending == layout.LOOPED:
            ram = sandbox.ram()
            sandbox.native.compile(max(1, int(sandbox.parts["heat"].max()) // 200))
            assert sandbox.play(start, "take all") == ending and (ending == layout.LOOPED or sandbox.ram() == ram)
    assert endings >= {layout.UNCHANGED, layout.GAVE_UP, layout.LOOPED}


def test_native_code_stands_aside_when_a_story_moves_its_properties(compile_story):
    story = compile_story(
        """
        Object Hall "Hall" with description "A hall.", has light;
        Object left with capacity 1; Object right with capacity 2;
        [ Initialise; location = Hall; ];
        """,
        grammar="""
        [ Table number; return 0-->5 + 124 + 14 * number; ];
        [ Size number found; @get_prop number capacity -> found; return found; ];
        [ GaugeSub; print Size(left); ];
        [ SwapSub; Table(left)-->0 = Table(right)-->0; GaugeSub(); ];
        Verb meta 'gauge' * -> Gauge; Verb meta 'swap' * -> Swap;
        """,
    )
    env = TextGame(story)
    env.reset()
    sandbox = env._game.sandbox
    sandbox.parts["heat"][:] = 0
    sandbox.play(env.get_state().view.snapshot, "gauge")
    sandbox.native.compile(1)
    assert [env.step(command)[0]["text"].strip("\n >") for command in ("gauge", "swap", "gauge")] == ["1", "2", "2"]


@pytest.mark.parametrize(
    ("read", "change"),
    [
        ("size", "size++"),
        ("cells-->1", "cells-->1 = cells-->1 + 1"),
        ("cells->3", "cells->3 = cells->3 + 1"),
        ("Box.capacity", "Box.capacity++"),
        ("(Box has open)", "give Box open"),
        ("(Box in Hall)", "move Box to Hall"),
        ("(child(Box) ~= 0)", "move Ball to Box"),
    ],
)
def test_a_call_is_played_back_until_what_it_reads_has_changed(compile_story, read, change):
    story = compile_story(
        """
        Global size; Global total; Array cells --> 4;
        Object Hall "Hall" with description "A hall.", has light;
        Object Box with capacity 0; Object Ball;
        [ Initialise; location = Hall; ];
        """,
        grammar=f"""
        [ Sum turn; total = 0; for (turn = 0: turn < 100: turn++) total = total + 1 + {read}; return 7; ];
        [ CountSub; total = 5; print Sum(), " ", total; ];
        [ GrowSub; {change}; ];
        Verb meta 'count' * -> Count; Verb meta 'grow' * -> Grow;
        """,
    )
    env = TextGame(story)
    env.reset()
    sandbox, start = env._game.sandbox, env.get_state().view.snapshot
    grown = env._game.interpreter.play(start, "grow").snapshot
    sandbox.parts["is_plain"][:] = sandbox.parts["misses"][:] = sandbox.parts["credits"][:] = 0
    before, replies = sandbox.parts["gains"].copy(), []
    for snapshot in [start] * 20 + [grown, grown, start]:
        replies.append(env._game.interpreter.ask(snapshot, "count").split()[:2])
    assert replies == [["7", "100"]] * 20 + [["7", "200"]] * 2 + [["7", "100"]]
    assert (sandbox.parts["gains"] - before).max() > 0


def test_native_code_is_kept_for_other_processes_and_ignored_if_damaged(tmp_path, monkeypatch):
    monkeypatch.setattr(native, "user_cache", lambda: tmp_path)

    def opened():
        env = TextGame()
        return env.reset()[1]["valid_actions"], env._game.sandbox

    offers, sandbox = opened()
    sandbox.native.compile(100)
    entries, (file,) = sandbox.parts["entries"] != 0, (tmp_path / "stories").iterdir()
    again, sandbox = opened()
    assert again == offers and entries.any() and ((sandbox.parts["entries"] != 0) == entries).all()
    file.write_bytes(file.read_bytes()[:-100] + bytes(100))
    again, sandbox = opened()
    assert again == offers and not sandbox.parts["entries"].any()
