"""The Numba kernels that make GRUs and convolutions fast on a CPU. Import from here, not from below."""

from abstract_play.nn.cpu.checks import (
    VideoKernels,
    check_packed_kernel,
    check_video_kernels,
    load_kernels,
    load_video_kernels,
    use_threads,
)
from abstract_play.nn.cpu.packing import PackedTargets, PackedTexts, pack_targets, pack_texts
from abstract_play.nn.cpu.xla_abi import IncompatibleXla

__all__ = [
    "IncompatibleXla",
    "PackedTargets",
    "PackedTexts",
    "VideoKernels",
    "check_packed_kernel",
    "check_video_kernels",
    "load_kernels",
    "load_video_kernels",
    "pack_targets",
    "pack_texts",
    "use_threads",
]
