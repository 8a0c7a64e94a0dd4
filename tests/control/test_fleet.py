"""Unlike devices, their batteries, and their coming and going."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import airloom
from airloom_core.world.world import World
from tests.running import run

UPLINKS = [{"channel.uplink": name} for name in ("digital", "analog", "aircomp")] + [
    {"channel.access": "tdma"}
]
CENTRALIZED = {"loop": "centralized", "channel.uplink": "analog", "allocation.blocks": 300}


def world(**changes):
    return World(airloom.load_scenario({}, changes))


def test_distributions_have_their_shapes_and_follow_the_seed():
    hardware = {"cpu_hz": {"log_uniform": [1e8, 1e10]}, "power_w": {"uniform": [0.1, 0.3]}}
    hardware |= {"battery_j": {"choice": [1, 2, 2, 2]}, "count": 4000}
    fleet = world(devices=hardware).fleet
    assert stats.kstest(np.log10(fleet.cpu_hz), "uniform", (8, 2)).pvalue > 1e-3
    assert stats.kstest(fleet.power_w, "uniform", (0.1, 0.2)).pvalue > 1e-3
    assert stats.binomtest(int((fleet.battery_j == 1).sum()), 4000, 0.25).pvalue > 1e-3
    assert abs(np.corrcoef(np.log(fleet.cpu_hz), fleet.power_w)[0, 1]) < 0.06
    assert (world(devices=hardware, seed=1).fleet.cpu_hz != fleet.cpu_hz).all()


def test_a_table_gives_hardware_and_places_and_an_empty_cell_leaves_the_key(tmp_path):
    (tmp_path / "fleet.csv").write_text(
        "Our phones\n\nDevice;CPU_Hz;x_m;y_m;name\n1;;30;40;b\n0;5e8;0;100;a\n"
    )
    made = world(devices={"table": tmp_path / "fleet.csv", "cpu_hz": 1e9})
    assert made.fleet.cpu_hz.tolist() == [5e8, 1e9] and made.positions(9).tolist() == [[0, 100], [30, 40]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cpu_ghz,power_w\n1,1\n2,1\n", "did you mean cpu_hz"),
        ("power_w\n0.1\n-1\n", "power_w is -1"),
        ("x_m\n1\n2\n", "both x_m and y_m"),
        ("device,kappa\n1,1e-28\n2,1e-28\n", "each of 0 to 1 once"),
        ("power_w\n1\n1\n1\n", "3 rows, but devices.count is 2"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(tmp_path, text, message):
    (tmp_path / "fleet.csv").write_text(text)
    with pytest.raises(airloom.BadInput, match=message):
        world(devices={"table": tmp_path / "fleet.csv", "count": 2})


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([1e9, 2e9, 3e9], "lists 3 values"),
        ({"normal": [1, 2]}, "a distribution is"),
        ({"uniform": [2e9, 1e9]}, "lowest value first"),
        ({"choice": [0]}, "from 1 to"),
    ],
)
def test_bad_hardware_is_refused_with_the_cause(value, message):
    with pytest.raises(airloom.BadInput, match=message):
        world(devices={"cpu_hz": value, "count": 2})


def test_a_disc_is_uniform_around_the_base_station():
    made = world(devices={"count": 4000}, mobility={"radius_m": 200}, geometry={"bs_m": [50, 60]})
    east_m, north_m = (made.positions(77) - [50, 60]).T
    assert stats.kstest((east_m**2 + north_m**2) / 200**2, "uniform").pvalue > 1e-3
    assert stats.kstest(np.arctan2(north_m, east_m), "uniform", (-np.pi, 2 * np.pi)).pvalue > 1e-3


@settings(max_examples=15)
@given(st.floats(0, 5000))
def test_waypoints_keep_to_the_disc_and_the_speed_whatever_was_asked_before(time_s):
    keys = {
        "mobility": {"kind": "waypoint", "radius_m": 100, "speed_km_per_h": 36},
        "geometry": {"bs_m": [0, 0]},
    }
    made = world(**keys)
    path_m = np.array([made.positions(time_s + step / 10) for step in range(20)])
    speeds = 10 * np.linalg.norm(np.diff(path_m, axis=0), axis=2)
    assert np.linalg.norm(path_m, axis=2).max() <= 100 and speeds.max() <= 10 + 1e-6
    assert np.median(speeds) == pytest.approx(10)
    made.positions(3 * time_s)
    assert (made.positions(time_s) == world(**keys).positions(time_s)).all()


def test_devices_are_online_for_their_share_of_the_time_and_leave_when_they_say():
    made, everyone = world(devices={"count": 4000, "online_s": 3, "offline_s": 1}), np.arange(4000)
    assert made.present(10.0).mean() == pytest.approx(0.75, abs=0.025)
    leaves_s = made.leaves_s(everyone, 10.0)
    stays = np.all([made.present(10 + step / 10) for step in range(6)], axis=0)
    assert (stays == (leaves_s > 10.5)).all()


@pytest.mark.parametrize("uplink", UPLINKS, ids=str)
def test_a_battery_is_drained_to_exactly_nothing_and_its_device_then_stops(tmp_path, uplink):
    batteries_j = np.geomspace(2e-4, 3e-3, 10)
    changes = uplink | {
        "devices.battery_j": batteries_j,
        "training.rounds": 50,
        "training.algorithm": "surrogate",
    }
    result = run(tmp_path, changes, hosts=1)
    rows = result.table("devices").assign(joules=lambda rows: rows.compute_j + rows.radio_j)
    np.testing.assert_allclose(rows.groupby("device").joules.sum(), batteries_j, rtol=1e-8)
    left_j = batteries_j[rows.device] - rows.groupby("device").joules.cumsum()
    np.testing.assert_allclose(rows.battery_j, left_j, atol=1e-12)
    assert (rows.status == "empty").tolist() == (rows.battery_j == 0).tolist() and (
        rows.battery_j == 0
    ).sum() == 10
    assert "every battery was empty" in result.notes[0] and result.rounds < 50


def test_batteries_end_a_centralized_run_too(tmp_path):
    result = run(tmp_path, CENTRALIZED | {"devices.battery_j": 5e-5, "allocation.policy": "active"}, hosts=1)
    assert result.energy_j == pytest.approx(10 * 5e-5) and result.blocks_used == 10 * 8  # 7.8 blocks each


@pytest.mark.parametrize("uplink", UPLINKS, ids=str)
def test_only_a_device_that_stays_online_delivers(tmp_path, uplink):
    changes = uplink | {"devices.online_s": 0.03, "devices.offline_s": 0.01, "training.rounds": 20}
    result = run(tmp_path, changes | {"channel.snr_db": 10, "channel.fading": "none"}, hosts=1)
    sent, starts_s = result.table("transmissions"), np.append(0, result.table("rounds").virtual_time_s)
    made = World(result.scenario)
    for row in sent.itertuples():
        (leaves_s,) = made.leaves_s(np.array([row.device]), starts_s[row.round - 1])
        assert leaves_s > starts_s[row.round - 1] and not row.start_s + row.airtime_s > leaves_s + 1e-12
        assert row.status == "delivered" or leaves_s <= starts_s[row.round]
    assert set(sent.status) == {"delivered", "out_of_reach"}


def test_a_table_may_have_headings_in_words_and_an_endless_battery_but_no_spreadsheet_error(tmp_path):
    path = tmp_path / "fleet.csv"
    path.write_text("Power (W),Battery J\n0.2,inf\n0.3,5\n")
    fleet = world(devices={"table": path}).fleet
    assert (fleet.power_w.tolist(), fleet.battery_j.tolist()) == ([0.2, 0.3], [np.inf, 5])
    path.write_text("power_w,battery_j\n0.2,1\n#DIV/0!,5\n")
    with pytest.raises(airloom.BadInput, match="line 3: power_w is #DIV/0!"):
        world(devices={"table": path})
