"""One round: each vehicle's route, band, CPU speed and power. A controller asks for one every round."""

import math
from dataclasses import fields, replace

import numpy as np
from numpy.typing import ArrayLike

from airloom_core.arrays import FloatArray
from ap_server.energy.deadline import room_of, shortest_round_s
from ap_server.energy.private import private_rounds
from ap_server.energy.problem import Problem
from ap_server.energy.results import PER_VEHICLE, Round, priced_round
from ap_server.energy.split import Splitter, cheapest_split, flat_out_split

__all__ = ["cheapest_round", "fastest_round", "priced_round"]


def cheapest_round(
    problem: Problem,
    local_steps: ArrayLike,
    round_s: ArrayLike,
    splitter: Splitter = cheapest_split,
    *,
    rounds: ArrayLike = 1,
) -> Round:
    """The round of least energy with `local_steps` (above 0) in `round_s`, or the fastest if none fits.

    Each battery must last for `rounds` such rounds. The three arguments broadcast together. The problem's
    deadline, a and v play no part.
    """
    given = np.broadcast_arrays(*(np.asarray(values, float) for values in (local_steps, round_s, rounds)))
    steps, limit_s, lasting = (values.ravel() for values in given)
    solver = _on_private_bands if problem.total_bandwidth_hz is None else _on_shared_band
    found = solver(problem, steps, limit_s, np.maximum(lasting, 1e-9), splitter)
    shape = given[0].shape
    arrays = {field.name: getattr(found, field.name) for field in fields(found)}
    return Round(**{name: values.reshape(shape + values.shape[1:]) for name, values in arrays.items()})


def fastest_round(problem: Problem, local_steps: ArrayLike, *, rounds: ArrayLike = 1) -> Round:
    """The round that ends soonest. Its `time_s` is the least that any round fits in.

    Vehicles run at f_max and p_max, unless a battery would then not last for `rounds` such rounds. If no
    round, however long, keeps to the batteries, they are ignored.
    """
    return cheapest_round(problem, local_steps, 0.0, rounds=rounds)


def _on_private_bands(
    problem: Problem, steps: FloatArray, round_s: FloatArray, rounds: FloatArray, splitter: Splitter
) -> Round:
    found = private_rounds(problem, steps, round_s, rounds, splitter)
    if problem.battery_j is None:
        return found
    drains = (found.compute_j + found.radio_j > problem.allowance_j(rounds[:, None])).any(axis=-1)
    if len(late := np.flatnonzero(drains & ~found.fits)):
        room = room_of(problem, splitter)
        least_s = np.array([shortest_round_s(problem, room, steps[row], rounds[row]) for row in late])
        slower = private_rounds(problem, steps[late], least_s, rounds[late], splitter)
        for name in PER_VEHICLE:
            getattr(found, name)[late] = getattr(slower, name)
    return found


def _on_shared_band(
    problem: Problem, steps: FloatArray, round_s: FloatArray, rounds: FloatArray, splitter: Splitter
) -> Round:
    from ap_server.energy.band.sharing import BandSolver

    band = BandSolver(problem, flat_out=splitter is flat_out_split)
    # Equal bands at full speed and power stay only where a vehicle has no route at all.
    start = private_rounds(problem, steps, np.zeros(len(steps)), rounds, flat_out_split)
    chosen = start.cpu_hz, start.power_w, start.station, start.bandwidth_hz
    fits = np.zeros(len(steps), bool)
    stranded = np.isinf(start.radio_s)
    for row in np.flatnonzero(~stranded.any(axis=-1)):
        choice = band.cheapest(steps[row], round_s[row], rounds[row]).choice
        fits[row] = choice is not None
        for lasting in (rounds[row], 0.0):  # Batteries that must last for no rounds set no limit.
            if choice is None:
                least_s = shortest_round_s(problem, band.room, steps[row], lasting)
                choice = band.cheapest(steps[row], least_s, lasting).choice if least_s < math.inf else None
        for values, own in zip(chosen, choice or (), strict=False):
            values[row] = own
    found = priced_round(problem, steps, *chosen)
    found.radio_s[stranded] = found.radio_j[stranded] = np.inf
    return replace(found, fits=fits)
