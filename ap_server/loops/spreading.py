"""When it pays to spread work over the hosts. The model's operations and the rows decide, never a clock."""

from contextlib import suppress

from airloom_core.errors import BadInput
from airloom_core.learning.catalogue import cycles_per_sample
from airloom_core.learning.evaluation import slabs_of
from airloom_core.scenario.learning import USES_GPU
from ap_server.engine.context import Context

# What a host's share must take, in the cycles of `devices.cycles_per_sample`, to outweigh the messages.
_LEAST_EVALUATION_CYCLES = 50_000_000
_CYCLES_TO_SEND_A_WEIGHT = 500
_LEAST_TRAINING_CYCLES = 20_000_000

_MOST_COPIED_BYTES = 256_000_000
"""The most bytes of training rows, and of held-out rows, that every host may keep."""


def spread(context: Context, values: int) -> tuple[bool, int]:
    """Whether any host may train any device, and how many hosts share an evaluation; with 0 the AP does it."""
    scenario, hosts = context.scenario, context.exchange.hosts
    on_gpu = bool(USES_GPU.holds(scenario))  # only hosts have one, so they evaluate even if there is but one
    if (hosts < 2 and not on_gpu) or scenario.loop == "centralized" or scenario.flower.client:
        return False, 0
    cycles = _cycles(context, values)
    training = scenario.training
    held_out = context.dataset.held_out(scenario.evaluation.split)
    row_bytes = held_out.stored.nbytes / len(held_out)
    held = float(context.samples.mean())

    batch = min(training.batch_size or held, held)
    samples = held * training.local_epochs if training.local_epochs else batch * training.local_steps
    balances = (
        hosts > 1
        and cycles * samples >= _LEAST_TRAINING_CYCLES
        and row_bytes * int(context.samples.sum()) <= _MOST_COPIED_BYTES
    )
    shares = int(cycles * len(held_out) / (_LEAST_EVALUATION_CYCLES + _CYCLES_TO_SEND_A_WEIGHT * values))
    shares = min(shares, hosts, len(slabs_of(held_out)))
    shares = shares if shares > 1 else int(on_gpu)
    return balances, shares if row_bytes * len(held_out) <= _MOST_COPIED_BYTES else 0


def _cycles(context: Context, values: int) -> float:
    """The cycles that the model itself takes. Those that a user states describe the emulated devices."""
    with suppress(BadInput):  # a model whose operations cannot be counted
        return context.scenario.derived.get("devices.cycles_per_sample") or cycles_per_sample(context.model)
    return values
