"""The settings of a run on a task, and of SSI before it. JAX is imported only by the methods that need it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from abstract_play.hints import data
from abstract_play.hints.console import require_extra
from abstract_play.hints.goals import Task
from abstract_play.hints.ppo.settings import Ppo
from abstract_play.hints.tasks import find_task, goal_number
from abstract_play.runs.agent import Agent
from abstract_play.runs.folder import RunFolder
from abstract_play.runs.run import Run
from abstract_play.runs.settings import Problem, Settings
from abstract_play.support.errors import UserError

Method = Literal["ppo", "extlang", "ssi", "shuffled"]
STEPS = 500_000
_RECIPES = {
    "tuned": dict(
        shaping_weight=0.4, action_decay=0.8, gae_lambda=Ppo.gae_lambda, advantage_epsilon=Ppo.advantage_epsilon
    ),
    "released": dict(shaping_weight=1.0, action_decay=1.0, gae_lambda=1.0, advantage_epsilon=1e-5),
}


@dataclass(frozen=True, kw_only=True)
class Training(Ppo, Settings):
    """Episodes and their shaping. Alone, these settings describe SSI: a run without a goal, from stored states."""

    max_moves: int = 1000
    """Steps after which an episode is cut off."""
    recipe: Literal["tuned", "released"] | None = None
    """tuned: R's verdict is a reward. released: it is a potential, as in the authors' code. This also gives the
    defaults of the next four. By default tuned, or the resumed run's."""
    shaping_weight: float | None = None
    """Lambda: the weight of R's reward. 0.4, or as released 1."""
    action_decay: float | None = None
    """In the frequencies that R judges, an action counts this many times as much as the next. 0.8, or as released 1."""
    gae_lambda: float | None = None  # type: ignore[assignment]
    """Lambda of the advantages. 0.95, or as released 1, which makes them returns less values."""
    advantage_epsilon: float | None = None  # type: ignore[assignment]
    """Advantages are divided by their deviation plus this. 0.1, or as released 0.00001."""
    ssi_hints: Literal["generated", "released"] = "generated"
    """SSI's hints: written by H, or those that the authors' model wrote."""
    frames: Path | None = None
    """The authors' atari-lang.zip, or its folder, for H. By default the one in $ABSTRACT_PLAY_HINTS, if any."""

    AGENT = "hints"
    PER_CALL: ClassVar = Settings.PER_CALL | {"frames", "task"}  # Files may move. The task's checksum must stay.
    RANGES: ClassVar = Settings.RANGES | Ppo.RANGES | {"workers": (0, 256), "ssi_seed": (0, 2**32 - 1), "hint": (1, 3)}
    RANGES |= {"action_decay": (0, 1), "death_refund": (0, 1)}

    def find_task(self) -> Task:
        """The start states, the goal and the hint."""
        return Task("stored-states", data.stored_states()[0], None)

    def problem(self) -> Problem:
        """The task's name and checksum."""
        task = self.find_task()
        return Problem(task.name, task.sha256, STEPS)

    def agent(self, run: Run) -> Agent:
        """PPO, which learns from the shaping alone."""
        from abstract_play.hints import methods
        from abstract_play.hints.ppo.agent import PpoAgent

        start = partial(methods.ssi_start, self.ssi_hints == "generated", self.frames, self.progress)
        labels = {"method": "initialisation", "preset": "initialisation", "reading": None}
        return PpoAgent(self, run, self.find_task(), start, labels)

    def lockstep(self) -> Hashable | None:
        """On an accelerator, runs with the same update share one program under `vmap`."""
        import jax

        return None if jax.default_backend() == "cpu" else (self.ppo, self.max_moves)

    @property
    def stacks_seeds(self) -> bool:
        """PPO does."""
        return True

    def defaults(self) -> dict[str, Any]:
        """Those of the recipe, among the others."""
        return super().defaults() | {"recipe": "tuned"} | _RECIPES[self.recipe or "tuned"]

    def completed(self, stored: Self | None) -> Self:
        """A resumed run keeps its recipe. A Python without the emulator is refused."""
        require_extra()
        # Otherwise the error would name a setting that follows from the recipe.
        if stored and self.recipe not in (None, stored.recipe):
            raise self.folder.holds_another_run(f"its recipe is {stored.recipe}, not {self.recipe}")
        return Settings.completed(replace(self, recipe=stored.recipe) if stored else self, stored)

    @classmethod
    def from_json(cls, settings: dict[str, Any]) -> Self:
        """Runs before format 4 name no recipe."""
        return super().from_json({"recipe": "released"} | settings)

    def describe(self, folder: RunFolder) -> None:
        """Also stores the task, so that the folder needs neither the task's file nor the authors' data."""
        task = {"game": "montezuma_revenge", "task": self.find_task().to_json()}
        folder.write_description(self.description() | task, ["ale-py"])

    def default_out(self) -> Path:
        """A folder in the user's cache, where runs on tasks find it."""
        from abstract_play.hints import methods

        fixed = {name: value for name, value in self.resolved().to_json().items() if name not in self.PER_CALL}
        if self.seeds > 1:
            raise UserError("SSI's seeds are cached one at a time: give --seed, and leave out --seeds.")
        return methods.ssi_folder(fixed, self.steps or STEPS, self.frames)


@dataclass(frozen=True, kw_only=True)
class Config(Training):
    """Train a policy on one task."""

    task: int | str = 4
    """A goal from 1 to 15, or the path of a task file."""
    hint: int = 1
    """Which of the goal's three hints."""
    method: Method = "ssi"
    """ppo: no hint. extlang: shaped by the hint. ssi: the same, from SSI's policy. shuffled: by other goals' hints."""
    reading: Literal["released", "intended"] | None = None
    """released: the goals as the authors' code tests them. intended: the jewel is taken, and goal 4 has no shortcut.
    By default intended, or the resumed run's."""
    death_refund: float = 0.9
    """A lost life is paid this share of the shaping that it cuts off."""
    ssi_steps: int = 500_000
    """Steps of SSI before the task. They are not part of --steps."""
    ssi_seed: int = 0
    """The seed of SSI. Runs that share it share one initial policy."""

    AGENT = "hints"
    default_out = Settings.default_out

    def find_task(self) -> Task:
        """The goal with its hint, or the task file."""
        # A stored run of a task file may name a reading, which it never used.
        return find_task(self.task, self.hint, self.reading if self.reading and goal_number(self.task) else "intended")

    def agent(self, run: Run) -> Agent:
        """PPO, with the hints and first weights of the method."""
        from abstract_play.hints import methods
        from abstract_play.hints.ppo.agent import PpoAgent

        task, goal = self.find_task(), goal_number(self.task)
        labels = {"method": self.method, "preset": self.method, "reading": self.reading if goal else None}

        def start() -> Any:
            ssi = self.ssi().folder if self.method == "ssi" else None
            return methods.task_start(self.method, task, goal, ssi, self.progress)

        return PpoAgent(self, run, task, start, labels)

    def ssi(self) -> Training:
        """The planned run of SSI that comes before this task."""
        shared: Any = {field.name: getattr(self, field.name) for field in fields(Training)}
        shared |= {"steps": self.ssi_steps, "seed": self.ssi_seed, "seeds": 1}
        return Training(**shared | {"out": None, "tensorboard": False, "wandb": None}).plan()[0]

    def prerequisites(self) -> Sequence[Settings]:
        """SSI, for that method. A task file's hint is checked before minutes go to it."""
        from abstract_play.hints import methods

        if self.method in ("extlang", "ssi") and goal_number(self.task) is None:
            methods.check_hint(self.find_task().hint, str(self.task), self.progress)
        return [self.ssi()] if self.method == "ssi" else []

    def defaults(self) -> dict[str, Any]:
        """The intended reading, among the other defaults."""
        return super().defaults() | {"reading": "intended"}

    def completed(self, stored: Self | None) -> Self:
        """A resumed run keeps its reading."""
        if stored is None:
            find_task(self.task, self.hint, self.reading or "intended")  # It refuses a reading for a task file.
        return Training.completed(replace(self, reading=self.reading or stored.reading) if stored else self, stored)

    def variant(self) -> dict[str, Any]:
        """The method, then the given settings that change the experiment."""
        given = super().variant()
        return {"method": self.method} | {name: given[name] for name in given if name not in ("agent", "hint")}

    def idle_settings(self) -> dict[str, str]:
        """The settings that the method leaves without effect, each with the reason."""
        names = [] if self.method == "ssi" else ["ssi_steps", "ssi_seed", "ssi_hints"]
        names += ["shaping_weight", "action_decay", "death_refund"] * (self.method == "ppo")
        by_recipe = {"death_refund": "with recipe=released"} if self.recipe == "released" else {}
        return by_recipe | dict.fromkeys(names, f"with method={self.method}")


def stored_run(folder: RunFolder) -> tuple[Training, Task]:
    """The settings and the task of a run on a task, or of SSI."""
    config = (Config if "method" in folder.settings_of(Training.AGENT) else Training).stored_in(folder)
    try:
        return config, Task.from_json(folder.description()["task"])
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{folder.path / 'config.json'} is not usable: {error}") from None
