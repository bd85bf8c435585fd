"""The C structures through which XLA calls a kernel, and a check that this XLA lays them out as the kernels expect.

They follow jaxlib's xla/ffi/api/c_api.h, as far as the last field that is used. Each begins with its own size.
"""

import re
from ctypes import CFUNCTYPE, POINTER, Structure, c_int, c_int64, c_size_t, c_void_p, sizeof
from functools import cache
from pathlib import Path
from typing import Any

import jax
import numpy as np

# What the kernels are written against, and declare. A later minor version only appends fields, and XLA refuses a
# declared version that it no longer serves.
MAJOR_VERSION, MINOR_VERSION = 0, 4
ASKS_FOR_METADATA = 1  # The type of the extension with which XLA calls a kernel as it registers it.
_HEAD = ("struct_size", c_size_t), ("extension", c_void_p)


class Version(Structure):
    """XLA_FFI_Api_Version."""

    _fields_ = (*_HEAD, ("major", c_int), ("minor", c_int))


class Metadata(Structure):
    """XLA_FFI_Metadata, in which a kernel declares its version."""

    _fields_ = (("struct_size", c_size_t), ("version", Version))


class MetadataExtension(Structure):
    """XLA_FFI_Metadata_Extension, by which XLA asks for that."""

    _fields_ = (("struct_size", c_size_t), ("type", c_int), ("next", c_void_p), ("metadata", POINTER(Metadata)))


class Buffer(Structure):
    """XLA_FFI_Buffer: one array."""

    _fields_ = (*_HEAD, ("dtype", c_int), ("data", c_void_p), ("rank", c_int64), ("dims", POINTER(c_int64)))


class Buffers(Structure):
    """XLA_FFI_Args and XLA_FFI_Rets: a list of arrays."""

    _fields_ = (*_HEAD, ("count", c_int64), ("types", c_void_p), ("buffers", POINTER(POINTER(Buffer))))


class CallFrame(Structure):
    """XLA_FFI_CallFrame: all that a kernel is called with."""

    _fields_ = (
        *_HEAD,
        ("api", c_void_p),
        ("context", c_void_p),
        ("stage", c_int),
        ("arguments", Buffers),
        ("results", Buffers),
    )


class IncompatibleXla(Exception):
    """XLA's interface is not the one that the kernels were written for."""


def check() -> None:
    """Raises `IncompatibleXla`, or XLA's own error, unless the version and the structures' sizes fit."""
    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_bytes()
    major, minor = map(int, re.findall(rb"define XLA_FFI_API_(?:MAJOR|MINOR) +(\d+)", header))
    if major != MAJOR_VERSION or minor < MINOR_VERSION:
        raise IncompatibleXla(f"XLA's FFI has version {major}.{minor}, not {MAJOR_VERSION}.{MINOR_VERSION}")
    probe = _probe()
    probe.faults.clear()
    result = jax.ffi.ffi_call(probe.name, jax.ShapeDtypeStruct((5,), np.float32))(np.zeros((2, 3), np.float32))
    jax.block_until_ready(result)
    if probe.faults:
        raise probe.faults[0]


class _Probe:
    """A kernel in Python, which follows a pointer only once the structure that holds it has the right size."""

    name = "abstract_play_probe"

    def __init__(self) -> None:
        self.faults: list[Exception] = []
        self._handler = CFUNCTYPE(c_void_p, POINTER(CallFrame))(self._handle)
        try:
            jax.ffi.register_ffi_target(self.name, jax.ffi.pycapsule(self._handler), platform="cpu")
        finally:
            if self.faults:  # They say more than XLA's complaint that no version was declared.
                raise self.faults[0]

    def _handle(self, pointer: Any) -> None:
        try:
            frame = _sized(pointer.contents)
            if frame.extension and c_int.from_address(frame.extension + sizeof(c_size_t)).value == ASKS_FOR_METADATA:
                extension = _sized(MetadataExtension.from_address(frame.extension), exact=True)
                version = _sized(extension.metadata.contents).version
                version.major, version.minor = MAJOR_VERSION, MINOR_VERSION
                return
            for side, shape in (("arguments", [2, 3]), ("results", [5])):
                listed = _sized(getattr(frame, side), exact=True)
                buffer = _sized(listed.buffers[0].contents) if listed.count == 1 else None
                if buffer is None or buffer.rank != len(shape) or buffer.dims[: buffer.rank] != shape:
                    raise IncompatibleXla(f"XLA passes a kernel's {side} in another layout")
        except Exception as fault:  # ctypes would print it and go on.
            self.faults.append(fault)


_probe = cache(_Probe)


def _sized(structure: Any, exact: bool = False) -> Any:
    """`exact` is for a structure whose growth would move the fields after it."""
    found, expected = structure.struct_size, sizeof(structure)
    if found < expected or (exact and found != expected):
        raise IncompatibleXla(f"XLA's {type(structure).__name__} has {found} bytes, not {expected}")
    return structure
