"""The `[flower]` table."""

from typing import Annotated

from pydantic import Field

from airloom_core.scenario.declarations import ALWAYS, Synonyms, is_set
from airloom_core.scenario.section import Section

QUIET_FLOWER = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
}
"""The environment variables that keep Flower from reaching outside. It reads them as it is imported."""

_CLIENT = is_set("flower.client")
_Config = dict[str, bool | int | float | str]


class Flower(Section):
    """Clients that were written for Flower, as the devices of a federated run."""

    client: Annotated[str | None, ALWAYS, Synonyms("client_fn")] = None
    """`module:name` of your `client_fn`, which returns a `NumPyClient`. The clients bring the data, the model and
    the local training."""
    initial: Annotated[str | None, _CLIENT, Synonyms("initial_parameters")] = None
    """`module:name` of a function that returns the first parameters as a list of arrays. Unset, they are those of
    the first client's `get_parameters`."""
    config: Annotated[_Config, _CLIENT] = Field(default_factory=dict)
    """What `fit` and `evaluate` get as their `config`, beside `server_round`."""
    run_config: Annotated[_Config, _CLIENT] = Field(default_factory=dict)
    """What `client_fn` finds in `context.run_config`."""
