"""Opens a text agent's latest checkpoint, and scores it."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np

from abstract_play.config import Config
from abstract_play.dqn.learner import make_learner
from abstract_play.dqn.policy import Policy
from abstract_play.dqn.replay import text_store
from abstract_play.games.catalogue import find_story
from abstract_play.games.env import TextGame
from abstract_play.games.machine.story import StoryFile
from abstract_play.games.settings import stories_of
from abstract_play.games.transcript import transcript_of
from abstract_play.nn.kernel_choice import choose_kernel
from abstract_play.runs.compile_cache import compile_cache
from abstract_play.runs.folder import RunFolder
from abstract_play.runs.resuming import saved_agent
from abstract_play.support.errors import UserError
from abstract_play.support.printing import printable


def load_policy(run: str | os.PathLike[str], encoder: Any = None) -> Policy:
    """The policy in the latest checkpoint of a run folder. One that was trained with your own `encoder` needs it."""
    config, saved = Config.stored_in(RunFolder(run)).with_encoder(encoder), saved_agent(RunFolder(run))
    agent = config.agent_class()
    learner = make_learner(choose_kernel("auto"), agent.model_for(config), [config.seed], [saved["learner"]])
    store = text_store(config, saved["actor"]["memory"]["vocabulary"], saved["actor"]["memory"].get("embedder"))
    if store.embedder:
        store.embedder.check()
    if (policy := agent.stored_policy(config, saved, learner, store)) is None:
        raise UserError(f"{run} has no policy yet: its network has not learnt a trajectory. Train it further.")
    return policy


def evaluate(
    run: str | os.PathLike[str],
    episodes: int = 10,
    game_seed: int | Literal["random"] | None = None,
    transcript: str | os.PathLike[str] | None = None,
    game: str | os.PathLike[str] | None = None,
    encoder: Any = None,
) -> dict[str, Any]:
    """Plays greedy episodes with a run's latest checkpoint, under the run's own move limit and action set.

    Episodes differ in their skills, and in the emulator's seed if that is "random". Without `game_seed`, the run's.
    `transcript` is a file to write the episodes' text to. `game` is any game to play in place of the run's own, and
    `encoder` is as for `load_policy`.

    For a folder of seeds or a run on several games it returns `{"runs": results}`. A seed's has its folder in `out`,
    or if it cannot be played, only that and the `error`.
    """
    if episodes < 1:
        raise UserError(f"episodes must be at least 1, not {episodes}")
    folder = RunFolder(run)
    seeds = [] if folder.describes_a_run() else folder.seeds()
    results, texts = [], []
    for member in seeds or [folder]:
        place = {"out": str(member.path)} if seeds else {}
        try:
            played = list(_evaluate(member, episodes, game_seed, game, encoder))
        except UserError as error:
            results.append(place | {"error": str(error)})
            continue
        results += [place | result for _, result in played]
        heading = f"##### {printable(member.path.name)} #####\n\n" * bool(seeds)
        texts += [heading + transcript_of(story, result["episodes"]) for story, result in played if transcript]
    if all("error" in result for result in results):
        raise UserError(results[0]["error"])
    if transcript is not None:
        Path(transcript).expanduser().write_text("\n".join(texts), encoding="utf-8")
    return {"runs": results} if seeds or len(results) > 1 else results[0]


def _evaluate(
    folder: RunFolder, episodes: int, game_seed: Any, game: Any, encoder: Any
) -> Iterator[tuple[StoryFile, dict[str, Any]]]:
    config, known = Config.stored_in(folder), folder.description()
    for story in stories_of(folder) if game is None else [find_story(game)]:
        rules = config.rules() if game_seed is None else config.rules(game_seed=game_seed)
        with compile_cache(config.compile_cache), TextGame(story.path, **rules) as env:
            policy = load_policy(folder.path, encoder)
            is_seen = story.sha256 in (known["game_sha256"], *known.get("games", {}).values())
            played = [policy.play([env], seed)[0] for seed in range(episodes)]  # type: ignore[list-item]
        rules["max_moves"] = min(rules["max_moves"], policy.move_limit)
        rules["game_seed"] = "random" if rules["game_seed"] == "random" else played[0]["game_seed"]
        rules |= {} if config.restore is None else {"restore": config.restore}
        rules |= {} if is_seen else {"trained_on": known["game"]}
        mean = float(np.mean([episode["score"] for episode in played]))
        yield story, {"mean": mean, "game": story.name, **rules, **policy.memories[0].store.counts, "episodes": played}
