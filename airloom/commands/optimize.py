"""`airloom optimize`: print the plan of least energy."""

import math
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from ap_server.energy import Plan

MAX_ROWS = 40
_TOTALS = ("energy_j", "time_s", "eta", "local_steps", "rounds", "gap", "lower_bound_j")


def optimize(
    file: Annotated[Path, typer.Argument(help="The problem, as JSON or TOML.", metavar="FILE")],
    method: Annotated[
        str,
        typer.Option(
            help="optimal, alternating, bs_only, uav_only, fixed_eta or max_power; "
            "on a shared band also equal_bands or in_turn.",
            metavar="NAME",
        ),
    ] = "optimal",
    continuous: Annotated[
        bool, typer.Option("--continuous", help="Allow fractional local steps and rounds.")
    ] = False,
    json: Annotated[bool, typer.Option("--json", help="Print JSON in place of a table.")] = False,
) -> None:
    """Plan for the least energy within a deadline."""
    from airloom import optimizing
    from ap_server.energy import DeadlineTooShort
    from ap_server.energy.results import PER_VEHICLE

    try:
        plan = optimizing.optimize(file, method, continuous)
    except DeadlineTooShort as error:
        if json:
            shortest = error.shortest_deadline_s if math.isfinite(error.shortest_deadline_s) else None
            typer.echo(dumps({"feasible": False, "shortest_deadline_s": shortest, "vehicle": error.vehicle}))
        raise
    if json:
        totals: dict[str, Any] = {"feasible": True} | {key: getattr(plan, key) for key in _TOTALS}
        typer.echo(dumps(totals | {key: getattr(plan, key).tolist() for key in PER_VEHICLE}))
    else:
        _print_table(plan, f"{method}, {'continuous' if continuous else 'integer'}")


def _print_table(plan: "Plan", title: str) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    count = len(plan.cpu_hz)
    columns = {
        "CPU\nGHz": plan.cpu_hz / 1e9,
        "power\nmW": plan.power_w * 1e3,
        "band\nkHz": plan.bandwidth_hz / 1e3,
        "compute\ns": plan.compute_s,
        "radio\ns": plan.radio_s,
        "compute\nJ": plan.compute_j,
        "radio\nJ": plan.radio_j,
    }
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in ("vehicle", "route", *columns):
        table.add_column(header, justify="right", overflow="fold")
    costliest = (-plan.compute_j - plan.radio_j).argsort(kind="stable")[:MAX_ROWS]
    for k in sorted(costliest):
        cells = (f"{values[k]:.4g}" for values in columns.values())
        uav = f"UAV{plan.station[k]}" if plan.station.max() > 1 else "UAV"
        table.add_row(str(k), uav if plan.via_uav[k] else "BS", *cells)
    typer.echo(
        f"Plan ({title}): {plan.energy_j:.6g} J in {plan.time_s:.6g} s\n"
        f"{plan.rounds:.10g} rounds of {plan.local_steps:.7g} local steps, eta = {plan.eta:.4g}\n"
        f"{plan.compute_j.sum():.4g} J computing, {plan.radio_j.sum():.4g} J radio; "
        f"{plan.via_uav.sum():,} of {count:,} vehicles through a UAV\n"
    )
    if plan.gap:
        typer.echo(
            f"Not proved optimal: the lower bound is {plan.lower_bound_j:.9g} J, a gap of {plan.gap:.2g}.\n"
        )
    Console().print(table)
    if count > MAX_ROWS:
        typer.echo(f"\nThese {MAX_ROWS} vehicles spend the most; --json lists all {count:,}.")
