"""What a worker is given for a rollout, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from abstract_play.explore.features import Features
from abstract_play.explore.trajectories import Step


class Leg(NamedTuple):
    """One step of a plan: go to a room by any route, and play a command there."""

    room: int
    command: str | None  # None only goes there
    target: int  # the room that it should lead to
    gained: Features = frozenset()  # what it gained when it was seen
    wanted: Features = frozenset()  # what it is for
    ends: bool = False  # the game


class Plan(NamedTuple):
    """What a rollout is to do."""

    seed: int
    game_seed: int
    commands: tuple[str, ...] = ()  # of the return
    features: Features = frozenset()  # at its end
    rooms: frozenset[int] = frozenset()  # that it passed
    script: tuple[str, ...] = ()  # commands to play next, whatever they do
    legs: tuple[Leg, ...] = ()
    patience: int = 0  # moves that it explores without a discovery
    max_moves: int = 0
    dodges: bool = True  # It may act on previews, as by waiting where one shows bad luck.
    is_strict: bool = False  # It plays only valid commands, as a policy must.


class Demonstration(NamedTuple):
    """A state, its valid commands, and the one to choose."""

    observation: dict[str, str]
    commands: Sequence[str]
    choice: str


@dataclass
class Record:
    """What a rollout saw. Each `at` is an index of `steps`, whose first is the state that it returned to."""

    steps: list[Step] = field(default_factory=list)
    followed: int = 0  # moves of following the plan
    surveys: list[int] = field(default_factory=list)  # at: the valid commands were weighed
    leads: dict[tuple[int, str], tuple[int, float]] = field(default_factory=dict)  # (room, command) -> at, odds
    failures: dict[int, list[tuple[int, str]]] = field(default_factory=dict)  # at -> outcomes, with their commands
    failed_legs: list[int] = field(default_factory=list)  # by their places in the plan
    # What was new to the `WorldModel`'s attributes of these names.
    titles: dict[int, str] = field(default_factory=dict)
    rewards: dict[int, tuple[int, Features]] = field(default_factory=dict)
    remedies: dict[tuple[int, str], str] = field(default_factory=dict)
    signs: set[int] = field(default_factory=set)
    pairs: set[int] = field(default_factory=set)
    variables: list[tuple[int, int]] = field(default_factory=list)  # `Senses.quiet_changes`
    demonstrations: list[Demonstration] = field(default_factory=list)
    halted: bool = False
    halted_probes: int = 0
