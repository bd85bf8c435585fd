"""Orbax checkpoints of nested dictionaries of arrays and JSON values. Opening one runs no code from it."""

import json
import logging
import os
import re
import sys
import threading
import zlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any
from unittest.mock import patch

import numpy as np

from abstract_play.runs.allocator import release_freed_memory
from abstract_play.runs.folder import CHECKPOINTED, unwritable
from abstract_play.support.errors import UserError, cause_of
from abstract_play.support.printing import say

_KEPT = 2  # The one before the latest is there in case the latest is damaged.
_ROOM_FOR_METADATA = 2**20
_ONE_AT_A_TIME = threading.Lock()  # Orbax keeps the state of a save in the process, so two at once corrupt each other.
# TensorStore reports these as a ValueError. Error 2 is a missing file, which is damage.
_MACHINES_FAULT = re.compile(r"os_error_code='(?!2'|ENOENT)|^(RESOURCE_EXHAUSTED|UNAVAILABLE|PERMISSION_DENIED)")


class DamagedCheckpoints(UserError):
    """There are checkpoints, and their files can be read, but none is sound."""


class Checkpoints:
    """The folder `checkpoints/STEP` of a run, for the latest two steps."""

    def __init__(self, run: Path) -> None:
        self.path = run.absolute() / "checkpoints"
        self._saving: Future[None] | None = None

    def steps(self) -> list[int]:
        """Steps with a finished checkpoint, latest first. Orbax writes under another name and then renames."""
        try:
            names = os.listdir(self.path)  # `glob` would pass off a folder that cannot be read as an empty one.
        except FileNotFoundError:
            return []
        return sorted((int(name) for name in names if re.fullmatch("0|[1-9][0-9]*", name)), reverse=True)

    def save(self, step: int, state: dict[str, Any]) -> None:
        """Copies `state`, and starts writing it in the background."""
        self.wait()
        # Orbax's own `save_async` would hold training up for 1.2 s to import, and for 60 ms at each save.
        executor = ThreadPoolExecutor(1, "checkpoint")
        self._saving = executor.submit(self._write, step, *_split(state))
        executor.submit(release_freed_memory)
        executor.shutdown(wait=False)

    def wait(self) -> None:
        """Returns once the latest save is on disk, or raises its error."""
        saving, self._saving = self._saving, None
        if saving is not None:
            saving.result()

    def load(self) -> dict[str, Any] | None:
        """The latest sound checkpoint, or None if there is none. It changes no file.

        Only damage makes it go back to an earlier one. A lack of memory or a failed read is an error.
        """
        steps = self.steps()
        for step in steps:
            if (state := _read(self.path / str(step))) is not None:
                if step != steps[0]:
                    say(f"The checkpoint at step {steps[0]} is damaged. Using the one at step {step}.")
                return state
        if steps:
            raise DamagedCheckpoints(f"Every checkpoint in {self.path} is damaged.")
        return None

    def set_aside_after(self, step: int) -> None:
        """For a run that goes on from `step`: renames each later checkpoint to STEP.damaged, which is never deleted."""
        for later in (saved for saved in self.steps() if saved > step):
            names = (self.path / f"{later}.damaged{f'-{number}' if number > 1 else ''}" for number in count(1))
            (self.path / str(later)).rename(next(name for name in names if not name.exists()))

    def _write(self, step: int, arrays: dict[str, np.ndarray], index: bytes) -> None:
        self.set_aside_after(step - 1)
        arrays["index"] = np.frombuffer(zlib.compress(index, level=1), np.uint8)  # zlib adds its own checksum.
        try:
            with _orbax() as orbax:
                policy = orbax.training.preservation_policies.LatestN(_KEPT)
                with orbax.training.Checkpointer(
                    self.path, preservation_policy=policy, cleanup_tmp_directories=True
                ) as writer:
                    with TemporaryFile(dir=self.path) as trial:  # Better than to fill the disk and then fail.
                        os.posix_fallocate(
                            trial.fileno(), 0, _ROOM_FOR_METADATA + sum(array.nbytes for array in arrays.values())
                        )
                    writer.save(step, arrays, force=True)
            for mark in (self.path / str(step)).rglob("commit_success.txt"):
                mark.write_bytes(b"")  # It holds the absolute path, and runs get shared.
            (self.path.parent / CHECKPOINTED).touch()
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            raise unwritable(self.path, error) from error


def _read(folder: Path) -> dict[str, Any] | None:
    """A checkpoint's state, or None if it is damaged.

    Damage surfaces as almost any error, and Orbax words some failed reads as damage. So a checkpoint is damaged only if
    it fails twice, with no fault of the machine to be seen, and each of its files can be read.
    """
    # After a failure, TensorStore's other reads report to an event loop that Orbax has closed. Python would print each.
    with patch.object(sys, "unraisablehook", lambda unraisable: None):
        for _ in range(2):
            try:
                with _orbax() as orbax:
                    return _join(orbax.load(folder))
            except Exception as error:
                if fault := _machines_fault(error) or _read_error(folder):
                    cause = cause_of(fault)
                    raise UserError(f"Could not read {folder}: {cause}. Nothing was changed, so try again.") from error
    return None


def _machines_fault(error: BaseException | None) -> BaseException | None:
    """The error, among `error` and its causes, that says nothing about the checkpoint."""
    if error is None or isinstance(error, FileNotFoundError | NotADirectoryError | IsADirectoryError):
        return None
    if isinstance(error, MemoryError | OSError | ImportError | RuntimeError) or _MACHINES_FAULT.search(str(error)):
        return error
    return _machines_fault(error.__cause__ or error.__context__)


def _read_error(folder: Path) -> BaseException | None:
    errors: list[OSError] = []
    for parent, _, names in folder.walk(on_error=errors.append):
        for name in names:
            try:
                (parent / name).read_bytes()
            except OSError as error:
                errors.append(error)
    return next(filter(None, map(_machines_fault, errors)), None)


@contextmanager
def _orbax() -> Iterator[Any]:
    """Imports Orbax, and keeps it from configuring the root logger or working in two threads at once."""
    placeholder = logging.NullHandler()
    logging.root.addHandler(placeholder)
    try:
        from orbax.checkpoint import v1

        with _ONE_AT_A_TIME:
            yield v1
    finally:
        logging.root.removeHandler(placeholder)


def _split(state: dict[str, Any]) -> tuple[dict[str, np.ndarray], bytes]:
    """Copies of the arrays, by number, and the JSON of everything else, with each array's checksum."""
    arrays: dict[str, np.ndarray] = {}

    def check_keys(tree: dict) -> None:
        for key, value in tree.items():
            if not isinstance(key, str):  # JSON would turn a number into text, and the resumed run would not find it.
                raise UserError(f"The keys in an agent's state must be strings, not {key!r}.")
            if isinstance(value, dict):
                check_keys(value)

    def describe(value: Any) -> Any:
        if not hasattr(value, "__array__"):
            raise UserError(f"An agent's state holds arrays and JSON values, not a {type(value).__name__}.")
        array, name = np.array(value), f"array{len(arrays)}"
        if array.size:  # Orbax refuses empty arrays.
            arrays[name] = array
        return {
            "__array__": name,
            "shape": array.shape,
            "dtype": array.dtype.name,
            "crc32": zlib.crc32(array.tobytes()),
        }

    check_keys(state)
    return arrays, json.dumps(state, default=describe).encode()


def _join(arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    def restore(value: dict[str, Any]) -> Any:
        if "__array__" not in value:
            return value
        array = np.empty(value["shape"], value["dtype"]) if 0 in value["shape"] else arrays[value["__array__"]]
        if zlib.crc32(array.tobytes()) != value["crc32"]:
            raise ValueError(f"{value['__array__']} has changed")
        return array

    return json.loads(zlib.decompress(arrays["index"].tobytes()), object_hook=restore)
