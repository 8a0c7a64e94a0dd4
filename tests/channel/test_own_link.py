"""Users' links and transceivers work with everything else, and the examples do what they say."""

import numpy as np
import pytest

import airloom
from benchmarks.kills import differences
from tests.faults.helpers import play, resume
from tests.needs import ROOT
from tests.running import column

SURFACE = ROOT / "examples/reflecting_surface"
BUSY = {
    "control.policy": "air_own:half_power",
    "relay.share": 0.4,
    "channel.snr_db": 10,
    "training.rounds": 4,
}
BUSY |= {"faults.dropout": 0.2, "faults.stragglers": 0.3, "faults.garbage_devices": [2]}
BUSY |= {"training.algorithm": "air_own:FailsOnce", "recovery.checkpoint_every_s": 0}
CASES = {
    "a link from scratch": {"channel.uplink": "air_own:Repeating", "channel.antennas": 2},
    "a transceiver that remembers": {"channel.transceiver": "air_own:Fading"},
    "fixed gain": {"channel.transceiver": "fixed_gain", "channel.antennas": 2},
}


@pytest.mark.parametrize("case", CASES)
def test_a_run_resumed_on_one_host_equals_an_unbroken_one_on_three(tmp_path, case):
    marker = tmp_path / "marker"
    changes = BUSY | CASES[case] | {"training.settings": {"marker": str(marker)}}
    unbroken = play(tmp_path / "unbroken", changes, hosts=3)
    marker.touch()
    with pytest.raises(airloom.RunFailed, match="a bug of the user's"):
        play(tmp_path / "run", changes, hosts=1)
    marker.unlink()
    resume(tmp_path / "run", hosts=1)
    assert differences(tmp_path / "run", unbroken.folder) == []
    sent = unbroken.table("transmissions")
    assert {"delivered", "dropout"} <= set(sent.status) and set(sent.route) == {"bs", "uav"}
    if case == "a link from scratch":
        sent = sent[sent.status != "dropout"]
        np.testing.assert_allclose(sent.airtime_s, sent["round"] * 650 / 1e6)
        assert unbroken.radio_energy_j == pytest.approx(0.05 * sent.airtime_s.sum())
        assert unbroken.table("rounds").draw.nunique() == 4


def surface(folder, changes):
    return airloom.run(SURFACE, changes, out=folder, hosts=1, progress=False, report=False)


@pytest.mark.parametrize("elements", [4, 32])
def test_reflected_power_grows_as_the_square_of_the_elements(tmp_path, elements):
    alone = {"devices.count": 1, "channel.antennas": 1, "channel.truncation_db": -99, "training.rounds": 2}
    result = surface(tmp_path, alone | {"channel.settings": {"elements": elements, "direct_path": False}})
    snr = 10 ** (column(result.folder, "transmissions", "snr_db") / 10)
    assert snr == pytest.approx(2 * 0.1 * 1e-3 * elements**2)
    assert column(result.folder, "transmissions", "airtime_s") == pytest.approx(650 / 1e6)
    assert result.radio_energy_j == pytest.approx(2 * 0.1 * 650 / 1e6)


def test_the_surface_lowers_the_error_of_a_sum(tmp_path):
    helped = surface(tmp_path / "with", {"training.rounds": 3})
    plain = surface(tmp_path / "without", {"training.rounds": 3, "channel.settings.element_gain_db": -200})
    assert helped.table("rounds").sum_error.mean() < plain.table("rounds").sum_error.mean() / 3
    assert len((SURFACE / "surface.py").read_text().splitlines()) < 80
