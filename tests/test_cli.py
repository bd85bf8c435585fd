import inspect
import io
import json
import re
import shutil
import subprocess
import sys
from dataclasses import fields
from importlib.metadata import version
from typing import Any

import pytest

from abstract_play import Config, cli, hints
from abstract_play.cli import main
from abstract_play.games.catalogue import SUITE, find_story
from abstract_play.hints.commands import COMMANDS
from abstract_play.hints.config import Training
from abstract_play.runs.folder import RunFolder

QUICK = "--preset drrn --num-envs 4 --max-moves 12 --hidden-size 16 --embedding-size 16 --batch-size 16 --log-every 5"
FLAGS = QUICK.split()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli") / "run"
    main(["train", *FLAGS, "--steps", "400", "--out", str(folder)])
    return folder


def test_help_does_not_import_jax():
    script = """
import sys
from abstract_play.cli import main
try:
    main(["train", "--help"])
finally:
    assert "jax" not in sys.modules
"""
    assert "Gamma." in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout


def help_of(words, capsys):
    with pytest.raises(SystemExit):
        main([*words.split(), "--help"])
    return re.sub(r"\x1b\[[\d;]*m", "", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("words", "settings"),
    [
        *(cli.COMMANDS | {"train": Config}).items(),
        *((f"hints {name}", kind) for name, kind in (COMMANDS | {"train": hints.Config, "ssi": Training}).items()),
    ],
)
def test_help_names_and_explains_every_flag(words, settings, capsys):
    shown = re.sub(r"\W", "", help_of(words, capsys))
    source = "".join(map(inspect.getsource, settings.__mro__[:-1]))
    for field in fields(settings):
        explanation = re.search(rf'(?m)^    {field.name}: .*\n    """([^"]+)', source)[1]
        assert re.sub(r"\W", "", explanation)[: 14 if field.type is Any else None] in shown


def test_the_flags_of_train_come_in_groups_and_have_the_names_of_their_settings(capsys):
    sections = re.split(r"(?m)^\W{1,3}\w+ options\b", help_of("train", capsys))
    groups = [re.findall(r"(?m)^\W{1,2}--(\w[\w-]+)", section) for section in sections]
    names = {flag.replace("-", "_") for group in groups for flag in group}
    assert names == {field.name for field in fields(Config)} - {"game"}
    assert max(map(len, groups)) < 20


@pytest.mark.parametrize("arguments", ["--steps many", "--preset best", "--learning-rat 1"])
def test_a_flag_that_cannot_be_parsed_is_named(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["train", *arguments.split()])
    out, error = capsys.readouterr()
    assert not out and arguments.split()[0] in error and error.count("\n") < 20


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train zrok1", "Did you mean 'zork1'"),
        ("train damaged.z5", "damaged.z5"),
        ("train --steps -5", "steps must be above 0"),
        ("train --out .", "already holds something else"),
        ("train --out damaged.z5", "is a file"),
        ("train --out damaged.z5/run", "damaged.z5"),
        ("train --num-envs 1000000000", "between 1 and 4096"),
        ("train --extra-losses nowhere.py:loss 1", "names no file"),
        ("train --temperature 0.5", "temperature has no effect with acting=epsilon"),
        ("evaluate .", "not a run folder"),
        ("play --agent nowhere", "not a run folder"),
        ("games zrok1", "Did you mean 'zork1'"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "damaged.z5").write_bytes(find_story().path.read_bytes()[:5000])
    with pytest.raises(SystemExit) as stopped:
        main(arguments.split())
    out, error = capsys.readouterr()
    assert stopped.value.code and not out
    assert message in error and error.count("\n") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["damaged.z5"]


@pytest.mark.parametrize(
    ("stored", "message"), [("{", "damaged"), ("{}", "does not describe"), ('{"format_version": 99}', "later version")]
)
def test_an_unreadable_run_is_refused(stored, message, tmp_path, capsys):
    (tmp_path / "config.json").write_text(stored)
    with pytest.raises(SystemExit):
        main(["train", "--out", str(tmp_path)])
    assert message in capsys.readouterr().err
    assert (tmp_path / "config.json").read_text() == stored


def test_evaluate_prints_only_json(trained, capsys):
    main(["evaluate", str(trained), "--episodes", "2", "--game-seed", "7", "--json"])
    result = json.loads(capsys.readouterr().out)
    assert [episode["game_seed"] for episode in result["episodes"]] == [7, 7]
    assert result["mean"] == sum(episode["score"] for episode in result["episodes"]) / 2


def test_evaluate_names_the_emulator_seed(trained, capsys):
    for seed, shown in [("7", "emulator seed 7)"), ("random", "random emulator seeds)")]:
        main(["evaluate", str(trained), "--episodes", "1", "--game-seed", seed])
        assert shown in capsys.readouterr().out


def test_evaluate_takes_a_folder_of_seeds(trained, tmp_path, capsys):
    for seed in (2, 10):
        shutil.copytree(trained, tmp_path / f"seed-{seed}")
    (tmp_path / "seed-3").mkdir()
    shutil.copy(trained / "config.json", tmp_path / "seed-3")
    shutil.copytree(trained / "story", tmp_path / "seed-3" / "story")
    main(["evaluate", str(tmp_path), "--episodes", "1", "--transcript", str(tmp_path / "play.txt")])
    second, third, tenth = capsys.readouterr().out.splitlines()
    score = f"mean greedy score {RunFolder(trained).summary()['score_greedy']:.1f}"
    assert f"seed-2, lighthouse: {score}" in second and f"seed-10, lighthouse: {score}" in tenth
    assert "seed-3 has no checkpoint" in third and (tmp_path / "play.txt").read_text().count("episode 1") == 2


def test_the_version_is_the_installed_one(capsys):
    main(["--version"])
    assert capsys.readouterr().out == f"abstract-play {version('abstract-play')}\n"


def test_play_ranks_commands_and_survives_a_refused_one(trained, capsys, monkeypatch):
    main(["evaluate", str(trained), "--episodes", "1", "--json"])
    best = json.loads(capsys.readouterr().out)["episodes"][0]["commands"][0]
    monkeypatch.setattr(sys, "stdin", io.StringIO("back\\slash\n\nscore\n"))
    main(["play", "--agent", str(trained)])
    shown = capsys.readouterr().out
    assert f"Valid: {best} (" in shown and f"> {best}\n" in shown and "out of a possible 100" in shown


def test_games_lists_the_suite_and_the_bundled_game(capsys):
    main(["games"])
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == ["lighthouse", *SUITE]


def test_play_leaves_out_the_status_line_of_a_users_story(faulty_story, capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("take coin\n"))
    main(["play", str(faulty_story)])
    assert "\nTaken.\n\nScore 0. Valid:" in capsys.readouterr().out
