"""Features together: seeded random combinations, and pairs whose right result is known."""

import math

import numpy as np
import pytest

import airloom
from ap_server.checks import check_keys
from tests.combinations.draws import broken_rules, draw
from tests.running import run

BITS = 650 * 32
COMPUTE_S, UPLOAD_S = 320 * 7000 / 2e9, BITS / 4e6
STEADY = {"channel.fading": "none", "channel.snr_db": 10 * math.log10(15)}
HOVER_W = {"relay.hover_power_w": 100}
FAR = {"geometry.bs_m": [0, 0], "geometry.uav_m": [1000, 0], "geometry.uav_height_m": 125}
SLOW_BACKHAUL = FAR | {"relay.backhaul_bandwidth_hz": 1e5, "relay.backhaul_power_w": 0.01}
SLOW_BACKHAUL |= {"geometry.carrier_hz": 2e9}
_LOSS_DB = 28 + 22 * math.log10(math.hypot(1000, 100)) + 20 * math.log10(2)
BACKHAUL_S = BITS / (1e5 * math.log2(1 + 0.01 * 10 ** (-_LOSS_DB / 10) / 10**-15.4))


@pytest.mark.parametrize("seed", range(20))
def test_the_tables_of_a_random_combination_add_up(tmp_path, seed):
    changes = draw(seed)
    assert broken_rules(run(tmp_path, changes, scenario={}, hosts=1)) == [], changes


def test_every_row_of_a_sum_has_the_second_hop_in_its_snr(tmp_path):
    changes = {"channel.uplink": "aircomp", "relay.share": 1, "training.rounds": 1}
    one_hop, two_hops = (
        run(tmp_path, STEADY | changes | more).table("transmissions").snr_db
        for more in ({}, {"relay.backhaul_snr_db": 0})
    )
    assert two_hops.nunique() == 1 and (two_hops < one_hop - 3).all()


def test_a_backhaul_drops_what_a_round_limit_has_cut_off(tmp_path):
    limit_s = COMPUTE_S + UPLOAD_S + 3.5 * BACKHAUL_S
    result = run(tmp_path, STEADY | SLOW_BACKHAUL | {"relay.share": 1, "training.round_limit_s": limit_s})
    uavs = result.table("uavs")
    assert result.table("rounds").delivered.tolist() == uavs.backhaul_payloads.tolist() == [3] * 3
    np.testing.assert_allclose(uavs.backhaul_s, 3.5 * BACKHAUL_S)


def test_a_slow_backhaul_takes_no_time_from_the_base_stations_devices(tmp_path):
    changes = {"relay.share": 0.3, "relay.mode": "aggregate", "training.round_limit_s": BACKHAUL_S}
    assert run(tmp_path, STEADY | SLOW_BACKHAUL | changes).table("rounds").delivered.tolist() == [7] * 3


@pytest.mark.parametrize(
    ("changes", "delivered"),
    [
        ({}, 0),
        ({"relay.mode": "aggregate"}, 0),
        ({"relay.edge_rounds": 2}, 10),
        ({"relay.mode": "aggregate", "training.buffer": 10}, 0),
    ],
    ids=str,
)
def test_what_an_empty_uav_holds_is_lost(tmp_path, changes, delivered):
    empty_s = COMPUTE_S + UPLOAD_S + BACKHAUL_S / 2
    changes |= HOVER_W | {"relay.share": 1, "relay.battery_j": 100 * empty_s, "training.rounds": 1}
    result = run(tmp_path, STEADY | SLOW_BACKHAUL | changes)
    assert result.table("rounds").delivered.tolist() == [delivered] and not result.model.weights.any()
    assert result.table("uavs").backhaul_payloads.tolist() == [0]


@pytest.mark.parametrize("uplink", ["digital", "analog", "aircomp"])
def test_a_device_is_charged_until_its_uav_is_empty(tmp_path, uplink):
    changes = {"relay.share": 1, "relay.battery_j": 100 * COMPUTE_S / 2, "training.rounds": 1}
    changes |= {"channel.uplink": uplink, "channel.total_bandwidth_hz": 1e8}
    result = run(tmp_path, STEADY | HOVER_W | changes)
    assert result.virtual_time_s == pytest.approx(COMPUTE_S / 2)
    np.testing.assert_allclose(result.table("devices").compute_s, COMPUTE_S / 2)


def test_the_stations_are_averaged_when_the_batteries_end_the_run(tmp_path):
    battery_j = 1.5 * (1e-28 * 2e9**3 * COMPUTE_S + 0.1 * UPLOAD_S)
    changes = {"relay.share": 0.5, "relay.edge_rounds": 3, "devices.battery_j": battery_j}
    result = run(tmp_path, STEADY | changes)
    assert result.table("rounds").status.tolist() == ["edge", "updated"] and result.model.weights.any()


@pytest.mark.parametrize("mode", ["forward", "aggregate"])
def test_a_twin_leaves_time_for_the_backhaul(tmp_path, mode):
    twin = {"twin.deadline_s": 8, "twin.control": "dynamic", "twin.a": 3, "training.rounds": 100}
    radio = {"relay.count": 2, "relay.mode": mode, "relay.backhaul_bandwidth_hz": 1e5}
    result = run(tmp_path, twin | radio | {"channel.fading": "none", "mobility.speed_km_per_h": 0})
    sent = result.table("transmissions")
    assert result.deadline_met and set(sent.status) == {"delivered"} and "uav1" in set(sent.route)


def test_a_late_update_has_the_learning_rate_of_the_round_of_its_orders(tmp_path):
    """Both steps use updates that were ordered in the first round."""
    changes = STEADY | {"training.buffer": 5, "training.rounds": 2}
    steady, decaying = (run(tmp_path, changes | more) for more in ({}, {"training.learning_rate_decay": 0.1}))
    assert decaying.model_sha256 == steady.model_sha256


@pytest.mark.parametrize(
    "changes",
    [{"training.buffer": 5}, {"channel.downlink_margin_db": -3, "channel.downlink_snr_db": 20}],
    ids=str,
)
def test_stale_updates_keep_running_variances_above_0(tmp_path, changes):
    """Each device takes a variance from 1 to nearly 0, and two such changes must not add up."""
    pytest.importorskip("torch", reason="needs PyTorch")
    changes |= {"model.kind": "baselines_torch:normalised", "training.local_steps": 20, "training.rounds": 2}
    variances = run(tmp_path, changes, hosts=1).model.weights[-12:]
    assert variances.min() > 0 and variances.max() < 0.5


def _first_takes_all(seen):
    return airloom.Orders(seen.devices[:1], seen.total_bandwidth_hz)


@pytest.mark.parametrize(
    ("decide", "reason"),
    [(_first_takes_all, "at most 1e\\+06 Hz"), (lambda seen: airloom.Orders(keep=1), "keep has no use")],
    ids=["band", "keep"],
)
def test_orders_that_buffered_rounds_cannot_follow_are_refused(tmp_path, decide, reason):
    with (
        pytest.raises(airloom.RunFailed, match=reason),
        airloom.Episode({}, {"training.buffer": 2}, out=tmp_path / "run", report=False) as episode,
    ):
        episode.step(decide(episode.observation))


@pytest.mark.parametrize(
    "changes",
    [{"training.buffer": 2}, {"channel.downlink": "analog"}, {"relay.share": 1, "relay.edge_rounds": 2}],
)
def test_external_devices_need_the_present_model(changes):
    with pytest.raises(
        airloom.BadInput, match="an external device needs every device to work from the present"
    ):
        check_keys(airloom.load_scenario({}, changes | {"devices.external": 1}))


NOISY_HOP = {"channel.uplink": "analog", "relay.share": 1, "relay.backhaul_snr_db": 10}


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        (NOISY_HOP | {"relay.mode": "aggregate"}, "amplifies and forwards"),
        (NOISY_HOP | {"relay.backhaul": "radio"}, "amplifies and forwards"),
        ({"channel.access": "blocks", "control.policy": "fedcs"}, "has a fixed one"),
        ({"training.buffer": 2, "control.policy": "oort"}, "rounds that wait"),
        ({"training.buffer": 2, "control.policy": "equal_finish"}, "rounds that wait"),
        ({"training.buffer": 2, "scheduling.policy": "best_channel"}, "whose fade it has ranked"),
        (
            {"training.buffer": 2, "channel.uplink": "slow_link:Slow", "channel.total_bandwidth_hz": 1e6},
            "would not be used",
        ),
    ],
    ids=str,
)
def test_what_would_give_untrue_tables_is_refused(tmp_path, changes, reason):
    with pytest.raises(airloom.BadInput, match=reason):
        run(tmp_path, changes)
