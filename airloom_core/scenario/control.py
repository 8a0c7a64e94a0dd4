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
    """Keyword arguments for your own class or function. An empty value, or None, removes one. For a baseline,
    they are another way to write its keys below."""
    policy: Annotated[str | None, FEDERATED, Synonyms("controller")] = None
    """`fedcs`, `oort`, `equal_finish`, `fedl`; on resource blocks, `matching`, `random_blocks`, `random_pairs` or
    `least_loss`; or `module:name`: a function from an `Observation` to `Orders`. What
    its orders leave out is decided by `[scheduling]`, `[allocation]` and the other keys, as it is without one."""
    limit_s: Annotated[
        float | None,
        one_of("control.policy", "fedcs", "equal_finish"),
        Derived(lambda scenario: scenario.training.round_limit_s),
    ] = Field(default=None, ge=1e-12, le=1e9)
    """`fedcs`, `equal_finish`: the time that the picked devices must fit in. Unset, it is `training.round_limit_s`.
    Without either, `fedcs` allows what `scheduling.per_round` median devices need."""
    candidates: Annotated[
        int | None,
        one_of("control.policy", "fedcs", "equal_finish", "fedl"),
        Derived(
            lambda scenario: scenario.scheduling.per_round if scenario.control.policy == "fedl" else None
        ),
    ] = Field(default=None, ge=1, le=MAX_DEVICES)
    """How many devices are drawn at random each round: `fedcs` and `equal_finish` pick among them, and `fedl` uses
    them all. Unset, it is every available device, or for `fedl` a stated `scheduling.per_round`."""
    overcommit: Annotated[float, _OORT] = Field(default=1.3, ge=1, le=MAX_DEVICES)
    """`oort`: it asks this many times as many devices as it keeps."""
    penalty: Annotated[float, _OORT] = Field(default=2.0, ge=0, le=100)
    """`oort`: the exponent of the penalty on slow devices."""
    percentile: Annotated[float, _OORT] = Field(default=30.0, ge=0, le=100)
    """`oort`: the percentile of the devices' durations that it prefers at first."""
    pacer_rounds: Annotated[Count, _OORT] = 20
    """`oort`: the rounds after which that percentile may rise."""
    exploration: Annotated[Probability, _OORT] = 0.9
    """`oort`: the share of untried devices in the first round."""
    exploration_decay: Annotated[Probability, _OORT] = 0.98
    """`oort`: the factor by which that share shrinks each round."""
    min_exploration: Annotated[Probability, _OORT] = 0.3
    """`oort`: where it stops shrinking."""
    price_of_time_w: Annotated[float, _FEDL, Synonyms("price_of_time")] = Field(
        default=1.0, ge=1e-12, le=MOST
    )
    """`fedl`: the joules that a second is worth, the paper's κ."""
    min_cpu_hz: Annotated[float, _FEDL] = Field(default=3e8, ge=1, le=1e18)
    """`fedl`: the lowest CPU speed. A device that cannot reach it runs at its own most."""
    min_power_w: Annotated[float | None, _FEDL] = Field(default=None, ge=1e-15, le=1e6)
    """`fedl`: the lowest transmit power, likewise. Unset, it is a fifth of each device's most."""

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
