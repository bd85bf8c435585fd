"""Orbax checkpoints of nested dictionaries of arrays and JSON values. Opening one runs no code from it."""

import json
import logging
import os
import shutil
import sys
import threading
import zlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from abstract_play.errors import UserError
from abstract_play.runs.allocator import release_freed_memory
from abstract_play.runs.folder import unwritable

_KEPT = 2  # The one before the latest is there in case the latest is damaged.
_ROOM_FOR_METADATA = 2**20
_ONE_AT_A_TIME = threading.Lock()  # Orbax keeps the state of a save in the process, so two at once corrupt each other.


class Checkpoints:
    """The folder `checkpoints/STEP` of a run, for the latest two steps."""

    def __init__(self, run: Path) -> None:
        self.path = run.absolute() / "checkpoints"
        self._saving: Future[None] | None = None

    def steps(self) -> list[int]:
        """Steps with a finished checkpoint, latest first. Orbax writes under another name and then renames."""
        return sorted((int(path.name) for path in self.path.glob("*") if path.name.isdecimal()), reverse=True)

    def save(self, step: int, state: dict[str, Any]) -> None:
        """Starts writing `state` in the background. The caller must not change it afterwards."""
        self.wait()
        executor = ThreadPoolExecutor(1, "checkpoint")
        self._saving = executor.submit(self._write, step, state)
        executor.submit(release_freed_memory)
        executor.shutdown(wait=False)

    def wait(self) -> None:
        saving, self._saving = self._saving, None
        if saving is not None:
            saving.result()

    def load(self) -> dict[str, Any] | None:
        """The latest sound checkpoint, or None if none was ever finished."""
        damaged = []
        for step in self.steps():
            try:
                with _orbax() as orbax:
                    state = _join(orbax.load(self.path / str(step)))
            except Exception:  # Damage surfaces as almost any error, from Orbax, TensorStore or the JSON reader.
                damaged.append(step)
                continue
            if damaged:
                print(f"The checkpoint at step {damaged[0]} is damaged. Using the one at step {step}.", file=sys.stderr)
            return state
        if damaged:
            raise UserError(f"Every checkpoint in {self.path} is damaged.")
        return None

    def set_aside_after(self, step: int) -> None:
        """For a run that goes on from `step`. A later checkpoint that could not be read no longer fits its logs."""
        for later in (own for own in self.steps() if own > step):
            (self.path / str(later)).rename(self.path / f"{later}.damaged")

    def _write(self, step: int, state: dict[str, Any]) -> None:
        # What lies at or after this step is a damaged checkpoint, or one that a killed process left unfinished.
        earlier = [str(own) for own in self.steps() if own < step]
        for path in self.path.glob("[0-9]*"):
            if path.name not in earlier:
                shutil.rmtree(path)
        folder, arrays = self.path / str(step), _split(state)
        try:
            with TemporaryFile(dir=self.path.parent) as trial:  # Better than to fill the disk and then fail.
                os.posix_fallocate(trial.fileno(), 0, _ROOM_FOR_METADATA + sum(own.nbytes for own in arrays.values()))
            with _orbax() as orbax:
                orbax.save(folder, arrays)
            (folder / "commit_success.txt").write_bytes(b"")  # It holds the absolute path, and runs get shared.
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            for path in self.path.glob(f"{step}.*"):
                shutil.rmtree(path, ignore_errors=True)
            raise unwritable(self.path, error) from error
        for name in earlier[_KEPT - 1 :]:
            shutil.rmtree(self.path / name)


@contextmanager
def _orbax() -> Iterator[Any]:
    """Orbax takes a second to import, and configures the root logger unless that has a handler."""
    placeholder = logging.NullHandler()
    logging.root.addHandler(placeholder)
    try:
        from orbax.checkpoint import v1

        with _ONE_AT_A_TIME, _quiet_if_it_fails():
            yield v1
    finally:
        logging.root.removeHandler(placeholder)


@contextmanager
def _quiet_if_it_fails() -> Iterator[None]:
    """Each read or write that a failed call abandons would print a traceback later, so the filter then stays."""
    usual = sys.unraisablehook
    sys.unraisablehook = lambda event: None if str(event.exc_value) == "Event loop is closed" else usual(event)
    yield
    sys.unraisablehook = usual


def _split(state: dict[str, Any]) -> dict[str, np.ndarray]:
    """The arrays by dotted name, and under "index" the JSON of everything else, with each array's checksum."""
    arrays = {}

    def describe(value: Any, name: str) -> Any:
        if isinstance(value, dict):
            return {key: describe(inner, f"{name}.{key}") for key, inner in value.items()}
        if not isinstance(value, np.ndarray):
            return value
        if value.size:  # Orbax refuses empty arrays.
            arrays[name] = value
        return {
            "__array__": name,
            "shape": value.shape,
            "dtype": value.dtype.name,
            "crc32": zlib.crc32(value.tobytes()),
        }

    index = zlib.compress(json.dumps(describe(state, "state")).encode(), level=1)  # zlib adds its own checksum.
    return arrays | {"index": np.frombuffer(index, np.uint8)}


def _join(arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    def restore(value: dict[str, Any]) -> Any:
        if "__array__" not in value:
            return value
        array = np.empty(value["shape"], value["dtype"]) if 0 in value["shape"] else arrays[value["__array__"]]
        if zlib.crc32(array.tobytes()) != value["crc32"]:
            raise ValueError(f"{value['__array__']} has changed")
        return array

    return json.loads(zlib.decompress(arrays["index"].tobytes()), object_hook=restore)
