"""The flight stage of a controller."""

from dataclasses import replace

import numpy as np

from airloom_core import plugins
from airloom_core.arrays import FloatArray
from airloom_core.errors import BadInput, RunFailed
from airloom_core.scenario.schema import Scenario
from airloom_core.user_calls import calling
from airloom_core.world.world import World
from ap_server.control.flight.follow import follow
from ap_server.control.flight.planned import planned
from ap_server.control.observation import Observation
from ap_server.engine.orders import Orders

KEY = "relay.flight"


def keep_course(seen: Observation) -> None:
    """A UAV goes on along the route that it has, and hovers at its end."""


FLIGHTS: plugins.Builtins = {
    "hover": keep_course,
    "waypoints": keep_course,
    "follow": follow,
    "planned": planned,
}


class Pilot:
    def __init__(self, scenario: Scenario, world: World) -> None:
        self._world = world
        relay = scenario.relay
        own = relay.flight not in FLIGHTS
        offered = (
            {}
            if own
            else {"world": world, "relayed": scenario.relayed_devices, "adapts_power": scenario.is_twin}
        )
        self.policy = plugins.build(KEY, relay.flight, FLIGHTS, relay, **offered)
        self._flies = scenario.uses_relay and not relay.mast
        if self._flies and relay.flight == "waypoints":
            world.flights.set_off(_waypoints_m(scenario), 0.0)

    def steer(self, seen: Observation, orders: Orders) -> Orders:
        """Send the UAVs where the orders say, or else, once a round, where `relay.flight` does."""
        if orders.uav_m is not None and not self._flies:
            raise RunFailed("control.policy gave uav_m, but the relays stand on masts (relay.mast)")
        if self._flies and orders.uav_m is None and not seen.decision:
            with calling(KEY, self.policy, seen.seed, round=seen.round):
                orders = replace(orders, uav_m=_checked(self.policy(seen), seen))
        if orders.uav_m is not None:
            self._world.flights.set_off(list(orders.uav_m[:, None]), seen.time_s)
        return orders


def _checked(given: object, seen: Observation) -> FloatArray | None:
    try:
        uav_m = None if given is None else np.atleast_2d(np.asarray(given, float))
    except (TypeError, ValueError):
        uav_m = np.zeros(0)
    if uav_m is not None and (uav_m.shape != seen.uav_m.shape or not (np.abs(uav_m) <= 1e8).all()):
        raise RunFailed(
            f"{KEY} must give an [x, y] in metres for each of the {len(seen.uav_m)} UAVs, "
            f"but in round {seen.round} gave {given!r:.80}"
        )
    return uav_m


def _waypoints_m(scenario: Scenario) -> list[FloatArray]:
    given = scenario.relay.waypoints_m or []
    count = scenario.uav_count
    lists = given if given and isinstance(given[0], list) else [given]
    if len(lists) != count or not all(lists):
        raise BadInput(f"relay.waypoints_m: give a list of [x, y] for each of the {count} UAVs")
    return [np.array(places, float) for places in lists]
