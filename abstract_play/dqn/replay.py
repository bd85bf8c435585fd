"""The replay, which holds ids, and the texts that those stand for."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from abstract_play.dqn.encoder_choice import kind_of, require_code
from abstract_play.dqn.settings import NetworkSettings
from abstract_play.nn.frozen import Embedder, sentence_vectors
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
        return Situations(np.concatenate([self.state, self.next_state]), self.next_actions, self.skill)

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


def text_store(config: NetworkSettings, vocabulary: Sequence[str] = (), embedded: Any = None) -> TextStore:
    """An empty store for these settings. `embedded` is an `Embedder`'s `state_dict`."""
    frozen = Embedder(partial(_embed, config.encoder), embedded) if kind_of(config.encoder) == "frozen" else None
    return TextStore(config.max_words, config.max_vocabulary, vocabulary, frozen)


def _embed(encoder: Any, texts: list[str]) -> Any:
    require_code(encoder)
    return sentence_vectors(str(encoder), texts) if encoder.value is None else encoder.value(texts)


class Memory:
    """The texts and the lists of commands that ids stand for."""

    def __init__(self, store: TextStore) -> None:
        self.store = store
        self.action_lists = Lists()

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

    def state_dict(self) -> dict[str, Any]:
        """The vocabulary, the texts and the lists."""
        return {
            "vocabulary": list(self.store.word_ids),
            "counts": dict(self.store.counts),
            "texts": self.store.texts.state_dict(),
            "action_lists": self.action_lists.state_dict(),
            "embedder": self.store.embedder and self.store.embedder.state_dict(),
        }

    @classmethod
    def from_state_dict(cls, state: dict[str, Any], config: NetworkSettings) -> "Memory":
        """The memory that gave this `state_dict`, with the same ids."""
        memory = cls(text_store(config, state["vocabulary"], state.get("embedder")))
        memory.store.counts.update(state["counts"])
        memory.store.texts.load_state_dict(state["texts"])
        memory.action_lists.load_state_dict(state["action_lists"])
        return memory


class Replay:
    """Rings in one table: the latest transitions, then for each game the episodes that equal its best score so far."""

    def __init__(self, size: int, best_share: float, skill_width: int, games: int = 1) -> None:
        self.table = Transitions.zeros((size,), skill_width)
        self.best_share, self.best_size = best_share, round(size * best_share) // games  # For each game.
        self.recent_size, self.recent_added = size - games * self.best_size, 0
        self.best_added, self.best_score = [0] * games, list[int | None]([None] * games)

    def add(self, transitions: Transitions) -> None:
        """Stores transitions in the ring of the latest."""
        self._write(transitions, 0, self.recent_size, self.recent_added)
        self.recent_added += len(transitions.reward)

    def end_episode(self, episode: Transitions, score: int, game: int = 0) -> None:
        """Keeps an episode that equals its game's best score. A new record first empties that ring."""
        if (best := self.best_score[game]) is None or score > best:
            self.best_score[game], self.best_added[game] = score, 0
        if score == self.best_score[game] and self.best_size:
            self._write(episode, self.recent_size + game * self.best_size, self.best_size, self.best_added[game])
            self.best_added[game] += len(episode.reward)

    def sample(self, random: np.random.Generator, count: int) -> np.ndarray:
        """Rows of `table`, drawn with replacement."""
        games = np.flatnonzero(self.best_added)
        best = round(count * self.best_share) if len(games) else 0
        rows = [random.integers(min(self.recent_added, self.recent_size), size=count - best)]
        for game, share in zip(
            games, random.multinomial(best, [1 / len(games)] * len(games)) if best else (), strict=False
        ):
            first, filled = self.recent_size + game * self.best_size, min(self.best_added[game], self.best_size)
            rows.append(first + random.integers(filled, size=share))
        return np.concatenate(rows).astype(np.int32)

    def _write(self, transitions: Transitions, first: int, size: int, added: int) -> None:
        rows = first + (added + np.arange(len(transitions.reward))[-size:]) % size
        self.table.put(rows, transitions.take(slice(-size, None)))

    def state_dict(self) -> dict[str, Any]:
        """The table, and how full its rings are."""
        counts = {name: getattr(self, name) for name in ("recent_added", "best_added", "best_score")}
        return {"table": self.table._asdict()} | counts

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Takes up a state that `state_dict` gave."""
        self.table.put(slice(None), Transitions(**state["table"]))
        self.recent_added = state["recent_added"]
        self.best_added, self.best_score = (np.ravel(state[name]).tolist() for name in ("best_added", "best_score"))
