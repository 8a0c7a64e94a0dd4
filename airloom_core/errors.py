"""The errors that users see, each with the exit status it gives."""

from collections.abc import Iterable
from difflib import get_close_matches


class AirloomError(Exception):
    """An error whose message says what is wrong, where, and what to do."""

    exit_status = 1


class RunFailed(AirloomError):
    """A run that started could not finish."""


class BadInput(AirloomError):
    """A scenario, file or argument cannot be used."""

    exit_status = 2


class Infeasible(AirloomError):
    """No plan meets the deadline."""

    exit_status = 3


def suggest(given: str, known: Iterable[str]) -> str:
    """The second half of an error about an unknown name: the nearest known one, or all of them."""
    names = list(known)
    nearest = get_close_matches(given.lower(), names, n=1)
    return f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(names)}"
