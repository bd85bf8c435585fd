"""What the scripts for the paper's tables and figures share: their flags, and a sweep followed by a report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import tyro

from abstract_play import Config, UserError, report, sweep
from abstract_play.games.settings import PAPER_STEPS
from abstract_play.studies.paper import EXPERIMENTS, Arm
from abstract_play.studies.sweep import Outcome
from abstract_play.support.printing import prepare_program


@dataclass(frozen=True)
class Settings:
    games: tuple[str, ...]
    """Suite names or story files."""
    seeds: tuple[int, ...] = (0, 1, 2)
    """The paper does not say how many it used."""
    steps: int = PAPER_STEPS
    """Environment steps of each run."""
    actions: Literal["fast", "extended", "jericho"] = "fast"
    """How valid commands are found. The paper used jericho, which is far slower."""
    runs: Path = Path("runs")
    """Where the runs are kept. The scripts share those that they have in common."""
    out: Path = Path("reports")
    """The results go in a folder under this one that is named after the script."""
    jobs: int | None = None
    """Jobs at once: by default one for each core or accelerator, or all of them on Slurm."""
    slurm: bool = False
    """Submit the runs to Slurm and wait for them."""
    sbatch: dict[str, str] = field(default_factory=dict)
    """Options for those jobs, in pairs, such as: partition gpu gres gpu:1 time 60."""


def train(settings: Settings, arms: Sequence[Arm]) -> Outcome:
    configs = [
        Config(game, steps=settings.steps, seed=seed, actions=settings.actions, **arm.settings)
        for seed in settings.seeds
        for game in settings.games
        for arm in arms
    ]
    if settings.sbatch and not settings.slurm:
        raise UserError("--sbatch needs --slurm.")
    return sweep(configs, settings.runs, settings.jobs, settings.slurm and settings.sbatch)


def run_script(description: str | None, default: Settings, arms: Sequence[Arm], show: Callable[..., None]) -> None:
    """Trains, then calls `show(settings, outcome)` unless every run failed."""
    prepare_program()
    try:
        settings = tyro.cli(Settings, default=default, description=description)
        outcome = train(settings, arms)
        if len(outcome.failures) < len(outcome.folders):
            show(settings, outcome)
    except UserError as error:
        raise SystemExit(error) from None
    except KeyboardInterrupt:
        raise SystemExit("Stopped. The same command resumes.") from None
    if outcome.failures:
        raise SystemExit("Some runs failed, as listed above. The same command tries them again.")


def reproduce(name: str, description: str | None) -> None:
    def show(settings: Settings, outcome: Outcome) -> None:
        print(report(outcome.folders, settings.out / name, paper=[name]))

    run_script(description, Settings(EXPERIMENTS[name].games), EXPERIMENTS[name].arms, show)
