"""`report` on folders as users have them: runs in every state, links, and other tools' files."""

import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from abstract_play import Config, UserError, report
from abstract_play.runs.folder import RunFolder

STORED = Path(__file__).parents[1] / "stored_runs"


def run(path, seed=0, steps=1000, reached=1000, has_summary=True, **settings):
    """Its Nth episode ends at step 100 N, and scores N + seed. Metrics come every 200 steps, a second apart."""
    folder, config = RunFolder(path), Config(**{"preset": "drrn"} | settings, seed=seed, steps=steps).resolved()
    path.mkdir(parents=True)
    folder.write_description(
        {"agent": "skills", "game": "story", "game_sha256": "0" * 64, "settings": config.to_json()}
    )
    scores = []
    for step in range(100, reached + 1, 100):
        scores.append(step // 100 + seed)
        folder.append("episodes.jsonl", {"env_steps": step, "score": scores[-1]})
        line = {"env_steps": step, "seconds": step / 200, "score_last100": sum(scores) / len(scores)}
        if step % 200 == 0:
            folder.append("metrics.jsonl", line | {"score_max": scores[-1]})
    if has_summary:
        folder.write("summary.json", line | {"score_max": scores[-1]})
    return folder


@pytest.fixture
def tables(tmp_path):
    def made(runs, *columns):
        report(runs, tmp_path / "out")
        files = [list(csv.DictReader(path.read_text().splitlines())) for path in sorted(tmp_path.glob("out/*.csv"))]
        return [[[row[name] for name in columns if name in row] for row in rows] for rows in files]

    return made


def test_seeds_that_were_stopped_are_compared_at_the_steps_that_all_have_reached(tmp_path, tables):
    run(tmp_path / "runs/a", seed=0, reached=300)
    run(tmp_path / "runs/b", seed=1, reached=700)
    # After 300 steps their means are 2 and 3.
    assert tables(tmp_path / "runs", "Seeds", "Best seen", "State", "Steps", "Score") == [
        [["2", "4.0", "2.5"]],
        [["stopped", "300", "2.0"], ["stopped", "700", "5.0"]],
    ]
    text = report(tmp_path / "runs")
    assert "Scores: 300 steps (unfinished)" in text and report(tmp_path / "out/results.jsonl") == text


def test_a_killed_seed_does_not_hide_the_finished_ones(tmp_path, tables):
    run(tmp_path / "runs/a")
    run(tmp_path / "runs/b", seed=1, reached=500, has_summary=False)  # Its last line of metrics is at 400.
    assert tables(tmp_path / "runs", "Seeds", "State", "Steps", "Score") == [
        [["1", "5.5"]],
        [["2", "3.0"]],
        [["killed", "400", "3.5"]],
    ]


def test_a_run_that_is_going_is_marked_and_read_past_its_last_summary(tmp_path, tables):
    folder = run(tmp_path / "a", reached=600)
    folder.write("summary.json", folder.records("metrics.jsonl")[0])
    with (folder.path / "metrics.jsonl").open("a") as log:
        log.write('{"env_steps": 8')
    with folder.locked():
        assert tables(folder.path, "State", "Steps", "Score")[-1] == [["running", "600", "3.5"]]


def test_a_row_without_exact_figures_is_interpolated_and_says_so(tmp_path):
    report(run(tmp_path / "a").path, tmp_path / "first")
    text = report([tmp_path / "first/results.jsonl", run(tmp_path / "b", seed=1, reached=300).path])
    assert "| 2 | 2.5 |" in text and "interpolated" in text


def test_links_are_followed_once_and_marked(tmp_path, tables):
    run(tmp_path / "runs/a")
    run(tmp_path / "scratch/b", seed=2)
    for name, target in {"again": "runs/a", "far": "scratch", "loop": "runs", "up": "", "gone": "nowhere"}.items():
        (tmp_path / "runs" / name).symlink_to(tmp_path / target)
    scores, notes = tables(tmp_path / "runs", "Seeds", "Score", "Folder", "Note")
    assert scores == [["2", "6.5"]]
    assert dict(notes) == {
        str(tmp_path / "runs/far/b"): "Included, through a symbolic link.",
        str(tmp_path / "runs/gone"): "Left out: a symbolic link that leads nowhere.",
    }


@pytest.mark.parametrize("contents", ['{"accuracy": 1}', "[]", "not JSON", '{"env_steps": 1, "seconds": 1}'])
def test_other_tools_files_are_ignored(tmp_path, contents):
    run(tmp_path / "runs/a")
    expected = report(tmp_path / "runs")
    (other := tmp_path / "runs/other").mkdir()
    for name in ("summary.json", "config.json", "map.json"):
        (other / name).write_text(contents)
        assert report(tmp_path / "runs", tmp_path / "out" if name == "map.json" else None) == expected


def test_runs_without_a_score_are_named_and_the_rest_reported(tmp_path):
    run(tmp_path / "runs/good")
    run(tmp_path / "runs/young", seed=1, reached=0, has_summary=False)
    with (damaged := run(tmp_path / "runs/damaged", seed=2)).locked():
        (damaged.path / "config.json").write_text("{")
    text = report(tmp_path / "runs")
    assert "| 1 | 5.5 |" in text and "no finished episode (killed)" in text and "config.json is damaged" in text
    with pytest.raises(UserError, match=r"nothing to report.*no finished episode"):
        report(tmp_path / "runs/young")


def test_runs_are_filed_under_the_steps_that_they_took(tmp_path):
    first = run(tmp_path / "explore/a", steps=500, reached=1700, preset="explore")
    assert "Scores: 1,700 steps," in report(first.path)
    run(tmp_path / "explore/b", seed=1, steps=500, reached=600, preset="explore")
    assert "Scores: 600 to 1,700 steps," in (text := report(tmp_path / "explore")) and "| explore | 2 |" in text
    assert "Scores: 1,000 steps," in report(run(tmp_path / "lowered", steps=500).path)
    assert "Scores: 995 steps," in report(run(tmp_path / "rounded", steps=995).path)


def test_an_ascii_locale_gets_the_report(tmp_path):
    folder = RunFolder(shutil.copytree(STORED / "explore", tmp_path / "run"))
    folder.write("config.json", folder.description() | {"game": "château"})
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "abstract_play", "report", "run"]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert r"| ch\xe2teau |" in result.stdout, result.stderr
    assert "| château |" in (tmp_path / "report/report.md").read_text("utf-8")
    assert json.loads((tmp_path / "report/results.jsonl").read_bytes())["game"] == "château"
