"""The state of a Z-machine that waits for input."""

from typing import NamedTuple

from abstract_play.games.machine.story import Story

_READ_KEY = 246
STACK_BYTES = 2048


class Snapshot(NamedTuple):
    """The machine at a prompt. Plain values, valid in any process."""

    ram: bytes
    stack: bytes
    pc: int
    sp: int
    fp: int
    frames: int
    opcode: int
    random: tuple[int, int, int]
    prompt: bytes  # printed, but not yet returned as text

    @property
    def wants_key(self) -> bool:
        """Whether the story waits for one key, and not for a line."""
        return self.opcode == _READ_KEY

    def fits(self, story: Story) -> bool:
        """Whether the sizes and pointers suit the story. Frotz takes them on trust."""
        in_stack = all(0 <= pointer <= STACK_BYTES // 2 for pointer in (self.sp, self.fp))
        sizes = len(self.ram), len(self.stack)
        return in_stack and sizes == (story.static, STACK_BYTES) and 0 <= self.pc <= len(story.data)
