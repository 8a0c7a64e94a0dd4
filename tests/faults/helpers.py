"""Breaking runs, and placing nodes by hand."""

import json
import signal
import socket
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue

import psutil

import airloom
from airloom.loading import load_scenario
from airloom.running import prepare
from airloom.runtimes.local import LocalRuntime
from airloom.runtimes.runtime import NodeSpec
from airloom_core.errors import RunFailed
from benchmarks.kills import rounds_played, strike
from tests.running import PLUGINS, free_port

QUIET = {"progress": False, "report": False, "hosts": 2}


def play(folder, changes, scenario=None, **options):
    return airloom.run(scenario or {}, {"code_dir": str(PLUGINS)} | changes, out=folder, **QUIET | options)


def resume(folder, **options):
    return airloom.resume(folder, **QUIET | options)


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def play_and_strike(tmp_path, changes, victim, unbroken, scenario=None, number=signal.SIGKILL):
    """Signal a node a third of the way through. Gives the folder, and the run's error if it had one."""
    changes = {"recovery.checkpoint_every_s": 0.02} | changes
    for seconds in (0.3, 2, 10):  # slower, if this machine is too busy to strike in time
        folder = tmp_path / uuid.uuid4().hex
        with ThreadPoolExecutor(1) as pool:
            run = pool.submit(play, folder, changes, scenario, realtime=unbroken.virtual_time_s / seconds)
            at = unbroken.rounds // 3
            landed = strike(psutil.Process(), lambda run=run: not run.done(), folder, victim, at, number)
        if run.exception() and not isinstance(run.exception(), RunFailed):
            raise run.exception()
        if landed is not None and landed < unbroken.rounds:
            return folder, run.exception()
    raise AssertionError(f"no signal landed mid-run; {rounds_played(folder)} rounds, {run.exception()}")


def free_address():
    return f"127.0.0.1:{free_port()}"


class Site:
    """An AP, and the nodes that a test starts for it. Nothing restarts them."""

    def __init__(self, folder, changes, hosts=1, credentials=None, realtime=None):
        self.folder, self._runtime = folder, LocalRuntime()
        self.credentials = credentials or self._runtime.credentials
        self._nodes, self._events = [], {}
        prepare(load_scenario({}, {"code_dir": str(PLUGINS)} | changes), folder, "")
        self.address = ""
        self.start("ap", "ap", folder=str(folder), hosts=hosts, realtime=realtime)
        self.address = self.event("ap", "listening")["address"]

    def start(self, role, name, **fields):
        fields = {"credentials": self.credentials, "ap_address": self.address} | fields
        self._events[name] = SimpleQueue()
        self._nodes.append(self._runtime.start(NodeSpec(role, name, **fields), self._events[name]))

    def event(self, name, kind):
        while (event := self._events[name].get(timeout=90))["kind"] != kind:
            assert event["kind"] != "exit", event
        return event

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for node in self._nodes:
            node.kill()


class Cable:
    """Forwards a port of loopback to `target`, until it is cut."""

    def __init__(self, target):
        host, _, port = target.rpartition(":")
        self._target, self._ends, self._dead = (host, int(port)), [], set()
        self._server = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._server.getsockname()[1]}"
        self.carried, self.connections, self._unplugged = bytearray(), 0, False
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self, *, silently=False, for_good=False):
        """Break the open connections: with a word to both ends, or by losing all that they send."""
        self._unplugged = for_good
        ends = list(self._ends)
        self._dead.update(ends)
        for end in [] if silently else ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while near := self._server.accept()[0]:
                try:
                    if self._unplugged:
                        raise ConnectionError
                    far = socket.create_connection(self._target)
                except OSError:
                    near.close()
                    continue
                self._ends += [near, far]
                self.connections += 1
                for source, sink in ((near, far), (far, near)):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=(source, sink), daemon=True).start()

    def _carry(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if source not in self._dead:
                    self.carried += data
                    sink.sendall(data)
        with suppress(OSError):
            if source not in self._dead:
                sink.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cut(for_good=True)
        with suppress(OSError):
            self._server.shutdown(socket.SHUT_RDWR)
        for end in [self._server, *self._ends]:
            end.close()
