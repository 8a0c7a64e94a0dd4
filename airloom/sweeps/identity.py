"""A cell's name: a digest of all that decides its result, so that a stale one is never reused."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from stat import S_ISREG

import xxhash

from airloom_core.datasets.download import folder_of
from airloom_core.effect import idle_keys
from airloom_core.files.hashing import hash_file
from airloom_core.own_code import named_modules
from airloom_core.provenance import NODE_PACKAGES, NUMERIC_LIBRARIES, installed_version, source_digest
from airloom_core.scenario.files import result_keys
from airloom_core.scenario.keys import KEYS
from airloom_core.scenario.learning import NETWORKS
from airloom_core.scenario.schema import Scenario
from airloom_core.scenario.section import Pluggable, Section

_ALLOCATION_KEYS = [key for key in KEYS if key.startswith("allocation.")]

Stamp = dict[Path, tuple[int, int, int]]


def has_builtin_sample_policy(scenario: Scenario) -> bool:
    return scenario.loop == "centralized" and ":" not in (scenario.allocation.policy or "")


def _unused_keys(scenario: Scenario) -> set[str]:
    """The settings of the centralized policies that are not in use."""
    return set(idle_keys(scenario, _ALLOCATION_KEYS)) if has_builtin_sample_policy(scenario) else set()


class Identities:
    """Each file is read once, so make a new one for every sweep."""

    def __init__(self) -> None:
        self._digests: dict[Path, str] = {}
        self._stamps: dict[Path, Stamp] = {}
        self._of_package = cache(source_digest)
        self._airloom = [source_digest(*NODE_PACKAGES), *map(installed_version, NUMERIC_LIBRARIES)]

    def of(self, scenario: Scenario, without: str = "") -> str:
        skipped = _unused_keys(scenario) | {without}
        keys = {key: value for key, value in result_keys(scenario).items() if key not in skipped}
        inputs = {key: self._of_path(path) for key, path in _inputs(scenario)}
        if (named_modules(scenario) or scenario.model.kind in NETWORKS) and find_spec("torch"):
            inputs["torch"] = installed_version("torch")
        for module in named_modules(scenario):
            if module not in scenario.code_sha256:  # an installed one
                inputs[module] = self._of_package(module.partition(".")[0])
        return _digest([self._airloom, keys, inputs])

    def changed_input(self, scenario: Scenario) -> Path | None:
        """A file or folder of the scenario's that is no longer as it was when its cells were named."""
        return next((path for _, path in _inputs(scenario) if _stamp(path) != self._stamps.get(path)), None)

    def _of_path(self, path: Path) -> str:
        if path not in self._digests:
            self._stamps[path], digest = _stamp(path), xxhash.xxh3_128()
            for file in self._stamps[path]:
                digest.update(str(file.relative_to(path)).encode(errors="replace"))
                with suppress(OSError):  # the run reports what cannot be read
                    hash_file(file, digest)
            self._digests[path] = digest.hexdigest()
        return self._digests[path]


def _inputs(scenario: Scenario) -> Iterator[tuple[str, Path]]:
    """The data, traces and other files that the scenario names, by their keys."""
    if scenario.data.name in ("mnist", "fashion-mnist", "femnist", "cifar10"):
        yield "data.name", folder_of(scenario.data.name)
    for table, section in scenario:
        for name, value in section if isinstance(section, Section) else ():
            if isinstance(value, Path):
                yield f"{table}.{name}", value
        for name, value in section.settings.items() if isinstance(section, Pluggable) else ():
            for place, folder in enumerate((Path(), scenario.code_dir or Path())):
                with suppress(OSError, TypeError, ValueError):  # most settings are no file's name
                    if (folder / value).is_file():
                        yield f"{table}.settings.{name}.{place}", folder / value


def _stamp(path: Path) -> Stamp:
    """The size and times of a file, or of each in a folder."""
    stamp = {}
    for file in sorted(path.rglob("[!.]*")) if path.is_dir() else [path]:
        with suppress(OSError):
            if S_ISREG((stat := file.stat()).st_mode):
                stamp[file] = stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    return stamp


def _digest(value: object) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(value, sort_keys=True).encode())
