"""The exploration policy: odds for each valid command, from the novelty that a one-step lookahead shows."""

from collections.abc import Sequence, Set

import numpy as np

from abstract_play.explore.archive import Archive
from abstract_play.games.lookahead import Kind, Outlook, feature

_REWARD, _UNSEEN, _GATHERING = 300.0, 30.0, 3.0
_ANYTHING, _HARM = 0.1, 1e-4  # The first is shared among all the commands.


def appeal(archive: Archive, outlook: Outlook, situation: np.ndarray, score: int, had: Set[int]) -> np.ndarray:
    """Odds [A] for the commands. `had` holds the indices of the features that this rollout has had at any time."""
    odds = np.full(len(outlook.previews), _ANYTHING / len(outlook.previews))
    for number, preview in enumerate(outlook.previews):
        if preview is None:
            continue
        if preview.reward > 0:
            odds[number] = _REWARD
        elif preview.ends or preview.reward < 0:
            odds[number] = _HARM
        else:
            moves = preview.room != outlook.room
            archive.row(preview.room)
            gained = archive.indices(preview.gained | {feature(Kind.ROOM, preview.room)} if moves else preview.gained)
            lost = archive.indices(preview.lost)
            weights, gains = archive.weights, archive.gains
            odds[number] += _UNSEEN * sum((weights[index] / (1 + gains[index])) ** 2 for index in gained)
            if moves:
                odds[number] += archive.unfamiliarity(preview.room, score, situation[1:]) + _ANYTHING
            else:
                odds[number] += _GATHERING * _profit(weights, [index for index in gained if index not in had], lost)
    return odds


def unseen(archive: Archive, outlook: Outlook) -> list[int]:
    """The indices of the features that a command here would gain, and that no step has gained yet."""
    safe = [preview for preview in outlook.previews if preview and not preview.ends]
    features = {packed for preview in safe for packed in (*preview.gained, feature(Kind.ROOM, preview.room))}
    return [index for index in archive.indices(features) if index and not archive.gains[index]]


def _profit(weights: np.ndarray, gained: Sequence[int], lost: Sequence[int]) -> float:
    return max(0.0, sum(weights[index] ** 2 for index in gained) - sum(weights[index] for index in lost))
