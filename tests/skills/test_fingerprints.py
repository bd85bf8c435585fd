"""Extra losses that differ in anything that they read have different labels, and equal ones the same."""

import os
import runpy
import subprocess
import sys
from itertools import count

import pytest

from abstract_play import Config, UserError, sweep

HEAD = "import dataclasses, functools, flax.linen as nn, jax, jax.numpy as jnp, numpy as np, optax\n"
READS_X = "\ndef loss(features):\n    return X\n"
# Each has {} where two variants differ.
CASES = {
    "numpy integer": "X = np.int64({})" + READS_X,
    "numpy float32": "X = np.float32({})" + READS_X,
    "long array": "X = np.r_[np.zeros(5000), {}, np.zeros(5000)]" + READS_X,
    "jax array": "X = jnp.full(3, {})" + READS_X,
    "jax key": "X = jax.random.key({})" + READS_X,
    "containers": "X = dict(a=[(set(['p', 'q', {}]), None)])" + READS_X,
    "list that holds itself": "X = [{}]; X.append(X)" + READS_X,
    "keyword-only default": "def loss(features, *, power={}):\n    return power",
    "tuple default": "def loss(features, powers=({},)):\n    return powers",
    "helper": "def X():\n    return {}" + READS_X,
    "helper's helper": "Y = {}\ndef inner():\n    return Y, X\ndef X():\n    return inner()" + READS_X,
    "jitted helper": "@jax.jit\ndef X():\n    return Y\nY = {}" + READS_X,
    "custom gradient": "@jax.custom_jvp\ndef X(x):\n    return x\nX.defjvp(lambda x, t: (x, {} * t))" + READS_X,
    "mapped helper": "def f(x):\n    return x\nX = jax.vmap(f, in_axes={})" + READS_X,
    "lambdas on one line": "X = [0, lambda x: x.sum(), lambda x: x.mean()][{}]" + READS_X,
    "partial": "X = functools.partial(jnp.mean, axis={})" + READS_X,
    "library function": "X = [0, jnp.sin, jnp.cos][{}]" + READS_X,
    "library closure": "X = optax.linear_schedule(0, {}, 100)" + READS_X,
    "flax module": "X = nn.Dense({})" + READS_X,
    "flax class": "class X(nn.Module):\n    def __call__(self):\n        return {}" + READS_X,
    "dataclass": "@dataclasses.dataclass\nclass C:\n    n: int\nX = C({})" + READS_X,
    "private attribute": "@dataclasses.dataclass\nclass C:\n    pass\nX = C(); X._n = {}" + READS_X,
    "class attribute": "class X:\n    scale = {}" + READS_X,
    "static method": "class X:\n    @staticmethod\n    def f():\n        return {}" + READS_X,
    "bound method": "class C:\n    def f(self):\n        return self.n\nc = C(); c.n = {}; X = c.f" + READS_X,
    "inner function": "X = {}\ndef loss(features):\n    return (lambda: X)()",
    "own attribute": "def loss(features):\n    return loss.scale\nloss.scale = {}",
}


@pytest.fixture
def label_of(tmp_path):
    numbers = count()

    def label(source):
        (path := tmp_path / f"{next(numbers)}.py").write_text(HEAD + source)
        return Config(extra_losses={runpy.run_path(str(path))["loss"]: 1}).extra_losses[0].label

    return label


@pytest.mark.parametrize("case", CASES)
def test_a_difference_is_noticed(case, label_of):
    assert label_of(CASES[case].format(1)) == label_of(CASES[case].format(1)) != label_of(CASES[case].format(2))


def test_labels_are_the_same_in_another_process(label_of, tmp_path):
    expected = [label_of(source.format(1)) for source in CASES.values()]
    script = f"""
import runpy
from abstract_play import Config
for number in range({len(CASES)}):
    print(Config(extra_losses={{runpy.run_path(f"{{number}}.py")["loss"]: 1}}).extra_losses[0].label)
"""
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert result.stdout.split() == expected, result.stderr


def test_indentation_counts(label_of):
    source = "def loss(features):\n    for _ in range(2):\n        a = 1\n{}    a += 1\n    return a"
    assert label_of(source.format("")) != label_of(source.format("    "))


@pytest.mark.parametrize("source", ["import mine\ndef loss(f):\n", "def loss(f):\n    import mine\n"])
def test_a_helper_in_another_file_counts(source, label_of, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    labels = set()
    for value in ("1", "22"):
        (tmp_path / "mine.py").write_text(f"def helper():\n    return {value}\n")
        labels.add(label_of(source + "    return mine.helper()"))
        del sys.modules["mine"]
    assert len(labels) == 2


def test_a_loss_of_plain_values_keeps_the_label_that_stored_runs_have(label_of):
    source = (
        "from jax.nn import relu\nX = 2.5\ndef loss(features, n=3):\n    return jnp.mean(relu(features.state)) * X\n"
    )
    assert label_of(source) == "loss@eeeedb11"


def test_what_cannot_be_compared_is_refused_unless_the_user_vouches_for_it(label_of):
    source = "import threading\nX = threading.Lock()" + READS_X
    with pytest.raises(UserError, match="reads a lock"):
        label_of(source)
    assert label_of(source + "loss.checksum = '0000000a'") == "loss@0000000a"


def test_a_value_that_changes_between_the_config_and_its_run_is_refused(tmp_path):
    def scaled(features):
        return scale * features.state.mean()

    configs = []
    for scale in (1, 2):  # noqa: B007
        configs.append(Config(extra_losses={scaled: 1}))
    with pytest.raises(UserError, match="has changed since its Config was made"):
        sweep(configs, tmp_path)
