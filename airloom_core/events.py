"""How a node tells whoever started it what is going on."""

from typing import Any, Protocol


class Emit(Protocol):
    """Takes an event, whose fields fit in JSON.

    listening  address
    progress   round, fraction, accuracy, loss
    missing    names, of the nodes that the AP waits for
    joined     (all nodes have)
    opened     path, of a file or folder that the user's code reads
    note       text
    slow_call  key, device, seconds, of a call into users' code that has not returned for a minute
    metrics    role, run, families
    """

    def __call__(self, kind: str, **fields: Any) -> None: ...
