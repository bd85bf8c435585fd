"""Keeps the learner's state on the devices and feeds it. Calls return at once, while the device works."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from abstract_play.dqn import batches
from abstract_play.dqn.batches import Tables, Widths
from abstract_play.dqn.replay import Examples, Memory, Situations
from abstract_play.dqn.update import Model, capacity_of, grown, q_values, update
from abstract_play.nn.buffers import DeviceBuffers
from abstract_play.nn.capacity import Capacities, power_of_two
from abstract_play.nn.compiling import compiler_options
from abstract_play.nn.optimiser import LearnerState, Params, stacked, unstacked

Pending = Callable[[], np.ndarray]  # Waits for a result.


def make_learner(
    kernel: str, model: Model, seeds: Sequence[int], saved: Sequence[LearnerState | dict[str, Any]]
) -> "Learner":
    """A learner on the packed or padded `kernel`. Each seed starts from weights, or from its `state_dict`."""
    states = [LearnerState(**start["state"]) if isinstance(start, dict) else start for start in saved]
    learner = (_PackedLearner if kernel == "packed" else _PaddedLearner)(model, seeds, states)
    for start in saved:  # The same sizes give the same programs, and so the same rounding.
        learner.capacities.update(start["capacities"] if isinstance(start, dict) else {})
    return learner


class Learner(ABC):
    """Learns for S independent seeds. Every argument and result has one entry for each."""

    def __init__(self, model: Model, seeds: Sequence[int], states: Sequence[LearnerState]) -> None:
        self.model, self.seeds, self.capacities = model, seeds, Capacities()
        self._grow(states, max(capacity_of(state.params) for state in states))

    @abstractmethod
    def q_values(self, memories: Sequence[Memory], situations: Sequence[Situations]) -> Pending:
        """Starts on the Q-values [S, N, A], which are minus infinity for padding."""

    @abstractmethod
    def update(self, memories: Sequence[Memory], replays: Sequence[Examples], rows: np.ndarray) -> Pending:
        """Starts K updates on the examples' `rows` [S, K, B], which give metrics [S, K, M]."""

    @abstractmethod
    def host_state(self, index: int = 0) -> LearnerState:
        """A copy of one seed's weights and moments."""

    def state_dict(self, index: int = 0) -> dict[str, Any]:
        """One seed's part of a checkpoint, for `make_learner`."""
        return {"state": self.host_state(index)._asdict(), "capacities": dict(self.capacities)}

    @abstractmethod
    def _place(self, states: Sequence[LearnerState]) -> None: ...

    def _make_room(self, memories: Sequence[Memory]) -> None:
        if (words := max(len(memory.store.word_ids) for memory in memories)) > self.vocabulary_capacity:
            self._grow([self.host_state(index) for index in range(len(self.seeds))], power_of_two(words))

    def _grow(self, states: Sequence[LearnerState], capacity: int) -> None:
        self.vocabulary_capacity = capacity
        self._place([grown(state, self.model, seed, capacity) for state, seed in zip(states, self.seeds, strict=True)])


@cache
def packed_programs() -> tuple[Any, Any]:
    """The jitted `q_values` and `update`."""
    jit = partial(jax.jit, static_argnums=0, compiler_options=compiler_options())
    return jit(q_values), jit(update, donate_argnums=1)


class _PackedLearner(Learner):
    """For a CPU: one seed, with each batch laid out on the host while the update before it runs."""

    def _place(self, states: Sequence[LearnerState]) -> None:
        (self.state,) = jax.device_put(states, may_alias=False)  # The update overwrites its input.
        self.acting_capacities = Capacities()

    def host_state(self, index: int = 0) -> LearnerState:
        return jax.tree.map(np.array, self.state)

    def q_values(self, memories: Sequence[Memory], situations: Sequence[Situations]) -> Pending:
        self._make_room(memories)
        choices = batches.pack_choices(memories[0], situations[0], self.model.layout, self.acting_capacities)
        values = packed_programs()[0](self.model, self.state.params, choices)
        return lambda: np.asarray(values)[None]

    def update(self, memories: Sequence[Memory], replays: Sequence[Examples], rows: np.ndarray) -> Pending:
        self._make_room(memories)
        metrics = []
        for batch_rows in rows[0]:
            batch = batches.pack_batch(
                memories[0], replays[0].table.take(batch_rows), self.model.layout, self.capacities
            )
            self.state, figures = packed_programs()[1](self.model, self.state, batch)
            metrics.append(figures)
        return lambda: np.array([metrics])


def _padded_q_values(model: Model, widths: Widths, params: Params, tables: Tables, situations: Situations) -> Array:
    return q_values(model, params, batches.pad_choices(tables, situations, model.layout, widths))


def _padded_updates(
    model: Model, widths: Widths, state: LearnerState, tables: Tables, replay: Any, known: Array, rows: Array
) -> tuple[LearnerState, Array]:
    def step(state: LearnerState, rows: Array) -> tuple[LearnerState, Array]:
        batch = batches.pad_batch(tables, replay.take(rows), model.layout, known, widths)
        return update(model, state, batch)

    return jax.lax.scan(step, state, rows)


@cache
def padded_programs(mesh: Mesh) -> tuple[Any, Any]:
    """The jitted `q_values` and `update`, for seeds along the first axis. Devices never talk to each other."""

    def over_seeds(function: Callable, model: Model, widths: Widths, *arguments: Any) -> Any:
        seeds = PartitionSpec("seeds")
        mapped = jax.vmap(partial(function, model, widths))
        return jax.shard_map(mapped, mesh=mesh, in_specs=seeds, out_specs=seeds, check_vma=False)(*arguments)

    return (
        jax.jit(partial(over_seeds, _padded_q_values), static_argnums=(0, 1)),
        jax.jit(partial(over_seeds, _padded_updates), static_argnums=(0, 1), donate_argnums=2),
    )


class _PaddedLearner(Learner):
    """For accelerators: seeds advance together, with texts and replays on the devices, where batches are built."""

    def __init__(self, model: Model, seeds: Sequence[int], states: Sequence[LearnerState]) -> None:
        each = -(-len(seeds) // jax.local_device_count())
        devices = jax.local_devices()[: -(-len(seeds) // each)]
        # Every device needs as many seeds as the others, so spare places repeat the last seed and are ignored.
        self.places = [min(place, len(seeds) - 1) for place in range(each * len(devices))]
        self.mesh = Mesh(np.array(devices), ("seeds",))
        self.sharding = NamedSharding(self.mesh, PartitionSpec("seeds"))
        self._examples = DeviceBuffers(self.sharding)
        self._texts = lru_cache(2)(lambda *memories: _DeviceTexts(memories, self.sharding))  # Training, evaluation.
        super().__init__(model, seeds, states)

    def _place(self, states: Sequence[LearnerState]) -> None:
        self.state = self._send(states)

    def _send(self, trees: Any) -> Any:
        return jax.device_put(stacked([trees[place] for place in self.places]), self.sharding)

    def host_state(self, index: int = 0) -> LearnerState:
        return unstacked(self.state, index)

    def q_values(self, memories: Sequence[Memory], situations: Sequence[Situations]) -> Pending:
        tables, widths = self._prepare(memories, situations)
        values = padded_programs(self.mesh)[0](self.model, widths, self.state.params, tables, self._send(situations))
        return lambda: np.asarray(values)[: len(self.seeds)]

    def update(self, memories: Sequence[Memory], replays: Sequence[Examples], rows: np.ndarray) -> Pending:
        self.state, metrics = padded_programs(self.mesh)[1](*self.update_arguments(memories, replays, rows))
        return lambda: np.asarray(metrics)[: len(self.seeds)]

    def update_arguments(self, memories: Sequence[Memory], replays: Sequence[Examples], rows: np.ndarray) -> tuple:
        """Brings the devices up to date and returns the arguments of the jitted update."""
        read = [replay.table.take(drawn.ravel()).situations for replay, drawn in zip(replays, rows, strict=True)]
        tables, widths = self._prepare(memories, read)
        columns = list(zip(*(replays[place].table for place in self.places), strict=True))
        changed = [[np.flatnonzero(replays[place].changed) for place in self.places]] * len(columns)
        size = self.capacities.fit("examples", len(replays[0].changed), 8192, headroom=1)
        table = replays[0].table._make(self._examples.refresh(columns, changed, [size] * len(columns)))
        for replay in replays:
            replay.changed[:] = False
        known = [np.int32(len(memory.store.word_ids)) for memory in memories]
        return self.model, widths, self.state, tables, table, self._send(known), self._send(rows)

    def _prepare(self, memories: Sequence[Memory], situations: Sequence[Situations]) -> tuple[Tables, Widths]:
        self._make_room(memories)
        texts = self._texts(*(memories[place] for place in self.places))
        tables = texts.refresh()
        pairs = list(zip(memories, situations, strict=True))
        longest = max(memory.store.texts.lengths(read.state).max() for memory, read in pairs)
        longest *= self.model.layout.encoder != "frozen" or "forward" in self.model.layout.terms
        most = max(memory.action_lists.lengths(read.actions).max() for memory, read in pairs)
        # The loop over a state's words is the costly one, so it alone shrinks again after a long text.
        return tables, Widths(
            state=power_of_two(max(longest, 32)),
            command=self.capacities.fit("command_width", texts.longest_command, 8, headroom=1),
            actions=self.capacities.fit("actions_width", most, 32, headroom=1),
        )


class _DeviceTexts:
    """Memories on the devices. Between prunings they only grow, so only their new ends are sent."""

    def __init__(self, memories: Sequence[Memory], sharding: NamedSharding) -> None:
        self.memories, self.buffers, self.capacities = memories, DeviceBuffers(sharding), Capacities()
        self.sent = np.zeros((6 if memories[0].store.embedder else 4, len(memories)), int)  # For each of the `Tables`.
        self.prunings, self.longest_command = np.zeros(len(memories), int), 0

    def refresh(self) -> Tables:
        prunings = np.array([memory.prunings for memory in self.memories])
        self.sent[:5, prunings != self.prunings], self.prunings = 0, prunings  # The frozen vectors stay.
        columns = list(zip(*map(batches.tables_of, self.memories), strict=True))[: len(self.sent)]
        for memory, commands, sent in zip(self.memories, Tables(*columns).commands, self.sent[2], strict=True):
            self.longest_command = memory.store.texts.lengths(commands[sent:]).max(initial=self.longest_command)
        sizes = np.array([[len(array) for array in column] for column in columns])
        changed = [list(map(np.arange, starts, stops)) for starts, stops in zip(self.sent, sizes, strict=True)]
        self.sent = sizes
        capacities = [
            self.capacities.fit(name, size, 2**13 if name == "vectors" else 2**18, headroom=3)
            for name, size in zip(Tables._fields, sizes.max(axis=1), strict=False)
        ]
        return Tables(*self.buffers.refresh(columns, changed, capacities))
