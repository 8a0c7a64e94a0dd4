"""The tables of learning: the model, its training, and what is done with updates."""

import math
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from airloom_core.scenario.buffering import BufferingKeys
from airloom_core.scenario.conditions import (
    CENTRALIZED,
    CONTROLLED,
    FEDERATED,
)
from airloom_core.scenario.declarations import (
    ALWAYS,
    Condition,
    Derived,
    Implies,
    Synonyms,
    belongs_to,
    is_set,
    is_unset,
    one_of,
    other_than,
    own,
)
from airloom_core.scenario.section import MAX_DEVICES, MOST, Count, Pluggable, Settings

MAX_LOCAL_STEPS = 1_000_000
NETWORKS = ("small_cnn", "large_cnn", "resnet18", "resnet20")
_MODULE = (one_of("model.kind", *NETWORKS) | own("model.kind")).worded("a PyTorch model.kind")
_NO_CLIENTS = is_unset("flower.client")
_STEPS = (
    FEDERATED
    & _NO_CLIENTS
    & (other_than("model.kind", "svm") | own("training.algorithm")).worded('model.kind other than "svm"')
)
_ANY_STEPS = _NO_CLIENTS & (_STEPS | other_than("model.kind", "svm")).worded('model.kind other than "svm"')
_STEPS_NOT_BY_FORMULA = (
    is_unset("twin.deadline_s") | other_than("twin.control", "static", "dynamic")
).worded('twin.control other than "static" or "dynamic"')
USES_OWN_LOOP = FEDERATED & _MODULE & is_set("training.fit")
USES_GPU = FEDERATED & _MODULE & one_of("training.device", "cuda")
_NO_OWN_LOOP = Condition(lambda scenario: not USES_OWN_LOOP.holds(scenario), "training.fit unset")
_OUR_STEPS = _STEPS & _NO_OWN_LOOP
_SENDS_BITS = FEDERATED & other_than("channel.uplink", "analog", "aircomp")
_SCHEDULER_IS_STATED = Condition(lambda scenario: "policy" in scenario.scheduling.model_fields_set, "")
_SERVER_RATES = {"fedavgm": 1.0, "scaffold": 1.0, "fedadam": 0.01}


def _optimizer_table(value: Any) -> Any:
    table = {"name": value} if isinstance(value, str) else value
    if isinstance(table, dict) and table.keys() & {"lr", "learning_rate"}:
        raise ValueError("the rate is a key of its own; set training.learning_rate")
    return table


class ModelSettings(Pluggable):
    """The model that is trained."""

    kind: Annotated[
        str | None, ALWAYS, Derived(lambda scenario: "svm" if CENTRALIZED.holds(scenario) else None)
    ] = None
    """`logistic`, `linear`, `mlp`, `svm`; with PyTorch, `small_cnn`, `large_cnn`, `resnet18` or `resnet20`; or
    `module:name`. Unset, it is `logistic` for classes, `linear` for numbers, and `svm` in the centralized
    loop."""
    input_shape: Annotated[Annotated[list[Count], Field(max_length=16)] | None, _MODULE, Derived()] = None
    """The shape of one row as a PyTorch module gets it, such as `[1, 28, 28]`. Unset, the module gets flat
    rows if it takes them, and otherwise images as (channels, height, width)."""
    evaluation_batch: Annotated[Literal[1, 2, 4, 8, 16, 32, 64, 128, 256] | None, _MODULE] = None
    """The rows that a PyTorch module is evaluated on at a time. Set it to save memory, or to allow a module
    whose scores for a row depend on the other rows of its batch."""
    hidden: Annotated[
        list[Annotated[int, Field(ge=1, le=10**7)]],
        belongs_to("model.kind", "mlp"),
        Synonyms("hidden_layer_sizes", "hidden_sizes", "hidden_units"),
    ] = Field(default_factory=lambda: [64])
    """Widths of the hidden layers of `mlp`."""
    c: Annotated[float, belongs_to("model.kind", "svm")] = Field(default=1.0, ge=1e-12, le=MOST)
    """The penalty C of `svm` on margin violations."""


class Training(BufferingKeys, Pluggable):
    """How the model is trained."""

    algorithm: Annotated[str, ALWAYS, Synonyms("strategy")] = "fedavg"
    """`fedavg`, `surrogate`, `fedprox`, `fedavgm`, `fedadam`, `scaffold`, `fedasync` or `module:name`."""
    rounds: Annotated[
        Count | None,
        FEDERATED,
        Derived(lambda scenario: None if scenario.is_twin else 30),
        Synonyms("num_rounds", "n_rounds", "global_rounds", "communication_rounds"),
    ] = None
    """The number of federated rounds. Unset, it is 30. In a twin, the controller decides when to stop, and this is
    an upper limit if you set it."""
    local_steps: Annotated[
        int,
        _ANY_STEPS,
        _NO_OWN_LOOP,
        (is_unset("training.local_epochs") | CENTRALIZED).worded("training.local_epochs unset"),
        _STEPS_NOT_BY_FORMULA,
        Synonyms("steps", "local_iterations"),
    ] = Field(default=10, ge=1, le=MAX_LOCAL_STEPS)
    """The gradient steps of a device in a round. In centralized learning, they are the AP's steps after each sample.
    In a twin, the controller chooses the number."""
    local_epochs: Annotated[int | None, _OUR_STEPS, Synonyms("epochs", "local_ep", "num_epochs")] = Field(
        default=None, ge=1, le=MAX_LOCAL_STEPS
    )
    """The passes of a device over its data in a round, in place of `local_steps`. The data is shuffled for each
    pass, and the last batch may be smaller."""
    batch_size: Annotated[int, _ANY_STEPS, Synonyms("batch", "bs", "local_bs", "minibatch_size")] = Field(
        default=32, ge=0, le=MOST
    )
    """The number of samples in a step. With 0, a step uses all of the device's data."""
    learning_rate: Annotated[
        float, _ANY_STEPS, _NO_OWN_LOOP, Synonyms("lr", "step_size", "client_lr", "local_lr")
    ] = Field(default=0.1, ge=1e-30, le=1e30)
    """The learning rate of the local steps."""
    learning_rate_decay: Annotated[float, _STEPS, Synonyms("lr_decay")] = Field(default=1.0, gt=0, le=1)
    """The factor by which `learning_rate` shrinks after each round."""
    optimizer: Annotated[
        Settings,
        BeforeValidator(_optimizer_table),
        _OUR_STEPS,
        Synonyms("optimiser"),
    ] = Field(default_factory=dict)
    """The optimizer of local steps, with PyTorch's names and arguments: `{name = "sgd", momentum = 0.9}`, or
    `"adam"`. It starts anew in each round. Numpy models have `sgd`, `adam`, `adamw`, `rmsprop` and `adagrad`."""
    fit: Annotated[str | None, FEDERATED, _MODULE] = None
    """`module:name`, your own training loop: a function of the PyTorch module and a loader of the device's rows."""
    device: Annotated[Literal["cpu", "cuda"], FEDERATED, _MODULE] = "cpu"
    """Where hosts train a PyTorch module. With `cuda` they share their machine's GPUs, and the last bits of a
    result may differ between runs. It does not change the simulated time and energy."""
    l2: Annotated[float, _ANY_STEPS, _NO_OWN_LOOP, Synonyms("weight_decay", "wd", "l2_penalty")] = Field(
        default=0.0, ge=0, le=MOST
    )
    """The weight λ of the penalty λ‖w‖²/2, which applies to every parameter, including biases."""
    eval_every: Annotated[
        int | None,
        ALWAYS,
        Derived(lambda scenario: 250 if CENTRALIZED.holds(scenario) else 1),
        Synonyms("eval_interval", "evaluate_every"),
    ] = Field(default=None, ge=0, le=MOST)
    """The number of rounds between evaluations, or of blocks in centralized learning. Unset, it is 1 round or 250
    blocks. The final model is always evaluated, and with 0 it is the only one."""
    round_limit_s: Annotated[float | None, FEDERATED, Synonyms("round_timeout")] = Field(
        default=None, ge=1e-12, le=1e9
    )
    """Virtual time after which a round's unfinished uploads are cut off and lost. Unset, a digital upload
    is cut off when it has taken as long as it would at 0.01 bit/s/Hz."""
    stop_at_accuracy: Annotated[float | None, is_unset("twin.deadline_s"), Synonyms("target_accuracy")] = (
        Field(default=None, gt=0, le=1)
    )
    """End the run at the first evaluation that reaches this accuracy. A twin has `twin.target_accuracy`."""
    stop_at_time_s: Annotated[float | None, is_unset("twin.deadline_s")] = Field(default=None, gt=0, le=MOST)
    """End the run with the first round that reaches this virtual time."""
    converged_after: Annotated[Count | None, CENTRALIZED] = None
    """A centralized run stops once this many consecutive samples have left the model unchanged."""
    xi: Annotated[float, FEDERATED, belongs_to("training.algorithm", "surrogate")] = Field(
        default=1.0, gt=0, le=MOST
    )
    """`surrogate`: the weight ξ of the global gradient."""
    mu: Annotated[float, FEDERATED, belongs_to("training.algorithm", "fedprox"), Synonyms("proximal_mu")] = (
        Field(default=0.01, ge=0, le=MOST)
    )
    """`fedprox`: the weight μ of the proximal term."""
    server_learning_rate: Annotated[
        float | None,
        one_of("training.algorithm", *_SERVER_RATES),
        Derived(lambda scenario: _SERVER_RATES.get(scenario.training.algorithm)),
        Synonyms("server_lr", "global_lr"),
    ] = Field(default=None, gt=0, le=1e30)
    """The learning rate of the AP's step. Unset, it is 1 for `fedavgm` and `scaffold`, and 0.01 for `fedadam`."""
    momentum: Annotated[
        float,
        one_of("training.algorithm", "fedavgm", "fedadam"),
        Synonyms("server_momentum", "beta1", "beta_1"),
    ] = Field(default=0.9, ge=0, lt=1)
    """The momentum at the AP, which is β of `fedavgm` and β₁ of `fedadam`. For momentum in local steps, use
    `optimizer`."""
    beta2: Annotated[float, FEDERATED, belongs_to("training.algorithm", "fedadam"), Synonyms("beta_2")] = (
        Field(default=0.99, ge=0, lt=1)
    )
    """`fedadam`: decay of the second moment."""
    adaptivity: Annotated[float, FEDERATED, belongs_to("training.algorithm", "fedadam")] = Field(
        default=1e-3, ge=1e-15, le=MOST
    )
    """`fedadam`: τ, added to the root of the second moment."""
    forgetting: Annotated[
        float | None, FEDERATED, belongs_to("training.algorithm", "scaffold"), Derived(lambda scenario: 0.0)
    ] = Field(default=None, ge=0, le=1)
    """`scaffold`: the fraction by which the control variates shrink in each round. Unset, it is 0, as in the paper.
    A value above 0 limits the errors that noise or compression leaves in them."""


class Scheduling(Pluggable):
    """Which devices take part in a federated round."""

    policy: Annotated[str, ALWAYS, Synonyms("scheduler")] = "all"
    """`all`, `random`, `round_robin`, `best_channel`, `proportional_fair`, `update_aware` or
    `module:name`."""
    per_round: Annotated[
        int | None,
        FEDERATED,
        (other_than("scheduling.policy", "all") | CONTROLLED & _SCHEDULER_IS_STATED).worded(
            'scheduling.policy other than "all"'
        ),
        Implies("scheduling.policy", "random"),
        Derived(
            lambda scenario: (
                None if scenario.scheduling.policy == "all" else math.ceil(scenario.devices.count / 2)
            )
        ),
        Synonyms("clients_per_round", "devices_per_round"),
    ] = Field(default=None, ge=1, le=MAX_DEVICES)
    """How many devices a scheduler selects in each round. Unset, it is half of the devices. In asynchronous
    training, it is how many devices work at the same time."""
    window: Annotated[float, FEDERATED, belongs_to("scheduling.policy", "proportional_fair")] = Field(
        default=20.0, gt=1, le=MOST
    )
    """`proportional_fair`: the rounds over which a device's rate is averaged."""


class Aggregation(Pluggable):
    """How the AP combines the updates of a round."""

    rule: Annotated[str, ALWAYS, Synonyms("aggregator")] = "mean"
    """`mean`, `median`, `trimmed_mean` or `module:name`."""
    trim: Annotated[float, FEDERATED, belongs_to("aggregation.rule", "trimmed_mean")] = Field(
        default=0.1, ge=0, lt=0.5
    )
    """`trimmed_mean`: the share of the highest values that is dropped, and likewise of the lowest. It is rounded up
    to whole devices."""


class Compression(Pluggable):
    """What a device does to an update before a digital upload."""

    method: Annotated[str, ALWAYS, Synonyms("compressor")] = "none"
    """`none`, `quantise`, `top_k` or `module:name`."""
    bits: Annotated[int, _SENDS_BITS, belongs_to("compression.method", "quantise"), Synonyms("num_bits")] = (
        Field(default=4, ge=1, le=16)
    )
    """`quantise`: bits per value."""
    keep: Annotated[float, _SENDS_BITS, belongs_to("compression.method", "top_k")] = Field(
        default=0.01, gt=0, le=1
    )
    """`top_k`: the share of values sent."""
    error_feedback: Annotated[
        bool | None,
        other_than("compression.method", "none"),
        Derived(lambda scenario: {"top_k": True, "quantise": False}.get(scenario.compression.method)),
    ] = None
    """Whether a device adds its compression error to its next update. Unset, it is on only for `top_k`."""
