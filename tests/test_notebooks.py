"""Executes every notebook, with fewer steps."""

import os
import re
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
BRIEF_MODELS = """
from abstract_play.hints.layers import fitting
from abstract_play.hints.generator import pairs
from abstract_play.hints.reward_model import model as reward
from abstract_play.hints.generator import model as writer
reward.RECIPE, writer.RECIPE, pairs.TRIES = fitting.Recipe(20, 16, 3e-3, 0), fitting.Recipe(20, 8, 3e-3, 0), 1
"""


@pytest.fixture(scope="module")
def shared_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("notebooks")


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_draws(path, shared_folder, monkeypatch, request):
    notebook = nbformat.read(path, as_version=4)
    settings = notebook.cells[1]
    settings.source, count = re.subn(r"STEPS = .*", "STEPS = 512", settings.source)
    assert count == 1 and not any(cell.get("outputs") for cell in notebook.cells)
    if "hints" in path.stem:
        request.getfixturevalue("atari")
        if not os.environ.get("ABSTRACT_PLAY_HINTS"):
            pytest.skip("needs the authors' files in the folder that $ABSTRACT_PLAY_HINTS names")
        settings.source += BRIEF_MODELS
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # t-SNE's threads spin, which takes minutes on a busy machine.
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": shared_folder}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in outputs)
