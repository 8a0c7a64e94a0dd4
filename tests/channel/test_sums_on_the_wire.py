"""Known updates cross the wire, and the error of what the AP received meets each closed form."""

import math

import numpy as np
import pytest
from scipy import special, stats

import airloom
from tests.plugins.air_own import known_update
from tests.running import column, run, weights

VALUES = 64 * 400 + 400 + 400 * 10 + 10
SAMPLING_ERROR = 4 * math.sqrt(2 / VALUES)
"""Four standard errors of a mean of squared Gaussians."""
KNOWN = {"training.algorithm": "air_own:Known", "training.rounds": 1, "training.eval_every": 0}
KNOWN |= {"model.kind": "mlp", "model.hidden": [400], "devices.count": 5, "data.sizes": [100] * 5}
KNOWN |= {"channel.uplink": "aircomp", "channel.snr_db": 0}
STEADY = {"channel.fading": "none"}
UPDATES = np.array([known_update(device, VALUES) for device in range(5)])


def play(tmp_path, changes):
    result = run(tmp_path, KNOWN | changes, hosts=1)
    return result, result.table("rounds").iloc[-1]


def assert_error(result, row, expected, clean=None, tolerance=SAMPLING_ERROR):
    error = np.mean((weights(result.folder) - (UPDATES.mean(axis=0) if clean is None else clean)) ** 2)
    assert error == pytest.approx(expected, rel=tolerance)
    assert row.sum_error == pytest.approx(error, rel=1e-4)


@pytest.mark.parametrize(("transceiver", "eta", "error"), [("optimal", 0.4, 0.5), ("inversion", 0.1, 1.0)])
def test_the_check_values_of_optimal_power_control(tmp_path, transceiver, eta, error):
    shares = np.array([0.1, 0.5, 1, 2, 4]) / 4
    orders = {"control.policy": "air_own:power_shares", "control.settings": {"shares": shares.tolist()}}
    link = {"channel.transceiver": transceiver, "channel.snr_db": 10 * math.log10(4 / 0.1 / 2)}
    result, row = play(tmp_path, STEADY | orders | link)
    assert row.noise_variance == pytest.approx(0.1 / eta / 25)
    assert_error(result, row, error / 25)
    assert column(result.folder, "transmissions", "power_w") == pytest.approx(
        0.1 * np.minimum(shares, eta / 4)
    )
    assert row.solver_wall_time_s > 0


def test_baa_cuts_a_share_of_the_values_and_inverts_the_rest(tmp_path):
    result, row = play(tmp_path, {"channel.transceiver": "baa", "channel.truncation_db": -3})
    threshold = 10**-0.3
    assert row.noise_variance == pytest.approx(special.exp1(threshold) / 2 / 25)
    assert_error(
        result, row, (1 - math.exp(-threshold)) / 5 + row.noise_variance, tolerance=1.3 * SAMPLING_ERROR
    )
    assert row.delivered == 5


def test_one_bit_steps_by_a_noisy_majority(tmp_path):
    link = {"channel.transceiver": "one_bit", "channel.update_scale": 0.01, "channel.truncation_db": -3}
    result, row = play(tmp_path, link)
    step, signs, threshold = weights(result.folder), np.sign(UPDATES), 10**-0.3
    assert np.abs(step) == pytest.approx(0.01)
    kept, deviation, votes = math.exp(-threshold), math.sqrt(special.exp1(threshold) / 2), np.arange(6)
    for ayes in (3, 4, 5):
        chances = np.outer(stats.binom.pmf(votes, ayes, kept), stats.binom.pmf(votes, 5 - ayes, kept))
        wrong = np.sum(chances * stats.norm.cdf((votes - votes[:, None]) / deviation))
        flipped = (np.sign(step) != np.sign(signs.sum(axis=0)))[np.abs(signs.sum(axis=0)) == 2 * ayes - 5]
        assert flipped.mean() == pytest.approx(wrong, abs=4 * math.sqrt(wrong / len(flipped)))
    assert row.sum_error == pytest.approx(0.01**2 * (1 - kept) / 5 + row.noise_variance, rel=SAMPLING_ERROR)


def test_a_fixed_gain_keeps_its_noise_as_updates_shrink(tmp_path):
    shrinking = {"training.rounds": 3, "training.settings": {"shrink": 0.1}}
    result, row = play(tmp_path, STEADY | shrinking | {"channel.transceiver": "fixed_gain"})
    assert column(result.folder, "rounds", "noise_variance") == pytest.approx(1 / 2 / 25)
    assert_error(result, row, 1 / 2 / 25, 0.01 * UPDATES.mean(axis=0))
    assert column(result.folder, "transmissions", "power_w")[-1] == pytest.approx(0.1 * 0.01**2, rel=1e-3)


def test_a_fixed_gain_scales_down_what_would_pass_the_power_limit(tmp_path):
    result, row = play(tmp_path, STEADY | {"channel.transceiver": "fixed_gain", "channel.update_scale": 0.25})
    assert_error(result, row, 0.75**2 / 5 + 0.25**2 / 2 / 25)
    assert column(result.folder, "transmissions", "power_w") == pytest.approx(0.1)


def test_an_imperfect_estimate_misaligns_the_sum(tmp_path):
    link = {"channel.estimate_error": 0.3, "channel.snr_db": 30, "channel.truncation_db": -60}
    result, row = play(tmp_path, link | {"channel.antennas": 2})
    gains = np.linalg.lstsq(UPDATES.T, weights(result.folder))[0]
    assert row.sum_error > 20 * row.noise_variance
    assert_error(result, row, np.sum((gains - 0.2) ** 2) + row.noise_variance)


def test_a_uav_measures_the_error_with_its_second_hop_and_without_garbage(tmp_path):
    relayed = {"relay.share": 1, "relay.backhaul_snr_db": 10, "faults.garbage_devices": [4]}
    result, row = play(tmp_path, STEADY | relayed | {"faults.garbage": "nan"})
    first_hop = 1 / 2 / 16
    variance = first_hop + (1 / 4 + first_hop) / 10
    assert row.noise_variance == pytest.approx(variance, rel=0.01)
    assert_error(result, row, variance, UPDATES[:4].mean(axis=0))


def test_two_stations_hear_their_own_sums_in_turn(tmp_path):
    result, row = play(tmp_path, STEADY | {"relay.devices": [1, 3]})
    assert row.noise_variance == pytest.approx(2 / 2 / 25)
    error = np.mean((weights(result.folder) - UPDATES.mean(axis=0)) ** 2)
    assert (error, row.sum_error) == pytest.approx((2 / 2 / 25,) * 2, rel=SAMPLING_ERROR)
    starts_s = result.table("transmissions").groupby("route").start_s.max()
    assert (starts_s.uav - starts_s.bs, result.blocks_used) == pytest.approx((VALUES / 1e6, 2))


def test_a_users_transceiver_decides_the_sum_and_who_is_silent(tmp_path):
    own = {"channel.transceiver": "air_own:full_power", "channel.settings": {"boost": 0.5, "silent": [0]}}
    result, row = play(tmp_path, STEADY | own)
    assert_error(result, row, 0.5**2 / 4 + 1 / 2 / 16, UPDATES[1:].mean(axis=0))
    sent = result.table("transmissions")
    assert sent.status.tolist() == ["truncated", *["delivered"] * 4]
    assert sent.power_w.tolist() == pytest.approx([0, *[0.025] * 4])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"channel.transceiver": "air_own:full_power", "channel.settings": {"boost": 2}},
            "device 0 would send at 0.4 W, past its limit of 0.1 W",
        ),
        ({"channel.transceiver": "air_own:wrong_shape"}, "transmit must be a number for each sender"),
        ({"channel.transceiver": "optimum"}, "did you mean optimal"),
        ({"channel.transceiver": "baa", "channel.antennas": 2}, "cannot go with channel.antennas"),
        ({"channel.transceiver": "baa", "scheduling.policy": "best_channel"}, "baa rules that out"),
        ({"channel.transceiver": "one_bit", "training.algorithm": "scaffold"}, "one_bit rules that out"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(tmp_path, changes, message):
    with pytest.raises((airloom.BadInput, airloom.RunFailed), match=message):
        play(tmp_path, changes)


def test_antennas_multiply_the_snr_of_an_analog_copy_and_what_policies_see(tmp_path):
    link = {"channel.uplink": "analog", "channel.antennas": 4, "control.policy": "air_own:half_power"}
    result, row = play(tmp_path, STEADY | link)
    assert row.mean_snr == pytest.approx(4)
    error = np.mean((weights(result.folder) - UPDATES.mean(axis=0)) ** 2)
    assert error == pytest.approx(1 / (2 * 0.5 * 4) / 5, rel=SAMPLING_ERROR)


def test_antennas_raise_the_digital_rate(tmp_path):
    result, _ = play(tmp_path, STEADY | {"channel.uplink": "digital", "channel.antennas": 3})
    assert column(result.folder, "transmissions", "airtime_s") == pytest.approx(32 * VALUES / 2e6)


def test_antennas_combine_in_the_centralized_loop(tmp_path):
    changes = {"loop": "centralized", "channel.uplink": "analog", "allocation.blocks": 300}
    result = run(tmp_path, changes | {"channel.snr_db": 0, "channel.antennas": 3}, hosts=1)
    snr = 10 ** (column(result.folder, "transmissions", "snr_db") / 10)
    assert stats.kstest(snr / 2, stats.gamma(3).cdf).pvalue > 1e-3
