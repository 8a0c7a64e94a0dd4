"""Resource blocks, the matching, the SNR gap and uploads in turn, against closed forms."""

import numpy as np
import pytest
from scipy import stats

import airloom
from airloom_core.channel.digital import outage
from ap_server.control.matching import least_weight_matching, pair_weights
from tests.control.test_orders import BITS, CELL, GAIN, NOISE_W_PER_HZ, ordered
from tests.faults.helpers import play_and_strike, resume
from tests.running import run

BAND_HZ, MIN_SINR = 5e5, 1.08
LEVELS_W = np.array([2e-14, 3e-13])
BLOCKS = CELL | {"channel.access": "blocks", "channel.interference_w": LEVELS_W}
FLOOR_W = LEVELS_W + NOISE_W_PER_HZ * BAND_HZ
CROWD = {
    "devices.count": 100,
    "channel.access": "blocks",
    "channel.snr_db": 10,
    "training.rounds": 40,
    "training.local_steps": 1,
    "training.eval_every": 0,
}


def sent(result):
    table = result.table("transmissions")
    return table.assign(sinr=10 ** (table.snr_db / 10))


def assert_share(events, chance):
    assert stats.binomtest(int(events.sum()), len(events), chance).pvalue > 1e-3


def test_the_matching_meets_its_check_value():
    power_w, gain = 0.01, np.arange(50.0, 451, 50)[:, None] ** -2
    samples = np.array([100, 200, 300, 400, 500, 400, 300, 200, 100])
    interference_w, size = np.arange(1, 12, 2) * 1e-8, 39_760 * 16 / 2**20
    uplink_s = size / np.log2(1 + power_w * gain / interference_w)
    downlink_s = size / (20 * np.log2(1 + gain / 1.8e-7))
    feasible = (uplink_s + downlink_s < 0.5) & (4e-8 * size + power_w * uplink_s < 0.003)
    weights = pair_weights(samples, outage(power_w * gain / (interference_w + 1e-14), 1.08, 1), feasible)
    devices, blocks = least_weight_matching(weights)
    assert feasible.sum() == 30
    assert (devices.tolist(), (blocks + 1).tolist()) == ([1, 2, 3, 4, 5, 6], [6, 5, 4, 3, 2, 1])
    assert weights[devices, blocks].sum() == pytest.approx(-1632.7091, abs=1e-4)


def test_sinr_and_airtime_count_other_cells_and_the_devices_that_share_the_block(tmp_path):
    power_w, block = np.array([0.1, 0.05, 0.1]), [1, 1, 0]
    rows = sent(ordered(tmp_path, BLOCKS, devices=[0, 1, 3], power_w=power_w.tolist(), block=block))[:3]
    received_w = power_w * GAIN[[0, 1, 3]]
    sinr = received_w / (FLOOR_W[block] + [received_w[1], received_w[0], 0])
    airtime_s = BITS / (BAND_HZ * np.log2(1 + sinr))
    np.testing.assert_allclose(rows.sinr, sinr, rtol=1e-9)
    np.testing.assert_allclose(rows.energy_j, power_w * airtime_s, rtol=1e-9)
    assert rows.status.tolist() == ["delivered", "lost", "delivered"]
    assert rows.block.tolist() == block and rows.start_s[0] == rows.start_s[1]


def test_a_device_interferes_by_its_gain_to_the_others_station(tmp_path):
    changes = BLOCKS | {"relay.count": 1, "geometry.uav_m": [0, 200]}
    rows = sent(ordered(tmp_path, changes, devices=[0, 1], block=0, station=[0, 1]))
    assert rows.route[:2].tolist() == ["bs", "uav"]
    assert rows.sinr[0] == pytest.approx(0.1 * GAIN[0] / (FLOOR_W[0] + 0.1 * GAIN[1]))


@pytest.mark.parametrize(
    ("changes", "chance"),
    [
        ({"channel.interference_w": 3e6 * NOISE_W_PER_HZ}, 1 - np.exp(-MIN_SINR * 4 / 10)),
        ({"allocation.blocks": 50}, 1 - np.exp(-MIN_SINR / 10) / (1 + MIN_SINR)),
        (
            {"channel.fading": "rician", "channel.rician_k_db": 0, "channel.min_sinr_db": 7},
            stats.rice.cdf(np.sqrt(10**0.7 / 10), np.sqrt(2), scale=0.5),
        ),
        (  # P(Γ(2) < m·(Exp + 1/ρ)), as one antenna's worth of the sharer's power passes the combiner
            {"allocation.blocks": 50, "channel.antennas": 2},
            stats.expon.expect(lambda sharer: stats.gamma.cdf(MIN_SINR * (sharer + 0.1), 2)),
        ),
    ],
    ids=["other cells", "two on a block", "rician", "two antennas"],
)
def test_uploads_are_lost_as_often_as_the_closed_form_says(tmp_path, changes, chance):
    result = run(tmp_path, CROWD | changes, hosts=1)
    rows = sent(result)
    assert_share(rows.status == "lost", chance)
    assert ((rows.status == "lost") == (rows.snr_db < result.scenario.channel.min_sinr_db)).all()
    assert result.table("rounds").delivered.sum() == (rows.status == "delivered").sum()


def test_a_controller_is_told_the_chance_of_loss_under_rician_fading():
    chance = stats.rice.cdf(np.sqrt(0.5), np.sqrt(2 * 3), scale=np.sqrt(1 / 8))
    assert outage(np.array([2.0, 0.0]), 1.0, 1 / 4) == pytest.approx([chance, 1])


def test_each_resending_costs_airtime_and_meets_a_new_fade(tmp_path):
    rows = sent(run(tmp_path, CROWD | {"channel.snr_db": 0, "channel.max_resends": 2}, hosts=1))
    once = 1 - np.exp(-MIN_SINR)
    assert_share(rows.retransmissions > 0, once)
    assert_share(rows.status == "lost", once**3)
    np.testing.assert_allclose(rows.airtime_s, (1 + rows.retransmissions) * BITS / 1e6)


@pytest.mark.parametrize("access", ["fdma", "tdma", "blocks"])
@pytest.mark.parametrize("cap", [None, 2.5])
def test_the_gap_and_the_cap_set_the_rate_and_the_observation_knows(tmp_path, access, cap):
    changes = CELL | {"channel.access": access, "channel.snr_gap_db": 9, "channel.max_bits_per_s_per_hz": cap}
    band_hz = 1e6 if access == "tdma" else 2.5e5
    with airloom.Episode({}, changes, out=tmp_path / "run", hosts=1, report=False) as episode:
        foreseen_s = episode.observation.upload_s(band_hz)
        while not episode.done:
            episode.step(airloom.Orders())
    efficiency = np.minimum(np.log2(1 + 0.1 * GAIN / (NOISE_W_PER_HZ * band_hz) / 10**0.9), cap or np.inf)
    np.testing.assert_allclose(sent(episode.result).airtime_s[:4], BITS / (band_hz * efficiency))
    np.testing.assert_allclose(foreseen_s, BITS / (band_hz * efficiency))


def test_a_twin_plans_for_the_gap(tmp_path):
    twin = {
        "twin.deadline_s": 200,
        "twin.control": "dynamic",
        "mobility.kind": "disc",
        "channel.fading": "none",
    }
    vehicles = run(tmp_path, twin | {"channel.snr_gap_db": 6}, hosts=1).table("vehicles")
    np.testing.assert_allclose(vehicles.radio_s, vehicles.planned_radio_s, rtol=1e-6)


def test_the_matching_keeps_its_limits_by_lowering_power_and_beats_every_other_choice(tmp_path):
    limits = {"control.policy": "matching", "control.max_energy_j": 5e-3, "control.max_delay_s": 0.1}
    faded = BLOCKS | {"channel.fading": "rayleigh", "devices.power_w": 2, "training.local_steps": 1}
    result = run(tmp_path, faded | limits | {"data.sizes": [10, 50, 300, 400]}, hosts=1)
    used = result.table("devices").query("round == 1 and radio_s > 0")
    np.testing.assert_allclose(used.compute_j + used.radio_j, 5e-3, rtol=1e-6)
    rows = sent(result)[:2]
    assert (rows.power_w < 2).all() and result.table("rounds").virtual_time_s[0] <= 0.1
    arrive = np.exp(-MIN_SINR * FLOOR_W[rows.block] / (rows.power_w * GAIN[rows.device]))
    expected = np.array([10, 50, 300, 400])[rows.device] @ arrive
    assert result.table("rounds").expected_samples[0] == pytest.approx(expected)
    assert (rows.device.tolist(), rows.block.tolist()) == ([2, 3], [1, 0])


def test_blocks_combine_with_relays_faults_batteries_and_resuming(tmp_path):
    changes = {
        "channel.interference_w": {"log_uniform": [1e-14, 1e-12]},
        "channel.max_resends": 1,
        "allocation.blocks": 4,
        "control.policy": "random_blocks",
        "relay.share": 0.5,
        "faults.dropout": 0.2,
        "devices.battery_j": 3e-3,
        "devices.online_s": 0.05,
        "devices.offline_s": 0.02,
        "training.round_limit_s": 0.02,
        "training.rounds": 12,
    }
    whole = run(tmp_path, changes, hosts=2)
    assert {"delivered", "dropout", "cut_off"} <= set(sent(whole).status)
    devices = whole.table("devices")
    assert (devices.compute_j + devices.radio_j).groupby(devices.device).sum().max() <= 3e-3 * (1 + 1e-9)
    folder, error = play_and_strike(tmp_path, changes | {"devices.cycles_per_sample": 7000}, "ap", whole)
    assert error and resume(folder).model_sha256 == whole.model_sha256


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"control.policy": "matching"}, "needs resource blocks"),
        ({"channel.interference_w": [0, 0], "allocation.blocks": 3}, "has 2 values"),
        ({"channel.access": "blocks", "twin.deadline_s": 60}, "a twin needs digital uploads on a band each"),
        ({"channel.max_bits_per_s_per_hz": 6, "twin.deadline_s": 60}, "a twin's plans"),
        ({"channel.interference_w": {"log_uniform": [0, 1]}}, "above 0"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(tmp_path, changes, reason):
    with pytest.raises(airloom.BadInput, match=reason):
        run(tmp_path, changes)


@pytest.mark.parametrize(
    ("orders", "reason"), [({"block": 2}, "device 0 has block = 2"), ({"bandwidth_hz": 1e3}, "fixed band")]
)
def test_orders_past_the_blocks_fail_the_run(tmp_path, orders, reason):
    with pytest.raises(airloom.RunFailed, match=reason):
        ordered(tmp_path, BLOCKS, devices=[0], **orders)


def test_moving_vehicles_in_turn_take_as_long_as_if_planned_one_at_a_time(tmp_path):
    changes = {"devices.count": 30, "channel.access": "tdma", "channel.total_bandwidth_hz": 1e5}
    changes |= {"training.round_limit_s": 0.5, "training.rounds": 2}
    together = sent(run(tmp_path, changes, hosts=1))
    singly = sent(run(tmp_path, changes | {"channel.uplink": "one_at_a_time:OneAtATime"}, hosts=1))
    assert set(together.status) == {"delivered", "cut_off"} and together.status.equals(singly.status)
    np.testing.assert_allclose(together.airtime_s, singly.airtime_s, rtol=1e-4, atol=1e-6)
