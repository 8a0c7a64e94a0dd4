"""One federated round: what was decided for it, and the meter of what was done."""

import math
from dataclasses import dataclass, field

import numpy as np

from airloom_core.arrays import BoolArray, FloatArray, IntArray
from airloom_core.channel.medium import Reception
from airloom_core.formats.records import ROUTES, Transmission
from airloom_core.randomness import Purpose, uniform
from airloom_core.scenario.schema import Scenario
from ap_server.loops.loop import IDLE_S
from ap_server.loops.radio import Paths, record


@dataclass
class Phase:
    """One upload from each device: of gradients, or of updates."""

    payload: str
    values: int
    work: IntArray
    """How many samples each device is told to process first."""
    processed: dict[int, int] = field(default_factory=dict)
    """How many each says it did."""
    scales: FloatArray | None = None
    """Set once devices have done the work and reported on it, ahead of any upload."""
    heard: list[int] = field(default_factory=list)
    """The devices whose payload was used."""
    losses: dict[int, float] = field(default_factory=dict)

    @property
    def first_slot(self) -> int:
        """Gradients meet fades of their own."""
        return (self.payload == "gradient") << 32


class Round:
    """Arrays have an entry for every device. A controller may change the plan before any upload."""

    def __init__(self, scenario: Scenario, number: int, start_s: float, paths: Paths, uav_out: bool) -> None:
        self._scenario, count, faults = scenario, scenario.devices.count, scenario.faults
        self.number, self.start_s, self.uav_out = number, start_s, uav_out

        # The plan.
        self.paths = paths
        self.devices: IntArray = np.flatnonzero(paths.in_reach())
        self.steps = scenario.training.local_steps
        self.cpu_hz: FloatArray = np.full(count, scenario.devices.cpu_hz)
        self.cut_off_s = start_s + (scenario.training.round_limit_s or math.inf)
        self.idle_s = scenario.training.round_limit_s or IDLE_S
        """How long the AP waits if nobody sends."""

        # Faults, which no policy is shown.
        self.silent = self._draw(Purpose.DROPOUT, faults.dropout)
        self._slowdown: FloatArray = np.where(
            self._draw(Purpose.STRAGGLER, faults.stragglers), faults.slowdown, 1.0
        )

        # The meter.
        self.ready_s = np.full(count, start_s)
        """When each device is free to start on its next phase."""
        self.end_s = start_s
        self.compute_s, self.compute_j, self.radio_s, self.radio_j = np.zeros((4, count))
        self.delay_s = np.zeros(count)
        """Of each device's last upload: an earlier one travels while the device goes on."""
        self.blocks = 0
        self.rejected: set[int] = set()
        self.transmissions: list[Transmission] = []

    def _draw(self, purpose: Purpose, chance: float) -> BoolArray:
        count = self._scenario.devices.count
        if not chance:
            return np.zeros(count, bool)
        return uniform(self._scenario.seed, purpose, np.arange(count), self.number) < chance

    def seconds_per_sample(self) -> FloatArray:
        return self._scenario.devices.cycles_per_sample / self.cpu_hz * self._slowdown

    def done_s(self, phase: Phase) -> FloatArray:
        """When each device would have done the phase's work."""
        return np.asarray(self.ready_s + phase.work * self.seconds_per_sample())

    def wait_for(self, devices: IntArray, phase: Phase, needed_s: float) -> tuple[float, BoolArray]:
        """When a shared transmission of `needed_s` can start, and which of all devices are too late for it."""
        done_s = self.done_s(phase)
        late = done_s + needed_s > self.cut_off_s
        waited_for = devices[~(late | self.silent)[devices]]
        return float(done_s[waited_for].max(initial=self.ready_s.min())), late

    def meter(
        self, phase: Phase, reception: Reception, status: str, block: int | None = None, copy: int = 0
    ) -> None:
        sent = record(self.number, phase.payload, status, reception, block, copy)
        self.transmissions.append(sent)
        phase.processed[sent.device] = reception.side.processed
        self.radio_s[sent.device] += sent.airtime_s
        self.radio_j[sent.device] += sent.energy_j
        self.delay_s[sent.device] = sent.delay_s
        self.end_s = max(self.end_s, min(reception.arrival_s, self.cut_off_s))
        if status == "rejected":
            self.rejected.add(sent.device)

    def pass_over(self, phase: Phase, device: int, status: str, block: int | None = None) -> None:
        """Record that a device does not use its turn."""
        route = ROUTES[int(self.paths.via_uav[device])]
        self.transmissions.append(Transmission(self.number, device, phase.payload, route, status, block))
        if status != "dropout":  # it computes in vain
            phase.processed.setdefault(device, int(phase.work[device]))
        if status == "late":  # and the AP waits in vain
            self.end_s = self.cut_off_s

    def meter_computing(self, phase: Phase, began_s: FloatArray) -> None:
        """Count a phase's cycles, at κf² each. A device stops at the cut-off."""
        devices, settings = np.fromiter(phase.processed, np.int64), self._scenario.devices
        per_sample = self.seconds_per_sample()[devices]
        samples = np.fromiter(phase.processed.values(), float)
        samples = np.minimum(samples, np.maximum(self.cut_off_s - began_s[devices], 0) / per_sample)
        self.compute_s[devices] += samples * per_sample
        self.compute_j[devices] += (
            settings.kappa * settings.cycles_per_sample * samples * self.cpu_hz[devices] ** 2
        )
