"""The settings of the network and of Q-learning. Importing this module does not import JAX."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

from abstract_play.dqn.encoder_choice import checked_encoder, is_pretrained, require_code
from abstract_play.dqn.transfer import checked_source
from abstract_play.games.settings import GameSettings
from abstract_play.support.errors import UserError


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(GameSettings):
    """The network that scores commands, and its updates."""

    num_envs: int = 8
    """Games played at once. There is one update for each step of all of them. For explore, rollouts in a round."""
    encoder: Any = "gru"
    """What reads texts: gru, transformer, a Flax module's class, a function from strings to vectors, or the name or
    folder of a sentence-transformers model. The last two stay frozen."""
    embedding_size: int = 128
    """Size of a word's embedding."""
    hidden_size: int = 128
    """Size of the GRUs and of the state and action vectors."""
    max_words: int = 1024
    """Longer texts are cut to this many words, and counted in texts_cut."""
    max_vocabulary: int = 16_384
    """Once this many words are known, new ones are read as one unknown word, and counted in unknown_words."""
    learning_rate: float | None = None
    """Adam's step size: 0.0001, or 0.002 for explore."""
    max_gradient_norm: float = 5.0
    """The gradient is clipped to this norm."""
    batch_size: int = 64
    """Transitions in an update."""
    dtype: Literal["float32", "tf32", "bfloat16"] = "float32"
    """Precision of matrix products on a GPU or TPU. tf32 is for all of them, and bfloat16 for those of the GRUs and
    decoders. Weights, sums and Adam stay float32."""
    kernel: Literal["auto", "packed", "padded", "pallas"] = "auto"
    """What runs the GRUs. auto is packed on a CPU and pallas on a Hopper GPU, if they pass their checks there, and
    otherwise padded. The mathematics is the same."""
    threads: int | None = None
    """Threads of an update on a CPU: by default one for each usable core, up to 8. Results do not depend on it."""
    log_every: int = 100
    """Updates between lines of metrics.jsonl. For explore, steps over --num-envs."""

    PER_CALL: ClassVar = GameSettings.PER_CALL | {"kernel", "threads"}
    RANGES: ClassVar = GameSettings.RANGES | dict.fromkeys(("embedding_size", "hidden_size"), (1, 8192))
    RANGES |= {"num_envs": (1, 4096), "batch_size": (2, 2**16), "max_vocabulary": (16, math.inf), "threads": (1, 16)}

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "encoder", checked_encoder(self.encoder))
        if self.num_envs < len(self.games):
            raise UserError(f"num_envs must be at least the number of games, {len(self.games)}, not {self.num_envs}")

    def completed(self, stored: Self | None) -> Self:
        """Also refuses an encoder whose code is missing."""
        require_code(self.encoder if self.encoder != "gru" or stored is None else stored.encoder)
        return super().completed(stored)

    def with_encoder(self, encoder: Any, is_used: bool = True) -> Self:
        """A stored run's settings with the code of its encoder, or with its model's new name or folder."""
        given, stored = self.encoder if encoder is None else checked_encoder(encoder), self.encoder
        if given != stored and not (is_pretrained(given) and is_pretrained(stored)):
            raise UserError(f"This run was trained with the encoder {stored}, not {given}.")
        if is_used:
            require_code(given)
        return replace(self, encoder=given)


@dataclass(frozen=True, kw_only=True)
class QSettings(NetworkSettings):
    """Acting, the replay and the Q loss. `explore` reads none of these."""

    acting: Literal["epsilon", "softmax"] | None = None
    """Explore epsilon-greedily, or sample from the softmax of Q."""
    final_epsilon: float = 0.05
    """Epsilon falls exponentially from 1 to this."""
    epsilon_steps: int | None = None
    """Steps over which epsilon falls. By default, the --steps with which the run began."""
    temperature: float = 1.0
    """Temperature of the softmax of Q."""
    q_error: Literal["squared", "huber"] | None = None
    """How the temporal-difference error is penalised."""
    discount: float = 0.9
    """Gamma."""
    replay_size: int = 10_000
    """Transitions that the replay holds."""
    best_share: float = 0.4
    """Share of the replay, and of each batch, kept for episodes that equal the best score so far."""
    updates_per_dispatch: int = 1
    """Take this many steps with the same weights, then as many updates, which an accelerator gets in one call."""
    evaluate_every: int = 1000
    """Updates between evaluations: a greedy episode, and the paper's test."""
    init_from: Any = None
    """A run folder whose weights and vocabulary a new run starts from."""
    trace: bool = False
    """Write a JAX profiler trace of ten updates to OUT/trace."""

    PER_CALL: ClassVar = NetworkSettings.PER_CALL | {"trace"}
    RANGES: ClassVar = NetworkSettings.RANGES | dict.fromkeys(("final_epsilon", "discount", "best_share"), (0, 1))
    RANGES |= {"replay_size": (1, 10**8), "updates_per_dispatch": (1, 4096)}

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "init_from", checked_source(self.init_from))

    def completed(self, stored: Self | None) -> Self:
        """A resumed run no longer needs the run that it started from."""
        config = super().completed(stored)
        return replace(config, init_from=stored.init_from) if stored and self.init_from is None else config
