"""A setting that would have no effect is refused for a new run, and does not make a stored one a variant."""

import pytest

from abstract_play import Config, UserError, report, train

NO_DECODERS = {"inverse_weight": 0, "recovery_weight": 0, "forward_weight": 0}


@pytest.mark.parametrize(
    ("idle", "without_effect", "with_effect"),
    [
        ({"temperature": 0.5}, {}, {"acting": "softmax"}),
        ({"final_epsilon": 0.5}, {"preset": "drrn"}, {"preset": "drrn", "acting": "epsilon"}),
        ({"epsilon_steps": 5}, {"preset": "released"}, {}),
        ({"epsilon_steps": 5}, {"final_epsilon": 1}, {"final_epsilon": 0.9}),
        ({"skill_size": 4}, {"skills": "none"}, {}),
        ({"skill_steps": 4}, {"preset": "drrn"}, {}),
        ({"skill_objective": "diayn"}, {"skills": "none"}, {}),
        ({"trajectory": "state-action"}, {"skill_objective": "diayn"}, {"skill_objective": "infonce"}),
        ({"redundancy": 0.1}, {"informativeness_weight": 0}, {}),
        ({"normalise": "rows"}, {"skill_objective": "infonce"}, {}),
        ({"pairs": "within"}, {"distinguishability_weight": 0}, {}),
        ({"likelihood": "text"}, NO_DECODERS, NO_DECODERS | {"forward_weight": 1}),
        ({"discount": 0.5}, {"q_weight": 0}, {}),
        ({"q_error": "huber"}, {"q_weight": 0}, {}),
    ],
)
def test_it_is_refused_just_where_it_has_no_effect(idle, without_effect, with_effect, tmp_path):
    with pytest.raises(UserError, match=f"{next(iter(idle))} has no effect"):
        Config(**idle, **without_effect, out=tmp_path).plan()
    assert Config(**idle, **with_effect, out=tmp_path).plan()
    assert Config(**without_effect, out=tmp_path).plan()


def test_an_extra_loss_may_read_the_trajectory(tmp_path):
    def spread(features):
        return features.codes[1].var()

    config = Config(skill_objective="diayn", trajectory="state-action", extra_losses={spread: 1}, out=tmp_path)
    assert config.plan()[0].trajectory == "state-action"


def test_a_run_that_was_given_one_resumes_and_is_no_variant(tmp_path, monkeypatch):
    settings = {"preset": "drrn", "final_epsilon": 0.5, "max_moves": 3, "workers": 0, "out": tmp_path}
    with monkeypatch.context() as patch:
        patch.setattr(Config, "idle_settings", lambda config: {})  # As version 0.1 did.
        train(Config(**settings, steps=24))
    assert train(Config(**settings, steps=32))["env_steps"] == 32
    assert "| lighthouse | drrn | 1 |" in report(tmp_path)
