"""A federated run that is steered round by round from the user's own process."""

import os
import socket
import tempfile
import threading
import weakref
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from os import PathLike
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from airloom.launcher import ApDied, Launch
from airloom.loading import Loaded, ScenarioLike, load, name_of
from airloom.result import Result
from airloom.running import Options, finish, idle_lines, launching, prepare, refuse_external
from airloom.runtimes.runtime import Runtime
from airloom_core.errors import AirloomError, BadInput, Infeasible, RunFailed
from airloom_core.formats.folder import RunFolder
from airloom_core.scenario.control import EPISODE
from airloom_core.scenario.files import dotted
from ap_server.control.episode_link import ObservationReader, pack_orders
from ap_server.control.limits import checked
from ap_server.control.observation import Observation
from ap_server.engine.orders import Orders

_MOST_AP_DEATHS = 5
"""How often the AP may die without the episode getting any further in between."""


def load_episode(scenario: ScenarioLike | None, set: Mapping[str, Any] | None) -> Loaded:
    changes = dotted(set or {})
    if changes.get("control.policy") not in (None, EPISODE):
        raise BadInput("control.policy: an episode takes its orders from step; call your policy there")
    loaded = load(scenario, changes | {"control.policy": EPISODE})
    refuse_external(loaded.scenario)
    return loaded


class Episode:
    """A federated run that your own program drives, one round at each call of `step`.

    It takes the same arguments as `airloom.run`. Use it in a `with` statement, so that its processes are ended.

    Your orders replace `control.policy`, and give the same result as they would there. Rounds in which no device is
    available pass without a `step`. If a node dies, the episode replays the rounds since the last checkpoint with
    the same orders, and your program does not notice.
    """

    def __init__(
        self,
        scenario: ScenarioLike | None = None,
        set: Mapping[str, Any] | None = None,
        *,
        out: str | PathLike[str] | None = None,
        _kept: Runtime | None = None,
        **options: Any,
    ) -> None:
        self._how = Options.of({"progress": False} | options)
        loaded = load_episode(scenario, set)
        self._folder = prepare(loaded.scenario, out, name_of(scenario, loaded.scenario), loaded.changed)
        self.scenario = self._folder.scenario()
        self.done = False
        """Whether the run has ended. `observation` then shows the world after the last round."""
        self._orders: dict[tuple[int, int], bytes] = {}
        self._result: Result | None = None
        self._nodes = _Nodes(self._folder, self._how, idle_lines(loaded), _kept)
        self._close = weakref.finalize(self, self._nodes.end)
        self.observation: Observation = self._next_observation()
        """The `Observation` of the round that the next `step` will run."""

    def step(self, orders: Orders) -> Observation:
        """Run the round that `observation` describes with these orders, and return the next observation."""
        if self.done:
            raise BadInput("the episode has ended; start a new one")
        self._orders[self.observation.round, self.observation.decision] = packed = pack_orders(
            checked(orders, self.observation)
        )
        self._nodes.send(packed)
        self.observation = self._next_observation()
        return self.observation

    @property
    def result(self) -> Result:
        """The run's `Result`, once the episode has ended or has been closed."""
        if not self.done:
            raise BadInput("the episode is still going; step until it is done, or close it")
        self._result = self._result or finish(self._folder, self._how)
        return self._result

    def close(self) -> None:
        """End the run's processes. A run that is not over is recorded as interrupted."""
        self.done = True
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()
        if self._how.report:
            with suppress(AirloomError):
                _ = self.result

    def _next_observation(self) -> Observation:
        """Answer replayed rounds from the log, until the AP asks about a new one or has finished."""
        deaths = 0
        try:
            while True:
                try:
                    seen, over = self._nodes.receive()
                    if over:
                        self._nodes.wait()
                        self.close()
                    if over or (seen.round, seen.decision) not in self._orders:
                        return seen
                    self._nodes.send(self._orders[seen.round, seen.decision])
                except ApDied:
                    if (deaths := deaths + 1) > _MOST_AP_DEATHS:
                        raise
                    self._nodes.start()
        except BaseException as error:
            self.close()
            if isinstance(error, BadInput | Infeasible):
                self._folder.discard_if_unplayed()
            raise


class _Nodes:
    """The run's launch, on a thread of its own, and the connection to its AP."""

    def __init__(self, folder: RunFolder, how: Options, idle: list[str], kept: Runtime | None) -> None:
        self._folder, self._how, self._idle, self._kept = folder, how, idle, kept
        self._pid = os.getpid()
        self._home = tempfile.TemporaryDirectory(prefix="airloom-", ignore_cleanup_errors=True)
        self._path = str(Path(self._home.name, "episode"))
        self._listener = socket.create_server(self._path, family=socket.AF_UNIX)
        self._connection: Connection | None = None
        self._stopping = False
        self.start()

    def start(self) -> None:
        self._launch: Launch | None = None
        self._error: BaseException | None = None
        self._ended, ending = socket.socketpair()
        self._thread = threading.Thread(target=self._run, args=[ending], daemon=True)
        self._thread.start()

    def _run(self, ending: socket.socket) -> None:
        try:
            with launching(self._folder, self._how, self._idle, self._path, self._kept) as self._launch:
                if self._stopping:
                    self._launch.stop()
                self._launch.run()
        except BaseException as error:
            self._error = error
        finally:
            with ending, suppress(OSError):
                ending.send(b"\0")

    def send(self, orders: bytes) -> None:
        with suppress(OSError):  # `receive` finds out what has become of the AP
            assert self._connection
            self._connection.send_bytes(orders)

    def receive(self) -> tuple[Observation, bool]:
        while True:
            awaited = self._connection or self._listener
            if awaited not in wait([awaited, self._ended]):
                self.wait()
                raise RunFailed("the run ended without its last observation")
            if self._connection is None:
                self._connection = Connection(self._listener.accept()[0].detach())
                self._reader = ObservationReader()
                continue
            try:
                return self._reader.read(self._connection.recv_bytes())
            except (EOFError, OSError):
                self._hang_up()

    def wait(self) -> None:
        """Wait for the launch to end, and raise its error if it had one."""
        self._thread.join()
        self._ended.close()
        if error := self._error:
            self._hang_up()
            raise error

    def end(self) -> None:
        if os.getpid() != self._pid:  # a fork of this process must leave the nodes alone
            return
        self._stopping = True
        if self._launch:
            self._launch.stop()
        self._hang_up()
        self._thread.join()
        self._ended.close()
        self._listener.close()
        self._home.cleanup()

    def _hang_up(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None
