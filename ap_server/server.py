"""The AP as a node: it listens, runs the folder's scenario, and leaves a summary however that ends."""

import threading
import traceback
from contextlib import suppress
from dataclasses import dataclass

from airloom_core import own_code
from airloom_core.errors import AirloomError, BadInput, RunFailed
from airloom_core.events import Emit
from airloom_core.formats.folder import RunFolder
from airloom_core.formats.summary import summary_as_left
from airloom_core.metrics import Refused, Registry
from airloom_core.scenario.control import EPISODE
from airloom_core.scenario.schema import Scenario
from airloom_core.wire.credentials import Credentials
from airloom_core.wire.gate import Gate
from airloom_core.wire.medium import Medium
from airloom_core.wire.server import Server
from ap_server.control.episode_link import RemotePolicy
from ap_server.engine.exchange import Exchange, Interrupted
from ap_server.engine.roster import Roster
from ap_server.metrics import ApMetrics
from ap_server.run import Run

_GOODBYE_S = 2.0


@dataclass(frozen=True)
class ApOptions:
    """How an AP is placed. None of it changes a result."""

    bind: str
    advertise: str | None
    hosts: int
    realtime: float | None
    registry: Registry
    episode: str = ""
    """The socket of the `airloom.Episode` that gives the orders, if one does."""


def run_ap(
    folder: RunFolder, options: ApOptions, credentials: Credentials, emit: Emit, stop: threading.Event
) -> None:
    """Run, or resume, the scenario of `folder`. Returns if it completes or is stopped, and raises if it fails."""
    scenario = folder.scenario()
    with own_code.importing(scenario), folder.locked():
        if folder.is_completed():  # by the run that held the lock
            return
        roster = Roster(scenario, options.hosts)
        medium = Medium(scenario, Gate(), at_uav=False)

        def wake_on_stop() -> None:
            stop.wait()
            roster.inbox.put((None, "stop"))

        threading.Thread(target=wake_on_stop, daemon=True).start()
        if options.registry:
            options.registry.register(Refused(lambda: medium.gate.refused))
        server = Server(options.bind, credentials, medium, roster)
        try:
            emit("listening", address=server.advertised(options.advertise))
            _run(scenario, folder, roster, Exchange(roster, medium, stop), options, emit, stop)
        finally:
            roster.finish()
            server.stop(_GOODBYE_S)


def _run(
    scenario: Scenario,
    folder: RunFolder,
    roster: Roster,
    exchange: Exchange,
    options: ApOptions,
    emit: Emit,
    stop: threading.Event,
) -> None:
    run = None
    listeners = [ApMetrics(options.registry, scenario, roster)] if options.registry else []
    try:
        if scenario.control.policy == EPISODE and not options.episode:
            raise BadInput(
                "control.policy: this run took its orders from an airloom.Episode, and only a new one can give more"
            )
        episode = RemotePolicy(options.episode, stop) if options.episode else None
        run = Run(scenario, folder, roster, exchange, emit, listeners, episode)
        try:
            run.play(options.realtime, stop)
        except Interrupted:
            folder.write_summary(run.summary("interrupted", None))
        else:
            folder.write_summary(run.summary("completed", None))
    except Exception as error:
        failure = _explain(error)
        with suppress(OSError):  # a full disk is the failure itself
            folder.write_summary(
                run.summary("failed", failure) if run else summary_as_left(folder, scenario, failure)
            )
        raise failure from None
    finally:
        for metrics in listeners:
            metrics.active.set(0)


def _explain(error: Exception) -> AirloomError:
    if isinstance(error, AirloomError):
        return error
    if isinstance(error, MemoryError):
        return RunFailed(f"the AP ran out of memory: {error}")
    if isinstance(error, OSError) and error.filename:
        return RunFailed(f"the AP cannot use {error.filename}: {error.strerror}")
    return RunFailed(f"the AP failed\n{traceback.format_exc().rstrip()}")
