"""The experiments of *Abstract then Play* (Zhu et al., 2023), and the scores that it prints for them."""

from functools import cache
from typing import Any, NamedTuple

from abstract_play.config import Config
from abstract_play.studies.results import name_of

# Table 2: the paper's score, and the game's maximum.
_TABLE_2 = {
    "balances": (12.5, 51),
    "deephome": (29.1, 300),
    "inhumane": (28.7, 90),
    "jewel": (6.5, 90),
    "karn": (10, 170),
    "library": (19.75, 30),
    "ludicorp": (21, 150),
    "pentari": (53.7, 70),
    "reverb": (11.3, 50),
    "spellbrkr": (49.4, 600),
    "temple": (8, 35),
    "tryst205": (11.9, 350),
    "yomomma": (1, 35),
    "zork1": (51, 350),
    "zork3": (1, 7),
}
MAXIMA = {game: maximum for game, (_, maximum) in _TABLE_2.items()}
WHOLE_AGENT = "paper"  # Its variant.
_ABLATED = ("zork1", "spellbrkr", "inhumane")


class Arm(NamedTuple):
    """One row of an experiment."""

    label: str
    settings: dict[str, Any]  # besides those of the `paper` preset
    scores: tuple[float, ...] = ()  # the paper's, for each of the experiment's games

    @property
    def variant(self) -> str:
        """The name that a report gives to its runs."""
        return name_of(Config(**self.settings).resolved().variant())


class Experiment(NamedTuple):
    """A table or figure of the paper."""

    title: str
    games: tuple[str, ...]
    arms: tuple[Arm, ...]


_WHOLE = (51, 49.395, 28.75)
EXPERIMENTS = {
    "table2": Experiment(
        "Table 2: scores",
        tuple(_TABLE_2),
        (Arm("The whole agent", {}, tuple(score for score, _ in _TABLE_2.values())),),
    ),
    "table3": Experiment(
        "Table 3: how skills are learnt",
        _ABLATED,
        (
            Arm("The whole agent", {}, _WHOLE),
            Arm("No skills", {"skills": "none"}, (40, 41.5, 23.8)),
            Arm("DIAYN", {"skill_objective": "diayn"}, (42, 42.3, 24.2)),
            Arm("InfoNCE", {"skill_objective": "infonce"}, (44, 41.1, 25.1)),
        ),
    ),
    "table4": Experiment(
        "Table 4: what a skill is compared with",
        _ABLATED,
        (
            Arm("[s; a]", {"trajectory": "state-action"}, (43, 41, 27.2)),
            Arm("[s; a; s']", {"trajectory": "state-action-next"}, (44, 43.65, 27.3)),
            Arm("[s' - s; a]", {"trajectory": "difference-action"}, (47, 46.5, 28.35)),
            Arm("s' - s", {}, _WHOLE),
        ),
    ),
    "table5": Experiment(
        "Table 5: the decoders",
        _ABLATED,
        (
            Arm("The whole agent", {}, _WHOLE),
            Arm("No forward dynamics", {"forward_weight": 0}, (43, 43.15, 28)),
            Arm("No inverse dynamics", {"inverse_weight": 0}, (46, 43.65, 27.8)),
            Arm("No self-recovery", {"recovery_weight": 0}, (47, 44.5, 28.35)),
        ),
    ),
    "figure3": Experiment(
        "Figure 3: kinds and sizes of skill",
        ("zork1",),
        tuple(
            Arm(f"{kind.capitalize()}, {size}", {"skills": kind, "skill_size": size})
            for kind in ("continuous", "discrete")
            for size in (4, 8, 16)
        ),
    ),
}


@cache  # Naming an arm resolves its settings.
def paper_score(game: str, variant: str) -> float | None:
    """The paper's score after 800,000 steps, from the first table that has it."""
    for experiment in EXPERIMENTS.values():
        for arm in experiment.arms if game in experiment.games else ():
            if arm.scores and arm.variant == variant:
                return arm.scores[experiment.games.index(game)]
    return None
