"""The `abstract-play hints` commands. Each returns what to print, and imports the rest only when it runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import tyro

from abstract_play.hints.config import Config, Training


@dataclass(frozen=True)
class Train(Config):
    """Train a policy on one task, or resume a run. R, H and SSI's policy are trained and cached if they are missing."""

    def run(self) -> str:
        from abstract_play.hints.training import train

        summary = train(Config(**vars(self)))
        if "env_steps" not in summary:
            return f"{summary['out']}: not started in the time allowed. The same command goes on."
        line = f"{_steps(summary)} {summary['successes']:,} of {summary['episodes']:,} episodes reached the goal"
        line += f" ({summary['success_rate']:.1%}). Hints: {summary['hint_source']}."
        if summary["reading"]:
            line += f" Reading of the goal: {summary['reading']}."
        if summary["ssi_steps"]:
            line += f" Before that, {summary['ssi_steps']:,} steps of SSI with hints from {summary['ssi_hint_source']}."
        return line


@dataclass(frozen=True)
class Ssi(Training):
    """Train SSI's initial policy, in the cache. `train` uses it if --ssi-steps, --ssi-seed and the settings match."""

    def run(self) -> str:
        from abstract_play.hints.training import initialise

        summary = initialise(Training(**vars(self)))
        if "env_steps" not in summary:
            return f"{summary['out']}: not started in the time allowed."
        return f"{_steps(summary)} Hints: {summary['hint_source']}."


@dataclass(frozen=True)
class Reward:
    """Train R on people's descriptions unless it is cached, and print its accuracy."""

    def run(self) -> str:
        with _stage():
            from abstract_play.hints.reward import reward_model

            summary = reward_model().summary
        return "\n".join(
            "{side}: {accuracy:.1%} on {descriptions:,} descriptions "
            "(related {related:.1%}, swapped {swapped:.1%}, random {random:.1%})".format(side=side, **summary[side])
            for side in ("training", "validation")
        )


@dataclass(frozen=True)
class Writer:
    """Train H unless it is cached, and print its perplexity."""

    frames: Path | None = None
    """The authors' atari-lang.zip, or its folder. By default the one in $ABSTRACT_PLAY_HINTS, if any."""
    picture: Path | None = None
    """Draw hints beside their frames, in this PNG file."""
    states: int = 8
    """Frames in the picture."""

    def run(self) -> str:
        with _stage():
            from abstract_play.hints.pictures import check_target, draw_hints
            from abstract_play.hints.writer import writer_model

            if self.picture:
                check_target(self.picture, ".png")
            model = writer_model(self.frames)
            if self.picture:
                draw_hints(model, self.picture, self.states)
        return (
            "Trained on {source}. Perplexity of {validation_examples:,} held-out descriptions: {perplexity:.2f} with "
            "the frame, {perplexity_without_frame:.2f} for the same decoder without it, "
            "{perplexity_with_wrong_frame:.2f} with a wrong frame."
        ).format(**model.summary)


@dataclass(frozen=True)
class Tasks:
    """List the 45 tasks, or check a task file."""

    file: Annotated[tyro.conf.Positional[str | None], tyro.conf.arg(metavar="TASK")] = None
    """A task file, or a goal's number."""

    def run(self) -> str:
        from abstract_play.hints.goals import GOALS
        from abstract_play.hints.tasks import HINTS_PER_GOAL, find_task, goal_number

        hints = range(1, HINTS_PER_GOAL + 1) if self.file is None or goal_number(self.file) else [1]
        tasks = [find_task(name, hint) for name in (GOALS if self.file is None else [self.file]) for hint in hints]
        return "\n".join(f"{task.name:<13} {task.goal}: {task.hint}" for task in tasks)


@dataclass(frozen=True)
class Gif:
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


COMMANDS = {"train": Train, "reward": Reward, "writer": Writer, "ssi": Ssi, "tasks": Tasks, "gif": Gif}


@contextmanager
def _stage() -> Iterator[None]:
    from abstract_play.hints.training import prepared_process

    with prepared_process():
        yield


def _steps(summary: dict[str, Any]) -> str:
    return f"{summary['out']}: {summary['env_steps']:,} of {summary['steps']:,} steps in {summary['seconds']:.0f} s."
