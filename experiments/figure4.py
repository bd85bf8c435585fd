"""Figure 4 of the paper: t-SNE of the skills, state differences and states of a trained agent's transitions."""

import numpy as np
from matplotlib.figure import Figure
from reproduce import Settings, run_script
from sklearn.manifold import TSNE

from abstract_play.runs.folder import RunFolder
from abstract_play.skills.inspection import representations
from abstract_play.studies.figures import save
from abstract_play.studies.paper import Arm
from abstract_play.studies.sweep import Outcome

TITLES = {"skill": "Skill", "difference": "State difference", "state": "State"}


def draw(settings: Settings, outcome: Outcome) -> None:
    (out := settings.out / "figure4").mkdir(parents=True, exist_ok=True)
    for folder in (folder for folder in outcome.folders if folder not in outcome.failures):
        vectors, run = representations(folder), RunFolder(folder).summary() or {}
        # One colour for a transition in all three panels shows whether the others are arranged by skill.
        colours, figure = vectors["skill"].argmax(axis=1), Figure(figsize=(11, 4.2), layout="constrained")
        for panel, (name, title) in zip(figure.subplots(1, 3), TITLES.items(), strict=True):
            points = TSNE(perplexity=min(30, len(colours) / 4), random_state=0).fit_transform(vectors[name])
            panel.scatter(*np.transpose(points), c=colours, cmap="okabe_ito", vmin=0, vmax=8, s=8)
            panel.set(title=title, xticks=[], yticks=[])
        heading = f"{run['game']}, seed {run['seed']}, {run['env_steps']:,} steps. Colour: largest component of z"
        figure.suptitle(heading, parse_math=False)
        save(figure, path := out / f"{run['game']}-seed{run['seed']}.png")
        print(path)


if __name__ == "__main__":
    run_script(__doc__, Settings(("zork1",), seeds=(0,)), [Arm("The whole agent", {})], draw)
