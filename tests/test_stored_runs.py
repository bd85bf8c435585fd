"""Tiny runs in formats 1 to 4, which every later version must open. Never write them again."""

import shutil
from pathlib import Path

import pytest

from abstract_play import Config, evaluate, hints, report, train
from abstract_play.games.settings import stories_of
from abstract_play.hints.pictures import record_episode
from abstract_play.runs.folder import RunFolder


@pytest.fixture
def stored(tmp_path):
    return lambda name: RunFolder(shutil.copytree(Path(__file__).with_name("stored_runs") / name, tmp_path / "run"))


def check_resumes(folder, resume):
    steps, episodes = folder.summary()["env_steps"], folder.records("episodes.jsonl")
    assert report(folder.path).count("\n| ") == 3
    assert (
        resume(folder.description()["settings"] | {"out": folder.path, "steps": steps + 64})["env_steps"] >= steps + 64
    )
    assert episodes and folder.records("episodes.jsonl")[: len(episodes)] == episodes


@pytest.mark.parametrize("name", ["paper", "explore", "paper-2", "explore-2", "explore-3", "explore-paper-3"])
def test_a_text_run_plays_and_resumes(stored, name):
    folder = stored(name)
    assert evaluate(folder.path, episodes=1)["mean"] == folder.summary()["score_greedy"]
    check_resumes(folder, lambda settings: train(Config(**settings | {"game": stories_of(folder)[0].path})))


def test_an_explorer_of_format_2_finds_its_trajectories_again_without_a_step(stored):
    folder = stored("explore-2")
    before = folder.summary()
    settings = folder.description()["settings"] | {"game": stories_of(folder)[0].path, "out": folder.path}
    train(Config(**settings | {"steps": 1000}))
    first = folder.records("episodes.jsonl")[before["episodes"]]
    assert (first["score"], first["env_steps"]) == (before["score_max"], before["env_steps"])


@pytest.mark.parametrize("name", ["hints", "hints-2", "hints-3", "hints-4"])
def test_a_hint_run_plays_and_resumes(stored, name, tmp_path, atari):
    folder = stored(name)
    assert record_episode(folder.path, tmp_path / "episode.gif")["moves"] > 0
    check_resumes(folder, lambda settings: hints.train(hints.Config(**settings | {"task": folder.path / "task.toml"})))


@pytest.mark.parametrize(("name", "figure"), [("hints-3", "potential"), ("hints-4", "related")])
def test_a_hint_run_keeps_its_shaping_under_the_command_that_began_it(stored, name, figure, atari):
    folder = stored(name)
    given = folder.description()["variant"]
    assert ("recipe=released" in report(folder.path)) == (figure == "potential")
    hints.train(hints.Config(**given, task=folder.path / "task.toml", steps=192, workers=0, out=folder.path))
    assert figure in folder.records("metrics.jsonl")[-1]
