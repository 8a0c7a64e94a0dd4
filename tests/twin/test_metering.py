"""The meter and the planner are separate code; where nothing is random they must agree."""

import numpy as np
import pytest

import airloom
from airloom_core.datasets.loading import load
from airloom_core.datasets.partition import partition
from airloom_core.world.world import World
from ap_server.control.twin.ledger import COSTS
from tests.twin.helpers import FEW_ROUNDS, PARKED, table, twin

DIGITS_BITS = 32 * 65 * 10


def test_a_parked_static_twin_spends_what_optimize_planned(tmp_path):
    result = twin(tmp_path, PARKED | {"twin.control": "static", "twin.a": 20.0, "twin.deadline_s": 3.0})
    scenario = result.scenario
    gain_bs, gain_uav = World(scenario).at(0).gain
    plan = airloom.optimize(
        {"deadline_s": 3, "a": 20, "payload_bits": 2 * DIGITS_BITS, "gain_bs": gain_bs, "gain_uav": gain_uav}
        | {"samples": [len(rows) for rows in partition(load(scenario), scenario)]}
    )
    assert result.rounds == plan.rounds and set(table(result, "rounds").local_steps) == {plan.local_steps}
    assert (result.energy_j, result.planned_energy_j) == pytest.approx((plan.energy_j,) * 2, rel=1e-6)
    assert result.virtual_time_s == pytest.approx(plan.time_s, rel=1e-6) and result.deadline_met
    spent = table(result, "vehicles").groupby("device").sum(numeric_only=True)
    for cost in COSTS:
        np.testing.assert_allclose(spent[cost], getattr(plan, cost), rtol=1e-6)
    sent = table(result, "transmissions")
    assert 0 < plan.via_uav.sum() < 10
    assert ((sent.route == "uav") == plan.via_uav[sent.device]).all()


@pytest.mark.parametrize(
    "changes",
    [
        {"twin.deadline_s": 10.0},
        {"twin.control": "dynamic", "training.batch_size": 16, "channel.propagation_s": None},
        {"twin.control": "static", "training.algorithm": "fedavg", "compression.method": "quantise"},
        {"twin.control": "static", "allocation.policy": "importance", "allocation.blocks": 50}
        | {"data.sizes": [20, 30, 40, 50, 60, 70, 80, 90, 100, 140]},
        {"twin.control": "dynamic", "twin.method": "max_power", "twin.max_relayed": 1},
        {"twin.control": "static", "twin.deadline_s": 5000.0},
    ],
    ids=["adaptive", "batches", "compressed", "importance", "flat out", "below the hopeless rate"],
)
def test_every_round_of_a_parked_vehicle_costs_what_was_planned(tmp_path, changes):
    result = twin(tmp_path, PARKED | FEW_ROUNDS | changes)
    ledger = table(result, "vehicles")
    assert result.deadline_met and (ledger.status == "delivered").all()
    for cost in COSTS:
        np.testing.assert_allclose(ledger[cost], ledger[f"planned_{cost}"], rtol=1e-6)
    assert (ledger.compute_j + ledger.radio_j).sum() == pytest.approx(result.energy_j)
    assert result.planned_energy_j == pytest.approx(result.energy_j, rel=1e-6)
    assert (ledger.route == "uav").groupby(ledger["round"]).sum().max() <= changes.get("twin.max_relayed", 10)
    if sizes := changes.get("data.sizes"):
        np.testing.assert_allclose(ledger.bandwidth_hz[:10], 1e7 * np.array(sizes) / sum(sizes), atol=2e5)


UNLIKE = {
    "channel.total_bandwidth_hz": 1e6,
    "devices.cpu_hz": {"uniform": [1e9, 3e9]},
    "devices.power_w": {"log_uniform": [0.02, 0.2]},
    "devices.kappa": {"log_uniform": [3e-29, 3e-28]},
    "twin.deadline_s": 3.0,
}


@pytest.mark.parametrize("control", ["static", "dynamic", "adaptive"])
def test_unlike_vehicles_on_a_shared_band_cost_what_was_planned(tmp_path, control):
    result = twin(tmp_path, PARKED | FEW_ROUNDS | UNLIKE | {"twin.control": control, "training.rounds": 6})
    ledger = table(result, "vehicles")
    assert result.deadline_met and (ledger.status == "delivered").all()
    for cost in COSTS:
        np.testing.assert_allclose(ledger[cost], ledger[f"planned_{cost}"], rtol=1e-6)
    bands_hz = ledger.groupby("round").bandwidth_hz
    np.testing.assert_allclose(bands_hz.sum(), 1e6, rtol=1e-6)
    assert (bands_hz.max() > 1.5 * bands_hz.min()).all()


def test_vehicles_spread_over_two_uavs_and_cost_what_was_planned(tmp_path):
    uavs = {"relay.count": 2, "geometry.uav_m": [[-200, 370], [600, -40]], "training.rounds": 3}
    result = twin(tmp_path, PARKED | UNLIKE | uavs)
    ledger = table(result, "vehicles")
    assert len(set(ledger.route) - {"bs"}) == 2 and (ledger.status == "delivered").all()
    for cost in COSTS:
        np.testing.assert_allclose(ledger[cost], ledger[f"planned_{cost}"], rtol=1e-6)


def test_chosen_bands_cost_less_than_equal_ones_and_spare_a_weak_battery(tmp_path):
    changes = PARKED | FEW_ROUNDS | UNLIKE | {"twin.control": "static"}
    chosen, equal = twin(tmp_path, changes), twin(tmp_path, changes | {"allocation.policy": "equal"})
    assert chosen.energy_j < equal.energy_j and (table(equal, "vehicles").bandwidth_hz == 1e5).all()
    spent_j = table(chosen, "vehicles").eval("j = compute_j + radio_j").groupby("device").j.sum()
    batteries_j = np.where(spent_j == spent_j.max(), 0.95 * spent_j, 1e3)
    spared = twin(tmp_path, changes | {"devices.battery_j": batteries_j.tolist()})
    assert (table(spared, "vehicles").status == "delivered").all() and spared.energy_j > chosen.energy_j
    with pytest.raises(airloom.Infeasible, match=f"battery of vehicle {spent_j.argmax()}"):
        twin(tmp_path, changes | {"devices.battery_j": np.where(batteries_j < 1e3, 1e-12, 1e3).tolist()})


def test_jitter_and_resent_packets_come_out_of_the_budget(tmp_path):
    changes = {"twin.control": "dynamic", "channel.jitter_s": 0.05, "channel.packet_error_rate": 0.2}
    result = twin(tmp_path, PARKED | FEW_ROUNDS | changes | {"channel.packet_bits": 50})
    assert result.deadline_met and result.virtual_time_s > 0.9
    assert result.energy_j == pytest.approx(result.planned_energy_j, rel=0.02)


def test_a_controller_of_ones_own_is_obeyed(tmp_path):
    own = {"twin.control": "twin_controllers:ByHand", "twin.settings.cpu_hz": 1e8}
    result = twin(tmp_path, PARKED | own | {"data.partition": "iid", "data.sizes": [100] * 10})
    ledger, gain = table(result, "vehicles"), World(result.scenario).at(0).gain
    rate = 1e6 * np.log2(1 + 0.02 * gain[ledger.device % 2, ledger.device] / 10**-14.4)
    assert result.rounds == 3 and list(ledger.route[:4]) == ["bs", "uav", "bs", "uav"]
    np.testing.assert_allclose(ledger.compute_j, 1e-28 * 4 * 7000 * 100 * 1e16)
    np.testing.assert_allclose(ledger.radio_j, 0.02 * 2 * DIGITS_BITS / rate)
    assert result.planned_energy_j == pytest.approx(result.energy_j)
