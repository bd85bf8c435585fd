"""Makes a function that Numba compiles an operation of a jitted program, which XLA calls without Python."""

import hashlib
import mmap
import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array
from numba import cfunc, from_dtype, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, register_jitable

Shape = tuple[int, ...]
compiled = register_jitable(no_cfunc_wrapper=True, error_model="numpy", _nrt=False)

# Places in the structures of jaxlib's xla/ffi/api/c_api.h, in words of 8 bytes. A minor version only appends to them.
_FRAME_EXTENSION, _FRAME_ARGUMENTS, _FRAME_RESULT_COUNT, _FRAME_RESULTS = 1, 9, 12, 14
_EXTENSION_TYPE, _EXTENSION_METADATA, _METADATA_VERSION = 1, 3, 3
_BUFFER_DATA, _BUFFER_RANK, _BUFFER_SIZES = 3, 4, 5
_ASKS_FOR_METADATA = 1
_WORDS = types.CPointer(types.int64)
_HUGE_PAGE = 2**21
_madvise = types.ExternalFunction("madvise", types.intc(types.int64, types.int64, types.intc))


def call(kernel: Callable, inputs: Any, outputs: Sequence[Shape], scratch: Sequence[Shape]) -> list[Array]:
    """Runs `kernel(*leaves of inputs, *outputs, *scratch)` on a CPU. The last two are float32, with any contents."""
    leaves, results = jax.tree.leaves(inputs), [jax.ShapeDtypeStruct(own, np.float32) for own in (*outputs, *scratch)]
    kinds = [" ".join(f"{own.dtype.name}:{own.ndim}" for own in arrays) for arrays in (leaves, results)]
    return list(jax.ffi.ffi_call(_register(kernel, *kinds)[0], results)(*leaves))[: len(outputs)]


@cache
def _register(kernel: Callable, input_kinds: str, output_kinds: str) -> tuple[str, Any]:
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
        kernel(*(_arrays(frame[_FRAME_ARGUMENTS], input_kinds) + _arrays(frame[_FRAME_RESULTS], output_kinds)))
        return 0

    # Numba's cache sees edits to this file alone, and mixes up what processes store under one name at the same time.
    sources = [Path(__file__).with_name(name).read_bytes() for name in ("kernels.py", "vectors.py", "tape.py")]
    identity = sources, input_kinds, output_kinds, minor_version, cpu_target.target_context.codegen().magic_tuple()
    name = handle.__qualname__ = f"{kernel.__name__}_{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}"
    handler = cfunc(types.int64(_WORDS), cache=True, _nrt=False)(handle)
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler.ctypes), platform="cpu")
    return name, handler


@compiled
def _use_huge_pages(buffer: Any) -> None:
    """Whatever its settings, glibc maps XLA's scratch space afresh for each call if that is above 64 MB.

    With small pages, the faults then take as long as the update.
    """
    size, offset = 4, buffer[_BUFFER_DATA] % _HUGE_PAGE
    for axis in range(buffer[_BUFFER_RANK]):
        size *= _words_at(buffer[_BUFFER_SIZES])[axis]
    _madvise(buffer[_BUFFER_DATA] - offset, (offset + size) // _HUGE_PAGE * _HUGE_PAGE + _HUGE_PAGE, mmap.MADV_HUGEPAGE)


@intrinsic
def _words_at(typing: Any, address: Any) -> Any:
    return _WORDS(address), lambda context, builder, _, own: builder.inttoptr(*own, context.get_value_type(_WORDS))


@intrinsic(prefer_literal=True)
def _arrays(typing: Any, buffers: Any, kinds: Any) -> Any:
    """The arrays in a list of XLA's buffers. `kinds` has the dtype and rank of each."""
    parts = (kind.split(":") for kind in kinds.literal_value.split())
    result = types.Tuple([types.Array(from_dtype(np.dtype(dtype)), int(rank), "C") for dtype, rank in parts])

    def emit(context: Any, builder: Any, signature: Any, arguments: list) -> Any:
        def word(address: Any, index: int) -> Any:
            return builder.load(cgutils.gep(builder, builder.inttoptr(address, context.get_value_type(_WORDS)), index))

        def view(buffer: Any, kind: Any) -> Any:
            array = context.make_array(kind)(context, builder)
            shape = [word(word(buffer, _BUFFER_SIZES), axis) for axis in range(kind.ndim)]
            strides = [cgutils.intp_t(kind.dtype.bitwidth // 8)]
            for size in reversed(shape):
                strides.insert(0, builder.mul(size, strides[0]))
            data = builder.inttoptr(word(buffer, _BUFFER_DATA), array.data.type)
            return context.populate_array(
                array, data=data, shape=shape, strides=strides[1:], itemsize=strides[-1], meminfo=None
            )._getvalue()

        return context.make_tuple(builder, result, [view(word(arguments[0], i), kind) for i, kind in enumerate(result)])

    return result(buffers, kinds), emit
