"""Random combinations of features, and what must hold in the tables of any run."""

import numpy as np

import airloom
from airloom_core.effect import idle_keys
from ap_server.checks import check_keys

BASE = {
    "training.rounds": 5,
    "training.local_steps": 2,
    "devices.cycles_per_sample": 1e5,
    "devices.cpu_hz": {"log_uniform": [5e8, 2e9]},
}
"""A device computes for 3 to 13 ms."""
RADIO = {"relay.backhaul": "radio"}
AGGREGATE = {"relay.mode": "aggregate"}
TWIN = {"twin.deadline_s": 1.0, "twin.target_accuracy": 0.95}


def _each(key, *values):
    return [{key: value} for value in values]


FEATURES = [
    (1.0, _each("devices.count", 1, 4, 6, 6, 9)),
    (0.8, [*_each("relay.count", 1, 2, 3), {"relay.count": 2, "relay.share": 0.7}]),
    (0.6, [*_each("training.buffer", 1, 3, 12), {"training.algorithm": "fedasync"}, TWIN]),
    (0.5, [AGGREGATE, AGGREGATE | {"relay.edge_rounds": 2}, AGGREGATE | {"relay.edge_rounds": 3}]),
    (0.4, [RADIO, RADIO | {"relay.backhaul_bandwidth_hz": 1e5}]),
    (0.4, [*_each("relay.flight", "follow", "planned"), {"relay.mast": True}]),
    (0.3, _each("relay.battery_j", 1.0, 4.0, 9.0)),
    (0.3, _each("devices.battery_j", 1e-4, 3e-3, {"log_uniform": [1e-4, 2e-2]})),
    (0.3, _each("training.algorithm", "scaffold", "fedadam", "fedprox", "surrogate")),
    (
        0.3,
        [*_each("channel.uplink", "analog", "aircomp", "ideal"), *_each("channel.access", "tdma", "blocks")],
    ),
    (0.3, _each("channel.total_bandwidth_hz", 1e6)),
    (0.3, _each("channel.downlink", "digital", "analog")),
    (0.3, _each("training.round_limit_s", 0.002, 0.012, 0.03)),
    (0.3, _each("faults.dropout", 0.3, 0.3, 1.0)),
    (0.2, _each("faults.uav_outage", 0.4)),
    (0.1, _each("faults.garbage_devices", [0])),
    (0.2, [{"devices.online_s": 0.03, "devices.offline_s": 0.02}]),
    (
        0.3,
        _each(
            "scheduling.policy", "random", "round_robin", "best_channel", "proportional_fair", "update_aware"
        ),
    ),
    (0.3, _each("control.policy", "fedcs", "oort", "equal_finish", "fedl", "matching")),
    (0.2, _each("compression.method", "quantise", "top_k")),
    (0.1, [{"privacy.clip": 1.0, "privacy.noise_multiplier": 0.01}]),
    (0.1, _each("training.stop_at_time_s", 0.03)),
    (0.1, _each("evaluation.per_device", True)),
    (0.1, _each("channel.packet_error_rate", 0.3)),
]
"""The chance of each feature, and its variants."""


def draw(seed):
    """Changes to the default scenario. A feature that does not go with the earlier ones is left out."""
    rng, changes = np.random.default_rng(seed), BASE | {"seed": seed}
    for chance, variants in FEATURES:
        more = changes | variants[rng.integers(len(variants))]
        if rng.random() < chance and _is_accepted(more):
            changes = more
    return changes


def _is_accepted(changes):
    try:
        scenario = airloom.load_scenario({}, changes)
        check_keys(scenario)
    except airloom.BadInput:
        return False
    return not idle_keys(scenario, list(changes))


def broken_rules(result):
    scenario = result.scenario
    rounds, devices, sent = (result.table(name) for name in ("rounds", "devices", "transmissions"))
    rules = _energy(scenario, rounds, devices, sent) | _time(scenario, rounds, devices, sent)
    if scenario.uses_relay:
        rules |= _uavs(scenario, rounds, result.table("uavs"), sent)
    return [rule for rule, kept in rules.items() if not np.all(kept)]


def _close(a, b):
    return np.isclose(np.asarray(a, float), np.asarray(b, float), rtol=1e-7, atol=1e-12)


def _at_most(a, b):
    return ~(np.asarray(a, float) > np.asarray(b, float) * (1 + 1e-7) + 1e-12)


def _by_round(rounds, table, values):
    return np.bincount(table["round"].astype(int), np.asarray(values, float), len(rounds) + 1)[1:]


def _energy(scenario, rounds, devices, sent):
    each = devices.assign(spent_j=(devices.compute_j + devices.radio_j).astype(float)).groupby(
        ["device", "round"]
    )
    spent_j = each.spent_j.sum().groupby("device").cumsum()
    full_j = (spent_j + each.battery_j.last()).dropna().groupby("device")
    ordered = devices.dropna(subset="cpu_hz")
    return {
        "computing adds up": _close(
            _by_round(rounds, devices, devices.compute_j).cumsum(), rounds.compute_energy_j
        ),
        "devices' radios add up": _close(
            _by_round(rounds, devices, devices.radio_j).cumsum(), rounds.radio_energy_j
        ),
        "uploads add up": _close(_by_round(rounds, sent, sent.energy_j).cumsum(), rounds.radio_energy_j),
        "a cycle costs κf²": _close(ordered.compute_j, 1e-28 * ordered.cpu_hz**3 * ordered.compute_s),
        "nothing is negative": (sent[["airtime_s", "delay_s", "energy_j"]] >= 0).all(axis=None),
        "batteries add up": _close(full_j.min(), full_j.max()),
        "deliveries are counted": _close(
            _by_round(rounds, devices, devices.status == "delivered"), rounds.delivered
        )
        | (rounds.status == "stopped"),
    }


def _time(scenario, rounds, devices, sent):
    ends_s, limit_s = np.append(0, rounds.virtual_time_s), scenario.training.round_limit_s or np.inf
    sent = sent[sent.start_s.notna()]
    end_s, over_s = ends_s[sent["round"].astype(int)], sent.start_s + sent.airtime_s
    computed_s = devices.start_s + devices.compute_s
    rules = {
        "time passes": np.diff(ends_s) >= 0,
        "sending ends in its round": _at_most(over_s, end_s) | (sent.airtime_s == 0),
        "deliveries arrive in their round": _at_most(over_s + sent.delay_s, end_s)
        | (sent.status != "delivered"),
        "computing ends in its round": _at_most(computed_s, ends_s[devices["round"].astype(int)])
        | (devices.compute_s == 0),
    }
    if (band_hz := scenario.channel.total_bandwidth_hz) and scenario.channel.uplink == "digital":
        rules["the band suffices"] = _at_most(
            (sent.bandwidth_hz * sent.airtime_s).sum(), band_hz * ends_s[-1]
        )
    if scenario.buffer:
        jobs = devices.assign(over_s=computed_s + devices.radio_s).sort_values(["device", "start_s"])
        rules["a device has one job"] = _at_most(jobs.groupby("device").over_s.shift(), jobs.start_s) | (
            jobs.compute_s == 0
        )
        rules["the buffer is kept"] = rounds.delivered <= scenario.buffer
    else:
        rules["the limit is kept"] = _at_most(np.diff(ends_s), limit_s) | (scenario.relay.edge_rounds > 1)
        rules["the broadcast ends in its round"] = _at_most(rounds.downlink_s, np.diff(ends_s))
        rules["sending begins in its round"] = _at_most(ends_s[sent["round"].astype(int) - 1], sent.start_s)
    return rules


def _uavs(scenario, rounds, uavs, sent):
    ends_s, each = np.append(0, rounds.virtual_time_s), uavs.groupby("uav")
    lasts_s = np.diff(ends_s)[uavs["round"] - 1]
    flies = (uavs.battery_j != 0) & (not scenario.relay.mast)
    was_empty = each.battery_j.shift() == 0
    return {
        "the speed limit is kept": _at_most(np.hypot(each.x_m.diff(), each.y_m.diff()), 20 * lasts_s + 1e-9),
        "propulsion is metered": _at_most(168.4 * lasts_s * flies, uavs.energy_j)
        & _at_most(uavs.energy_j, 178.4 * lasts_s),
        "propulsion adds up": _close(
            _by_round(rounds, uavs, uavs.energy_j).cumsum(), rounds.propulsion_energy_j
        ),
        "a backhaul has no more time than the run": _at_most(each.backhaul_s.sum(), ends_s[-1]),
        "an empty UAV sends nothing": uavs.backhaul_payloads[was_empty] == 0,
    }
