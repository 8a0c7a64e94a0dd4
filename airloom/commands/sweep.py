"""`airloom sweep` and `airloom reproduce`."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from airloom.commands import options
from airloom.runtimes.choice import warm_up
from airloom_core.errors import BadInput, RunFailed

Jobs = Annotated[int | None, typer.Option(metavar="N", help="Runs at once; by default one a core.")]
_TOKENS = re.compile(r""""(?:\\.|[^"\\])*"|'[^']*'|.""", re.DOTALL)


def parse_grid(assignments: list[str] | None) -> dict[str, list[Any]]:
    """Each KEY=A,B,C as a key and its values. Commas in brackets or quotes belong to a value."""
    from airloom_core.scenario.files import parse_value

    grid: dict[str, list[Any]] = {}
    for assignment in assignments or []:
        key, _, text = map(str.strip, assignment.partition("="))
        if not key or not text:
            raise BadInput(f"{assignment!r} gives no values; write KEY=A,B,C, such as channel.snr_db=0,10,20")
        if key in grid:
            raise BadInput(f"{key}: it is given twice; list all its values at once")
        parts = [""]
        depth = 0
        for token in _TOKENS.findall(text):
            depth += (token in ("[", "{")) - (token in ("]", "}"))
            if token == "," and not depth:
                parts.append("")
            else:
                parts[-1] += token
        grid[key] = [*map(parse_value, parts)]
    return grid


def sweep(
    scenario: Annotated[
        str, typer.Argument(metavar="SCENARIO", help="A scenario or sweep file, or a bundled name.")
    ] = "demo",
    vary: Annotated[
        list[str] | None, typer.Option(metavar="KEY=A,B,C", help="Run every combination of these values.")
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(metavar="N", help="Seeds for each setting; 5 by default.")
    ] = None,
    assignments: options.Assignments = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The sweep's folder; by default one in sweeps/.")
    ] = None,
    tune: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=A,B,C", help="Give each setting the value that is best on validation data."
        ),
    ] = None,
    tune_seeds: Annotated[
        int | None, typer.Option(metavar="N", help="Other seeds to tune on; 3 by default.")
    ] = None,
    x: Annotated[
        str | None,
        typer.Option(
            "--x", metavar="KEY", help="The figure's x: a varied key, or a column such as `virtual_time_s`."
        ),
    ] = None,
    y: Annotated[
        str | None,
        typer.Option("--y", metavar="METRIC", help="What is drawn and tuned; accuracy by default."),
    ] = None,
    target_accuracy: Annotated[
        float | None,
        typer.Option(
            metavar="0..1", help="Also measure the time, energy and bits that it takes to reach this."
        ),
    ] = None,
    jobs: Jobs = None,
    runtime: options.RuntimeName = "local",
    no_figure: Annotated[bool, typer.Option("--no-figure", help="Write the tables only.")] = False,
    preset: options.Preset = None,
    format: Annotated[
        str | None, typer.Option(metavar="markdown|latex", help="Print the table of results in this markup.")
    ] = None,
) -> None:
    """Run a scenario over settings and seeds. Started again, it runs only what is missing."""
    with options.interruptible():
        warm_up(runtime)
        from airloom.markup import check_format
        from airloom.sweeps import sweeping

        check_format(format or "markdown")
        result = sweeping.sweep(
            scenario,
            parse_grid(vary),
            seeds,
            options.changes(assignments),
            out=out,
            tune=parse_grid(tune),
            tune_seeds=tune_seeds,
            x=x,
            y=y,
            target_accuracy=target_accuracy,
            jobs=jobs,
            runtime=runtime,
            figure=not no_figure,
            preset=preset,
        )
    print(result.table(format) if format else result)
    result.raise_if_failed()


def reproduce(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="FIGURE...", help="All of them by default.")
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Compare with the reference values; exit with 1 if any is missed.")
    ] = False,
    seeds: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Seeds for each setting, in place of the figure's own."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where figures, tables and cells go.")] = Path(
        "reproduced"
    ),
    jobs: Jobs = None,
    runtime: options.RuntimeName = "local",
    preset: options.Preset = None,
    list_only: Annotated[bool, typer.Option("--list", help="List the figures.")] = False,
) -> None:
    """Make the figures of the paper and the slides. Started again, it runs only what is missing."""
    with options.interruptible():
        from airloom.charts.chart import check_preset
        from airloom.figures import figure_context, registry

        check_preset(preset)
        checks = []
        for name, figure in registry.choose(names or []).items():
            print(f"{name:<20}{(figure.__doc__ or '').partition(chr(10))[0]}", flush=True)
            if list_only:
                continue
            place = figure_context.FigureContext(out, seeds, {"jobs": jobs, "runtime": runtime}, preset)
            found = registry.make(figure, place)
            print(*place.results, *place.saved, sep="\n")
            for one in found if check else ():
                print(f"{'ok' if one.met else 'MISSED':<8}{one.what}: {one.measured}; wanted {one.wanted}")
            print(flush=True)
            checks += found
    if check and not list_only:
        if missed := sum(not one.met for one in checks):
            raise RunFailed(f"{missed} of {len(checks)} checks missed")
        print(f"all {len(checks)} checks met")
