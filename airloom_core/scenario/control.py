"""The `[control]` table."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field, model_validator

from airloom_core.errors import suggest
from airloom_core.scenario.conditions import FEDERATED
from airloom_core.scenario.declarations import Derived, Synonyms, belongs_to, one_of
from airloom_core.scenario.matching import MatchingKeys
from airloom_core.scenario.section import MAX_DEVICES, MOST, Count, Pluggable, Probability, Settings

EPISODE = "episode"
"""The policy of a run whose orders come from an `airloom.Episode`."""

BASELINES = {
    "fedcs": ("limit_s", "candidates"),
    "oort": (
        *("overcommit", "penalty", "percentile", "pacer_rounds"),
        *("exploration", "exploration_decay", "min_exploration"),
    ),
    "equal_finish": ("limit_s", "candidates"),
    "fedl": ("price_of_time_w", "min_cpu_hz", "min_power_w", "candidates"),
}
"""The keys that each takes."""

_OORT = belongs_to("control.policy", "oort")
_FEDL = belongs_to("control.policy", "fedl")


def usual_access(scenario: Any) -> str:
    """FedCS and FEDL upload in turn, as in their papers. A twin plans on a band for each vehicle."""
    return "tdma" if scenario.control.policy in ("fedcs", "fedl") and not scenario.is_twin else "fdma"


class Control(MatchingKeys, Pluggable):
    """A controller that decides each federated round."""

    settings: Annotated[
        Settings, one_of("control.policy", *BASELINES).worded("a baseline or your own control.policy")
    ] = Field(default_factory=dict)
    """Keyword arguments for your own class or function. To remove one, set it to an empty value, or to None in
    Python. For a built-in controller, they are another way to write its keys below."""
    policy: Annotated[str | None, FEDERATED, Synonyms("controller")] = None
    """The controller: `fedcs`, `oort`, `equal_finish` or `fedl`. On resource blocks, also `matching`,
    `random_blocks`, `random_pairs` or `least_loss`. `module:name` names your own function from an `Observation` to
    `Orders`. Whatever the orders leave out is decided by `[scheduling]`, `[allocation]` and the other keys."""
    limit_s: Annotated[
        float | None,
        one_of("control.policy", "fedcs", "equal_finish"),
        Derived(lambda scenario: scenario.training.round_limit_s),
    ] = Field(default=None, ge=1e-12, le=1e9)
    """The time in which the devices that `fedcs` or `equal_finish` selects must finish. Unset, it is
    `training.round_limit_s`. If that is unset too, `fedcs` allows the time that `scheduling.per_round` median
    devices need."""
    candidates: Annotated[
        int | None,
        one_of("control.policy", "fedcs", "equal_finish", "fedl"),
        Derived(
            lambda scenario: scenario.scheduling.per_round if scenario.control.policy == "fedl" else None
        ),
    ] = Field(default=None, ge=1, le=MAX_DEVICES)
    """How many devices are drawn at random in each round. `fedcs` and `equal_finish` select among them, and `fedl`
    uses them all. Unset, it is every available device, but for `fedl` it is `scheduling.per_round` if you set
    that."""
    overcommit: Annotated[float, _OORT] = Field(default=1.3, ge=1, le=MAX_DEVICES)
    """Oort selects this many times as many devices as it waits for."""
    penalty: Annotated[float, _OORT] = Field(default=2.0, ge=0, le=100)
    """The exponent of Oort's penalty on slow devices."""
    percentile: Annotated[float, _OORT] = Field(default=30.0, ge=0, le=100)
    """Oort's preferred round duration at the start, as a percentile of the devices' durations."""
    pacer_rounds: Annotated[Count, _OORT] = 20
    """The number of rounds after which Oort may raise that percentile."""
    exploration: Annotated[Probability, _OORT] = 0.9
    """The share of untried devices that Oort selects in the first round."""
    exploration_decay: Annotated[Probability, _OORT] = 0.98
    """The factor by which Oort's share of untried devices shrinks in each round."""
    min_exploration: Annotated[Probability, _OORT] = 0.3
    """The lowest value of Oort's share of untried devices."""
    price_of_time_w: Annotated[float, _FEDL, Synonyms("price_of_time")] = Field(
        default=1.0, ge=1e-12, le=MOST
    )
    """The weight κ of time in FEDL's objective, in joules for each second."""
    min_cpu_hz: Annotated[float, _FEDL] = Field(default=3e8, ge=1, le=1e18)
    """The lowest CPU frequency that FEDL may choose. A device whose maximum is lower runs at its maximum."""
    min_power_w: Annotated[float | None, _FEDL] = Field(default=None, ge=1e-15, le=1e6)
    """The lowest transmit power that FEDL may choose. A device whose maximum is lower uses its maximum. Unset, it is
    a fifth of each device's maximum."""

    @model_validator(mode="before")
    @classmethod
    def _reads_a_baselines_settings_as_keys(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and str(given.get("policy")) in BASELINES):
            return given
        if not isinstance(settings := given.get("settings", {}), Mapping):
            return given
        known = BASELINES[given["policy"]]
        for name in sorted(settings.keys() - known):
            raise ValueError(f"{given['policy']} has no setting {name}; {suggest(name, known)}")
        return given | dict(settings) | {"settings": {}}
