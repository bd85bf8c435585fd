import errno
import logging
import shutil

import numpy as np
import pytest
from orbax.checkpoint import v1 as orbax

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


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def wrapped(cause):
    error = ValueError("not a valid checkpoint")
    error.__cause__ = cause
    return error


def fail_once(monkeypatch, error):
    load, errors = orbax.load, [error]

    def flaky(path):
        if errors:
            raise errors.pop()
        return load(path)

    monkeypatch.setattr(orbax, "load", flaky)


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (MemoryError(), "out of memory"),
        (OSError(errno.EIO, "Input/output error"), "Input/output error"),
        (wrapped(PermissionError(errno.EACCES, "Permission denied")), "Permission denied"),
        (ValueError(f"UNKNOWN: Error reading [os_error_code='{errno.ESTALE}']"), "Stale file handle"),
        (RuntimeError("can't start new thread"), "new thread"),
    ],
)
def test_a_fault_of_the_machine_is_reported_and_is_not_damage(error, cause, tmp_path, monkeypatch):
    checkpoints = saved(tmp_path, 8, 16)
    before = contents(tmp_path)
    fail_once(monkeypatch, error)
    with pytest.raises(UserError, match=f"Could not read .*{cause}"):
        checkpoints.load()
    assert contents(tmp_path) == before and checkpoints.load()["step"] == 16


def test_an_error_that_does_not_come_again_is_not_damage(tmp_path, monkeypatch):
    checkpoints = saved(tmp_path, 8, 16)
    fail_once(monkeypatch, ValueError("DATA_LOSS"))
    assert checkpoints.load()["step"] == 16


def test_a_read_error_that_orbax_words_as_damage_is_not_damage(tmp_path):
    checkpoints = saved(tmp_path, 8, 16)
    (manifest := checkpoints.path / "16" / "state" / "manifest.ocdbt").unlink()
    manifest.symlink_to("/proc/self/mem")  # It opens, and then each read fails.
    with pytest.raises(UserError, match="Input/output error"):
        checkpoints.load()


def test_saving_deletes_neither_a_damaged_checkpoint_nor_a_users_copy(tmp_path):
    checkpoints, damaged = saved(tmp_path, 8), []
    shutil.copytree(checkpoints.path / "8", checkpoints.path / "8-best")
    for _ in range(2):
        flip_a_byte(saved(tmp_path, 16).path / "16")
        damaged.append(contents(checkpoints.path / "16"))
        checkpoints.set_aside_after(checkpoints.load()["step"])
    assert saved(tmp_path, 16, 24, 32).steps() == [32, 24]
    assert [contents(checkpoints.path / name) for name in ("16.damaged", "16.damaged-2")] == damaged
    assert contents(checkpoints.path / "8-best")
