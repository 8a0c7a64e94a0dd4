"""`airloom report`."""

from pathlib import Path
from typing import Annotated

import typer


def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="One run folder, or several.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="By default DIR/report.html, or comparison.html for several."),
    ] = None,
) -> None:
    """Write a run's report, or one that compares several runs."""
    from airloom.report.page import REPORT, write_report

    several = len({folder.resolve() for folder in folders}) > 1
    out = out or (Path("comparison.html") if several else folders[0] / REPORT)
    write_report(folders, out)
    print(out)
