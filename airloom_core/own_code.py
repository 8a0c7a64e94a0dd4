"""Users' own modules: which they are, and importing exactly the source that a scenario was loaded with.

They are the modules that a scenario names and all that those import, as far as they are not installed. Python's
module and bytecode caches are passed by, as both can hold an older version of an edited file.
"""

import ast
import csv
import functools
import hashlib
import os
import sys
import sysconfig
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from importlib.metadata import distributions
from importlib.util import resolve_name, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from airloom_core.errors import BadInput
from airloom_core.scenario.flower import QUIET_FLOWER
from airloom_core.scenario.schema import Scenario
from airloom_core.scenario.section import Pluggable
from airloom_core.user_calls import OUR_PACKAGES, calling

COPY = "code"
"""The folder, in a run's, that holds a copy of them."""

_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}
_lock = threading.RLock()


class Source(NamedTuple):
    root: Path
    file: Path
    """Relative to `root`."""
    text: bytes


def named_modules(scenario: Scenario) -> list[str]:
    """The modules of the scenario's `module:name` values."""
    tables = (table for _, table in scenario if isinstance(table, Pluggable))
    named = [value for table in tables for value in table.own_names().values()]
    named += [*scenario.evaluation.metrics, scenario.flower.client or "", scenario.flower.initial or ""]
    return [value.partition(":")[0] for value in named if ":" in value]


def locate(module: str, roots: Iterable[Path]) -> Source | None:
    parts = module.split(".")
    if parts[0] in OUR_PACKAGES | sys.stdlib_module_names or not all(parts) or "/" in module:
        return None
    for root in roots:
        for file in (Path(*parts, "__init__.py"), Path(*parts).with_suffix(".py")):
            try:
                return Source(root, file, (root / file).read_bytes())
            except (FileNotFoundError, NotADirectoryError, ValueError):
                continue
            except OSError as error:
                raise BadInput(f"cannot read {root / file}: {error.strerror}") from None
    return None


def fingerprints(scenario: Scenario) -> dict[str, str]:
    """The SHA-256 of each module as it is now."""
    return _digests(_sources(scenario))


def imported_packages(scenario: Scenario) -> set[str]:
    """The top-level packages that the scenario names, or that its own modules import."""
    imported = [name for source in _sources(scenario).values() for name in _imports(source.text, "")]
    return {name.partition(".")[0] for name in (*named_modules(scenario), *imported)}


def keep_copy(scenario: Scenario, run_folder: Path) -> None:
    for source in _unchanged_sources(scenario).values():
        path = run_folder / COPY / source.file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source.text)


def as_it_ran(scenario: Scenario, run_folder: Path) -> Scenario:
    """A run's scenario, turned to the run's copy of the code if the files have since changed or gone."""
    if fingerprints(scenario) == scenario.code_sha256:
        return scenario
    return scenario.model_copy(update={"code_dir": run_folder.resolve() / COPY})


@contextmanager
def importing(scenario: Scenario) -> Iterator[None]:
    """Inside, the scenario's own modules are imported afresh. Afterwards the process has its old ones back."""
    if scenario.flower.client:
        os.environ.update(QUIET_FLOWER)
    if not named_modules(scenario):
        yield
        return
    with _lock:
        outer = _finder_in_use()
        if outer and outer.scenario == scenario:
            yield
            return
        finder = _Finder(scenario, _unchanged_sources(scenario))
        folders = [str(scenario.code_dir)] if scenario.code_dir else []
        before = finder.take_modules()
        sys.meta_path.insert(0, finder)
        sys.path.extend(folders)  # for compiled modules
        try:
            yield
        finally:
            for folder in folders:
                with suppress(ValueError):
                    del sys.path[~sys.path[::-1].index(folder)]
            sys.meta_path.remove(finder)
            finder.take_modules()
            sys.modules.update(before)


def seed_in_use() -> int:
    """The seed of the scenario whose modules are being served by `importing`."""
    finder = _finder_in_use()
    return finder.scenario.seed if finder else 0


def _finder_in_use() -> "_Finder | None":
    return next((finder for finder in sys.meta_path if isinstance(finder, _Finder)), None)


def _digests(sources: Mapping[str, Source]) -> dict[str, str]:
    return {name: hashlib.sha256(sources[name].text).hexdigest() for name in sorted(sources)}


def _unchanged_sources(scenario: Scenario) -> dict[str, Source]:
    sources = _sources(scenario)
    now = _digests(sources)
    for name, digest in scenario.code_sha256.items():
        if now.get(name) != digest:
            source = sources.get(name)
            what = f"{source.root / source.file} has changed" if source else f"{name}.py is missing"
            raise BadInput(
                f"{what}, and a run keeps to the code that it began with; start a new run, or use the copy "
                f'in the run folder by setting code_dir = "{COPY}" in its scenario.toml'
            )
    return sources


def _sources(scenario: Scenario) -> dict[str, Source]:
    library = Path(sysconfig.get_path("stdlib"))
    roots = [scenario.code_dir] if scenario.code_dir else []
    for root in (Path(entry).absolute() for entry in sys.path):
        if not (_PACKAGE_FOLDERS & set(root.parts) or root.is_relative_to(library)):
            roots.append(root)
    installed = functools.cache(_installed_files)
    sources = {}
    seen = {"", "__main__"}
    waiting = named_modules(scenario)
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        waiting.append(parent := name.rpartition(".")[0])
        source = locate(name, roots)
        if source and (name in scenario.code_sha256 or not _is_library(source, installed(source.root))):
            sources[name] = source
            waiting += _imports(source.text, name if source.file.name == "__init__.py" else parent)
    return sources


def _installed_files(root: Path) -> set[str]:
    """The files that an installer has put in the folder, as `pip install --target` does."""
    records = (distribution.read_text("RECORD") or "" for distribution in distributions(path=[str(root)]))
    return {row[0] for record in records for row in csv.reader(record.splitlines()) if row}


def _is_library(source: Source, installed: set[str]) -> bool:
    linked_to = (source.root / source.file).resolve()
    is_link_to_package = _PACKAGE_FOLDERS & set(linked_to.parts) - set(source.root.resolve().parts)
    return bool(is_link_to_package) or source.file.as_posix() in installed


@functools.lru_cache(256)
def _imports(text: bytes, package: str) -> tuple[str, ...]:
    """What may be modules that the source imports, anywhere in it."""
    names = []
    with suppress(SyntaxError, ValueError, ImportError):  # importing it will say what is wrong
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and (package or not node.level):
                module = resolve_name("." * node.level + (node.module or ""), package)
                names += [f"{module}.{alias.name}" for alias in node.names]
    return tuple(names)


class _Loader(SourceLoader):
    def __init__(self, source: Source) -> None:
        self._source = source

    def get_filename(self, fullname: str) -> str:
        return str(self._source.root / self._source.file)

    def exec_module(self, module: ModuleType) -> None:
        """Draws follow the module's name, so every node gets the same, in whatever order it imports."""
        with calling(f"import {module.__name__}", None, seed_in_use()):
            super().exec_module(module)

    def get_data(self, path: str) -> bytes:
        return self._source.text if path == self.get_filename("") else Path(path).read_bytes()


class _Finder(MetaPathFinder):
    def __init__(self, scenario: Scenario, sources: Mapping[str, Source]) -> None:
        self.scenario, self._sources = scenario, sources

    def take_modules(self) -> dict[str, ModuleType]:
        """Remove from the process, and give, the modules of the packages that this finder serves."""
        tops = {name.partition(".")[0] for name in self._sources}
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in tops}

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if source := self._sources.get(name):
            return spec_from_file_location(name, source.root / source.file, loader=_Loader(source))
        for inner, source in self._sources.items():
            if inner.startswith(f"{name}."):  # a folder without __init__.py
                spec = ModuleSpec(name, None, is_package=True)
                spec.submodule_search_locations = [str(source.root.joinpath(*name.split(".")))]
                return spec
        return None
