"""Serving nodes' metrics to Prometheus. Nodes send their values as events, so one port shows them all."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from prometheus_client import CollectorRegistry, Metric, start_http_server

from airloom.runtimes.runtime import Event
from airloom_core.errors import BadInput, RunFailed

LAST_SCRAPE_WAIT_S = 20.0
_ANSWER_S = 0.2


class _Latest:
    """A Prometheus collector of what each node last sent."""

    def __init__(self) -> None:
        self._events: dict[str, Event] = {}
        self.scraped = threading.Event()

    def watch(self, event: Event) -> None:
        if event["kind"] == "metrics":
            self._events[event["node"]] = event

    def collect(self) -> Iterable[Metric]:
        self.scraped.set()
        families: dict[str, Metric] = {}
        for node, event in sorted(self._events.items()):
            for sent in event["families"]:
                for name, labels, value in sent["samples"]:
                    if sent["name"] not in families:
                        families[sent["name"]] = Metric(sent["name"], sent["documentation"], sent["typ"])
                    families[sent["name"]].add_sample(
                        name, labels | {"role": event["role"], "node": node}, value
                    )
        return families.values()

    def wait_for_scrape(self) -> None:
        self.scraped.clear()
        if self.scraped.wait(LAST_SCRAPE_WAIT_S):
            time.sleep(_ANSWER_S)


@contextmanager
def export_metrics(host: str, port: int, watch: Callable[[Event], None]) -> Iterator[Callable[[Event], None]]:
    """`watch`, extended to serve metrics. The port stays open until the final values have been scraped."""
    latest, registry = _Latest(), CollectorRegistry()
    registry.register(latest)
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise BadInput(f"metrics_port: cannot listen on {host}:{port}: {error.strerror}") from None

    def note(text: str) -> None:
        watch({"kind": "note", "text": text})

    def watch_both(event: Event) -> None:
        latest.watch(event)
        watch(event)

    def linger() -> None:
        note(f"waiting up to {LAST_SCRAPE_WAIT_S:g} s for the final metrics to be scraped")
        with suppress(KeyboardInterrupt):  # the run is over; only the wait is cut short
            latest.wait_for_scrape()

    note(f"metrics are at http://{host}:{server.server_port}/metrics")
    try:
        yield watch_both
        linger()
    except RunFailed:
        linger()
        raise
    finally:
        server.shutdown()
        server.server_close()
