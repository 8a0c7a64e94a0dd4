import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airloom_core.channel.fading import Fading
from airloom_core.scenario.radio import Channel
from ap_server.control.twin.adaptive import steps_to_target, trusted_steps
from ap_server.control.twin.planner import fading_discount
from ap_server.control.twin.situation import History
from ap_server.control.twin.target import floor_of_optimum, proved_gap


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


def history(gap=math.nan, agreement=math.nan):
    return History(*np.broadcast_arrays(np.full(6, 10.0), gap, agreement, 1.0))


def test_a_power_law_is_followed_to_the_target():
    steps = 10.0 * np.arange(1, 7)
    assert steps_to_target(history((200 / steps) ** 2), math.inf) == pytest.approx(140)
    odds = (200 / steps) ** 2 / 99
    assert steps_to_target(history(100 * odds / (1 + odds)), 100) == pytest.approx(140)
    assert steps_to_target(history(steps), math.inf) == steps_to_target(history(), math.inf) == math.inf


@pytest.mark.parametrize(("agreement", "steps"), [(math.nan, 7), (1.0, 30), (0.65, 10), (0.5, 7), (-2.0, 5)])
def test_the_trust_region_follows_the_agreement(agreement, steps):
    assert trusted_steps(history(agreement=agreement), first=7) == pytest.approx(steps)
