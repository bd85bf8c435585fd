"""The archive, the world model, planning and rollouts, with no network."""

import json
from contextlib import closing, contextmanager

import numpy as np
import pytest

from abstract_play import Config, TextGame
from abstract_play.explore.archive import Archive
from abstract_play.explore.explorer import Explorer
from abstract_play.explore.feature_table import FeatureTable
from abstract_play.explore.features import Kind, carried, feature, is_seat, parts_of, rewards
from abstract_play.explore.lookahead import OneStepLookahead
from abstract_play.explore.planning import Planner
from abstract_play.explore.plans import Leg, Plan
from abstract_play.explore.preconditions import Preconditions
from abstract_play.explore.proposals import Proposer
from abstract_play.explore.replay_check import ReplayCheck
from abstract_play.explore.rollout_pool import RolloutPool
from abstract_play.explore.trajectories import Step, Trajectory, features_after
from abstract_play.explore.world_model import WorldModel
from abstract_play.games.catalogue import find_story
from abstract_play.games.episode import GameWithSearch
from abstract_play.games.machine.game import Game

KEY, LAMP, COIN = (feature(Kind.CARRIED, number) for number in (7, 8, 9))


@contextmanager
def exploring(story=None, workers=0, **settings):
    config = Config(story, "explore", **settings).resolved()
    with closing(RolloutPool(config, workers)) as pool:
        yield Explorer(config, pool)


def best_commands(story, steps=1500, **settings):
    with exploring(story, **settings) as explorer:
        while explorer.env_steps < steps:
            explorer.step(10**5)
    return [step.command for step in explorer.best.steps()[1:]], explorer.best.score


def step(command, room, *gained, score=0):
    return Step(command, room, score, False, gained, ())


def test_previews_show_rewards_endings_and_things_gained():
    rig = GameWithSearch(Game(find_story()), "fast")
    senses, names = OneStepLookahead(rig), rig.game.objects.short_names
    now = senses.return_to(1, ["north"], frozenset(), set())
    previews = {command: senses.preview(command) for command in senses.commands()}
    assert names[now.room] == "Beach" and names[previews["east"].room] == "Boathouse"
    assert [command for command, sight in previews.items() if sight.ends] == ["west"]
    assert previews["take lantern"].score == now.score + 5
    gained = previews["take lantern"].features - now.features
    assert [names[parts_of(packed)[1]] for packed in carried(gained)] == ["storm lantern"]
    assert Kind.VALUE not in {parts_of(packed)[0] for packed in gained}  # The score's variable is no feature.


def test_a_state_whose_inventory_never_ends_is_not_explored(compile_story):
    story = compile_story(
        """
        Object Hall "Hall" with description "A hall.", has light;
        Object -> "box" with name 'box', invent [; if (self in player) self.invent(); ];
        [ Initialise; location = Hall; ];
        """
    )
    senses = OneStepLookahead(GameWithSearch(Game(find_story(story)), "extended"))
    senses.return_to(1, [], frozenset(), set())
    assert "take box" in senses.commands()
    senses.play("take box")
    assert senses.commands() == ()


def test_a_higher_score_does_not_push_out_the_trajectory_that_kept_the_lamp():
    model, start = WorldModel(), Trajectory(1, step("", 5))
    archive, room = Archive(model, 100), feature(Kind.ROOM, 5)
    with_lamp, richer = start.then(step("a", 5, room, LAMP)), start.then(step("b", 5, room, score=10))
    slower = start.then(step("c", 5)).then(step("c", 5, room, LAMP))
    for trajectory in (with_lamp, richer, slower):
        model.admit(set(), trajectory.step)
        archive.visit(trajectory, np.array(model.table.columns_of(trajectory.step.gained)))
    random = np.random.default_rng(0)
    assert {archive.select(random).trajectory for _ in range(50)} == {with_lamp, richer}
    archive.forget(richer)
    assert {archive.select(random).trajectory for _ in range(50)} == {with_lamp}


def test_a_counter_cannot_flood_the_archive():
    model = WorldModel()
    worth = sum(model.admit(set(), step("wait", 5, feature(Kind.VALUE, 700, value))) for value in range(256))
    assert worth == pytest.approx(sum(1 / n for n in range(1, 25)))


def test_blame_falls_on_what_a_success_had_and_a_failure_lacked():
    preconditions, table, door = Preconditions(), FeatureTable(), feature(Kind.WAY, 1, 2)
    for thing in (KEY, LAMP, COIN):
        table.admit(thing, 1, [])
    preconditions.succeeded(door, frozenset([KEY, LAMP, COIN]))
    assert not preconditions.likely(door)
    assert preconditions.failed(door, frozenset([COIN]), table)
    assert preconditions.blame[door][KEY] == pytest.approx(0.11 / 0.23)  # The lamp has as much, and chance 0.01.
    preconditions.succeeded(door, frozenset([KEY]))
    assert preconditions.likely(door) == {KEY}
    assert preconditions.blame[door][LAMP] == pytest.approx(0.7 * 0.11 / 0.23)
    assert not preconditions.failed(door, frozenset([KEY]), table)


def test_a_reward_is_the_same_in_another_wording():
    with exploring() as explorer:
        found = []
        for script in (("north", "take lantern"), ("north", "take all")):
            found.append(rewards(features_after(played(explorer, *script).steps())))
    assert len(found[0]) == 1 and found[0] == found[1] == explorer.model.rewards.keys()


HOARD = """
    Object Hall "Hall" with description "A hall.", n_to Attic, has light;
    Object -> chest "chest" with name 'chest', has container open static,
        with after [; Receive: score = score + 2 + (noun == ruby); ];
    Object -> ruby "ruby" with name 'ruby';
    Object -> "pearl" with name 'pearl';
    Object Attic "Attic" with description "An attic.", s_to Hall, has light;
    Object -> "sofa" with name 'sofa', has enterable supporter static;
    [ Initialise; location = Hall; ];
"""


def played(explorer, *script):
    plan = Plan(0, 1, script=script, max_moves=len(script))
    return explorer.learn(None, plan, *explorer.pool.run(explorer.model, [plan]))


def test_a_command_with_all_earns_the_rewards_that_are_known_one_by_one(compile_story):
    with exploring(compile_story(HOARD)) as explorer:
        singly = played(explorer, "take all", "put ruby in chest", "put pearl in chest")
        at_once = played(explorer, "take all", "put all in chest")
    assert rewards(at_once.step.gained) == rewards(features_after(singly.steps()))
    assert sorted(size for size, _ in explorer.model.rewards.values()) == [2, 3]


def test_a_plan_with_all_earns_new_rewards_one_by_one(compile_story):
    with exploring(compile_story(HOARD)) as explorer:
        room = played(explorer).step.room
        plan = Plan(0, 1, script=("take all",), legs=(Leg(room, "put all in chest", room),), max_moves=9)
        (record,) = explorer.pool.run(explorer.model, [plan])
    assert sorted(size for size, _ in record.rewards.values()) == [2, 3]


def test_a_thing_that_a_reward_needs_is_fetched_from_where_it_was_left(compile_story):
    with exploring(compile_story(HOARD)) as explorer:
        found = played(explorer, "take ruby", "north", "south", "put ruby in chest")
        leg = Planner(explorer.model, {}, explorer.random).justified(found.steps(), rewards(found.step.gained))[-1]
        plan = Plan(0, 1, script=("take ruby", "north", "drop ruby", "south"), legs=(leg,), max_moves=20)
        (record,) = explorer.pool.run(explorer.model, [plan])
    assert [step.command for step in record.steps[5:]] == ["north", "take ruby", "south", "put ruby in chest"]


def test_a_seat_counts_in_full_however_many_things_have_lain_on_it(compile_story):
    with exploring(compile_story(HOARD)) as explorer:
        seated = played(explorer, "take all", "north", "put ruby on sofa", "put pearl on sofa", "sit on sofa")
    assert [explorer.model.table.weight(packed) for packed in seated.step.gained if is_seat(packed)] == [1]


def test_a_new_route_does_not_drop_what_a_spliced_reward_needs(compile_story):
    with exploring(compile_story(HOARD)) as explorer:
        best = played(explorer, "take all", "drop ruby", *["north", "south"] * 9, "put pearl in chest")
        source = played(explorer, "take ruby", "put ruby in chest")
    proposer = Proposer(explorer.model, explorer.archive, explorer.preconditions, explorer.random)
    for _ in range(20):
        start, legs, _ = proposer._route(best, rewards(best.step.gained), [(source, *rewards(source.step.gained))])
        commands = [move.command for move in (*start.steps(), *legs)]
        assert "put ruby in chest" in commands and "drop ruby" not in commands


def test_a_plan_keeps_what_its_goal_needs_and_takes_in_another_on_the_way():
    model, blame = WorldModel(), {feature(Kind.WAY, 2, 3): {KEY: 1.0}}
    steps = [step("", 1), step("take key", 1, KEY), step("jump", 1), step("east", 2), step("east", 3)]
    steps.append(step("take coin", 3, COIN))
    for last, new in zip([steps[0], *steps], steps, strict=False):
        model.learn(last, new, model.admit(set(), new))
    planner = Planner(model, blame, np.random.default_rng(0))
    legs = [leg for leg in planner.justified(steps, {COIN}) if leg.wanted]
    assert [leg.command for leg in legs] == ["take key", "take coin"]
    recipe = [legs[0], Leg(2, "take lamp", 2, frozenset([LAMP]), frozenset([LAMP]))]
    assert [leg.command for leg in planner.spliced(legs, steps[0], recipe)] == ["take key", "take lamp", "take coin"]


def test_a_leg_whose_wording_is_not_offered_is_played_in_another():
    with exploring() as explorer:
        found = played(explorer, "n", "get storm lantern")
        legs = tuple(Planner(explorer.model, {}, explorer.random).justified(found.steps(), set()))
        (record,) = explorer.pool.run(explorer.model, [Plan(0, 1, legs=legs, max_moves=9, is_strict=True)])
    assert [shown.choice for shown in record.demonstrations] == ["north", "take lantern"]


def test_a_reward_by_a_command_that_is_not_offered_is_dropped_and_not_played_again(compile_story):
    story = compile_story(
        """
        Object Hall "Hall" with description "A hall.", n_to Attic, has light;
        Object Attic "Attic" with description "An attic.", s_to Hall, initial [; if (~~score) score = 2; ], has light;
        [ Initialise; location = Hall; ];
        """,
        grammar="[ CheatSub; score = score + 5; ];  Verb meta 'cheat' * -> Cheat;",
    )
    with exploring(story) as explorer:
        cheated = played(explorer, "north", "cheat")
        assert explorer.best.score == 7
        (shown,), score = ReplayCheck(explorer, explorer.random, bool).run()
        assert ([move.choice for move in shown], score, explorer.best.score) == (["north"], 2, 2)
        legs = Planner(explorer.model, {}, explorer.random).justified(cheated.steps(), rewards(cheated.step.gained))
        saved = json.dumps(explorer.state_dict()["model"]["doubtful"])
        explorer.load_state_dict(explorer.state_dict() | {"model": {"doubtful": json.loads(saved)}})
        (record,) = explorer.pool.run(explorer.model, [Plan(0, 1, legs=tuple(legs), max_moves=9)])
    assert "cheat" not in [step.command for step in record.steps]


RAILWAY = """
    Class Station with description "A station.", has light;
    Station Depot "Depot";
    Station Halt "Halt" with n_to Field;
    Station Field "Field" with s_to Halt;
    Object car "car" Depot with name 'car', has enterable container open static;
    Object button "button" car with name 'button', has static with before [;
        Push: if (player notin car) "Too far.";
            if (car in Depot) move car to Halt; else move car to Depot; PlayerTo(car); rtrue; ];
    Object hat "hat" with name 'hat';
    [ Initialise; location = Depot; move hat to player; ];
"""


def test_a_lead_is_played_even_if_it_loses_a_thing(compile_story):
    with exploring(compile_story(RAILWAY)) as explorer:
        room = explorer.pool.run(explorer.model, [Plan(0, 1)])[0].steps[0].room
        (record,) = explorer.pool.run(explorer.model, [Plan(0, 1, legs=(Leg(room, "drop hat", room),), max_moves=9)])
    assert record.steps[-1].command == "drop hat"


def test_a_way_by_rail_is_walked_with_getting_in_and_out(compile_story):
    with exploring(compile_story(RAILWAY)) as explorer:
        while explorer.env_steps < 1500:
            explorer.step(10**5)
        rooms = {title: room for room, title in explorer.model.titles.items()}
        legs = tuple(Leg(rooms[title], None, rooms[title]) for title in ("Field", "Depot"))
        (record,) = explorer.pool.run(explorer.model, [Plan(0, 1, legs=legs, max_moves=12)])
    assert [step.room for step in record.steps].count(rooms["Field"]) == 1 and record.steps[-1].room == rooms["Depot"]


def test_waiting_that_a_timer_needs_is_kept(compile_story):
    story = compile_story(
        """
        Object Stop "Stop" with description "A stop.", n_to [; if (turns < 4) "No bus yet."; score = 10; return Bus; ],
            has light;
        Object Bus "Bus" with description "A bus.", has light;
        [ Initialise; location = Stop; ];
        """
    )
    (commands, score), env = best_commands(story, 400), TextGame(story)
    assert score == 10
    env.reset()
    assert sum(env.step(command)[1] for command in commands[1:]) == 0


@pytest.mark.parametrize("protocol", [None, "paper"])
def test_a_door_is_closed_again_where_a_machine_needs_that(compile_story, protocol):
    story = compile_story(
        """
        Object Mill "Mill" with description "A mill.", s_to Yard, has light;
        Object -> stove "stove" with name 'stove', has container openable static;
        Object -> lever "lever" with name 'lever', has static
            with before [; Pull: if (coal notin stove || stove has open) "Nothing."; score = 10; deadflag = 2; ];
        Object Yard "Yard" with description "A yard.", n_to Mill, has light;
        Object -> coal "lump" with name 'lump';
        Object -> "hat" with name 'hat';
        [ Initialise; location = Mill; ];
        """
    )
    commands, score = best_commands(story, 4000 if protocol else 1500, protocol=protocol)
    assert score == 10 and "close stove" in commands


def test_without_restore_every_replayed_step_counts():
    with exploring(restore=False, max_moves=50) as explorer:
        moves = sum(episode["moves"] for _ in range(8) for episode in explorer.step(1000))
    assert explorer.env_steps == moves and explorer.steps["returning"] > 0
    with exploring(max_moves=50) as explorer:
        moves = sum(episode["moves"] for _ in range(8) for episode in explorer.step(1000))
    assert explorer.env_steps < moves


@pytest.mark.parametrize("protocol", [None, "paper"])
def test_workers_kills_and_checkpoints_change_no_episode(protocol):
    with exploring(protocol=protocol) as explorer:
        expected = [explorer.step(10**5) for _ in range(8)]
    with exploring(workers=2, protocol=protocol) as explorer:
        episodes = [explorer.step(10**5) for _ in range(2)]
        explorer.pool.workers.children[0].process.kill()
        episodes += [explorer.step(10**5) for _ in range(2)]
        assert explorer.pool.faults["replaced_workers"] == 1
        stops = iter([False] * 3)
        assert explorer.step(10**5, lambda: next(stops, True)) == []
        saved = json.dumps(
            explorer.state_dict(), default=lambda array: {"array": array.tolist(), "of": array.dtype.name}
        )
    with exploring(protocol=protocol) as explorer:
        explorer.load_state_dict(
            json.loads(saved, object_hook=lambda part: np.array(part["array"], part["of"]) if "of" in part else part)
        )
        assert episodes + [explorer.step(10**5) for _ in range(4)] == expected
