"""Names the machine that a benchmark ran on."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any

from abstract_play.support.workers import usable_cores


def machine(*packages: str) -> dict[str, Any]:
    """The processor, with the widest vectors in use, and the versions of Python and of `packages`."""
    described = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", described)
    vectors = os.environ.get("ATEN_CPU_CAPABILITY") or next(
        (flag for flag in ("avx512f", "avx2", "asimd") if flag in described), None
    )
    processor = {"processor": name[1] if name else platform.machine(), "vectors": vectors, "cores": usable_cores()}
    return processor | {"python": platform.python_version()} | {package: version(package) for package in packages}
