import socket
import ssl
import threading
from http.client import HTTPException
from urllib.error import HTTPError

import pytest

from airloom import exporter
from airloom_core.errors import BadInput
from airloom_core.wire.credentials import Credentials
from tests.metrics.prometheus import get
from tests.running import free_port, wait_until


def rounds(value):
    family = {"name": "rounds", "documentation": "", "typ": "gauge", "samples": [("rounds", {}, value)]}
    return {"kind": "metrics", "node": "ap", "role": "ap", "families": [family]}


def ignore(event):
    pass


def test_off_loopback_a_scrape_needs_tls_and_the_token(monkeypatch):
    monkeypatch.setattr(exporter, "LAST_SCRAPE_WAIT_S", 0)
    credentials, port = Credentials.with_tls(), free_port()
    trust = ssl.create_default_context(cadata=credentials.certificate)
    trust.check_hostname = False
    url = f"https://127.0.0.1:{port}"
    with (
        exporter.export_metrics(port, ignore, "0.0.0.0", credentials) as watch,
        socket.create_connection(("127.0.0.1", port)),  # says nothing, and must hold nobody up
    ):
        watch(rounds(3))
        assert 'rounds{node="ap",role="ap"} 3.0' in get(f"{url}/metrics", credentials.token, trust)
        assert get(f"{url}/healthz", tls=trust) == ""
        for token in (None, "another"):
            with pytest.raises(HTTPError, match="401"):
                get(f"{url}/metrics", token, trust)
        with pytest.raises((OSError, HTTPException)):
            get(f"http://127.0.0.1:{port}/metrics", credentials.token)


def test_metrics_never_leave_loopback_in_the_clear():
    with pytest.raises(BadInput, match="needs TLS"), exporter.export_metrics(0, ignore, "0.0.0.0"):
        pass


def test_a_taken_port_is_a_clear_error():
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(BadInput, match="cannot listen"),
        exporter.export_metrics(taken.getsockname()[1], ignore),
    ):
        pass


def test_the_port_stays_for_one_scrape_after_the_end_and_a_health_check_is_none():
    port, seen = free_port(), []

    def run():
        with exporter.export_metrics(port, seen.append) as watch:
            watch(rounds(7))

    node = threading.Thread(target=run)
    node.start()
    wait_until(lambda: any("final metrics" in event.get("text", "") for event in seen))
    get(f"http://127.0.0.1:{port}/healthz")
    node.join(0.5)
    assert get(f"http://127.0.0.1:{port}/metrics").endswith(" 7.0\n")
    node.join(exporter.LAST_SCRAPE_WAIT_S / 2)
    assert not node.is_alive()
