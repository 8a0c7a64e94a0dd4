"""UAVs that aggregate, and the backhaul."""

import math

import numpy as np
import pytest

import airloom
from benchmarks.kills import CASES, differences
from tests.baselines.plain_steps import PLAIN, assert_same, shards_of, trained
from tests.faults.helpers import play_and_strike
from tests.running import run

TWO = {"relay.count": 2, "relay.devices": [1, 2, 3, 4, 5, 6, 8], "channel.snr_db": 20}
AGGREGATE = {"relay.mode": "aggregate"}
BITS = 650 * 32


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"compression.method": "top_k", "faults.garbage_devices": [2, 8], "faults.dropout": 0.2},
        {"channel.uplink": "analog", "allocation.blocks": 30},
        {"training.algorithm": "surrogate"},
        {"training.buffer": 4, "devices.cpu_hz": {"log_uniform": [1e8, 2e9]}, "relay.delay_s": 0},
    ],
    ids=str,
)
def test_one_edge_round_is_fedavg_with_one_model_on_each_backhaul(tmp_path, changes):
    forwarded, averaged = (run(tmp_path, PLAIN | TWO | changes | mode) for mode in ({}, AGGREGATE))
    assert_same(averaged, forwarded.model.weights)
    assert averaged.energy_j == pytest.approx(forwarded.energy_j)
    assert averaged.table("transmissions").status.tolist() == forwarded.table("transmissions").status.tolist()
    models = 2 if "training.algorithm" in changes else 1
    assert averaged.table("uavs").backhaul_bits.max() == models * BITS


def test_the_order_of_arrival_does_not_change_a_sum_of_means_and_single_updates(tmp_path):
    one, three = (run(tmp_path, CASES["buffered-swarm"], scenario={}, hosts=hosts) for hosts in (1, 3))
    assert {"bs", "uav"} <= set(one.table("transmissions").route)
    assert differences(one.folder, three.folder) == []


def test_edge_rounds_agree_with_a_plain_hierfavg(tmp_path):
    result = run(tmp_path, PLAIN | TWO | {"relay.edge_rounds": 3, "training.rounds": 7})
    shards, weights = shards_of(result.scenario), np.zeros(650)
    groups, sizes = [[0, 7, 9], [2, 4, 6, 8], [1, 3, 5]], np.array([len(y) for _, y in shards])
    for edge_rounds in (3, 3, 1):
        edges = [weights] * 3
        for _ in range(edge_rounds):
            edges = [
                np.average([trained(edge, shards[k]) for k in group], axis=0, weights=sizes[group])
                for edge, group in zip(edges, groups, strict=True)
            ]
        weights = np.average(edges, axis=0, weights=[sizes[group].sum() for group in groups])
    assert_same(result, weights)
    assert result.table("rounds").status.tolist() == ["edge", "edge", "updated"] * 2 + ["updated"]
    assert result.table("uavs").query("uav == 1").backhaul_payloads.tolist() == [0, 0, 1, 0, 0, 1, 1]


@pytest.mark.parametrize(("mode", "payloads"), [("forward", 10), ("aggregate", 1)])
def test_relayed_devices_share_the_backhauls_airtime(tmp_path, mode, payloads):
    link = {
        "channel.fading": "none",
        "channel.snr_db": 10 * math.log10(15),
        "relay.share": 1,
        "relay.mode": mode,
    }
    places = {
        "geometry.bs_m": [0, 0],
        "geometry.uav_m": [1000, 0],
        "geometry.uav_height_m": 125,
        "geometry.carrier_hz": 2e9,
    }
    result = run(
        tmp_path, link | places | {"relay.backhaul_bandwidth_hz": 1e5, "relay.backhaul_power_w": 0.01}
    )
    loss_db = 28 + 22 * math.log10(math.hypot(1000, 100)) + 20 * math.log10(2)
    backhaul_s = payloads * BITS / (1e5 * math.log2(1 + 0.01 * 10 ** (-loss_db / 10) / 10**-15.4))
    assert result.virtual_time_s == pytest.approx(3 * (320 * 7000 / 2e9 + BITS / 4e6 + backhaul_s + 0.0005))
    np.testing.assert_allclose(
        result.table("uavs")[["backhaul_s", "backhaul_j"]], [[backhaul_s, 0.01 * backhaul_s]] * 3
    )


SWARM = {"relay.count": 2, "relay.flight": "follow", "relay.backhaul": "radio", "training.rounds": 30}
SWARM |= {"devices.cpu_hz": {"log_uniform": [1e7, 3e8]}, "faults.dropout": 0.1, "geometry.bs_m": [0, -3000]}


@pytest.mark.parametrize(
    ("changes", "victim"),
    [
        (SWARM | {"relay.edge_rounds": 4}, "relay-1"),
        (SWARM | AGGREGATE | {"training.buffer": 3, "channel.total_bandwidth_hz": 2e6}, "host-0"),
    ],
    ids=["edge rounds", "buffered"],
)
def test_a_swarm_gives_one_result_on_any_number_of_hosts_and_after_a_kill(tmp_path, changes, victim):
    one, three = (run(tmp_path, changes, scenario={}, hosts=hosts) for hosts in (1, 3))
    assert differences(one.folder, three.folder) == [] and {"uav", "uav1"} <= set(
        one.table("transmissions").route
    )
    folder, error = play_and_strike(tmp_path, changes, victim, one)
    assert error is None and differences(folder, one.folder) == []


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        (AGGREGATE | {"aggregation.rule": "median"}, "median needs each device's update by itself"),
        ({"relay.edge_rounds": 2, "training.algorithm": "scaffold"}, "present global model"),
        ({"relay.edge_rounds": 2, "training.buffer": 2}, "rules that out"),
        ({"relay.waypoints_m": [[0, 0]]}, "for each of the 2 UAVs"),
        ({"geometry.uav_m": [0, 0]}, "has 1 places, but relay.count is 2"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(tmp_path, changes, reason):
    with pytest.raises(airloom.BadInput, match=reason):
        run(tmp_path, {"relay.count": 2} | changes)
