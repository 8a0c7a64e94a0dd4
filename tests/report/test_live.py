"""The dashboard."""

import http.client
import json
import subprocess
from contextlib import closing
from urllib.parse import urlsplit

import psutil
import pytest

import airloom
from airloom.report.live import show_live
from tests.running import AIRLOOM


def get(url, path, host=None):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)) as connection:
        connection.request("GET", path, headers={"Host": host} if host else {})
        return connection.getresponse().status


def test_a_real_run_is_followed_to_its_end(tmp_path, visit):
    out = tmp_path / "run"
    command = [*AIRLOOM, "run", "demo", "--dashboard", "--realtime=0.001", "--hosts=1", f"--out={out}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            page = visit(process.stderr.readline().split()[-1])
            assert page.inner_text(".status") == "running"
            while not (out / "rounds.csv").exists():
                page.wait_for_timeout(50)
        finally:
            process.terminate()
            process.communicate()
    page.wait_for_selector("main[data-drawn=interrupted]")


def test_the_page_grows_keeps_its_slider_and_ends_as_the_report(twin, copy, visit):
    rounds = (copy / "rounds.csv").read_text().splitlines(keepends=True)
    (copy / "rounds.csv").write_text("".join(rounds[:4]))
    with show_live(copy) as url:
        page = visit(url)
        assert page.inner_text(".status") == "running"
        with (copy / "rounds.csv").open("a", buffering=1) as file:
            page.get_by_text("Round 3, at").wait_for()
            file.write("".join(rounds[4:6]))
            page.get_by_text("Round 5, at").wait_for()
            page.get_by_label("Time", exact=True).fill("1")
            file.write("".join(rounds[6:]))
    page.wait_for_selector("main[data-drawn=completed]")
    assert page.get_by_text("Round 2, at").count() == 1
    report = visit(twin.folder / "report.html")
    for part in (".tiles", "footer", "[data-chart=energy_by_device]"):
        assert page.inner_text(part) == report.inner_text(part)


def test_only_its_own_page_is_served_and_only_on_loopback(copy):
    with show_live(copy) as url:
        root, port = urlsplit(url).path, urlsplit(url).port
        sockets = psutil.Process().net_connections()
        assert [s.laddr.ip for s in sockets if s.status == "LISTEN" and s.laddr.port == port] == ["127.0.0.1"]
        for host in (None, "localhost", "LOCALHOST:8000", f"[::1]:{port}"):
            assert get(url, root, host) == 200
        for host in ("example.test", f"localhost.example.test:{port}", "127.0.0.1:80@example.test"):
            assert get(url, root, host) == get(url, f"{root}events", host) == 403
        for path in ("/", "/events", f"{root}model.npz", f"{root}../copy/rounds.csv"):
            assert get(url, path) == 404
    with pytest.raises(ConnectionRefusedError):
        get(url, root)


def test_an_unreadable_run_is_said_to_be_so(copy):
    with show_live(copy) as url, closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        (copy / "rounds.csv").write_text("nonsense\n")
        connection.request("GET", f"{urlsplit(url).path}events")
        assert (
            "rounds.csv" in json.loads(connection.getresponse().readline().removeprefix(b"data: "))["alert"]
        )
    assert airloom.Result(copy).status == "completed"
