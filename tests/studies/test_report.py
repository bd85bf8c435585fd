import csv
import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from abstract_play import Config, UserError, report, runs_table
from abstract_play.cli import main
from abstract_play.games.catalogue import SUITE
from abstract_play.studies import formats
from abstract_play.studies.collecting import collect
from abstract_play.studies.maps import draw_map
from abstract_play.studies.paper import EXPERIMENTS, MAXIMA, paper_score
from abstract_play.studies.plots import learning_curves
from abstract_play.studies.results import Result, write_results
from abstract_play.studies.tables import compare

STORED_RUN = Path(__file__).parents[1] / "stored_runs" / "paper"
TWO_SEEDS = [("zork1", 28, 42), ("zork3", 1.4, 1.4), ("karn", 5, 7)]


def invented(game, score, seed=0, steps=1000, reached=1000, **settings):
    config = replace(Config(game, steps=steps, seed=seed, **settings).resolved(), epsilon_steps=steps)
    summary = {"env_steps": reached, "seconds": 60, "score_last100": score, "score_max": 44, "score_greedy": None}
    sha256 = SUITE[game].sha256 if game in SUITE else "0" * 64
    return Result("skills", game, sha256, config.to_json(), {}, summary, [[100, 6, 0], [reached, 60, score]])


@pytest.fixture
def tables(tmp_path):
    """The CSV tables of a report on these results."""

    def made(*results, paper=()):
        write_results(results, tmp_path / "in.jsonl")
        report(tmp_path / "in.jsonl", tmp_path / "out", paper)
        return [list(csv.DictReader(path.read_text().splitlines())) for path in sorted(tmp_path.glob("out/*.csv"))]

    return made


def test_means_intervals_and_shares_of_the_maximum(tables):
    seeds = [invented("zork1", 35), invented("zork1", 70, seed=1), invented("zork3", 0), invented("zork3", 3.5, seed=1)]
    (zork1, zork3), (overall,) = tables(*seeds)
    assert [zork1[key] for key in ("Seeds", "Score", "Low", "High", "The paper's")] == [
        "2",
        "52.5",
        "35.0",
        "70.0",
        "51",
    ]
    assert zork3["Greedy"] == ""
    # The four shares are 10, 20, 0 and 50 percent.
    assert [float(overall[key]) for key in ("Mean", "Low", "High", "IQM")] == pytest.approx([20, 5, 35, 15])
    assert float(overall["The paper's mean"]) == pytest.approx(50 * (51 / 350 + 1 / 7))


@pytest.mark.parametrize(
    ("other", "count"),
    [
        (invented("zork1", 30, seed=1, actions="extended"), 2),
        (invented("zork1", 30, seed=1, max_moves=200), 2),
        (invented("zork1", 30, seed=1, game_seed="random"), 2),
        (invented("zork1", 30, seed=1, learning_rate=0.01), 1),
        (invented("zork1", 30, seed=1, steps=2000), 1),  # stopped halfway down its epsilon
        (replace(invented("zork1", 30, seed=1), game_sha256="1" * 64), 1),
    ],
)
def test_runs_that_differ_are_never_averaged(tmp_path, other, count):
    write_results([invented("zork1", 10), other], tmp_path / "in.jsonl")
    text = report(tmp_path / "in.jsonl")
    assert text.count("## Scores") == count
    assert "| 1 | 10 |" in text and "| 1 | 30 |" in text and "reduced budget" in text


def test_one_seed_counts_once(tmp_path):
    write_results([invented("zork1", 10), invented("zork1", 10, log_every=5)], tmp_path / "same.jsonl")
    assert len(collect([tmp_path / "same.jsonl"] * 2).results) == 1
    write_results([invented("zork1", 11)], tmp_path / "other.jsonl")
    with pytest.raises(UserError, match="same settings and seed"):
        collect([tmp_path / "same.jsonl", tmp_path / "other.jsonl"])


def test_the_papers_table_shows_what_was_not_run(tables):
    table, _ = tables(invented("zork1", 7, forward_weight=0), paper=["Table 5"])
    assert [(row["Ours"], row["The paper's"]) for row in table[:3]] == [
        ("not run", "51"),
        ("7.0", "43"),
        ("not run", "46"),
    ]
    assert len(tables(invented("zork1", 7))) == 1  # the earlier report's second table has gone


@pytest.mark.parametrize(("game", "steps"), [("zork1", "500"), ("zork3", "1,000")])
def test_the_papers_table_is_not_repeated_for_protocols_without_its_runs(tmp_path, game, steps):
    write_results([invented("karn", 1), invented(game, 7, steps=500, reached=500)], tmp_path / "in.jsonl")
    text = report(tmp_path / "in.jsonl", paper=["table5"])
    assert text.count("## Table 5") == 1 and f"the decoders ({steps} steps" in text


def test_a_curve_by_time_ends_at_the_mean_score_although_one_seed_is_slower():
    slow = replace(invented("zork1", 30, seed=1), curve=[[100, 6, 0], [1000, 120, 30]])
    (comparison,) = compare([invented("zork1", 10), slow])
    line, _ = learning_curves(comparison, "time").axes[0].lines
    assert line.get_xydata()[-1] == pytest.approx([2, 20])


def test_the_papers_arms_and_scores():
    assert [arm.variant for arm in EXPERIMENTS["table3"].arms] == [
        *("paper", "paper skills=none", "paper skill_objective=diayn", "paper skill_objective=infonce")
    ]
    assert sum(paper_score(game, "paper") / most for game, most in MAXIMA.items()) / 15 == pytest.approx(
        0.216, abs=5e-4
    )
    assert paper_score("zork1", "drrn") is None


def test_names_stay_text(tables):
    name = "=1+1 $\\x$ <b>|_a%"
    assert tables(invented(name, 1))[0][0]["Game"] == "'" + name
    table = formats.Table("", "", ["Game"], [[name]])
    assert r"| =1+1 \$\\x\$ \<b\>\|\_a% |" in formats.markdown(table)
    assert r"=1+1 \$\textbackslash{}x\$ \textless{}b\textgreater{}\textbar{}\_a\% \\" in formats.latex(table)


@pytest.fixture
def study(tmp_path):
    """Two methods on zork1 and zork3, and one on karn."""
    whole = [invented(game, score, seed) for game, *scores in TWO_SEEDS for seed, score in enumerate(scores)]
    plain = [invented("zork1", 70, skills="none"), invented("zork3", 0, skills="none")]
    write_results([*whole, *plain], tmp_path / "in.jsonl")
    return tmp_path / "in.jsonl"


def test_methods_stand_side_by_side_with_the_best_in_bold_and_the_paper_quoted(study, tmp_path):
    main(["report", str(study), "--out", str(tmp_path / "out"), "--names", "Skills=None  paper", "No skills"])
    lines = (tmp_path / "out" / "methods-1-training-mean.tex").read_text().splitlines()
    assert [line.removesuffix(r" \\").split(" & ") for line in lines if " & " in line] == [
        ["Game", "paper", "No skills", "paper (quoted)", "No skills (quoted)"],
        ["karn", r"6.0 $\pm$ 1.4", "not run", "10", ""],
        ["zork1", r"35.0 $\pm$ 9.9", r"\textbf{70.0}", "51", "40"],
        ["zork3", r"\textbf{1.4 $\pm$ 0.0}", "0.00", "1", ""],
        # Its shares are 8 and 12 percent of zork1, and 20 of zork3: the deviation is half of the root of 8.
        [r"Mean share of the maximum (\%)", r"\textbf{15.0 $\pm$ 1.4}", "10.0", "14.43", ""],
    ]
    assert (tmp_path / "out" / "curves-1-by-steps.pdf").read_bytes().startswith(b"%PDF")
    with pytest.raises(UserError, match="No run is of the variant 'drrn'"):
        report(study, names={"drrn": "DRRN"})


@pytest.mark.skipif(shutil.which("pdflatex") is None, reason="needs pdflatex")
@pytest.mark.parametrize("file", ["tables.tex", "paper.tex"])
def test_tables_compile_alone_and_within_a_paper(tmp_path, file):
    row = ["[é] ε 森 $\\x_{ %", formats.Spread(1, 2, True)]
    (tmp_path / "tables.tex").write_text(formats.latex(*[formats.Table("A", "B", ["a", "b"], [row], [row])] * 2))
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    (tmp_path / "paper.tex").write_text(preamble + r"\begin{document}\input{tables}\typeout{Went on.}\end{document}")
    log = subprocess.run(["pdflatex", "-halt-on-error", file], cwd=tmp_path, capture_output=True, input=b"").stdout
    assert b"Output written" in log and (b"Went on." in log) == (file == "paper.tex")


@pytest.mark.parametrize(("actions", "quoted"), [("fast", [51]), ("extended", [])])
def test_curves_show_the_papers_score_only_under_its_rules(actions, quoted):
    (comparison,) = compare([invented("zork1", 10, actions=actions, skills=kind) for kind in ("none", "discrete")])
    figure = learning_curves(comparison, names={"paper skills=none": "No skills"})
    assert [line.get_ydata()[0] for line in figure.axes[0].lines[2:]] == quoted
    assert [text.get_text() for text in figure.legends[0].get_texts()][:2] == ["skills=discrete", "No skills"]


def test_runs_come_as_a_pandas_table(study):
    table = runs_table(study)
    assert table.groupby(["game", "variant"]).score_last100.mean()["zork1"].tolist() == [35, 70]
    assert set(table.skills) == {"continuous", "none"}
    assert runs_table(STORED_RUN, curves=True)[["env_steps", "score_last100"]].values.tolist() == [[40, 2.5]]


def test_the_map_draws_no_line_through_a_room_and_none_for_a_lamp():
    ways = [(1, 2, "east"), (2, 3, "east"), (3, 1, "down"), (2, 4, "extinguish lamp")]
    (axes,) = draw_map("", dict(enumerate(["Hall", "Den", "Attic", "Darkness"], start=1)), ways).axes
    assert [line.tolist() for line in axes.collections[0].get_segments()] == [[[0, 0], [1, 0]], [[1, 0], [2, 0]]]
    assert axes.texts[2].get_text() == "3 Attic\n→ 1"


def test_a_report_is_rebuilt_from_its_own_results_however_they_were_saved(tmp_path, capsys):
    main(["report", str(STORED_RUN), "--out", str(tmp_path)])
    printed, results = capsys.readouterr().out, tmp_path / "results.jsonl"
    assert "| 1 | 2.5 |  |  | 5 | 0 | 15 |" in printed and "40 steps, at most 6 moves, fast actions" in printed
    assert json.loads(results.read_text())["curve"] == [[40, 14.64, 2.5]]
    results.write_bytes(b"\xef\xbb\xbf" + results.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert report(results, tmp_path) + "\n" == printed
    assert (tmp_path / "curves-1-by-time.png").read_bytes().startswith(b"\x89PNG")


def test_bad_input_is_named_and_nothing_is_replaced(tmp_path):
    (tmp_path / "report.md").write_text("mine")
    for runs, options, message in [
        (STORED_RUN, {"out": tmp_path}, "not from an earlier report"),
        (tmp_path, {}, "holds no run"),
        (tmp_path / "missing", {}, "not found"),
        (tmp_path / "report.md", {}, "Line 1 of"),
        (STORED_RUN, {"paper": ["table9"]}, "not 'table9'"),
    ]:
        with pytest.raises(UserError, match=message):
            report(runs, **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
