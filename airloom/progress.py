"""Showing a run's events on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from airloom.runtimes.runtime import Event

_LINE_EVERY_S = 2.0


def _describe(event: Event) -> str:
    text = f"round {event['round']}"
    if event["accuracy"] is not None:
        text += f"  accuracy {event['accuracy']:.2%}"
    return text if event["loss"] is None else f"{text}  loss {event['loss']:.4g}"


def _describe_slow_call(event: Event) -> str:
    device = "" if event["device"] is None else f", for device {event['device']}"
    return f"your {event['key']} has been running for {event['seconds']:.0f} s on {event['node']}{device}"


@contextmanager
def show_progress(enabled: bool) -> Iterator[Callable[[Event], None]]:
    """A bar in a terminal or notebook, and a line now and then in a log."""
    console = Console(
        stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True, quiet=not enabled
    )
    live = enabled and console.is_terminal
    columns = (
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    next_line = 0.0
    with Progress(*columns, console=console, transient=True, disable=not live) as bar:
        task = bar.add_task("starting the nodes", total=1)

        def watch(event: Event) -> None:
            nonlocal next_line
            if event["kind"] == "note":
                console.print(event["text"])
            elif event["kind"] == "slow_call" and live:
                bar.update(task, description=_describe_slow_call(event))
            elif event["kind"] == "slow_call":
                console.print(_describe_slow_call(event))
            elif event["kind"] == "progress" and live:
                bar.update(task, completed=event["fraction"], description=_describe(event))
            elif event["kind"] == "progress" and time.monotonic() >= next_line:
                next_line = time.monotonic() + _LINE_EVERY_S
                console.print(f"{event['fraction']:4.0%}  {_describe(event)}")

        yield watch
