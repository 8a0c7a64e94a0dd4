"""Each baseline on numbers that can be worked out on paper."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import airloom
from airloom_core.learning.algorithms.fedadam import FedAdam
from airloom_core.learning.algorithms.fedavgm import FedAvgM
from airloom_core.learning.algorithms.fedprox import FedProx
from airloom_core.learning.algorithms.scaffold import Scaffold
from airloom_core.learning.compression.bits import pack, unpack
from airloom_core.learning.compression.quantise import Quantise
from airloom_core.learning.compression.top_k import TopK
from airloom_core.learning.linear import Linear
from ap_server.control.aggregation.median import median
from ap_server.control.aggregation.trimmed_mean import trimmed_mean
from ap_server.control.scheduling.at_random import at_random
from ap_server.control.scheduling.best_channel import best_channel
from ap_server.control.scheduling.proportional_fair import ProportionalFair
from ap_server.control.scheduling.round_robin import RoundRobin
from ap_server.control.scheduling.update_aware import update_aware

VECTORS = arrays(np.float32, st.integers(1, 80), elements=st.floats(-1e6, 1e6, width=32))


def vector(*values):
    return np.array(values, np.float32)


def rng(seed=0):
    return np.random.default_rng(seed)


def towards(target, extras=None, state=None):
    """Two steps of 1/2 from 0 on (b − target)²/2, where b is the bias."""
    shard = airloom.Samples(np.zeros((1, 1), np.float32), vector([target]))
    work = airloom.LocalWork(2, 0, 0.5, rng())
    return airloom.LocalRound(0, Linear(1, 1), shard, vector(0, 0), work, extras, state, None)


def steps(algorithm, *updates):
    weights = vector(0)
    for update in updates:
        weights = algorithm.step(airloom.GlobalRound(weights, vector(update), 1, 1.0))
    return weights.item()


def test_fedprox_pulls_back():
    assert FedProx(mu=0).train(towards(8))[1] == 6
    assert FedProx(mu=0.5).train(towards(8))[1] == 4 - 0.5 * (-4 + 0.5 * 4)


def test_fedavgm_keeps_moving():
    assert steps(FedAvgM(0.5, None), 4, 0, 1) == 4 + 2 + 2
    assert steps(FedAvgM(0.5, 0.25), 4) == 1


def test_fedadam_divides_by_the_root_of_the_second_moment():
    # m = 7/2 and v = (1 + 49)/2
    assert steps(FedAdam(0.5, 0.5, 1.0, 3.0), 7) == 3 * 3.5 / (5 + 1)


def test_scaffolds_control_variates_are_the_mean_gradient_and_its_share():
    scaffold, state = Scaffold(0.5, None, None), {}
    update = scaffold.train(towards(8, scaffold.broadcast(), state))
    scaffold.step(airloom.GlobalRound(vector(0, 0), update, 2, share_heard=0.25))
    assert (state["control"][1], scaffold.control[1]) == ((-8 - 4) / 2, -1.5)
    assert scaffold.train(towards(8, scaffold.broadcast(), state))[1] == 0.75 * (8 - 4.5)


def updates(*values):
    return (airloom.Update(k, vector(value, -value), 10.0**k) for k, value in enumerate(values))


def test_the_median_ignores_sizes():
    assert median(updates(9, 1, 2)).tolist() == [2, -2]
    assert median(updates(9, 1, 2, 4)).tolist() == [3, -3]
    assert median(updates(7)).tolist() == [7, -7]


def test_the_trimmed_mean_drops_at_least_its_share_and_never_all():
    assert trimmed_mean(updates(100, 1, 2, 6, -50), 0.1)[0] == 3
    assert trimmed_mean(updates(100, 1, 2, 6, -9), 0)[0] == 20
    assert trimmed_mean(updates(1, 2), 0.49)[0] == 1.5
    assert trimmed_mean(updates(*[0] * 8, *[1] * 17), 0.28)[0] == pytest.approx(10 / 11)  # 0.28 · 25 is 7


def candidates(snr, count, devices=None, round=1, norms=None):
    snr = np.array(snr, float)
    devices = np.arange(len(snr)) if devices is None else np.array(devices)
    return airloom.Candidates(
        round, devices, count, np.ones(len(snr), int), snr, snr, lambda: norms, rng(round)
    )


@pytest.mark.parametrize("policy", [at_random, best_channel])
def test_equal_devices_in_reach_are_picked_equally_often(policy):
    picks = [policy(candidates([1] * 5, 2, [0, 1, 3, 4], round)).tolist() for round in range(1000)]
    pairs = Counter(frozenset(pick) for pick in picks)
    assert len(pairs) == 6 and set().union(*pairs) == {0, 1, 3, 4}
    assert list(pairs.values()) == pytest.approx([1000 / 6] * 6, abs=4 * math.sqrt(1000 * 5 / 36))


def test_round_robin_passes_over_those_out_of_reach():
    policy, reach = RoundRobin(), [None, [0, 1, 3, 4], None, None, None, None]
    picks = [policy(candidates([1] * 5, 2, devices)).tolist() for devices in reach]
    assert picks == [[0, 1], [3, 4], [0, 1], [2, 3], [4, 0], [1, 2]]


def test_the_best_in_reach_are_picked():
    assert best_channel(candidates([3, 9, 1, 5], 2, [0, 2, 3])).tolist() == [3, 0]
    assert update_aware(candidates([3, 9, 1, 5], 2, norms=[4, 1, 8, 2])).tolist() == [2, 0]


def test_proportional_fair_weighs_the_rate_against_what_was_served():
    policy = ProportionalFair(window=2)
    # Rates (4, 1) twice serve (2, 0), then (1, 1/2); 3/1 beats 1/(1/2), and then 1/(1/4) beats 6/2.
    picks = [policy(candidates(snr, 1)).item() for snr in ([15, 1], [15, 1], [7, 1], [63, 1])]
    assert picks == [0, 1, 0, 1]
    assert policy.served == pytest.approx([1, 0.625])


def test_proportional_fair_gives_a_weak_device_as_many_turns():
    policy = ProportionalFair(window=20)
    picks = Counter(policy(candidates([1000, 10, 0.1], 1)).item() for _ in range(300))
    assert list(picks.values()) == pytest.approx([100] * 3, abs=2)


@given(st.integers(0, 32).flatmap(lambda n: st.tuples(st.just(n), st.lists(st.integers(0, 2**n - 1)))))
def test_packed_numbers_take_their_bits_and_come_back(case):
    width, numbers = case
    packed = pack(np.array(numbers, np.int64), width)
    assert packed.nbytes == math.ceil(width * len(numbers) / 8)
    assert unpack(packed, len(numbers), width).tolist() == numbers


def test_quantising_rounds_up_as_often_as_makes_it_unbiased():
    update, quantise = vector(-1, 2, 1, *[0.25] * 40_000), Quantise(bits=2)
    values = quantise.expand(quantise.compress(update, rng()), len(update))
    assert values[:3].tolist() == [-1, 2, 1] and set(values[3:].tolist()) == {0, 1}
    assert values[3:].mean() == pytest.approx(0.25, abs=4 * math.sqrt(0.25 * 0.75 / 40_000))


@given(VECTORS, st.integers(1, 16))
def test_a_quantised_value_is_within_one_level(update, bits):
    values = Quantise(bits).expand(Quantise(bits).compress(update, rng()), len(update))
    level = np.ptp(update.astype(float)) / (2**bits - 1)
    assert np.abs(values - update).max() <= level + 2 * np.spacing(np.abs(update).max())


@given(VECTORS, st.integers(1, 100))
def test_top_k_sends_the_largest_in_the_fewer_bits(update, percent):
    size, top = len(update), TopK(percent / 100)
    count = -(-size * percent // 100)
    expected, largest = np.zeros_like(update), np.argsort(-np.abs(update), kind="stable")[:count]
    expected[largest] = update[largest]
    sent = top.compress(update, rng())
    assert top.expand(sent, size).tolist() == expected.tolist()
    places = min(size, count * math.ceil(math.log2(size)))
    assert sum(array.nbytes for array in sent) == 4 * count + math.ceil(places / 8)


@pytest.mark.parametrize("compressor", [Quantise(3), TopK(0.1), TopK(0.5)])
def test_garbage_is_no_update(compressor):
    first, second = compressor.compress(np.arange(100, dtype=np.float32), rng())
    for garbage in ([], [first], [second, first], [first[:1], second], [first, second[1:]]):
        with pytest.raises((ValueError, IndexError)):
            compressor.expand(garbage, 100)
