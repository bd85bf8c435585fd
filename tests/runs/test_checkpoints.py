import logging

import numpy as np
import pytest

from abstract_play import UserError
from abstract_play.runs.checkpoints import Checkpoints


def state_at(step):
    return {"step": step, "weights": np.random.default_rng(step).random(100_000)}


def saved(path, *steps):
    checkpoints = Checkpoints(path)
    for step in steps:
        checkpoints.save(step, state_at(step))
    checkpoints.wait()
    return checkpoints


def flip_a_byte(folder):
    path = max((path for path in folder.rglob("*") if path.is_file()), key=lambda path: path.stat().st_size)
    contents = bytearray(path.read_bytes())
    contents[len(contents) // 2] ^= 1
    path.write_bytes(contents)


def test_arrays_and_json_come_back_as_they_were(tmp_path, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    state = {"a": {"ids": np.arange(3, dtype=np.int32), "none": np.zeros((4, 0))}, "b": [2**100, "é", None, 0.1]}
    checkpoints = Checkpoints(tmp_path)
    assert checkpoints.load() is None
    checkpoints.save(8, state)
    checkpoints.wait()
    np.testing.assert_equal(checkpoints.load(), state)
    assert logging.root.handlers == []
    assert not any(bytes(tmp_path) in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_the_latest_two_are_kept_and_an_unfinished_one_is_cleared_away(tmp_path):
    (tmp_path / "checkpoints" / "99.orbax-checkpoint-tmp").mkdir(parents=True)
    assert saved(tmp_path, 8, 16, 104).load()["step"] == 104
    assert {path.name for path in (tmp_path / "checkpoints").iterdir()} == {"16", "104"}


def test_damage_to_any_one_file_never_gives_other_weights(tmp_path):
    checkpoints, steps = saved(tmp_path, 8, 16), set()
    for path in [path for path in (checkpoints.path / "16").rglob("*") if path.is_file()]:
        sound = path.read_bytes()
        half = len(sound) // 2
        for damaged in (b"", sound[:half], sound[:half] + bytes(len(sound) - half)):
            path.write_bytes(damaged)
            state = checkpoints.load()
            np.testing.assert_equal(state, state_at(state["step"]))
            steps.add(state["step"])
        path.write_bytes(sound)
    assert steps == {8, 16}  # Orbax does not read every file back.


def test_a_damaged_checkpoint_gives_way_to_the_one_before(tmp_path, capsys):
    checkpoints = saved(tmp_path, 8, 16)
    flip_a_byte(checkpoints.path / "16")
    assert checkpoints.load()["step"] == 8
    assert "step 16 is damaged" in capsys.readouterr().err
    checkpoints.set_aside_after(8)
    assert saved(tmp_path, 24).steps() == [24, 8]


def test_with_every_checkpoint_damaged_the_run_is_not_started_afresh(tmp_path):
    checkpoints = saved(tmp_path, 8)
    flip_a_byte(checkpoints.path / "8")
    with pytest.raises(UserError, match="damaged"):
        checkpoints.load()
