"""Finds this machine's accelerators, and gives a child process one of them. This process never opens one."""

import os
from importlib.util import find_spec
from multiprocessing.connection import Connection
from typing import NamedTuple

from abstract_play.support.errors import UserError, one_line
from abstract_play.support.workers import DEADLINE_SECONDS, Child

# Several processes may share an accelerator's memory.
ON_DEMAND = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
_FIRST_TPU_PORT = 8476  # libtpu's own default.


class Devices(NamedTuple):
    """JAX's platform, and how many GPUs or TPU chips it has here."""

    platform: str = "cpu"
    number: int = 0

    def environment(self, device: int) -> dict[str, str]:
        """The variables under which a process sees that device alone."""
        if self.platform == "cpu":
            return {}
        name = "TPU_VISIBLE_CHIPS" if self.platform == "tpu" else "CUDA_VISIBLE_DEVICES"
        # The user, or Slurm, may have chosen some already.
        chosen = {name: os.environ[name].split(",")[device].strip() if os.environ.get(name) else str(device)}
        if self.platform != "tpu":
            return chosen
        port = _FIRST_TPU_PORT + int(chosen[name])  # Each process is a slice of one chip, with its own port.
        alone = {"TPU_CHIPS_PER_PROCESS_BOUNDS": "1,1,1", "TPU_PROCESS_BOUNDS": "1,1,1", "CLOUD_TPU_TASK_ID": "0"}
        addresses = {"TPU_PROCESS_PORT": str(port), "TPU_PROCESS_ADDRESSES": f"localhost:{port}"}
        return chosen | alone | addresses | {"ALLOW_MULTIPLE_LIBTPU_LOAD": "1"}


def find_devices() -> Devices:
    """Asks a child, because a TPU admits only the process that opened it."""
    if os.environ.get("JAX_PLATFORMS") == "cpu" or not any(map(find_spec, ("jax_plugins", "libtpu"))):
        return Devices()
    child = Child(_report_devices, **ON_DEMAND)
    found = child.reply(DEADLINE_SECONDS)
    child.close()
    if not isinstance(found, Devices):
        raise UserError(
            f"A new process cannot start JAX: {found or 'it gave no answer'}. A TPU admits one process, so sweep from "
            "one that has not used JAX. JAX_PLATFORMS=cpu trains without accelerators."
        )
    return found


def _report_devices(connection: Connection) -> None:
    import jax

    try:
        devices = jax.local_devices()
    except RuntimeError as error:
        return connection.send(one_line(error)[:300])
    chips = {str(getattr(device, "coords", device.id)) for device in devices}  # Some TPU chips are two devices.
    connection.send(Devices() if devices[0].platform == "cpu" else Devices(devices[0].platform, len(chips)))
