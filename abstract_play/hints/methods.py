"""What each method gives a new run: its hints, and its first weights."""

import sys
from typing import Any

import numpy as np

from abstract_play.errors import UserError
from abstract_play.hints import data, pairs, reward, writer
from abstract_play.hints.config import PER_CALL, Config, Training
from abstract_play.hints.console import Console
from abstract_play.hints.fitting import Model, model_folder
from abstract_play.hints.goals import Task
from abstract_play.hints.networks import Weights
from abstract_play.hints.plan import STEPS, Plan, fit_to_folder, ssi_settings
from abstract_play.hints.run import Outfit
from abstract_play.hints.shaper import Guide
from abstract_play.hints.tasks import HINTS_PER_GOAL, goal_number
from abstract_play.hints.words import plain
from abstract_play.runs.folder import RunFolder
from abstract_play.runs.run import latest_checkpoint

_HINTS_FOR_A_STATE = 4


def task_outfit(config: Config, task: Task) -> Outfit:
    """For `ssi`, the initial policy must have been trained."""
    origins: dict[str, Any] = {"hint_source": "none", "hint": None, "ssi_steps": 0}
    if config.method == "ppo":
        return Outfit(None, None, origins)
    model, number = reward.reward_model(config.progress), goal_number(config.task)
    if config.method == "shuffled":
        hints = [plain(hint) for index, hint in enumerate(data.task_hints()) if index // HINTS_PER_GOAL + 1 != number]
        guide = _guide(model, [[hint for hint in hints if hint != task.hint]])
        return Outfit(guide, None, origins | {"hint_source": "people's hints for other goals"})
    origins |= {"hint_source": "people" if number else "task file", "hint": task.hint}
    if config.method == "extlang":
        return Outfit(_guide(model, [[task.hint]]), None, origins)
    folder = plan_ssi(ssi_settings(config)).folder
    summary = folder.summary() or {}
    origins.update(
        ssi_steps=summary["env_steps"], ssi_seconds=summary["seconds"], ssi_hint_source=summary["hint_source"]
    )
    return Outfit(_guide(model, [[task.hint]]), trained_weights(folder), origins)


def check_hint(config: Config, task: Task) -> None:
    """R reads a word that it does not know as a blank, which the writer of a task file should hear about."""
    if config.method in ("extlang", "ssi") and goal_number(config.task) is None:
        words = task.hint.split()
        unknown = sorted(set(words) - set(reward.reward_model(config.progress).vocabulary))
        if len(unknown) == len(set(words)):
            raise UserError(f"R knows no word of the hint in {config.task}. It reads English such as 'go left'.")
        if unknown:
            print(f"R does not know these words of the hint: {', '.join(unknown)}.", file=sys.stderr)


def plan_ssi(config: Training) -> Plan:
    """SSI is a run without a goal from the stored states. Its folder is in the cache, named after its settings."""
    written = writer.identity(config.frames) if config.ssi_hints == "generated" else None
    settings = {name: value for name, value in config.to_json().items() if name not in PER_CALL}
    folder = RunFolder(model_folder("ssi", (settings, config.steps or STEPS, reward.identity(), written)))
    return fit_to_folder(config, Task("stored-states", data.stored_states()[0], None), folder)


def ssi_outfit(config: Training) -> Outfit:
    starts, released = data.stored_states()
    if config.ssi_hints == "released":
        hints, source = [[plain(hint)] for hint in released], "the authors' model"
    else:
        model = writer.writer_model(config.frames, config.progress)
        hints = writer.write_hints(model, pairs.first_frames(Console(), starts), _HINTS_FOR_A_STATE)
        source = f"H, trained on {model.summary['source']}"
    return Outfit(_guide(reward.reward_model(config.progress), hints), None, {"hint_source": source})


def trained_weights(folder: RunFolder) -> Weights:
    return latest_checkpoint(folder)["learner"]["params"]


def _guide(model: Model, hints: list[list[str]]) -> Guide:
    """From the hints that each start state may draw."""
    distinct, choices = np.unique(hints, return_inverse=True)
    return Guide(model.weights["judge"], reward.encode_hints(model, distinct.tolist()), choices.reshape(len(hints), -1))
