"""Opt-in copies of a run's metrics, for TensorBoard and Weights & Biases."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from abstract_play.support.errors import UserError

Tracker = Callable[[int, dict[str, float]], None]


def require(tensorboard: bool, wandb: str | None) -> None:
    """Refuses a tracker that is wanted and not installed."""
    for wanted, extra, module in ((tensorboard, "tensorboard", "tensorboardX"), (wandb, "wandb", "wandb")):
        if wanted and find_spec(module) is None:
            raise UserError(f"--{extra} needs its extra. In a clone: pip install '.[{extra}]'")


@contextmanager
def tensorboard(run: Path, first_step: int) -> Iterator[Tracker]:
    """Yields a tracker that writes to RUN/tensorboard, in place of any events after `first_step`."""
    from tensorboardX import SummaryWriter

    with SummaryWriter(str(run / "tensorboard"), purge_step=first_step + 1) as writer:

        def track(step: int, figures: dict[str, float]) -> None:
            for name, value in figures.items():
                writer.add_scalar(name, value, step)

        yield track


@contextmanager
def weights_and_biases(run: Path, project: str, settings: dict[str, Any]) -> Iterator[Tracker]:
    """Yields a tracker that sends to a Weights & Biases project."""
    import wandb

    identity = run / "wandb-id"  # So that a resumed run continues the same W&B run.
    if not identity.exists():
        identity.write_text(uuid.uuid4().hex)
    options: dict[str, Any] = {"id": identity.read_text(), "resume": "allow", "reinit": "create_new"}
    try:
        remote = wandb.init(project=project, name=run.name, dir=run, config=settings, **options)
    except wandb.errors.Error as error:
        raise UserError(f"Weights & Biases did not start: {error}") from error
    with remote:
        yield lambda step, figures: remote.log(figures, step=step)
