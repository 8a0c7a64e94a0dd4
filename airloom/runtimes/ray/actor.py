"""The actor: a process on some machine that is one node, or plays the runs of a sweep one by one."""

import os
import shutil
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, TextIO

from airloom.runtimes.environment import ONE_THREAD
from airloom.runtimes.runtime import Event, NodeSpec
from airloom_core.errors import AirloomError, RunFailed
from airloom_core.provenance import NODE_PACKAGES, NUMERIC_LIBRARIES, installed_version, source_digest
from airloom_core.wire.credentials import Credentials

if TYPE_CHECKING:
    from airloom.launcher import Launch

_OUTPUT_EVERY_S = 0.5
_KEEP_COPIES_S = 30 * 24 * 3600


def build() -> dict[str, str]:
    """What must be the same on every machine for a result to be the same."""
    libraries = {name: installed_version(name) for name in NUMERIC_LIBRARIES}
    return {"Airloom source": source_digest("airloom", *NODE_PACKAGES), **libraries}


def _store() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("airloom") / "shipped"


def _capture_output() -> TextIO:
    """What this process and its children print from now on. Ray's own forwarding loses a short life's last words."""
    with tempfile.NamedTemporaryFile("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
        return Path(file.name).open(errors="replace", newline="")


class Actor:
    def __init__(self) -> None:
        self._events: SimpleQueue[Event] = SimpleQueue()
        self._stop = threading.Event()
        self._launch: Launch | None = None

    def settle(self, launcher: dict[str, Any] | None, for_cells: bool) -> None:
        """Load the code. On the launcher's machine, first take on its surroundings, as a local node does."""
        if launcher:
            for name in [name for name in os.environ if name.startswith("AIRLOOM_")]:
                del os.environ[name]
            os.environ.update({k: v for k, v in launcher["environ"].items() if not k.startswith("RAY_")})
            sys.path += [entry for entry in launcher["path"] if entry not in sys.path]
            with suppress(OSError):  # the cluster may be another user's
                os.chdir(launcher["cwd"])
        os.environ.update(ONE_THREAD)
        self._output = _capture_output()
        if for_cells:
            from airloom.runtimes.processes import warm_up

            warm_up()
        else:
            import airloom.runtimes.node  # noqa: F401

    def build(self) -> dict[str, str]:
        return build()

    def start_node(self, fields: dict[str, Any], environ: dict[str, str]) -> None:
        from airloom.runtimes.node import run_node

        os.environ.update(environ)
        spec = NodeSpec(credentials=Credentials(**fields.pop("credentials")), **fields)
        self._begin(lambda: run_node(spec, self._emit, self._stop))

    def start_cell(self, folder: str, paths: dict[str, str], environ: dict[str, str]) -> None:
        """Play a run folder. With `paths` it is a copy, whose scenario must name this machine's files."""
        from airloom_core.formats.scenario import read_tables
        from airloom_core.scenario.files import build_scenario, to_toml, with_changes

        os.environ.update(environ)
        if paths:
            file = Path(folder, "scenario.toml")
            file.write_text(
                to_toml(build_scenario(with_changes(read_tables(file), paths), file.parent)), "utf-8"
            )

        def play() -> Event:
            from airloom.launcher import Launch
            from airloom.runtimes.local import LocalRuntime
            from airloom_core.formats.folder import RunFolder

            runtime = LocalRuntime()
            ap = NodeSpec("ap", "ap", runtime.credentials, folder=folder)
            self._launch = Launch(runtime, RunFolder(Path(folder)).scenario(), ap, lambda _: None)
            if self._stop.is_set():
                raise RunFailed("interrupted")
            self._launch.run()
            return {"status": 0}

        self._begin(play)

    def _emit(self, kind: str, **fields: Any) -> None:
        self._events.put({"kind": kind, **fields})

    def _begin(self, work: Callable[[], Event]) -> None:
        def live() -> None:
            try:
                ending = work()
            except AirloomError as error:
                ending = {"status": error.exit_status, "message": str(error)}
            except BaseException:  # users' code may even call sys.exit
                ending = {"status": 1, "message": traceback.format_exc().rstrip()}
            sys.stdout.flush()
            self._emit("exit", **ending)

        threading.Thread(target=live, daemon=True).start()

    def events(self) -> list[Event]:
        """All that there are, after a short wait for one: a call costs far more than an event."""
        batch = []
        with suppress(Empty):
            batch.append(self._events.get(timeout=_OUTPUT_EVERY_S))
            while True:
                batch.append(self._events.get_nowait())
        return self.printed() + batch

    def printed(self) -> list[Event]:
        text = self._output.read()
        return [{"kind": "output", "text": text}] if text else []

    def stop(self) -> None:
        self._stop.set()
        if self._launch:
            self._launch.stop()

    def find_copy(self, digest: str) -> str | None:
        try:
            os.utime(_store() / digest)
        except FileNotFoundError:
            return None
        return str(_store() / digest)

    def new_draft(self) -> str:
        """An empty private folder. Making one clears away the copies that have long been unused."""
        _store().mkdir(mode=0o700, parents=True, exist_ok=True)
        for copy in _store().iterdir():
            with suppress(OSError):
                if copy.stat().st_mtime < time.time() - _KEEP_COPIES_S:
                    shutil.rmtree(copy)
        return tempfile.mkdtemp(prefix="draft-", dir=_store())

    def append(self, draft: str, name: str, block: bytes) -> None:
        path = Path(draft, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(block)
            file.flush()
            os.fsync(file.fileno())

    def keep(self, draft: str, digest: str) -> str:
        """Make a draft the copy of its digest, unless another launcher has been quicker."""
        try:
            Path(draft).rename(_store() / digest)
        except OSError:
            if not self.find_copy(digest):
                raise
            self.discard(draft)
        return str(_store() / digest)

    def sizes(self, draft: str) -> dict[str, int]:
        return {path.name: path.stat().st_size for path in Path(draft).glob("[!.]*") if path.is_file()}

    def read(self, draft: str, name: str, offset: int, size: int) -> bytes:
        with Path(draft, name).open("rb") as file:
            file.seek(offset)
            return file.read(size)

    def discard(self, draft: str) -> None:
        shutil.rmtree(draft, ignore_errors=True)
