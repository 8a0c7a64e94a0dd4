"""The four baselines against published values, brute force and general optimisers, and in real runs."""

import itertools
import json
import math
from dataclasses import replace
from functools import cache
from inspect import signature
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from scipy.optimize import brentq, minimize_scalar

import airloom
from airloom_core.scenario.control import BASELINES, Control
from ap_server.control.baselines import equal_finish, fedcs, fedl, oort
from benchmarks.kills import differences
from tests import needs
from tests.faults.helpers import play_and_strike
from tests.running import run

CODE = {"fedcs": fedcs.fedcs, "oort": oort.Oort, "equal_finish": equal_finish.equal_finish, "fedl": fedl.fedl}
STEADY = {
    "channel.fading": "none",
    "channel.propagation_s": 0,
    "training.rounds": 2,
    "devices.battery_j": None,
}


@cache
def real_observation():
    with TemporaryDirectory() as folder, airloom.Episode({}, out=folder, hosts=1, report=False) as episode:
        return episode.observation


def observation(seed=0, size=12, **changes):
    rng, ones = np.random.default_rng(seed), np.ones(size, np.int64)
    samples = rng.integers(20, 300, size)
    values = {
        "round": 1,
        "time_s": 0.0,
        "devices": np.arange(size),
        "count": 4,
        "total_bandwidth_hz": 1e6,
        "divides_band": True,
        "noise_w_per_hz": 4e-21,
        "payload_bits": 100_000,
        "samples": samples,
        "gain": 10 ** rng.uniform(-14, -10, (1, size)),
        "station": 0 * ones,
        "max_power_w": rng.uniform(0.05, 0.2, size),
        "max_cpu_hz": rng.uniform(5e8, 2e9, size),
        "cycles_per_sample": rng.uniform(1e4, 5e4, size),
        "kappa": 1e-28 * ones,
        "battery_j": math.inf * ones,
        "local_steps": 10 * ones,
        "samples_per_round": 10 * samples,
        "samples_per_step": samples,
        "seed": seed,
        "_look_up": {"downlink_s": lambda _: np.zeros(size)},
    }
    return replace(real_observation(), **values | changes)


def outcome(seen, devices, loss_rms, duration_s):
    heard = np.isin(np.arange(len(seen.samples)), devices)
    values = {
        "round": seen.round,
        "start_s": 0.0,
        "duration_s": duration_s[heard].max(),
        "devices": devices,
        "delivered": heard,
        "arrival_s": np.where(heard, duration_s, np.nan),
        "loss_rms": np.where(heard, loss_rms, np.nan),
    }
    return airloom.Outcome(**dict.fromkeys(signature(airloom.Outcome).parameters) | values)


def test_fedcs_follows_a_worked_example():
    broadcast_s, compute_s, upload_s = np.array([[1, 1, 4, 1], [2, 6, 0, 1], [1, 1, 1, 3.0]])
    # With the broadcast, the uploads of devices 0, 3, 1 and 2 end at 4, 7, 8 and 12 s.
    for limit_s, kept in {4: [], 4.1: [0], 8: [0, 3], 12: [0, 3, 1], 12.1: [0, 3, 1, 2]}.items():
        assert fedcs.in_turn(broadcast_s, compute_s, upload_s, limit_s).tolist() == kept


@pytest.mark.parametrize("seed", range(5))
def test_fedcs_side_by_side_picks_as_many_as_any_choice_could(seed):
    seen = observation(seed, 8)
    ends_s = {size: seen.compute_s() + seen.upload_s(1e6 / size) for size in range(1, 9)}
    choices = (list(some) for size in ends_s for some in itertools.combinations(range(8), size))
    most = max(len(some) for some in choices if ends_s[len(some)][some].max() < 0.12)
    picked = fedcs.fedcs(seen, limit_s=0.12).devices
    assert len(picked) == most and ends_s[most][picked].max() < 0.12


def test_the_least_band_meets_its_check_value_and_shannons_rate():
    times_s = np.array([0.5, 0.0694, 1e4, 0.069, -1])
    bands_hz = equal_finish.least_band_hz(1e6, times_s, np.full(5, 1e7))
    assert bands_hz[0] == pytest.approx(436_826.2, abs=0.05)
    assert (times_s * bands_hz)[:3] * np.log2(1 + 1e7 / bands_hz[:3]) == pytest.approx(1e6, rel=1e-9)
    assert np.isinf(bands_hz[3:]).all()
    near_the_edge_s = math.log(2) * (1 + np.geomspace(1e-12, 1, 10_000))
    assert (equal_finish.least_band_hz(1, near_the_edge_s, np.ones(10_000)) > 0.1).all()


@pytest.mark.parametrize("seed", range(3))
def test_equal_finish_adds_the_device_that_lengthens_the_round_least(seed):
    seen = observation(seed, 6, count=3)

    def band_hz(device, round_s):
        def late_s(band_hz):
            return seen.compute_s()[device] + seen.upload_s(band_hz)[device] - round_s

        return 2e6 if late_s(2e6) > 0 else brentq(late_s, 1e-3, 2e6)

    def round_s(devices):
        return brentq(lambda time_s: sum(band_hz(device, time_s) for device in devices) - 1e6, 1e-4, 100)

    picked = []
    for _ in range(3):
        picked.append(min({*range(6)} - {*picked}, key=lambda device: round_s([*picked, device])))
    orders = equal_finish.equal_finish(seen)
    assert orders.devices.tolist() == picked
    assert orders.bandwidth_hz == pytest.approx([band_hz(one, round_s(picked)) for one in picked], rel=1e-6)
    limited = equal_finish.equal_finish(seen, limit_s=round_s(picked) * 0.999)
    assert limited.devices.tolist() == picked[:2]


def test_fedl_meets_its_authors_62_results():
    path = needs.data("energy/fedl_results.json")
    stored = {name: np.array(values) for name, values in json.loads(path.read_bytes()).items()}
    cycles, ones = stored["bits"] * stored["cycles_per_bit"], np.ones(5)
    assert len(stored["cases"]) == 62
    for case in stored["cases"]:
        price = case.pop("price_of_time")
        cpu = fedl.plan_computing(cycles, 1e-28 * ones, (3e8 * ones, stored["f_max_hz"]), price)
        radio = fedl.plan_uploads(0.025, stored["noise_over_gain_w"], (0.2 * ones, ones), price, in_turn=True)
        theta = fedl.local_accuracy(cpu, radio, price)
        radio_cost, cpu_cost = (stage.energy_j + price * stage.time_s for stage in (radio, cpu))
        objective = (radio_cost + math.log(1 / theta) * cpu_cost) / (1 - theta)
        found = [cpu.time_s, cpu.energy_j, radio.time_s, radio.energy_j, theta, objective]
        names = ("compute_s", "compute_j", "radio_s", "radio_j", "theta", "objective")
        assert found == pytest.approx([case[name] for name in names], rel=1e-6)


@pytest.mark.parametrize("price_w", [1e-4, 0.1, 1, 100])
def test_fedl_side_by_side_is_as_cheap_as_a_general_optimiser_finds(price_w):
    noise_w, ones = np.array([0.5, 0.1, 0.02]), np.ones(3)

    def cost(time_s):
        power_w = np.maximum(noise_w * np.expm1(0.1 / time_s), 0.01)
        return power_w @ (0.1 / np.log1p(power_w / noise_w)) + price_w * time_s

    best = minimize_scalar(cost, bounds=(0.1 / math.log(3), 10), options={"xatol": 1e-12}).fun
    plan = fedl.plan_uploads(0.1, noise_w, (0.01 * ones, ones), price_w, in_turn=False)
    assert plan.energy_j + price_w * plan.time_s == pytest.approx(best, rel=1e-6)


def test_oorts_score_follows_a_worked_example():
    # The 90th percentile of 0, 1, ..., 9 and 100 is 9.
    found = oort.scores(np.array([*range(10), 100.0]), np.full(11, 2), 8)
    assert found == pytest.approx(np.array([*range(10), 9]) / 9 + math.sqrt(0.1 * math.log(8) / 2))


def test_oort_draws_in_proportion():
    rng = np.random.default_rng(0)
    drawn = [oort.draw(np.arange(3), np.array([1.0, 3, 6]), 1, rng)[0] for _ in range(4000)]
    assert np.bincount(drawn) / 4000 == pytest.approx([0.1, 0.3, 0.6], abs=0.025)


@pytest.mark.parametrize(("fall", "rises"), [(1, 3), (0.98, 0)])
def test_oort_explores_less_and_less_and_waits_longer_once_utility_stalls(fall, rises):
    policy, seen = oort.Oort(), observation(size=2000, count=10, samples=np.full(2000, 20))
    duration_s, logs = seen.compute_s() + seen.upload_s(1e6 / 13), []
    for number in range(1, 82):
        orders = policy(seen)
        assert len(set(orders.devices)) == 13 and orders.keep == 10
        logs.append(orders.log)
        seen = replace(seen, round=number + 1, last=outcome(seen, orders.devices, fall**number, duration_s))
    assert [log["exploring"] for log in logs[1:]] == [
        round(13 * max(0.9 * 0.98**n, 0.3)) for n in range(1, 81)
    ]
    shares = [(duration_s <= logs[n]["preferred_s"]).mean() for n in (0, 39, 80)]
    assert shares == pytest.approx([0.3, 0.3, 0.3 + 0.05 * rises], abs=0.001)


def test_oort_prefers_a_high_loss_and_a_quick_device():
    policy, seen = oort.Oort(), observation(size=40, samples=np.full(40, 20))
    loss, duration_s, uses = np.tile([1, 1, 5, 5], 10), np.tile([1.0, 4], 20), np.zeros(40)
    for number in range(1, 40):
        uses[devices := policy(seen).devices] += 1
        seen = replace(seen, round=number + 1, last=outcome(seen, devices, loss, duration_s))
    quick, slow, lossy_and_quick, lossy_and_slow = uses.reshape(10, 4).sum(axis=0)
    assert uses.all() and lossy_and_quick > 2 * quick > 2 * max(slow, lossy_and_slow)


@pytest.mark.parametrize("name", BASELINES)
def test_a_baselines_parameters_are_its_keys_with_their_defaults(name):
    parameters = {key: one.default for key, one in signature(CODE[name]).parameters.items() if key != "seen"}
    assert parameters == {key: Control.model_fields[key].default for key in BASELINES[name]}


@pytest.mark.parametrize("name", BASELINES)
def test_a_baseline_runs_in_a_twin(tmp_path, name):
    result = run(tmp_path, {"control.policy": name, "training.rounds": 2}, "demo", hosts=1)
    assert result.table("rounds").delivered.all() and result.scenario.channel.access == "fdma"


@pytest.mark.parametrize(("access", "downlink"), [(None, None), ("fdma", None), (None, "digital")])
def test_fedcs_takes_turns_unless_told_otherwise_and_all_it_picks_arrive_in_time(tmp_path, access, downlink):
    changes = {
        "control.policy": "fedcs",
        "training.round_limit_s": 0.05,
        "channel.access": access,
        "channel.downlink": downlink,
    }
    result = run(tmp_path, STEADY | changes, "cell", hosts=1)
    rounds = result.table("rounds")
    assert result.scenario.channel.access == (access or "tdma")
    assert (rounds.delivered == rounds.scheduled).all() and rounds.scheduled.min() > 10
    assert 0.04 < rounds.virtual_time_s[0] < 0.05


def test_equal_finish_plans_with_the_modulations_gap_and_cap():
    seen = observation(snr_gap=4, max_bits_per_s_per_hz=9)
    orders, bands_hz = equal_finish.equal_finish(seen), np.ones(12)
    bands_hz[orders.devices] = orders.bandwidth_hz
    ends_s = (seen.compute_s() + seen.upload_s(bands_hz))[orders.devices]
    assert ends_s == pytest.approx(orders.log["planned_s"])


def test_under_equal_finish_all_uploads_end_together(tmp_path):
    result = run(tmp_path, STEADY | {"control.policy": "equal_finish"}, "cell", hosts=1)
    sent = result.table("transmissions").query("round == 1")
    assert len(sent) == 10 and sent.bandwidth_hz.sum() == pytest.approx(1e6)
    assert [*(sent.start_s + sent.airtime_s)] == pytest.approx([result.table("rounds").planned_s[0]] * 10)


def test_a_higher_price_of_time_makes_fedl_quicker_and_dearer_by_either_spelling(tmp_path):
    cheap, dear = (
        run(tmp_path, STEADY | {"control.policy": "fedl"} | price, "cell", hosts=1)
        for price in ({"control.price_of_time_w": 1e-3}, {"control.settings.price_of_time_w": 100})
    )
    assert dear.scenario.control.price_of_time_w == 100 and dear.scenario.channel.access == "tdma"
    assert dear.virtual_time_s < cheap.virtual_time_s and dear.energy_j > cheap.energy_j


def test_oort_remembers_through_a_kill(tmp_path):
    changes = {"control.policy": "oort", "control.pacer_rounds": 3, "training.rounds": 24}
    unbroken = run(tmp_path, changes, {}, hosts=1)
    folder, error = play_and_strike(tmp_path, changes, "host-1", unbroken)
    assert error is None and differences(folder, unbroken.folder) == []


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"control.policy": "oort", "control.settings.penalti": 1},
            "no setting penalti; did you mean penalty",
        ),
        ({"control.policy": "oort", "control.settings.limit_s": 1}, "oort has no setting limit_s"),
        ({"control.policy": "oort", "control.settings.overcommit": 0.5}, "control.overcommit: it should be"),
        ({"control.policy": "oort", "control.limit_s": 1}, "control.limit_s: it has no effect"),
        ({"control.settings.limit_s": 1}, "control.settings: it has no effect"),
        ({"control.policy": "equal_finish", "channel.access": "tdma"}, "equal_finish needs digital uploads"),
        ({"control.policy": "fedl", "channel.uplink": "analog"}, "fedl needs an uplink that carries bits"),
    ],
)
def test_what_a_baseline_would_ignore_is_refused(tmp_path, changes, message):
    with pytest.raises(airloom.BadInput, match=message):
        run(tmp_path, changes)
