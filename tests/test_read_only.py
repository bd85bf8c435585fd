"""An installation and a home that cannot be written, as in many containers."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import abstract_play
from abstract_play.runs.folder import RunFolder


def test_it_trains_on_the_packed_kernel_and_says_that_nothing_is_kept(tmp_path):
    # Permissions do not stop root. A file in the place of each folder stops anyone.
    package = tmp_path / "site" / "abstract_play"
    shutil.copytree(Path(abstract_play.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for blocked in [tmp_path / "home", *(path.with_name("__pycache__") for path in package.rglob("__init__.py"))]:
        blocked.touch()
    environment = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    environment |= {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(package.parent)}
    flags = "--steps 32 --hidden-size 8 --embedding-size 8 --batch-size 8 --workers 0 --no-progress --out run"
    command = [sys.executable, "-m", "abstract_play", "train", *flags.split()]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0 and result.stderr.count("\n") == 1, result.stderr
    assert "cannot be written" in result.stderr
    summary = RunFolder(tmp_path / "run").summary()
    assert summary["updates"] > 0 and summary["kernel"] == "packed"
