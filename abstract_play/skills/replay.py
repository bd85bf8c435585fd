"""What the agent has seen, as ids, and which of it to learn from."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from abstract_play.skills.config import Config
from abstract_play.text.store import Lists, TextStore

FIELDS = ("text", "look", "inventory")


class Situations(NamedTuple):
    """States to act in."""

    state: np.ndarray  # [N, 3] Text ids.
    actions: np.ndarray  # [N] The id of the list of valid commands.
    skill: np.ndarray  # [N, Z]


class Transitions(NamedTuple):
    state: np.ndarray  # [B, 3] Text ids.
    action: np.ndarray  # [B] A text id.
    next_state: np.ndarray  # [B, 3]
    next_actions: np.ndarray  # [B] The id of the list of valid commands. Empty if the game ended: nothing follows.
    reward: np.ndarray  # [B]
    skill: np.ndarray  # [B, Z]

    @classmethod
    def zeros(cls, shape: tuple[int, ...], skill_width: int) -> "Transitions":
        ids = (np.zeros(shape + extra, np.int32) for extra in [(3,), (), (3,), ()])
        return cls(*ids, np.zeros(shape, np.float32), np.zeros((*shape, skill_width), np.float32))  # type: ignore[call-arg]

    def take(self, index: Any) -> "Transitions":
        return Transitions(*(column[index] for column in self))

    def put(self, index: Any, values: "Transitions") -> None:
        for column, value in zip(self, values, strict=True):
            column[index] = value


class Memory:
    """The texts and the lists of commands that ids stand for."""

    def __init__(self, store: TextStore) -> None:
        self.store = store
        self.action_lists = Lists()
        self.prunings = 0  # Ids change with each, so a copy on a device must then be sent again.

    def read(self, observation: Mapping[str, str], commands: Sequence[str]) -> tuple[list[int], int]:
        """The ids of an observation's three texts, and the id of its list of commands."""
        state = [self.store.add(observation[field]) for field in FIELDS]
        return state, self.action_lists.add([self.store.add(command) for command in commands])

    def prune(self, texts: Sequence[np.ndarray] = (), action_lists: Sequence[np.ndarray] = ()) -> None:
        """Drops all but what these arrays of ids stand for, and writes the new ids into them."""
        lists = np.unique(np.concatenate([[0], *map(np.ravel, action_lists)]))
        new_texts = self.store.keep_only(np.concatenate([self.action_lists.join(lists), *map(np.ravel, texts)]))
        new_lists = self.action_lists.keep_only(lists, new_texts)
        for arrays, new_ids in ((texts, new_texts), (action_lists, new_lists)):
            for ids in arrays:
                ids[...] = new_ids[ids]
        self.prunings += 1

    def state_dict(self) -> dict[str, Any]:
        return {
            "vocabulary": list(self.store.word_ids),
            "counts": dict(self.store.counts),
            "texts": self.store.texts.state_dict(),
            "action_lists": self.action_lists.state_dict(),
        }

    @classmethod
    def from_state_dict(cls, config: Config, state: dict[str, Any]) -> "Memory":
        memory = cls(TextStore(config.max_words, config.max_vocabulary, state["vocabulary"]))
        memory.store.counts.update(state["counts"])
        memory.store.texts.load_state_dict(state["texts"])
        memory.action_lists.load_state_dict(state["action_lists"])
        return memory


class Replay:
    """Two rings in one table: the latest transitions, then those of episodes that equal the best score so far."""

    def __init__(self, config: Config, size: int | None = None) -> None:
        size = size or config.replay_size
        self.table = Transitions.zeros((size,), config.skill_width)
        self.best_size, self.recent_size = config.best_size, size - config.best_size
        self.best_share = config.best_share
        self.recent_added = self.best_added = 0
        self.best_score: int | None = None
        self.changed = np.zeros(size, bool)  # Rows that a copy on a device has yet to be sent.

    def add(self, transitions: Transitions) -> None:
        self._write(transitions, 0, self.recent_size, self.recent_added)
        self.recent_added += len(transitions.reward)

    def end_episode(self, episode: Transitions, score: int) -> None:
        if self.best_score is None or score > self.best_score:
            self.best_score, self.best_added = score, 0
        if score == self.best_score and self.best_size:
            self._write(episode, self.recent_size, self.best_size, self.best_added)
            self.best_added += len(episode.reward)

    def sample(self, random: np.random.Generator, count: int) -> np.ndarray:
        """Rows of `table`, drawn with replacement."""
        best = round(count * self.best_share) if self.best_added else 0
        recent_rows = random.integers(min(self.recent_added, self.recent_size), size=count - best)
        best_rows = random.integers(min(self.best_added, self.best_size), size=best)
        return np.concatenate([recent_rows, self.recent_size + best_rows]).astype(np.int32)

    def _write(self, transitions: Transitions, first: int, size: int, added: int) -> None:
        rows = first + (added + np.arange(len(transitions.reward))[-size:]) % size
        self.table.put(rows, transitions.take(slice(-size, None)))
        self.changed[rows] = True

    def state_dict(self) -> dict[str, Any]:
        table = {name: column.copy() for name, column in self.table._asdict().items()}
        return {"table": table} | {name: getattr(self, name) for name in ("recent_added", "best_added", "best_score")}

    @classmethod
    def from_state_dict(cls, config: Config, state: dict[str, Any]) -> "Replay":
        replay = cls(config, len(state["table"]["reward"]))
        replay.table.put(slice(None), Transitions(**state["table"]))
        replay.recent_added, replay.best_added = state["recent_added"], state["best_added"]
        replay.best_score = state["best_score"]
        replay.changed[:] = True
        return replay
