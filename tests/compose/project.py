"""Driving deploy/up.py as a user would, and looking at its containers."""

import json
import os
import re
import subprocess
import sys
import uuid

from tests import needs
from tests.running import free_port, wait_until

UP = needs.ROOT / "deploy/up.py"
USER = (1234, 1234) if os.geteuid() == 0 else (os.getuid(), os.getgid())
PATIENCE_S = 600
_BUILT_FROM = re.findall(r"^!/([\w.]+)$", (needs.ROOT / ".dockerignore").read_text(), re.MULTILINE)


def docker(*arguments):
    return subprocess.run(["docker", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


class Command:
    def __init__(self, arguments, log, **how):
        self._log = log
        with log.open("w") as file:
            self.process = subprocess.Popen(arguments, stdout=file, stderr=file, **how)

    @property
    def output(self):
        return self._log.read_text()

    def wait_until(self, condition):
        def met():
            assert self.process.poll() is None, self.output
            return condition()

        return wait_until(met, PATIENCE_S)

    def ends_with(self, status):
        assert self.process.wait(PATIENCE_S) == status, self.output
        return self.output


class Project:
    def __init__(self, folder, variables):
        self.folder, self.name = folder, f"airloom-test-{uuid.uuid4().hex[:8]}"
        self._variables = os.environ | variables | {"SUDO_UID": str(USER[0]), "SUDO_GID": str(USER[1])}
        self._commands, self.port = [], free_port()

    def up(self, *arguments):
        """Start the script on a Python that sees no packages. Root does so as if through sudo."""
        command = [sys.executable, "-S", UP, f"--name={self.name}", "--no-grafana", "--prometheus-port=0"]
        log = self.folder.parent / f"up-{len(self._commands)}.log"
        self._commands.append(Command([*command, *arguments], log, cwd=self.folder, env=self._variables))
        return self._commands[-1]

    def plain(self, **variables):
        """`docker compose up` at the root of a fresh clone that USER owns, with no Python on the path."""
        if not (self.folder / "compose.yaml").exists():
            for name in ("compose.yaml", ".dockerignore", "deploy", *_BUILT_FROM):
                subprocess.run(["cp", "-R", needs.ROOT / name, self.folder], check=True)
            subprocess.run(["chown", "-R", "{}:{}".format(*USER), self.folder], check=True)
        settings = {
            "COMPOSE_PROJECT_NAME": self.name,
            "AIRLOOM_PROMETHEUS_PORT": 0,
            "AIRLOOM_GRAFANA_PORT": self.port,
        }
        (self.folder / ".env").write_text("".join(f"{k}='{v}'\n" for k, v in (settings | variables).items()))
        given = {name: value for name, value in self._variables.items() if name != "AIRLOOM_DATA"} | {
            "PATH": ""
        }
        log = self.folder.parent / f"up-{len(self._commands)}.log"
        self._commands.append(
            Command([needs.program("docker"), "compose", "up"], log, cwd=self.folder, env=given)
        )
        return self._commands[-1]

    def end_commands(self):
        for command in self._commands:
            command.process.kill()
            command.process.wait()

    def containers(self):
        """What Docker knows of each, by short name, such as `device-2`."""
        ids = docker(
            "ps", "--all", "--quiet", f"--filter=label=com.docker.compose.project={self.name}"
        ).split()
        found = json.loads(docker("inspect", *ids)) if ids else []
        return {each["Name"].removeprefix(f"/{self.name}-"): each for each in found}
