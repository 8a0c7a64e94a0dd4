"""Writing report.html, and its charts as files."""

import sys
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from airloom.report.html import MARK, document
from airloom_core.errors import BadInput
from airloom_core.formats.folder import replacing

REPORT = "report.html"


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(MARK)) == MARK


def write_report(folders: Sequence[Path], out: Path) -> None:
    """The report of one run, or a comparison of several. Only an earlier report is ever replaced."""
    from airloom.report import content

    runs = content.named(folders)
    try:
        if out.exists() and not _is_report(out):
            raise BadInput(f"{out} exists and is not an Airloom report; choose another file with --out")
        page = document(content.of_runs(runs) if len(runs) > 1 else content.of_run(*runs.values()))
        out.parent.mkdir(parents=True, exist_ok=True)
        with replacing(out.resolve()) as file:
            file.write(page)
    except OSError as error:
        raise BadInput(f"cannot write {out}: {error.strerror}") from None


def write_figures(folders: Sequence[Path], out: Path, preset: str | None) -> list[Path]:
    """Each chart of that report as files in the folder `out`. Gives the paths of the PDFs."""
    from airloom.report import content, panels

    runs = content.named(folders)
    drawn = panels.of_runs(runs) if len(runs) > 1 else panels.of_run(*runs.values(), own_samples=False)
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot write to {out}: {error.strerror}") from None
    # A logged column's name is the user's text, and must not become a path.
    return [
        chart.save_all(out / quote(name, safe="")[:200], preset)[0] for name, chart in drawn.charts().items()
    ]


def leave_report(folder: Path) -> None:
    """Give a run that has ended its report. Whatever goes wrong here, the run stands."""
    try:
        write_report([folder], folder / REPORT)
    except Exception as error:
        print(f"the run is saved, but has no report: {error}", file=sys.stderr)
