"""`report`: from runs to a folder of tables and plots."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from abstract_play.studies import formats, tables
from abstract_play.studies.collecting import Paths, collect
from abstract_play.studies.labels import checked_names
from abstract_play.studies.paper import EXPERIMENTS
from abstract_play.studies.results import METRICS, write_results
from abstract_play.studies.side_by_side import methods_tables
from abstract_play.support.errors import UserError

_OWN_FILES = (
    r"report\.(md|tex)|results\.jsonl|table-\d+\.csv|methods-\d+-[a-z-]+\.tex"
    r"|(curves-\d+-by-(steps|time)|map-\d+)\.(png|pdf)"
)
_MARK = "<!-- Written by abstract-play report, which replaces it. -->\n"


def report(
    runs: Paths | Iterable[Paths],
    out: Paths | None = None,
    paper: Sequence[str] = (),
    names: Mapping[str, str] | None = None,
) -> str:
    """Returns the tables as Markdown. With `out`, also writes them there with LaTeX, CSV, plots and results.jsonl.

    `runs` are run folders, folders above them, or results.jsonl files. `paper` adds those of the paper's experiments.
    `names` has labels for legends and the heads of columns, by variant.
    """
    experiments = [re.sub(r"[\s_-]", "", name).lower() for name in paper]
    if unknown := [name for name in experiments if name not in EXPERIMENTS]:
        raise UserError(f"The paper's experiments are {', '.join(EXPERIMENTS)}, not {unknown[0]!r}.")
    results, folders, notes = collect(runs)
    comparisons = tables.compare(results)
    labels = checked_names(names or {}, {variant for comparison in comparisons for variant in comparison.variants})
    shown_for = {name: tables.bearing_on(EXPERIMENTS[name], comparisons) for name in experiments}
    made: list[formats.Table] = []
    for comparison in comparisons:
        wanted = [name for name in experiments if comparison in shown_for[name]]
        made += [tables.beside_the_paper(comparison, EXPERIMENTS[name]) for name in wanted]
        made += [tables.scores(comparison), *tables.aggregates(comparison)]
    made += [*tables.unfinished(results), *tables.folder_notes(notes)]
    text = "\n".join(map(formats.markdown, made))
    if out is None:
        return text

    from abstract_play.studies.figures import save
    from abstract_play.studies.maps import room_maps
    from abstract_play.studies.plots import learning_curves

    folder, methods, pictures = Path(out).expanduser(), "", ""
    _clear(folder)
    (folder / "report.md").write_text(_MARK, encoding="utf-8")
    write_results(results, folder / "results.jsonl")
    (folder / "report.tex").write_text(formats.latex(*made), encoding="utf-8")
    for number, table in enumerate(made, start=1):
        (folder / f"table-{number}.csv").write_text(formats.comma_separated(table), encoding="utf-8")
    for number, comparison in enumerate(comparisons, start=1):
        for metric, table in methods_tables(comparison, labels):
            name = f"methods-{number}-{METRICS[metric].name.lower().replace(' ', '-')}.tex"
            (folder / name).write_text(formats.latex(table), encoding="utf-8")
            methods += f"\n{formats.markdown(table)}"
        for by in ("steps", "time"):
            save(learning_curves(comparison, by, labels), folder / (name := f"curves-{number}-by-{by}.png"))
            pictures += f"\n![Learning curves by {by}]({name})\n"
    for number, figure in enumerate(room_maps(folders), start=1):
        save(figure, folder / (name := f"map-{number}.png"))
        pictures += "\n## Rooms found\n" * (number == 1) + f"\n![A map of the rooms that a run found]({name})\n"
    (folder / "report.md").write_text(f"{_MARK}\n{text}{methods}\n## Learning curves\n{pictures}", encoding="utf-8")
    return text


def _clear(folder: Path) -> None:
    """Removes an earlier report, which may have had more tables. Files of the same names from elsewhere are refused."""
    folder.mkdir(parents=True, exist_ok=True)
    ours, front = [path for path in folder.iterdir() if re.fullmatch(_OWN_FILES, path.name)], folder / "report.md"
    if ours and not (front in ours and front.read_bytes().startswith(_MARK.strip().encode())):
        raise UserError(f"{ours[0]} is not from an earlier report, and would be replaced. Choose another --out.")
    for path in ours:
        if path.name not in ("report.md", "results.jsonl"):  # these two are written next, and one may be the input
            path.unlink()
