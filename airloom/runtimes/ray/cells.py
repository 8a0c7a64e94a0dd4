"""The runs of a sweep, each played whole on one machine of a Ray cluster."""

import sys
import threading
from pathlib import Path
from queue import SimpleQueue

from airloom.launcher import MOST_RESTARTS
from airloom.runtimes.ray.client import Client
from airloom.runtimes.runtime import Event, raise_if_failed
from airloom_core.errors import RunFailed


class RayPlayer:
    def __init__(self) -> None:
        self._client = Client()
        self._lock = threading.Lock()
        self._interrupted = False
        self.slots = max(1, sum(cores for _, cores in self._client.machines))
        places = ", ".join(f"{address} ({cores} cores)" for address, cores in self._client.machines)
        print(
            f"{'embedded Ray' if self._client.embedded else 'Ray'} on {places}", file=sys.stderr, flush=True
        )

    def play(self, folder: Path) -> None:
        """Play a run folder to its end. A run whose actor or machine is lost is played again."""
        name, endings = str(folder.resolve()), SimpleQueue[Event]()
        for _ in range(1 + MOST_RESTARTS):
            with self._lock:
                if self._interrupted:
                    raise RunFailed("interrupted")
                self._client.listen(name, endings.put)
                self._client.ask("play", name=name, folder=name)
            if (ending := endings.get())["status"] is not None:
                return raise_if_failed(ending)
        raise RunFailed(f"the actor that played {folder} died {1 + MOST_RESTARTS} times")

    def interrupt(self) -> None:
        with self._lock:
            self._interrupted = True
            for name in self._client.jobs():
                self._client.ask("stop", name=name)

    def close(self) -> None:
        self._client.close()
