"""The `[twin]` table."""

from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from airloom_core.scenario.section import Pluggable


class Twin(Pluggable):
    """Building a digital twin with the least energy within a deadline."""

    deadline_s: float | None = Field(default=None, gt=0, le=1e6)
    """The time allowed, τ. Setting it turns the energy controller on."""
    control: str = "adaptive"
    """`static`, `dynamic`, `adaptive` or `module:name`."""
    method: Literal["optimal", "alternating", "bs_only", "uav_only", "fixed_eta", "max_power"] = "optimal"
    """How plans are found. `alternating` and `fixed_eta` choose local steps, so `adaptive` ignores them."""
    a: float = Field(default=78.97, ge=1e-3, le=1e9)
    """`static`, `dynamic`: global rounds are a/(1−η)."""
    v: float = Field(default=7.832, ge=1e-3, le=1e6)
    """`static`, `dynamic`: local steps are v·log₂(1/η)."""
    epsilon: float = Field(default=0.01, gt=0, lt=1)
    """The target ε₀ for (F − F*)/(F₀ − F*). Proving it needs `surrogate`, `training.l2` and a linear or
    logistic model."""
    target_accuracy: float | None = Field(default=None, gt=0, lt=1)
    """A validation accuracy to reach, in place of `epsilon`."""
    target_loss: PositiveFloat | None = None
    """A validation loss to reach, in place of `epsilon`."""
    stop_at_target: bool | None = None
    """Whether meeting the target ends the run. Unset, it does under any control but `static` and `dynamic`."""
    max_local_steps: PositiveInt = 200
    """`adaptive`: the most local steps in a round. It starts from `training.local_steps`."""
    max_relayed: NonNegativeInt | None = None
    """The most vehicles through the UAV in a round; no cap when unset."""
    reserve: float | None = Field(default=None, ge=0, lt=1)
    """The share of the deadline that plans leave free. Unset, it is 0 where airtime is certain, and otherwise
    2% or five coherence times."""

    @model_validator(mode="after")
    def _has_one_target(self) -> Self:
        if self.target_accuracy is not None and self.target_loss is not None:
            raise ValueError("twin.target_accuracy and twin.target_loss are both set; keep one")
        return self

    @property
    def needs_validation(self) -> bool:
        return self.deadline_s is not None and (self.target_accuracy or self.target_loss) is not None
