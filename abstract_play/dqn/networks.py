"""The Q-network, as pure Flax Linen modules."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from abstract_play.dqn.batches import Choices
from abstract_play.dqn.encoder_choice import kind_of
from abstract_play.nn.encoders import FrozenEncoders, ModuleEncoders, Transformer
from abstract_play.nn.gru import lookup
from abstract_play.nn.modules import TextEncoders, Texts


class _QHead(nn.Module):
    """Q(s, z, a): [s; z; a] -> H, ReLU -> 1. The first layer is applied in two parts, so that no pair repeats work."""

    size: int

    @nn.compact
    def __call__(self, state: Array, skill: Array, commands: Array, pairs: tuple[Array, ...] | None = None) -> Array:
        """Values [P], from `state` [N, H], `skill` [N, Z] and `commands` [U, H].

        `pairs` has each one's state, its command, and whether it is in use. Without it, they pair up row by row.
        """
        context = jnp.concatenate([state, skill], axis=-1)
        split = context.shape[-1]
        kernel = self.param("kernel", nn.initializers.lecun_uniform(), (split + commands.shape[-1], self.size))
        bias = self.param("bias", nn.initializers.zeros, (self.size,))
        from_state, from_command = context @ kernel[:split] + bias, commands @ kernel[split:]
        if pairs is not None:
            from_state, from_command = lookup(from_state, pairs[0], pairs[2]), lookup(from_command, pairs[1], pairs[2])
        return nn.Dense(1, name="output")(nn.relu(from_state + from_command))[..., 0]


class QNetwork(nn.Module):
    """Reads a state's three texts and each command with an encoder of their own, and scores the pairs."""

    embedding_size: int
    hidden_size: int
    precision: str = "float32"
    skill_size: int = 0
    vocabulary_capacity: int = 0
    encoder: Any = "gru"  # As `checked_encoder` gives it.

    def setup(self) -> None:
        """Names the parts. One that no active loss uses gets no parameters."""
        self.words = nn.Embed(self.vocabulary_capacity, self.embedding_size)
        # There are four: for the observation, the room, the inventory and the commands.
        if (kind := kind_of(self.encoder)) == "gru":
            self.encoders: Any = TextEncoders(4, self.hidden_size, self.precision)
        elif kind == "module":
            self.encoders = ModuleEncoders(self.encoder.value or Transformer, self.hidden_size)
        else:
            self.encoders = FrozenEncoders(self.hidden_size)
        self.state, self.q = nn.Dense(self.hidden_size), _QHead(self.hidden_size)

    def __call__(self, choices: Choices) -> Array:
        """Q-values [N, A] of the last N states, minus infinity for padding."""
        states, commands = self.encode(choices.texts)
        return self.values(states[-len(choices.valid) :], commands, choices)

    def encode(self, texts: Texts) -> tuple[Array, Array]:
        """State vectors [N, H] and command vectors [U, H]."""
        is_frozen = kind_of(self.encoder) == "frozen"
        *fields, commands = self.encoders(texts) if is_frozen else self.encoders(self.words.embedding, texts)
        return self.state(jnp.concatenate(fields, axis=-1)), commands

    def values(self, states: Array, commands: Array, choices: Choices) -> Array:
        """Q-values [N, A] from encoded states and commands, minus infinity for padding."""
        (owners, places), is_used = choices.pairs, jnp.arange(choices.pairs.shape[1]) < choices.valid.sum()
        values = self.q(
            states, choices.skill, commands, (owners, jnp.asarray(choices.actions)[owners, places], is_used)
        )
        owners = jnp.where(is_used, owners, len(states))
        return jnp.full(choices.valid.shape, -jnp.inf).at[owners, places].set(values, mode="drop")

    def value(self, state: Array, skill: Array, action: Array) -> Array:
        """The Q-value [N] of one encoded command [N, H] in each state."""
        return self.q(state, skill, action)
