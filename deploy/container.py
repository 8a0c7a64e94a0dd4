"""The first process of each of Airloom's containers in compose.yaml: `container.py setup|ap|device|relay`.

`setup` turns the variables into a plan: who runs the nodes, and the arguments of each. The others follow it.
"""

import ctypes
import fcntl
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

ROOT = Path("/run/airloom")
PRIVATE, RUNS = ROOT / "private", ROOT / "runs"
PLAN, LOCK, CREDENTIALS = PRIVATE / "plan.json", PRIVATE / "lock", PRIVATE / "credentials"

_PROMETHEUS_USER = 65534
_DEMO_SPEED = "0.15"  # the demo then takes about a minute
_MOST_RESTARTS = 5


def variable(name: str) -> str:
    return os.environ.get(f"AIRLOOM_{name}", "")


def become(user: int, group: int) -> None:
    """Run as this user, with no capabilities even if the user is root, as under rootless Docker."""
    if os.getuid() == 0:
        os.setgroups([each for each in os.getgroups() if each != 0])
        os.setgid(group)
        os.setuid(user)
    version_3, nothing = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    if ctypes.CDLL(None).capset(version_3, nothing):
        sys.exit("error: cannot give up the container's capabilities")


def set_up() -> None:
    """The only work that is done as root. Of the host's folders, only empty ones of root's change hands."""
    owner = (ROOT / "compose.yaml").stat()
    user, group = map(int, (variable("USER") or f"{owner.st_uid}:{owner.st_gid}").split(":"))
    for folder in (RUNS, ROOT / "data", Path("/var/tmp/airloom")):
        if folder.stat().st_uid == 0 and not any(folder.iterdir()):
            os.chown(folder, user, group)
    for path in (PRIVATE, *PRIVATE.rglob("*")):
        os.chown(path, user, group)
    os.chown(ROOT / "series", _PROMETHEUS_USER, _PROMETHEUS_USER)
    become(user, group)
    os.execv(sys.executable, [sys.executable, "-P", __file__, "plan"])


def make_plan() -> dict[str, Any]:
    from airloom.commands.options import changes
    from airloom.loading import load_scenario, name_of
    from airloom.running import Options
    from airloom_core.errors import BadInput

    try:
        hosts, uavs, assignments = int(variable("HOSTS")), int(variable("UAVS")), shlex.split(variable("SET"))
        name = variable("SCENARIO") or None
        speed = float(variable("REALTIME") or (0 if name or assignments else _DEMO_SPEED))
    except ValueError as error:
        raise BadInput(f"AIRLOOM_HOSTS, _UAVS, _REALTIME or _SET cannot be read: {error}") from None
    Options(hosts=hosts, realtime=speed or None)
    assignments += [f"relay.count={uavs}"] if uavs > 1 else []
    scenario = load_scenario(name, changes(assignments))
    if (needed := scenario.uav_count) > uavs:
        raise BadInput(
            f"the scenario has {needed} UAVs; set AIRLOOM_UAVS={needed}, or give up.py --uavs {needed}"
        )
    out = RUNS / (variable("OUT") or f"{name_of(name, scenario)}-{time.strftime('%Y%m%d-%H%M%S')}")

    every = [f"--credentials={CREDENTIALS}", "--metrics-host=0.0.0.0", "--metrics-port=9100"]
    joining = [*every, "--ap=ap:7070", "--wait=3600", f"--run={out.name}"]
    ap = [*every, "--bind=0.0.0.0:7070", "--advertise=ap", f"--hosts={hosts}", f"--out={out}", "--resume"]
    ap += [f"--set={assignment}" for assignment in assignments]
    ap += [f"--realtime={speed}"] if speed else []
    ap += ["--no-report"] if variable("NO_REPORT") else []
    where = (
        [f"The run folder is {Path(variable('RUNS'), out.relative_to(RUNS))}"] if RUNS in out.parents else []
    )
    if (port := variable("GRAFANA_PORT")) != "0":
        where.append(f"Grafana is at http://127.0.0.1:{port}")
    return {
        "user": [os.getuid(), os.getgid()],
        "where": where,
        "ap": [*ap, "--", *filter(None, [name])],
        "device": joining,
        "relay": [*joining, "--bind=0.0.0.0:7071", *(["--name=relay"] if uavs == 1 else [])],
    }


def plan() -> int:
    from airloom_core.errors import AirloomError
    from airloom_core.wire.credentials import Credentials

    with LOCK.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            made = make_plan()
        except BlockingIOError:
            print("A run is going, and keeps its settings; `docker compose stop` ends it.")
            return 0
        except AirloomError as error:
            print(f"error: {error}", file=sys.stderr)
            return error.exit_status
        shutil.rmtree(CREDENTIALS, ignore_errors=True)
        Credentials.with_tls().save(CREDENTIALS)
        # Prometheus runs as another user. Only the project's containers have this volume.
        CREDENTIALS.chmod(0o755)
        for name in ("token", "certificate.pem"):
            (CREDENTIALS / name).chmod(0o644)
        (draft := PRIVATE / "draft").write_text(json.dumps(made | {"made_at": time.time()}))
        draft.chmod(0o644)
        draft.replace(PLAN)
    sys.stdout.writelines(f"{line}\n" for line in made["where"])
    return 0


def run_node(role: str) -> int:
    """Run `airloom node`, and again if it is killed, or if a new run begins while it waits for the last one."""
    become(*json.loads(PLAN.read_text())["user"])
    if role == "ap":
        fcntl.flock(os.open(LOCK, os.O_RDONLY), fcntl.LOCK_SH)
    stopped: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: stopped.append(number))
    for _ in range(1 + _MOST_RESTARTS):
        followed = json.loads(text := PLAN.read_text())
        with subprocess.Popen(["airloom", "node", role, *followed[role]]) as node:
            while node.poll() is None and not stopped and PLAN.read_text() == text:
                time.sleep(0.2)
            node.terminate()
        if stopped or (node.returncode >= 0 and PLAN.read_text() == text):
            break
        print(f"starting the {role} node again", file=sys.stderr)
    sys.stdout.writelines(f"{line}\n" for line in followed["where"] if role == "ap")
    return node.returncode if node.returncode >= 0 else 1


if __name__ == "__main__":
    step = sys.argv[1]
    sys.exit(set_up() if step == "setup" else plan() if step == "plan" else run_node(step))
