"""Rounds that do not wait, against a plain event-by-event implementation and closed forms."""

import heapq
import math

import numpy as np
import pytest

import airloom
from airloom_core.world.world import World
from benchmarks.kills import differences
from tests.baselines.plain_steps import PLAIN, assert_same, shards_of, trained
from tests.plugins.controllers import hinge, strongest_first
from tests.running import run

BITS = 650 * 32
SPREAD = {"devices.cpu_hz": {"log_uniform": [2e9 / 30, 2e9]}}
STEADY = {"channel.fading": "none", "channel.snr_db": 10 * math.log10(15)}


def plain_run(scenario, airtime_s, factor, mixing=None):
    """Every device is always at work. Gives the weights, and the time and the stalenesses of each step."""
    shards, cpu_hz = shards_of(scenario), World(scenario).fleet.cpu_hz
    lasts_s = [3 * len(y) * 7000 / hz + airtime_s for (_, y), hz in zip(shards, cpu_hz, strict=True)]
    weights, steps, buffer = np.zeros(650), [], []
    at_work = sorted((seconds, device, 0, weights) for device, seconds in enumerate(lasts_s))
    while len(steps) < scenario.training.rounds:
        now_s, device, version, start = heapq.heappop(at_work)
        own, age = trained(start, shards[device]), len(steps) - version
        buffer.append((age, factor(age) * (mixing * (own - weights) if mixing else own - start)))
        if len(buffer) == scenario.buffer:
            weights = weights + np.mean([change for _, change in buffer], axis=0)
            steps.append((now_s, np.mean([age for age, _ in buffer])))
            buffer = []
        heapq.heappush(at_work, (now_s + lasts_s[device], device, len(steps), weights))
    return weights, np.array(steps)


@pytest.mark.parametrize(
    ("changes", "factor", "mixing"),
    [
        ({"training.buffer": 4}, lambda age: (1 + age) ** -0.5, None),
        ({"training.buffer": 12, "training.staleness_exponent": 1}, lambda age: 1 / (1 + age), None),
        ({"training.buffer": 3, "training.staleness": "controllers:hinge"}, hinge, None),
        ({"training.buffer": 3, "control.policy": "controllers:fixed"}, lambda age: (1 + age) ** -0.5, None),
        ({"training.algorithm": "fedasync"}, lambda age: (1 + age) ** -0.5, 0.6),
    ],
    ids=["fedbuff", "larger than the fleet", "own weights", "a controller", "fedasync"],
)
def test_buffered_rounds_agree_with_a_plain_implementation(tmp_path, changes, factor, mixing):
    result = run(tmp_path, PLAIN | SPREAD | STEADY | changes | {"training.rounds": 15})
    weights, steps = plain_run(result.scenario, BITS / 4e6, factor, mixing)
    assert_same(result, weights)
    np.testing.assert_allclose(result.table("rounds")[["virtual_time_s", "staleness"]], steps, rtol=1e-9)


def test_a_buffer_of_all_like_devices_is_fedavg(tmp_path):
    alike = PLAIN | STEADY | {"data.sizes": [100] * 10}
    buffered, waiting = run(tmp_path, alike | {"training.buffer": 10}), run(tmp_path, alike)
    assert_same(buffered, waiting.model.weights)
    assert (buffered.virtual_time_s, buffered.energy_j) == pytest.approx(
        (waiting.virtual_time_s, waiting.energy_j)
    )


def test_buffered_rounds_reach_an_accuracy_in_half_the_time(tmp_path):
    changes = SPREAD | {"devices.count": 100, "scheduling.per_round": 20, "devices.cycles_per_sample": 1e6}
    changes |= {"training.rounds": 300, "training.stop_at_accuracy": 0.9}
    buffered, waiting = run(tmp_path, changes | {"training.buffer": 10}), run(tmp_path, changes)
    assert buffered.accuracy >= 0.9 and buffered.virtual_time_s < waiting.virtual_time_s / 2


@pytest.mark.parametrize("access", ["fdma", "tdma"])
def test_uploads_share_the_band_as_they_overlap(tmp_path, access):
    """Two devices, of which the second is ready half way through the first one's upload."""
    alone_s, first_s = BITS / 4e6, 320 * 7000 / 2e9
    fleet = {"devices.cpu_hz": [2e9, 320 * 7000 / (first_s + alone_s / 2)], "scheduling.policy": "all"}
    band = {
        "channel.total_bandwidth_hz": 1e6,
        "channel.access": access,
        "training.buffer": 1,
        "training.rounds": 1,
    }
    sent = run(tmp_path, STEADY | fleet | band).table("transmissions").set_index("device")
    shared_s = BITS / 2 / (5e5 * math.log2(31))
    assert sent.airtime_s[0] == pytest.approx(alone_s / 2 + shared_s if access == "fdma" else alone_s)
    assert (sent.status[1], sent.airtime_s[1]) == (
        "cut_off",
        pytest.approx(shared_s if access == "fdma" else 0),
    )


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"channel.total_bandwidth_hz": 1e6, "channel.packet_error_rate": 0.2},
        {"channel.access": "tdma", "devices.battery_j": 0.002},
        {
            "channel.total_bandwidth_hz": 1e6,
            "devices.online_s": 0.05,
            "devices.offline_s": 0.02,
            "devices.battery_j": 0.004,
        },
        {"devices.online_s": 0.05, "devices.offline_s": 0.02, "training.round_limit_s": 0.02},
        {
            "training.algorithm": "controllers:TwiceTheSteps",
            "compression.method": "top_k",
            "channel.downlink": "digital",
        },
    ],
    ids=str,
)
def test_the_books_add_up_and_no_more_work_than_there_are_places(tmp_path, changes):
    changes |= SPREAD | {
        "devices.count": 30,
        "scheduling.per_round": 8,
        "training.buffer": 5,
        "faults.dropout": 0.1,
    }
    result, again = (run(tmp_path, changes | {"training.rounds": 12}, hosts=hosts) for hosts in (1, 3))
    assert differences(result.folder, again.folder) == []
    jobs, sent, rounds = (result.table(name) for name in ("devices", "transmissions", "rounds"))
    assert len(jobs) == len(sent) == rounds.scheduled.sum()
    assert (jobs.compute_j.sum(), sent.energy_j.sum()) == pytest.approx(
        (result.compute_energy_j, result.radio_energy_j)
    )
    ends_s = jobs.start_s + jobs.compute_s + jobs.radio_s
    assert ends_s.max() <= result.virtual_time_s + 1e-12
    assert max(((jobs.start_s <= time_s) & (ends_s > time_s + 1e-12)).sum() for time_s in jobs.start_s) <= 8
    spent_j = (jobs.compute_j + jobs.radio_j).groupby(jobs.device).sum()
    assert spent_j.max() <= changes.get("devices.battery_j", 1) * (1 + 1e-9)
    assert (sent.bandwidth_hz * sent.airtime_s).sum() <= changes.get(
        "channel.total_bandwidth_hz", 8e6
    ) * result.virtual_time_s
    assert ("out_of_reach" in set(sent.status)) == ("devices.online_s" in changes)


def test_a_device_that_delivers_often_in_a_round_reports_the_sizes_that_it_will_send(tmp_path):
    changes = SPREAD | {
        "training.buffer": 8,
        "channel.uplink": "ideal",
        "control.policy": "controllers:fixed",
    }
    changes |= {"compression.error_feedback": True, "training.rounds": 6, "faults.dropout": 0.1}
    padded = run(tmp_path, changes | {"compression.method": "controllers:PaddedTopK"})
    sent = padded.table("transmissions")
    assert sent.duplicated(["round", "device"]).any() and sent.bits.nunique() > 10
    assert "rejected" not in set(sent.status)
    built_in = run(tmp_path, changes | {"compression.method": "top_k", "compression.keep": 0.1})
    assert padded.model_sha256 == built_in.model_sha256


def test_an_episode_is_asked_whenever_places_are_free(tmp_path):
    changes = SPREAD | {"scheduling.per_round": 4, "training.buffer": 3, "training.rounds": 5}
    plugged_in = run(tmp_path, changes | {"control.policy": "controllers:strongest_first"}, scenario={})
    places = []
    with airloom.Episode({}, changes, out=tmp_path / "episode", report=False) as episode:
        while not episode.done:
            places.append(episode.observation.places)
            episode.step(strongest_first(episode.observation))
    assert places == [4] + [1] * 14 and episode.result.model_sha256 == plugged_in.model_sha256


def test_the_checkpoint_does_not_grow_with_the_rounds(tmp_path):
    changes = SPREAD | {"training.buffer": 2, "recovery.checkpoint_every_s": 0.05, "scheduling.per_round": 4}
    checkpoint = run(tmp_path, changes | {"training.rounds": 200}).folder / "checkpoint.npz"
    with np.load(checkpoint) as arrays:
        assert sum(arrays[name].shape == (650,) for name in arrays) <= 1 + 4


@pytest.mark.parametrize(
    "changes", [{"channel.uplink": "aircomp"}, {"training.algorithm": "scaffold"}, {"twin.deadline_s": 9}]
)
def test_what_needs_everyone_at_once_is_refused(tmp_path, changes):
    with pytest.raises(airloom.BadInput, match="rules that out"):
        run(tmp_path, changes | {"training.buffer": 3})
