"""All that a rollout can do with a game and learn of it. The protocol chooses which `Senses` it gets."""

from collections.abc import Sequence, Set
from typing import NamedTuple, Protocol

from abstract_play.explore.features import Features


class Sight(NamedTuple):
    """What can be told of a state."""

    room: int
    score: int
    ends: bool
    features: Features
    halted: bool = False


class Senses(Protocol):
    """One game, at one state."""

    can_preview: bool

    def return_to(self, game_seed: int, commands: Sequence[str], features: Features, variables: Set[int]) -> Sight:
        """Goes to the end of a trajectory, which had these `features`. `variables` are the addresses that count."""

    def commands(self) -> tuple[str, ...]:
        """The valid commands. Finding them takes as long as a hundred steps."""

    def texts(self) -> dict[str, str]:
        """The three texts."""

    def title(self) -> str:
        """The room's name."""

    def signs(self) -> tuple[Set[int], Set[int]]:
        """Codes of what the state shows besides its features: in the last reply, and in the room."""

    def preview(self, command: str) -> Sight | None:
        """Where a command would lead. None without `can_preview`."""

    def play(self, command: str) -> Sight:
        """Plays a command."""

    def quiet_changes(self) -> Set[tuple[int, int]]:
        """Since the return: the addresses that a valid command changed and nothing else, each with a code of how."""
