"""What a runtime is, and what it is asked to start."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any, Protocol

from airloom_core.errors import BadInput, Infeasible, RunFailed
from airloom_core.wire.credentials import Credentials

Event = dict[str, Any]
"""One of `airloom_core.events`, with its `kind` and `node`. The last from each node is of the kind `exit`.

That has a `status`: 0, or an error's exit status with its `message`, or None if the node died without a word.
"""

STOP_GRACE_S = 3.0
MOST_DEFAULT_HOSTS = 8
"""On one machine."""

_ERRORS = {error.exit_status: error for error in (RunFailed, BadInput, Infeasible)}


def raise_if_failed(ending: Event) -> None:
    if ending["status"]:
        raise _ERRORS[ending["status"]](ending["message"])


@dataclass(frozen=True)
class NodeSpec:
    """All that a node is told."""

    role: str
    """`ap`, `device` or `relay`."""
    name: str
    credentials: Credentials
    ap_address: str = ""
    bind: str = "127.0.0.1:0"
    advertise: str | None = None
    wait_s: float = 120.0
    """How long a host or relay tries to reach the AP."""
    folder: str = ""
    """The run folder. Only the AP opens it; every node labels its metrics with its name."""
    hosts: int = 1
    realtime: float | None = None
    episode: str = ""
    """For the AP: the socket of the `airloom.Episode` that gives the orders, if one does."""
    metrics: bool = False
    """Whether to send `metrics` events."""
    paths: dict[str, str] = field(default_factory=dict)
    """Where this machine keeps the scenario's files, by dotted key, if not where the AP does."""
    cpus: float = 0.0
    """What a cluster reserves for the node. The AP and the relays mostly work while hosts wait, and need none."""
    gpus: float = 0.0
    """The share of a GPU that a cluster reserves for the node."""


class Node(Protocol):
    def stop(self) -> None:
        """Ask the node to end. An AP writes its summary first."""

    def kill(self) -> None:
        """End the node now, if it is still there."""


class Runtime(Protocol):
    credentials: Credentials
    """Fresh for the run, and with TLS if nodes may be on different machines."""

    def default_hosts(self) -> int: ...

    def reserve(self, specs: Sequence[NodeSpec]) -> None:
        """Ask for room for all the nodes of a run, the AP first, without waiting for it."""

    def start(self, spec: NodeSpec, events: SimpleQueue[Event]) -> Node:
        """Start a node, which must end by itself if this process does."""

    def close(self) -> None: ...
