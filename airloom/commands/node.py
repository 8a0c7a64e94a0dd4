"""`airloom node` and `airloom credentials`: one node at a time, for containers and real machines."""

import os
from pathlib import Path
from typing import Annotated

import typer

from airloom.commands import options
from airloom.runtimes.environment import ONE_THREAD

app = typer.Typer(
    help="Run one node, for containers and real machines.", no_args_is_help=True, rich_markup_mode=None
)

_CREDENTIALS = Path("airloom-credentials")
CredentialsFolder = Annotated[
    Path,
    typer.Option(
        "--credentials", metavar="DIR", help="The token and certificate; the AP makes them if missing."
    ),
]
ApAddress = Annotated[str, typer.Option("--ap", metavar="HOST:PORT", help="Where the AP is.")]
Bind = Annotated[str, typer.Option(metavar="HOST:PORT", help="Where to listen.")]
Advertise = Annotated[
    str | None,
    typer.Option(metavar="HOST[:PORT]", help="Where others reach this node, if not where it listens."),
]
MetricsHost = Annotated[
    str,
    typer.Option(metavar="HOST", help="Where --metrics-port listens; off loopback, with TLS and the token."),
]
Name = Annotated[str | None, typer.Option(help="What messages call this node; by default after the machine.")]
RunName = Annotated[str, typer.Option(metavar="NAME", help="The label `run` of its metrics.")]
Wait = Annotated[float, typer.Option(metavar="SECONDS", min=0, help="How long to try to reach the AP.")]


def credentials(folder: Annotated[Path, typer.Argument(metavar="DIR")] = _CREDENTIALS) -> None:
    """Make a token and a TLS certificate for real machines."""
    from airloom_core.wire.credentials import Credentials

    Credentials.with_tls().save(folder)
    print(f"Made {folder}. Copy it to every machine of the run, and keep it private.")


@app.callback()
def _limit_threads() -> None:
    os.environ.update(ONE_THREAD)  # Apple's Accelerate reads its limit only when NumPy loads it


@app.command()
def ap(
    scenario: options.ScenarioName = None,
    assignments: options.Assignments = None,
    out: options.Out = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the run in --out, if there is one.")
    ] = False,
    hosts: Annotated[int, typer.Option(metavar="N", help="How many device hosts to wait for.")] = 1,
    bind: Bind = "127.0.0.1:7070",
    advertise: Advertise = None,
    credentials: CredentialsFolder = _CREDENTIALS,
    realtime: options.Realtime = None,
    metrics_port: options.MetricsPort = None,
    metrics_host: MetricsHost = "127.0.0.1",
    no_report: options.NoReport = False,
) -> None:
    """The access point. It has the scenario, and writes the run folder."""
    from airloom import standalone
    from airloom.running import Options

    how = Options(hosts=hosts, realtime=realtime, metrics_port=metrics_port, report=not no_report)
    place = standalone.Place(credentials, metrics_host, bind, advertise)
    with options.interruptible():
        print(standalone.serve_ap(scenario, options.changes(assignments), out, resume, place, how))


@app.command()
def device(
    ap: ApAddress = "127.0.0.1:7070",
    credentials: CredentialsFolder = _CREDENTIALS,
    name: Name = None,
    wait: Wait = 120,
    run: RunName = "",
    metrics_port: options.MetricsPort = None,
    metrics_host: MetricsHost = "127.0.0.1",
) -> None:
    """A host of devices. The AP tells it which."""
    from airloom import standalone
    from airloom.running import Options

    place = standalone.Place(credentials, metrics_host, run=run)
    with options.interruptible():
        standalone.join("device", name, ap, place, wait, Options(metrics_port=metrics_port))


@app.command()
def relay(
    ap: ApAddress = "127.0.0.1:7070",
    bind: Bind = "127.0.0.1:7071",
    advertise: Advertise = None,
    credentials: CredentialsFolder = _CREDENTIALS,
    name: Name = None,
    wait: Wait = 120,
    run: RunName = "",
    metrics_port: options.MetricsPort = None,
    metrics_host: MetricsHost = "127.0.0.1",
) -> None:
    """A UAV relay."""
    from airloom import standalone
    from airloom.running import Options

    place = standalone.Place(credentials, metrics_host, bind, advertise, run)
    with options.interruptible():
        standalone.join("relay", name, ap, place, wait, Options(metrics_port=metrics_port))
