"""Power control, combiners and antennas against published values and closed forms."""

import math

import numpy as np
import pytest
from scipy import optimize, special, stats

from airloom_core.channel import transceivers
from airloom_core.channel.aircomp import invert_channels, least_error_powers
from airloom_core.channel.broadband import Subchannels
from airloom_core.channel.digital import outage
from airloom_core.channel.fading import Fading
from airloom_core.channel.max_min import max_min_combiner
from airloom_core.scenario.radio import Channel
from ap_server.control.twin.planner import fading_discount

BLOCKS = np.arange(20_000)
KINDS = [
    {},
    {"estimate_error": 0.3},
    {"fading": "rician", "rician_k_db": 3},
    {"fading": "rician", "rician_k_db": 3, "estimate_error": 0.3},
    {"fading": "rician", "rician_k_db": 60},
    {"fading": "none"},
]


def rayleigh(rng, *shape):
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)) / math.sqrt(2)


def sum_error(amplitudes, snr, inverse_variance, share):
    return np.sum((np.sqrt(share * snr / inverse_variance) - amplitudes) ** 2) + 1 / inverse_variance


def test_optimal_power_control_gives_the_check_values():
    ones, snr = np.ones(5), np.array([0.1, 0.5, 1, 2, 4]) / 0.1
    best = least_error_powers(ones, snr)
    assert best[0] * 0.1 == pytest.approx(0.4)
    assert sum_error(ones, snr, *best) == pytest.approx(0.5)
    assert sum_error(ones, snr, *invert_channels(ones, snr)) == pytest.approx(1.0)


@pytest.mark.parametrize("seed", range(10))
def test_no_search_beats_optimal_power_control_with_unequal_amplitudes(seed):
    rng = np.random.default_rng(seed)
    amplitudes, snr = 10 ** rng.uniform(-1, 1, 6), 10 ** rng.uniform(-2, 2, 6)
    found = optimize.minimize(
        lambda x: sum_error(amplitudes, snr, math.exp(x[0]), x[1:] ** 2),
        [0, *np.full(6, 0.5)],
        bounds=[(-20, 20), *[(0, 1)] * 6],
    )
    ours = sum_error(amplitudes, snr, *least_error_powers(amplitudes, snr))
    assert found.fun * (1 - 1e-3) <= ours <= found.fun * (1 + 1e-9)


@pytest.mark.parametrize(("cut", "snr_db"), [(0.1, 7.506), (0.5, 14.217), (0.9, 24.896)])
def test_baa_receives_the_check_values(cut, snr_db):
    subchannels = Subchannels(Fading(Channel(), 0), -math.log(1 - cut))
    received_w = 0.1 / (1000 * 100**3 * subchannels.inversion_cost())
    assert 10 * math.log10(received_w / 1e-11) == pytest.approx(snr_db, abs=5e-4)
    assert 1 - subchannels.gains(np.random.default_rng(0), 100_000).mean() == pytest.approx(cut, abs=0.006)


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_subchannels_fade_as_blocks_do(kind):
    fading = Fading(Channel(**kind), 1)
    power, gain = fading.state(0, 0, 1, BLOCKS, 0.0)
    subchannels, kept = Subchannels(fading, 0.3), power >= 0.3
    assert subchannels.inversion_cost() == pytest.approx(np.mean(kept / power), rel=0.03)
    gains = subchannels.gains(np.random.default_rng(0), len(BLOCKS))
    assert (gains.mean(), gains.var()) == pytest.approx(
        ((kept * gain).mean(), (kept * gain).var()), abs=0.025
    )


@pytest.mark.parametrize("devices", [20, 100])
def test_inversion_has_5_to_7_db_more_noise_than_baa(devices):
    powers, ones = np.random.default_rng(0).exponential(size=(500, devices)), np.ones(devices)
    noise = np.mean([1 / invert_channels(ones[p >= 0.1], p[p >= 0.1])[0] for p in powers])
    excess_db = 10 * math.log10(noise / Subchannels(Fading(Channel(), 0), 0.1).inversion_cost())
    assert 4.5 < excess_db < 7.5


@pytest.mark.parametrize(("antennas", "floor"), list(enumerate([0, 0.14, 0.39, 0.78, 0.95, 0.97, 1], 2)))
def test_the_combiner_is_feasible_at_least_as_often_as_in_the_paper(antennas, floor):
    rng = np.random.default_rng(antennas)
    feasible = []
    for channels in rayleigh(rng, 150, 20, antennas):
        combiner = max_min_combiner(channels, rng)
        feasible.append(
            (np.vdot(combiner, combiner).real / np.abs(channels @ combiner.conj()) ** 2).max() <= 10**0.3
        )
    assert np.mean(feasible) >= floor - 0.03


def test_with_two_antennas_the_combiner_is_as_good_as_a_grid():
    rng = np.random.default_rng(0)
    tilt, turn = (
        each.ravel() for each in np.meshgrid(np.linspace(0, np.pi / 2, 80), np.linspace(0, 2 * np.pi, 240))
    )
    grid = np.array([np.cos(tilt), np.sin(tilt) * np.exp(1j * turn)])
    for channels in rayleigh(rng, 20, 8, 2) * 10 ** rng.uniform(-7, -6, (20, 8, 1)):
        ours = np.abs(channels @ max_min_combiner(channels, rng).conj()).min()
        assert ours >= 0.99 * np.abs(channels @ grid).min(axis=0).max()


@pytest.mark.parametrize(
    "transceiver", [transceivers.inversion, transceivers.optimal, transceivers.FixedGain()]
)
def test_gains_and_noise_are_those_of_complex_signals_at_the_antennas(transceiver):
    rng = np.random.default_rng(0)
    true, weights, scales = rayleigh(rng, 5, 3), np.full(5, 0.2), np.array([0, 1, 2, 3, 4.0])
    estimated = true + 0.3 * rayleigh(rng, 5, 3)
    design = transceiver(
        transceivers.Senders(1, "update", np.arange(5), estimated, weights, scales, weights, rng)
    )
    assert (
        np.abs(design.transmit).max() == pytest.approx(1, abs=0.5)
        and np.abs(design.transmit).max() <= 1 + 1e-12
    )
    signals = rng.normal(size=(5, 50_000))
    at_antennas = (true.T * design.transmit) @ signals + rayleigh(rng, 3, 50_000)
    heard = transceivers.reception(design, true)
    noise = design.receive * (design.combiner.conj() @ at_antennas).real - heard.gain @ signals
    assert np.mean(noise**2) == pytest.approx(heard.variance, rel=0.025)
    assert (heard.gain**2 / heard.variance <= heard.best_snr).all()
    if transceiver is not transceivers.optimal:
        assert transceivers.reception(design, estimated).gain == pytest.approx(weights * scales)


@pytest.mark.parametrize("kind", [{}, {"doppler_hz": 30}, {"fading": "rician", "rician_k_db": -200}], ids=str)
def test_combined_rayleigh_fades_are_gamma_distributed(kind):
    fading, devices = Fading(Channel(antennas=4, **kind), 1), np.arange(3000)
    power, _ = fading.state(devices, 0, 1, 0, 0.0)
    assert stats.kstest(power, stats.gamma(4).cdf).pvalue > 1e-3
    fades = fading.vectors(devices, 0, 1, 0, 0.0)[0]
    assert power == pytest.approx(np.sum(np.abs(fades) ** 2, axis=1))
    assert np.array_equal(fades[:, 0], Fading(Channel(**kind), 1).coefficients(devices, 0, 1, 0, 0.0)[0])


def test_combining_with_an_estimate_leaves_its_error_over_its_power():
    power, gain = Fading(Channel(antennas=4, estimate_error=0.2), 1).state(0, 0, 1, BLOCKS, 0.0)
    assert np.mean((gain - 1) ** 2 * power) == pytest.approx(0.2 / 2, rel=0.04)


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_the_twins_discount_and_the_chance_of_loss_follow_the_antennas(kind):
    channel = Channel(antennas=3, **kind)
    fading = Fading(channel, 1)
    power, _ = fading.state(0, 0, 1, BLOCKS, 0.0)
    assert fading_discount(channel) == pytest.approx(stats.gmean(power), rel=0.015)
    if not channel.estimate_error:
        assert outage(np.array(3.0), 2, fading.scattered_share, 3) == pytest.approx(
            np.mean(power < 2), abs=0.015
        )
    if not kind:
        assert fading_discount(channel) == pytest.approx(math.exp(special.digamma(3)))
