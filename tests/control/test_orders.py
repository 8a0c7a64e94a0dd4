"""A policy's orders are obeyed and metered, by closed forms."""

import math

import numpy as np
import pytest

import airloom
from tests.running import run

BITS, NOISE_W_PER_HZ = 650 * 32, 10**-20.4
PLACES_M = np.array([[100.0, 0], [0, 200], [-300, 0], [0, -400]])
CYCLES, KAPPA = np.array([1e4, 2e4, 3e4, 4e4]), np.array([1e-28, 2e-28, 3e-28, 4e-28])
CELL = {
    "devices.count": 4,
    "devices.cycles_per_sample": CYCLES,
    "devices.kappa": KAPPA,
    "mobility.positions_m": PLACES_M,
    "geometry.bs_m": [0, 0],
    "geometry.bs_path_loss": "macro",
    "channel.fading": "none",
    "channel.total_bandwidth_hz": 1e6,
    "channel.propagation_s": 0,
    "training.rounds": 2,
}
GAIN = 10 ** (-(128.1 + 37.6 * np.log10(np.hypot(*PLACES_M.T) / 1000)) / 10)
ORDERS = {
    "devices": [3, 0, 2],
    "power_w": [0.1, 0.02, 0.05],
    "cpu_hz": [1e9, 2e8, 5e8],
    "local_steps": [3, 7, 5],
}
DEVICES, POWER_W, CPU_HZ, STEPS = map(np.array, ORDERS.values())
COMPUTE_S = STEPS * 32 * CYCLES[DEVICES] / CPU_HZ


def ordered(tmp_path, changes, **orders):
    return run(
        tmp_path, changes | {"control.policy": "controllers:fixed", "control.settings": orders}, hosts=1
    )


def airtime_s(band_hz, power_w=POWER_W):
    return BITS / (band_hz * np.log2(1 + power_w * GAIN[DEVICES] / (NOISE_W_PER_HZ * band_hz)))


def assert_metered(result, radio_s, round_s):
    rows = result.table("devices").query("round == 2").set_index("device").loc[DEVICES]
    compute_j = KAPPA[DEVICES] * COMPUTE_S * CPU_HZ**3
    expected = {
        "compute_s": COMPUTE_S,
        "compute_j": compute_j,
        "radio_s": radio_s,
        "radio_j": POWER_W * radio_s,
    }
    for column, values in expected.items():
        np.testing.assert_allclose(rows[column], values, rtol=1e-9)
    assert result.virtual_time_s == pytest.approx(2 * round_s, rel=1e-9)
    assert result.energy_j == pytest.approx(2 * (compute_j + POWER_W * radio_s).sum(), rel=1e-9)


def test_side_by_side_each_device_has_the_noise_of_its_own_band(tmp_path):
    band_hz = np.array([5e5, 1e5, 3e5])
    result = ordered(tmp_path, CELL, **ORDERS, bandwidth_hz=band_hz.tolist())
    assert_metered(result, airtime_s(band_hz), (COMPUTE_S + airtime_s(band_hz)).max())
    assert result.table("transmissions").bandwidth_hz[:3].tolist() == [1e5, 3e5, 5e5]


def test_in_turn_each_device_has_the_whole_band_once_it_is_ready(tmp_path):
    free_s = 0
    for ready_s, upload_s in sorted(zip(COMPUTE_S, airtime_s(1e6), strict=True)):
        free_s = max(free_s, ready_s) + upload_s
    assert_metered(ordered(tmp_path, CELL | {"channel.access": "tdma"}, **ORDERS), airtime_s(1e6), free_s)


def test_uploads_in_turn_never_overlap_on_a_changing_channel(tmp_path):
    sent = run(tmp_path, {"channel.access": "tdma", "channel.doppler_hz": 50}).table("transmissions")
    sent = sent.sort_values("start_s")
    assert (np.diff(sent.start_s) >= sent.airtime_s[:-1] * (1 - 1e-9)).all() and set(sent.bandwidth_hz) == {
        1e7
    }


def test_analog_slots_follow_the_slowest_device_on_each_ones_band(tmp_path):
    band_hz = np.array([1e6, 2e5, 5e5])
    result = ordered(tmp_path, CELL | {"channel.uplink": "analog"}, **ORDERS, bandwidth_hz=band_hz.tolist())
    assert_metered(result, 650 / band_hz, COMPUTE_S.max() + (650 / band_hz).sum())
    snr_db = result.table("transmissions").set_index("device").snr_db[:3].loc[DEVICES]
    np.testing.assert_allclose(10 ** (snr_db / 10), 2 * POWER_W * GAIN[DEVICES] / (NOISE_W_PER_HZ * band_hz))


def test_over_the_air_the_ordered_power_is_the_most(tmp_path):
    sent = ordered(tmp_path, CELL | {"channel.uplink": "aircomp"}, **ORDERS).table("transmissions")
    assert (sent.set_index("device").power_w[:3].loc[DEVICES] / POWER_W).max() == pytest.approx(1)


def test_the_first_arrivals_can_close_the_round(tmp_path):
    result = ordered(tmp_path, CELL, **ORDERS, keep=2)
    arrivals_s = COMPUTE_S + airtime_s(1e6 / 3)
    rows = result.table("devices").query("round == 1").set_index("device").loc[DEVICES]
    assert (rows.status == "cut_off").tolist() == (arrivals_s == arrivals_s.max()).tolist()
    assert result.virtual_time_s == pytest.approx(2 * np.median(arrivals_s))
    assert (rows.compute_s + rows.radio_s).max() == pytest.approx(np.median(arrivals_s))


@pytest.mark.parametrize("uplink", ["digital", "analog", "aircomp", "ideal"])
def test_empty_orders_leave_the_run_as_it_was(tmp_path, uplink):
    changes = {"channel.uplink": uplink, "scheduling.per_round": 4}
    plain, with_policy = run(tmp_path, changes, hosts=1), ordered(tmp_path, changes)
    assert (plain.model_sha256, plain.energy_j) == (with_policy.model_sha256, with_policy.energy_j)


def test_a_twin_plans_what_the_policy_leaves_out(tmp_path):
    changes = {"twin.deadline_s": 5, "twin.target_accuracy": 0.99, "training.rounds": 2}
    rows = ordered(tmp_path, changes, devices=[2, 5], power_w=0.01).table("devices")
    assert set(rows.device) == {2, 5} and set(rows.power_w) == {0.01} and rows.cpu_hz.max() < 2e9


def test_a_policy_sees_the_last_round_and_logs_columns(tmp_path):
    result = run(tmp_path, {"control.policy": "controllers:tells_what_it_saw"}, hosts=1)
    rounds = result.table("rounds")
    np.testing.assert_allclose(rounds.seen_accuracy[1:], rounds.accuracy[:-1])
    np.testing.assert_allclose(rounds.seen_s[1:].cumsum(), rounds.virtual_time_s[:-1])
    np.testing.assert_allclose(rounds.seen_j[1:].cumsum(), rounds.energy_j[:-1])
    assert rounds.seen_loss[1] == pytest.approx(math.log(10)) == rounds.seen_rms[1]  # the first weights are 0
    assert rounds.seen_loss[2] < rounds.seen_rms[2] and rounds.unheard[1] == 9


@pytest.mark.parametrize("uplink", ["digital", "analog", "aircomp"])
def test_with_doppler_the_snr_shown_is_the_one_met(tmp_path, uplink):
    changes = {"channel.uplink": uplink, "channel.doppler_hz": 100, "channel.total_bandwidth_hz": 1e8}
    changes |= {"scheduling.per_round": 1, "control.policy": "controllers:tells_what_it_saw"}
    result = run(tmp_path, changes | ({"channel.truncation_db": -99} if uplink == "aircomp" else {}), hosts=1)
    gain_db = 0 if uplink == "digital" else 10 * math.log10(2)
    np.testing.assert_allclose(result.table("transmissions").snr_db, result.table("rounds").snr_db + gain_db)


@pytest.mark.parametrize(
    ("orders", "message"),
    [
        ({"devices": [1, 2], "power_w": [0.1, 0.2]}, r"device 2 has power_w = 0.2.* at most 0.1"),
        ({"cpu_hz": 3e9}, r"device 0 has cpu_hz = 3e\+09.* at most 2e\+09"),
        ({"devices": [1, 2], "bandwidth_hz": 6e5}, r"adds up to 1.2e\+06, and from device 2 on .* 1e\+06"),
        ({"devices": [3], "station": 1}, "device 3 has station = 1.*relay.count"),
        ({"devices": [3], "local_steps": 0}, "device 3 has local_steps = 0"),
        ({"devices": [3], "local_steps": 1.5}, "whole numbers"),
        ({"devices": [4]}, "device 4 is not available"),
        ({"devices": [1, 1]}, "device 1 is named more than once"),
        ({"devices": [0, 1], "power_w": [0.1] * 4}, "one for each of the 2 devices"),
    ],
)
def test_orders_past_a_limit_fail_the_run_and_name_it(tmp_path, orders, message):
    with pytest.raises(airloom.RunFailed, match=message):
        ordered(tmp_path, CELL, **orders)


def test_a_users_component_is_checked_by_what_it_declares(tmp_path):
    with pytest.raises(airloom.BadInput, match=r"control\.policy: .* needs an uplink with time slots"):
        run(tmp_path, {"control.policy": "controllers:needs_copies"})


def test_global_generators_follow_the_seed(tmp_path):
    one, again, other = (
        run(tmp_path, {"control.policy": "controllers:global_draws", "seed": seed})
        .table("devices")
        .device.tolist()
        for seed in (0, 0, 1)
    )
    assert one == again != other and one[:3] != one[3:6]


def test_a_run_stops_at_an_accuracy_or_a_time(tmp_path):
    accuracy = (
        run(tmp_path, {"training.rounds": 30, "training.stop_at_accuracy": 0.88}).table("rounds").accuracy
    )
    assert accuracy.iloc[-1] >= 0.88 > accuracy[:-1].max()
    time_s = (
        run(tmp_path, {"training.rounds": 30, "training.stop_at_time_s": 0.05}).table("rounds").virtual_time_s
    )
    assert time_s.iloc[-1] >= 0.05 > time_s[:-1].max()
