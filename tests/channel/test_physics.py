"""The channel's functions against closed forms. Tolerances are about four standard errors."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from airloom_core.channel import analog, digital
from airloom_core.channel.aircomp import invert_channels
from airloom_core.channel.fading import Fading
from airloom_core.randomness import Purpose, generator, normals, uniform
from airloom_core.scenario.radio import Channel

DRAWS = 100_000
BLOCKS = np.arange(DRAWS)
LEAST_P_VALUE = 1e-3
CORRELATION = 4 / math.sqrt(DRAWS)

UPLOADS = st.lists(
    st.tuples(st.floats(1e-6, 10), st.floats(1e-2, 1e4), st.floats(0, 100)), min_size=1, max_size=5
).map(lambda uploads: np.array(uploads).T)


def airtimes(fading, uploads, first_device=0):
    bits_per_hz, snr, limit_s = uploads

    def snr_in(rows, intervals):
        return snr[rows] * fading.state(first_device + rows, False, 1, intervals, 0.0)[0]

    return digital.fading_airtime(bits_per_hz, snr_in, 0.01, limit_s)


def rng(block=0):
    return generator(1, Purpose.NOISE, 0, 0, block)


def fade_power(**channel):
    return Fading(Channel(**channel), 1).state(3, False, 1, BLOCKS, 0.0)[0]


def test_normals_are_gaussian_independent_and_reach_the_tails():
    values = normals(rng(), 10 * DRAWS + 1, 2.0) / 2
    assert stats.kstest(values, "norm").pvalue > LEAST_P_VALUE
    assert np.mean(np.abs(values) > 3) == pytest.approx(2 * stats.norm.sf(3), rel=0.08)
    first, second = values[:DRAWS], values[5 * DRAWS + 1 :][:DRAWS]  # these share their radius
    assert abs(np.corrcoef(first**2, second**2)[0, 1]) < CORRELATION


@pytest.mark.parametrize("snr_db", [-40, 0, 20])
def test_noise_variance_times_snr_is_one(snr_db):
    snr, values = 10 ** (snr_db / 10), np.linspace(0, 1, DRAWS, dtype=np.float32)
    assert np.var(analog.add_noise(values, snr, rng()) - values) * snr == pytest.approx(1, rel=0.02)


def test_a_copy_has_the_noise_of_an_equalised_complex_channel():
    mean_snr, fade, plain = 2.5, 0.3 - 0.8j, np.random.default_rng(0)
    noise = (plain.normal(size=DRAWS) + 1j * plain.normal(size=DRAWS)) / math.sqrt(2)
    equalised = (noise / (math.sqrt(mean_snr) * fade)).real
    assert np.var(equalised) * analog.copy_snr(mean_snr, abs(fade) ** 2) == pytest.approx(1, rel=0.02)


@pytest.mark.parametrize("maximal_ratio", [True, False])
def test_combined_copies_have_the_variance_that_the_combiner_states(maximal_ratio):
    snrs = np.array([0.5, 4.0, 1.5])
    copies = [analog.add_noise(np.ones(DRAWS, np.float32), snr, rng(n)) for n, snr in enumerate(snrs)]
    combiner = analog.Combiner(maximal_ratio, copies[0], snrs[0])
    for copy, snr in zip(copies[1:], snrs[1:], strict=True):
        combiner.add(copy, snr)
    assert combiner.snr == pytest.approx(snrs.sum() if maximal_ratio else 9 / (1 / snrs).sum())
    assert np.var(combiner.values) * combiner.snr == pytest.approx(1, rel=0.02)


def test_rayleigh_power_is_exponential_with_the_textbook_outage():
    power = fade_power(fading="rayleigh")
    assert stats.kstest(power, "expon").pvalue > LEAST_P_VALUE
    assert np.mean(power < 0.1) == pytest.approx(1 - math.exp(-0.1), abs=0.004)


@pytest.mark.parametrize("k_db", [-3, 6, 15])
def test_rician_amplitude_follows_the_rice_distribution(k_db):
    k = 10 ** (k_db / 10)
    rice = stats.rice(math.sqrt(2 * k), scale=math.sqrt(0.5 / (1 + k)))
    assert (
        stats.kstest(np.sqrt(fade_power(fading="rician", rician_k_db=k_db)), rice.cdf).pvalue > LEAST_P_VALUE
    )


def test_no_fading_is_unit_gain():
    assert (fade_power(fading="none") == 1).all()


def test_fades_are_independent_over_blocks_devices_routes_rounds_and_seeds():
    def power(seed=1, device=3, via_uav=False, round=1, shift=0):
        return Fading(Channel(), seed).state(device, via_uav, round, BLOCKS + shift, 0.0)[0]

    for other in (power(shift=1), power(device=4), power(via_uav=True), power(round=2), power(seed=2)):
        assert abs(np.corrcoef(power(), other)[0, 1]) < CORRELATION


@pytest.mark.parametrize("lag_s", [0.002, 0.01, 0.02, 0.05])
def test_doppler_fading_correlates_as_a_bessel_function(lag_s):
    fading, devices = Fading(Channel(doppler_hz=34), 1), np.arange(8000)
    now, later = (fading.coefficients(devices, False, 0, 0, time_s)[0] for time_s in (1.0, 1.0 + lag_s))
    assert np.mean(abs(now) ** 2) == pytest.approx(1, abs=0.05)
    assert np.mean(now * later.conj()).real == pytest.approx(special.j0(2 * np.pi * 34 * lag_s), abs=0.05)


def test_an_imperfect_estimate_misses_the_stated_power_and_is_orthogonal_to_its_error():
    fade, estimate = Fading(Channel(estimate_error=0.2), 1).coefficients(0, False, 1, BLOCKS, 0.0)
    assert np.mean(abs(fade - estimate) ** 2) == pytest.approx(0.2, rel=0.02)
    assert abs(np.mean((fade - estimate) * estimate.conj())) < CORRELATION


def test_a_long_upload_runs_at_the_ergodic_capacity():
    snr, fading = 10.0, Fading(Channel(), 1)
    capacity = math.exp(1 / snr) * special.exp1(1 / snr) / math.log(2)
    airtime = airtimes(fading, np.array([[1e3], [snr], [1e4]]))
    assert airtime.through
    assert airtime.seconds == pytest.approx(1e3 / capacity, rel=0.01)


@given(UPLOADS)
def test_constant_fades_give_shannons_airtime_or_the_limit(uploads):
    bits_per_hz, snr, limit_s = uploads
    needed_s = bits_per_hz / np.log2(1 + snr)
    for airtime in (airtimes(Fading(Channel(fading="none"), 1), uploads), digital.steady_airtime(*uploads)):
        assert airtime.seconds == pytest.approx(np.minimum(needed_s, limit_s))
        assert airtime.mean_snr == pytest.approx(snr)
        assert ((airtime.through == (needed_s <= limit_s)) | np.isclose(needed_s, limit_s)).all()


@given(UPLOADS)
def test_an_airtime_has_the_same_bits_alone_as_in_a_frame(uploads):
    fading = Fading(Channel(), 1)
    alone = [airtimes(fading, uploads[:, [n]], n) for n in range(uploads.shape[1])]
    assert np.array_equal(np.concatenate(alone, axis=1), airtimes(fading, uploads))


def test_each_packet_is_sent_a_geometric_number_of_times():
    draws = np.array([digital.resent(25_000, 10_000, 0.2, rng(n)) for n in range(8000)])
    assert draws.mean(axis=0) == pytest.approx(np.array([3, 25_000]) * 0.2 / 0.8, rel=0.06)


@given(st.lists(st.tuples(st.floats(1e-3, 1e3), st.floats(1e-3, 1e3)), min_size=1, max_size=8))
def test_channel_inversion_aligns_every_sender_within_full_power(senders):
    amplitudes, snr = np.array(senders).T
    sum_snr, power_share = invert_channels(amplitudes, snr)
    assert power_share.max() == 1
    assert power_share * snr / sum_snr == pytest.approx(amplitudes**2)


@given(st.integers(0, 2**63 - 1), st.integers(0, 99_999), st.integers(0, 2**32))
def test_a_draw_depends_on_its_key_alone(seed, device, block):
    alone = uniform(seed, Purpose.FADING, device, 1, block)[0]
    assert alone == uniform(seed, Purpose.FADING, [0, device], 1, [5, block])[1]
    assert 0 < alone < 1
