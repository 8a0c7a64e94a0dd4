"""The keys of `[channel]` for the receiver's antennas and for sums over the air."""

from typing import Annotated

from pydantic import Field

from airloom_core.scenario.conditions import FEDERATED, RADIO
from airloom_core.scenario.declarations import Implies, Synonyms, one_of, other_than, own
from airloom_core.scenario.section import Decibels, Section

_OVER_THE_AIR = FEDERATED & (one_of("channel.uplink", "aircomp") | own("channel.uplink"))
_AIRCOMP = Implies("channel.uplink", "aircomp")


class ReceiverKeys(Section):
    antennas: Annotated[int, RADIO, Synonyms("num_antennas", "receive_antennas")] = Field(
        default=1, ge=1, le=256
    )
    """The number of antennas at each station. Over the air, the receiver uses a combiner that favours the weakest
    device. Otherwise it uses maximal-ratio combining."""
    transceiver: Annotated[str, _OVER_THE_AIR, _AIRCOMP] = "inversion"
    """How a sum over the air is sent and received: `inversion`, `baa`, `optimal`, `fixed_gain`, `one_bit` or
    `module:name`."""
    truncation_db: Annotated[
        Decibels, _OVER_THE_AIR, other_than("channel.transceiver", "optimal"), _AIRCOMP
    ] = -10.0
    """The truncation threshold of channel inversion. A device whose fade |h|² is below it stays silent. Under `baa`
    and `one_bit`, only the values with such a fade are omitted."""
    update_scale: Annotated[
        float | None, _OVER_THE_AIR, one_of("channel.transceiver", "fixed_gain", "one_bit"), _AIRCOMP
    ] = Field(default=None, ge=1e-12, le=1e12)
    """Under `fixed_gain`, the root mean square of the largest update that can be sent. Unset, it is that of the
    largest update in the first round. Under `one_bit`, the step size of each weight. Unset, it is the median root
    mean square of the round's updates."""
