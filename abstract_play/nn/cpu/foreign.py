"""Makes a function that Numba compiles an operation of a jitted program, which XLA calls without Python."""

import ctypes
import hashlib
import mmap
from collections.abc import Callable
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

import jax
import jaxlib.version
import llvmlite.binding
import numba
import numpy as np
from numba import cfunc, typeof, types
from numba.core import cgutils
from numba.extending import intrinsic

from abstract_play.nn.cpu import team, xla_abi
from abstract_play.nn.cpu.pointers import WORDS, compiled, on_the_stack, symbol, words_at
from abstract_play.nn.cpu.team import OWN_WORDS
from abstract_play.nn.cpu.vectors import PROCESSOR, array_at
from abstract_play.nn.cpu.xla_abi import Buffer, Buffers, CallFrame, Metadata, MetadataExtension, Version
from abstract_play.support.numba_cache import cached


def _place(*fields: Any) -> int:
    """Where the last of these nested fields lies, in words of 8 bytes."""
    return sum(field.offset for field in fields) // 8


_FRAME_EXTENSION, _FRAME_ARGUMENTS = _place(CallFrame.extension), _place(CallFrame.arguments, Buffers.buffers)
_FRAME_RESULTS = _place(CallFrame.results, Buffers.buffers)
_FRAME_RESULT_COUNT = _place(CallFrame.results, Buffers.count)
_FRAME_ARGUMENT_COUNT = _place(CallFrame.arguments, Buffers.count)
_EXTENSION_TYPE, _EXTENSION_METADATA = _place(MetadataExtension.type), _place(MetadataExtension.metadata)
_METADATA_VERSION = _place(Metadata.version, Version.major)
_BUFFER_DATA, _BUFFER_RANK, _BUFFER_SIZES = _place(Buffer.data), _place(Buffer.rank), _place(Buffer.dims)
_VERSION = xla_abi.MINOR_VERSION << 32 | xla_abi.MAJOR_VERSION  # The two share a word.

_HUGE_PAGE = 2**21
_MADV_HUGEPAGE = getattr(mmap, "MADV_HUGEPAGE", 0)  # Only Linux has it.
_madvise = types.ExternalFunction("madvise", types.intc(types.int64, types.int64, types.intc))
_TYPES_BY_NAME: dict[str, Any] = {}  # A cached function can close over a name, but not over a type.


def call(kernel: Callable, inputs: tuple, outputs: list, scratch: list) -> tuple:
    """Runs `kernel(member, *inputs, *outputs, *scratch)` on a CPU, in each thread of the `team`. Returns the outputs.

    Inputs are arrays, and the others shapes, which become arrays with any contents: of float32, unless a
    `ShapeDtypeStruct` names another type of that size. Inputs and outputs may be in named tuples. `xla_abi.check` must
    have passed.
    """
    shapes, layout = jax.tree.flatten(outputs, is_leaf=lambda node: type(node) is tuple)
    results, spaces = (
        [jax.ShapeDtypeStruct(shape, np.float32) if type(shape) is tuple else shape for shape in each]
        for each in (shapes, scratch)
    )
    # The last input tells the kernel each scratch array's offset and shape.
    offsets = np.cumsum([0, *(4 * space.size + -4 * space.size % team.ALIGNMENT for space in spaces)])
    plan = np.array(
        [number for at, space in zip(offsets // team.ALIGNMENT, spaces, strict=False) for number in (at, *space.shape)]
    )
    team.reserve_scratch(int(offsets[-1]))
    kinds = map(_type_of, (inputs, tuple(jax.tree.unflatten(layout, results)), tuple(spaces)))
    operation = jax.ffi.ffi_call(_register(kernel, *kinds)[0], results, vmap_method="sequential")
    return tuple(jax.tree.unflatten(layout, operation(*jax.tree.leaves(inputs), plan.astype(np.int32))))


@cache
def build_digest() -> str:
    """Changes with anything that the kernels' machine code, or the way that XLA calls it, depends on."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    versions = jaxlib.version.__version__, numba.__version__, llvmlite.__version__
    return hashlib.sha256(repr((sources, versions, PROCESSOR)).encode()).hexdigest()


def _type_of(tree: tuple) -> str:
    kind = typeof(jax.tree.map(lambda array: np.empty((0,) * array.ndim, array.dtype), tree))
    _TYPES_BY_NAME[str(kind)] = kind
    return str(kind)


@cache
def _register(kernel: Callable, inputs: str, outputs: str, scratch: str) -> tuple[str, Any]:
    """The name by which XLA knows the kernel, and its machine code, which this cache keeps alive."""

    def handle(caller: Any) -> int:
        """XLA calls this with its frame, which begins with its size. A helper calls it with its part in the job."""
        member, is_from_xla = caller, caller[0] != 0
        if is_from_xla:
            if _answers_metadata(caller):
                return 0
            member = on_the_stack(OWN_WORDS)
            team.begin(member, caller, symbol(name)[0])
        frame, space = team.frame_and_scratch(member)
        plan = words_at(words_at(frame[_FRAME_ARGUMENTS])[frame[_FRAME_ARGUMENT_COUNT] - 1])[_BUFFER_DATA]
        given = _arrays(frame[_FRAME_ARGUMENTS], inputs) + _arrays(frame[_FRAME_RESULTS], outputs)
        kernel(member, *(given + _carve(space, plan, scratch)))
        if is_from_xla:
            team.end(member)
        return 0

    # Numba's cache sees edits to this file alone, and mixes up what processes store under one name at the same time.
    digest = hashlib.sha256(repr((build_digest(), inputs, outputs, scratch)).encode()).hexdigest()
    name = handle.__qualname__ = f"{kernel.__name__}_{digest[:16]}"
    own_address = ctypes.c_int64()
    llvmlite.binding.add_symbol(name, ctypes.addressof(own_address))
    handler = cached(cfunc, types.int64(WORDS), _nrt=False)(handle)
    own_address.value = handler.address
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler.ctypes), platform="cpu")
    return name, (handler, own_address)


@compiled
def _answers_metadata(frame: Any) -> bool:
    """Declares the version if that is what XLA asks. Otherwise it prepares the results' memory."""
    if frame[_FRAME_EXTENSION]:
        extension = words_at(frame[_FRAME_EXTENSION])
        if extension[_EXTENSION_TYPE] & 0xFFFFFFFF == xla_abi.ASKS_FOR_METADATA:
            words_at(extension[_EXTENSION_METADATA])[_METADATA_VERSION] = _VERSION
            return True
    for index in range(frame[_FRAME_RESULT_COUNT]):
        _use_huge_pages(words_at(words_at(frame[_FRAME_RESULTS])[index]))
    return False


@compiled
def _use_huge_pages(buffer: Any) -> None:
    """glibc maps XLA's temporary arrays afresh for each call if they come to more than 64 MB.

    That is unless `runs.allocator` came before JAX's threads. With small pages, the faults take as long as the update.
    """
    start, size = buffer[_BUFFER_DATA], 4
    for axis in range(buffer[_BUFFER_RANK]):
        size *= words_at(buffer[_BUFFER_SIZES])[axis]
    first, length = huge_pages_within(start, size)
    if _MADV_HUGEPAGE and length:
        _madvise(first, length, _MADV_HUGEPAGE)


@compiled
def huge_pages_within(start: int, size: int) -> tuple[int, int]:
    """The address and length of the whole huge pages inside a buffer. The memory round it may be anyone's."""
    first = -(-start // _HUGE_PAGE) * _HUGE_PAGE
    return first, max(0, (start + size - first) // _HUGE_PAGE * _HUGE_PAGE)


@intrinsic(prefer_literal=True)
def _arrays(typing: Any, buffers: Any, name: Any) -> Any:
    """A list of XLA's buffers as the tuple of arrays that has the type `name`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: list) -> Any:
        def word(address: Any, index: int) -> Any:
            return builder.load(cgutils.gep(builder, builder.inttoptr(address, context.get_value_type(WORDS)), index))

        def take(kind: Any) -> Any:
            if isinstance(kind, types.BaseTuple):
                return context.make_tuple(builder, kind, [take(part) for part in kind])
            buffer = word(arguments[0], next(places))
            shape = [word(word(buffer, _BUFFER_SIZES), axis) for axis in range(kind.ndim)]
            return array_at(context, builder, kind, word(buffer, _BUFFER_DATA), shape)

        places = count()
        return take(signature.return_type)

    return _TYPES_BY_NAME[name.literal_value](buffers, name), emit


@intrinsic(prefer_literal=True)
def _carve(typing: Any, space: Any, plan: Any, name: Any) -> Any:
    """The tuple of arrays that has the type `name`, in `space`. The int32 at `plan` give their offsets and shapes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: list) -> Any:
        numbers, places = builder.inttoptr(arguments[1], cgutils.int32_t.as_pointer()), count()

        def take() -> Any:
            return builder.zext(builder.load(cgutils.gep(builder, numbers, next(places))), cgutils.intp_t)

        def carve(kind: Any) -> Any:
            address = builder.add(arguments[0], builder.mul(take(), cgutils.intp_t(team.ALIGNMENT)))
            return array_at(context, builder, kind, address, [take() for _ in range(kind.ndim)])

        return context.make_tuple(builder, signature.return_type, list(map(carve, signature.return_type)))

    return _TYPES_BY_NAME[name.literal_value](space, plan, name), emit
