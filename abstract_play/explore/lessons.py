"""Examples of play, in the form that the skill agent's update reads, and the practice that learns them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from abstract_play.explore.rehearsal import Example
from abstract_play.skills.config import Config
from abstract_play.skills.replay import Memory, Replay, Situations, Transitions
from abstract_play.text.capacity import power_of_two
from abstract_play.text.store import TextStore

_MARGIN = 1.0  # By which a choice must lead, so that another machine's rounding cannot change it.
_EMPHASIS = 3.0  # More, and the rest is forgotten for the sake of the last wrong answers.
_MOST_UPDATES, _PATIENCE = 1500, 12  # The second counts checks that bring no fewer wrong answers.


class Lessons:
    def __init__(self, config: Config) -> None:
        self._config, self.replay = config, Replay(config)
        self.memory = Memory(TextStore(config.max_words, config.max_vocabulary))
        self.is_stuck = False  # The latest practice gave up with many wrong answers.
        self.is_learnt = False  # It ended with none.

    def replace(self, examples: Sequence[Example]) -> None:
        """An example is stored as a transition that stays where it is, so its next commands are its choices."""
        config, memory = self._config, self.memory
        memory.prune()  # Of the last lesson's texts.
        states, actions = map(np.array, zip(*(memory.read(*own[:2]) for own in examples), strict=True))
        choices = np.array([memory.store.add(own.choice) for own in examples])
        self._answers = np.array([own.commands.index(own.choice) for own in examples])
        self.replay = Replay(config, max(config.replay_size, power_of_two(len(examples))))
        nothing = Transitions.zeros((len(examples),), config.skill_width)
        self.replay.add(nothing._replace(state=states, action=choices, next_state=states, next_actions=actions))

    def practise(self, engine: Any, random: np.random.Generator, stop: Callable[[], bool]) -> Iterator[np.ndarray]:
        """Updates until every example is answered rightly. Yields metrics [K, M]."""
        count, size, updates = len(self._answers), self._config.batch_size, 0
        burst, trouble = max(8, 2 * count // size), np.zeros(count)
        fewest, idle_checks, self.is_stuck, self.is_learnt = count + 1, 0, False, False
        while len(wrong := self._wrong(engine)) and updates < _MOST_UPDATES and not stop():
            fewest, idle_checks = min(fewest, len(wrong)), (idle_checks + 1) * (len(wrong) >= fewest)
            if idle_checks > _PATIENCE and fewest > count // 20:
                self.is_stuck = True
                return
            trouble *= 0.5
            trouble[wrong] += _EMPHASIS
            rows = random.choice(count, (burst, size), p=(1 + trouble) / (1 + trouble).sum())
            pending = [engine.update([self.memory], [self.replay], own[None, None].astype(np.int32)) for own in rows]
            yield np.concatenate([metrics()[0] for metrics in pending])
            updates += burst
        self.is_learnt = not len(wrong)

    def state_dict(self) -> dict[str, Any]:
        return {"memory": self.memory.state_dict(), "replay": self.replay.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.memory = Memory.from_state_dict(self._config, state["memory"])
        self.replay = Replay.from_state_dict(self._config, state["replay"])

    def _wrong(self, engine: Any) -> np.ndarray:
        count, width, wrong = len(self._answers), self._config.num_envs, []
        # In the shape that acting uses, which is compiled already.
        groups = np.resize(np.arange(count), (-(-count // width), width))
        drawn = map(self.replay.table.take, groups)
        pending = [
            engine.q_values([self.memory], [Situations(own.state, own.next_actions, own.skill)]) for own in drawn
        ]
        for rows, result in zip(groups, pending, strict=True):
            values = result()[0]
            right = values[np.arange(width), self._answers[rows]]
            wrong.append(rows[np.count_nonzero(~(values < right[:, None] - _MARGIN), axis=1) > 1])
        return np.unique(np.concatenate(wrong))
