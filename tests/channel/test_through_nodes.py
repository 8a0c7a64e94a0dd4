"""The same closed forms, measured on real runs from what the AP wrote down."""

import math

import numpy as np
import pytest
from scipy import stats

from tests.running import column, rows, run, weights

# One round of a model with 7,510 weights, so that the error of one average has a measurable variance.
ONE_ROUND = {"training.rounds": 1, "model.kind": "mlp", "model.hidden": [100], "data.sizes": [100, 300]}
ONE_ROUND |= {"devices.count": 2, "channel.snr_db": 3}
SHARES = np.array([0.25, 0.75])
BITS = 650 * 32


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """The noiseless average, and the root mean square of each device's update."""
    folder = tmp_path_factory.mktemp("clean")
    scales = folder / "scales.txt"
    noting = {"aggregation.rule": "probes:note_scales", "aggregation.settings": {"path": str(scales)}}
    result = run(folder, ONE_ROUND | noting | {"channel.uplink": "ideal", "channel.snr_db": None})
    return weights(result.folder), np.loadtxt(scales)


def snr(result):
    return 10 ** (column(result.folder, "transmissions", "snr_db") / 10)


def test_an_analog_average_has_the_noise_of_its_recorded_fades(tmp_path, clean):
    exact, scales = clean
    result = run(tmp_path, ONE_ROUND | {"channel.uplink": "analog", "relay.devices": [1]})
    variance = np.sum((SHARES * scales) ** 2 / snr(result))
    assert np.var(weights(result.folder) - exact) == pytest.approx(variance, rel=0.07)


def test_a_noisy_backhaul_adds_its_variance_to_relayed_devices_only(tmp_path, clean):
    exact, scales = clean
    relayed = {"relay.devices": [1], "relay.backhaul_snr_db": 0}
    result = run(tmp_path, ONE_ROUND | relayed | {"channel.uplink": "analog", "channel.fading": "none"})
    variances = 1 / (2 * 10**0.3) + np.array([0, 1])
    assert snr(result) == pytest.approx(1 / variances)
    assert np.var(weights(result.folder) - exact) == pytest.approx(
        (SHARES * scales) ** 2 @ variances, rel=0.07
    )


@pytest.mark.parametrize("relayed", [0, 1])
def test_a_sum_over_the_air_has_the_noise_of_its_weakest_sender(tmp_path, clean, relayed):
    exact, scales = clean
    over_the_air = {"channel.uplink": "aircomp", "channel.fading": "none", "relay.share": relayed}
    result = run(tmp_path, ONE_ROUND | over_the_air)
    variance = np.max((SHARES * scales) ** 2) / (2 * 10**0.3)
    assert np.var(weights(result.folder) - exact) == pytest.approx(variance, rel=0.07)
    assert result.blocks_used == 1
    assert column(result.folder, "transmissions", "power_w").max() == pytest.approx(0.1)


def test_truncation_silences_the_share_that_rayleigh_fading_predicts(tmp_path):
    changes = {"channel.uplink": "aircomp", "channel.truncation_db": -5, "channel.snr_db": 30}
    result = run(tmp_path, changes | {"devices.count": 100, "training.rounds": 20, "training.local_steps": 1})
    silent = np.mean([row["status"] == "truncated" for row in rows(result.folder, "transmissions")])
    assert silent == pytest.approx(1 - math.exp(-(10**-0.5)), abs=0.04)


def test_recorded_snr_is_twice_the_mean_times_an_exponential_fade(tmp_path):
    changes = {"channel.uplink": "analog", "channel.snr_db": 10, "relay.share": 0.5}
    result = run(tmp_path, changes | {"devices.count": 100, "training.rounds": 20, "training.local_steps": 1})
    assert stats.kstest(snr(result) / 20, "expon").pvalue > 1e-3


def test_a_digital_round_takes_computing_airtime_and_delay(tmp_path):
    link = {"channel.fading": "none", "channel.snr_db": 10 * math.log10(15), "channel.propagation_s": 0.002}
    result = run(tmp_path, link | {"relay.devices": [4], "relay.delay_s": 0.01})
    computing_s, airtime_s = 10 * 32 * 7000 / 2e9, BITS / 4e6
    assert result.virtual_time_s == pytest.approx(3 * (computing_s + airtime_s + 0.002 + 0.01))
    assert result.radio_energy_j == pytest.approx(30 * 0.1 * airtime_s)
    assert result.compute_energy_j == pytest.approx(30 * 1e-28 * 10 * 32 * 7000 * 4e18)
    assert set(column(result.folder, "transmissions", "bits")) == {BITS}


def test_jitter_is_uniform_and_failed_packets_take_airtime(tmp_path):
    link = {"channel.fading": "none", "channel.snr_db": 0, "channel.jitter_s": 0.01}
    packets = {"channel.packet_error_rate": 0.25, "channel.packet_bits": BITS // 10}
    result = run(tmp_path, link | packets | {"devices.count": 100, "training.rounds": 10})
    again = column(result.folder, "transmissions", "retransmissions")
    assert again.mean() == pytest.approx(10 * 0.25 / 0.75, rel=0.08)
    assert column(result.folder, "transmissions", "airtime_s") == pytest.approx(BITS * (1 + again / 10) / 1e6)
    assert stats.kstest(column(result.folder, "transmissions", "delay_s") / 0.01, "uniform").pvalue > 1e-3


def test_a_digital_uplink_changes_no_value(tmp_path):
    lossy = run(tmp_path, {"channel.packet_error_rate": 0.3, "channel.snr_db": 0, "relay.share": 0.5})
    assert lossy.model_sha256 == run(tmp_path, {"channel.uplink": "ideal"}).model_sha256


def test_a_hopeless_link_is_cut_off_and_its_energy_counts(tmp_path):
    result = run(tmp_path, {"channel.snr_db": -60, "training.rounds": 1})
    assert {row["status"] for row in rows(result.folder, "transmissions")} == {"cut_off"}
    assert result.radio_energy_j == pytest.approx(10 * 0.1 * BITS / (0.01 * 1e6))
    assert not weights(result.folder).any()


def test_realtime_holds_deliveries_back_and_changes_no_result(tmp_path):
    changes = {"channel.propagation_s": 0.4}
    held = run(tmp_path, changes, realtime=2)
    waited_s, virtual_s = (column(held.folder, "rounds", name) for name in ("wall_time_s", "virtual_time_s"))
    assert (waited_s >= virtual_s / 2).all()
    assert held.model_sha256 == run(tmp_path, changes).model_sha256
