"""Opens a text agent's latest checkpoint, and scores it."""

import os
from pathlib import Path
from typing import Any, Literal

import numpy as np

from abstract_play.config import Config
from abstract_play.dqn.learner import make_learner
from abstract_play.dqn.policy import Policy
from abstract_play.games.env import TextGame
from abstract_play.games.settings import story_of
from abstract_play.games.transcript import transcript_of
from abstract_play.nn.cpu import choose_kernel
from abstract_play.nn.vocabulary import TextStore
from abstract_play.runs.compile_cache import compile_cache
from abstract_play.runs.folder import RunFolder
from abstract_play.runs.resuming import saved_agent
from abstract_play.support.errors import UserError
from abstract_play.support.printing import printable


def load_policy(run: str | os.PathLike[str]) -> Policy:
    """The policy in the latest checkpoint of a run folder."""
    config, saved = Config.stored_in(RunFolder(run)), saved_agent(RunFolder(run))
    agent = config.agent_class()
    learner = make_learner(choose_kernel("auto"), agent.model_for(config), [config.seed], [saved["learner"]])
    store = TextStore(config.max_words, config.max_vocabulary, saved["actor"]["memory"]["vocabulary"])
    if (policy := agent.stored_policy(config, saved, learner, store)) is None:
        raise UserError(f"{run} has no policy yet: its network has not learnt a trajectory. Train it further.")
    return policy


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
            texts.append(heading + transcript_of(story_of(member), result["episodes"]))
    if all("error" in result for result in results):
        raise UserError(results[0]["error"])
    if transcript is not None:
        Path(transcript).expanduser().write_text("\n".join(texts), encoding="utf-8")
    return {"runs": results} if seeds else results[0]


def _evaluate(folder: RunFolder, episodes: int, game_seed: int | Literal["random"] | None) -> dict[str, Any]:
    config, story = Config.stored_in(folder), story_of(folder)
    rules = config.rules() if game_seed is None else config.rules(game_seed=game_seed)
    with compile_cache(config.compile_cache), TextGame(story.path, **rules) as game:
        policy = load_policy(folder.path)
        played = [policy.play([game], seed)[0] for seed in range(episodes)]  # type: ignore[list-item]
    rules["max_moves"] = min(rules["max_moves"], policy.move_limit)
    rules["game_seed"] = "random" if rules["game_seed"] == "random" else played[0]["game_seed"]
    rules |= {} if config.restore is None else {"restore": config.restore}
    mean = float(np.mean([episode["score"] for episode in played]))
    return {"mean": mean, "game": story.name, **rules, **policy.memories[0].store.counts, "episodes": played}
