"""Making a model's public methods count the samples that they process."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

from airloom_core.learning.metering import Tally, count, count_pass, counting
from airloom_core.learning.model import Model, ordered_samples

_Charge = Callable[..., None]


def meter(model: Model) -> None:
    """Replace the methods on this instance, so that the model's calls to itself are seen too."""
    states_its_work = type(model).samples_processed is not Model.samples_processed

    def train(inner: Tally, _weights: Any, shard: Any, work: Any, *_: Any) -> None:
        if inner.stepped and not states_its_work:
            count(inner.samples)
            return
        stated = float(ordered_samples(model, len(shard), work.steps, work.batch_size, work.by_epochs))
        count(stated if states_its_work else max(stated, inner.samples))

    def whole_shard(_inner: Tally, _weights: Any, shard: Any, *_: Any) -> None:
        count(len(shard))

    def gradient(_inner: Tally, _weights: Any, features: Any, *_: Any) -> None:
        count_pass(len(features), gradient=True)

    def forward(_inner: Tally, _weights: Any, features: Any, *_: Any) -> None:
        count_pass(len(features), gradient=False)

    charges: dict[str, _Charge] = {
        "train": train,
        "shard_loss_and_gradient": whole_shard,
        "gradient": gradient,
        **dict.fromkeys(("loss", "predict", "loss_and_predictions"), forward),
    }
    for name, charge in charges.items():
        vars(model)[name] = _charged(getattr(model, name), charge, copies_weights=name == "train")


def _charged(method: Callable[..., Any], charge: _Charge, *, copies_weights: bool) -> Callable[..., Any]:
    """`train` may work in place. Given a copy, it leaves an algorithm the weights that it started from."""
    signature = inspect.signature(method)

    def charged(*args: Any, **keywords: Any) -> Any:
        if keywords:
            bound = signature.bind(*args, **keywords)
            args, keywords = bound.args, bound.kwargs
        if copies_weights and args:
            args = (copy.copy(args[0]), *args[1:])
        with counting() as inner:
            result = method(*args, **keywords)
        charge(inner, *args, *keywords.values())
        return result

    return charged
