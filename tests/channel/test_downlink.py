"""The broadcast takes time, can be missed, and can be noisy."""

import math

import numpy as np
import pytest
from scipy import stats

import airloom
from benchmarks.kills import differences
from tests.baselines.plain_steps import PLAIN, assert_same, shards_of, trained
from tests.faults.helpers import play_and_strike
from tests.running import run

BITS = 650 * 32
STEADY = {"channel.fading": "none", "channel.snr_db": 10, "channel.total_bandwidth_hz": 1e6}


@pytest.mark.parametrize(("downlink", "seconds"), [("digital", BITS / 2e6), ("analog", 650 / 1e6)])
def test_a_broadcast_adds_its_airtime_to_every_round(tmp_path, downlink, seconds):
    result = run(
        tmp_path, STEADY | {"channel.downlink": downlink, "channel.downlink_snr_db": 10 * math.log10(3)}
    )
    assert result.virtual_time_s - run(tmp_path, STEADY).virtual_time_s == pytest.approx(3 * seconds)
    np.testing.assert_allclose(result.table("rounds").downlink_s, seconds)


def test_the_rate_is_that_of_the_weakest_device(tmp_path):
    cell = {
        "mobility.positions_m": [[100, 0], [2000, 0]],
        "geometry.bs_m": [0, 0],
        "geometry.bs_path_loss": "macro",
    }
    rounds = run(tmp_path, cell | {"channel.fading": "none", "channel.downlink": "digital"}).table("rounds")
    snr = 10 ** (-(128.1 + 37.6 * math.log10(2)) / 10) / (2e6 * 10**-20.4)
    np.testing.assert_allclose(rounds.downlink_s, BITS / (2e6 * math.log2(1 + snr)))
    assert not rounds.missed_broadcast.any()


def test_a_device_that_misses_the_broadcast_works_on_its_old_model(tmp_path):
    changes = PLAIN | {"channel.downlink_snr_db": 10, "channel.downlink_margin_db": 3, "training.rounds": 30}
    result = run(tmp_path, changes | {"channel.snr_db": 20})
    missed = int(result.table("rounds").missed_broadcast[1:].sum())
    assert stats.binomtest(missed, 290, 1 - math.exp(-(10**-0.3))).pvalue > 1e-3
    shards, models = shards_of(result.scenario), [np.zeros(650)]
    for _, sent in result.table("transmissions").groupby("round"):
        starts = [models[-1 - int(age)] for age in sent.staleness]
        changes = [trained(start, shard) - start for start, shard in zip(starts, shards, strict=True)]
        models.append(models[-1] + np.average(changes, axis=0, weights=[len(y) for _, y in shards]))
    assert_same(result, models[-1])


def test_each_device_gets_a_model_with_the_noise_of_its_own_fade(tmp_path):
    """The update of `Returns` is the model that the device got, so round 1 adds the mean of those to the model."""
    changes = {"channel.uplink": "ideal", "model.hidden": [100], "data.sizes": [100] * 4, "devices.count": 4}
    changes |= {"training.rounds": 1, "training.algorithm": "controllers:Returns"}
    first = run(tmp_path, changes).model.weights / 2
    noisy = run(tmp_path, changes | {"channel.downlink": "analog", "channel.downlink_snr_db": 5})
    variance = np.mean(first**2) * (10 ** (-noisy.table("devices").downlink_snr_db / 10)).sum() / 16
    assert np.var(noisy.model.weights - 2 * first) == pytest.approx(variance, rel=0.07)


def test_old_models_survive_a_kill(tmp_path):
    changes = {
        "channel.downlink": "digital",
        "channel.downlink_margin_db": 0,
        "relay.share": 0.5,
        "training.rounds": 30,
    }
    unbroken = run(tmp_path, changes, scenario={}, hosts=1)
    folder, error = play_and_strike(tmp_path, changes, "host-0", unbroken)
    assert unbroken.table("rounds").missed_broadcast.any() and error is None
    assert differences(folder, unbroken.folder) == []


def test_a_twin_is_refused_a_downlink_that_can_fail(tmp_path):
    with pytest.raises(airloom.BadInput, match=r"present global model; channel.downlink = digital"):
        run(tmp_path, {"channel.downlink": "digital"}, scenario="demo")


def test_buffered_rounds_record_their_broadcasts(tmp_path):
    downlink = {
        "channel.downlink": "digital",
        "channel.downlink_bits_per_s_per_hz": 2,
        "channel.downlink_snr_db": 5,
    }
    result = run(
        tmp_path, downlink | {"training.buffer": 3, "training.rounds": 8, "channel.total_bandwidth_hz": 1e6}
    )
    rounds = result.table("rounds")
    assert rounds.downlink_s.to_numpy() == pytest.approx(650 * 32 / 2e6)
    assert 0 < rounds.missed_broadcast.sum() < rounds.scheduled.sum()
