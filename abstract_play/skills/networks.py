"""The skill agent's networks, as pure Flax Linen modules."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from abstract_play.dqn.batches import DECODER_OF, Batch
from abstract_play.dqn.networks import QNetwork
from abstract_play.nn.modules import TextDecoders


class _Mlp(nn.Module):
    hidden: int
    outputs: int

    @nn.compact
    def __call__(self, *inputs: Array) -> Array:
        hidden = nn.Dense(self.hidden, name="hidden")(jnp.concatenate(inputs, axis=-1))
        return nn.Dense(self.outputs, name="output")(nn.relu(hidden))


class SkillNetwork(QNetwork):
    """The Q-network with the paper's discriminator, dynamics models and decoders."""

    discrete_skills: bool = False

    def setup(self) -> None:
        """Names the parts. One that no active loss uses gets no parameters."""
        super().setup()
        size = self.hidden_size
        self.decoders = TextDecoders(2, size, self.precision)  # Action, next state.
        self.skill_head, self.trajectory_head = nn.Dense(size), nn.Dense(size)
        self.inverse_dynamics, self.forward_dynamics = _Mlp(2 * size, size), _Mlp(2 * size, size)
        self.diayn_head = _Mlp(size, self.skill_size * (1 if self.discrete_skills else 2))

    @nn.compact
    def extra_head(self, name: str, outputs: int, *inputs: Array) -> Array:
        """An MLP of an extra loss's own. One `name` shares one set of weights."""
        return _Mlp(self.hidden_size, outputs, name=name)(*inputs)

    def decoder_start(self, term: str, state: Array, action: Array, next_state: Array) -> Array:
        """The vectors [B, H] from which a decoder writes."""
        if term == "inverse":
            return self.inverse_dynamics(state, next_state - state)
        return action if term == "recovery" else state + self.forward_dynamics(state, action)

    def decode(self, terms: list[str], state: Array, action: Array, next_state: Array, batch: Batch) -> Array:
        """The negative log-likelihood of each of `terms`, summed over the batch."""
        starts = [
            jax.named_call(partial(self.decoder_start, term), name=term)(state, action, next_state) for term in terms
        ]
        assert batch.targets is not None
        which = [DECODER_OF[term] for term in terms]
        return self.decoders(self.words.embedding, which, jnp.stack(starts), batch.targets, batch.known_words)
