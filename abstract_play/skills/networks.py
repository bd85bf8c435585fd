"""The agent's networks, as pure Flax Linen modules."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from abstract_play.skills.batches import DECODER_OF, Batch, Choices
from abstract_play.skills.config import Config
from abstract_play.text.modules import TextDecoders, TextEncoders, Texts


class Mlp(nn.Module):
    hidden: int
    outputs: int

    @nn.compact
    def __call__(self, *inputs: Array) -> Array:
        hidden = nn.Dense(self.hidden, name="hidden")(jnp.concatenate(inputs, axis=-1))
        return nn.Dense(self.outputs, name="output")(nn.relu(hidden))


class QHead(nn.Module):
    """Q(s, z, a): [s; z; a] -> H, ReLU -> 1. The first layer is applied in two parts, so that no pair repeats work."""

    size: int

    @nn.compact
    def __call__(self, state: Array, skill: Array, commands: Array, actions: Array) -> Array:
        """Values [N, A] of `commands[actions]`, for `state` [N, H], `skill` [N, Z] and `commands` [U, H]."""
        context = jnp.concatenate([state, skill], axis=-1)
        split = context.shape[-1]
        kernel = self.param("kernel", nn.initializers.lecun_uniform(), (split + commands.shape[-1], self.size))
        bias = self.param("bias", nn.initializers.zeros, (self.size,))
        from_actions = (commands @ kernel[split:]).at[actions].get(mode="promise_in_bounds")
        hidden = (context @ kernel[:split] + bias)[:, None] + from_actions
        return nn.Dense(1, name="output")(nn.relu(hidden))[..., 0]


class Agent(nn.Module):
    """Every network. One that no active loss uses gets no parameters."""

    config: Config
    vocabulary_capacity: int

    def setup(self) -> None:
        config, size = self.config, self.config.hidden_size
        self.words = nn.Embed(self.vocabulary_capacity, config.embedding_size)
        self.encoders = TextEncoders(4, size, config.dtype)  # Observation, look, inventory, action.
        self.decoders = TextDecoders(2, size, config.dtype)  # Action, next state.
        self.state = nn.Dense(size)
        self.q = QHead(size)
        self.skill_head = nn.Dense(size)
        self.trajectory_head = nn.Dense(size)
        self.inverse_dynamics = Mlp(2 * size, size)
        self.forward_dynamics = Mlp(2 * size, size)
        self.diayn_head = Mlp(size, config.skill_size * (1 if config.skills == "discrete" else 2))

    def __call__(self, choices: Choices) -> Array:
        """Q-values [N, A], minus infinity for padding."""
        states, commands = self.encode(choices.texts)
        return self.values(states, commands, choices)

    @nn.compact
    def extra_head(self, name: str, outputs: int, *inputs: Array) -> Array:
        return Mlp(self.config.hidden_size, outputs, name=name)(*inputs)

    def encode(self, texts: Texts) -> tuple[Array, Array]:
        """State vectors [N, H] and command vectors [U, H]."""
        *fields, commands = self.encoders(self.words.embedding, texts)
        return self.state(jnp.concatenate(fields, axis=-1)), commands

    def values(self, states: Array, commands: Array, choices: Choices) -> Array:
        return jnp.where(choices.valid, self.q(states, choices.skill, commands, choices.actions), -jnp.inf)

    def trajectory(self, state: Array, action: Array, next_state: Array) -> Array:
        """The feature omega [B, ...] that a skill should explain."""
        parts = {"state": state, "action": action, "next": next_state, "difference": next_state - state}
        return jnp.concatenate([parts[name] for name in self.config.trajectory.split("-")], axis=-1)

    def decoder_start(self, term: str, state: Array, action: Array, next_state: Array) -> Array:
        """The vectors [B, H] from which a decoder writes."""
        if term == "inverse":
            return self.inverse_dynamics(state, next_state - state)
        return action if term == "recovery" else state + self.forward_dynamics(state, action)

    def decode(self, terms: list[str], state: Array, action: Array, next_state: Array, batch: Batch) -> Array:
        """The negative log-likelihood of each of `terms`, summed over the batch."""
        starts = [
            jax.named_call(partial(self.decoder_start, own), name=own)(state, action, next_state) for own in terms
        ]
        assert batch.targets is not None
        which = [DECODER_OF[term] for term in terms]
        return self.decoders(self.words.embedding, which, jnp.stack(starts), batch.targets, batch.known_words)
