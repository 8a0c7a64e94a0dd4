"""The linear models: numpy's path against references, and the compiled path against numpy's."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.metrics import accuracy_score, log_loss

from airloom_core.datasets.samples import Samples
from airloom_core.learning.compiled.descent import Descent
from airloom_core.learning.linear import Linear, Logistic
from airloom_core.learning.model import LocalWork, Model
from airloom_core.learning.objective import evaluate, loss_and_gradient

KINDS = ["pixels", "floats", "regression"]


def problem(kind, rows, features, outputs, seed=0):
    rng = np.random.default_rng(seed)
    weights = rng.standard_normal((features + 1) * outputs, np.float32) / features**0.5
    floats = rng.standard_normal((rows, features), np.float32)
    if kind == "regression":
        return Linear(features, outputs), weights, Samples(floats, rng.standard_normal((rows, outputs), "f4"))
    stored, scale = (floats, 1.0) if kind == "floats" else (rng.integers(0, 256, floats.shape, "u1"), 1 / 255)
    return Logistic(features, outputs), weights, Samples(stored, rng.integers(0, outputs, rows), scale)


def work(steps=3, batch_size=0, rate=0.01, **terms):
    return LocalWork(steps, batch_size, rate, np.random.default_rng(1), **terms)


def compiled(model, weights, shard):
    return Descent(weights.reshape(model.shape), shard)


problems = st.builds(
    problem,
    st.sampled_from(KINDS),
    rows=st.integers(1, 200) | st.sampled_from([63, 64, 65, 128]),
    features=st.integers(1, 140) | st.sampled_from([15, 16, 63, 64, 784]),
    outputs=st.integers(1, 12) | st.just(62),
    seed=st.integers(0, 99),
)


@given(problems, st.integers(0, 4), st.sampled_from([0, 1, 32, 70]), st.tuples(*[st.booleans()] * 3))
def test_compiled_steps_agree_with_numpy(case, steps, batch_size, terms):
    model, weights, shard = case
    l2, proximal, corrected = terms
    correction = weights[::-1] if corrected else None
    settings = {"l2": 0.7 * l2, "proximal": 3.0 * proximal, "correction": correction}
    expected = Model.train(model, weights.copy(), shard, work(steps, batch_size, **settings))
    trained = compiled(*case).train(work(steps, batch_size, **settings))
    assert trained.dtype == np.float32
    np.testing.assert_allclose(trained, expected, rtol=0, atol=2e-6 * np.abs(expected).max())


@given(problems, st.sampled_from([1, 300]))
def test_compiled_scores_and_gradient_agree_with_double_precision(case, size):
    model, weights, shard = case
    weights = weights * size
    inputs = np.c_[shard.features(), np.ones(len(shard))]
    scores = inputs @ weights.reshape(model.shape)
    classes = shard.labels.ndim == 1
    errors = softmax(scores, 1) - np.eye(model.shape[1])[shard.labels] if classes else scores - shard.labels
    found_scores, gradient = compiled(model, weights, shard).scores_and_gradient()
    np.testing.assert_allclose(found_scores, scores, rtol=0, atol=3e-6 * size)
    np.testing.assert_allclose(gradient, (inputs.T @ errors).ravel() / len(shard), rtol=0, atol=5e-6 * size)


@pytest.mark.parametrize("rows", [300, 2500], ids=["numpy", "compiled"])
def test_loss_accuracy_and_gradient_match_references(rows):
    model, weights, shard = problem("pixels", rows, 784, 10)
    inputs = np.c_[shard.features(), np.ones(rows)]
    chances = softmax(inputs @ weights.reshape(model.shape), 1)
    expected = log_loss(shard.labels, chances)
    assert evaluate(model, weights, shard) == pytest.approx(
        (accuracy_score(shard.labels, chances.argmax(1)), expected), 1e-6
    )
    loss, gradient = loss_and_gradient(model, weights, shard, 0.1)
    assert loss == pytest.approx(expected + 0.05 * weights @ weights, 1e-6)
    slope = (inputs.T @ (chances - np.eye(10)[shard.labels])).ravel() / rows
    np.testing.assert_allclose(gradient, slope + 0.1 * weights, atol=1e-6)


def test_regression_reaches_the_least_squares_solution():
    model, weights, shard = problem("regression", 100, 4, 2)
    solution = np.linalg.lstsq(np.c_[shard.stored, np.ones(100)], shard.labels)[0]
    np.testing.assert_allclose(model.train(weights, shard, work(200, rate=0.5)), solution.ravel(), atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("place", [0, 6, -1])
def test_a_weight_that_is_not_finite_stays_visible(kind, bad, place):
    model, weights, shard = problem(kind, 70, 20, 7)
    weights[place] = bad
    with np.errstate(all="ignore"):
        expected = model.gradient(weights, shard.features(), shard.labels)
    gradient = compiled(model, weights, shard).scores_and_gradient()[1]
    np.testing.assert_array_equal(np.isfinite(gradient), np.isfinite(expected))
    assert not np.isfinite(compiled(model, weights, shard).train(work())[place])


def test_a_row_that_is_not_finite_spoils_its_own_batches_alone():
    model, weights, shard = problem("floats", 70, 20, 7)
    shard.stored[69, 3] = np.nan
    assert np.isnan(compiled(model, weights, shard).train(work())).all()
    assert np.isfinite(compiled(model, weights, shard.take(slice(69))).train(work())).all()


def test_bits_do_not_depend_on_where_the_shard_lies_in_memory():
    model, weights, shard = problem("pixels", 130, 99, 10)
    expected = model.train(weights.copy(), shard, work(60))
    shifted = np.r_[np.uint8(0), shard.stored.ravel()][1:].reshape(shard.stored.shape)
    for stored in (shifted, np.asfortranarray(shard.stored)):
        moved = Samples(stored, shard.labels, shard.scale)
        np.testing.assert_array_equal(model.train(weights.copy(), moved, work(60)), expected)


def test_samples_that_do_not_fit_are_refused():
    model, weights, shard = problem("pixels", 9, 5, 3)
    labels = shard.labels
    for stored, wrong in (
        (shard.stored[:, :4], labels),
        (shard.stored, labels[:8]),
        (shard.stored, labels + 3),
        (shard.stored, labels - 3),
        (shard.stored, np.zeros((9, 2), np.float32)),
    ):
        with pytest.raises(ValueError, match="5 features and 3 outputs"):
            compiled(model, weights, Samples(stored, wrong))


def test_a_subclass_keeps_its_own_gradient():
    class Still(Logistic):
        def gradient(self, weights, features, labels):
            return np.zeros_like(weights)

    _, weights, shard = problem("pixels", 9, 5, 3)
    np.testing.assert_array_equal(Still(5, 3).train(weights.copy(), shard, work(100)), weights)


TRAIN = """
import sys, numpy as np
from airloom_core.datasets.samples import Samples
from airloom_core.learning.linear import Logistic
from airloom_core.learning.model import LocalWork, Model
rng = np.random.default_rng(0)
model, shard = Logistic(784, 12), Samples(rng.integers(0, 256, (99, 784), "u1"), rng.integers(0, 12, 99), 1 / 255)
model.train(model.initial(rng), shard, LocalWork(1, 32, 0.01, rng))
assert "numba" not in sys.modules
fast, plain = (train(model, model.initial(rng), shard, LocalWork(30, 0, 0.01, rng))
               for train in (Logistic.train, Model.train))
assert "numba" in sys.modules and np.abs(fast - plain).max() < 1e-7
sys.stdout.buffer.write(fast.tobytes())
"""


@pytest.mark.parametrize("cpu", [{}, {"NUMBA_CPU_NAME": "generic"}], ids=["this CPU", "a basic CPU"])
def test_only_heavy_work_loads_numba_and_a_cold_cache_gives_the_same_bits(tmp_path, cpu):
    environment = os.environ | cpu | {"NUMBA_CACHE_DIR": str(tmp_path)}
    cold, warm = (subprocess.check_output([sys.executable, "-c", TRAIN], env=environment) for _ in range(2))
    assert list(tmp_path.rglob("*.nbc"))
    assert cold == warm


def test_buffers_take_no_penalty():
    model, weights, shard = problem("floats", 9, 5, 3)
    model.buffers = 3
    (loss, gradient), (penalised, pulled) = (loss_and_gradient(model, weights, shard, l2) for l2 in (0, 2))
    assert penalised - loss == pytest.approx(weights[:-3] @ weights[:-3], 1e-6)
    np.testing.assert_allclose(pulled - gradient, np.r_[2 * weights[:-3], 0, 0, 0], atol=1e-6)
