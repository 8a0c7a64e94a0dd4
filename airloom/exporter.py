"""Serving nodes' metrics to Prometheus. Nodes send their values as events, so one port shows them all."""

import hmac
import socket
import ssl
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from socketserver import ThreadingTCPServer
from typing import Any

from prometheus_client import CollectorRegistry, Metric, MetricsHandler

from airloom.runtimes.runtime import Event
from airloom_core.errors import BadInput, RunFailed
from airloom_core.wire.credentials import Credentials, is_loopback

LAST_SCRAPE_WAIT_S = 20.0
_POLL_S = 0.05


class _Latest:
    """A Prometheus collector of what each node last sent."""

    def __init__(self) -> None:
        self._events: dict[str, Event] = {}

    def watch(self, event: Event) -> None:
        if event["kind"] == "metrics":
            self._events[event["node"]] = event

    def collect(self) -> Iterable[Metric]:
        families: dict[str, Metric] = {}
        for node, event in sorted(self._events.items()):
            about = {"role": event["role"], "node": node} | (
                {"run": event["run"]} if event.get("run") else {}
            )
            for sent in event["families"]:
                for name, labels, value in sent["samples"]:
                    if sent["name"] not in families:
                        families[sent["name"]] = Metric(sent["name"], sent["documentation"], sent["typ"])
                    families[sent["name"]].add_sample(name, labels | about, value)
        return families.values()


class _Handler(MetricsHandler):
    server: "_Server"
    timeout = 10

    def do_GET(self) -> None:
        given = self.headers.get("Authorization", "").encode()
        if self.path == "/healthz":
            self.send_response(HTTPStatus.OK)
            self.end_headers()
        elif self.path.partition("?")[0] != "/metrics":
            self.send_error(HTTPStatus.NOT_FOUND, "the metrics are at /metrics")
        elif self.server.authorization and not hmac.compare_digest(given, self.server.authorization):
            self.send_error(HTTPStatus.UNAUTHORIZED, "the token is not this run's")
        else:
            final = self.server.run_over
            super().do_GET()
            if final:
                self.server.scraped_last.set()

    def handle(self) -> None:
        with suppress(OSError):  # a client that hangs up or speaks no TLS
            super().handle()


class _Server(ThreadingTCPServer):
    """Open on loopback; anywhere else, behind TLS and the token."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, host: str, port: int, registry: CollectorRegistry, credentials: Credentials) -> None:
        credentials.check_reach(f"{host}:{port}")
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        handler: Any = _Handler.factory(registry)
        try:
            super().__init__((host.strip("[]"), port), handler)
        except OSError as error:
            raise BadInput(f"metrics_port: cannot listen on {host}:{port}: {error.strerror}") from None
        self.run_over = False
        self.scraped_last = threading.Event()
        self.authorization = b""
        scheme = "http"
        if not is_loopback(f"{host}:{port}"):
            self.authorization = f"Bearer {credentials.token}".encode()
            scheme = "https"
            # Each handshake is left to its own thread, so that a silent client holds up no other.
            self.socket = _tls(credentials).wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )
        self.url = f"{scheme}://{host}:{self.server_address[1]}/metrics"


def _tls(credentials: Credentials) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile("w") as file:
        print(credentials.certificate, credentials.key, sep="\n", file=file, flush=True)
        try:
            context.load_cert_chain(file.name)
        except ssl.SSLError:
            raise BadInput("the certificate and key are no pair; see `airloom credentials`") from None
    return context


@contextmanager
def export_metrics(
    port: int,
    watch: Callable[[Event], None],
    host: str = "127.0.0.1",
    credentials: Credentials | None = None,
) -> Iterator[Callable[[Event], None]]:
    """`watch`, extended to serve metrics. The port stays open until the final values have been scraped."""
    latest = _Latest()
    registry = CollectorRegistry()
    registry.register(latest)
    server = _Server(host, port, registry, credentials or Credentials())
    threading.Thread(target=server.serve_forever, args=[_POLL_S], daemon=True).start()

    def note(text: str) -> None:
        watch({"kind": "note", "text": text})

    def watch_both(event: Event) -> None:
        latest.watch(event)
        watch(event)

    def linger() -> None:
        server.run_over = True
        with suppress(KeyboardInterrupt):  # the run is over; only the wait is cut short
            note(f"waiting up to {LAST_SCRAPE_WAIT_S:g} s for the final metrics to be scraped")
            server.scraped_last.wait(LAST_SCRAPE_WAIT_S)

    try:
        note(f"metrics are at {server.url}")
        yield watch_both
        linger()
    except RunFailed:
        linger()
        raise
    finally:
        server.shutdown()
        server.server_close()
