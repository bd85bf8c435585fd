"""Opens a run's latest checkpoint, and scores it."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from abstract_play.errors import UserError
from abstract_play.games.env import TextGame
from abstract_play.games.memory import Memory as SearchMemory
from abstract_play.optimiser import LearnerState
from abstract_play.printing import printable
from abstract_play.runs.compile_cache import compile_cache
from abstract_play.runs.folder import RunFolder
from abstract_play.runs.run import latest_checkpoint
from abstract_play.skills.config import Config
from abstract_play.skills.engines import make_engine
from abstract_play.skills.plan import stored_config
from abstract_play.skills.policy import Policy, greedy_episodes
from abstract_play.skills.transcript import transcript_of
from abstract_play.text.store import TextStore


def load_checkpoint(folder: RunFolder) -> tuple[Config, dict[str, Any]]:
    """A run's settings, as they apply on this machine, and its latest checkpoint."""
    return replace(stored_config(folder), kernel="auto"), latest_checkpoint(folder)


def load_policy(run: str | os.PathLike[str]) -> Policy:
    """The agent in a run folder's latest checkpoint."""
    config, saved = load_checkpoint(RunFolder(run))
    if config.explores and (saved["learner"]["score"] is None or not saved["updates"]):
        raise UserError(f"{run} has no policy yet: its network has not been taught a route. Train it further.")
    engine = make_engine(config, [config.seed], [LearnerState(**saved["learner"]["state"])])
    store = TextStore(config.max_words, config.max_vocabulary, saved["actor"]["memory"]["vocabulary"])
    if not config.explores:
        return Policy(engine, [store])
    search_memory = SearchMemory()
    search_memory.commit(saved["learner"]["search_memory"])
    return Policy(engine, [store], saved["learner"]["move_limit"], search_memory)


def evaluate(
    run: str | os.PathLike[str],
    episodes: int = 10,
    game_seed: int | Literal["random"] | None = None,
    transcript: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """Plays greedy episodes with a run's latest checkpoint, under the run's own move limit and action set.

    Episodes differ in their skills, and in the emulator's seed if that is "random". Without `game_seed`, the run's.
    `transcript` is a file to write the episodes' text to.

    For a folder of seeds it returns `{"runs": results}`. Each has its folder in `out`, or if it cannot be played, only
    that and the `error`.
    """
    if episodes < 1:
        raise UserError(f"episodes must be at least 1, not {episodes}")
    folder = RunFolder(run)
    seeds = [] if folder.describes_a_run() else folder.seeds()
    results, texts = [], []
    for member in seeds or [folder]:
        place = {"out": str(member.path)} if seeds else {}
        try:
            results.append(place | (result := _evaluate(member, episodes, game_seed)))
        except UserError as error:
            results.append(place | {"error": str(error)})
            continue
        if transcript is not None:
            heading = f"##### {printable(member.path.name)} #####\n\n" * bool(seeds)
            texts.append(heading + transcript_of(member.story(), result["episodes"]))
    if all("error" in result for result in results):
        raise UserError(results[0]["error"])
    if transcript is not None:
        Path(transcript).expanduser().write_text("\n".join(texts), encoding="utf-8")
    return {"runs": results} if seeds else results[0]


def _evaluate(folder: RunFolder, episodes: int, game_seed: int | Literal["random"] | None) -> dict[str, Any]:
    config, story = stored_config(folder), folder.story()
    game_seed = config.game_seed if game_seed is None else game_seed
    assert config.actions is not None and config.max_moves is not None
    with compile_cache(config.compile_cache), TextGame(story.path, config.actions, config.max_moves, game_seed) as game:
        policy = load_policy(folder.path)
        played = [greedy_episodes(policy, [game], seed)[0] for seed in range(episodes)]  # type: ignore[list-item]
    protocol = {"game": story.name, "actions": config.actions, "max_moves": min(config.max_moves, policy.move_limit)}
    protocol["game_seed"] = "random" if game_seed == "random" else played[0]["game_seed"]
    protocol |= {"restore": config.restore} if config.explores else {}
    return {
        "mean": float(np.mean([own["score"] for own in played])),
        **protocol,
        **policy.memories[0].store.counts,
        "episodes": played,
    }
