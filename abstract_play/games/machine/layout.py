"""The record that the interpreter, the probes and a story's native code all work on."""

from typing import Any

import numpy as np

# How a run ends. UNCHANGED is at the prompt that it began at, with the watched bits as they were.
# HALTED is a fault of the story on which Frotz halts, and FATAL one on which it would end the process.
# TRAPPED is just inside the call that register TRAP names, and RETURNED just after a call that returns to address 0.
AT_PROMPT, UNCHANGED, GAVE_UP, LOOPED, HALTED, FATAL, TRAPPED, RETURNED = range(1, 9)
MAX_INSTRUCTIONS = 5_000_000
MEMORY_BYTES, CODE_BYTES, STACK_WORDS, TEXT_BYTES, PAGE_BITS = 2**20 + 2, 2**19, 1024, 8192, 6
MOST_OBJECTS, MOST_COMPARED, SITE_BITS = 2000, 512, 40

# Registers. The first eight are a snapshot's, and the next nine start each command at zero.
PC, SP, FP, FRAMES, WAITING, RANDOM, INTERVAL, COUNTER = range(8)
STATUS, PRINTED, BELOW, ROW, LOWEST_ROW, MUTED, DEPTH, WORK, HAS_READ, UNBROKEN, DECODED, STATUS_ROWS = range(8, 20)
# ROW is the cursor's in the upper window, or 0 in the lower. Text in the first STATUS_ROWS is the status line.
# BELOW is where the text of the lower window ends. What a story draws after its prompt is no part of the reply.
AT, FUEL, TYPED, STATIC = range(20, 24)  # The next instruction, how many may follow, and the command's and RAM's size.
QUIET = 24  # 1 leaves out the text that is meant for the screen.
TRAP, CALLER = 25, 26  # The return address of the call to stop in, or ANY_CALL, and that of the call stopped in.
MARKER, COMPARED = 27, 28  # A value to follow, or -1, and how many others it has been compared with.
NATIVE = 29  # 1 while native code may run, which is while the bytes in `structure` are the file's.
RUN = 30  # The interpreter's address.
SPEECH = 31  # A hash of the addresses of the reply's first texts, above their count in three bits.
# For `memo.py`: the frame of the call that is being recorded, or 0; the number of objects in `properties`, or 0 until
# it is filled; the dispatch's return address; and how much of `footprints` and `resting` is in use.
RECORDING, INDEXED, DISPATCH, FOOTPRINTS_USED, RESTING = range(32, 37)
ANY_CALL = -1
# Two stacks follow: the DEPTH tables that text is being sent to, and the places of unfinished texts.
TABLES, PLACES, REGISTERS = 48, 64, 80
BUCKETS, WAYS, CALL_COLUMNS, FOOTPRINT_WORDS, LONGEST_FOOTPRINT = 2**12, 4, 16, 2**20, 2**13

# A decoded instruction is a row of 16 words. NEXT and TARGET are rows. FROM_VARIABLE has a bit for each operand,
# and above those the `roles` of the variables that they read.
OPCODE, COUNT, FROM_VARIABLE, STORE, BRANCH_IF, NEXT, TARGET, OPERANDS = range(8)
ROWS, NOWHERE, NEVER = 2**16, 256, 2
LENGTH = 15  # of the opcode and the operands, in bytes
# Rows 0 and 1 return false and true, as those branch offsets do. Opcodes are numbered as in section 14 of the Standard.
RETURN_FALSE, RETURN_TRUE, UNDECODED, READ, READ_KEY, EXTENDED = 177, 176, 0, 228, 246, 256
CALLS = (25, 26, 136, 143, 224, 236, 249, 250)
# The ways to arrive at a row other than from the one before it.
ENTERED, WITH_RESULT = 1, 2
# An entry of `properties` is the address of a value, or of its default, and these bits.
IS_BYTE, IS_OWN = 2**16, 2**17

type Machine = Any
LAYOUT = np.dtype(
    [
        ("registers", np.int64, REGISTERS),
        ("operands", np.int64, 8),
        ("dirty", np.uint8, 2 ** (16 - PAGE_BITS) + 64),  # 1 for each page of the memory that has been written to
        ("sites", np.int64, 2),  # for each role, a sum over the instructions that have read it
        ("met", np.int64, 2),  # the `thing_bits` of the objects that each role has been compared with
        ("stack", np.uint16, 2 * STACK_WORDS),  # it grows downwards from STACK_WORDS
        ("roles", np.uint8, 256),  # by variable: 1 if it holds an action's noun, 2 its second
        ("command", np.uint8, 256),
        ("letters", np.uint8, 256),  # how each character of the story is shown, or 0 for not at all
        ("alphabets", np.uint8, 128),
        ("text", np.uint8, TEXT_BYTES),  # what has been shown, in Latin-1
        ("thing_bits", np.int64, 2048),  # by object
        ("compared", np.uint16, MOST_COMPARED),
        ("saved_registers", np.int64, REGISTERS),  # these three are the state that each probe starts from
        ("saved_stack", np.uint16, STACK_WORDS),
        ("saved_memory", np.uint8, 2**16 + 192),
        ("world", np.uint8, 2**16 + 192),  # masks of the memory
        ("watched", np.uint8, 2**16 + 192),
        ("structure", np.uint8, 2**16 + 192),  # the bytes that say where objects and properties are
        ("original", np.uint8, 2**16 + 192),
        ("memory", np.uint8, MEMORY_BYTES + 62),
        ("code", np.uint16, (ROWS, 16)),
        ("addresses", np.int32, ROWS),  # where each row's instruction starts or, once decoded, where its operands end
        ("heat", np.uint32, ROWS),  # how often each row has been interpreted
        ("arrivals", np.uint8, ROWS),
        ("row_entries", np.int64, ROWS),  # the address of each row's native code, or 0
        ("row_at", np.uint16, MEMORY_BYTES + 2),  # zero where no instruction is known
        # The same by twice the instruction's address. One further is the code that stores a result at that address.
        ("entries", np.int64, 2 * CODE_BYTES),
        ("properties", np.uint32, (MOST_OBJECTS + 1, 64)),
        # The rest is the memo's. These four are by a routine's packed address.
        ("is_plain", np.uint8, 2**16),  # 1 where calls are simply run
        ("misses", np.int32, 2**16),
        ("credits", np.int64, 2**16),
        ("gains", np.int64, 2**16),
        ("resting", np.uint16, 2**16),  # routines that have paid, and are plain until the next state
        ("recording", np.int64, CALL_COLUMNS),
        ("touched", np.uint8, 2**16 + 64),  # the bits that the recorded call has read or written
        ("written", np.uint8, 2**16 + 64),
        ("writes", np.uint16, LONGEST_FOOTPRINT),
        ("latest_ways", np.uint8, BUCKETS),
        ("calls", np.int64, (BUCKETS, WAYS, CALL_COLUMNS)),
        ("footprints", np.uint32, FOOTPRINT_WORDS),  # each word is `address << 16 | mask << 8 | bits`
    ],
    align=True,
)
# Compiled code looks at eight pages at once through this second name.
_FIELDS: Any = LAYOUT.fields
LAYOUT = np.dtype(_FIELDS | {"dirty_words": ((np.uint64, 136), _FIELDS["dirty"][1])})


def site_of(address: int) -> int:
    """What the instruction at an address adds to `sites`: a hash, and above that a count of 1."""
    return address * address * 40503 >> 13 & 0xFFFFFF | 1 << SITE_BITS
