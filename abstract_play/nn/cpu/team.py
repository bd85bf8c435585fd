"""Threads that help whichever thread runs a kernel. They sleep while there is nothing to do, and never spin.

Every thread runs the whole kernel, and takes its tasks from `takes_task`. A kernel's data decide its tasks, and no two
tasks of one phase write to the same place. So results depend neither on who takes which nor on the threads' number.
"""

import ctypes
import threading
from functools import cache
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import cfunc, types
from numba.core import cgutils
from numba.extending import intrinsic

from abstract_play.nn.cpu.pointers import WORDS, address_of, compiled, on_the_stack, symbol, words_at
from abstract_play.support.numba_cache import cached

MOST_THREADS = 16
ALIGNMENT = 128  # Of scratch space, in bytes.

# Places in three records of 8-byte words. The team's own begins with two of pthread's mutexes and two conditions.
_TURN, _MUTEX, _POSTED, _PROGRESSED = range(0, 64, 16)  # A job holds the first from its beginning to its end.
_THREADS, _JOB, _SCRATCH, _TEAM_WORDS = range(64, 68)
_FRAME, _HANDLER, _SEATS, _INSIDE, _CLAIMED, _DONE, _ROUNDING = range(7)  # One call of a kernel.
_JOB_WORDS = _ROUNDING + 8  # Room for C's fenv_t.
# One thread's part in a job. It begins with zero, which tells it from XLA's call frame.
# THREAD is below MOST_THREADS and is no other member's, so it picks scratch space.
THREAD, TASK, _ITS_JOB, _PHASE_START, _CLAIM, _IS_WORKING, _MEMBER_WORDS = range(1, 8)

_libc = ctypes.CDLL(None)
_libc.calloc.restype = ctypes.POINTER(ctypes.c_int64)
_team = _libc.calloc(_TEAM_WORDS, 8)  # Never freed: helpers sleep on it until the process ends.
for _mutex, _condition in ((_TURN, _POSTED), (_MUTEX, _PROGRESSED)):
    _libc.pthread_mutex_init(ctypes.byref(_team.contents, 8 * _mutex), None)
    _libc.pthread_cond_init(ctypes.byref(_team.contents, 8 * _condition), None)
binding.add_symbol("abstract_play_team", ctypes.addressof(_team.contents))
_fegetenv, _fesetenv = (types.ExternalFunction(name, types.intc(types.int64)) for name in ("fegetenv", "fesetenv"))
_helpers: list[threading.Thread] = []
_scratch = np.empty(0, np.uint8)


def use_threads(count: int) -> None:
    """Lets each kernel in this process use `count` threads, its caller's included."""
    while len(_helpers) < count - 1:
        _helpers.append(threading.Thread(target=_helper().ctypes, name="update", daemon=True))
        _helpers[-1].start()
    _team[_THREADS] = count


def reserve_scratch(size: int) -> None:
    """Gives every later job at least so many bytes. XLA would take them afresh from the system for each update."""
    global _scratch
    turn = ctypes.byref(_team.contents, 8 * _TURN)
    try:
        _libc.pthread_mutex_lock(turn)
        if size + ALIGNMENT > len(_scratch):
            _scratch = np.empty(size + ALIGNMENT, np.uint8)
            _team[_SCRATCH] = _scratch.ctypes.data + -_scratch.ctypes.data % ALIGNMENT
    finally:
        _libc.pthread_mutex_unlock(turn)


@cache
def _helper() -> Any:
    def help_for_ever() -> None:
        team, member = symbol("abstract_play_team"), on_the_stack(_MEMBER_WORDS)
        _pthread("mutex_lock", team, _MUTEX)
        while True:
            job = words_at(team[_JOB])
            if not team[_JOB] or not job[_SEATS]:
                _pthread("cond_wait", team, _POSTED)
                continue
            _seat(member, job)
            job[_INSIDE] += 1
            _pthread("mutex_unlock", team, _MUTEX)
            _fesetenv(address_of(job) + 8 * _ROUNDING)  # XLA's threads flush tiny numbers to zero.
            _call(job[_HANDLER], member)
            _pthread("mutex_lock", team, _MUTEX)
            job[_INSIDE] -= 1
            _pthread("cond_broadcast", team, _PROGRESSED)

    return cached(cfunc, types.void(), _nrt=False)(help_for_ever)


@compiled
def _seat(member: Any, job: Any) -> None:
    job[_SEATS] -= 1
    member[0], member[_ITS_JOB], member[THREAD] = 0, address_of(job), job[_SEATS]
    member[_PHASE_START], member[_CLAIM], member[_IS_WORKING] = 0, -1, 0


OWN_WORDS = _MEMBER_WORDS + _JOB_WORDS


@compiled
def begin(member: Any, frame: Any, handler: int) -> None:
    """Waits for any other job to end, and asks the helpers to call `handler` too. `member` has OWN_WORDS."""
    team, job = symbol("abstract_play_team"), words_at(address_of(member) + 8 * _MEMBER_WORDS)
    job[_FRAME], job[_HANDLER], job[_SEATS] = address_of(frame), handler, team[_THREADS] or 1
    job[_INSIDE] = job[_CLAIMED] = job[_DONE] = 0
    _fegetenv(address_of(job) + 8 * _ROUNDING)
    _seat(member, job)
    _pthread("mutex_lock", team, _TURN)
    _pthread("mutex_lock", team, _MUTEX)
    team[_JOB] = address_of(job)
    _pthread("mutex_unlock", team, _MUTEX)
    _pthread("cond_broadcast", team, _POSTED)


@compiled
def end(member: Any) -> None:
    """Returns once the helpers have left the job that `begin` began."""
    team = symbol("abstract_play_team")
    _pthread("mutex_lock", team, _MUTEX)
    team[_JOB] = 0
    while words_at(member[_ITS_JOB])[_INSIDE]:
        _pthread("cond_wait", team, _PROGRESSED)
    _pthread("mutex_unlock", team, _MUTEX)
    _pthread("mutex_unlock", team, _TURN)


@compiled
def takes_task(member: Any, count: int) -> bool:
    """Whether one of a phase's `count` tasks was left, as `member[TASK]`. It waits for the phases before to end."""
    team, job, start = symbol("abstract_play_team"), words_at(member[_ITS_JOB]), member[_PHASE_START]
    _pthread("mutex_lock", team, _MUTEX)
    job[_DONE] += member[_IS_WORKING]
    if member[_IS_WORKING] and job[_DONE] == start + count:
        _pthread("cond_broadcast", team, _PROGRESSED)
    if member[_CLAIM] < 0:
        member[_CLAIM] = job[_CLAIMED]
        job[_CLAIMED] += 1
    member[TASK] = task = member[_CLAIM] - start
    member[_IS_WORKING] = task < count
    if task < count:
        member[_CLAIM] = -1
        while job[_DONE] < start:
            _pthread("cond_wait", team, _PROGRESSED)
    else:  # The claim is on a later phase.
        member[_PHASE_START] = start + count
    _pthread("mutex_unlock", team, _MUTEX)
    return task < count


@compiled
def frame_and_scratch(member: Any) -> tuple[Any, int]:
    """XLA's call frame for the job, and the address of its scratch space."""
    return words_at(words_at(member[_ITS_JOB])[_FRAME]), symbol("abstract_play_team")[_SCRATCH]


@intrinsic(prefer_literal=True)
def _pthread(typing: Any, name: Any, team: Any, place: Any) -> Any:
    """Calls pthread's function on a mutex or a condition. A wait takes _MUTEX as well."""

    def emit(context: Any, builder: Any, signature: Any, arguments: list) -> None:
        places = [place.literal_value, *[_MUTEX] * (name.literal_value == "cond_wait")]
        pointers = [cgutils.gep(builder, arguments[1], index) for index in places]
        kind = ir.FunctionType(ir.IntType(32), [pointer.type for pointer in pointers])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, f"pthread_{name.literal_value}"), pointers)

    return types.none(name, team, place), emit


@intrinsic
def _call(typing: Any, handler: Any, member: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: list) -> None:
        kind = ir.FunctionType(ir.IntType(64), [context.get_value_type(WORDS)])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return types.none(handler, member), emit
