import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from scipy.stats import norm
from sklearn.svm import SVC

from airloom_core.datasets.named import digits
from airloom_core.learning.catalogue import Shape
from airloom_core.learning.svm.model import Svm
from airloom_core.learning.svm.teaching import Teacher
from ap_server.importance import blocks, samples
from ap_server.importance.turns import Active, Opening
from ap_server.loops.centralized.svm_learner import SvmLearner

SIZES = st.lists(st.integers(1, 60_000), min_size=1, max_size=12)


class Fixed:
    def __init__(self, prediction=0, distance=1.0):
        self.predict, self.distance = lambda values: prediction, lambda values, label: distance


def received(*, important=False, copies=1, **model):
    return samples.Received(np.zeros(2, np.float32), 0, 1.0, copies, important, Fixed(**model))


def offer(sizes, count, *, round=1, snr=None, scales=None, shares_band=False):
    sizes = np.array(sizes)
    snr = np.ones((count, len(sizes))) if snr is None else np.array(snr, float)
    scales = np.ones(len(sizes)) if scales is None else np.array(scales)
    devices = np.arange(len(sizes))
    return blocks.Blocks(
        round, count, devices, sizes, shares_band, lambda *place: snr[place], lambda: scales, None
    )


def test_a_misclassified_sample_gets_the_higher_threshold():
    assert samples.importance(received(important=True), 20, 10, False) == pytest.approx(100)
    assert samples.importance(received(important=False), 20, 10, False) == pytest.approx(10)


def test_a_sample_put_right_by_more_copies_is_let_go_only_if_judged_again():
    put_right = received(important=True, copies=2, prediction=0)
    assert samples.importance(put_right, 20, 10, False) == pytest.approx(100)
    assert samples.importance(put_right, 20, 10, True) == pytest.approx(10)


@given(st.floats(0.55, 0.999), st.floats(0.01, 10))
def test_uncertainty_asks_for_the_snr_that_keeps_a_sample_on_its_side(alignment, distance):
    snr = samples.uncertainty(received(distance=distance), alignment, 200)
    assert norm.cdf(distance, scale=snr**-0.5) == pytest.approx(alignment)


@pytest.mark.parametrize("distance", [0.0, 1e-3])
def test_uncertainty_is_capped_near_a_boundary_and_while_untrained(distance):
    assert samples.uncertainty(received(distance=distance), 0.7, 10) == pytest.approx(10)


def test_active_takes_classes_in_turn_from_the_best_channel_that_has_them():
    unsent, policy = np.array([[5, 0, 0, 1], [5, 0, 2, 0], [5, 0, 2, 1]]), Active(100, 2, 0)
    opening = Opening(1, 0, np.arange(3), unsent, lambda: np.array([3.0, 2.0, 1.0]))
    assert [policy.choose(opening)[:2] for _ in range(4)] == [(0, 0), (1, 2), (0, 3), (0, 0)]


def test_active_broadcasts_at_doubling_blocks():
    policy, one = Active(100, 2, 0), np.ones((1, 1), int)
    openings = (Opening(1, block, np.arange(1), one, lambda **_: np.ones(1)) for block in range(1000))
    assert [at.blocks_used for at in openings if policy.choose(at).broadcast] == [100, 200, 400, 800]


def test_the_samples_that_a_device_finds_useful_improve_a_weak_model_most():
    train, model = digits().train, Svm(64, 10)
    weights = model.fit(train.take(slice(60))).reshape(model.shape)
    teacher, rankings = Teacher(model.voting, weights, train), []
    for label in range(10):
        rows = np.flatnonzero(train.labels == label)
        features = train.features(rows)
        scores = model.voting.signed_scores(weights, features, label)
        rankings.append(rows[np.argsort(-teacher.usefulness(features, scores, label, 1.0))])

    def loss_with(place):
        rows = np.array([*range(60), *(ranking[place] for ranking in rankings)])
        return model.loss(model.fit(train.take(rows)), train.features(), train.labels)

    assert loss_with(0) < loss_with(70) < loss_with(-1)


def test_receiver_processing_is_an_svc_on_blurred_images_with_less_trust_in_noisy_ones():
    data, snrs = digits(), np.random.default_rng(0).uniform(0.5, 20, 300)
    learner, train = SvmLearner(Shape.of(data), 1.0, True), data.train.take(slice(300))
    for values, label, snr in zip(train.features(), train.labels, snrs, strict=True):
        learner.add(values, label, snr)

    def blurred(rows):
        return gaussian_filter(rows.reshape(-1, 8, 8), (0, 1, 1), mode="constant").reshape(-1, 64)

    peer = SVC(kernel="linear").fit(blurred(train.features()), train.labels, 0.1 / (1 + 2 / snrs))
    own = [learner.predict(values) for values in data.test.features()]
    assert (own == peer.predict(blurred(data.test.features()))).mean() > 0.99


@given(SIZES, st.integers(1, 300))
def test_importance_gives_blocks_and_weight_by_equations_3_and_4(sizes, count):
    owners, weights = blocks.importance(offer(sizes, count))
    floors = [size * count // sum(sizes) for size in sizes]
    given_out = np.bincount(owners, minlength=len(sizes)).tolist()
    assert weights.tolist() == given_out
    if any(floors):
        assert given_out == floors
    else:
        assert sorted(np.array(sizes)[owners]) == sorted(sizes)[-count:]


@given(SIZES, st.integers(0, 300))
def test_on_a_shared_band_every_device_gets_a_block_and_none_is_left(sizes, spare):
    owners, weights = blocks.importance(offer(sizes, len(sizes) + spare, shares_band=True))
    assert weights.tolist() == sizes
    assert len(owners) == len(sizes) + spare
    assert set(owners) == set(range(len(sizes)))


def test_equal_shares_alike_and_takes_turns_when_blocks_are_few():
    owners, weights = blocks.equal(offer([1, 9, 90], 7))
    assert np.bincount(owners).tolist() == [2, 2, 2] and len(set(weights)) == 1
    turns = [blocks.equal(offer([1, 9, 90], 2, round=round)).owners.tolist() for round in (1, 2, 3)]
    assert turns == [[0, 1], [2, 0], [1, 2]]


def test_largest_gives_everything_to_one_device():
    assert blocks.largest(offer([5, 50, 7], 3)).owners.tolist() == [1, 1, 1]


@given(SIZES, st.integers(1, 30), st.integers(0, 1000))
def test_each_greedy_block_leaves_the_least_noise_in_the_average(sizes, count, seed):
    rng = np.random.default_rng(seed)
    snr, scales = rng.exponential(size=(count, len(sizes))), rng.uniform(0.1, 2, len(sizes))
    owners, weights = blocks.greedy(offer(sizes, count, snr=snr, scales=scales))
    gathered = np.zeros(len(sizes))
    for block, owner in enumerate(owners):
        if block < len(sizes):
            assert snr[block, owner] == snr[block, gathered == 0].max()
        else:
            noise = [((sizes * scales) ** 2 / (gathered + extra)).sum() for extra in np.diag(snr[block])]
            assert noise[owner] == pytest.approx(min(noise), rel=1e-12)
        gathered[owner] += snr[block, owner]
    assert len(owners) == count and weights.tolist() == sizes


def test_greedy_serves_a_crowd_with_few_contenders_for_each_block():
    rng, count, asked = np.random.default_rng(0), 1000, []

    def snr(block, devices):
        asked.append(len(devices))
        return rng.exponential(size=len(devices))

    sizes = np.where(np.arange(count) < 10, 1000, 10)
    offered = blocks.Blocks(1, 1200, np.arange(count), sizes, False, snr, lambda: np.ones(count), rng)
    owners, _ = blocks.greedy(offered)
    assert sorted(owners[:count]) == list(range(count)) and max(asked) == blocks.MOST_CONTENDERS
    assert (owners[count:] < 10).all()
