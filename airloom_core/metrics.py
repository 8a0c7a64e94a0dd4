"""The metrics that several roles have, and a registry's values in a form that fits in an event."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from prometheus_client import CollectorRegistry, Counter
from prometheus_client.metrics_core import CounterMetricFamily, Metric

Registry = CollectorRegistry | None
"""None where nobody asked for metrics."""


class SentCounters:
    """What a host or the relay puts on the wire."""

    def __init__(self, registry: Registry) -> None:
        self.uploads = Counter("airloom_sent_uploads", "Uploads sent.", registry=registry)
        self.bytes = Counter("airloom_sent_bytes", "Payload bytes put on the wire.", registry=registry)


class Refused:
    """Collects a receiver's count of uploads that answered no grant."""

    def __init__(self, count: Callable[[], int]) -> None:
        self._count = count

    def collect(self) -> Iterator[Metric]:
        yield CounterMetricFamily("airloom_refused_uploads", "Uploads that had no grant.", self._count())


def snapshot(registry: CollectorRegistry) -> list[dict[str, Any]]:
    """Every family with its samples. A gauge that holds NaN does not apply to the run, and is left out."""
    return [
        {
            "name": family.name,
            "documentation": family.documentation,
            "typ": family.type,
            "samples": [
                (name, labels, value)
                for name, labels, value, *_ in family.samples
                if not name.endswith("_created") and math.isfinite(value)
            ],
        }
        for family in registry.collect()
    ]
