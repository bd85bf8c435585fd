import importlib
import json
from pathlib import Path

import pytest


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "experiments")
    return importlib.import_module


def run(method, goal, seed, wins):
    """It ends ten episodes in each of its 50 parts."""
    figures = {} if wins is None else {"summary": {}, "episodes": [10] * 50, "successes": [wins] * 50}
    return {"task": f"goal{goal}-hint1", "method": method, "seed": seed} | figures


def test_the_study_plans_its_runs_before_any_result(script):
    study = script("hints_study")
    configs = study.planned(study.Settings())
    assert len(configs) == len(set(configs)) == 15 * 2 + 5 * 2 + 2 * 2 * 4
    assert {config.task for config in configs if config.seed} == {"5", "7"}
    assert all(config.ssi_seed == config.seed for config in configs if config.method == "ssi")
    every = study.planned(study.Settings(hints=(1, 2, 3), tuning_seeds=(), methods=("ssi",)))
    assert len({(config.task, config.hint) for config in every}) == 45


def test_the_tables_by_hand(script, tmp_path, capsys):
    runs = [run("extlang", 5, 0, 2), run("extlang", 5, 1, 4), run("ssi", 5, 0, 4), run("ssi", 5, 1, 8)]
    runs += [run("extlang", 1, 0, 5), run("ssi", 1, 0, 5), run("extlang", 2, 0, 1), run("ssi", 2, 0, None)]
    (tmp_path / "study.json").write_text(json.dumps({"steps": 5000, "runs": runs}))
    script("hints_figures").report(tmp_path / "study.json")
    lines = capsys.readouterr().out.splitlines()
    assert {
        "| goal5-hint1 | 20% / 40% (150) | 40% / 80% (300) | not run | not run |",
        "| goal2-hint1 | 10% (50) | not run | not run | not run |",
        "| ssi less extlang, goals 5 and 7 | 1 | +30% (+20% to +40%) | +150 (+100 to +200) |",
        "| ssi less extlang, other goals | 1 | +0% (no interval) | +0 (no interval) |",
        "| extlang less ppo, all | 0 | not run | not run |",
        "| goals 5 and 7 | 1 | 60.0% against 30.0% | +100% (+100% to +100%) | 2,500 |",
        "| all | 2 | 55.0% against 40.0% | +38% (+0% to +100%) | 3,700 |",
    } <= set(lines)
    assert (tmp_path / "study.pdf").stat().st_size
