"""Looks inside a trained agent, on its own replay."""

import os
from collections.abc import Callable
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from abstract_play.errors import UserError
from abstract_play.optimiser import LearnerState, Params
from abstract_play.runs.folder import RunFolder
from abstract_play.runs.settings import checked
from abstract_play.skills import learner
from abstract_play.skills.actor import draw_skills
from abstract_play.skills.batches import DECODER_OF, Batch, decoding_terms
from abstract_play.skills.config import Config
from abstract_play.skills.engines import batch_for
from abstract_play.skills.evaluation import load_checkpoint
from abstract_play.skills.networks import Agent
from abstract_play.skills.objective import Features
from abstract_play.skills.replay import Memory, Replay, Transitions
from abstract_play.text.store import END, START_MARKERS

_MOST_WORDS = 30


class Trained(NamedTuple):
    config: Config
    params: Params
    memory: Memory
    replay: Replay


def open_run(run: str | os.PathLike[str]) -> Trained:
    config, saved = load_checkpoint(RunFolder(run))
    memory = Memory.from_state_dict(config, saved["actor"]["memory"])
    replay = Replay.from_state_dict(config, saved["actor"]["replay"])
    state = LearnerState(**saved["learner"]["state"])
    capacity = learner.vocabulary_capacity(config, len(memory.store.word_ids))
    return Trained(config, jax.device_put(learner.grown(state, config, config.seed, capacity).params), memory, replay)


def representations(run: str | os.PathLike[str], count: int = 1000) -> dict[str, np.ndarray]:
    """The `skill` [N, Z], `difference` s' - s [N, H] and `state` [N, H] of up to `count` recent transitions."""

    def read(features: Features) -> dict[str, Array]:
        return {"skill": features.skill, "difference": features.next_state - features.state, "state": features.state}

    return _on_recent_transitions(open_run(run), count, read)[1]


def decodings(run: str | os.PathLike[str], count: int = 8) -> list[dict[str, str]]:
    """The `command` and `reply` of some transitions, and under each decoding term's name its likeliest words."""
    trained = open_run(run)
    store, terms = trained.memory.store, decoding_terms(trained.config.weights)
    vocabulary = list(store.word_ids)

    def write(features: Features) -> dict[str, Array]:
        agent, written = features.agent, {}
        for term in terms:
            starts = agent.decoder_start(term, features.state, features.action, features.next_state)
            decoder, noise = DECODER_OF[term], jnp.zeros((_MOST_WORDS, 1))
            # The first marker asks for a command, and the second for the game's reply.
            arguments = agent.words.embedding, decoder, START_MARKERS[decoder], starts, noise, len(vocabulary)
            written[term] = agent.decoders.write(*arguments)
        return written

    def text(words: np.ndarray) -> str:
        return " ".join(vocabulary[word] for word in takewhile(END.__ne__, words[:_MOST_WORDS].tolist()))

    drawn, written = _on_recent_transitions(trained, count, write)
    return [
        {"command": text(store.texts[drawn.action[row]]), "reply": text(store.texts[drawn.next_state[row, 0]])}
        | {term: text(written[term][row]) for term in terms}
        for row in range(len(drawn.action))
    ]


def skill_influence(run: str | os.PathLike[str], count: int = 500, skills: int = 16) -> dict[str, float]:
    """How much z matters, over recent states that offer a choice, each under the same `skills` draws.

    `disagreement` is the chance that two skills choose different commands. `share_of_variance` is the part of the
    variance of the commands' advantages that comes from the skill.
    """
    trained = open_run(run)
    drawn = draw_skills(trained.config, np.random.default_rng(0), checked("skills", skills, int, {"skills": (2, 1000)}))

    def values_under_each(features: Features) -> Array:
        choices, values = features.batch.choices, partial(features.agent.values, features.next_state, features.commands)
        return jnp.stack([values(choices._replace(skill=jnp.tile(own, (len(choices.skill), 1)))) for own in drawn])

    values = np.ma.masked_invalid(_on_recent_transitions(trained, count, values_under_each)[1])  # [K, N, A]
    values = values[:, values[0].count(axis=1) > 1]
    if not values.size:
        raise UserError(f"No state in the replay of {run} offers a choice.")
    best, advantages = values.argmax(axis=2), values - values.mean(axis=2, keepdims=True)
    return {
        "disagreement": float((best[:, None] != best).mean() * skills / (skills - 1)),
        "share_of_variance": float(advantages.var(axis=0).mean() / advantages.var()),
    }


def _on_recent_transitions(
    trained: Trained, count: int, function: Callable[[Features], Any]
) -> tuple[Transitions, Any]:
    config, params, memory, replay = trained
    rows = np.random.default_rng(0).permutation(min(replay.recent_added, replay.recent_size))
    drawn = replay.table.take(rows[: checked("count", count, int, {})])

    @jax.jit
    def apply(params: Params, batch: Batch) -> Any:
        return function(Features(Agent(config, learner.capacity_of(params)).bind({"params": params}), batch, []))

    return drawn, jax.device_get(apply(params, batch_for(config, memory, drawn, [])))
