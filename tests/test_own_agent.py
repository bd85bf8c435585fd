"""The agent in docs/extending.md, run as it is written there."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from abstract_play import UserError, train
from abstract_play.runs.folder import RunFolder

PAGE = (Path(__file__).parents[1] / "docs" / "extending.md").read_text()
TEXT = re.search(r"(?s)## An agent of your own.*?```python\n(.*?)```", PAGE)[1]


@pytest.fixture
def tabular(tmp_path):
    (tmp_path / "tabular.py").write_text(TEXT)
    return runpy.run_path(str(tmp_path / "tabular.py"))["Tabular"]


def test_it_is_swept_and_reported_and_beats_random_play(tabular, tmp_path):
    printed = subprocess.run([sys.executable, "tabular.py"], cwd=tmp_path, capture_output=True, text=True, check=True)
    rows = [line.split(" | ") for line in printed.stdout.splitlines() if line.startswith("| lighthouse")]
    assert [row[1:3] for row in rows] == [["Tabular", "2"], ["Tabular epsilon=1", "2"]]
    assert float(rows[0][3]) > 1.5 * float(rows[1][3]) and len(TEXT.splitlines()) <= 60
    assert json.loads((tmp_path / "report/results.jsonl").read_text().splitlines()[0])["agent"] == "Tabular"


def test_it_resumes_exactly_and_keeps_its_folder_from_other_settings(tabular, tmp_path):
    for name, steps in [("whole", 400), ("parts", 130), ("parts", 400)]:
        assert train(tabular(steps=steps, max_moves=20, out=tmp_path / name))["env_steps"] == steps
    whole, parts = (
        [line | {"seconds": 0} for line in RunFolder(tmp_path / name).records("metrics.jsonl")]
        for name in ("whole", "parts")
    )
    assert whole == parts and len(whole) >= 20
    with pytest.raises(UserError, match=r"its epsilon is 0\.2, not 0\.5"):
        train(tabular(epsilon=0.5, max_moves=20, out=tmp_path / "parts"))
