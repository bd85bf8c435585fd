"""The Gymnasium spaces of a text game."""

import ctypes
import multiprocessing
import string
from collections.abc import Sequence
from typing import Any

from gymnasium import Space
from gymnasium.spaces import Dict, Text
from gymnasium.vector.utils import create_shared_memory, read_from_shared_memory, write_to_shared_memory

from abstract_play.games.commands import MAX_COMMAND_LENGTH


class GameText(Text):
    """What a game prints. Gymnasium reads a plain `Text` from shared memory only once, and never sees a change."""

    def __init__(self) -> None:
        codes = bytes(range(1, 256))
        super().__init__(8192, min_length=0, charset=codes.decode("cp1252", "replace"))


def make_spaces() -> tuple[Space[Any], Text]:
    """The observation space and the action space."""
    printed, typed = GameText(), (string.ascii_letters + string.digits + string.punctuation + " ").replace("\\", "")
    return Dict(text=printed, look=printed, inventory=printed), Text(MAX_COMMAND_LENGTH, min_length=0, charset=typed)


class _SharedTexts(Sequence[str]):
    """A live view of each environment's text. `AsyncVectorEnv` returns a deep copy of it, which is a tuple."""

    def __init__(self, buffers: list[Any]) -> None:
        self._buffers = buffers

    def __len__(self) -> int:
        return len(self._buffers)

    def __getitem__(self, index: Any) -> Any:
        return tuple(self)[index] if isinstance(index, slice) else self._buffers[index].value

    def __deepcopy__(self, memo: dict) -> tuple[str, ...]:
        return tuple(self)


@create_shared_memory.register(GameText)
def _create(space: GameText, n: int = 1, ctx: Any = multiprocessing) -> list[Any]:
    return [ctx.RawArray(ctypes.c_wchar, space.max_length + 1) for _ in range(n)]


@read_from_shared_memory.register(GameText)
def _read(space: GameText, shared_memory: list[Any], n: int = 1) -> _SharedTexts:
    return _SharedTexts(shared_memory)


@write_to_shared_memory.register(GameText)
def _write(space: GameText, index: int, value: str, shared_memory: list[Any]) -> None:
    shared_memory[index].value = value[: space.max_length]
