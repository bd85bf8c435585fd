"""Makes a function that Numba compiles an operation of a jitted program, which XLA calls without Python."""

import hashlib
import mmap
import re
from collections.abc import Callable
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numba import cfunc, typeof, types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from abstract_play.text.vectors import PROCESSOR, array_at

compiled = register_jitable(no_cfunc_wrapper=True, error_model="numpy", _nrt=False)

# Places in the structures of jaxlib's xla/ffi/api/c_api.h, in words of 8 bytes. A minor version only appends to them.
_FRAME_EXTENSION, _FRAME_ARGUMENTS, _FRAME_RESULT_COUNT, _FRAME_RESULTS = 1, 9, 12, 14
_EXTENSION_TYPE, _EXTENSION_METADATA, _METADATA_VERSION = 1, 3, 3
_BUFFER_DATA, _BUFFER_RANK, _BUFFER_SIZES = 3, 4, 5
_ASKS_FOR_METADATA = 1

_WORDS = types.CPointer(types.int64)
_HUGE_PAGE = 2**21
_madvise = types.ExternalFunction("madvise", types.intc(types.int64, types.int64, types.intc))
_TYPES_BY_NAME: dict[str, Any] = {}  # A cached function can close over a name, but not over a type.


def call(kernel: Callable, inputs: tuple, outputs: list, scratch: list) -> tuple:
    """Runs `kernel(*inputs, *outputs, *scratch)` on a CPU, and returns the outputs.

    Inputs are arrays, and the others shapes, alone or in named tuples. Those become float32 arrays with any contents.
    """
    shapes, layout = jax.tree.flatten([*outputs, *scratch], is_leaf=lambda own: type(own) is tuple)
    results = [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes]
    name, _ = _register(kernel, _type_of(inputs), _type_of(tuple(jax.tree.unflatten(layout, results))))
    operation = jax.ffi.ffi_call(name, results, vmap_method="sequential")
    return tuple(jax.tree.unflatten(layout, operation(*jax.tree.leaves(inputs)))[: len(outputs)])


def _type_of(tree: tuple) -> str:
    kind = typeof(jax.tree.map(lambda array: np.empty((0,) * array.ndim, array.dtype), tree))
    _TYPES_BY_NAME[str(kind)] = kind
    return str(kind)


@cache
def _register(kernel: Callable, inputs: str, outputs: str) -> tuple[str, Any]:
    """The name by which XLA knows the kernel, and its machine code, which this cache keeps alive."""
    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_bytes()
    minor_version = int(re.findall(rb"define XLA_FFI_API_MINOR (\d+)", header)[0])

    def handle(frame: Any) -> int:
        if frame[_FRAME_EXTENSION]:
            extension = _words_at(frame[_FRAME_EXTENSION])
            if extension[_EXTENSION_TYPE] & 0xFFFFFFFF == _ASKS_FOR_METADATA:
                _words_at(extension[_EXTENSION_METADATA])[_METADATA_VERSION] = minor_version << 32  # and major 0
                return 0
        for index in range(frame[_FRAME_RESULT_COUNT]):
            _use_huge_pages(_words_at(_words_at(frame[_FRAME_RESULTS])[index]))
        kernel(*(_arrays(frame[_FRAME_ARGUMENTS], inputs) + _arrays(frame[_FRAME_RESULTS], outputs)))
        return 0

    # Numba's cache sees edits to this file alone, and mixes up what processes store under one name at the same time.
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    digest = hashlib.sha256(repr((sources, inputs, outputs, minor_version, PROCESSOR)).encode()).hexdigest()
    name = handle.__qualname__ = f"{kernel.__name__}_{digest[:16]}"
    handler = cfunc(types.int64(_WORDS), cache=True, _nrt=False)(handle)
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler.ctypes), platform="cpu")
    return name, handler


@compiled
def _use_huge_pages(buffer: Any) -> None:
    """Whatever its settings, glibc maps XLA's scratch space afresh for each call if that is above 64 MB.

    With small pages, the faults then take as long as the update.
    """
    start, size = buffer[_BUFFER_DATA], 4
    for axis in range(buffer[_BUFFER_RANK]):
        size *= _words_at(buffer[_BUFFER_SIZES])[axis]
    first, last = start // _HUGE_PAGE, (start + size) // _HUGE_PAGE
    _madvise(first * _HUGE_PAGE, (last - first + 1) * _HUGE_PAGE, mmap.MADV_HUGEPAGE)


@intrinsic
def _words_at(typing: Any, address: Any) -> Any:
    return _WORDS(address), lambda context, builder, _, own: builder.inttoptr(*own, context.get_value_type(_WORDS))


@intrinsic(prefer_literal=True)
def _arrays(typing: Any, buffers: Any, name: Any) -> Any:
    """A list of XLA's buffers as the tuple of arrays that has the type `name`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: list) -> Any:
        def word(address: Any, index: int) -> Any:
            return builder.load(cgutils.gep(builder, builder.inttoptr(address, context.get_value_type(_WORDS)), index))

        def take(kind: Any) -> Any:
            if isinstance(kind, types.BaseTuple):
                return context.make_tuple(builder, kind, [take(own) for own in kind])
            buffer = word(arguments[0], next(places))
            shape = [word(word(buffer, _BUFFER_SIZES), axis) for axis in range(kind.ndim)]
            return array_at(context, builder, kind, word(buffer, _BUFFER_DATA), shape)

        places = count()
        return take(signature.return_type)

    return _TYPES_BY_NAME[name.literal_value](buffers, name), emit
