"""Both solvers, with scikit-learn's SVC as the oracle."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from sklearn.datasets import load_digits, load_wine
from sklearn.svm import SVC

from airloom_core.datasets.named import mnist
from airloom_core.datasets.samples import Samples
from airloom_core.errors import BadInput
from airloom_core.learning.model import LocalWork
from airloom_core.learning.svm import incremental
from airloom_core.learning.svm.incremental import IncrementalSvm
from airloom_core.learning.svm.model import Svm
from airloom_core.learning.svm.voting import OneVsOne
from tests import needs


def blobs(rows, features, classes, seed=0, spread=1.0):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(rows) % classes)
    centres = spread * rng.standard_normal((classes, features))
    return (centres[labels] + rng.standard_normal((rows, features))).astype(np.float32), labels


def added(x, labels, classes, c=1.0):
    svm = IncrementalSvm(x.shape[1], classes)
    for sample in zip(x, labels, np.broadcast_to(c, len(x)), strict=True):
        svm.add(*sample)
    return svm


def one_by_one(x, labels, classes, c=1.0):
    return added(x, labels, classes, c).weights


def at_once(x, labels, classes, c=1.0):
    return Svm(x.shape[1], classes, c).fit(Samples(x, labels)).reshape(-1, x.shape[1] + 1)


both_solvers = pytest.mark.parametrize("solver", [one_by_one, at_once])


def svc_weights(x, labels, c=1.0, tol=1e-6):
    svc = SVC(kernel="linear", tol=tol).fit(x, labels, sample_weight=np.full(len(x), c))
    weights = np.column_stack([svc.coef_, svc.intercept_])
    return -weights if len(svc.classes_) == 2 else weights  # SVC flips the sign for two classes


def assert_same_scores(weights, expected, x, atol=0.02):
    ones = np.column_stack([x, np.ones(len(x))])
    np.testing.assert_allclose(ones @ weights.T, ones @ expected.T, atol=atol, rtol=0.005)


def objective(weights, x, labels, c=1.0):
    w, bias = weights[0, :-1].astype(float), weights[0, -1]
    return w @ w / 2 + c * np.maximum(1 - (1 - 2 * labels) * (x @ w + bias), 0).sum()


@both_solvers
@pytest.mark.parametrize(
    ("rows", "features", "classes"), [(2, 3, 2), (300, 2, 2), (300, 5, 3), (400, 60, 10), (372, 30, 62)]
)
def test_scores_match_svc(solver, rows, features, classes):
    x, labels = blobs(rows, features, classes)
    assert_same_scores(solver(x, labels, classes), svc_weights(x, labels), x)


@both_solvers
def test_predictions_on_noisy_mnist_match_svc(solver):
    needs.data("mnist")
    dataset = mnist("mnist")
    train, test = dataset.train.take(slice(600)), dataset.test.features(slice(3000))
    x = train.features() + np.random.default_rng(0).normal(0, 0.45, (600, 784)).astype(np.float32)
    predicted = OneVsOne(10).predict(solver(x, train.labels, 10), test)
    assert (predicted == SVC(kernel="linear").fit(x, train.labels).predict(test)).mean() >= 0.999


@both_solvers
@pytest.mark.parametrize("shift", [0, 1], ids=["equal labels", "conflicting labels"])
def test_duplicate_points_match_svc(solver, shift):
    x, labels = blobs(90, 6, 3)
    x, labels = np.vstack([x, x[:40]]), np.concatenate([labels, (labels[:40] + shift) % 3])
    assert_same_scores(solver(x, labels, 3), svc_weights(x, labels), x)


@both_solvers
@pytest.mark.parametrize(("labels", "bias"), [([0, 1], 0), ([0, 1, 0], 1), ([1, 1, 0, 1], -1)])
def test_one_point_with_both_labels_goes_to_the_majority(solver, labels, bias):
    weights = solver(np.ones((len(labels), 2), np.float32), np.array(labels), 2)
    np.testing.assert_allclose(weights, [[0, 0, bias]], atol=1e-6)


@both_solvers
def test_a_lone_class_wins_its_pairs_and_the_others_stay_zero(solver):
    x, _ = blobs(5, 2, 1)
    weights = solver(x, np.ones(5, int), 3)
    assert weights.tolist() == [[0, 0, -1], [0, 0, 0], [0, 0, 1]]
    assert OneVsOne(3).predict(weights, x).tolist() == [1] * 5


@both_solvers
def test_missing_classes_leave_predictions_as_svc_has_them(solver):
    x, labels = blobs(120, 4, 3)
    labels, test = np.array([1, 4, 6])[labels], blobs(2000, 4, 3, seed=1)[0]
    predicted = OneVsOne(8).predict(solver(x, labels, 8), test)
    assert (predicted == SVC(kernel="linear").fit(x, labels).predict(test)).mean() >= 0.999


@both_solvers
def test_with_no_free_support_vector_the_bias_is_in_the_middle_as_in_svc(solver):
    x, labels = blobs(40, 3, 2)
    assert_same_scores(solver(x, labels, 2, 0.001), svc_weights(x, labels, 0.001), x, atol=1e-4)


@both_solvers
def test_unscaled_wine_is_fitted_at_least_as_well_as_by_svc(solver):
    x, labels = load_wine(return_X_y=True)
    x, labels = x[labels < 2].astype(np.float32), labels[labels < 2]
    weights, expected = solver(x, labels, 2), svc_weights(x, labels, tol=1e-3)
    assert objective(weights, x, labels) <= 1.002 * objective(expected, x, labels)
    assert_same_scores(weights, expected, x, atol=0.3)


@both_solvers
def test_overlapping_features_of_huge_scale_reach_the_least_hinge_loss(solver):
    """At this scale ‖w‖² is nearly nothing, so a linear programme bounds the optimum closely."""
    x, labels = blobs(200, 3, 2, spread=0.5)
    x = (x * [1e4, 30, 300] + [5e4, 100, 0]).astype(np.float32)
    signed = (1 - 2 * labels)[:, None] * np.column_stack([x, np.ones(200)])
    bounds = [(None, None)] * 4 + [(0, None)] * 200
    least = linprog([0] * 4 + [1] * 200, -np.hstack([signed, np.eye(200)]), -np.ones(200), bounds=bounds).fun
    assert objective(solver(x, labels, 2), x, labels) == pytest.approx(least, rel=1e-3)


def test_more_support_vectors_than_the_working_set_holds():
    x, labels = blobs(5000, 4, 2, spread=0.05)
    expected = objective(svc_weights(x, labels, tol=1e-3), x, labels)
    assert objective(at_once(x, labels, 2), x, labels) == pytest.approx(expected, rel=1e-4)


@both_solvers
@given(
    points=st.lists(st.tuples(st.integers(-3, 3), st.integers(-3, 3), st.integers(0, 1)), max_size=25),
    c=st.sampled_from([0.01, 0.3, 1.0, 20.0]),
)
def test_points_on_a_grid_reach_the_objective_of_svc(solver, points, c):
    table = np.array([*points, (0, 1, 0), (1, 0, 1)])
    x, labels = table[:, :2].astype(np.float32), table[:, 2]
    expected = objective(svc_weights(x, labels, c), x, labels, c)
    assert objective(solver(x, labels, 2, c), x, labels, c) == pytest.approx(expected, abs=1e-3 * c * len(x))


def test_each_sample_has_its_own_penalty():
    x, labels = blobs(200, 5, 3)
    c = 10 ** np.random.default_rng(1).uniform(-2, 1, 200)
    assert_same_scores(one_by_one(x, labels, 3, c), svc_weights(x, labels, c), x)


def test_weights_are_current_after_every_add_and_add_says_when_they_change():
    x, labels = blobs(80, 4, 2)
    svm, changes = IncrementalSvm(4, 2), []
    for count in range(1, 81):
        before = svm.weights.copy()
        changes.append(svm.add(x[count - 1], labels[count - 1]))
        assert changes[-1] == (svm.weights != before).any()
        assert len(svm) == count
        if len(set(labels[:count])) == 2:
            assert_same_scores(svm.weights, svc_weights(x[:count], labels[:count]), x[:count])
    assert set(changes) == {True, False}


@pytest.mark.parametrize(("features", "scale"), [(101, 1), (101, 100), (30, 3)])
@pytest.mark.parametrize("pause", [0, 1, 150, 401])
def test_a_restored_svm_goes_on_with_the_same_bits(tmp_path, pause, features, scale):
    x, labels = blobs(500, features, 3, spread=0.2)
    x *= scale
    np.savez(tmp_path / "svm.npz", **added(x[:pause], labels[:pause], 3).state())
    svm = IncrementalSvm(features, 3)
    svm.restore(dict(np.load(tmp_path / "svm.npz")))
    assert svm.weights.tobytes() == one_by_one(x[:pause], labels[:pause], 3).tobytes()
    for sample in zip(x[pause:], labels[pause:], strict=True):
        svm.add(*sample)
    assert len(svm) == 500
    assert svm.weights.tobytes() == one_by_one(x, labels, 3).tobytes()


def test_the_gram_budget_does_not_change_the_bits(monkeypatch):
    x, labels = blobs(300, 50, 3, spread=0.2)
    expected = one_by_one(x, labels, 3)
    monkeypatch.setattr(incremental, "GRAM_BUDGET_BYTES", 0)
    assert one_by_one(x, labels, 3).tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("x", "label", "c"),
    [([np.nan, 0], 0, 1), ([np.inf, 0], 0, 1), ([0], 0, 1), ([0, 0], 2, 1), ([0, 0], -1, 1), ([0, 0], 0, 0)],
)
def test_a_bad_sample_is_refused_and_leaves_no_trace(x, label, c):
    svm = IncrementalSvm(2, 2)
    with pytest.raises(BadInput):
        svm.add(np.array(x, np.float32), label, c)
    assert len(svm) == 0
    assert not svm.weights.any()


def test_a_state_of_another_shape_is_refused():
    with pytest.raises(BadInput, match="other features or classes"):
        IncrementalSvm(2, 3).restore(IncrementalSvm(2, 4).state())


def test_training_fits_scaled_bytes_whatever_the_start():
    x, labels = load_digits(return_X_y=True)
    model, rng = Svm(64, 10, c=0.5), np.random.default_rng(0)
    shard, work = Samples(x.astype(np.uint8), labels, 1 / 16), LocalWork(1, 0, 0.1, rng)
    weights = model.train(model.initial(rng), shard, work)
    assert_same_scores(weights.reshape(45, 65), svc_weights(x / 16, labels, 0.5), x / 16)
    assert model.train(weights + 1, shard, work).tobytes() == weights.tobytes()
