"""Nodes that nobody launches: they dial in, are cut off, and are turned away."""

import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psutil
import pytest

from airloom_core.errors import BadInput
from airloom_core.wire.credentials import Credentials
from benchmarks.kills import CASES, Command, differences, rounds_played
from tests.faults.helpers import Cable, Site, free_address, play, resume, summary
from tests.running import settings, wait_until

CHANGES = CASES["scaffold"] | {"training.rounds": 20, "recovery.checkpoint_every_s": 0.1}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return play(tmp_path_factory.mktemp("unbroken"), CHANGES)


def test_nodes_that_start_first_join_at_advertised_addresses_and_outlast_the_ap(tmp_path, unbroken):
    ap_bind, relay_bind, folder = free_address(), free_address(), tmp_path / "run"
    defaults = tmp_path / "defaults.toml"
    defaults.touch()
    keys = ("--credentials", tmp_path / "keys")
    with Cable(ap_bind) as to_ap, Cable(relay_bind) as to_relay:
        joining = ("--ap", to_ap.address, "--wait", 60, *keys)
        host = Command("node", "device", *joining)
        relay = Command("node", "relay", *joining, "--bind", relay_bind, "--advertise", to_relay.address)
        serving = (
            "node",
            "ap",
            defaults,
            *settings(CHANGES),
            "--out",
            folder,
            "--resume",
            "--no-report",
            *keys,
        )
        serving += ("--bind", ap_bind, "--advertise", to_ap.address)
        first = Command(*serving, "--realtime", unbroken.virtual_time_s / 20)
        wait_until(lambda: rounds_played(folder) >= 2)
        first.process.kill()
        assert to_ap.address in first.end()[1]
        assert [node.end()[0] for node in (Command(*serving), host, relay)] == [0, 0, 0]
    assert differences(folder, unbroken.folder) == []
    assert len(to_relay.carried) > 20 * 650 * 4
    for secret in (b"scaffold", (tmp_path / "keys" / "token").read_bytes()):
        assert secret not in to_ap.carried


@pytest.mark.parametrize("link", ["host to AP", "relay to AP", "host to relay"])
def test_a_link_that_is_cut_twice_is_made_again(tmp_path, unbroken, link):
    folder, relay_bind = tmp_path / "run", free_address()
    with Site(folder, CHANGES, realtime=unbroken.virtual_time_s / 1.5) as site:
        with Cable(relay_bind if link == "host to relay" else site.address) as cable:
            address = dict.fromkeys(("host to AP", "relay to AP"), site.address) | {link: cable.address}
            site.start("device", "far", ap_address=address["host to AP"])
            advertise = address.get("host to relay")
            site.start(
                "relay", "relay", ap_address=address["relay to AP"], bind=relay_bind, advertise=advertise
            )
            for round in (2, 8):
                wait_until(lambda round=round: rounds_played(folder) >= round)
                cable.cut()
            assert site.event("ap", "exit")["status"] == 0
        assert cable.connections > 1
    assert differences(folder, unbroken.folder) == []


@pytest.mark.parametrize("lost", ["far", "relay"])
def test_a_node_that_stays_away_fails_the_run_by_name(tmp_path, unbroken, lost):
    folder, relay_bind = tmp_path / "run", free_address()
    with Site(folder, CHANGES | {"recovery.wait_s": 3}, realtime=unbroken.virtual_time_s / 4) as site:
        with Cable(site.address if lost == "far" else relay_bind) as cable:
            site.start("device", "far", ap_address=cable.address if lost == "far" else site.address)
            site.start("relay", "relay", bind=relay_bind, advertise=None if lost == "far" else cable.address)
            wait_until(lambda: rounds_played(folder) >= 2)
            cable.cut(for_good=True)
            ending = site.event("ap", "exit")
        assert ending["status"] == 1 and lost in ending["message"] and "recovery.wait_s" in ending["message"]
    assert (summary(folder)["status"], summary(folder)["rounds"]) == ("failed", rounds_played(folder))
    resume(folder)
    assert differences(folder, unbroken.folder) == []


def test_a_host_with_other_data_or_credentials_is_told_why_and_the_right_one_joins(tmp_path):
    table = tmp_path / "data.csv"
    rows = "x,y\n" + "".join(f"{n},{'ab'[n % 2]}\n" for n in range(60))
    table.write_text(rows)
    changes = {"data.path": str(table), "data.label": "y", "relay.share": 0, "training.rounds": 2}
    keys = Credentials.with_tls()
    with Site(tmp_path / "run", changes, credentials=keys) as site:
        site.event("ap", "missing")  # it has read the data
        table.write_text(rows.replace("\n7,", "\n8,"))
        strangers = {
            "its data is not the AP's": keys,
            "the token is not this run's": replace(keys, token="x" * 43),
            "has another certificate": replace(Credentials.with_tls(), token=keys.token),
        }
        for reason, credentials in strangers.items():
            site.start("device", "stranger", credentials=credentials)
            ending = site.event("stranger", "exit")
            assert ending["status"] == 2 and reason in ending["message"]
        table.write_text(rows)
        site.start("device", "host")
        assert site.event("ap", "exit")["status"] == 0


@pytest.mark.parametrize("name", ["127.0.0.1", "localhost"])
def test_a_taken_port_is_an_error_even_if_its_owner_would_share_it(tmp_path, name):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        bind = f"{name}:{taken.getsockname()[1]}"
        arguments = ("--bind", bind, "--out", tmp_path / "run", "--credentials", tmp_path / "keys")
        status, log = Command("node", "ap", *arguments).end()
    assert status == 2 and f"cannot listen on {bind}: the port is taken" in log
    assert not (tmp_path / "run").exists()


def test_a_token_never_leaves_loopback_without_tls():
    Credentials().check_reach("localhost:7070")
    with pytest.raises(BadInput, match="needs TLS"):
        Credentials().check_reach("0.0.0.0:7070")


@pytest.mark.parametrize("name", ["token", "certificate.pem", "key.pem"])
@pytest.mark.parametrize("damage", [b"", b"\xff\x00 half"])
def test_credentials_are_private_and_damage_to_them_is_named(tmp_path, name, damage):
    Credentials.with_tls().save(tmp_path / "keys")
    assert (tmp_path / "keys" / name).stat().st_mode & 0o077 == 0
    Credentials.load(tmp_path / "keys", serving=True)
    (tmp_path / "keys" / name).write_bytes(damage)
    with pytest.raises(BadInput, match="damaged"):
        Credentials.load(tmp_path / "keys", serving=True)


def test_runs_at_once_in_one_process_do_not_clash_and_leave_nothing_open(tmp_path, unbroken):
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda n: play(tmp_path / str(n), CHANGES), range(3)))
    assert [differences(result.folder, unbroken.folder) for result in results] == [[], [], []]
    this = psutil.Process()
    before = this.num_fds(), this.num_threads()
    play(tmp_path / "more", CHANGES)
    wait_until(lambda: this.num_fds() <= before[0] and this.num_threads() <= before[1])
    wait_until(lambda: len(this.children(recursive=True)) == len(this.children()))
