"""The type of a key whose value may differ between devices."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, Discriminator, Field, Tag, model_validator

from airloom_core.arrays import FloatArray
from airloom_core.scenario.section import Section


class Distribution(Section):
    """Each device draws its value once, from the seed."""

    uniform: tuple[float, float] | None = None
    log_uniform: tuple[float, float] | None = None
    choice: Annotated[list[float], Field(min_length=1)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _names_one_kind(cls, given: Any) -> Any:
        named = (
            {name for name, value in given.items() if value is not None}
            if isinstance(given, dict)
            else {"choice"}
        )
        if len(named) != 1 or not named <= cls.model_fields.keys():
            raise ValueError(
                "a distribution is {uniform = [a, b]}, {log_uniform = [a, b]} or {choice = [...]}"
            )
        return given

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if not self.choice and self.numbers[0] > self.numbers[1]:
            raise ValueError("give the lowest value first, then the highest")
        if self.log_uniform and self.log_uniform[0] <= 0:
            raise ValueError("the values of log_uniform must be above 0")
        return self

    @property
    def numbers(self) -> list[float]:
        return list(self.uniform or self.log_uniform or self.choice or ())

    def at(self, share: FloatArray) -> FloatArray:
        """The values that uniform draws from (0, 1) stand for."""
        if self.choice:
            return np.array(self.choice, float)[(share * len(self.choice)).astype(np.int64)]
        low, high = self.numbers
        return low + share * (high - low) if self.uniform else low * (high / low) ** share


def _form(value: object) -> str:
    if isinstance(value, dict | Distribution):
        return "distribution"
    return "list" if isinstance(value, list | tuple) else "number"


PerDevice = Annotated[
    Annotated[float, Tag("number")]
    | Annotated[list[float], Tag("list")]
    | Annotated[Distribution, Tag("distribution")],
    Discriminator(_form),
]


def numbers_of(value: PerDevice) -> list[float]:
    return value.numbers if isinstance(value, Distribution) else value if isinstance(value, list) else [value]


def between(low: float, high: float) -> AfterValidator:
    def check(value: PerDevice | None) -> PerDevice | None:
        if value is not None and not all(low <= number <= high for number in numbers_of(value)):
            raise ValueError(f"it should be from {low:g} to {high:g}")
        return value

    return AfterValidator(check)
