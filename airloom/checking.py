"""Checking a scenario without loading PyTorch into the launcher, which would hold it idle for the whole run."""

import pickle
import sys
import threading
import traceback
from queue import SimpleQueue

from airloom.runtimes import processes
from airloom.runtimes.runtime import Event, raise_if_failed
from airloom_core import own_code
from airloom_core.errors import AirloomError, RunFailed
from airloom_core.events import Emit
from airloom_core.scenario.learning import NETWORKS
from airloom_core.scenario.schema import Scenario
from ap_server.checks import check

_PYTORCH_PACKAGES = frozenset({"torch", "torchvision", "timm"})


def uses_pytorch(scenario: Scenario) -> bool:
    """As far as can be told without running the user's code."""
    return scenario.model.kind in NETWORKS or bool(_PYTORCH_PACKAGES & own_code.imported_packages(scenario))


def check_before_launch(scenario: Scenario) -> Scenario:
    """`check`. If that takes PyTorch, the fork server loads it once, for a short-lived process and for the nodes."""
    if not (processes.may_fork() and uses_pytorch(scenario)):
        return check(scenario)
    processes.warm_up(pytorch=True)
    if "torch" in sys.modules:
        return check(scenario)
    events: SimpleQueue[Event] = SimpleQueue()
    process = processes.Process("check", f"{__name__}:check_in_child", _packed(scenario), events.put)
    try:
        while (event := events.get())["kind"] != "exit":
            pass
    finally:
        process.kill()
    if event["status"] is None:
        raise RunFailed("the process that tried the model died; it may have run out of memory")
    raise_if_failed(event)
    return _unpacked(event["scenario"])


def check_in_child(scenario: str, _emit: Emit, _stop: threading.Event) -> Event:
    try:
        return {"status": 0, "scenario": _packed(check(_unpacked(scenario)))}
    except AirloomError as error:
        return {"status": error.exit_status, "message": str(error)}
    except Exception:
        return {"status": 1, "message": f"checking the scenario failed\n{traceback.format_exc().rstrip()}"}


def _packed(scenario: Scenario) -> str:
    """Unlike JSON, a pickle keeps which keys were set. It passes only between this process and its own child."""
    return pickle.dumps(scenario).hex()


def _unpacked(text: str) -> Scenario:
    scenario: Scenario = pickle.loads(bytes.fromhex(text))
    return scenario
