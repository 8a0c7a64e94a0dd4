"""Charged broadcasts, and the centralized loop's other models."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import airloom
from airloom_core.datasets.loading import load
from airloom_core.datasets.partition import partition
from airloom_core.learning.catalogue import Shape
from airloom_core.learning.compression import sparse_code
from airloom_core.learning.known_model import KnownModel
from airloom_core.learning.linear import Logistic
from airloom_core.learning.mlp import Mlp
from airloom_core.learning.svm.model import Svm
from airloom_core.randomness import Purpose, complex_normal
from tests import needs
from tests.faults.helpers import play_and_strike, resume
from tests.importance.test_centralized import BASE, play
from tests.running import run, weights

CHARGED = {"selection": "gradient", "charge_broadcasts": True}
IMAGES = Shape(64, 10, True, (8, 8))


@given(st.dictionaries(st.integers(0, 4999), st.integers(-(2**40), 2**40), max_size=60))
def test_the_sparse_code_gives_back_its_numbers_in_the_length_that_it_says(entries):
    numbers = np.zeros(5000, np.int64)
    numbers[list(entries)] = list(entries.values())
    code = sparse_code.write(numbers)
    assert len(code) == sparse_code.length(numbers)
    assert (sparse_code.read(code + "0" * 7, 5000) == numbers).all()


@pytest.mark.parametrize("model", [Svm(64, 10), Logistic(64, 10), Mlp(64, 10, True, [8])], ids=type)
@pytest.mark.parametrize("shape", [IMAGES, Shape(64, 10, True, None)], ids=["images", "table"])
def test_messages_keep_to_their_bits_and_add_up_to_the_model(model, shape):
    known, rng = KnownModel(model, shape, 0), np.random.default_rng(0)
    target = rng.standard_normal(known.weights.size).astype(np.float32)
    assert not len(known.message(target, 15, np.zeros(64)))
    for _ in range(12):
        message = known.message(target, 2 * len(target), np.zeros(64))
        assert 1.7 * len(target) < 8 * len(message) <= 2 * len(target)
        known.read(message)
    assert np.abs(known.weights - target).max() < 0.1


def test_a_broadcast_has_no_more_bits_than_its_weakest_device_can_take(tmp_path):
    result = play(tmp_path, channel__downlink_snr_db=15, channel__downlink="digital", selection="gradient")
    rounds, starts = result.table("rounds"), np.array([40, 80, 120, 160])
    bits = rounds.broadcast_bits.dropna().drop_duplicates().diff().fillna(rounds.broadcast_bits).to_numpy()
    fades = complex_normal(
        0, Purpose.DOWNLINK_FADING, np.arange(10)[:, None, None], 0, starts[:, None] + [0, 1]
    )
    capacity = (64 * np.log2(1 + 10**1.5 * np.abs(fades) ** 2)).sum(axis=2).min(axis=0)
    assert (bits <= capacity).all() and bits.sum() > 0.8 * capacity.sum()
    assert (result.blocks_used, result.samples_received, rounds.broadcast_blocks.max()) == (200, 192, 8)
    assert set(range(200)) - set(result.table("transmissions").block) == {*starts, *(starts + 1)}


def test_devices_choose_by_what_reached_them(tmp_path):
    """With no bits they know only the initial model, so they send their samples in the order that they hold them."""
    deaf = play(
        tmp_path,
        policy="active",
        first_broadcast=10,
        charge_broadcasts=True,
        channel__downlink_snr_db=-40,
        channel__uplink="ideal",
    )
    sent = deaf.table("transmissions").device.to_numpy()
    dataset = load(deaf.scenario)
    shards, labels = [shard.tolist() for shard in partition(dataset, deaf.scenario)], dataset.train.labels
    rows = []
    for turn, device in enumerate(sent):
        rows.append(next(row for row in shards[device] if labels[row] == turn % 10 and row not in rows))
    np.testing.assert_allclose(
        weights(deaf.folder), Svm(64, 10).fit(dataset.train.take(np.array(rows))), atol=5e-3
    )


def test_with_bits_enough_a_broadcast_is_as_good_as_the_exact_model(tmp_path):
    """Both cost 46 blocks. Without fades, every block is alike."""
    common = {"policy": "active", "first_broadcast": 80, "charge_broadcasts": True, "channel__fading": "none"}
    exact = play(tmp_path, broadcast_coding="values", **common)
    coded = play(tmp_path, broadcast_blocks=46, channel__downlink_snr_db=100, **common)
    assert coded.model_sha256 == exact.model_sha256


def test_a_device_that_was_away_costs_blocks_to_catch_up_and_the_run_resumes(tmp_path):
    changes = BASE | {f"allocation.{key}": value for key, value in CHARGED.items()}
    changes |= {"devices.online_s": 0.02, "devices.offline_s": 0.02, "devices.cycles_per_sample": 7000}
    whole = run(tmp_path, changes, hosts=1)
    assert whole.table("rounds").broadcast_blocks.max() == 200 - len(whole.table("transmissions")) > 8
    folder, error = play_and_strike(tmp_path, changes, "ap", whole)
    assert error and resume(folder).model_sha256 == whole.model_sha256


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("logistic", {"policy": "uncertainty"}),
        ("logistic", CHARGED),
        ("mlp", {"policy": "importance"}),
        ("mlp", {"policy": "active", "first_broadcast": 50}),
        ("baselines_torch:normalised", CHARGED),
    ],
)
def test_other_models_learn_from_the_samples(tmp_path, kind, options):
    if ":" in kind:
        needs.module("torch")
    result = play(tmp_path, model__kind=kind, channel__snr_db=15, training__local_steps=5, **options)
    assert result.accuracy > 0.8


def test_logistic_regression_takes_gradient_steps_on_all_the_samples_so_far(tmp_path):
    steps = {"training__local_steps": 1, "training__batch_size": 0, "training__learning_rate": 0.5}
    result = play(
        tmp_path, blocks=30, model__kind="logistic", channel__uplink="ideal", channel__snr_db=None, **steps
    )
    dataset = load(result.scenario)
    sent = dataset.train.take(
        np.stack([shard[:3] for shard in partition(dataset, result.scenario)]).T.ravel()
    )
    inputs, targets, matrix = np.c_[sent.features(), np.ones(30)], np.eye(10)[sent.labels], np.zeros((65, 10))
    for count in range(1, 31):
        odds = np.exp(inputs[:count] @ matrix)
        matrix -= 0.5 * inputs[:count].T @ (odds / odds.sum(axis=1, keepdims=True) - targets[:count]) / count
    np.testing.assert_allclose(weights(result.folder), matrix.ravel(), atol=1e-5)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"model__kind": "mlp", "policy": "uncertainty"}, "distance to a boundary"),
        ({"model__kind": "logistic", "receiver_processing": True}, "penalties of an SVM"),
        ({"policy": "active", "channel__downlink": "analog"}, "broadcasts in bits"),
    ],
)
def test_what_has_no_meaning_is_refused(tmp_path, options, reason):
    with pytest.raises(airloom.BadInput, match=reason):
        play(tmp_path, **options)
