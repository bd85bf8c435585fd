"""What each method gives a new run: its hints, and its first weights."""

from pathlib import Path
from typing import Any

import numpy as np

from abstract_play.hints import data
from abstract_play.hints.console import Console
from abstract_play.hints.generator import model as generator
from abstract_play.hints.generator.pairs import first_frames
from abstract_play.hints.goals import Task
from abstract_play.hints.layers.fitting import Model, model_folder
from abstract_play.hints.ppo.agent import Start
from abstract_play.hints.reward_model import model as reward
from abstract_play.hints.reward_model.shaping import ShapingParameters
from abstract_play.hints.tasks import HINTS_PER_GOAL
from abstract_play.hints.words import plain
from abstract_play.runs.folder import RunFolder
from abstract_play.runs.resuming import saved_agent
from abstract_play.support.errors import UserError
from abstract_play.support.printing import say

_HINTS_FOR_A_STATE = 4


def task_start(method: str, task: Task, goal: int | None, ssi: RunFolder | None, visible: bool) -> Start:
    """The start of a run on a task, which is one of `goal` or else a file. `ssi` is a finished run to begin from."""
    origins: dict[str, Any] = {"hint_source": "none", "hint": None, "ssi_steps": 0}
    if method == "ppo":
        return Start(None, None, origins)
    model = reward.reward_model(visible)
    if method == "shuffled":
        hints = [plain(hint) for index, hint in enumerate(data.task_hints()) if index // HINTS_PER_GOAL + 1 != goal]
        shaping = _shaping(model, [[hint for hint in hints if hint != task.hint]])
        return Start(shaping, None, origins | {"hint_source": "people's hints for other goals"})
    origins |= {"hint_source": "people" if goal else "task file", "hint": task.hint}
    if summary := ssi and ssi.summary():
        origins.update(
            ssi_steps=summary["env_steps"], ssi_seconds=summary["seconds"], ssi_hint_source=summary["hint_source"]
        )
    return Start(_shaping(model, [[task.hint]]), saved_agent(ssi)["learner"]["params"] if ssi else None, origins)


def ssi_start(is_generated: bool, frames: Path | None, visible: bool) -> Start:
    """The start of SSI: hints for each stored state, which H writes or else the authors' model wrote."""
    starts, released = data.stored_states()
    hints, source = [[plain(hint)] for hint in released], "the authors' model"
    if is_generated:
        model = generator.generator_model(frames, visible)
        hints = generator.write_hints(model, first_frames(Console(), starts), _HINTS_FOR_A_STATE)
        source = f"H, trained on {model.summary['source']}"
    return Start(_shaping(reward.reward_model(visible), hints), None, {"hint_source": source})


def ssi_folder(settings: dict[str, Any], steps: int, frames: Path | None) -> Path:
    """The folder of an SSI run in the user's cache, named after all that it depends on."""
    written = generator.identity(frames) if settings["ssi_hints"] == "generated" else None
    return model_folder("ssi", (settings, steps, reward.identity(), written))


def check_hint(hint: str, file: str, visible: bool) -> None:
    """Names the words of a task file's hint that R does not know, and refuses a hint that has no others."""
    unknown = set(hint.split()) - set(reward.reward_model(visible).vocabulary)
    if unknown == set(hint.split()):
        raise UserError(f"R knows no word of the hint in {file}. It reads English such as 'go left'.")
    if unknown:
        say(f"R does not know these words of the hint: {', '.join(sorted(unknown))}.")


def _shaping(model: Model, hints: list[list[str]]) -> ShapingParameters:
    """From the hints that each start state may draw."""
    distinct, choices = np.unique(hints, return_inverse=True)
    encoded = reward.encode_hints(model, distinct.tolist())
    return ShapingParameters(model.weights["judge"], encoded, choices.reshape(len(hints), -1))
