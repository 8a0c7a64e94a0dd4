"""Where UAVs fly, what that costs, and who joins them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import airloom
from airloom_core.scenario.relay import Relay
from airloom_core.world import aerial
from airloom_core.world.flight import Flights
from airloom_core.world.propulsion import propulsion_w
from airloom_core.world.world import World
from tests.running import run

SLOW = {"devices.cycles_per_sample": 6.25e6, "training.rounds": 6}  # a second of computing a round
LINE = {"mobility.positions_m": [[0, 0], [1000, 0]], "geometry.bs_m": [0, -9000], "channel.fading": "none"}
PLACES = st.tuples(st.floats(-500, 500), st.floats(-500, 500))


def durations_s(result):
    return np.diff(result.table("rounds").virtual_time_s, prepend=0)


def test_propulsion_meets_its_check_values():
    assert [propulsion_w(speed) for speed in (0, 10, 20, 30)] == pytest.approx(
        [168.48, 126.03, 178.30, 356.28], abs=0.01
    )
    speeds = np.arange(0, 30, 0.01)
    assert speeds[np.argmin([propulsion_w(speed) for speed in speeds])] == pytest.approx(10.21, abs=0.011)


def test_the_backhauls_path_loss_meets_its_check_values():
    ground_m = np.array([1000.0])
    assert aerial.line_of_sight_chance(ground_m, 50) == pytest.approx(0.7721, abs=1e-4)
    assert np.ravel(aerial.loss_db(ground_m, 50, 2e9)) == pytest.approx([100.02, 123.29], abs=0.01)


@given(
    st.lists(st.tuples(st.lists(PLACES, min_size=1, max_size=4), st.floats(0.1, 60)), min_size=1, max_size=4)
)
def test_no_orders_make_a_uav_pass_its_speed_or_its_battery(legs):
    flights, now_s, path_m, spent_j = (
        Flights(Relay(max_speed_m_per_s=10, battery_j=9000), np.zeros((1, 2))),
        0,
        [],
        0,
    )
    for waypoints, seconds in legs:
        flights.set_off([np.array(waypoints)], now_s)
        times_s = now_s + np.linspace(0, seconds, 50)
        path_m.append(flights.position(0, times_s))
        assert np.linalg.norm(np.diff(path_m[-1], axis=0), axis=1).max() <= 10 * seconds / 49 + 1e-6
        assert len(path_m) == 1 or np.allclose(path_m[-1][0], path_m[-2][-1])
        now_s += seconds
        spent_j += flights.take_spent_j(now_s)[0]
    assert min(126.02 * now_s, 9000) - 1e-6 <= spent_j <= min(168.49 * now_s, 9000) + 1e-6
    assert flights.are_empty(now_s)[0] == (flights.battery_j[0] == 0)


def test_a_uav_flies_through_its_waypoints_and_then_hovers(tmp_path):
    route = {
        "geometry.uav_m": [0, 0],
        "relay.waypoints_m": [[20, 0], [20, 15]],
        "relay.max_speed_m_per_s": 10,
    }
    result = run(tmp_path, SLOW | route | {"relay.count": 1})
    uavs, time_s = result.table("uavs"), result.table("rounds").virtual_time_s
    np.testing.assert_allclose(uavs.x_m, np.minimum(10 * time_s, 20))
    np.testing.assert_allclose(uavs.y_m, np.clip(10 * time_s - 20, 0, 15))
    expected_j = 126.03 * np.minimum(time_s, 3.5) + 168.48 * np.maximum(time_s - 3.5, 0)
    np.testing.assert_allclose(uavs.energy_j.cumsum(), expected_j, rtol=1e-4)
    assert result.hover_energy_j == pytest.approx(uavs.energy_j.sum()) and result.energy_j < 100


def test_a_closed_list_of_waypoints_is_flown_for_ever():
    flights = Flights(Relay(max_speed_m_per_s=1), np.array([[-5.0, 0]]))
    flights.set_off([np.array([[0, 0], [10, 0], [0, 0]])], 0)
    assert flights.position(0, np.array([3, 5 + 20 * 1000 + 13]))[:, 0].tolist() == [-2, 7]


@pytest.mark.parametrize("flight", ["follow", "planned", "controllers:circle"])
def test_every_flight_keeps_to_the_speed(tmp_path, flight):
    result = run(tmp_path, SLOW | {"relay.count": 2, "relay.flight": flight, "relay.max_speed_m_per_s": 12})
    for uav, rows in result.table("uavs").groupby("uav"):
        path_m = np.vstack([result.scenario.geometry.uav_m[uav], rows[["x_m", "y_m"]]])
        speeds = np.linalg.norm(np.diff(path_m, axis=0), axis=1) / durations_s(result)
        assert speeds.max() == pytest.approx(12)


def test_a_link_follows_the_uav_within_a_round(tmp_path):
    orders = {"control.policy": "controllers:fixed", "control.settings": {"uav_m": [[1000, 0]], "station": 1}}
    moved = run(tmp_path, SLOW | LINE | orders | {"geometry.uav_m": [[0, 0]], "relay.max_speed_m_per_s": 100})
    parked = World(airloom.load_scenario({}, LINE | {"geometry.uav_m": [100, 0]}))
    expected_db = 10 * np.log10(0.1 * parked.at(0).gain[1, 0] / 10**-14.4)
    assert moved.table("transmissions").snr_db[0] == pytest.approx(expected_db, abs=0.01)


def test_devices_hand_over_to_the_strongest_station(tmp_path):
    swap = {"geometry.uav_m": [[0, 0], [1000, 0]], "relay.waypoints_m": [[[1000, 0]], [[0, 0]]]}
    sent = run(tmp_path, SLOW | LINE | swap | {"relay.max_speed_m_per_s": 200}).table("transmissions")
    assert sent.route[sent.device == 0].tolist() == ["uav"] * 3 + ["uav1"] * 3
    assert sent.route[sent.device == 1].tolist() == ["uav1"] * 3 + ["uav"] * 3


def test_a_uav_with_an_empty_battery_is_out(tmp_path):
    result = run(tmp_path, SLOW | {"relay.share": 1, "relay.battery_j": 168.48 * 2.5})
    sent = result.table("transmissions").groupby("round").first()
    assert list(zip(sent.route, sent.status, strict=True))[1:4] == [
        ("uav", "delivered"),
        ("uav", "out_of_reach"),
        ("bs", "delivered"),
    ]
    assert (
        result.hover_energy_j == pytest.approx(168.48 * 2.5)
        and result.table("rounds").uav_out.tolist() == [0] * 3 + [1] * 3
    )


def test_a_mast_spends_nothing_on_propulsion(tmp_path):
    assert run(tmp_path, {"relay.count": 1, "relay.mast": True}).hover_energy_j == 0
