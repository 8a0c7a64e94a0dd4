"""The actor: a process on some machine that calls a function, as a child of the fork server does."""

import os
import pkgutil
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import ray

from airloom.runtimes.environment import NODE_DEFAULTS, ONE_THREAD
from airloom.runtimes.runtime import Event
from airloom_core.errors import AirloomError
from airloom_core.provenance import NODE_PACKAGES, NUMERIC_LIBRARIES, installed_version, source_digest

_OUTPUT_EVERY_S = 0.5
_BATCH_S = 0.02


def build() -> dict[str, str]:
    """What must be the same on every machine for a result to be the same."""
    libraries = {name: installed_version(name) for name in NUMERIC_LIBRARIES}
    return {"Airloom source": source_digest("airloom", *NODE_PACKAGES), **libraries}


class Actor:
    def __init__(self) -> None:
        self._stop = threading.Event()
        # We forward what this process prints, as Ray's own forwarding loses a short-lived actor's last lines.
        with tempfile.NamedTemporaryFile("ab") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
            self._output = Path(file.name).open(errors="replace", newline="")  # noqa: SIM115

    def describe(self) -> tuple[str, dict[str, str]]:
        return ray.get_runtime_context().get_node_id(), build()

    def load(self, function: str, launcher: dict[str, Any] | None) -> None:
        """Import `module:name`. On the launcher's machine, first take on its surroundings, as a local node does."""
        if launcher:
            kept = ("RAY_", "CUDA_VISIBLE_DEVICES") if ray.get_gpu_ids() else ("RAY_",)
            for name in [name for name in os.environ if name.startswith("AIRLOOM_")]:
                del os.environ[name]
            if not ray.get_gpu_ids():
                os.environ.pop("CUDA_VISIBLE_DEVICES", None)
            os.environ.update({k: v for k, v in launcher["environ"].items() if not k.startswith(kept)})
            sys.path += [entry for entry in launcher["path"] if entry not in sys.path]
            with suppress(OSError):  # the cluster may be another user's
                os.chdir(launcher["cwd"])
        os.environ.update({**NODE_DEFAULTS, **os.environ, **ONE_THREAD})
        self._function = pkgutil.resolve_name(function)

    def apply(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*arguments)

    def run(self, argument: Any, environ: dict[str, str]) -> Iterator[list[Event]]:
        """The function's events, up to its `exit`. They go in batches, as a message costs far more than an event."""
        os.environ.update(environ)
        events = SimpleQueue[Event]()
        batch = list[Event]()

        def work() -> None:
            try:
                ending = self._function(
                    argument, lambda kind, **it: events.put({"kind": kind, **it}), self._stop
                )
            except AirloomError as error:
                ending = {"status": error.exit_status, "message": str(error)}
            except BaseException:  # users' code may even call sys.exit
                ending = {"status": 1, "message": traceback.format_exc().rstrip()}
            sys.stdout.flush()
            events.put({"kind": "exit", **ending})

        threading.Thread(target=work, daemon=True).start()
        while not batch or batch[-1]["kind"] != "exit":
            time.sleep(_BATCH_S)
            batch = []
            with suppress(Empty):
                while True:
                    batch.append(events.get(not batch, _OUTPUT_EVERY_S))
            if batch := self.printed() + batch:
                yield batch

    def printed(self) -> list[Event]:
        return [{"kind": "output", "text": text}] if (text := self._output.read()) else []

    def stop(self) -> None:
        self._stop.set()
