import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import airloom
from airloom.figures.twin_generator import generate_twin
from airloom_core.channel.fading import Fading
from airloom_core.scenario.radio import Channel
from ap_server.control.twin.adaptive import hedged_work
from ap_server.control.twin.lower_bounds import LowerBounds
from ap_server.control.twin.planner import fading_discount
from ap_server.control.twin.situation import History
from ap_server.control.twin.target import floor_of_optimum, proved_gap
from ap_server.control.twin.trend import falls_steadily, trusted_steps, work_left, work_of


@given(st.integers(0, 2**32))
def test_the_proved_gap_is_never_below_the_true_one(seed):
    rng = np.random.default_rng(seed)
    l2 = 10 ** rng.uniform(-3, 0)
    curvature = l2 + rng.exponential(size=5) * rng.integers(2, size=5)
    start = rng.standard_normal(5)
    now = (start * rng.random(5) ** 4).astype(np.float32)
    first, loss = (curvature @ point**2 / 2 for point in (start, now))  # F* is 0
    floor = floor_of_optimum(loss, curvature * now, l2)
    bound = (curvature * now) @ (curvature * now) / (2 * l2)
    assert proved_gap(loss, first, floor, 0.01) == pytest.approx(bound / (first - loss + bound) / 0.01)
    assert proved_gap(loss, first, floor, 0.01) >= loss / first / 0.01 * (1 - 1e-9)


def test_a_loss_that_has_risen_or_is_not_a_number_proves_nothing():
    assert proved_gap(3.0, 2.0, 1.0, 0.01) == 100
    assert not proved_gap(math.nan, 2.0, 1.0, 0.01) <= 1
    assert not proved_gap(1.5, math.nan, 1.0, 0.01) <= 1


@pytest.mark.parametrize("fading", ["none", "rayleigh", "rician"])
@pytest.mark.parametrize("estimate_error", [0.0, 0.3])
def test_the_planning_gain_is_the_geometric_mean_of_the_fades(fading, estimate_error):
    channel = Channel(fading=fading, estimate_error=estimate_error)
    power, _ = Fading(channel, 0).state(0, False, 1, np.arange(200_000), 0.0)
    assert fading_discount(channel) == pytest.approx(np.exp(np.log(power).mean()), rel=0.01)


@given(st.integers(0, 2**32))
def test_floors_from_old_and_swinging_gradients_are_never_above_the_optimum(seed):
    rng = np.random.default_rng(seed)
    l2, samples = 10 ** rng.uniform(-3, 0), rng.integers(1, 100, 4)
    curvature, centres = l2 + rng.exponential(size=(4, 3)) * rng.integers(2), rng.standard_normal((4, 3))
    optimum = samples @ (curvature * centres) / (samples @ curvature)

    def losses(weights):
        return (curvature * (weights - centres) ** 2).sum(axis=1) / 2

    bounds, least = LowerBounds(samples, l2), np.average(losses(optimum), weights=samples)
    for round in range(12):
        weights = optimum + rng.standard_normal(3) * 0.5**round
        for k in range(4) if round in (0, 11) else rng.choice(4, 2):
            bounds.renew(k, weights, losses(weights)[k], curvature[k] * (weights - centres[k]))
        value, slope = bounds.at(weights)
        assert floor_of_optimum(value, slope, l2) <= bounds.floor(weights, value, slope) <= least + 1e-5
    assert value == pytest.approx(np.average(losses(weights), weights=samples))


def test_a_swing_cancels_in_the_floor():
    bounds = LowerBounds(np.ones(1, int), 0.01)
    floors = [bounds.floor(np.array([w]), 0.5, np.array([w])) for w in (1.0, -1.0)]  # F = w²/2
    assert floors == pytest.approx([0.5 - 50, 0.5 - 1 + 0.005])  # the tangents cross at 0


def history(gap=math.nan, agreement=math.nan, undone=False, swing=math.nan):
    return History(*np.broadcast_arrays(np.full(6, 10.0), gap, agreement, 1.0, undone, swing))


def test_the_bounds_on_the_work_left_are_exact_for_their_own_laws():
    work = work_of(10) * np.arange(1, 7)
    assert work_left(history((200 / work) ** 2), math.inf).most == pytest.approx(200 - work[-1])
    assert work_left(history(np.exp(2 - work / 100)), math.inf).least == pytest.approx(200 - work[-1])
    odds = (200 / work) ** 2 / 99
    least, most = work_left(history(100 * odds / (1 + odds)), 100)
    assert least < most == pytest.approx(200 - work[-1])
    assert work_left(history(work), math.inf) == (math.inf, math.inf)
    assert work_left(history(), math.inf) == (0, math.inf)


@pytest.mark.parametrize(
    ("signs", "steps"),
    [
        ({}, 7),
        ({"agreement": 1.0}, 30),
        ({"agreement": 0.55}, 10),
        ({"agreement": -2.0}, 5),
        ({"agreement": 1.0, "swing": 0.3}, 10),
        ({"agreement": 1.0, "undone": True}, 2.5),
    ],
)
def test_the_trust_region_follows_agreement_swing_and_harm(signs, steps):
    assert trusted_steps(history(**signs), 7, sees_gradients=True) == pytest.approx(steps)


@pytest.mark.parametrize(("gap", "steps"), [(1.05, 12.5), (2, 20), (50, 30)])
def test_without_gradients_steps_grow_more_slowly_near_the_target(gap, steps):
    assert trusted_steps(history(gap), 7, sees_gradients=False) == pytest.approx(steps)


def test_without_gradients_a_setback_cuts_the_steps():
    assert trusted_steps(history([9, 8, 7, 6, 5, 7]), 7, sees_gradients=False) == 2.5


def test_a_gap_that_wanders_does_not_fall_steadily():
    assert falls_steadily(history([9, 10, 7, 6, 5, 4]))
    assert not falls_steadily(history([9, 8, 7, 6, 7, 5]))
    assert not falls_steadily(history())


def test_the_hedged_pace_ends_on_time_for_at_most_1_35_times_the_energy_of_an_even_one():
    work = np.linspace(1e-6, 1, 20_001)
    left_s, energy = 1.0, 0.0
    for done, step in zip(work, np.diff(work), strict=False):
        pace = hedged_work(done, 1.0) / left_s
        left_s, energy = left_s - step / pace, energy + step * pace**2
    assert abs(left_s) < 1e-3 and energy == pytest.approx(1.35, rel=0.02)


def test_generated_twins_are_valid_repeatable_and_varied(tmp_path):
    twins = [generate_twin(seed, tmp_path) for seed in range(60)]
    assert twins[7] == generate_twin(7, tmp_path)
    scenarios = [airloom.load_scenario({}, keys) for keys in twins]
    assert all(one.is_twin and 5 <= one.devices.count <= 200 for one in scenarios)
    assert len({one.data.name for one in scenarios}) == 4 and any(one.channel.trace for one in scenarios)
