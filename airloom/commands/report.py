"""`airloom report`."""

from pathlib import Path
from typing import Annotated

import typer

from airloom.commands import options
from airloom_core.errors import BadInput


def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="One run folder, or several.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="By default DIR/report.html, or comparison.html for several."),
    ] = None,
    figures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also save each chart there, as PDF, SVG and PNG.")
    ] = None,
    preset: options.Preset = None,
) -> None:
    """Write a run's report, or one that compares several runs."""
    from airloom.charts.chart import check_preset
    from airloom.report.page import REPORT, write_figures, write_report

    check_preset(preset)
    if preset and not figures:
        raise BadInput("--preset: it applies to saved figures; add --figures DIR")
    several = len({folder.resolve() for folder in folders}) > 1
    out = out or (Path("comparison.html") if several else folders[0] / REPORT)
    write_report(folders, out)
    print(out)
    if figures:
        print(*write_figures(folders, figures, preset), sep="\n")
