"""What an agent gives the runner."""

from collections.abc import Sequence
from typing import Any, Protocol, Self


class Agent(Protocol):
    """Learns in one run. `Settings.agent(run)` builds it, and it tells that `Run` of its steps, episodes and losses.

    The runner calls `init` or `load_state_dict`, then `step` until `run.env_steps` has reached the budget, with a
    `state_dict` for each checkpoint, and last `summary`. The methods after `load_state_dict` are optional.
    """

    def init(self) -> None:
        """Gives a new run its first state. Nothing has been written yet, so this is the place to refuse."""

    def step(self) -> None:
        """Plays and learns a little. The runner saves and stops only between steps."""

    def state_dict(self) -> dict[str, Any]:
        """All that is needed to go on exactly: dictionaries with string keys, of arrays and JSON values."""

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Takes up a state that `state_dict` gave."""

    def summary(self) -> dict[str, Any]:
        """Figures to add to summary.json. It is asked once, after the last checkpoint."""
        return {}

    def lead(self, cohort: Sequence[Self]) -> None:
        """Comes before the first step. `cohort` is this agent and those in lockstep with it, which it steps too."""
        return

    def close(self) -> None:
        """Ends the agent's worker processes."""
        return
