"""Reads the setting `encoder`, without importing JAX."""

import os
import re
import sys
from typing import Any, Literal

from abstract_play.support.errors import UserError
from abstract_play.support.fingerprints import class_fingerprint, source_fingerprint
from abstract_play.support.user_code import Labelled, label_of

EncoderKind = Literal["gru", "module", "frozen"]
_BUILT_IN = ("gru", "transformer")


def checked_encoder(given: Any) -> Labelled:
    """Its label is gru, transformer, a model's name or folder, module:NAME@CHECKSUM or function:NAME@CHECKSUM."""
    if isinstance(given, Labelled):
        return given
    if isinstance(given, str | os.PathLike) and (name := str(given).strip()):
        if name.lower() in _BUILT_IN:
            return Labelled(name.lower())
        folder = os.path.expanduser(name)
        return Labelled(os.path.abspath(folder) if os.path.isdir(folder) else name)
    inner, linen = getattr(given, "func", given), sys.modules.get("flax.linen")  # It may be a `functools.partial`.
    if linen and isinstance(inner, type) and issubclass(inner, linen.Module):
        return Labelled("module:" + label_of(given, inner.__name__, class_fingerprint)).holding(given)
    if linen and isinstance(given, linen.Module):
        raise UserError(
            f"encoder takes the class {type(given).__name__}, or a functools.partial of it, not an instance"
        )
    if isinstance(given, type) or not callable(given):
        raise UserError("encoder must be gru, transformer, a model's name, a Flax Linen module's class or a function")
    given = getattr(given, "encode", given)  # A SentenceTransformer's own call takes tokens.
    name = re.sub(r"\W", "", getattr(inner, "__name__", type(inner).__name__))
    return Labelled("function:" + label_of(given, name, source_fingerprint)).holding(given)


def kind_of(encoder: str) -> EncoderKind:
    """How it reads texts: as packed or padded words, as a Flax module on padded words, or as fixed vectors."""
    return (
        "gru"
        if encoder == "gru"
        else "module"
        if encoder.startswith("module:") or encoder == "transformer"
        else "frozen"
    )


def is_pretrained(encoder: str) -> bool:
    """Whether it is the name or the folder of a sentence-transformers model."""
    return kind_of(encoder) == "frozen" and not encoder.startswith("function:")


def require_code(encoder: Labelled) -> None:
    """Refuses a user's encoder of which only the label is known."""
    if encoder.value is None and encoder.startswith(("module:", "function:")):
        name = encoder.partition(":")[2].partition("@")[0]
        raise UserError(
            f"A run stores no code, and this one needs the encoder {encoder}. Pass encoder={name}, or on the command "
            f"line --encoder FILE.py:{name}."
        )
