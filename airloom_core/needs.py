"""What a component of a federated run needs from the others, and what it gives them or takes away.

A link lists what it `gives`. Any class or function may have the attributes `needs` and `removes`.
"""

from collections.abc import Callable, Iterable
from enum import Enum
from typing import TypeVar

Component = TypeVar("Component", bound=Callable[..., object])


class Feature(Enum):
    """Each value completes the sentence "It needs ..."."""

    __hash__ = object.__hash__  # several times quicker than an `Enum`'s, and each upload looks a feature up

    # Given by a link.
    SINGLE_UPDATES = "each device's update by itself, where otherwise the AP hears only the sum"
    BITS = "an uplink that carries bits, and analog values are not bits"
    COPIES = "an uplink with time slots, whose noisy copies can be combined"
    BLOCKS = "an uplink with blocks to allocate"
    ANY_TIME = "an uplink on which a device can send whenever it is ready (digital by fdma or tdma, or ideal)"
    OWN_BANDS = "digital uploads on a band each, whose airtime depends on their own power alone"
    RESOURCE_BLOCKS = 'resource blocks (channel.access = "blocks")'
    # A run has these unless a component removes them.
    SAME_MODEL = "every device to work from the present global model"
    SYNCHRONOUS_ROUNDS = "rounds that wait for all of their devices"
    DENSE_UPDATES = "updates with a value for every weight, and not with most values 0"
    MEAN_BY_SIZE = "the mean of the updates, weighted by data-set size"
    GRADIENT_STEPS = "a model that is trained by gradient steps, and not fitted exactly"
    EARLY_UPDATES = "the updates before it picks the devices"
    LOSSES = "each device's loss or gradient as it is, without noise"
    OWN_FADES = "each device to send in its own block, whose fade it has ranked"


FROM_LINKS = frozenset(
    {
        Feature.SINGLE_UPDATES,
        Feature.BITS,
        Feature.COPIES,
        Feature.BLOCKS,
        Feature.ANY_TIME,
        Feature.OWN_BANDS,
        Feature.RESOURCE_BLOCKS,
    }
)


def declares(
    *, needs: Iterable[Feature] = (), removes: Iterable[Feature] = ()
) -> Callable[[Component], Component]:
    """A decorator that sets `needs` and `removes` on a function or a class."""

    def decorate(component: Component) -> Component:
        setattr(component, "needs", frozenset(needs))  # noqa: B010
        setattr(component, "removes", frozenset(removes))  # noqa: B010
        return component

    return decorate
