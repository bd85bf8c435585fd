"""The settings that every agent has, and how settings decide a run's folder and budget."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from abstract_play.runs import trackers
from abstract_play.runs.agent import Agent
from abstract_play.runs.folder import RunFolder
from abstract_play.runs.run import Run
from abstract_play.support.errors import UserError
from abstract_play.support.validation import check_fields


class Problem(NamedTuple):
    """The game or task that a run trains on. Runs on different checksums are never mixed."""

    name: str
    sha256: str
    default_steps: int = 100_000


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The budget, the seeds and the folder of a run, and how it is watched."""

    steps: int | None = None
    """Environment steps over all environments. A resumed run keeps its own, unless this is given."""
    minutes: float | None = None
    """Save and stop after this much wall time. The same command resumes."""
    seed: int = 0
    """Seeds the weights and every random choice of the agent."""
    seeds: int = 1
    """Train this many independent agents, from --seed upward, each in its own folder OUT/seed-N."""
    out: Path | None = None
    """The run folder. By default one in runs/, named after the game or task, the agent and the seed."""
    checkpoint_minutes: float = 2.0
    """Wall time between checkpoints."""
    workers: int | None = None
    """Processes that step the games beside this one: by default one fewer than the usable cores."""
    compile_cache: bool = True
    """Keep compiled programs in the user's cache folder, unless JAX has been given a cache of its own."""
    progress: bool = True
    """Show progress on standard error."""
    tensorboard: bool = False
    """Also write metrics for TensorBoard, to OUT/tensorboard. Needs the tensorboard extra."""
    wandb: str | None = None
    """Also send metrics to this Weights & Biases project. Needs the wandb extra."""

    AGENT: ClassVar[str]  # The name in run folders and reports. By default the class's own.
    # These may change when a run is resumed. Every other setting makes it a different run.
    PER_CALL: ClassVar = {"steps", "minutes", "seeds", "out", "checkpoint_minutes", "workers", "compile_cache"}
    PER_CALL |= {"progress", "tensorboard", "wandb"}
    # The least and greatest values. Other numbers must be positive, but a NAME_weight may be 0.
    RANGES: ClassVar[dict[str, tuple[float, float]]] = {
        "seed": (0, 2**32 - 1),
        "seeds": (1, 4096),
        "workers": (0, 4096),
    }

    def __init_subclass__(cls) -> None:
        cls.AGENT = vars(cls).get("AGENT", cls.__name__)

    def __post_init__(self) -> None:
        check_fields(self, self.RANGES)

    def agent(self, run: Run) -> Agent:
        """Builds the agent."""
        raise NotImplementedError(f"{type(self).__name__} has no agent")

    def problem(self) -> Problem:
        """Finds the game or task. By default the agent has just one, which is named after it."""
        return Problem(self.AGENT, "")

    def lockstep(self) -> Hashable | None:
        """Runs with equal keys can be stepped by one agent, as on an accelerator. None gives each its own process."""
        return None

    @property
    def stacks_seeds(self) -> bool:
        """Whether `lockstep` has a key on an accelerator. A sweep asks this, as it must not open one itself."""
        return False

    def prerequisites(self) -> Sequence["Settings"]:
        """Planned runs that must be finished before this one begins. Several runs may share one."""
        return ()

    def defaults(self) -> dict[str, Any]:
        """The value that each setting has when it is not given."""
        return {field.name: field.default for field in fields(self)}

    def idle_settings(self) -> dict[str, str]:
        """The settings that the others leave without effect, each with the reason."""
        return {}

    def given(self) -> dict[str, Any]:
        """The settings that differ from their defaults."""
        defaults = self.defaults()
        return {name: value for name, value in vars(self).items() if value not in (None, defaults[name])}

    def variant(self) -> dict[str, Any]:
        """What names this experiment in sweeps and reports: the agent, then the given settings that change it."""
        stored = self.to_json()
        return {"agent": self.AGENT} | {
            name: stored[name] for name in self.given() if name not in {*self.PER_CALL, "seed"}
        }

    def resolved(self) -> Self:
        """These settings with the defaults filled in for those that are None."""
        return replace(self, **{name: value for name, value in self.defaults().items() if getattr(self, name) is None})

    def completed(self, stored: Self | None) -> Self:
        """These settings with nothing left open. `stored` are those of the run that they resume, if any."""
        return replace(self.resolved(), steps=self.steps or (stored and stored.steps) or self.problem().default_steps)

    def description(self) -> dict[str, Any]:
        """The part of config.json that says what was trained. It has no `out`, because a folder may move."""
        name, sha256, _ = self.problem()
        identity = {"agent": self.AGENT, "game": name, "game_sha256": sha256, "variant": self.variant()}
        return identity | {"settings": self.to_json() | {"out": None}}

    def describe(self, folder: RunFolder) -> None:
        """Writes config.json, and anything else that the run needs in order to be opened elsewhere."""
        folder.write_description(self.description())

    def default_out(self) -> Path:
        """The run's folder, or with several seeds their parent, when `out` is not given."""
        family = next(iter(self.variant().values()))
        return Path("runs", f"{self.problem().name}-{family}" + f"-seed{self.seed}" * (self.seeds == 1))

    def plan(self) -> list[Self]:
        """Complete settings for each seed, with its folder. Writes nothing. Another run's folder is refused."""
        trackers.require(self.tensorboard, self.wandb)
        out = self.out or self.default_out()
        if self.seeds > 1:
            RunFolder(out).check_unused(allowed="seed-*")
            seeds = range(self.seed, self.seed + self.seeds)
            return [replace(self, seed=seed, seeds=1, out=out / f"seed-{seed}").plan()[0] for seed in seeds]
        folder = RunFolder(out)
        stored = self.stored_in(folder) if folder.describes_a_run() else None
        planned = replace(self, out=out).completed(stored)
        planned.check_folder()
        for name, reason in () if stored else planned.idle_settings().items():
            if name in planned.given():
                raise UserError(f"{name} has no effect {reason}. Leave it out.")
        return [planned]

    def check_folder(self) -> None:
        """Refuses a planned run's folder if it holds another run, or other files."""
        folder, problem = self.folder, self.problem()
        if not folder.describes_a_run():
            return folder.check_unused()
        before, now = self.stored_in(folder).to_json(), self.to_json()
        for name in [*self.variant(), *now]:  # A preset comes before the settings that follow from it.
            if name not in self.PER_CALL and now.get(name) != before.get(name):
                raise folder.holds_another_run(f"its {name} is {before[name]}, not {now[name]}")
        if (sha256 := folder.description()["game_sha256"]) != problem.sha256:
            raise folder.holds_another_run(f"its game or task ({sha256[:8]}) is not this {problem.name}")

    @property
    def folder(self) -> RunFolder:
        """The folder of a planned run."""
        assert self.out is not None
        return RunFolder(self.out)

    def steps_left(self) -> int:
        """The steps that a planned run has yet to take."""
        return max(0, (self.steps or 0) - (self.folder.summary() or {}).get("env_steps", 0))

    def to_json(self) -> dict[str, Any]:
        """The settings as JSON values."""
        return {name: os.fspath(value) if isinstance(value, Path) else value for name, value in vars(self).items()}

    @classmethod
    def stored_in(cls, folder: RunFolder) -> Self:
        """The settings of the run in `folder`, which must be of this agent."""
        settings = folder.settings_of(cls.AGENT)
        try:
            return cls.from_json(settings)
        except UserError as error:
            raise UserError(f"{folder.path / 'config.json'} is not usable: {error}") from None

    @classmethod
    def from_json(cls, settings: dict[str, Any]) -> Self:
        """The inverse of `to_json`."""
        if unknown := settings.keys() - {field.name for field in fields(cls)}:
            raise UserError(f"this version of the agent has no setting {min(unknown)!r}")
        return cls(**settings).resolved()
