"""Compiles the hot parts of a story to machine code as they become hot, and keeps that code between processes."""

import hashlib
import os
import struct
from contextlib import suppress
from ctypes import c_int64
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from time import monotonic

import llvmlite.binding as llvm
import numpy as np

from abstract_play.games.machine import ir_writer, layout, translator
from abstract_play.games.machine.layout import DECODED, OPCODE, WITH_RESULT, Machine
from abstract_play.games.machine.story import Story
from abstract_play.support.downloads import user_cache

# Compiling an instruction takes about as long as interpreting it this many times.
HOT = 20_000
_LEAST_ROWS, _SECONDS_BETWEEN_LOOKS = 400, 0.1
_FIRST_RETRIAL = 64  # Searches after which the memo's accounts first start afresh.
_MOST_MODULES, _MOST_STORIES = 200, 256
_HEAD = struct.Struct("<II")  # Of each stored module: its size and its number of entries.


def _target() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    return llvm.Target.from_default_triple().create_target_machine(
        cpu, features, opt=1, reloc="pic", codemodel="small", jit=True
    )


@cache
def _toolchain() -> bytes:
    """All that the machine code depends on, other than the story."""
    sources = b"".join(Path(str(module.__file__)).read_bytes() for module in (ir_writer, layout, translator))
    host = llvm.llvm_version_info, llvm.get_default_triple(), llvm.get_host_cpu_features().flatten()
    return hashlib.sha256(sources + repr(host).encode()).digest()


class NativeCode:
    """The machine code of one story. It changes how fast the machine runs, and nothing else."""

    def __init__(self, m: Machine, story: Story, objects: int) -> None:
        """The machine's `roles` and `structure` must be final."""
        self._m, self._story, self._objects, self._registers = m, story, objects, m["registers"].data
        self._key = hashlib.sha256(_toolchain() + m["roles"].tobytes() + story.data).digest()
        self._path = user_cache() / "stories" / self._key.hex()
        self._modules, self._stored = list[llvm.ExecutionEngine](), b""
        self._next_look, self._calls, self._next_retrial = 0.0, 0, _FIRST_RETRIAL
        with suppress(OSError):
            kept = self._path.read_bytes()
            self._stored = kept[32:] if kept[:32] == hashlib.sha256(self._key + kept[32:]).digest() else b""
        at = 0
        while at < len(self._stored):
            size, entries = _HEAD.unpack_from(self._stored, at)
            at += _HEAD.size + size
            self._install(self._stored[at - size : at], entries)

    def improve(self) -> None:
        """Compiles what has become hot, once that has cost enough time."""
        self._calls += 1
        if self._calls == self._next_retrial:  # A routine may pay in other rooms.
            self._next_retrial *= 4
            self._m["is_plain"][:] = self._m["misses"][:] = self._m["credits"][:] = 0
        if monotonic() > self._next_look and len(self._modules) < _MOST_MODULES:
            # What is nearly hot comes along, as many small modules would jump to each other slowly.
            if self._m["heat"][self._rows(HOT)].sum() > _LEAST_ROWS * HOT:
                self.compile(HOT // 2)
            self._next_look = monotonic() + _SECONDS_BETWEEN_LOOKS

    def compile(self, least_heat: int) -> None:
        """Compiles every instruction that has been interpreted so often."""
        rows = self._rows(least_heat)
        text, entries = translator.Translator(self._m, self._story, self._objects, rows.tolist()).module()
        self._m["heat"][rows] = 0
        if entries:
            target, module = _target(), llvm.parse_assembly(text, llvm.create_context())
            module.triple, module.data_layout = target.triple, str(target.target_data)
            code = target.emit_object(module)
            self._install(code, entries)
            self._stored += _HEAD.pack(len(code), entries) + code
            self._save()

    def _rows(self, least_heat: int) -> np.ndarray:
        """Those that are so hot, and lack native code of their own or a way back to them from a call."""
        m = self._m
        rows = 2 + np.flatnonzero(m["heat"][2 : self._registers[DECODED]] >= least_heat)
        starts = translator.start_of(m, rows)
        is_new = np.isin(m["code"][rows, OPCODE], list(translator.KNOWN)) & (m["entries"][2 * starts] == 0)
        return rows[is_new | (m["arrivals"][rows] & WITH_RESULT != 0) & (m["entries"][2 * starts - 1] == 0)]

    def _install(self, code: bytes, entries: int) -> None:
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly("", llvm.create_context()), _target())
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        self._modules.append(engine)
        table = np.array((c_int64 * (2 * entries)).from_address(engine.get_global_value_address("entries")))
        m, count = self._m, self._registers[DECODED]
        m["entries"][table[::2]] = table[1::2]
        m["row_entries"][2:count] = m["entries"][2 * translator.start_of(m, np.arange(2, count))]

    def _save(self) -> None:
        """Any process's file serves all, so the last to write wins. Without a place for it, nothing is kept."""
        with suppress(OSError):
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with NamedTemporaryFile(dir=self._path.parent, delete_on_close=False) as file:
                file.write(hashlib.sha256(self._key + self._stored).digest() + self._stored)
                file.close()
                os.replace(file.name, self._path)
            for old in sorted(self._path.parent.iterdir(), key=os.path.getmtime)[:-_MOST_STORIES]:
                old.unlink()
