"""Which host does a device's work. No result depends on it."""

import numpy as np

from airloom_core.arrays import Array
from ap_server.engine.roster import Seat


class Placement:
    """Each device starts at the seat that it was welcomed to.

    If `balances` is set, a round's devices are dealt evenly over the hosts. A device stays where it is until the
    next broadcast, as its host keeps its gradient and its payload. Once it remembers anything, it stays for good.
    """

    def __init__(self, seats: list[Seat]) -> None:
        self._seats = seats
        self.balances = False
        self.hosts = sum(seat.role == "fingerprint" for seat in seats)
        """The number of hosts, which take the first seats."""
        self.start_over()

    def start_over(self) -> None:
        self.seat_of = np.zeros(sum(len(seat.devices) for seat in self._seats), np.int64)
        for n, seat in enumerate(self._seats):
            self.seat_of[seat.devices] = n
        self._placed = np.zeros(len(self.seat_of), bool)
        self._stays = self.seat_of >= self.hosts

    def keep(self, devices: list[int]) -> None:
        """Note that these devices now have state on their host."""
        self._stays[devices] = True

    def release(self) -> None:
        """Let devices be placed anew, as a new model has been broadcast."""
        if self.balances:
            self._placed[:] = False

    def note(self, reports: Array) -> None:
        if self.balances:
            self._stays[reports["device"][~reports["stateless"]]] = True

    def place(self, grants: Array) -> None:
        """Fill in the seats. Hosts take turns in the order of the grants, which is that of their use."""
        if self.balances:
            devices, first = np.unique(grants["device"], return_index=True)
            steps = np.maximum(grants["steps"][first], 1) * ~self._placed[devices]
            free = ~(self._placed | self._stays)[devices]
            load = np.bincount(self.seat_of[devices[~free]], steps[~free], self.hosts)
            load = load[: self.hosts].astype(float)
            for device, work in zip(devices[free].tolist(), steps[free].tolist(), strict=True):
                home = device % self.hosts  # it has the device's rows at hand
                self.seat_of[device] = host = home if load[home] == load.min() else load.argmin()
                load[host] += work
            self._placed[devices] = True
        grants["seat"] = self.seat_of[grants["device"]]
