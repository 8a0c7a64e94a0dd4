"""The figures by name, and making them."""

import importlib
import pkgutil
from pathlib import Path

from airloom.figures.figure_context import Check, Figure, FigureContext
from airloom.sweeps.claiming import claimed
from airloom_core.errors import BadInput, suggest


def figures() -> dict[str, Figure]:
    """The `FIGURES` of every module of this package."""
    found: dict[str, Figure] = {}
    for module in pkgutil.iter_modules([str(Path(__file__).parent)], f"{__package__}."):
        found |= getattr(importlib.import_module(module.name), "FIGURES", {})
    return found


def choose(names: list[str]) -> dict[str, Figure]:
    """The named figures, or all. `2` and `Fig2` are `fig2`."""
    known = figures()
    wanted = [f"fig{name}" if name.isdecimal() else name.lower() for name in names]
    for name in wanted:
        if name not in known:
            raise BadInput(f"there is no figure {name}; {suggest(name, known)}")
    return {name: known[name] for name in wanted or known}


def make(figure: Figure, context: FigureContext) -> list[Check]:
    with claimed(context.folder):
        return list(figure(context) or ())
