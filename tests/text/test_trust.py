"""The packed kernel is used only where it can be built, and gives the right results."""

import ctypes
import subprocess
import sys
from pathlib import Path

import jax
import pytest

from abstract_play import Config, UserError, train
from abstract_play.printing import say_once
from abstract_play.skills.engines import kernel_for
from abstract_play.text import foreign, packed, trust, xla_abi

TINY = {"preset": "drrn", "steps": 32, "hidden_size": 8, "embedding_size": 8, "batch_size": 8, "workers": 0}


@pytest.fixture(autouse=True)
def unchecked(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    trust.packed_kernel_fault.cache_clear()
    say_once.cache_clear()
    yield
    trust.packed_kernel_fault.cache_clear()


def another_major_version(monkeypatch, tmp_path):
    header = Path("xla/ffi/api/c_api.h")
    (tmp_path / header).parent.mkdir(parents=True)
    (tmp_path / header).write_bytes((jax.ffi.include_dir() / header).read_bytes().replace(b"MAJOR 0", b"MAJOR 1"))
    monkeypatch.setattr(jax.ffi, "include_dir", lambda: str(tmp_path))


def another_size(monkeypatch, tmp_path):
    monkeypatch.setattr(xla_abi, "sizeof", lambda kind: ctypes.sizeof(kind) - 8 * isinstance(kind, xla_abi.Buffers))


def no_build(monkeypatch, tmp_path):
    def refuse(*arguments):
        raise RuntimeError("Failed in nopython mode pipeline\nNRT required but not enabled\n\nDuring: lowering")

    monkeypatch.setattr(foreign, "_register", refuse)


def wrong_results(monkeypatch, tmp_path):
    decode = packed.decode
    monkeypatch.setattr(packed, "decode", lambda *arguments: 1.001 * decode(*arguments))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (another_major_version, "has version 1."),
        (another_size, "Buffers has 40 bytes, not 32"),
        (no_build, "NRT required"),
        (wrong_results, "results differ"),
    ],
)
def test_auto_says_why_it_pads_and_packed_is_an_error(fault, cause, monkeypatch, tmp_path, capsys):
    fault(monkeypatch, tmp_path)
    assert kernel_for(Config()) == kernel_for(Config()) == "padded"
    said = capsys.readouterr().err
    assert cause in said and said.count("\n") == 1
    with pytest.raises(UserError, match=cause):
        train(Config(**TINY, kernel="packed", out=tmp_path / "run"))
    assert not (tmp_path / "run").exists() and not list(tmp_path.glob("cache/*/checked/*"))


def test_a_sound_kernel_is_used_and_compared_only_once(monkeypatch, capsys):
    assert kernel_for(Config()) == "packed" and capsys.readouterr().err == ""
    trust.packed_kernel_fault.cache_clear()
    monkeypatch.delattr(trust.Example, "padded_loss")
    assert kernel_for(Config()) == "packed"


def test_it_trains_where_the_kernels_cannot_even_be_imported(tmp_path):
    script = f"""
import sys
from abstract_play import Config, train
sys.modules["abstract_play.text.vectors"] = None
print(train(Config(**{TINY}, out={str(tmp_path / "run")!r}, progress=False))["kernel"])
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "padded\n" and result.stderr.count("\n") == 1 and "ModuleNotFoundError" in result.stderr


@pytest.mark.parametrize(
    ("start", "size", "expected"),
    [(2, 4, (2, 4)), (1, 6, (2, 4)), (1, 2.5, (2, 0)), (0.5, 1, (2, 0)), (2, 3.9, (2, 2))],
)
def test_huge_pages_are_asked_for_only_inside_a_buffer(start, size, expected):
    assert foreign.huge_pages_within(int(start * 2**20), int(size * 2**20)) == tuple(mb << 20 for mb in expected)
