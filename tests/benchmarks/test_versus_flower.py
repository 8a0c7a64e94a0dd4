"""The benchmark's harness, but for Flower itself, which has an environment of its own."""

from dataclasses import replace

import numpy as np
import psutil
import pytest

from benchmarks.versus_flower.contenders import AIRLOOM, BARE, IDEAL, RELAYED, write_data
from benchmarks.versus_flower.job import Job
from benchmarks.versus_flower.measure import Timing, final_weights, timed
from benchmarks.versus_flower.tables import WEIGHTS_TOLERANCE, Cell, report
from tests import needs


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    needs.data("mnist")
    needs.program("unshare")
    needs.program("ip")
    job = Job("light", 100, 2, str(tmp_path_factory.mktemp("shards")), out="")
    write_data(job.devices, job.data)
    return job


def test_airloom_and_the_bare_loop_do_the_same_work(job):
    ours, expected = final_weights(IDEAL, job), final_weights(BARE, job)
    assert np.abs(ours - expected).max() < WEIGHTS_TOLERANCE * np.abs(expected).max()


def test_a_timed_run_leaves_no_process(job):
    before = set(psutil.Process().children(recursive=True))
    timing = timed(RELAYED, replace(job, rounds=10**6), 0.1)
    assert min(timing.rate, timing.launch_s, timing.memory_mb) > 0
    assert set(psutil.Process().children(recursive=True)) <= before


def test_the_median_of_the_repeats_ratios_is_judged_against_the_fastest_mode():
    rates = {AIRLOOM: [500, 700, 2000], BARE: [5000] * 3, "grpc": [100, 200, 250], "simulation": [90]}
    timings = {name: [Timing(rate, 1.0, 100.0) for rate in repeats] for name, repeats in rates.items()}
    timings["messages"] = [Timing(0.0, np.inf, 100.0, hopeless=True)]
    text = report([Cell("light", 10, timings, {AIRLOOM: np.nan})])
    assert "| 700 | 200 (grpc) | 5,000 | **5** (3.5–8), target 6 MISSED |" in text
    assert "| 90.0 | 100 | no round in 30 s |" in text
    assert "DIFFERENT" in text


def test_the_networks_have_the_sizes_that_the_manual_states():
    needs.module("torch")
    from benchmarks.versus_flower.networks.job import NetworkJob

    sizes = [NetworkJob(network, "", 1).initial().size for network in ("SmallCnn", "Dense", "LargeCnn")]
    assert sizes == [21_840, 199_210, 1_663_370]


def test_a_network_is_timed_and_judged_against_its_target(job):
    needs.module("torch")
    from benchmarks.versus_flower.networks import __main__ as networks

    bare = networks.timed(networks.BARE, networks.NetworkJob("Dense", job.data, 1), 2, 0)
    assert bare.accuracy > 0.3 and min(bare.round_s, bare.cpu_s, bare.memory_mb) > 0
    timings = {AIRLOOM: replace(bare, round_s=0.1), "simulation": replace(bare, round_s=0.2)}
    assert "| 0.2 | **2.00**, target 2.2 MISSED |" in networks.report({"Dense": timings}, 2)
