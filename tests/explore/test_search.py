"""The archive, previews and shortening, with no network."""

from contextlib import closing

import numpy as np
import pytest

from abstract_play import Config
from abstract_play.explore.archive import Archive
from abstract_play.explore.explorer import Explorer
from abstract_play.explore.shortening import Replayer
from abstract_play.explore.trajectories import Trajectory
from abstract_play.games.catalogue import find_story
from abstract_play.games.episode import Episode, GameWithSearch
from abstract_play.games.job_pool import JobPool
from abstract_play.games.lookahead import Kind, feature, parts_of
from abstract_play.games.machine.game import Game


def explorer_of(pool, **settings):
    return Explorer(Config(preset="explore", **settings).resolved(), pool)


def shortened(story, commands, restore=True):
    replayer = Replayer(Game(find_story(story)), restore)
    waypoints = replayer.trail(Trajectory(1, tuple(commands)))
    waypoints = replayer.shorten(
        waypoints, lambda waypoint, score=waypoints[-1].score: waypoint.score >= score, allowance=10**5
    )
    return [waypoint.command for waypoint in waypoints[1:]], replayer.steps


def test_previews_show_rewards_endings_and_things_gained():
    rig = GameWithSearch(Game(find_story()), "fast")
    episode = Episode(rig, None)
    episode.start(1)
    episode.advance("north")
    commands = episode.observe()[1]["valid_actions"]
    outlook = rig.lookahead.outlook(episode.state.view, commands)
    previews, names = dict(zip(commands, outlook.previews, strict=True)), rig.game.objects.short_names
    assert names[outlook.room] == "Beach" and names[previews["east"].room] == "Boathouse"
    assert [command for command, own in previews.items() if own.ends] == ["west"]
    assert previews["take lantern"].reward == 5
    gained = map(parts_of, previews["take lantern"].gained)
    assert [names[subject] for kind, subject, _ in gained if kind == Kind.CARRIED] == ["storm lantern"]


def test_a_higher_score_does_not_push_out_the_trajectory_that_kept_the_lamp():
    archive, lamp = Archive(), feature(Kind.CARRIED, 9)
    with_lamp, richer, slower = Trajectory(1, ("a",) * 3), Trajectory(1, ("b",), score=10), Trajectory(1, ("c",) * 4)
    kept = [
        archive.visit(trajectory, 5, archive.situation(5, features), [])
        for trajectory, features in [(with_lamp, [lamp]), (richer, []), (slower, [lamp])]
    ]
    assert kept == [True, True, False]
    random = np.random.default_rng(0)
    assert {archive.pick(random)[0] for _ in range(50)} == {with_lamp, richer}
    archive.forget(lambda trajectory: trajectory is richer)
    assert {archive.pick(random)[0] for _ in range(50)} == {with_lamp}


def test_a_counter_cannot_flood_the_archive():
    archive = Archive()
    indices = archive.indices(feature(Kind.VALUE, 700, value) for value in range(256))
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
    episode = Episode(GameWithSearch(Game(find_story(story)), "fast"), None)
    for waits, score in [(len(commands) - 1, 10), (len(commands) - 2, 0)]:
        episode.start(1)
        assert sum(map(episode.advance, ["wait"] * waits + ["north"])) == score


def test_without_restore_every_replayed_step_counts():
    with closing(JobPool(None, 4, "fast", 50, workers=0)) as pool:
        explorer, jobs, run = explorer_of(pool, restore=False, num_envs=4, max_moves=50), [], pool.run
        pool.run = lambda own: jobs.extend(own) or run(own)
        for _ in range(150):
            explorer.step(room_for=1000)
    assert not any(job.state for job in jobs)
    assert explorer.steps["returning"] == sum(len(job.history) for job in jobs) > 0
    assert explorer.steps["exploring"] == sum(job.command is not None for job in jobs)


def test_a_killed_worker_changes_nothing():
    def episodes(kill_at):
        with closing(JobPool(None, 4, "fast", 50, workers=1)) as pool:
            explorer, ended = explorer_of(pool, num_envs=4, max_moves=50), []
            for number in range(80):
                if number in kill_at:
                    pool.workers.children[0].process.kill()
                ended += explorer.step(room_for=1000)
            assert pool.faults["replaced_workers"] == len(kill_at)
            return ended

    assert episodes(kill_at=(0, 30)) == episodes(kill_at=()) != []
