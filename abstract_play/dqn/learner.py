"""Keeps the learner's state on the devices and feeds it. Calls return at once, while the device works."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from abstract_play.dqn.batches import Batch, Choices, make_batch, make_choices
from abstract_play.dqn.replay import Memory, Situations
from abstract_play.dqn.update import Model, capacity_of, grown, q_values, update
from abstract_play.nn.bundle import Bundle
from abstract_play.nn.capacity import Capacities, power_of_two
from abstract_play.nn.compiling import compiler_options
from abstract_play.nn.optimiser import LearnerState, Params, stacked, unstacked

Pending = Callable[[], np.ndarray]  # Waits for a result.
_SIZES = "capacities", "acting_capacities"


def make_learner(
    kernel: str, model: Model, seeds: Sequence[int], saved: Sequence[LearnerState | dict[str, Any]]
) -> "Learner":
    """A learner on a `kernel` that `choose_kernel` gave. Each seed starts from weights, or from its `state_dict`."""
    states = [LearnerState(**start["state"]) if isinstance(start, dict) else start for start in saved]
    learner = (_PackedLearner if kernel == "packed" else _ShardedLearner)(kernel, model, seeds, states)
    for start in saved:  # The same sizes give the same programs, and so the same rounding.
        for name in _SIZES if isinstance(start, dict) else ():
            getattr(learner, name).update(start.get(name, {}))  # type: ignore[union-attr]
    return learner


class Learner(ABC):
    """Learns for S independent seeds. Every argument and result has one entry for each."""

    def __init__(self, kernel: str, model: Model, seeds: Sequence[int], states: Sequence[LearnerState]) -> None:
        self.kernel, self.model, self.seeds = kernel, model, seeds
        self.capacities, self.acting_capacities = Capacities(), Capacities()
        self._grow(states, max(capacity_of(state.params) for state in states))

    @abstractmethod
    def q_values(self, memories: Sequence[Memory], situations: Sequence[Situations]) -> Pending:
        """Starts on the Q-values [S, N, A], which are minus infinity for padding."""

    @abstractmethod
    def update(self, memories: Sequence[Memory], tables: Sequence[Any], rows: np.ndarray) -> Pending:
        """Starts K updates on `rows` [S, K, B] of tables such as `Transitions`. They give metrics [S, K, M]."""

    @abstractmethod
    def host_state(self, index: int = 0) -> LearnerState:
        """A copy of one seed's weights and moments."""

    def state_dict(self, index: int = 0) -> dict[str, Any]:
        """One seed's part of a checkpoint, for `make_learner`."""
        return {"state": self.host_state(index)._asdict()} | {name: dict(getattr(self, name)) for name in _SIZES}

    @abstractmethod
    def _place(self, states: Sequence[LearnerState]) -> None: ...

    def _choices(self, memory: Memory, situations: Situations) -> Choices:
        return make_choices(self.kernel, memory, situations, self.model.layout, self.acting_capacities)

    def _batch(self, memory: Memory, examples: Any) -> Batch:
        return make_batch(self.kernel, memory, examples, self.model.layout, self.capacities)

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

    def host_state(self, index: int = 0) -> LearnerState:
        return jax.tree.map(np.array, self.state)

    def q_values(self, memories: Sequence[Memory], situations: Sequence[Situations]) -> Pending:
        self._make_room(memories)
        values = packed_programs()[0](self.model, self.state.params, self._choices(memories[0], situations[0]))
        return lambda: np.asarray(values)[None]

    def update(self, memories: Sequence[Memory], tables: Sequence[Any], rows: np.ndarray) -> Pending:
        self._make_room(memories)
        metrics = []
        for drawn in rows[0]:
            batch = self._batch(memories[0], tables[0].take(drawn))
            self.state, figures = packed_programs()[1](self.model, self.state, batch)
            metrics.append(figures)
        return lambda: np.array([metrics])


def _bundled_q_values(model: Model, params: Params, choices: Bundle) -> Array:
    return q_values(model, params, choices.open())


def _bundled_updates(model: Model, state: LearnerState, batches: Bundle) -> tuple[LearnerState, Array]:
    return jax.lax.scan(lambda state, batch: update(model, state, batch.open()), state, batches)


@cache
def sharded_programs(mesh: Mesh) -> tuple[Any, Any]:
    """The jitted `q_values` and K updates, for seeds along the first axis. Devices never talk to each other."""

    def over_seeds(function: Callable, model: Model, *arguments: Any) -> Any:
        seeds, mapped = PartitionSpec("seeds"), jax.vmap(partial(function, model))
        return jax.shard_map(mapped, mesh=mesh, in_specs=seeds, out_specs=seeds, check_vma=False)(*arguments)

    # The state must come back placed just as it was sent, or both programs would compile a second time.
    jit = partial(jax.jit, static_argnums=0, out_shardings=NamedSharding(mesh, PartitionSpec("seeds")))
    return jit(partial(over_seeds, _bundled_q_values)), jit(partial(over_seeds, _bundled_updates), donate_argnums=1)


class _ShardedLearner(Learner):
    """For accelerators: seeds advance together under `vmap`, spread over the devices."""

    def __init__(self, kernel: str, model: Model, seeds: Sequence[int], states: Sequence[LearnerState]) -> None:
        each = -(-len(seeds) // jax.local_device_count())
        devices = jax.local_devices()[: -(-len(seeds) // each)]
        # Every device needs as many seeds as the others, so spare places repeat the last seed and are ignored.
        self._places = [min(place, len(seeds) - 1) for place in range(each * len(devices))]
        self.mesh = Mesh(np.array(devices), ("seeds",))
        self._sharding = NamedSharding(self.mesh, PartitionSpec("seeds"))
        super().__init__(kernel, model, seeds, states)

    def _place(self, states: Sequence[LearnerState]) -> None:
        self.state = jax.device_put(stacked([states[place] for place in self._places]), self._sharding)

    def _send(self, trees: Sequence[Sequence[Any]], *count: int) -> Bundle:
        """Each seed's one tree, or its `count` of them."""
        every = stacked([tree for place in self._places for tree in trees[place]])
        return jax.device_put(Bundle.of(every, (len(self._places), *count)), self._sharding)

    def _receive(self, results: Array) -> Pending:
        results.copy_to_host_async()  # Once a later result has come, this one is on the host too.
        return lambda: np.asarray(results)[: len(self.seeds)]

    def host_state(self, index: int = 0) -> LearnerState:
        return unstacked(self.state, index)

    def q_values(self, memories: Sequence[Memory], situations: Sequence[Situations]) -> Pending:
        self._make_room(memories)
        choices = self._send([[self._choices(*pair)] for pair in zip(memories, situations, strict=True)])
        return self._receive(sharded_programs(self.mesh)[0](self.model, self.state.params, choices))

    def update(self, memories: Sequence[Memory], tables: Sequence[Any], rows: np.ndarray) -> Pending:
        self.state, metrics = sharded_programs(self.mesh)[1](*self.update_arguments(memories, tables, rows))
        return self._receive(metrics)

    def update_arguments(self, memories: Sequence[Memory], tables: Sequence[Any], rows: np.ndarray) -> tuple:
        """The arguments of the jitted update, on the devices."""
        self._make_room(memories)
        batches = [
            [self._batch(memory, table.take(drawn)) for drawn in its_rows]
            for memory, table, its_rows in zip(memories, tables, rows, strict=True)
        ]
        return self.model, self.state, self._send(batches, rows.shape[1])
