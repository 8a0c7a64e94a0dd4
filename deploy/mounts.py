"""For up.py: which files a scenario reads, and the mounts that show only those to the containers."""

import argparse
import json
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

PATH_KEY = re.compile(r"code_dir|\w+\.(\w+_)?(path|trace|table)")
_CONTAINERS_OWN = ("/usr/local/lib/airloom", "/run/airloom", "/var/tmp/airloom")
_NAMES_CODE = re.compile(r"""=\s*["']?[^\W\d][\w.]*:[^\W\d]\w*["']?\s*($|[,}#])""", re.MULTILINE)


class BadInput(Exception):
    pass


def _paths_in(toml: bytes) -> Iterator[Path]:
    with suppress(ValueError, RecursionError):  # the AP says what is wrong with a scenario
        tables = tomllib.loads(toml.decode("utf-8-sig"))
        for name, table in tables.items():
            inner = table if isinstance(table, dict) else {}
            for key, value in ((name, table), *((f"{name}.{key}", inner[key]) for key in inner)):
                if PATH_KEY.fullmatch(key) and isinstance(value, str):
                    yield Path(value).expanduser()


def files_to_read(given: argparse.Namespace) -> list[Path]:
    """The scenario, the paths that it names, each --mount, and the folders where code that it names may be."""
    paths, code_folders, settings = [*given.mount], [Path.cwd()], [*given.set]
    file = Path(given.scenario or "demo")
    if (file := file / "scenario.toml" if file.is_dir() else file).is_file():
        folder = file.resolve().parent
        paths += [file, *(folder / path for path in _paths_in(file.read_bytes()))]
        code_folders.append(folder)
        settings.append(file.read_text("utf-8", errors="replace"))
    for assignment in given.set:
        key, _, value = (part.strip() for part in assignment.partition("="))
        if PATH_KEY.fullmatch(key):
            paths.append(Path(value.strip("'\"")).expanduser())
    paths += [other for path in paths if "-ubyte" in path.name for other in path.parent.glob("*-ubyte*")]
    if any(map(_NAMES_CODE.search, settings)):
        paths += [folder for folder in code_folders if not Path.home().is_relative_to(folder)]
    # A link is seen under its own name and its target's.
    found = {Path(name(path)) for path in paths if path.exists() for name in (os.path.abspath, Path.resolve)}
    for path in found:
        if any(Path(own).is_relative_to(path) for own in _CONTAINERS_OWN):
            raise BadInput(f"{path} would hide the containers' own files; use a folder below it")
    return sorted(path for path in found if found.isdisjoint(path.parents))


def additions(given: argparse.Namespace, readable: list[Path]) -> str:
    """What compose.yaml cannot say with variables. Files keep their paths, so the run folder holds true here."""

    def bind(path: Path, target: Path | str = "", read_only: bool = False) -> dict[str, Any]:
        return {"type": "bind", "source": str(path), "target": str(target or path), "read_only": read_only}

    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "airloom").resolve()
    data = make_folder(Path(os.environ.get("AIRLOOM_DATA") or home).expanduser().resolve(), given.user)
    (cache := make_folder(home / "containers", given.user)).chmod(0o700)
    volumes = [bind(path, read_only=True) for path in readable]
    volumes += [bind(data, "/run/airloom/data"), bind(cache, "/var/tmp/airloom")]
    node = {
        "working_dir": str(Path.cwd()),
        "environment": {"HOME": str(Path.home())},
        "group_add": [str(group) for group in set(os.getgroups()) - {0}],
        "volumes": volumes,
    }
    ap = node | {
        "volumes": [*(each for each in volumes if each["target"] != str(given.out)), bind(given.out)]
    }
    services = dict.fromkeys(("setup", "device", "relay"), node) | {"ap": ap}
    return json.dumps({"services": services}, ensure_ascii=False).replace("$", "$$")


def make_folder(path: Path, user: str) -> Path:
    """Make what is missing of `path`, for `user`. Docker would make it for root."""
    if not path.is_dir():
        make_folder(path.parent, user)
        path.mkdir(exist_ok=True)
        if os.geteuid() == 0:
            os.chown(path, *map(int, user.split(":")))
    return path
