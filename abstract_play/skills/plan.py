"""Decides what a call to `train` means: which game, which folders, and whether each holds the same run."""

from dataclasses import replace
from pathlib import Path

from abstract_play.errors import UserError
from abstract_play.games.catalogue import BUNDLED, StoryFile
from abstract_play.runs.folder import RunFolder
from abstract_play.skills.config import BUNDLED_STEPS, PAPER_STEPS, PER_CALL, Config
from abstract_play.skills.extra_losses import require_functions

AGENT = "skills"


def plan_runs(config: Config, story: StoryFile) -> list[Config]:
    """A complete configuration for each seed. Writes nothing, and refuses folders that hold anything else."""
    config = replace(config.resolved(), game=str(story.path))
    require_functions(config.extra_losses)
    name = f"{story.name}-{config.preset}"
    if config.seeds == 1:
        return [fit_to_folder(replace(config, out=config.out or Path("runs", f"{name}-seed{config.seed}")), story)]
    parent = config.out or Path("runs", name)
    RunFolder(parent).check_unused(allowed="seed-*")
    seeds = range(config.seed, config.seed + config.seeds)
    return [fit_to_folder(replace(config, seed=seed, seeds=1, out=parent / f"seed-{seed}"), story) for seed in seeds]


def fit_to_folder(config: Config, story: StoryFile) -> Config:
    """Fills in the budget, from the run already in `config.out` if there is one."""
    folder = folder_of(config)
    if not folder.describes_a_run():
        folder.check_unused()
        config = replace(config, steps=config.steps or default_steps(story))
        config.refuse_idle_settings()
        return replace(config, epsilon_steps=None if config.explores else config.epsilon_steps or config.steps)

    stored, description = stored_config(folder), folder.description()
    config = replace(
        config, steps=config.steps or stored.steps, epsilon_steps=config.epsilon_steps or stored.epsilon_steps
    )
    if description["game_sha256"] != story.sha256:
        raise folder.holds_another_run(f"its story file is {description['game']} ({description['game_sha256'][:8]})")
    folder.check_same_run(stored.to_json(), config.to_json(), PER_CALL)
    return config


def default_steps(story: StoryFile) -> int:
    return BUNDLED_STEPS if story.name == BUNDLED else PAPER_STEPS


def steps_left(config: Config) -> int:
    assert config.steps is not None
    return max(0, config.steps - (folder_of(config).summary() or {}).get("env_steps", 0))


def folder_of(config: Config) -> RunFolder:
    assert config.out is not None
    return RunFolder(config.out)


def stored_config(folder: RunFolder) -> Config:
    settings = folder.settings_of(AGENT)
    try:
        return Config.from_json(settings).resolved()
    except UserError as error:
        raise UserError(f"{folder.path / 'config.json'} is not usable: {error}") from None
