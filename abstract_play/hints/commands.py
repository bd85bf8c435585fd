"""ExtLang and SSI on Montezuma's Revenge."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import tyro

from abstract_play.hints.config import Config, Training
from abstract_play.hints.console import require_extra
from abstract_play.hints.goals import GOALS
from abstract_play.hints.ppo.settings import Ppo
from abstract_play.hints.tasks import HINTS_PER_GOAL, find_task, goal_number
from abstract_play.runs.allocator import reuse_freed_memory
from abstract_play.runs.settings import Settings
from abstract_play.runs.training import train
from abstract_play.support.flags import grouped_command
from abstract_play.support.validation import checked


def _train(**settings: Any) -> str:
    """Train a policy on one task, by default for 500,000 steps, or resume a run.

    R, H and SSI's policy are trained and cached if they are missing.
    """
    result = train(Config(**settings))
    return "\n".join(map(_describe, result.get("runs", [result])))


def _ssi(**settings: Any) -> str:
    """Train SSI's initial policy, in the cache. `train` uses it if --ssi-steps, --ssi-seed and the settings match."""
    return _describe(train(Training(**settings)))


@dataclass(frozen=True)
class _Reward:
    """Train R on people's descriptions unless it is cached, and print its accuracy."""

    def run(self) -> str:
        with _stage():
            from abstract_play.hints.reward_model.model import reward_model

            summary = reward_model().summary
        return "\n".join(
            "{side}: {accuracy:.1%} on {descriptions:,} descriptions "
            "(related {related:.1%}, swapped {swapped:.1%}, random {random:.1%})".format(side=side, **summary[side])
            for side in ("training", "validation")
        )


@dataclass(frozen=True)
class _Writer:
    """Train H unless it is cached, and print its perplexity."""

    frames: Path | None = None
    """The authors' atari-lang.zip, or its folder. By default the one in $ABSTRACT_PLAY_HINTS, if any."""
    picture: Path | None = None
    """Draw hints beside their frames, in this PNG file."""
    states: int = 8
    """Frames in the picture."""
    seed: int = 0
    """Seeds the training. SSI uses 0."""

    def run(self) -> str:
        with _stage():
            from abstract_play.hints.generator.model import generator_model
            from abstract_play.hints.pictures import check_target, draw_hints

            if self.picture:
                check_target(self.picture, ".png")
            model = generator_model(self.frames, seed=checked("seed", self.seed, int, Settings.RANGES))
            if self.picture:
                draw_hints(model, self.picture, self.states)
        return (
            "Trained on {source}. Perplexity of {validation_examples:,} held-out examples: {perplexity:.2f} with "
            "the frame, {perplexity_without_frame:.2f} for the same decoder without it, "
            "{perplexity_with_wrong_frame:.2f} with a wrong frame."
        ).format(**model.summary)


@dataclass(frozen=True)
class _Tasks:
    """List the 45 tasks, or check a task file."""

    file: Annotated[tyro.conf.Positional[str | None], tyro.conf.arg(metavar="TASK")] = None
    """A task file, or a goal's number."""

    def run(self) -> str:
        hints = range(1, HINTS_PER_GOAL + 1) if self.file is None or goal_number(self.file) else [1]
        tasks = [find_task(name, hint) for name in (GOALS if self.file is None else [self.file]) for hint in hints]
        return "\n".join(f"{task.name:<13} {task.goal}: {task.hint}" for task in tasks)


@dataclass(frozen=True)
class _Gif:
    """Play an episode with a run's latest policy, and save it as a GIF."""

    folder: Annotated[tyro.conf.Positional[Path], tyro.conf.arg(metavar="DIR")]
    """The run folder."""
    out: Path | None = None
    """By default DIR/episode.gif."""
    seed: int = 0
    """Seeds the episode and the policy's draws."""

    def run(self) -> str:
        out = (self.out or self.folder / "episode.gif").expanduser()
        with _stage():
            from abstract_play.hints.pictures import record_episode

            episode = record_episode(self.folder, out, self.seed)
        return f"{out}: {'reached' if episode['success'] else 'missed'} the goal in {episode['moves']} steps."


_GROUPS = {Settings: "running", Training: "episode", Ppo: "ppo"}
COMMANDS = {"train": grouped_command(_train, {Config: "tasks"} | _GROUPS), "reward": _Reward, "writer": _Writer}
COMMANDS |= {"ssi": grouped_command(_ssi, _GROUPS), "tasks": _Tasks, "gif": _Gif}


@contextmanager
def _stage() -> Iterator[None]:
    from abstract_play.runs.compile_cache import compile_cache

    require_extra()
    with compile_cache(), reuse_freed_memory():
        yield


def _describe(summary: dict[str, Any]) -> str:
    if "env_steps" not in summary:
        return f"{summary['out']}: not started in the time allowed. The same command goes on."
    line = "{out}: {env_steps:,} of {steps:,} steps in {seconds:.0f} s."
    line += " {successes:,} of {episodes:,} episodes reached the goal ({success_rate:.1%})." * ("hint" in summary)
    line += " Hints: {hint_source}." + " Reading of the goal: {reading}." * bool(summary["reading"])
    line += " Before that, {ssi_steps:,} steps of SSI with hints from {ssi_hint_source}." * bool(
        summary.get("ssi_steps")
    )
    return line.format(**summary)
