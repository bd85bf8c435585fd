"""How much an explorer wants each valid command, from what its preview shows."""

from collections.abc import Sequence, Set

import numpy as np

from abstract_play.explore.archive import Archive
from abstract_play.games.foresight import Kind, Sight, trait

_REWARD, _UNSEEN, _GATHERING = 300.0, 30.0, 3.0
_ANYTHING, _HARM = 0.1, 1e-4  # The first is shared among all the commands.


def appeal(archive: Archive, sight: Sight, situation: np.ndarray, score: int, had: Set[int]) -> np.ndarray:
    """Odds [A] for the commands. `had` holds the indices of the traits that this excursion has had at any time."""
    odds = np.full(len(sight.previews), _ANYTHING / len(sight.previews))
    for number, preview in enumerate(sight.previews):
        if preview is None:
            continue
        if preview.reward > 0:
            odds[number] = _REWARD
        elif preview.ends or preview.reward < 0:
            odds[number] = _HARM
        else:
            moves = preview.room != sight.room
            archive.row(preview.room)
            gained = archive.indices(preview.gained | {trait(Kind.ROOM, preview.room)} if moves else preview.gained)
            lost = archive.indices(preview.lost)
            weights, gains = archive.weights, archive.gains
            odds[number] += _UNSEEN * sum((weights[index] / (1 + gains[index])) ** 2 for index in gained)
            if moves:
                odds[number] += archive.unfamiliarity(preview.room, score, situation[1:]) + _ANYTHING
            else:
                odds[number] += _GATHERING * _profit(weights, [own for own in gained if own not in had], lost)
    return odds


def unseen(archive: Archive, sight: Sight) -> list[int]:
    """The indices of the traits that a command here would gain, and that no step has gained yet."""
    safe = [own for own in sight.previews if own and not own.ends]
    traits = {own for preview in safe for own in (*preview.gained, trait(Kind.ROOM, preview.room))}
    return [index for index in archive.indices(traits) if index and not archive.gains[index]]


def _profit(weights: np.ndarray, gained: Sequence[int], lost: Sequence[int]) -> float:
    return max(0.0, sum(weights[index] ** 2 for index in gained) - sum(weights[index] for index in lost))
