"""The run folder: its files, and who may write them."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout

from airloom_core import own_code
from airloom_core.errors import BadInput
from airloom_core.formats.migrations import ADDED_TO_SUMMARY
from airloom_core.formats.scenario import read_scenario
from airloom_core.scenario.files import to_toml
from airloom_core.scenario.schema import Scenario

FORMAT_VERSION = 2
"""The version of the folder as a whole: summary.json, model.npz, the tables and the checkpoint."""

_LOCK_WAIT_S = 4.0  # longer than an AP outlives its launcher


def check_version(path: Path, found: object, newest: int) -> None:
    if not isinstance(found, int):
        raise BadInput(f"{path} has no format_version, so it is not one of Airloom's")
    if found > newest:
        raise BadInput(
            f"{path} has format {found}, and this Airloom reads up to {newest}; upgrade it to open the run"
        )


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole and on the disk."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.npz"

    @property
    def model(self) -> Path:
        return self.path / "model.npz"

    def create(self, scenario: Scenario) -> None:
        """Claim a new or empty folder for a run of `scenario`."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with self.locked(wait_s=0):
                if any(not item.name.startswith(".") for item in self.path.iterdir()):
                    raise BadInput(
                        f"{self.path} is not empty, and a run is never overwritten; "
                        "choose another --out, or finish that run with `airloom resume`"
                    )
                with replacing(self.path / "scenario.toml") as file:
                    file.write(to_toml(scenario).encode())
                own_code.keep_copy(scenario, self.path)
        except OSError as error:
            raise BadInput(f"cannot write to {self.path}: {error.strerror}") from None

    @contextmanager
    def locked(self, wait_s: float = _LOCK_WAIT_S) -> Iterator[None]:
        """Be the only writer. The lock goes with its process, however that ends."""
        try:
            held = FileLock(self.path / ".lock").acquire(wait_s)
        except Timeout:
            raise BadInput(f"another run is using {self.path}") from None
        except OSError as error:
            raise BadInput(f"cannot write to {self.path}: {error.strerror}") from None
        with held:
            yield

    def scenario(self) -> Scenario:
        if not (self.path / "scenario.toml").is_file():
            raise BadInput(f"{self.path} is not a run folder: it has no scenario.toml")
        return read_scenario(self.path / "scenario.toml")

    def summary(self) -> dict[str, Any] | None:
        """None while the run is going, or after it was killed outright."""
        path = self.path / "summary.json"
        try:
            summary = dict(json.loads(path.read_bytes()))
        except FileNotFoundError:
            return None
        except (ValueError, TypeError) as error:
            raise BadInput(f"{path} is damaged ({error}); delete it and `airloom resume` the run") from None
        check_version(path, summary.get("format_version"), FORMAT_VERSION)
        return summary | {key: value for key, value in ADDED_TO_SUMMARY.items() if key not in summary}

    def is_completed(self) -> bool:
        return (self.summary() or {}).get("status") == "completed"

    def write_summary(self, summary: dict[str, Any]) -> None:
        with replacing(self.path / "summary.json") as file:
            file.write(json.dumps(summary, indent=2, allow_nan=False).encode() + b"\n")

    def drop_summary(self) -> None:
        """Remove how an earlier attempt ended, and its unfinished files."""
        for path in [self.path / "summary.json", self.path / "report.html", *self.path.glob(".*.draft")]:
            path.unlink(missing_ok=True)

    def discard_if_unplayed(self) -> None:
        """Give the folder up, if its run was refused before its first round and nobody else has taken it."""
        with suppress(OSError, BadInput), self.locked(wait_s=0):
            if not self.checkpoint.exists() and not (self.summary() or {}).get("rounds"):
                shutil.rmtree(self.path / own_code.COPY, ignore_errors=True)
                for path in self.path.iterdir():
                    if path.suffix == ".csv" or path.name in ("scenario.toml", "summary.json", ".lock"):
                        path.unlink()
                self.path.rmdir()
