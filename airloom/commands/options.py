"""Arguments and options that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from airloom_core.errors import RunFailed

ScenarioName = Annotated[
    str | None,
    typer.Argument(
        metavar="SCENARIO", help="A TOML file, or a bundled name. By default demo, unless data.path is set."
    ),
]
Assignments = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Change a key of the scenario; KEY= puts back its default."
    ),
]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The run folder; by default a new one in runs/.")
]
RuntimeName = Annotated[str, typer.Option(metavar="local|ray", help="Where the nodes run.")]
Hosts = Annotated[
    int | None, typer.Option(metavar="N", help="How many hosts carry the devices; by default one a core.")
]
Realtime = Annotated[
    float | None,
    typer.Option(metavar="SPEED", help="Hold deliveries back to SPEED virtual seconds a second."),
]
MetricsPort = Annotated[
    int | None, typer.Option(metavar="PORT", help="Serve metrics to Prometheus on this port.")
]
Preset = Annotated[
    str | None,
    typer.Option(metavar="ieee", help="Draw figures for a journal's column: 3.5 inches, legible in grey."),
]
Dashboard = Annotated[bool, typer.Option("--dashboard", help="Serve a live page on loopback.")]
NoReport = Annotated[bool, typer.Option("--no-report", help="Write no report.html.")]


def changes(assignments: list[str] | None) -> dict[str, Any]:
    from airloom_core.scenario.files import parse_assignment

    return dict(map(parse_assignment, assignments or []))


@contextmanager
def interruptible() -> Iterator[None]:
    """Ctrl-C ends a command as a failed run does, with what can be done next."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        raise RunFailed("\n".join(["interrupted", *getattr(interrupt, "__notes__", [])])) from None
