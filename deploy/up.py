#!/usr/bin/env python3
"""Run a scenario in containers: the AP, the UAV and device hosts, with Prometheus and Grafana beside them.

Needs Docker with Compose, and Python 3.11 or newer with no packages.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

PATH_KEYS = ("code_dir", "data.path", "data.test_path", "channel.trace", "mobility.trace")
_CONTAINERS_OWN = ("/usr/local/lib/airloom", "/run/airloom", "/var/tmp/airloom")
_NAMES_CODE = re.compile(r"""=\s*["']?[^\W\d][\w.]*:[^\W\d]\w*["']?\s*($|[,}#])""", re.MULTILINE)
_NODES = ("ap", "device", "relay")
_FAILED, _BAD_INPUT, _KILLED = 1, 2, 128
_MOST_AP_RESTARTS = 5
_LAST_SCRAPE_WAIT_S = 15.0


class BadInput(Exception):
    pass


def parse_arguments() -> argparse.Namespace:
    me = f"{os.environ.get('SUDO_UID', os.getuid())}:{os.environ.get('SUDO_GID', os.getgid())}"
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("scenario", nargs="?", metavar="SCENARIO", help="a TOML file or a bundled name (demo)")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="change a key of the scenario")
    add("--out", type=Path, metavar="DIR", help="the run folder (a new one in runs/)")
    add("--resume", type=Path, metavar="DIR", help="go on with the run in this folder")
    add("--hosts", type=int, default=3, metavar="N", help="how many containers carry the devices (3)")
    add("--realtime", metavar="SPEED", help="hold deliveries back to SPEED virtual seconds a second")
    add("--no-report", action="store_true", help="write no report.html")
    add("--mount", action="append", default=[], type=Path, metavar="PATH", help="let the nodes read this too")
    add("--down", action="store_true", help="remove Prometheus and Grafana when the run ends")
    add("--no-grafana", action="store_true", help="leave Grafana out")
    add("--grafana-port", type=int, default=3000, metavar="PORT", help="on 127.0.0.1 (3000; 0 for any)")
    add("--prometheus-port", type=int, default=9090, metavar="PORT", help="on 127.0.0.1 (9090; 0 for any)")
    add("--name", default="airloom", help="the Compose project; runs at the same time need their own")
    add("--user", default=me, metavar="UID:GID", help="who the nodes run as (you; 0:0 for rootless Docker)")
    given = parser.parse_args()
    if not 1 <= given.hosts <= 1000:
        parser.error("--hosts should be from 1 to 1000")
    if given.user.count(":") != 1 or not all(map(str.isdecimal, given.user.split(":"))):
        parser.error("--user should be two numbers, such as 1000:1000")
    if given.resume:
        if given.scenario or given.set or given.out:
            parser.error("--resume takes the scenario from its folder: give no SCENARIO, --set or --out")
        given.scenario, given.out = str(given.resume / "scenario.toml"), given.resume
    stem = Path(given.scenario or "demo").stem + (
        "" if given.name == parser.get_default("name") else f"-{given.name}"
    )
    given.out = (given.out or Path("runs", f"{stem}-{time.strftime('%Y%m%d-%H%M%S')}")).resolve()
    return given


def check_folders(given: argparse.Namespace) -> None:
    if given.resume and not Path(given.scenario).is_file():
        raise BadInput(f"{given.resume} is not a run folder: it has no scenario.toml")
    if not given.resume and any(given.out.glob("[!.]*")):
        raise BadInput(f"{given.out} is not empty, and a run is never overwritten; see --out and --resume")
    for path in given.mount:
        if not path.exists():
            raise BadInput(f"--mount: there is no {path}")


def _paths_in(toml: bytes) -> Iterator[Path]:
    with suppress(ValueError, RecursionError):  # the AP says what is wrong with a scenario
        tables = tomllib.loads(toml.decode("utf-8-sig"))
        for key in PATH_KEYS:
            value: Any = tables
            for name in key.split("."):
                value = value.get(name) if isinstance(value, dict) else None
            if isinstance(value, str):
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
        if key in PATH_KEYS:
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


def additions(given: argparse.Namespace) -> str:
    """What compose.yaml cannot say with variables. Files keep their paths, so the run folder holds true here."""

    def bind(path: Path, read_only: bool = True) -> dict[str, Any]:
        return {"type": "bind", "source": str(path), "target": str(path), "read_only": read_only}

    readable = files_to_read(given)
    node = {
        "working_dir": str(Path.cwd()),
        "environment": {"HOME": str(Path.home())},
        "group_add": [str(group) for group in set(os.getgroups()) - {0}],
        "volumes": [bind(path) for path in readable],
    }
    command = [f"--out={given.out}", *(f"--set={assignment}" for assignment in given.set)]
    command += [f"--realtime={given.realtime}"] if given.realtime else []
    command += ["--no-report"] if given.no_report else []
    volumes = [*(bind(path) for path in readable if path != given.out), bind(given.out, read_only=False)]
    ap = node | {"command": [*command, "--", *filter(None, [given.scenario])], "volumes": volumes}
    services = {"ap": ap, "device": node, "relay": node}
    return json.dumps({"services": services}, ensure_ascii=False).replace("$", "$$")


def make_folder(path: Path, user: str) -> Path:
    """Make what is missing of `path`, for `user`. Docker would make it for root."""
    if not path.is_dir():
        make_folder(path.parent, user)
        path.mkdir(exist_ok=True)
        give(path, user)
    return path


def give(path: Path, user: str) -> None:
    if os.geteuid() == 0:
        os.chown(path, *map(int, user.split(":")))


def docker(*arguments: str) -> str:
    return subprocess.run(["docker", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def say(text: str) -> None:
    print(text, file=sys.stderr)


class Project:
    """The containers of one run."""

    def __init__(self, name: str, extra_file: Path) -> None:
        self.name = name
        self._explained: set[str] = set()
        files = Path(__file__).resolve().with_name("compose.yaml"), extra_file
        self._compose = ["compose", f"--project-name={name}", *(f"--file={file}" for file in files)]

    def compose(self, *arguments: str) -> str:
        return docker(*self._compose, "--progress=quiet", *arguments)

    def compose_aloud(self, *arguments: str) -> None:
        subprocess.run(["docker", *self._compose, *arguments], check=True, stdout=sys.stderr)

    def containers(self, *services: str, status: str = "") -> list[str]:
        filters = [f"label=com.docker.compose.project={self.name}", *([f"status={status}"] if status else [])]
        columns = '--format={{.Label "com.docker.compose.service"}} {{.Names}}'
        rows = docker("ps", "--all", columns, *(f"--filter={each}" for each in filters)).splitlines()
        return [name for service, name in map(str.split, rows) if service in services]

    def play(self) -> int:
        """Follow the AP to its end and give its exit status. Any node that is killed is started again."""
        [ap] = self.containers("ap")
        for _ in range(_MOST_AP_RESTARTS + 1):
            with subprocess.Popen(["docker", "start", "--attach", ap], start_new_session=True) as attached:
                try:
                    while attached.poll() is None:
                        self._tend_hosts()
                        with suppress(subprocess.TimeoutExpired):
                            attached.wait(1)
                except BaseException:
                    docker("stop", ap)
                    raise
            if attached.returncode < _KILLED:
                return attached.returncode
            say(f"{ap} died")
        return _FAILED

    def _tend_hosts(self) -> None:
        if not (ended := self.containers("device", "relay", status="exited")):
            return
        statuses = map(int, docker("inspect", "--format={{.State.ExitCode}}", *ended).split())
        for name, status in zip(ended, statuses, strict=True):
            if 0 < status < _KILLED and name not in self._explained:
                self._explained.add(name)
                say(f"{name} has ended:")
                subprocess.run(["docker", "logs", name], check=False)
            if status == _BAD_INPUT:
                raise BadInput(f"{name} cannot take part")
            if status >= _KILLED:
                say(f"{name} died; starting it again")
                docker("start", name)

    def wait_for_hosts(self) -> None:
        """Each ends by itself once its final metrics have been scraped."""
        give_up = time.monotonic() + _LAST_SCRAPE_WAIT_S
        while self.containers("device", "relay", status="running") and time.monotonic() < give_up:
            time.sleep(0.3)


def run(given: argparse.Namespace, project: Project) -> int:
    pages = ["prometheus"] if given.no_grafana else ["prometheus", "grafana"]
    project.compose_aloud("build")
    removal = f"`docker compose -p {project.name} down -v`"
    if project.containers("credentials", *_NODES, status="running"):
        raise BadInput(
            f"another run is going; give this one its own --name and ports, or end it with {removal}"
        )
    project.compose("down", "--volumes")
    make_folder(given.out, given.user)
    keep_pages = False
    try:
        project.compose_aloud("up", "--no-start", *_NODES, *pages)
        project.compose("up", "--detach", "device", "relay", *pages)
        ports = {"prometheus": "9090", "grafana": "3000"}
        links = "\n".join(
            f"{page}: http://{project.compose('port', page, ports[page]).strip()}" for page in pages
        )
        say(links)
        status = project.play()
        if status in (0, _FAILED):
            project.wait_for_hosts()
            keep_pages = not given.down
        return status
    finally:
        if keep_pages:
            docker("rm", "--force", *project.containers("credentials", *_NODES))
            say(f"{links}\nThese stay up until {removal}, or the next run.")
        else:
            project.compose("down", "--volumes", "--timeout=0")
        with suppress(OSError):
            given.out.rmdir()  # if nothing was recorded


def up(given: argparse.Namespace) -> int:
    check_folders(given)
    extra = additions(given)
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "airloom").resolve()
    data = make_folder(Path(os.environ.get("AIRLOOM_DATA") or home).expanduser().resolve(), given.user)
    cache = make_folder(home / "containers", given.user)
    cache.chmod(0o700)
    with tempfile.TemporaryDirectory(prefix="run-", dir=make_folder(home, given.user)) as private:
        give(Path(private), given.user)
        Path(private, "run.json").write_text(extra, encoding="utf-8")
        variables = {"private": private, "cache": cache, "data": data}
        variables |= {
            key: getattr(given, key) for key in ("user", "hosts", "grafana_port", "prometheus_port")
        }
        os.environ.update({f"AIRLOOM_{key.upper()}": str(value) for key, value in variables.items()})
        return run(given, Project(given.name, Path(private, "run.json")))


def main() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    given = parse_arguments()
    try:
        status = up(given)
    except (BadInput, OSError) as error:
        say(f"error: {error}")
        status = _BAD_INPUT
    except subprocess.CalledProcessError:
        say("error: Docker failed; its reason is above")
        status = _FAILED
    except KeyboardInterrupt:
        status = _FAILED
    if status == _FAILED and (given.out / "scenario.toml").exists():
        say(f"What was recorded is in {given.out}; --resume goes on from there.")
    return status


if __name__ == "__main__":
    sys.exit(main())
