"""Whole runs of the `explore` preset."""

import json
import shutil
import signal
from contextlib import closing
from dataclasses import replace

import jericho
import numpy as np
import pytest

from abstract_play import Config, TextGame, UserError, evaluate, load_policy, profile_losses, report, train
from abstract_play.cli import main
from abstract_play.dqn.learner import make_learner
from abstract_play.dqn.replay import Memory
from abstract_play.dqn.update import initial_state
from abstract_play.explore import demonstrations
from abstract_play.explore.agent import GoExplore
from abstract_play.explore.cloning import BehaviourCloning
from abstract_play.explore.explorer import Explorer
from abstract_play.explore.plans import Demonstration, Plan
from abstract_play.explore.rollout_pool import RolloutPool
from abstract_play.games.catalogue import find_story
from abstract_play.nn.vocabulary import TextStore
from abstract_play.runs.checkpoints import Checkpoints
from abstract_play.runs.folder import RunFolder
from abstract_play.runs.runner import _Session
from abstract_play.skills.inspection import representations
from abstract_play.studies.maps import lay_out

QUICK = Config(
    preset="explore",
    steps=5000,
    hidden_size=32,
    embedding_size=32,
    batch_size=16,
    learning_rate=5e-3,
    workers=0,
    progress=False,
)


def lines(folder, log):
    records = RunFolder(folder).records(f"{log}.jsonl")
    return [{name: value for name, value in record.items() if name != "seconds"} for record in records]


def cloning_of(explorer):
    return BehaviourCloning(explorer, GoExplore.model_for(explorer.config), "packed")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explore") / "finished"
    train(replace(QUICK, out=folder))
    return folder


def test_the_network_wins_and_plain_jericho_agrees(finished):
    result = evaluate(finished, episodes=1)
    (episode,) = result["episodes"]
    plain = jericho.FrotzEnv(str(find_story().path), episode["game_seed"])
    assert "beam sweeps the sea" in [plain.step(command)[0] for command in episode["commands"]][-1]
    assert (result["mean"], result["restore"], RunFolder(finished).summary()["score_greedy"]) == (100, True, 100)
    assert len(episode["commands"]) <= 24  # The least is 22.


def test_the_weights_hold_the_policy_and_the_archive_does_not(finished, tmp_path):
    folder = shutil.copytree(finished, tmp_path / "run")
    checkpoints = Checkpoints(folder)
    saved, step = checkpoints.load(), checkpoints.steps()[0]
    saved["agent"]["actor"] = {"memory": {"vocabulary": saved["agent"]["actor"]["memory"]["vocabulary"]}}
    checkpoints.save(step + 1, saved)
    checkpoints.wait()
    assert evaluate(folder, episodes=1)["mean"] == 100
    output = saved["agent"]["learner"]["state"]["params"]["q"]["output"]
    output["kernel"] = -output["kernel"]
    checkpoints.save(step + 2, saved)
    checkpoints.wait()
    assert evaluate(folder, episodes=1)["mean"] < 50


def test_a_loaded_policy_plays_in_a_loop_of_ones_own(finished):
    policy, env = load_policy(finished), TextGame(actions="extended")
    observation, info = env.reset()
    for _ in range(policy.move_limit):
        observation, *_, info = env.step(info["valid_actions"][policy.values([(observation, info)])[0].argmax()])
    assert info["score"] == 100


def test_a_run_that_crashed_resumes_to_the_same_episodes(finished, tmp_path, monkeypatch):
    sessions, open_, step = [], _Session.open, GoExplore.step

    def crash_later(agent):
        step(agent)
        if agent.explorer.rounds == 4:
            sessions.pop().save()
        if agent.explorer.rounds == 7:
            raise MemoryError

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(_Session, "open", lambda session, wait: sessions.append(session) or open_(session, wait))
        patch.setattr(GoExplore, "step", crash_later)
        train(replace(QUICK, out=tmp_path))
    assert 0 < Checkpoints(tmp_path).steps()[0] < lines(tmp_path, "episodes")[-1]["env_steps"]
    train(replace(QUICK, out=tmp_path, workers=2))
    assert lines(tmp_path, "episodes") == lines(finished, "episodes")
    assert lines(tmp_path, "metrics") == lines(finished, "metrics")


def test_a_run_whose_first_round_outlasts_its_minutes_still_has_a_policy(tmp_path, monkeypatch):
    explore = GoExplore._explore

    def slowly(agent, most_steps):
        explore(agent, most_steps)
        agent.run.deadline = 0

    monkeypatch.setattr(GoExplore, "_explore", slowly)
    summary = train(replace(QUICK, out=tmp_path))
    assert summary["env_steps"] < 2000 and evaluate(tmp_path, episodes=1)["mean"] == summary["score_max"] > 0


def test_a_transcript_and_a_report_with_a_map(finished, tmp_path, capsys):
    main(["evaluate", str(finished), "--episodes", "1", "--transcript", str(tmp_path / "play.txt")])
    assert "trained with state restore" in capsys.readouterr().out
    assert "> take lantern\nTaken." in (text := (tmp_path / "play.txt").read_text())
    assert text.endswith("[+20, for a score of 100]\n")
    assert "returns by state restore" in report(finished, tmp_path / "report")
    assert (tmp_path / "report" / "map-1.png").stat().st_size
    stored = json.loads((finished / "map.json").read_text())
    titles = dict(stored["rooms"])
    places = {titles[room]: place for room, place in lay_out(list(titles), stored["ways"]).items()}
    assert (len(set(places.values())), places["Jetty"], places["Boathouse"]) == (10, (0, 0), (1, 1))


def test_history_tells_apart_rooms_that_look_the_same(compile_story, tmp_path):
    ways = ["n", "n", "e", "n", "e", "e"]
    rooms = [
        f"Maze Cell{number} with {way}_to Cell{number + 1}, {'e' if way == 'n' else 'n'}_to Cell0;"
        for number, way in enumerate(ways)
    ]
    story = compile_story(
        f"""
        Class Maze with short_name "Maze", description "All alike.", has light;
        {" ".join(rooms)}
        Maze Cell6 with initial [; score = 10; deadflag = 2; ];
        [ Initialise; location = Cell0; lookmode = 2; ];
        """
    )
    train(replace(QUICK, game=story, steps=600, out=tmp_path))
    commands = evaluate(tmp_path, episodes=1)["episodes"][0]["commands"]
    assert [command[0] for command in commands] == ways


def test_random_seeds_teach_it_to_try_again(compile_story, tmp_path):
    story = compile_story(
        """
        Object Hall "Hall" with description "A hall.", n_to [; if (gate hasnt open) "It is shut."; return Vault; ],
            has light;
        Object -> gate "gate" with name 'gate',
            before [; Push: if (self has open) rfalse;
                if (self has general) give self ~general; else give self general;
                if (random(2) == 1) "It rattles."; give self open; "It gives way."; ],
            has static;
        Object Vault "Vault" with description "A vault.", initial [; score = 10; deadflag = 2; ], has light;
        [ Initialise; location = Hall; ];
        """
    )
    train(replace(QUICK, game=story, steps=800, game_seed="random", out=tmp_path))
    episodes = evaluate(tmp_path, episodes=20)["episodes"]
    won = [len(episode["commands"]) for episode in episodes if episode["score"] == 10]
    assert len(won) >= 17 and len(set(won)) > 1


def test_random_seeds_replace_a_lucky_command_by_a_safe_one(compile_story, tmp_path):
    story = compile_story(
        """
        Object Hall "Hall" with description "A hall.", n_to [; if (wolf in self) "It growls."; return Vault; ],
            has light;
        Object -> wolf "wolf" with name 'wolf',
            before [; Push: if (random(4) > 1) { deadflag = 1; "It bites."; } remove self; "It flees.";
                Rub: if (self hasnt general) { give self general; "It calms."; } remove self; "It goes."; ],
            has static;
        Object Vault "Vault" with description "A vault.", initial [; score = 10; deadflag = 2; ], has light;
        [ Initialise; location = Hall; ];
        """
    )
    train(replace(QUICK, game=story, steps=1500, game_seed="random", out=tmp_path))
    assert evaluate(tmp_path, episodes=10)["mean"] == 10


def test_a_trajectory_that_valid_commands_cannot_play_is_dropped(compile_story):
    story = compile_story(
        'Object Hall "Hall" with description "A hall.", has light; [ Initialise; location = Hall; ];',
        grammar="[ CheatSub; score = 10; ]; Verb meta 'cheat' * -> Cheat;",
    )
    config = replace(QUICK, game=story, actions="fast").resolved()
    with closing(RolloutPool(config, workers=0)) as pool:
        explorer, cheat = Explorer(config, pool), Plan(0, 1, script=("cheat",), max_moves=1)
        assert explorer.learn(None, cheat, *pool.run(explorer.model, [cheat])).score == 10
        cloning = cloning_of(explorer)
        cloning.fit(bool, bool, lambda *_: None)
    assert (explorer.dropped, explorer.best.score, cloning.score) == (1, 0, 0)


@pytest.fixture
def explorer():
    """It has found a trajectory to 30 points."""
    config = QUICK.resolved()
    with closing(RolloutPool(config, workers=0)) as pool:
        explorer = Explorer(config, pool)
        while not explorer.best or explorer.best.score < 30:
            explorer.step(100)
        yield explorer


def test_weights_that_cannot_learn_are_replaced(explorer):
    cloning = cloning_of(explorer)
    weights = cloning.state_dict()
    weights["state"]["params"]["q"]["bias"][:] = -1e6  # No gradient passes the ReLU.
    cloning._learner = cloning._make_learner(weights)
    cloning.fit(bool, bool, lambda *_: None)
    assert cloning.score >= 30


@pytest.mark.parametrize("settings", [{"preset": "explore", "discount": 0.5}, {"preset": "paper", "restore": False}])
def test_a_setting_that_the_preset_would_not_read_is_refused(settings):
    with pytest.raises(UserError, match="has no effect"):
        train(Config(**settings))


def test_ctrl_c_during_the_last_fit_leaves_it_to_the_next_call(tmp_path, monkeypatch):
    config, fit = replace(QUICK, steps=400), BehaviourCloning.fit
    train(replace(config, out=tmp_path / "whole"))

    def interrupted(cloning, stop, signalled, note):
        fit(cloning, stop, signalled, lambda *metrics: (note(*metrics), stop() or signal.raise_signal(signal.SIGINT)))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(BehaviourCloning, "fit", interrupted)
        train(replace(config, out=tmp_path / "parts"))
    assert RunFolder(tmp_path / "parts").summary()["updates"] == 0
    train(replace(config, out=tmp_path / "parts"))
    assert lines(tmp_path / "parts", "metrics") == lines(tmp_path / "whole", "metrics")


def test_a_fit_that_diverges_keeps_the_good_checkpoint(tmp_path):
    with pytest.raises(UserError, match="diverged"):
        train(replace(QUICK, steps=150, learning_rate=1e38, checkpoint_minutes=1e-9, out=tmp_path))
    assert Checkpoints(tmp_path).load()["run"]["updates"] == 0


def test_a_run_without_a_fit_has_no_policy_to_evaluate(tmp_path, monkeypatch):
    step = Explorer.step

    def interrupted(explorer, *arguments):
        if explorer.rounds == 1:
            signal.raise_signal(signal.SIGINT)
        return step(explorer, *arguments)

    monkeypatch.setattr(Explorer, "step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(replace(QUICK, out=tmp_path))
    with pytest.raises(UserError, match="has no policy yet"):
        evaluate(tmp_path)


def test_a_trajectory_is_taught_only_once_the_policy_can_play_it(explorer, monkeypatch):
    cloning = cloning_of(explorer)
    with monkeypatch.context() as patch:
        patch.setattr(demonstrations, "_MOST_UPDATES", 1)
        cloning.fit(bool, bool, lambda *_: None)
    assert cloning.score < 30 and cloning.is_due
    cloning.fit(bool, bool, lambda *_: None)
    assert cloning.score >= 30 and not cloning.is_due


def test_a_fit_keeps_demonstrations_past_the_ten_thousandth():
    model, memory = GoExplore.model_for(QUICK.resolved()), Memory(TextStore(QUICK.max_words, QUICK.max_vocabulary))
    hall, attic = (dict.fromkeys(("text", "look", "inventory"), room) for room in ("hall", "attic"))
    shown = [Demonstration(hall, ("up",), "up")] * 10_000 + [Demonstration(attic, ("up", "down", "in"), "down")]
    examples = demonstrations.Fit(shown, memory, batch_size=16, width=8).examples
    for kernel in ("packed", "padded"):
        learner = make_learner(kernel, model, [0], [initial_state(model, 0)])
        metrics = learner.update([memory], [examples], np.full((1, 1, 16), 10_000, np.int32))()
        assert metrics[0, 0, 0] == pytest.approx(np.log(3), abs=0.1)  # An untrained choice among the attic's three.


def test_the_profile_has_the_cloning_loss_and_there_are_no_skills_to_inspect(finished):
    assert profile_losses(finished, repeats=1).keys() == {"imitation", "all"}
    with pytest.raises(UserError, match="has no skills"):
        representations(finished)
