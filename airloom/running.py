"""Running and resuming a scenario."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, fields
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any, Self

from airloom.checking import check_before_launch
from airloom.launcher import Launch
from airloom.loading import Loaded, ScenarioLike, load, name_of
from airloom.places import default_folder
from airloom.progress import show_progress
from airloom.report.live import show_live
from airloom.report.page import leave_report
from airloom.result import Result
from airloom.runtimes.choice import RUNTIMES
from airloom.runtimes.runtime import Event, NodeSpec, Runtime
from airloom_core.effect import describe_idle, idle_keys, refuse_idle
from airloom_core.errors import BadInput, Infeasible, RunFailed, suggest
from airloom_core.formats.checkpoint import check_scenario
from airloom_core.formats.folder import RunFolder
from airloom_core.scenario.assumptions import assumptions
from airloom_core.scenario.schema import Scenario
from airloom_core.wire.transport import MAX_HOSTS
from ap_server.checks import check


@dataclass(frozen=True)
class Options:
    """Where and how a run is played. None of it changes a result."""

    runtime: str = "local"
    hosts: int | None = None
    """Processes or actors that carry the devices; by default one a core, up to 8."""
    realtime: float | None = None
    """Hold deliveries back so that virtual time passes this many times as fast as wall time."""
    metrics_port: int | None = None
    """Serve the nodes' metrics to Prometheus on this port, on loopback."""
    dashboard: bool = False
    """Serve a live page on loopback."""
    report: bool = True
    progress: bool = True

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        known = [field.name for field in fields(cls)]
        for name in given.keys() - known:
            raise BadInput(
                f"{name}: no such option; {suggest(name, known)} (a scenario's keys go in set={{...}})"
            )
        return cls(**given)

    def __post_init__(self) -> None:
        if self.runtime not in RUNTIMES:
            raise BadInput(f"runtime: no such choice as {self.runtime!r}; {suggest(self.runtime, RUNTIMES)}")
        if self.hosts is not None and not 1 <= self.hosts <= MAX_HOSTS:
            raise BadInput(f"hosts: it should be from 1 to {MAX_HOSTS}, but is {self.hosts}")
        if self.realtime is not None and not 0 < self.realtime < math.inf:
            raise BadInput(f"realtime: it should be a speed above 0, such as 1, but is {self.realtime}")
        if self.metrics_port is not None and not 0 <= self.metrics_port < 2**16:
            raise BadInput(f"metrics_port: it should be from 0 to 65535, but is {self.metrics_port}")


def run(
    scenario: ScenarioLike | None = None,
    set: Mapping[str, Any] | None = None,
    *,
    out: str | PathLike[str] | None = None,
    **options: Any,
) -> Result:
    """Run a scenario to its end, and return its `Result`.

    :param scenario: The name of a bundled scenario, the path of a scenario file or of its folder, a dict of keys,
        or a `Scenario`. The default is `demo`, unless `set` names your own data file or Flower client.
    :param set: Keys to change, as in `{"channel.snr_db": 0}`. Where a key takes a `module:name`, you may pass the
        function or class itself.
    :param out: The new run folder. By default it is made under `runs/`.
    :param options: How the run is carried out. None of these changes its result.

        - `runtime`: `"local"` for processes, which is the default, or `"ray"`.
        - `hosts`: the number of processes that run the devices. By default it is one for each core, up to 8.
        - `realtime`: slow the run down, so that virtual time passes this many times as fast as wall time.
        - `metrics_port`: serve Prometheus metrics on this port of 127.0.0.1.
        - `dashboard`: serve a live report while the run is in progress.
        - `report`, `progress`: pass False to write no `report.html`, or to show no progress line.
    :raises BadInput: If the scenario, a file or an argument cannot be used.
    :raises Infeasible: If a twin cannot meet its deadline.
    :raises RunFailed: If the run started but could not finish.
    """
    how = Options.of(options)
    loaded = load(scenario, set)
    refuse_external(loaded.scenario)
    name = name_of(scenario, loaded.scenario)
    folder = prepare(loaded.scenario, out, name, loaded.changed, check_before_launch)
    try:
        return _play(folder, how, idle_lines(loaded))
    except (BadInput, Infeasible):
        folder.discard_if_unplayed()
        raise


def resume(folder: str | PathLike[str], **options: Any) -> Result:
    """Continue the run in `folder` from its last checkpoint, and return its `Result`.

    The result is the same as if the run had never been interrupted. `options` are those of `run`.
    """
    how = Options.of(options)
    run_folder = RunFolder(Path(folder).resolve())
    scenario = run_folder.scenario()
    check_scenario(run_folder)
    if run_folder.is_completed():
        return finish(run_folder, how)
    check_before_launch(scenario)
    return _play(run_folder, how)


def prepare(
    scenario: Scenario,
    out: str | PathLike[str] | None,
    name: str,
    changed: Iterable[str] = (),
    check: Callable[[Scenario], Scenario] = check,
) -> RunFolder:
    """Check the scenario, get its data, and claim a folder: `out`, or a new one under runs/.

    Each of the `changed` keys must have an effect.
    """
    resolved = check(scenario)
    refuse_idle(idle_keys(scenario, changed))
    folder = RunFolder((_new_folder(name) if out is None else Path(out)).resolve())
    folder.create(resolved)
    return folder


def refuse_external(scenario: Scenario) -> None:
    if scenario.devices.external:
        raise BadInput(
            "devices.external: they need an address and credentials; start the run with `airloom node ap`"
        )


def idle_lines(loaded: Loaded) -> list[str]:
    return describe_idle(idle_keys(loaded.scenario, loaded.stated))


def announce(watch: Callable[[Event], None], scenario: Scenario, idle: Iterable[str]) -> None:
    """Say what the run assumes, and which of its file's keys have no effect."""
    for line in (*assumptions(scenario), *idle):
        watch({"kind": "note", "node": "ap", "text": line})


def _new_folder(name: str) -> Path:
    stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    for attempt in count(1):
        path = default_folder("runs", stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            path.mkdir(parents=True)
            break
        except OSError as error:
            if not path.is_dir():
                raise BadInput(f"cannot make {path}: {error.strerror}; choose a folder with --out") from None
    return path


def _play(folder: RunFolder, how: Options, idle: Iterable[str] = ()) -> Result:
    with launching(folder, how, idle) as launch:
        try:
            launch.run()
        except (KeyboardInterrupt, RunFailed) as error:
            error.add_note(f"What was recorded is in {folder.path}; `airloom resume` goes on from there.")
            if how.report:
                leave_report(folder.path)
            raise
    return finish(folder, how)


@contextmanager
def launching(
    folder: RunFolder, how: Options, idle: Iterable[str], episode: str = "", kept: Runtime | None = None
) -> Iterator[Launch]:
    """A launch of the folder's run that is ready to go, with its runtime and whatever watches it.

    A `kept` runtime outlives the launch, and its owner closes it.
    """
    scenario = folder.scenario()
    with (
        show_live(folder.path) if how.dashboard else nullcontext(),
        nullcontext(kept) if kept else closing(RUNTIMES[how.runtime]()) as runtime,
        watching(how) as watch,
    ):
        announce(watch, scenario, idle)
        hosts = min(how.hosts or runtime.default_hosts(), scenario.devices.count)
        ap = NodeSpec(
            "ap",
            "ap",
            runtime.credentials,
            folder=str(folder.path),
            hosts=hosts,
            realtime=how.realtime,
            episode=episode,
            metrics=how.metrics_port is not None,
        )
        yield Launch(runtime, scenario, ap, watch)


@contextmanager
def watching(how: Options, **exposure: Any) -> Iterator[Callable[[Event], None]]:
    """What takes the nodes' events: the progress display, and the exporter if one is asked for."""
    with show_progress(how.progress) as watch:
        if how.metrics_port is None:
            yield watch
            return
        from airloom.exporter import export_metrics

        with export_metrics(how.metrics_port, watch, **exposure) as both:
            yield both


def finish(folder: RunFolder, how: Options) -> Result:
    if how.report:
        leave_report(folder.path)
    return Result(folder.path)
