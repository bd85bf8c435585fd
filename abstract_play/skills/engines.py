"""Keeps the learner's state on the devices and feeds it. Calls return at once, while the device works."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from abstract_play.errors import UserError
from abstract_play.optimiser import LearnerState, Params
from abstract_play.printing import say_once
from abstract_play.skills import batches, learner
from abstract_play.skills.batches import Tables, Widths
from abstract_play.skills.config import PER_CALL, Config
from abstract_play.skills.replay import Memory, Replay, Situations, Transitions
from abstract_play.text.capacity import Capacities, power_of_two
from abstract_play.text.compiling import compiler_options
from abstract_play.text.mirror import Mirror
from abstract_play.text.trust import packed_kernel_fault


def kernel_for(config: Config) -> str:
    """The kernel that `config` gets here: packed on a CPU on which it passes its checks, and otherwise padded."""
    if config.kernel == "padded" or jax.default_backend() != "cpu":
        return "padded"
    if (fault := packed_kernel_fault()) is None:
        return "packed"
    if config.kernel == "packed":
        raise UserError(f"The packed kernel cannot be used here ({fault}). Use --kernel auto or padded.")
    say_once(f"The packed kernel cannot be used here ({fault}). Using the padded one, which is slower.")
    return "padded"


def batch_for(config: Config, memory: Memory, transitions: Transitions, terms: Sequence[str]) -> batches.Batch:
    """One batch for analysis, in the layout that training would use."""
    if kernel_for(config) == "packed":
        return batches.pack_batch(memory, transitions, terms, Capacities())
    return batches.plain_batch(memory, transitions, terms)


def make_engine(config: Config, seeds: Sequence[int], states: Sequence[LearnerState]) -> "Engine":
    return (PackedEngine if kernel_for(config) == "packed" else PaddedEngine)(config, seeds, states)


class Engine(ABC):
    """Learns for S independent seeds. Every argument and result has one entry for each."""

    def __init__(self, config: Config, seeds: Sequence[int], states: Sequence[LearnerState]) -> None:
        # Runs that differ only in these settings share their compiled programs.
        neutral = {name: getattr(Config, name) for name in PER_CALL | {"seed", "epsilon_steps"}}
        self.config, self.seeds = replace(config, **neutral).resolved(), seeds
        self.terms = batches.decoding_terms(config.weights)
        self.capacities = Capacities()
        self._grow(states, max(learner.capacity_of(state.params) for state in states))

    @abstractmethod
    def q_values(self, memories: Sequence[Memory], situations: Sequence[Situations]) -> Callable[[], np.ndarray]:
        """Starts on the Q-values. The function returned waits for them: [S, N, A], minus infinity for padding."""

    @abstractmethod
    def update(
        self, memories: Sequence[Memory], replays: Sequence[Replay], rows: np.ndarray
    ) -> Callable[[], np.ndarray]:
        """Starts K updates on replay `rows` [S, K, B]. The function returned waits for their metrics [S, K, M]."""

    @abstractmethod
    def states(self) -> list[LearnerState]:
        """Copies on the host."""

    @abstractmethod
    def _place(self, states: Sequence[LearnerState]) -> None: ...

    def _make_room(self, memories: Sequence[Memory]) -> None:
        words = max(len(memory.store.word_ids) for memory in memories)
        if words > self.vocabulary_capacity:
            self._grow(self.states(), learner.vocabulary_capacity(self.config, words))

    def _grow(self, states: Sequence[LearnerState], capacity: int) -> None:
        self.vocabulary_capacity = capacity
        self._place(
            [learner.grown(state, self.config, seed, capacity) for state, seed in zip(states, self.seeds, strict=True)]
        )


@cache
def packed_programs() -> tuple[Any, Any]:
    """The jitted `q_values` and `update`."""
    jit = partial(jax.jit, static_argnums=0, compiler_options=compiler_options())
    return jit(learner.q_values), jit(learner.update, donate_argnums=1)


class PackedEngine(Engine):
    """For a CPU: one seed, with each batch laid out on the host while the update before it runs."""

    def _place(self, states: Sequence[LearnerState]) -> None:
        (self.state,) = jax.device_put(states, may_alias=False)  # The update overwrites its input.
        self.acting_capacities = Capacities()

    def states(self) -> list[LearnerState]:
        return [jax.tree.map(np.array, self.state)]

    def q_values(self, memories: Sequence[Memory], situations: Sequence[Situations]) -> Callable[[], np.ndarray]:
        self._make_room(memories)
        choices = batches.pack_choices(memories[0], situations[0], self.acting_capacities)
        values = packed_programs()[0](self.config, self.state.params, choices)
        return lambda: np.asarray(values)[None]

    def update(
        self, memories: Sequence[Memory], replays: Sequence[Replay], rows: np.ndarray
    ) -> Callable[[], np.ndarray]:
        self._make_room(memories)
        metrics = []
        for batch_rows in rows[0]:
            batch = batches.pack_batch(memories[0], replays[0].table.take(batch_rows), self.terms, self.capacities)
            self.state, figures = packed_programs()[1](self.config, self.state, batch)
            metrics.append(figures)
        return lambda: np.array([metrics])


def _padded_q_values(config: Config, widths: Widths, params: Params, tables: Tables, situations: Situations) -> Array:
    return learner.q_values(config, params, batches.pad_choices(tables, situations, widths))


def _padded_updates(
    config: Config, widths: Widths, state: LearnerState, tables: Tables, replay: Transitions, known: Array, rows: Array
) -> tuple[LearnerState, Array]:
    def update(state: LearnerState, rows: Array) -> tuple[LearnerState, Array]:
        batch = batches.pad_batch(tables, replay.take(rows), batches.decoding_terms(config.weights), known, widths)
        return learner.update(config, state, batch)

    return jax.lax.scan(update, state, rows)


@cache
def padded_programs(mesh: Mesh) -> tuple[Any, Any]:
    """The jitted `q_values` and `update`, for seeds along the first axis. Devices never talk to each other."""

    def over_seeds(function: Callable, config: Config, widths: Widths, *arguments: Any) -> Any:
        seeds = PartitionSpec("seeds")
        mapped = jax.vmap(partial(function, config, widths))
        return jax.shard_map(mapped, mesh=mesh, in_specs=seeds, out_specs=seeds, check_vma=False)(*arguments)

    return (
        jax.jit(partial(over_seeds, _padded_q_values), static_argnums=(0, 1)),
        jax.jit(partial(over_seeds, _padded_updates), static_argnums=(0, 1), donate_argnums=2),
    )


class PaddedEngine(Engine):
    """For accelerators: seeds advance together, with texts and replays on the devices, where batches are built."""

    def __init__(self, config: Config, seeds: Sequence[int], states: Sequence[LearnerState]) -> None:
        each = -(-len(seeds) // jax.local_device_count())
        devices = jax.local_devices()[: -(-len(seeds) // each)]
        # Every device needs as many seeds as the others, so spare places repeat the last seed and are ignored.
        self.places = [min(place, len(seeds) - 1) for place in range(each * len(devices))]
        self.mesh = Mesh(np.array(devices), ("seeds",))
        self.sharding = NamedSharding(self.mesh, PartitionSpec("seeds"))
        self.replay_mirror = Mirror(self.sharding)
        self._texts = lru_cache(maxsize=2)(
            lambda *memories: _DeviceTexts(memories, self.sharding)
        )  # Training, evaluation.
        super().__init__(config, seeds, states)

    def _place(self, states: Sequence[LearnerState]) -> None:
        self.state = self._send(states)

    def _send(self, trees: Any) -> Any:
        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *(trees[place] for place in self.places))
        return jax.device_put(stacked, self.sharding)

    def states(self) -> list[LearnerState]:
        state = jax.device_get(self.state)
        return [jax.tree.map(lambda leaf: np.array(leaf[place]), state) for place in range(len(self.seeds))]  # noqa: B023

    def q_values(self, memories: Sequence[Memory], situations: Sequence[Situations]) -> Callable[[], np.ndarray]:
        tables, widths = self._prepare(memories, situations)
        values = padded_programs(self.mesh)[0](self.config, widths, self.state.params, tables, self._send(situations))
        return lambda: np.asarray(values)[: len(self.seeds)]

    def update(
        self, memories: Sequence[Memory], replays: Sequence[Replay], rows: np.ndarray
    ) -> Callable[[], np.ndarray]:
        self.state, metrics = padded_programs(self.mesh)[1](*self.update_arguments(memories, replays, rows))
        return lambda: np.asarray(metrics)[: len(self.seeds)]

    def update_arguments(self, memories: Sequence[Memory], replays: Sequence[Replay], rows: np.ndarray) -> tuple:
        """Brings the devices up to date and returns the arguments of the jitted update."""
        drawn = [replay.table.take(own.ravel()) for replay, own in zip(replays, rows, strict=True)]
        read = [Situations(np.r_[batch.state, batch.next_state], batch.next_actions, batch.skill) for batch in drawn]
        tables, widths = self._prepare(memories, read)
        changed = [[np.flatnonzero(replays[place].changed) for place in self.places]] * len(Transitions._fields)
        columns = list(zip(*(replays[place].table for place in self.places), strict=True))
        table = Transitions._make(
            self.replay_mirror.refresh(columns, changed, [len(replays[0].changed)] * len(columns))
        )
        for replay in replays:
            replay.changed[:] = False
        known = [np.int32(len(memory.store.word_ids)) for memory in memories]
        return self.config, widths, self.state, tables, table, self._send(known), self._send(rows)

    def _prepare(self, memories: Sequence[Memory], situations: Sequence[Situations]) -> tuple[Tables, Widths]:
        self._make_room(memories)
        texts = self._texts(*(memories[place] for place in self.places))
        tables = texts.refresh()
        pairs = list(zip(memories, situations, strict=True))
        longest = max(memory.store.texts.lengths(own.state).max() for memory, own in pairs)
        most = max(memory.action_lists.lengths(own.actions).max() for memory, own in pairs)
        # The loop over a state's words is the costly one, so it alone shrinks again after a long text.
        return tables, Widths(
            state=power_of_two(max(longest, 32)),
            command=self.capacities.fit("command_width", texts.longest_command, 8, headroom=1),
            actions=self.capacities.fit("actions_width", most, 32, headroom=1),
        )


class _DeviceTexts:
    """Memories on the devices. Between prunings they only grow, so only their new ends are sent."""

    def __init__(self, memories: Sequence[Memory], sharding: NamedSharding) -> None:
        self.memories, self.mirror, self.capacities = memories, Mirror(sharding), Capacities()
        self.sent = np.zeros((len(Tables._fields), len(memories)), int)
        self.prunings, self.longest_command = np.zeros(len(memories), int), 0

    def refresh(self) -> Tables:
        prunings = np.array([memory.prunings for memory in self.memories])
        self.sent[:, prunings != self.prunings], self.prunings = 0, prunings
        columns = Tables(*zip(*map(batches.tables_of, self.memories), strict=True))
        for memory, commands, sent in zip(self.memories, columns.commands, Tables(*self.sent).commands, strict=True):
            self.longest_command = memory.store.texts.lengths(commands[sent:]).max(initial=self.longest_command)
        sizes = np.array([[len(array) for array in column] for column in columns])
        changed = [list(map(np.arange, starts, stops)) for starts, stops in zip(self.sent, sizes, strict=True)]
        self.sent = sizes
        capacities = [
            self.capacities.fit(name, size, 2**18, headroom=3)
            for name, size in zip(Tables._fields, sizes.max(axis=1), strict=True)
        ]
        return Tables(*self.mirror.refresh(columns, changed, capacities))
