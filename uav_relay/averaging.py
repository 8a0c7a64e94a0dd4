"""A UAV that aggregates: it adds its devices' updates up, and sends one sum on with their reports."""

import numpy as np

from airloom_core.arrays import Array, Float32Array
from airloom_core.learning.catalogue import build_compressor
from airloom_core.links.catalogue import build_link
from airloom_core.rows import Grant, Report, UploadBatch
from airloom_core.scenario.schema import Scenario
from airloom_core.wire.payloads import decode_payload

Upload = tuple[Report, list[Array]]


class Averager:
    """Updates are added in the order of their grants, whatever order they come in. It is for one thread at a time."""

    def __init__(self, scenario: Scenario) -> None:
        self._link = build_link(scenario)
        self._compressor = build_compressor(scenario)
        self.reset()

    def reset(self) -> None:
        self._waiting: dict[int, tuple[Grant, Report, list[Array]]] = {}
        self._next = 0
        self._sum: Float32Array | None = None

    def add(self, received: UploadBatch) -> list[Upload]:
        """What can go on to the AP. Of the uploads of a sum, only the last has a payload."""
        ready: list[Upload] = []
        rows = zip(received.grants.tolist(), received.reports.tolist(), received.payloads, strict=True)
        for grant, report, payload in ((Grant._make(g), Report._make(r), payload) for g, r, payload in rows):
            if grant.edge_size:
                self._waiting[grant.edge_index] = grant, report, payload
            else:
                ready.append((report, payload))
        while self._next in self._waiting:
            ready.append(self._add_one(*self._waiting.pop(self._next)))
        return ready

    def _add_one(self, grant: Grant, report: Report, payload: list[Array]) -> Upload:
        if self._sum is None:
            self._sum = np.zeros(grant.values, np.float32)
        compressor = self._compressor if grant.compressed else None
        values = decode_payload(
            self._link, compressor, payload, grant.values, report.scale, grant.round, grant.device
        )
        if values is None or report.malformed:
            report = report._replace(malformed=True)
        else:
            self._sum += grant.edge_weight * values
        self._next += 1
        if self._next < grant.edge_size:
            return report, []
        total = self._sum
        self._sum = None
        self._next = 0
        return report, [total]
