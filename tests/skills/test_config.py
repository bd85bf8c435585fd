import json
from dataclasses import fields, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from abstract_play import Config, UserError


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"steps": 0}, "steps must be above 0"),
        ({"steps": 1.5}, "steps must be int"),
        ({"seed": True}, "seed must be int"),
        ({"learning_rate": float("nan")}, "learning_rate must be finite"),
        ({"discount": 1.1}, "discount must be between 0 and 1"),
        ({"forward_weight": -1}, "forward_weight must be at least 0"),
        ({"preset": "best"}, "preset must be paper or released or drrn"),
        ({"game_seed": -1}, "game_seed must be between 0"),
        ({"replay_size": 64}, "replay_size is too small"),
        ({"preset": "drrn", "infonce_weight": 1}, "infonce_weight needs skills"),
        ({"preset": "drrn", "q_weight": 0}, "nothing to learn"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(UserError, match=message):
        Config(**settings).resolved()


def test_a_given_setting_beats_the_preset_and_the_rest_follow_it():
    config = replace(Config(acting="epsilon", seed=np.int64(3)), preset="released").resolved()
    assert (config.acting, config.q_error, config.forward_weight) == ("epsilon", "huber", 0)
    assert Config.from_json(json.loads(json.dumps(config.to_json()))) == config


JSON_VALUES = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.just([]) | st.just(10**400)
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.dictionaries(st.sampled_from(["other", *(field.name for field in fields(Config))]), JSON_VALUES, max_size=2))
def test_stored_settings_are_refused_clearly_or_survive_a_round_trip(stored):
    try:
        config = Config.from_json(stored).resolved()
    except UserError as refusal:
        assert len(str(refusal)) < 1000
    else:
        assert Config.from_json(json.loads(json.dumps(config.to_json(), allow_nan=False))) == config
