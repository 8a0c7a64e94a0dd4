#!/usr/bin/env python3
"""Run a scenario with compose.yaml, let the nodes read its files wherever they are, and end with its exit status.

Needs Docker with Compose, and Python 3.11 or newer with no packages.
"""

import argparse
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from mounts import BadInput, additions, files_to_read, make_folder

_NODES = ("setup", "ap", "device", "relay")
_FAILED, _BAD_INPUT, _KILLED = 1, 2, 128
_MOST_AP_RESTARTS = 5
_LAST_SCRAPE_WAIT_S = 15.0


def parse_arguments() -> argparse.Namespace:
    me = f"{os.environ.get('SUDO_UID', os.getuid())}:{os.environ.get('SUDO_GID', os.getgid())}"
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("scenario", nargs="?", metavar="SCENARIO", help="a TOML file or a bundled name (demo)")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="change a key of the scenario")
    add("--out", type=Path, metavar="DIR", help="the run folder (a new one in runs/)")
    add("--resume", type=Path, metavar="DIR", help="go on with the run in this folder")
    add("--hosts", type=int, default=3, metavar="N", help="how many containers carry the devices (3)")
    add("--uavs", type=int, default=1, metavar="N", help="how many UAVs; above 1, it sets relay.count")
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


def variables(given: argparse.Namespace) -> dict[str, str]:
    """Those of compose.yaml. Its folders are unused volumes here, as `additions` mounts the ones that are needed."""
    names = (
        "scenario",
        "out",
        "hosts",
        "uavs",
        "realtime",
        "no_report",
        "user",
        "grafana_port",
        "prometheus_port",
    )
    values = {name: getattr(given, name) or ("0" if "port" in name.split("_") else "") for name in names}
    values |= {"realtime": given.realtime or 0, "set": shlex.join(given.set)}
    values |= {"grafana_port": 0} if given.no_grafana else {}
    values |= dict.fromkeys(("files", "runs", "data"), "data")
    return {f"AIRLOOM_{name.upper()}": str(value) for name, value in values.items()}


def docker(*arguments: str) -> str:
    return subprocess.run(["docker", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def say(text: str) -> None:
    print(text, file=sys.stderr)


class Project:
    """The containers of one run."""

    def __init__(self, name: str, extra_file: Path) -> None:
        self.name = name
        self._explained: set[str] = set()
        files = Path(__file__).resolve().parents[1] / "compose.yaml", extra_file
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

    def follow(self) -> int:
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
    pages = {"prometheus": "9090"} | ({} if given.no_grafana else {"grafana": "3000"})
    removal = f"`docker compose -p {project.name} down`"
    if project.containers(*_NODES, status="running"):
        raise BadInput(
            f"another run is going; give this one its own --name and ports, or end it with {removal}"
        )
    make_folder(given.out, given.user)
    keep_pages = False
    try:
        project.compose_aloud("up", "--no-start", *_NODES, *pages)
        if status := subprocess.run(["docker", "start", "--attach", *project.containers("setup")]).returncode:
            return status
        docker("start", *project.containers("device", "relay", *pages))
        links = "\n".join(
            f"{page}: http://{project.compose('port', page, pages[page]).strip()}" for page in pages
        )
        say(links)
        status = project.follow()
        if status in (0, _FAILED):
            project.wait_for_hosts()
            keep_pages = not given.down
        return status
    finally:
        if keep_pages:
            docker("rm", "--force", *project.containers(*_NODES))
            say(f"{links}\nThese stay up until {removal}.")
        else:
            project.compose("down", "--timeout=1")
        with suppress(OSError):
            given.out.rmdir()  # if nothing was recorded


def up(given: argparse.Namespace) -> int:
    check_folders(given)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".json") as file:
        print(additions(given, files_to_read(given)), file=file, flush=True)
        os.environ.update(variables(given))
        return run(given, Project(given.name, Path(file.name)))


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
