"""Starts a run from another run's weights and vocabulary."""

import json
import os
import re
import zlib
from typing import Any

import numpy as np

from abstract_play.runs.folder import RunFolder
from abstract_play.runs.resuming import saved_agent
from abstract_play.runs.settings import Settings
from abstract_play.support.errors import UserError
from abstract_play.support.user_code import Labelled

_LABEL = re.compile(r"[^/]+-seed\d+@[0-9a-f]{8}")


def checked_source(given: Any) -> Labelled | None:
    """The setting `init_from`. Its label names the other run by its settings, and not by its place."""
    if given is None or isinstance(given, Labelled):
        return given
    if not isinstance(given, str | os.PathLike):
        raise UserError(f"init_from must be a run folder, not {type(given).__name__}")
    if _LABEL.fullmatch(str(given)) and not os.path.isdir(given):
        return Labelled(given)
    folder = RunFolder(given)
    description, settings = folder.description(), folder.settings_of("skills")
    fixed = {
        name: value
        for name, value in settings.items()
        if name not in {*Settings.PER_CALL, "kernel", "threads", "trace"}
    }
    checksum = zlib.crc32(json.dumps([description["game_sha256"], fixed], sort_keys=True).encode())
    label = f"{description['game']}-{settings.get('preset')}-seed{settings.get('seed')}@{checksum:08x}"
    return Labelled(label).holding(folder.path.resolve())


def load_source(source: Labelled, config: Any) -> tuple[dict[str, Any], list[str]]:
    """The other run's weights and vocabulary. It must have the encoder and the sizes of `config`."""
    if source.value is None:
        raise UserError(f"init_from must be a run folder. {source} is only the label of one.")
    folder = RunFolder(source.value)
    theirs = {"encoder": "gru"} | folder.description()["settings"]
    for name in ("encoder", "hidden_size", "embedding_size"):
        if theirs[name] != getattr(config, name):
            raise UserError(
                f"Cannot start from {folder.path}: its {name} is {theirs[name]}, not {getattr(config, name)}."
            )
    saved = saved_agent(folder)
    return saved["learner"]["state"]["params"], saved["actor"]["memory"]["vocabulary"]


def transferred(fresh: dict[str, Any], trained: dict[str, Any], path: str = "") -> dict[str, Any]:
    """`fresh` weights, with `trained` ones for each network that both have."""
    weights = dict(fresh)
    for name in fresh.keys() & trained.keys():
        new, old = fresh[name], trained[name]
        if isinstance(new, dict):
            weights[name] = transferred(new, old, f"{path}{name}/")
        elif f"{path}{name}" in ("words/embedding", "decoders/output_kernel", "decoders/output_bias"):  # A row a word.
            weights[name] = np.concatenate([old[: len(new)], new[len(old) :]])
        elif new.shape == old.shape:
            weights[name] = old
        else:
            raise UserError(
                f"init_from has weights {path}{name} of shape {old.shape}, and this run needs {new.shape}. "
                "Give both the same skills, skill_size and trajectory."
            )
    return weights
