"""What a run does to the process around it."""

import math
import signal

import jax
import pytest

from abstract_play.runs.compile_cache import compile_cache
from abstract_play.runs.progress import progress
from abstract_play.runs.stopping import deferred_signals


def test_ctrl_c_waits_for_the_end_of_the_block_and_the_handler_comes_back():
    handler, seen = signal.signal(signal.SIGINT, signal.default_int_handler), []
    with pytest.raises(KeyboardInterrupt), deferred_signals() as signalled:
        seen.append(signalled())
        signal.raise_signal(signal.SIGINT)
        seen.append(signalled())
    assert seen == [False, True]
    assert signal.signal(signal.SIGINT, handler) is signal.default_int_handler


def test_the_compilation_cache_is_on_only_inside_the_block():
    before = jax.config.jax_compilation_cache_dir
    with compile_cache():
        assert jax.config.jax_compilation_cache_dir
    assert jax.config.jax_compilation_cache_dir == before


def test_a_title_is_shown_as_text(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("COLUMNS", "200")
    with progress("[/red]{x}\x1b]0;", 100, math.inf, visible=True) as report:
        report(50, [{"score_last100": 2.5, "score_max": 3}])
    shown = capsys.readouterr().err
    assert "[/red]{x} ]0;" in shown and "50/100 steps" in shown and "score 2.5" in shown
