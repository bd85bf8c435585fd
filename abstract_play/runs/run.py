"""What every agent's run does in its folder: hold the lock, log, save, resume and sum up."""

import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from abstract_play.errors import UserError, one_line
from abstract_play.runs.checkpoints import Checkpoints
from abstract_play.runs.folder import CHECKPOINTED, RunFolder


class BaseRun(ABC):
    """A checkpoint records the logs' lengths, so a resumed run drops the lines that it will write again."""

    def __init__(self, folder: RunFolder, checkpoint_minutes: float, started: float, cleanup: ExitStack) -> None:
        self.folder, self._checkpoints, self._cleanup = folder, Checkpoints(folder.path), cleanup
        self.updates = self._saved_steps = 0
        self._unlogged: list[dict[str, float]] = []  # Each update's metrics since the last line.
        self._seconds_between_saves, self._saved_at = 60 * checkpoint_minutes, started
        self._earlier_seconds, self._started = 0.0, started

    @property
    @abstractmethod
    def env_steps(self) -> int: ...

    @abstractmethod
    def statistics(self) -> dict[str, Any]:
        """The scores and counters that go in each line of metrics, and in the summary."""

    @abstractmethod
    def _check_folder(self) -> None:
        """Refuses a folder that holds another run."""

    @abstractmethod
    def _describe(self) -> None:
        """Writes config.json."""

    @property
    def seconds(self) -> float:
        """Wall time over every call that has worked on this run."""
        return self._earlier_seconds + time.monotonic() - self._started

    @property
    def is_due_to_save(self) -> bool:
        return time.monotonic() - self._saved_at > self._seconds_between_saves

    def state_dict(self) -> dict[str, Any]:
        return {"updates": self.updates, "unlogged": list(self._unlogged)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.updates, self._unlogged = state["updates"], state["unlogged"]

    def note_updates(self, names: Sequence[str], metrics: np.ndarray) -> None:
        """Takes the metrics [K, M] of updates that have finished."""
        for figures in metrics:
            self.updates += 1
            self._unlogged.append(dict(zip(names, figures.tolist(), strict=True)))
            if not np.isfinite(figures).all():
                raise self.diverged(names[np.flatnonzero(~np.isfinite(figures))[0]])

    def diverged(self, what: str) -> UserError:
        return UserError(
            f"Training diverged: {what} is not finite at update {self.updates}. No checkpoint in {self.folder.path} "
            "was replaced. Try a new run with a lower --learning-rate."
        )

    def save(self, **parts: Any) -> None:
        """Starts a checkpoint of `state_dict` and `parts`, of which one is the `learner`."""
        self._saved_at = time.monotonic()
        if self.env_steps == self._saved_steps:
            return
        if not _is_finite(parts["learner"]):
            raise self.diverged("a weight")
        self._saved_steps = self.env_steps
        written = {"seconds": self.seconds, "log_sizes": self.folder.log_sizes(), "settings": self._fixed_settings}
        self._checkpoints.save(self.env_steps, parts | self.state_dict() | written)

    def _open(self, per_call: Collection[str], wait: bool = False) -> dict[str, Any] | None:
        """Starts or resumes, and returns the checkpoint if there was one. `per_call` settings may change."""
        self._cleanup.enter_context(self.folder.locked(wait))
        self._cleanup.callback(self._checkpoints.wait)
        self._check_folder()  # Another process may have come and gone since the plan was made.
        if saved := _load(self.folder, self._checkpoints):
            self.load_state_dict(saved)
            self._earlier_seconds, self._saved_steps = saved["seconds"], self.env_steps
            self._checkpoints.set_aside_after(self.env_steps)
        self._describe()
        self.folder.note_failure(None)
        self._cleanup.push(self._note_failure)
        settings = self.folder.description()["settings"]
        self._fixed_settings = {name: value for name, value in settings.items() if name not in per_call}
        self.folder.rewind_logs(saved["log_sizes"] if saved else {})
        return saved

    def _note_failure(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception):
            self.folder.note_failure(one_line(error) or type(error).__name__)

    def _log(self, **more: Any) -> dict[str, Any]:
        """Writes a line with the mean metrics of the updates since the last line, and returns it."""
        names = self._unlogged[0] if self._unlogged else ()
        means = {name: float(np.mean([own[name] for own in self._unlogged])) for name in names}
        self.folder.append("metrics.jsonl", record := self._progress() | means | self.statistics() | more)
        self._unlogged = []
        return record

    def _conclude(self, identity: dict[str, Any], **more: Any) -> None:
        """Writes the summary, once the last checkpoint is safe."""
        self._checkpoints.wait()
        speed = {"steps_per_second": round(self.env_steps / self.seconds, 1)}
        self.folder.write("summary.json", identity | self._progress() | speed | self.statistics() | more)

    def _progress(self) -> dict[str, Any]:
        return {"env_steps": self.env_steps, "updates": self.updates, "seconds": round(self.seconds, 2)}


def latest_checkpoint(folder: RunFolder) -> dict[str, Any]:
    if saved := _load(folder, Checkpoints(folder.path)):
        return saved
    raise UserError(f"{folder.path} has no checkpoint yet.")


def check_checkpoints_kept(folder: RunFolder) -> None:
    """Refuses a run whose checkpoints have been removed. To start it again would erase its logs."""
    if Checkpoints(folder.path).steps():
        return
    if (folder.path / CHECKPOINTED).exists() or (folder.summary() or {}).get("env_steps"):
        raise UserError(
            f"The checkpoints of {folder.path} have been removed, so it cannot go on or play. Its logs are kept for "
            "`report`. Put checkpoints/ back, or train in another --out."
        )


def _load(folder: RunFolder, checkpoints: Checkpoints) -> dict[str, Any] | None:
    check_checkpoints_kept(folder)
    saved = checkpoints.load()
    described = folder.description()["settings"] if saved else {}
    for name, value in (saved or {}).get("settings", {}).items():
        if described.get(name) != value:
            raise UserError(f"{folder.path / 'config.json'} has been changed: the run's {name} was {value}.")
    return saved


def _is_finite(tree: Any) -> bool:
    if isinstance(tree, dict):
        return all(map(_is_finite, tree.values()))
    return not isinstance(tree, np.ndarray) or bool(np.isfinite(tree).all())
