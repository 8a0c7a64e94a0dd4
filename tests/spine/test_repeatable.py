"""One scenario and seed give the same bits, however the devices are placed."""

import pytest

from tests.running import rows, run

UPLINKS = {
    "analog": {"channel.uplink": "analog", "channel.snr_db": 5, "relay.share": 0.3, "allocation.blocks": 10},
    "digital": {"channel.packet_error_rate": 0.1, "channel.jitter_s": 0.001, "relay.share": 0.3},
    "aircomp": {"channel.uplink": "aircomp", "channel.snr_db": 5},
}


@pytest.mark.parametrize("uplink", UPLINKS)
def test_hosts_and_arrival_order_change_nothing(tmp_path, uplink):
    changes = UPLINKS[uplink] | {"data.partition": "dirichlet"}
    shuffled = changes | {"training.algorithm": "probes:Dawdling"}
    results = [run(tmp_path, changes, hosts=hosts) for hosts in (1, 2)] + [run(tmp_path, shuffled, hosts=10)]
    assert len({result.model_sha256 for result in results}) == 1
    assert rows(results[0].folder, "transmissions") == rows(results[2].folder, "transmissions")


def test_another_seed_gives_another_model(tmp_path):
    assert run(tmp_path, {"seed": 1}).model_sha256 != run(tmp_path, {"seed": 2}).model_sha256


def test_a_run_folders_scenario_repeats_the_run(tmp_path):
    first = run(tmp_path, UPLINKS["analog"] | {"seed": 7})
    assert run(tmp_path, scenario=first.folder / "scenario.toml").model_sha256 == first.model_sha256
