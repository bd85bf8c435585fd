import csv
import json
from dataclasses import replace
from pathlib import Path

import pytest

from abstract_play import Config, UserError, report
from abstract_play.cli import main
from abstract_play.games.catalogue import SUITE
from abstract_play.studies import formats
from abstract_play.studies.collecting import collect
from abstract_play.studies.paper import EXPERIMENTS, MAXIMA, paper_score
from abstract_play.studies.plots import learning_curves
from abstract_play.studies.results import Result, write_results
from abstract_play.studies.tables import compare

STORED_RUN = Path(__file__).parents[1] / "stored_runs" / "paper"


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
    (line,) = learning_curves(comparison, "time").axes[0].lines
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
