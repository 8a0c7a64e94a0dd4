"""Gains, reach and measured traces are those of the moment, during an upload too."""

import math

import numpy as np
import pytest
from scipy import integrate, optimize

import airloom
from tests.running import run
from tests.world.helpers import fcd

BITS, NOISE_W = 650 * 32, 10**-14.4
FIVE_SECONDS_OF_COMPUTING = {
    "devices.count": 2,
    "devices.cycles_per_sample": 31_250_000,
    "training.rounds": 1,
}
CLEAR = {"channel.fading": "none", "geometry.bs_m": [0, 0], "mobility.coordinates": "metres"}


def snr_at(distance_m, power_w=0.1):
    return power_w * 3 * (299_792_458 / (4 * math.pi * 915e6 * distance_m)) ** 2.65 / NOISE_W


def sent_on(tmp_path, second_vehicle, changes):
    """The transmissions of a parked vehicle and of one with the given x at each second."""
    steps = {time: {"parked": (100, 0)} for time in range(30)}
    for time, x_m in enumerate(second_vehicle):
        steps[time]["other"] = (x_m, 0)
    (tmp_path / "trace.xml").write_text(fcd(steps))
    changes = FIVE_SECONDS_OF_COMPUTING | CLEAR | {"mobility.trace": tmp_path / "trace.xml"} | changes
    return run(tmp_path, changes, hosts=1).table("transmissions").set_index("device")


@pytest.mark.parametrize("uplink", ["digital", "analog", "aircomp", "ideal"])
def test_a_vehicle_that_has_left_delivers_nothing(tmp_path, uplink):
    changes = {"channel.uplink": uplink} | dict.fromkeys(
        ["channel.fading", "geometry.bs_m"] * (uplink == "ideal")
    )
    sent = sent_on(tmp_path, [50, 50], changes)
    assert (sent.status[0], sent.status[1], sent.energy_j[1]) == ("delivered", "out_of_reach", 0)


@pytest.mark.parametrize(("uplink", "factor"), [("digital", 1), ("analog", 2)])
def test_a_vehicle_is_heard_from_where_it_is_when_it_sends(tmp_path, uplink, factor):
    sent = sent_on(tmp_path, range(20, 1000, 40), {"channel.uplink": uplink})
    assert sent.snr_db[1] == pytest.approx(10 * math.log10(factor * snr_at(220)), abs=0.01)


@pytest.mark.parametrize(
    "coherence", [{}, {"channel.fading": "rician", "channel.rician_k_db": 99, "channel.coherence_s": 60}]
)
def test_a_long_upload_takes_the_integral_of_its_rate(tmp_path, coherence):
    def bits_short(seconds):
        rate = lambda time_s: 1e6 * math.log2(1 + snr_at(220 + 40 * time_s, 3e-7))  # noqa: E731
        return integrate.quad(rate, 0, seconds)[0] - BITS

    changes = {"devices.power_w": 3e-7, "training.round_limit_s": 25} | coherence
    sent = sent_on(tmp_path, range(20, 1200, 40), changes)
    assert sent.airtime_s[1] == pytest.approx(optimize.brentq(bits_short, 0, 20), rel=5e-3)


def test_a_vehicle_that_leaves_during_its_upload_pays_until_then(tmp_path):
    sent = sent_on(tmp_path, [500] * 6, {"devices.power_w": 1e-6})
    assert (sent.status[1], sent.airtime_s[1], sent.energy_j[1]) == (
        "out_of_reach",
        pytest.approx(1),
        pytest.approx(1e-6),
    )


def test_a_measured_snr_changes_during_an_upload(tmp_path):
    (tmp_path / "snr.csv").write_text("time_s,snr_db\n0,30\n5,0\n6,10\n99,10\n")
    changes = {"channel.trace": tmp_path / "snr.csv", "channel.bandwidth_hz": 1e4, "devices.count": 1}
    sent = run(tmp_path, FIVE_SECONDS_OF_COMPUTING | changes).table("transmissions")
    assert sent.airtime_s[0] == pytest.approx(1 + (BITS - 1e4) / (1e4 * math.log2(11)), rel=1e-6)


@pytest.mark.parametrize(
    "policy",
    [{}, {"allocation.policy": "equal"}, {"allocation.blocks": 199}, {"allocation.policy": "importance"}],
)
@pytest.mark.parametrize("total_hz", [None, 6e6])
def test_all_of_one_band_is_shared_out_whatever_the_policy(tmp_path, policy, total_hz):
    changes = {
        "devices.count": 100,
        "scheduling.per_round": 3,
        "channel.total_bandwidth_hz": total_hz,
    } | policy
    sent = run(tmp_path, changes, hosts=1).table("transmissions")
    np.testing.assert_allclose(sent.groupby("round").bandwidth_hz.sum(), total_hz or 3e6)
    np.testing.assert_allclose(sent.bandwidth_hz, (total_hz or 3e6) / 3, rtol=0.06)


def test_a_run_in_which_nobody_was_ever_in_reach_fails(tmp_path):
    with pytest.raises(airloom.RunFailed, match="no device was in reach"):
        run(tmp_path, {"devices.online_s": 1e-6, "devices.offline_s": 1e9})
