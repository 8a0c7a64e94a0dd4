import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.world.helpers import world

CROSSING = np.array([200, 172])


def headings(xy):
    east, north = (xy - CROSSING).T
    return np.degrees(np.arctan2(north, east)).round(2) % 360


@given(st.floats(0, 1e9), st.integers(0, 2**63 - 1))
def test_vehicles_keep_their_speed_and_never_jump(time_s, seed):
    roads = world(200, seed=seed)
    path = np.array([roads.positions(time_s + step) for step in np.arange(0, 160, 2.0)])
    speeds = np.linalg.norm(np.diff(path, axis=0), axis=2) / 2
    assert speeds.max() < 40 / 3.6 + 1e-4
    assert np.median(speeds) == pytest.approx(40 / 3.6, abs=1e-4)


@pytest.mark.parametrize("time_s", [0, 1234.5, 1e18])
def test_density_falls_linearly_from_the_crossing_on_all_four_arms(time_s):
    xy = world(40_000).positions(time_s)
    counts, _ = np.histogram(np.linalg.norm(xy - CROSSING, axis=1), bins=4, range=(0, 800))
    assert counts.sum() == 40_000
    assert_allclose(counts / 40_000, np.array([7, 5, 3, 1]) / 16, atol=0.01)
    arms, counts = np.unique(headings(xy).round(2), return_counts=True)
    assert_allclose(arms, [45, 153.43, 225, 333.43])
    assert_allclose(counts / 40_000, 0.25, atol=0.01)


def test_a_vehicle_turns_into_every_arm():
    roads = world(1)
    assert len({round(headings(roads.positions(t))[0]) for t in range(0, 5000, 20)}) == 4


def test_speed_0_parks_vehicles_where_they_start():
    parked = world(mobility={"speed_km_per_h": 0})
    assert_array_equal(parked.positions(1e6), world().positions(0))
    assert_array_equal(parked.at(1e6).gain, world().at(0).gain)


def test_a_vehicle_depends_on_the_seed_but_not_on_how_many_others_there_are():
    assert_array_equal(world(3).positions(500), world(50).positions(500)[:3])
    assert not np.allclose(world(3).positions(500), world(3, seed=1).positions(500))


def test_the_layout_is_json_of_the_stations_and_roads():
    mobility = {"crossing_m": [0, 0], "headings_deg": [0, 90], "road_length_m": 10}
    layout = json.loads(json.dumps(world(mobility=mobility).layout()))
    assert (layout["bs"], layout["uav"]) == ([0, -500], [200, 220, 100])
    assert_allclose(layout["roads"], [[[-10, 0], [10, 0]], [[0, -10], [0, 10]]], atol=1e-9)
