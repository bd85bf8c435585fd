"""Supervised learning of demonstrations: their table, the loss, and the updates that fit the network to them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from abstract_play.dqn.batches import Batch
from abstract_play.dqn.learner import Learner
from abstract_play.dqn.networks import QNetwork
from abstract_play.dqn.replay import Memory, Situations
from abstract_play.explore.plans import Demonstration

_MARGIN = 1.0  # By which a choice must lead, so that another machine's rounding cannot change it.
_EMPHASIS = 3.0  # More, and the rest is forgotten for the sake of the last wrong answers.
_MOST_UPDATES, _PATIENCE = 1500, 12  # The second counts checks that bring no fewer wrong answers.


class Demonstrations(NamedTuple):
    """Demonstrations as ids, with the methods that a learner needs of `Transitions`."""

    state: np.ndarray  # [B, 3] Text ids.
    action: np.ndarray  # [B] The text id of the command to choose.
    actions: np.ndarray  # [B] The id of the list of valid commands.
    reward = None  # type: ignore[misc]

    @classmethod
    def zeros(cls, shape: tuple[int, ...], skill_width: int = 0) -> "Demonstrations":
        """Empty demonstrations of this leading shape."""
        return cls(*(np.zeros(shape + extra, np.int32) for extra in [(3,), (), ()]))

    @property
    def situations(self) -> Situations:
        """The states to encode, with their commands and no skill."""
        return Situations(self.state, self.actions, np.zeros((len(self.state), 0), np.float32))

    def take(self, index: Any) -> "Demonstrations":
        """The rows at `index`."""
        return Demonstrations(*(column[index] for column in self))


def cloning_loss(network: QNetwork, batch: Batch, names: list[str]) -> tuple[dict[str, Array], dict[str, Array]]:
    """Behaviour cloning: the mean cross-entropy of the chosen commands, under a softmax of the valid ones' values."""
    states, commands = network.encode(batch.choices.texts)
    chosen = network.value(states, batch.choices.skill, commands[batch.action])
    totals = jax.nn.logsumexp(network.values(states, commands, batch.choices), axis=1)
    return {"imitation": (totals - chosen).mean()}, {}


class Fit:
    """Fits a learner to a set of demonstrations, which replace the texts in `memory`."""

    def __init__(self, demonstrations: Sequence[Demonstration], memory: Memory, batch_size: int, width: int) -> None:
        self._memory, self._batch_size, self._width = memory, batch_size, width
        memory.prune()
        states, actions = zip(*(memory.read(*shown[:2]) for shown in demonstrations), strict=True)
        choices = [memory.store.add(shown.choice) for shown in demonstrations]
        self.examples = Demonstrations(*(np.array(ids, np.int32) for ids in (states, choices, actions)))
        self._answers = np.array([shown.commands.index(shown.choice) for shown in demonstrations])
        self.is_stuck = False  # The latest `updates` gave up with many wrong answers.

    def updates(self, learner: Learner, random: np.random.Generator, stop: Callable[[], bool]) -> Iterator[list[float]]:
        """Updates until every choice is right, drawing wrong ones more often. Yields each update's metrics [M]."""
        count, size, updates = len(self._answers), self._batch_size, 0
        burst, trouble = max(8, 2 * count // size), np.zeros(count)
        fewest, idle_checks, self.is_stuck = count + 1, 0, False
        while len(wrong := self._wrong(learner)) and updates < _MOST_UPDATES and not stop():
            fewest, idle_checks = min(fewest, len(wrong)), (idle_checks + 1) * (len(wrong) >= fewest)
            if idle_checks > _PATIENCE and fewest > count // 20:
                self.is_stuck = True
                return
            trouble *= 0.5
            trouble[wrong] += _EMPHASIS
            batches = random.choice(count, (burst, 1, 1, size), p=(1 + trouble) / (1 + trouble).sum()).astype(np.int32)
            pending = [learner.update([self._memory], [self.examples], rows) for rows in batches]
            yield from (metrics()[0, 0].tolist() for metrics in pending)
            updates += burst

    def _wrong(self, learner: Learner) -> np.ndarray:
        count, width, wrong = len(self._answers), self._width, []
        groups = np.resize(np.arange(count), (-(-count // width), width))  # In the shape that acting has compiled.
        pending = [learner.q_values([self._memory], [self.examples.take(rows).situations]) for rows in groups]
        for rows, result in zip(groups, pending, strict=True):
            values = result()[0]
            right = values[np.arange(width), self._answers[rows]]
            wrong.append(rows[np.count_nonzero(~(values < right[:, None] - _MARGIN), axis=1) > 1])
        return np.unique(np.concatenate(wrong))
