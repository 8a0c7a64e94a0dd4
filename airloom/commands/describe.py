"""`airloom describe`."""

from typing import Annotated

import typer

from airloom.commands import options


def describe(
    scenario: options.ScenarioName = None,
    assignments: options.Assignments = None,
    format: Annotated[str, typer.Option(metavar="markdown|latex", help="The table's markup.")] = "markdown",
) -> None:
    """Print the table of the simulation parameters that are in effect."""
    with options.interruptible():
        from airloom import describing

        print(describing.describe(scenario, options.changes(assignments), format=format))
