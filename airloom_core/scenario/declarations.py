"""What a key declares about itself, in its `Annotated` type.

    alpha: Annotated[float, belongs_to("data.partition", "dirichlet")]
    rounds: Annotated[int | None, FEDERATED, Derived(lambda scenario: 30), Synonyms("num_rounds")]

Every key declares a `Condition`, which may be `ALWAYS`; if it declares several, all must hold. `Implies`, `Derived`
and `Synonyms` are optional.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any


def value_of(scenario: Any, key: str) -> Any:
    return reduce(getattr, key.split("."), scenario)


@dataclass(frozen=True)
class Condition:
    """When a key has an effect. Combine conditions with `&` and `|`.

    If in doubt, let a condition hold: a key is refused where its condition does not.
    """

    holds: Callable[[Any], object]
    """Takes the scenario, with its `Derived` values filled in."""
    words: str
    """What follows "it needs" in an error."""
    parts: tuple["Condition", ...] = ()
    """The conditions that must all hold, if this one was made with `&`."""
    has_alternatives: bool = False

    def __and__(self, other: "Condition") -> "Condition":
        parts = (*(self.parts or [self]), *(other.parts or [other]))
        return Condition(lambda scenario: all(part.holds(scenario) for part in parts), _all_of(parts), parts)

    def __or__(self, other: "Condition") -> "Condition":
        words = ", or ".join(f"({one.words})" if one.parts else one.words for one in (self, other))
        return Condition(lambda scenario: self.holds(scenario) or other.holds(scenario), words, (), True)

    def worded(self, words: str) -> "Condition":
        """The same condition in shorter words."""
        return Condition(self.holds, words)

    def missing(self, scenario: Any) -> str:
        """The words of the parts that do not hold."""
        return _all_of(tuple(part for part in self.parts or [self] if not part.holds(scenario)))


def _all_of(parts: tuple[Condition, ...]) -> str:
    several = len(parts) > 1
    return " and ".join(f"({p.words})" if several and p.has_alternatives else p.words for p in parts)


ALWAYS = Condition(lambda scenario: True, "")


def one_of(key: str, *choices: str) -> Condition:
    words = " or ".join(f'"{choice}"' for choice in choices)
    return Condition(lambda scenario: value_of(scenario, key) in choices, f"{key} = {words}")


def other_than(key: str, *choices: str) -> Condition:
    words = " or ".join(f'"{choice}"' for choice in choices)
    return Condition(lambda scenario: value_of(scenario, key) not in choices, f"{key} other than {words}")


def is_set(key: str) -> Condition:
    return Condition(lambda scenario: value_of(scenario, key) not in (None, []), f"{key} set")


def is_unset(key: str) -> Condition:
    return Condition(lambda scenario: value_of(scenario, key) in (None, []), f"{key} unset")


def above_zero(key: str) -> Condition:
    return Condition(lambda scenario: value_of(scenario, key), f"{key} above 0")


def own(key: str) -> Condition:
    """For a key that the user's code can read from what it is given. Its arguments need no condition."""
    return Condition(lambda scenario: ":" in str(value_of(scenario, key)), f"your own {key}")


@dataclass(frozen=True)
class Implies:
    """Setting the key gives `key` this `value`, unless the user has chosen one."""

    key: str
    value: str


def belongs_to(key: str, method: str) -> tuple[Condition, Implies]:
    """For a key of one method alone."""
    return one_of(key, method), Implies(key, method)


@dataclass(frozen=True)
class Derived:
    """The value that the key takes when it is unset, which a run records. None leaves it unset.

    `rule` takes the scenario. Without one, the value needs the data or the model, and `ap_server.checks` gives it.
    """

    rule: Callable[[Any], Any] = lambda scenario: None
    even_if_idle: bool = False
    """Whether the value is recorded where the key's condition does not hold, too."""


class Synonyms:
    """Other tools' names for exactly the same thing. The error about an unknown key suggests this one."""

    def __init__(self, *names: str) -> None:
        self.names = names
