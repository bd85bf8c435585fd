"""Decides what a call means: which task, which folder, and whether that folder holds the same run."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NamedTuple

from abstract_play.errors import UserError
from abstract_play.hints.config import PER_CALL, Config, Training
from abstract_play.hints.goals import Task
from abstract_play.hints.tasks import find_task, goal_number
from abstract_play.runs.checkpoints import Checkpoints
from abstract_play.runs.folder import RunFolder

AGENT, GAME = "hints", "montezuma_revenge"
STEPS = 500_000


class Plan(NamedTuple):
    config: Training  # A `Config` for a task, and plain `Training` for SSI.
    task: Task
    folder: RunFolder
    steps: int

    def is_finished(self) -> bool:
        return (self.folder.summary() or {}).get("env_steps", 0) >= self.steps

    def has_begun(self) -> bool:
        return bool(Checkpoints(self.folder.path).steps())

    def summary(self) -> dict[str, Any]:
        return (self.folder.summary() or {}) | {"out": str(self.folder.path)}


def plan_task(config: Config) -> Plan:
    """Writes nothing, and refuses a folder that holds anything but this run."""
    task = find_task(config.task, config.hint)
    folder = RunFolder(config.out or Path("runs", f"{task.name}-{config.method}-seed{config.seed}"))
    if is_new := not folder.describes_a_run():
        config.refuse_idle_settings()
    stored_reading = None if is_new else folder.settings_of(AGENT).get("reading")
    config = replace(config, reading=config.reading or stored_reading or "intended")
    # A stored run of a task file may name a reading, which it never used.
    if config.reading == "released" and (is_new or goal_number(config.task)):
        task = find_task(config.task, config.hint, "released")
    return fit_to_folder(config, task, folder)


def fit_to_folder(config: Training, task: Task, folder: RunFolder) -> Plan:
    """Takes the budget from the run already in `folder`, unless `config` has one."""
    if not folder.describes_a_run():
        folder.check_unused()
        return Plan(config, task, folder, config.steps or STEPS)
    stored, stored_task = stored_run(folder)
    folder.check_same_run(stored.to_json(), config.to_json(), {*PER_CALL, "task"})
    if stored_task.sha256 != task.sha256:
        raise folder.holds_another_run(f"its task, {stored_task.name}, has another start, goal or hint")
    return Plan(config, task, folder, config.steps or stored.steps or STEPS)


def describe(plan: Plan) -> None:
    settings = replace(plan.config, steps=plan.steps).to_json()
    if isinstance(plan.config, Config):
        settings["out"] = None  # A folder may move.
    plan.folder.write_description(AGENT, GAME, plan.task.sha256, "ale-py", settings=settings, task=plan.task.to_json())


def stored_run(folder: RunFolder) -> tuple[Training, Task]:
    settings, description = folder.settings_of(AGENT), folder.description()
    try:
        return (Config if "method" in settings else Training)(**settings), Task.from_json(description["task"])
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{folder.path / 'config.json'} is not usable: {error}") from None


def ssi_settings(config: Config) -> Training:
    """The SSI that comes before this task."""
    shared = {field.name: getattr(config, field.name) for field in fields(Training)}
    return replace(Training(**shared), steps=config.ssi_steps, seed=config.ssi_seed)
