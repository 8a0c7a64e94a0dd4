"""The `[twin]` table."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from airloom_core.scenario.conditions import (
    TWIN,
)
from airloom_core.scenario.declarations import (
    ALWAYS,
    Condition,
    Derived,
    Synonyms,
    above_zero,
    is_unset,
    one_of,
    own,
)
from airloom_core.scenario.section import DeviceNumber, Pluggable

NOMINAL_A = 78.97

_PROVABLE = (
    is_unset("twin.target_accuracy")
    & is_unset("twin.target_loss")
    & above_zero("training.l2")
    & Condition(
        lambda scenario: scenario.model.kind in (None, "logistic", "linear"), "a logistic or linear model"
    )
    & (one_of("training.algorithm", "surrogate") | own("training.algorithm"))
)


def _stops_at_target(scenario: Any) -> bool | None:
    if scenario.twin.control in ("static", "dynamic"):
        return False
    if own("training.algorithm").holds(scenario):  # only its class says whether a target can be proved
        return None
    return bool(scenario.twin.needs_validation or _PROVABLE.holds(scenario))


class Twin(Pluggable):
    """Building a digital twin with the least energy within a deadline."""

    deadline_s: Annotated[float | None, ALWAYS] = Field(default=None, ge=1e-12, le=1e6)
    """The deadline τ of the whole run, in virtual time. Setting it makes the run a twin, whose controller minimises
    energy."""
    control: Annotated[str, TWIN, Synonyms("controller")] = "adaptive"
    """The twin's controller: `static`, `dynamic`, `adaptive` or `module:name`."""
    method: Annotated[
        Literal["optimal", "alternating", "bs_only", "uav_only", "fixed_eta", "max_power"], TWIN
    ] = "optimal"
    """The optimiser's method for each plan. `adaptive` ignores `alternating` and `fixed_eta`, because it chooses the
    local steps itself."""
    a: Annotated[float, TWIN] = Field(default=NOMINAL_A, ge=1e-3, le=1e9)
    """The constant in the planning formula for the number of rounds, a/(1−η), where η is the local accuracy.
    `adaptive` uses it as a first guess, but never less than the default."""
    v: Annotated[float, TWIN] = Field(default=7.832, ge=1e-3, le=1e6)
    """The constant in the planning formula for the number of local steps, v·log₂(1/η)."""
    epsilon: Annotated[float, TWIN, _PROVABLE] = Field(default=0.01, gt=0, lt=1)
    """The target for the relative training loss (F − F*)/(F₀ − F*), where F₀ is the initial loss and F* is the
    least. Proving that it is met needs `surrogate`, `training.l2` and a linear or logistic model."""
    target_accuracy: Annotated[float | None, TWIN] = Field(default=None, gt=0, lt=1)
    """A validation accuracy to reach, in place of `epsilon`."""
    target_loss: Annotated[float | None, TWIN] = Field(default=None, ge=1e-30, le=1e30)
    """A validation loss to reach, in place of `epsilon`."""
    stop_at_target: Annotated[bool | None, TWIN, Derived(_stops_at_target)] = None
    """Whether meeting the target ends the run. Unset, it does under any control but `static` and `dynamic`."""
    max_local_steps: Annotated[int, TWIN, one_of("twin.control", "adaptive")] = Field(
        default=200, ge=1, le=1_000_000
    )
    """The most local steps that `adaptive` may choose in a round. At the start, it allows itself at least
    `training.local_steps`."""
    max_price: Annotated[float | None, TWIN, one_of("twin.control", "adaptive")] = Field(
        default=None, gt=0, le=1e9
    )
    """The most energy that `adaptive` plans to spend on reaching the target, as a multiple of the energy of the
    planning formula. Unset, it is 2.5, or 20 while a proof of `epsilon` advances without noise."""
    max_relayed: Annotated[DeviceNumber | None, TWIN] = None
    """The most vehicles that may send through all UAVs together in a round. Unset, there is no limit."""
    reserve: Annotated[float | None, TWIN] = Field(default=None, ge=0, lt=1)
    """The share of the deadline that plans keep as a safety margin. Unset, it is 0 if airtimes are not random, and
    otherwise 2% or five coherence times."""

    @model_validator(mode="after")
    def _has_one_target(self) -> Self:
        if self.target_accuracy is not None and self.target_loss is not None:
            raise ValueError("twin.target_accuracy and twin.target_loss are both set; keep one")
        return self

    @property
    def needs_validation(self) -> bool:
        return self.deadline_s is not None and (self.target_accuracy or self.target_loss) is not None
