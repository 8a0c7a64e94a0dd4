"""Starting a run's nodes on a runtime, restarting those that die, and ending them all."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from queue import Empty, SimpleQueue

from airloom.runtimes.runtime import STOP_GRACE_S, Event, Node, NodeSpec, Runtime, raise_if_failed
from airloom_core.errors import AirloomError, RunFailed
from airloom_core.formats.folder import RunFolder
from airloom_core.formats.summary import summary_as_left
from airloom_core.scenario.learning import USES_GPU
from airloom_core.scenario.schema import Scenario
from ap_server.engine.roster import relay_names

MOST_RESTARTS = 5
"""How often one node may be restarted without the run getting any further in between."""

_SELF_EXIT_WAIT_S = 1.0
_WAKE: Event = {"kind": "wake", "node": ""}


class ApDied(RunFailed):
    """Unlike any other node, the AP is not started again within a launch."""


def joining_nodes(scenario: Scenario, ap: NodeSpec) -> list[NodeSpec]:
    """The hosts and the relays of a run, still without the AP's address."""
    wait_s = scenario.recovery.wait_s
    node = NodeSpec("device", "", ap.credentials, wait_s=wait_s, folder=ap.folder, metrics=ap.metrics)
    gpus = 1.0 if USES_GPU.holds(scenario) else 0.0
    hosts = [replace(node, name=f"host-{n}", cpus=1.0, gpus=gpus) for n in range(ap.hosts)]
    return hosts + [replace(node, role="relay", name=name) for name in relay_names(scenario)]


class Launch:
    """One attempt at the run of a folder. `watch` is given every event of every node."""

    def __init__(
        self, runtime: Runtime, scenario: Scenario, ap: NodeSpec, watch: Callable[[Event], None]
    ) -> None:
        self._runtime, self._scenario, self._ap, self._watch = runtime, scenario, ap, watch
        self._folder = RunFolder(Path(ap.folder))
        self._events: SimpleQueue[Event] = SimpleQueue()
        self._specs: dict[str, NodeSpec] = {}
        self._nodes: dict[str, Node] = {}
        self._restarts: Counter[str] = Counter()
        self._joined: set[str] = set()
        self._furthest_round = 0
        self._listened = False
        self._stopped = False
        self._joining = joining_nodes(scenario, ap)

    def run(self) -> None:
        """Return when the run is complete. However it ends, no node is left and the summary says how."""
        try:
            self._raise_if_stopped()
            self._runtime.reserve([self._ap, *self._joining])
            self._start(self._ap)
            while self._ap.name in self._nodes:
                if (event := self._events.get()) is not _WAKE:
                    self._handle(event)
                if self._ap.name in self._nodes:
                    self._raise_if_stopped()
            self._await_exits(set(self._nodes), _SELF_EXIT_WAIT_S, self._watch)
        except BaseException as error:
            self._end_nodes()
            if self._listened:
                self._record(error)
            raise
        self._end_nodes()

    def stop(self) -> None:
        """End the run as Ctrl-C does: `run` raises `KeyboardInterrupt`, unless the run is over by then.

        Any thread may call this, at any time and more than once. It does not wait.
        """
        self._stopped = True
        self._events.put(_WAKE)

    def _raise_if_stopped(self) -> None:
        if self._stopped:
            raise KeyboardInterrupt

    def _start(self, spec: NodeSpec) -> None:
        self._specs[spec.name] = spec
        self._joined.discard(spec.name)
        self._nodes[spec.name] = self._runtime.start(spec, self._events)

    def _handle(self, event: Event) -> None:
        self._watch(event)
        name = event["node"]
        if event["kind"] == "listening" and name == self._ap.name:
            self._listened = True
            for spec in self._joining:
                self._start(replace(spec, ap_address=event["address"]))
        elif event["kind"] == "progress" and event["round"] > self._furthest_round:
            self._furthest_round = event["round"]
            self._restarts.clear()
        elif event["kind"] == "joined":
            self._joined = set(self._nodes)
        elif event["kind"] == "missing":
            # A node that the AP has lost may be frozen or cut off. Its exit then leads to a restart.
            for lost in self._joined.intersection(event["names"], self._nodes):
                self._joined.remove(lost)
                self._nodes[lost].kill()
        elif event["kind"] == "exit":
            self._nodes.pop(name).kill()
            if event["status"] and self._furthest_round and name != self._ap.name:
                # Once a round has been played, even an error about bad input counts as a failed run.
                cause = event["message"]
                raise RunFailed(cause if name in cause.partition("\n")[0] else f"{name} failed: {cause}")
            raise_if_failed(event)
            if event["status"] is None:
                self._restart(name)

    def _restart(self, name: str) -> None:
        self._restarts[name] += 1
        if name == self._ap.name and self._listened:
            raise ApDied("the AP died")
        if self._restarts[name] > MOST_RESTARTS:
            raise RunFailed(f"{name} died {self._restarts[name]} times without the run getting further")
        self._watch({"kind": "note", "node": name, "text": f"{name} died; starting it again"})
        self._start(self._specs[name])

    def _await_exits(self, names: set[str], wait_s: float, watch: Callable[[Event], None]) -> None:
        """Pass events on until these nodes have exited."""
        give_up = time.monotonic() + wait_s
        with suppress(Empty):
            while names:
                event = self._events.get(timeout=max(0.0, give_up - time.monotonic()))
                if event is not _WAKE:
                    watch(event)
                if event["kind"] == "exit":
                    names.discard(event["node"])

    def _end_nodes(self) -> None:
        try:
            if ap := self._nodes.get(self._ap.name):
                ap.stop()
                self._await_exits({self._ap.name}, STOP_GRACE_S, lambda _: None)
        finally:
            while self._nodes:
                self._nodes.popitem()[1].kill()

    def _record(self, error: BaseException) -> None:
        """Put the cause in the summary, where the AP could not or did not know it."""
        with suppress(OSError, AirloomError), self._folder.locked(wait_s=1):
            self._folder.write_summary(summary_as_left(self._folder, self._scenario, error))
