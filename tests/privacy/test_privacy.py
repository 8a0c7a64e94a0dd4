"""Clipping and noise on real runs, ε against its closed form, and the side channel."""

import math

import numpy as np
import pytest
from scipy import optimize, stats

import airloom
from airloom.runtimes.processes import warm_up
from ap_server.checks import check
from tests.faults.helpers import play, resume
from tests.plugins.air_own import known_update
from tests.running import column, run, weights

PRIVATE = {"privacy.clip": 0.5, "privacy.noise_multiplier": 2.0}
FIXED_GAIN = {"channel.uplink": "aircomp", "channel.transceiver": "fixed_gain", "privacy.clip": 0.5}


@pytest.fixture(scope="module", autouse=True)
def accountant_loaded_once():
    warm_up(accountant=True)


def epsilon(mu_squared, delta=1e-5):
    """Of a Gaussian mechanism, by Theorem 8 of Balle and Wang, 2018."""
    mu = math.sqrt(mu_squared)

    def excess(eps):
        return (
            stats.norm.cdf(mu / 2 - eps / mu) - math.exp(eps + stats.norm.logcdf(-mu / 2 - eps / mu)) - delta
        )

    return optimize.brentq(excess, 0, 1e5)


def test_updates_are_clipped_and_get_the_stated_noise(tmp_path):
    known = {"training.algorithm": "air_own:Known", "training.rounds": 1, "channel.uplink": "ideal"}
    known |= {"model.kind": "mlp", "model.hidden": [100], "devices.count": 2, "data.sizes": [50, 50]}
    clipped = run(tmp_path, known | {"privacy.clip": 0.5}, hosts=1)
    clean = np.mean([known_update(device, 7510) for device in (0, 1)], axis=0) * 0.5 / math.sqrt(7510)
    assert weights(clipped.folder) == pytest.approx(clean, abs=1e-6)
    assert clipped.epsilon is None and "no noise that counts" in clipped.notes[0]
    noisy = run(tmp_path, known | PRIVATE | {"privacy.delta": 1e-3}, hosts=1)
    assert stats.kstest(weights(noisy.folder) - clean, stats.norm(0, 1 / math.sqrt(2)).cdf).pvalue > 1e-3
    assert noisy.epsilon == pytest.approx(epsilon(1 / 4, 1e-3))


@pytest.mark.parametrize(
    ("changes", "releases"),
    [
        ({"scheduling.policy": "round_robin", "scheduling.per_round": 5}, [1, 1, 2, 2]),
        # Every device tells the norm of its noisy update, also when it is not picked.
        ({"scheduling.policy": "update_aware", "scheduling.per_round": 1}, [1, 2, 3, 4]),
        # Copies repeat one noisy update.
        ({"channel.uplink": "analog", "allocation.blocks": 40}, [1, 2, 3, 4]),
        # An upload that is cut off was heard in part.
        ({"channel.snr_db": -60, "compression.method": "quantise"}, [1, 2, 3, 4]),
    ],
    ids=["in turn", "norms", "copies", "cut off"],
)
def test_epsilon_follows_the_device_that_released_most(tmp_path, changes, releases):
    result = run(tmp_path, PRIVATE | changes | {"training.rounds": 4}, hosts=1)
    expected = [epsilon(count / 4) for count in releases]
    assert column(result.folder, "rounds", "epsilon") == pytest.approx(expected)
    assert result.epsilon == pytest.approx(expected[-1])


def test_a_resumed_run_keeps_what_each_device_has_spent(tmp_path):
    (marker := tmp_path / "marker").touch()
    changes = {"training.algorithm": "air_own:FailsOnce", "training.settings": {"marker": str(marker)}}
    changes |= {"training.rounds": 8, "faults.dropout": 0.6, "recovery.checkpoint_every_s": 0}
    with pytest.raises(airloom.RunFailed):
        play(tmp_path / "run", PRIVATE | changes, hosts=1)
    marker.unlink()
    result = resume(tmp_path / "run", hosts=1)
    most = result.table("transmissions").query("status == 'delivered'").device.value_counts().max()
    assert most < 8 and result.epsilon == pytest.approx(epsilon(most / 4))


@pytest.mark.parametrize(("multiplier", "antennas"), [(0, 1), (0.05, 1), (0, 4)])
def test_a_fixed_gain_counts_the_channels_noise(tmp_path, multiplier, antennas):
    changes = FIXED_GAIN | {"privacy.noise_multiplier": multiplier, "channel.antennas": antennas}
    changes |= {"training.algorithm": "air_own:Known", "channel.fading": "none", "channel.snr_db": -30}
    result = run(tmp_path, changes | {"devices.count": 1}, hosts=1)
    variance = 0.5**2 * (1 / 650 + multiplier**2) / (2e-3 * antennas)
    assert column(result.folder, "rounds", "noise_variance") == pytest.approx(variance)
    variance += (0.5 * multiplier) ** 2
    clean = known_update(0, 650) * 0.5 / math.sqrt(650)
    assert np.var(weights(result.folder) - clean) == pytest.approx(variance, rel=0.2)
    assert result.epsilon == pytest.approx(epsilon(3 * 0.5**2 / variance))


def test_nothing_but_the_model_follows_the_data_where_the_channels_noise_counts(tmp_path):
    """Other rows, of which one device's diverge, leave every table as it was."""
    changes = FIXED_GAIN | {"channel.snr_db": -20, "control.policy": "air_own:watching"}
    first = run(tmp_path, changes, hosts=1)
    second = run(tmp_path, changes | {"training.algorithm": "air_own:Telling", "training.l2": 0.5}, hosts=1)
    assert first.model_sha256 != second.model_sha256
    for name in ("rounds", "transmissions", "devices"):
        ours, theirs = (result.table(name) for result in (first, second))
        kept = [
            key
            for key in ours
            if "wall_time" not in key and not (name == "rounds" and key in ("accuracy", "loss"))
        ]
        assert ours[kept].equals(theirs[kept]), name
    assert first.table("devices").loss.isna().all() and not first.table("rounds").losses.any()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"training.algorithm": "surrogate"}, "surrogate needs each device's loss or gradient"),
        ({"twin.deadline_s": 10}, "a twin needs each device's loss"),
        ({"training.algorithm": "scaffold"}, "privacy.clip = 0.5 rules that out"),
        ({"loop": "centralized", "channel.uplink": "analog"}, "privacy.clip"),
        ({"control.policy": "oort"}, "oort needs each device's loss"),
        ({"evaluation.per_device": True}, "evaluation.per_device"),
        ({"devices.external": 1}, "cannot make devices.external clip"),
        ({"privacy.clip": None}, "privacy.clip"),
        (FIXED_GAIN | {"scheduling.policy": "update_aware"}, "privacy.clip = 0.5 rules that out"),
    ],
)
def test_what_would_leak_is_refused(changes, message):
    with pytest.raises(airloom.BadInput, match=message):
        check(airloom.load_scenario(PRIVATE | changes))
