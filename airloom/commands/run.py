"""`airloom run`, `resume` and `scenarios`."""

from pathlib import Path
from typing import Annotated

import typer

from airloom.commands import options
from airloom.runtimes.choice import warm_up
from airloom_core.errors import BadInput, suggest


def run(
    scenario: options.ScenarioName = None,
    assignments: options.Assignments = None,
    out: options.Out = None,
    runtime: options.RuntimeName = "local",
    hosts: options.Hosts = None,
    realtime: options.Realtime = None,
    metrics_port: options.MetricsPort = None,
    dashboard: options.Dashboard = False,
    no_report: options.NoReport = False,
) -> None:
    """Run a scenario."""
    with options.interruptible():
        warm_up(runtime)
        from airloom import running

        result = running.run(
            scenario,
            options.changes(assignments),
            out=out,
            runtime=runtime,
            hosts=hosts,
            realtime=realtime,
            metrics_port=metrics_port,
            dashboard=dashboard,
            report=not no_report,
        )
    print(result)


def resume(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The run folder.")],
    runtime: options.RuntimeName = "local",
    hosts: options.Hosts = None,
    realtime: options.Realtime = None,
    metrics_port: options.MetricsPort = None,
    dashboard: options.Dashboard = False,
    no_report: options.NoReport = False,
) -> None:
    """Go on with a run that was interrupted or failed."""
    with options.interruptible():
        warm_up(runtime)
        from airloom import running

        result = running.resume(
            folder,
            runtime=runtime,
            hosts=hosts,
            realtime=realtime,
            metrics_port=metrics_port,
            dashboard=dashboard,
            report=not no_report,
        )
    print(result)


def scenarios(name: Annotated[str | None, typer.Argument(metavar="NAME")] = None) -> None:
    """List the bundled scenarios, or print one to start from."""
    from airloom.loading import bundled
    from airloom_core.scenario.files import read_toml

    files = bundled()
    if name is None:
        for known, path in files.items():
            print(f"{known:<24}{read_toml(path)['description']}")
    elif name in files:
        print(files[name].read_text("utf-8"), end="")
    else:
        raise BadInput(f"no bundled scenario is called {name}; {suggest(name, files)}")
