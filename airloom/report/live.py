"""`--dashboard`: the report of a run, while it goes."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path


@contextmanager
def show_live(folder: Path) -> Iterator[str]:
    """Serve the run's page, and give its address. Open pages get the final state before the server ends."""
    from airloom.report.server import Dashboard

    with closing(Dashboard(folder)) as dashboard:
        print(f"dashboard at {dashboard.url}", file=sys.stderr, flush=True)
        yield dashboard.url
