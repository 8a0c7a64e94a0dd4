"""The tables of learning: the model, its training, and what is done with updates."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from airloom_core.scenario.section import Pluggable, Section


class ModelSettings(Pluggable):
    """What is trained."""

    kind: str | None = None
    """`logistic`, `linear`, `mlp`, `svm` or `module:name`. Unset, it is `logistic` for classes, `linear`
    for numbers, and `svm` in the centralized loop."""
    hidden: list[PositiveInt] = Field(default_factory=lambda: [64])
    """Widths of the hidden layers of `mlp`."""
    c: PositiveFloat = 1.0
    """Penalty of `svm` on margin violations."""


class Training(Pluggable):
    """How the model is trained."""

    algorithm: str = "fedavg"
    """`fedavg`, `surrogate`, `fedprox`, `fedavgm`, `fedadam`, `scaffold` or `module:name`."""
    rounds: PositiveInt | None = None
    """Federated rounds: 30 when unset. A twin's controller decides by itself, up to this if it is set."""
    local_steps: PositiveInt = 10
    """Gradient steps of a device in a round. A twin's controller decides by itself."""
    batch_size: NonNegativeInt = 32
    """Samples in a step; 0 is the whole shard."""
    learning_rate: PositiveFloat = 0.1
    """Size of a local step."""
    l2: NonNegativeFloat = 0.0
    """λ in the penalty λ‖w‖²/2 on every parameter, the bias too."""
    eval_every: NonNegativeInt | None = None
    """Rounds between evaluations (1 when unset), or blocks in the centralized loop (250); 0 evaluates the
    last only. The last is always evaluated."""
    round_limit_s: PositiveFloat | None = None
    """Virtual time after which a round's unfinished uploads are cut off and lost. Unset, a digital upload
    is cut off when it has taken as long as it would at 0.01 bit/s/Hz."""
    converged_after: PositiveInt | None = None
    """Centralized: stop once this many samples in a row have left the model unchanged."""
    xi: PositiveFloat = 1.0
    """`surrogate`: the weight ξ of the global gradient."""
    mu: NonNegativeFloat = 0.01
    """`fedprox`: the weight μ of the proximal term."""
    server_learning_rate: PositiveFloat | None = None
    """`fedavgm`, `scaffold` (1 when unset) and `fedadam` (0.01): size of the AP's step."""
    momentum: float = Field(default=0.9, ge=0, lt=1)
    """`fedavgm`, and β₁ of `fedadam`."""
    beta2: float = Field(default=0.99, ge=0, lt=1)
    """`fedadam`: decay of the second moment."""
    adaptivity: PositiveFloat = 1e-3
    """`fedadam`: τ, added to the root of the second moment."""
    forgetting: float | None = Field(default=None, ge=0, le=1)
    """`scaffold`: the share of the control variates that fades each round. Unset, it is 0, as in the paper.
    Above 0, it limits the errors that noise or compression leaves in them."""


class Scheduling(Pluggable):
    """Which devices take part in a federated round."""

    policy: str = "all"
    """`all`, `random`, `round_robin`, `best_channel`, `proportional_fair`, `update_aware` or
    `module:name`."""
    per_round: PositiveInt | None = None
    """How many a scheduler picks; half of the devices when unset."""
    window: float = Field(default=20.0, gt=1)
    """`proportional_fair`: the rounds over which a device's rate is averaged."""


class Aggregation(Pluggable):
    """How a round's updates become one."""

    rule: str = "mean"
    """`mean`, `median`, `trimmed_mean` or `module:name`."""
    trim: float = Field(default=0.1, ge=0, lt=0.5)
    """`trimmed_mean`: the share dropped at each end, rounded up to whole devices."""


class Compression(Pluggable):
    """What a device does to an update before a digital upload."""

    method: str = "none"
    """`none`, `quantise`, `top_k` or `module:name`."""
    bits: int = Field(default=4, ge=1, le=16)
    """`quantise`: bits per value."""
    keep: float = Field(default=0.01, gt=0, le=1)
    """`top_k`: the share of values sent."""
    error_feedback: bool | None = None
    """Add what was left out to the next update. Unset, it is on for `top_k` alone."""


class Evaluation(Section):
    """What accuracy and loss are measured on."""

    split: Literal["test", "validation"] = "test"
    """Tune on `validation`; report on `test`."""
