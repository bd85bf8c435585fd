"""A run's folder: its identity, its lock and its logs. It can be moved: it depends on no path outside it."""

import fcntl
import json
import os
import platform
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from abstract_play import __version__
from abstract_play.support.errors import UserError, cause_of
from abstract_play.support.printing import say

FORMAT_VERSION = 4
LOGS = ("metrics.jsonl", "episodes.jsonl")
CHECKPOINTED = ".checkpointed"  # Tells a run that has lost its checkpoints from one that was killed before its first.
_FAILURE = ".failure"
_PACKAGES = ("jax", "flax", "optax", "orbax-checkpoint", "numpy")
_MOST_JSON_BYTES = 2**22


class RunFolder:
    """Reads and writes the files of the run at `path`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()

    def describes_a_run(self) -> bool:
        """Whether the folder has a config.json."""
        return (self.path / "config.json").exists()

    def is_ours(self) -> bool:
        """Whether this package wrote here, even if config.json is now damaged. Other tools use that name too."""
        if (self.path / _FAILURE).exists():
            return True
        if not self.describes_a_run():
            return False
        with suppress(UserError, OSError):
            if {"format_version", "game_sha256"} <= self.read("config.json").keys():
                return True
        return all((self.path / name).exists() for name in (".lock", *LOGS))

    def seeds(self) -> list["RunFolder"]:
        """The runs in a folder that `--seeds` or a sweep has made, by seed."""
        paths = [config.parent for config in self.path.glob("seed-*/config.json")]
        return [RunFolder(path) for path in sorted(paths, key=lambda path: (len(path.name), path.name))]

    def description(self) -> dict[str, Any]:
        """The contents of config.json."""
        if not self.describes_a_run():
            hint = f" Name one of its seeds, such as {seeds[0].path}." if (seeds := self.seeds()) else ""
            raise UserError(f"{self.path} is not a run folder: it has no config.json.{hint}")
        found = self.read("config.json")
        if isinstance(found.get("format_version"), int) and found["format_version"] > FORMAT_VERSION:
            raise UserError(f"{self.path} was written by a later version of abstract-play. Upgrade to open it.")
        expected = {"format_version": int, "agent": str, "game": str, "game_sha256": str, "settings": dict}
        if not all(isinstance(found.get(key), kind) for key, kind in expected.items()):
            raise UserError(f"{self.path / 'config.json'} does not describe an abstract-play run.")
        return found

    def summary(self) -> dict[str, Any] | None:
        """The contents of summary.json, or None if no call has ended yet."""
        if not (path := self.path / "summary.json").exists():
            return None
        found = self.read(path.name)
        if not (type(found.get("env_steps")) is int and type(found.get("seconds")) in (int, float)):
            raise UserError(f"{path} is not a run's summary. Move it away, and `train` writes one again.")
        return found

    def settings_of(self, agent: str) -> dict[str, Any]:
        """The stored settings. A run of any other agent is refused."""
        if (description := self.description())["agent"] != agent:
            raise UserError(f"{self.path} holds a run of another agent, {description['agent']!r}.")
        return description["settings"]

    def holds_another_run(self, difference: str) -> UserError:
        """The error for a folder whose run differs from the one that was asked for."""
        return UserError(f"{self.path} holds a different run: {difference}. Choose another --out.")

    def check_unused(self, allowed: str = ".*") -> None:
        """Refuses a folder that holds anything but names that match `allowed`, and hidden files."""
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"{self.path} is a file. Choose another --out.")
        if self.path.exists() and any(not (path.match(allowed) or path.match(".*")) for path in self.path.iterdir()):
            raise UserError(f"{self.path} already holds something else. Choose another --out.")

    def write_description(self, description: dict[str, Any], packages: Sequence[str] = ()) -> None:
        """Writes config.json, with the versions of the format, of Python, of JAX's packages and of `packages`."""
        versions = {"python": platform.python_version(), "abstract-play": __version__}
        versions |= {name: version(name) for name in (*_PACKAGES, *packages)} | _commit()
        self.write("config.json", {"format_version": FORMAT_VERSION} | description | {"versions": versions})

    @contextmanager
    def locked(self, wait: bool = False) -> Iterator[None]:
        """Creates the folder and keeps other processes out. The system frees the lock if this process dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        with (self.path / ".lock").open("a") as file:
            for _ in range(10):  # `is_training` holds it for an instant.
                with suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                    break
                time.sleep(0.02)
            else:
                raise UserError(f"Another process is training in {self.path}.")
            yield

    def is_training(self) -> bool:
        """Whether a process holds the folder's lock."""
        try:
            with (self.path / ".lock").open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def failure(self) -> str | None:
        """Why the latest call on this run failed, if it did."""
        path = self.path / _FAILURE
        return str(self.read(_FAILURE).get("cause")) if path.exists() else None

    def note_failure(self, cause: str | None) -> None:
        """Keeps the cause for `report`, or with None forgets it. It never hides the failure behind one of its own."""
        with suppress(OSError, UserError):
            if cause is None:
                return (self.path / _FAILURE).unlink()
            self.path.mkdir(parents=True, exist_ok=True)
            self.write(_FAILURE, {"cause": cause.replace(str(self.path.absolute()), self.path.name)})

    def write(self, name: str, contents: dict[str, Any]) -> None:
        """Replaces a JSON file atomically."""
        write_atomically(self.path / name, json.dumps(contents, indent=2, default=_plain).encode() + b"\n")

    def append(self, log: str, record: dict[str, Any]) -> None:
        """Adds a line of JSON to a log."""
        with _writing(self.path / log), (self.path / log).open("a") as file:
            file.write(json.dumps(record, default=_plain) + "\n")

    def records(self, log: str) -> list[dict[str, Any]]:
        """A log's finished lines."""
        if not (self.path / log).exists():
            return []
        try:
            return [json.loads(line) for line in (self.path / log).read_bytes().split(b"\n")[:-1]]
        except (ValueError, RecursionError):
            raise UserError(f"{self.path / log} is damaged: a line is not JSON.") from None

    def log_sizes(self) -> dict[str, int]:
        """Each log's length, once it is safely on disk. A checkpoint stores these."""
        sizes = {}
        for log in LOGS:
            with _writing(self.path / log), (self.path / log).open("ab") as file:
                os.fsync(file.fileno())
                sizes[log] = file.tell()
        return sizes

    def rewind_logs(self, sizes: dict[str, int]) -> None:
        """Drops the lines written after a checkpoint, because the resumed run writes them again."""
        for log, size in self.log_sizes().items():
            path, kept = self.path / log, sizes.get(log, 0)
            if size < kept:
                say(f"{path} has lost lines from before the checkpoint.")
                kept = path.read_bytes().rfind(b"\n") + 1
            os.truncate(path, kept)

    def read(self, name: str) -> dict[str, Any]:
        """The object in a JSON file. A damaged file is refused."""
        if (self.path / name).stat().st_size > _MOST_JSON_BYTES:
            raise UserError(f"{self.path / name} is damaged: it is larger than {_MOST_JSON_BYTES >> 20} MiB.")
        try:
            contents = json.loads((self.path / name).read_bytes())
        except (ValueError, RecursionError):
            contents = None
        if not isinstance(contents, dict):
            raise UserError(f"{self.path / name} is damaged: it is not a JSON object.")
        return contents


def unwritable(path: Path, error: Exception) -> UserError:
    """The error for a failed write, such as to a full disk."""
    return UserError(f"Could not write {path}: {cause_of(error)}. Once that is mended, the same command resumes.")


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise unwritable(path, error) from error


def _plain(value: Any) -> Any:
    return value.tolist()  # An agent's figures are often NumPy's or JAX's numbers.


def _commit() -> dict[str, str]:
    """The commit, if the package runs from its own git checkout."""
    root = Path(__file__).parents[2]
    if not ((root / ".git").exists() and shutil.which("git")):
        return {}
    described = subprocess.run(["git", "describe", "--always", "--dirty"], cwd=root, capture_output=True)
    return {"commit": os.fsdecode(described.stdout).strip()} if described.returncode == 0 else {}


def write_atomically(path: Path, contents: bytes) -> None:
    """Writes a file so that a crash leaves either the old contents or the new."""
    partial = path.with_name(f".{path.name}.partial")
    with _writing(path), partial.open("wb") as file:
        file.write(contents)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
