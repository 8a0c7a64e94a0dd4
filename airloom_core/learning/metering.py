"""Counting the samples that users' code really processes, which set a device's computing time and energy."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

FORWARD_SHARE = 0.5
"""A pass without a gradient, as a share of a step. This is exact for a linear model."""


@dataclass
class Tally:
    samples: float = 0
    stepped: bool = False
    """Whether any gradient step was seen. If none was, the code may have done its own arithmetic."""
    prepaid: float = 0
    """Rows that were counted when their batch was drawn, and that no pass of the model has used yet."""


_tally: ContextVar[Tally | None] = ContextVar("tally", default=None)


@contextmanager
def counting() -> Iterator[Tally]:
    """What is processed inside goes to a new tally, and to no outer one."""
    token = _tally.set(tally := Tally())
    try:
        yield tally
    finally:
        _tally.reset(token)


def count(samples: float, *, stepped: bool = True) -> None:
    if tally := _tally.get():
        tally.samples += samples
        tally.stepped |= stepped


def count_batch(rows: int) -> None:
    """A batch that was drawn counts as a step, as the caller may work out the gradient by itself."""
    if tally := _tally.get():
        tally.prepaid += rows
        count(rows)


def count_pass(rows: int, *, gradient: bool) -> None:
    """A pass of the model. It adds nothing where its batch has been counted already."""
    if tally := _tally.get():
        samples = rows if gradient else FORWARD_SHARE * rows
        paid = min(tally.prepaid, samples)
        tally.prepaid -= paid
        count(samples - paid, stepped=gradient)
