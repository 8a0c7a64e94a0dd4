"""A plan: what every vehicle does in each round, and what that costs in all."""

from dataclasses import dataclass

from airloom_core.arrays import BoolArray, FloatArray
from ap_server.energy.deadline import DeadlineTooShort, shortest_deadline
from ap_server.energy.problem import Problem
from ap_server.energy.round import cheapest_round
from ap_server.energy.split import Splitter, cheapest_split


@dataclass(frozen=True, eq=False)
class Plan:
    """Arrays have one entry per vehicle. Times and energies are totals over all rounds."""

    eta: float
    local_steps: float
    rounds: float
    """Both counts are of type int, unless the problem solved was the continuous one."""
    cpu_hz: FloatArray
    power_w: FloatArray
    via_uav: BoolArray
    compute_s: FloatArray
    radio_s: FloatArray
    """Airtime plus the relay's delay."""
    compute_j: FloatArray
    radio_j: FloatArray

    @property
    def energy_j(self) -> float:
        """The energy of all vehicles."""
        return float((self.compute_j + self.radio_j).sum())

    @property
    def time_s(self) -> float:
        """The time of the slowest vehicle."""
        return float((self.compute_s + self.radio_s).max())


def plan_with(problem: Problem, steps: float, continuous: bool, splitter: Splitter = cheapest_split) -> Plan:
    """The cheapest plan with this many local steps. Raises `DeadlineTooShort` if there is none."""
    rounds = float(problem.rounds(steps, continuous))
    each = cheapest_round(problem, steps, problem.deadline_s / rounds, splitter)
    if not each.fits:
        shortest = shortest_deadline(problem, continuous, steps)
        raise DeadlineTooShort(problem.deadline_s, shortest.deadline_s, shortest.vehicle)
    return Plan(
        eta=problem.eta(steps),
        local_steps=steps if continuous else int(steps),
        rounds=rounds if continuous else int(rounds),
        cpu_hz=each.cpu_hz,
        power_w=each.power_w,
        via_uav=each.via_uav,
        compute_s=rounds * each.compute_s,
        radio_s=rounds * each.radio_s,
        compute_j=rounds * each.compute_j,
        radio_j=rounds * each.radio_j,
    )
