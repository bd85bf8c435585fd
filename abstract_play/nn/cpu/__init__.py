"""The packed layout and its Numba kernels, which make the GRUs fast on a CPU. Import from here, not from below."""

from abstract_play.nn.cpu.checks import check_packed_kernel, load_kernels, use_threads
from abstract_play.nn.cpu.packing import PackedTargets, PackedTexts, pack_targets, pack_texts
from abstract_play.nn.cpu.xla_abi import IncompatibleXla

__all__ = [
    "IncompatibleXla",
    "PackedTargets",
    "PackedTexts",
    "check_packed_kernel",
    "load_kernels",
    "pack_targets",
    "pack_texts",
    "use_threads",
]
