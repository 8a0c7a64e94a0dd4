"""Faults that only missed pings reveal. Each takes a quarter of a minute, so all are played at once."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from benchmarks import kills
from benchmarks.kills import differences, find_node, rounds_played
from tests.faults.helpers import Cable, Site, free_address, play, resume, summary
from tests.running import PLUGINS, wait_until

CHANGES = kills.CASES["scaffold"] | {"training.rounds": 20, "recovery.checkpoint_every_s": 0.2}
STALL_S = 20  # longer than a ping and its time-out


def freeze(folder, speed, victim):
    run = kills.start(folder, CHANGES | {"recovery.wait_s": 5 if victim == "ap" else 60}, "--realtime", speed)
    kills.strike(run.process, run.is_running, folder, victim, 3, signal.SIGSTOP)
    return run.end()


def lose_packets(folder, speed):
    with Site(folder, CHANGES, realtime=speed) as site, Cable(site.address) as cable:
        site.start("device", "far", ap_address=cable.address)
        site.start("relay", "relay")
        wait_until(lambda: rounds_played(folder) >= 3)
        cable.cut(silently=True)
        return site.event("ap", "exit")["status"], cable.connections


def stall(folder):
    marker, metrics = folder.with_name("stalled"), free_address()
    changes = {"training.algorithm": "faults_plugins:Stalling", "code_dir": PLUGINS, "training.rounds": 3}
    changes |= {"training.settings.marker": marker, "training.settings.seconds": STALL_S}
    run = kills.start(folder, changes, "--metrics-port", metrics.partition(":")[2])
    wait_until(marker.exists)
    (port,) = [c.laddr.port for c in find_node(run.process, "ap").net_connections() if c.status == "LISTEN"]
    with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=10)
    answered = (health.status, scrape(metrics), marker.exists())
    while run.is_running():  # it waits for a scrape of the final values
        with suppress(OSError):
            scrape(metrics)
        time.sleep(0.5)
    return answered, *run.end()


def scrape(address):
    with build_opener(ProxyHandler({})).open(f"http://{address}/metrics", timeout=10) as page:
        return page.status


@pytest.fixture(scope="module")
def plays(tmp_path_factory):
    root = tmp_path_factory.mktemp("silence")
    speed = play(root / "unbroken", CHANGES).virtual_time_s / 4
    with ThreadPoolExecutor(5) as pool:
        futures = {name: pool.submit(freeze, root / name, speed, name) for name in ("host-0", "relay", "ap")}
        futures["cable"] = pool.submit(lose_packets, root / "cable", speed)
        futures["stall"] = pool.submit(stall, root / "stall")
    return root, futures


@pytest.mark.parametrize("victim", ["host-0", "relay"])
def test_a_frozen_node_is_replaced(plays, victim):
    root, futures = plays
    status, log = futures[victim].result()
    assert status == 0 and f"{victim} died; starting it again" in log
    assert differences(root / victim, root / "unbroken") == []


def test_a_frozen_ap_fails_the_run_which_can_be_resumed(plays):
    root, futures = plays
    status, log = futures["ap"].result()
    assert status == 1 and "could not join the AP" in log
    assert summary(root / "ap")["status"] == "failed"
    resume(root / "ap")
    assert differences(root / "ap", root / "unbroken") == []


def test_a_host_whose_packets_are_lost_dials_again(plays):
    root, futures = plays
    assert futures["cable"].result() == (0, 2)
    assert differences(root / "cable", root / "unbroken") == []


def test_a_long_update_stays_connected_while_health_and_metrics_answer(plays):
    answered, status, log = plays[1]["stall"].result()
    assert answered == (health_pb2.HealthCheckResponse.SERVING, 200, True)
    assert status == 0 and "rolling back" not in log and "again" not in log
