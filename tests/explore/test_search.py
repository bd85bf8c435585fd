"""The archive, previews and shortening, with no network."""

import numpy as np
import pytest

from abstract_play import Config
from abstract_play.explore.archive import Archive
from abstract_play.explore.explorer import Explorer
from abstract_play.explore.routes import Route
from abstract_play.explore.scouts import Scouts
from abstract_play.explore.shortening import Replayer
from abstract_play.games.catalogue import find_story
from abstract_play.games.episode import Episode, Rig
from abstract_play.games.foresight import Kind, parts_of, trait
from abstract_play.games.game import Game


def explorer_of(pool, **settings):
    explorer = Explorer(Config(preset="explore", **settings).resolved(), pool)
    explorer.reset()
    return explorer


def shortened(story, commands, restore=True):
    replayer = Replayer(Game(find_story(story)), restore)
    stops = replayer.trail(Route(1, tuple(commands)))
    stops = replayer.shorten(stops, lambda stop, score=stops[-1].score: stop.score >= score, allowance=10**5)
    return [stop.command for stop in stops[1:]], replayer.steps


def test_previews_show_rewards_endings_and_things_gained():
    rig = Rig(find_story(), "fast")
    episode = Episode(rig, None)
    episode.start(1)
    episode.advance("north")
    commands = episode.observe()[1]["valid_actions"]
    sight = rig.foresight.see(episode.state.view, commands)
    previews, names = dict(zip(commands, sight.previews, strict=True)), rig.game.objects.short_names
    assert names[sight.room] == "Beach" and names[previews["east"].room] == "Boathouse"
    assert [command for command, own in previews.items() if own.ends] == ["west"]
    assert previews["take lantern"].reward == 5
    gained = map(parts_of, previews["take lantern"].gained)
    assert [names[subject] for kind, subject, _ in gained if kind == Kind.CARRIED] == ["storm lantern"]


def test_a_higher_score_does_not_push_out_the_route_that_kept_the_lamp():
    archive, lamp = Archive(), trait(Kind.CARRIED, 9)
    with_lamp, richer, slower = Route(1, ("a",) * 3), Route(1, ("b",), score=10), Route(1, ("c",) * 4)
    kept = [
        archive.visit(route, 5, archive.situation(5, traits), [])
        for route, traits in [(with_lamp, [lamp]), (richer, []), (slower, [lamp])]
    ]
    assert kept == [True, True, False]
    random = np.random.default_rng(0)
    assert {archive.pick(random)[0] for _ in range(50)} == {with_lamp, richer}
    archive.forget(lambda route: route is richer)
    assert {archive.pick(random)[0] for _ in range(50)} == {with_lamp}


def test_a_counter_cannot_flood_the_archive():
    archive = Archive()
    indices = archive.indices(trait(Kind.VALUE, 700, value) for value in range(256))
    assert archive.weights[indices].sum() == pytest.approx(sum(1 / n for n in range(1, 25)))


def test_loops_and_idle_commands_are_cut_and_cost_more_without_restore(solution):
    padded = ["wait", "north", "south", *solution[:6], "north", "south", "jump", *solution[6:]]
    (restored, few), (replayed, many) = (shortened(None, padded, restore) for restore in (True, False))
    assert len(restored) == len(replayed) == len(solution)
    assert many > few


def test_waiting_that_a_timer_needs_is_kept(compile_story):
    story = compile_story(
        """
        Object Stop "Stop" with description "A stop.", n_to [; if (turns < 4) "No bus yet."; score = 10; return Bus; ],
            has light;
        Object Bus "Bus" with description "A bus.", has light;
        [ Initialise; location = Stop; ];
        """
    )
    commands, _ = shortened(story, ["wait"] * 9 + ["north"])
    episode = Episode(Rig(find_story(story), "fast"), None)
    for waits, score in [(len(commands) - 1, 10), (len(commands) - 2, 0)]:
        episode.start(1)
        assert sum(map(episode.advance, ["wait"] * waits + ["north"])) == score


def test_without_restore_every_replayed_step_counts():
    with Scouts(None, 4, "fast", 50, workers=0) as pool:
        explorer, jobs, run = explorer_of(pool, restore=False, num_envs=4, max_moves=50), [], pool.run
        pool.run = lambda own: jobs.extend(own) or run(own)
        for _ in range(150):
            explorer.step(room_for=1000)
    assert not any(job.state for job in jobs)
    assert explorer.steps["returning"] == sum(len(job.history) for job in jobs) > 0
    assert explorer.steps["exploring"] == sum(job.command is not None for job in jobs)


def test_a_killed_worker_changes_nothing():
    def episodes(kill_at):
        with Scouts(None, 4, "fast", 50, workers=1) as pool:
            explorer, ended = explorer_of(pool, num_envs=4, max_moves=50), []
            for number in range(80):
                if number in kill_at:
                    pool._workers[0].process.kill()
                ended += explorer.step(room_for=1000)
            assert pool.faults["replaced_workers"] == len(kill_at)
            return ended

    assert episodes(kill_at=(0, 30)) == episodes(kill_at=()) != []
