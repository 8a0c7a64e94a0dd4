"""Running one node in this process: the same code under every runtime."""

import os
import threading
import traceback
from pathlib import Path

from threadpoolctl import threadpool_limits

from airloom.runtimes.nursery import ONE_THREAD
from airloom.runtimes.runtime import Event, NodeSpec
from airloom_core.errors import AirloomError
from airloom_core.events import Emit
from airloom_core.wire.client import Identity
from ap_server.folder import RunFolder
from ap_server.server import ApOptions, run_ap
from device_node.host import run_host
from uav_relay.relay import run_relay


def run_node(spec: NodeSpec, emit: Emit, stop: threading.Event) -> Event:
    """Run until the node's work is over or `stop` is set, and give the fields of its `exit` event."""
    os.environ.update(ONE_THREAD)  # for libraries that are not loaded yet
    threadpool_limits(1)
    identity = Identity(spec.name, spec.credentials)
    try:
        if spec.role == "ap":
            options = ApOptions(spec.bind, spec.advertise, spec.hosts, spec.realtime)
            run_ap(RunFolder(Path(spec.folder)), options, spec.credentials, emit, stop)
        elif spec.role == "relay":
            run_relay(spec.ap_address, spec.bind, spec.advertise, identity, spec.wait_s, emit, stop)
        else:
            run_host(spec.ap_address, identity, spec.wait_s, stop)
    except AirloomError as error:
        return {"status": error.exit_status, "message": str(error)}
    except Exception:
        return {"status": 1, "message": f"{spec.name} failed\n{traceback.format_exc().rstrip()}"}
    return {"status": 0}
