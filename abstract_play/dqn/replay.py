"""The replay, which holds ids, and the texts that those stand for."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from abstract_play.nn.vocabulary import Lists, TextStore

FIELDS = ("text", "look", "inventory")


class Situations(NamedTuple):
    """States to act in."""

    state: np.ndarray  # [N, 3] Text ids.
    actions: np.ndarray  # [N] The id of the list of valid commands.
    skill: np.ndarray  # [N, Z]


class Transitions(NamedTuple):
    """Steps of play, as ids."""

    state: np.ndarray  # [B, 3] Text ids.
    action: np.ndarray  # [B] A text id.
    next_state: np.ndarray  # [B, 3]
    next_actions: np.ndarray  # [B] The id of the list of valid commands. Empty if the game ended: nothing follows.
    reward: np.ndarray  # [B]
    skill: np.ndarray  # [B, Z]

    @classmethod
    def zeros(cls, shape: tuple[int, ...], skill_width: int) -> "Transitions":
        """Empty transitions of this leading shape."""
        ids = (np.zeros(shape + extra, np.int32) for extra in [(3,), (), (3,), ()])
        return cls(*ids, np.zeros(shape, np.float32), np.zeros((*shape, skill_width), np.float32))  # type: ignore[call-arg]

    @property
    def situations(self) -> Situations:
        """What the update encodes: the states and then the next states, with the commands of the next states."""
        states = self.state.__array_namespace__().concat([self.state, self.next_state])
        return Situations(states, self.next_actions, self.skill)

    def take(self, index: Any) -> "Transitions":
        """The rows at `index`."""
        return Transitions(*(column[index] for column in self))

    def put(self, index: Any, values: "Transitions") -> None:
        """Overwrites the rows at `index`."""
        for column, value in zip(self, values, strict=True):
            column[index] = value


class SkillPrior(NamedTuple):
    """The distribution of the skill z on which Q is conditioned. With size 0 there is none, as in plain DQN."""

    size: int = 0
    discrete: bool = False  # One-hot, or else uniform on [-1, 1].
    steps: int = 1  # Moves after which a new skill is drawn.

    def draw(self, random: np.random.Generator, count: int) -> np.ndarray:
        """Skills [count, Z]."""
        if self.discrete:
            return np.eye(self.size, dtype=np.float32)[random.integers(self.size, size=count)]
        return random.uniform(-1, 1, (count, self.size)).astype(np.float32)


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
        """The vocabulary, the texts and the lists."""
        return {
            "vocabulary": list(self.store.word_ids),
            "counts": dict(self.store.counts),
            "texts": self.store.texts.state_dict(),
            "action_lists": self.action_lists.state_dict(),
        }

    @classmethod
    def from_state_dict(cls, state: dict[str, Any], max_words: int, max_vocabulary: int) -> "Memory":
        """The memory that gave this `state_dict`, with the same ids."""
        memory = cls(TextStore(max_words, max_vocabulary, state["vocabulary"]))
        memory.store.counts.update(state["counts"])
        memory.store.texts.load_state_dict(state["texts"])
        memory.action_lists.load_state_dict(state["action_lists"])
        return memory


class Examples:
    """A table that a learner draws its batches from: `Transitions`, or another named tuple with their methods."""

    def __init__(self, table: Any) -> None:
        self.table = table
        self.changed = np.ones(len(table.action), bool)  # Rows that a copy on a device has yet to be sent.


class Replay(Examples):
    """Two rings in one table: the latest transitions, then those of episodes that equal the best score so far."""

    def __init__(self, size: int, best_share: float, skill_width: int) -> None:
        super().__init__(Transitions.zeros((size,), skill_width))
        self.best_share, self.best_size = best_share, round(size * best_share)
        self.recent_size = size - self.best_size
        self.recent_added = self.best_added = 0
        self.best_score: int | None = None

    def add(self, transitions: Transitions) -> None:
        """Stores transitions in the ring of the latest."""
        self._write(transitions, 0, self.recent_size, self.recent_added)
        self.recent_added += len(transitions.reward)

    def end_episode(self, episode: Transitions, score: int) -> None:
        """Keeps an episode that equals the best score. A new record first empties that ring."""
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
        """The table, and how full its rings are."""
        counts = {name: getattr(self, name) for name in ("recent_added", "best_added", "best_score")}
        return {"table": self.table._asdict()} | counts

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Takes up a state that `state_dict` gave."""
        self.table.put(slice(None), Transitions(**state["table"]))
        self.recent_added, self.best_added = state["recent_added"], state["best_added"]
        self.best_score, self.changed[:] = state["best_score"], True
