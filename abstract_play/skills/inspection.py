"""Looks inside a trained agent, on its own replay. A run with a Flax module of your own needs it as `encoder`."""

import os
from collections.abc import Callable
from functools import partial
from itertools import takewhile
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from abstract_play.dqn.batches import DECODER_OF, Layout, make_batch
from abstract_play.dqn.encoder_choice import kind_of
from abstract_play.dqn.replay import Memory, Transitions
from abstract_play.dqn.update import grown
from abstract_play.nn.capacity import Capacities
from abstract_play.nn.compiling import precision
from abstract_play.nn.kernel_choice import choose_kernel
from abstract_play.nn.optimiser import LearnerState
from abstract_play.nn.vocabulary import END, START_MARKERS
from abstract_play.runs.folder import RunFolder
from abstract_play.runs.resuming import saved_agent
from abstract_play.skills.agent import SkillAgent, skill_prior, stored_replay
from abstract_play.skills.objective import Features
from abstract_play.skills.settings import SkillSettings
from abstract_play.support.errors import UserError
from abstract_play.support.validation import checked

_MOST_WORDS = 30


class _Trained:
    def __init__(self, run: str | os.PathLike[str], encoder: Any) -> None:
        stored, saved = RunFolder(run).settings_of(SkillSettings.AGENT), saved_agent(RunFolder(run))
        if "archive" in saved["actor"]:
            raise UserError(f"{run} is a run of `explore`, which has no skills, decoders or replay to look into.")
        config = SkillSettings(**{name: stored[name] for name in stored.keys() & vars(SkillSettings())})
        self.config = config = config.with_encoder(encoder, is_used=kind_of(config.encoder) == "module")
        self.model, self.replay = SkillAgent.model_for(config), stored_replay(config, saved)
        self.memory = Memory.from_state_dict(saved["actor"]["memory"], config)
        state, words = LearnerState(**saved["learner"]["state"]), len(self.memory.store.word_ids)
        self.params = grown(state, self.model, config.seed, words).params

    def on_recent_transitions(self, count: int, function: Callable[[Features], Any]) -> tuple[Transitions, Any]:
        rows = np.random.default_rng(0).permutation(min(self.replay.recent_added, self.replay.recent_size))
        drawn = self.replay.table.take(rows[: checked("count", count, int, {})])
        apply = jax.jit(lambda params, batch: function(Features(self.model.bind(params), self.config, batch, [])))
        batch = make_batch(choose_kernel("auto"), self.memory, drawn, Layout(self.model.layout.encoder), Capacities())
        with precision(self.config.dtype):
            return drawn, jax.device_get(apply(self.params, batch))


def representations(run: str | os.PathLike[str], count: int = 1000, encoder: Any = None) -> dict[str, np.ndarray]:
    """The `skill` [N, Z], `difference` s' - s [N, H] and `state` [N, H] of up to `count` recent transitions."""

    def read(features: Features) -> dict[str, Array]:
        return {"skill": features.skill, "difference": features.next_state - features.state, "state": features.state}

    return _Trained(run, encoder).on_recent_transitions(count, read)[1]


def decodings(run: str | os.PathLike[str], count: int = 8, encoder: Any = None) -> list[dict[str, str]]:
    """The `command` and `reply` of some transitions, and under each decoding term's name its likeliest words."""
    trained = _Trained(run, encoder)
    store, terms = trained.memory.store, trained.model.layout.terms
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

    drawn, written = trained.on_recent_transitions(count, write)
    return [
        {"command": text(store.texts[drawn.action[row]]), "reply": text(store.texts[drawn.next_state[row, 0]])}
        | {term: text(written[term][row]) for term in terms}
        for row in range(len(drawn.action))
    ]


def skill_influence(
    run: str | os.PathLike[str], count: int = 500, skills: int = 16, encoder: Any = None
) -> dict[str, float]:
    """How much z matters, over recent states that offer a choice, each under the same `skills` draws.

    `disagreement` is the chance that two skills choose different commands. `share_of_variance` is the part of the
    variance of the commands' advantages that comes from the skill.
    """
    trained = _Trained(run, encoder)
    drawn = skill_prior(trained.config).draw(
        np.random.default_rng(0), checked("skills", skills, int, {"skills": (2, 1000)})
    )

    def values_under_each(features: Features) -> Array:
        choices, values = features.batch.choices, partial(features.agent.values, features.next_state, features.commands)
        return jnp.stack([values(choices._replace(skill=jnp.tile(z, (len(choices.skill), 1)))) for z in drawn])

    values = np.ma.masked_invalid(trained.on_recent_transitions(count, values_under_each)[1])  # [K, N, A]
    values = values[:, values[0].count(axis=1) > 1]
    if not values.size:
        raise UserError(f"No state in the replay of {run} offers a choice.")
    best, advantages = values.argmax(axis=2), values - values.mean(axis=2, keepdims=True)
    return {
        "disagreement": float((best[:, None] != best).mean() * skills / (skills - 1)),
        "share_of_variance": float(advantages.var(axis=0).mean() / advantages.var()),
    }
