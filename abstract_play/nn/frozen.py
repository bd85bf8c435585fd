"""Frozen encoders: each distinct text is embedded once, and kept. NumPy only."""

from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from itertools import groupby
from typing import Any

import numpy as np

from abstract_play.support.errors import UserError, one_line

Embed = Callable[[list[str]], Any]  # From N texts to [N, D].
_PROBE = "look"  # It shows D before any game has spoken, and later whether the function is still the same.
_SHORT_TEXT = 48  # Characters.


class Embedder:
    """A table with a row for each text that it has been shown. New ones are embedded together, when they are needed."""

    def __init__(self, embed: Embed, state: dict[str, Any] | None = None) -> None:
        """`state` is a `state_dict` to go on from."""
        self._embed, self._is_checked = embed, state is None
        self._rows = {text: row for row, text in enumerate(state["texts"] if state else ("", _PROBE))}
        self._table: np.ndarray = np.array(state["vectors"]) if state else np.zeros((1, 0), np.float32)
        self._waiting = [] if state else [_PROBE]

    def row(self, text: str) -> int:
        """The row of a text, without the spaces at its ends. Row 0 is the empty text's, and is zero."""
        count, text = len(self._rows), text.strip()
        if (row := self._rows.setdefault(text, count)) == count:
            self._waiting.append(text)
        return row

    def vectors(self) -> np.ndarray:
        """The table [rows, D]."""
        count = len(self._rows)
        if self._waiting:
            self.check()
            fresh = self._call(self._waiting)
            if count > len(self._table):
                table, self._table = self._table, np.zeros((2 * count, fresh.shape[1]), np.float32)
                self._table[: len(table), : table.shape[1]] = table
            self._table[count - len(fresh) : count], self._waiting = fresh, []
        return self._table[:count]

    def check(self) -> None:
        """Refuses a function that no longer gives the stored vectors."""
        if not self._is_checked:
            found, stored = self._call([_PROBE])[0], self._table[1]
            if np.linalg.norm(found - stored) > 0.02 * np.linalg.norm(stored):
                raise UserError("The encoder gives other vectors than the one that this run was trained with.")
            self._is_checked = True

    def state_dict(self) -> dict[str, Any]:
        """The texts and their vectors."""
        return {"vectors": self.vectors(), "texts": list(self._rows)}

    def _call(self, texts: list[str]) -> np.ndarray:
        found, size = np.asarray(self._embed(list(texts)), np.float32), self._table.shape[1]
        if found.ndim != 2 or len(found) != len(texts) or not found.size or size not in (0, found.shape[1]):
            raise UserError(f"The encoder must return [{len(texts)}, {size or 'D'}] here, not {list(found.shape)}.")
        if not np.isfinite(found).all():
            raise UserError(f"The encoder's vector for {texts[np.isfinite(found).all(1).argmin()]!r} is not finite.")
        return found


def sentence_vectors(name: str, texts: list[str]) -> np.ndarray:
    """A sentence-transformers model's vectors [N, D], scaled so that their entries are of size 1."""
    model, found = _sentence_model(name), dict[str, np.ndarray]()
    # A batch is padded to its longest text, so texts of like length go together.
    for _, group in groupby(sorted(texts, key=len), lambda text: (len(text) // _SHORT_TEXT).bit_length()):
        alike = list(group)
        found.update(zip(alike, model.encode(alike, normalize_embeddings=True, show_progress_bar=False), strict=True))
    vectors = np.stack([found[text] for text in texts])
    return vectors * np.sqrt(vectors.shape[1], dtype=np.float32)


@cache
def _sentence_model(name: str) -> Any:
    if find_spec("sentence_transformers") is None:
        raise UserError(
            f"The encoder {name!r} is not gru or transformer, and a pretrained model needs its extra. "
            "In a clone: pip install '.[pretrained]'"
        )
    from sentence_transformers import SentenceTransformer

    try:
        return SentenceTransformer(name)
    except (OSError, ValueError) as error:
        raise UserError(f"Could not load the encoder {name!r}: {one_line(error)[:300]}") from None
