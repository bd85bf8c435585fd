"""A fast kernel is used only where it can be built, and gives the right results."""

import ctypes
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import pytest
from jax.experimental.pallas import mosaic_gpu

from abstract_play import Config, UserError, train
from abstract_play.nn.cpu import checks, foreign, packed, xla_abi
from abstract_play.nn.kernel_choice import choose_kernel, fault_of
from abstract_play.support.printing import say_once

TINY = {"preset": "drrn", "steps": 32, "hidden_size": 8, "embedding_size": 8, "batch_size": 8, "workers": 0}


@pytest.fixture(autouse=True)
def unchecked(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    fault_of.cache_clear()
    say_once.cache_clear()
    yield
    fault_of.cache_clear()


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
    assert choose_kernel("auto") == choose_kernel("auto") == "padded"
    said = capsys.readouterr().err
    assert cause in said and said.count("\n") == 1
    with pytest.raises(UserError, match=cause):
        train(Config(**TINY, kernel="packed", out=tmp_path / "run"))
    assert not (tmp_path / "run").exists() and not list(tmp_path.glob("cache/*/checked/*"))


def test_a_sound_kernel_is_used_and_compared_only_once(monkeypatch, capsys):
    assert choose_kernel("auto") == "packed" and capsys.readouterr().err == ""
    fault_of.cache_clear()
    monkeypatch.setattr(checks._Example, "padded_loss", None)
    assert choose_kernel("auto") == "packed"


def test_pallas_is_the_default_only_on_hopper_and_only_if_it_works(monkeypatch, capsys):
    def on(kind, capability, wanted="auto"):
        device = SimpleNamespace(device_kind=kind, compute_capability=capability)
        monkeypatch.setattr(jax, "local_devices", lambda: [device])
        return choose_kernel(wanted)

    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    with mosaic_gpu.force_gpu_interpret_mode(mosaic_gpu.InterpretGPUParams()):
        assert on("NVIDIA H100", "9.0") == on("NVIDIA B200", "10.0", "pallas") == "pallas"
    assert on("NVIDIA B200", "10.0") == on("NVIDIA A100", "8.0") == on("AMD Instinct", "gfx942") == "padded"
    with pytest.raises(UserError, match="from Hopper on, not NVIDIA A100"):
        on("NVIDIA A100", "8.0", "pallas")
    fault_of.cache_clear()  # Without the interpreter, a CPU cannot run it.
    assert on("NVIDIA H100", "9.0") == "padded" and "pallas kernel cannot be used" in capsys.readouterr().err


def test_it_trains_where_the_kernels_cannot_even_be_imported(tmp_path):
    script = f"""
import sys
from abstract_play import Config, train
sys.modules["abstract_play.nn.cpu.vectors"] = None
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
