"""A laptop, and two machines with sshd that it makes a cluster of with the shipped cluster file."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import yaml

from tests import needs
from tests.on_ray.hosts import BLAS, HOME, Host
from tests.running import wait_until

CLUSTER = "deploy/ray/machines.yaml"
_SSHD = f"""
HostKey {HOME}/.ssh/key
PasswordAuthentication no
StrictModes no
UsePAM no
PidFile none
SetEnv PIP_NO_INDEX=1 AUTOSCALER_UPDATE_INTERVAL_S=1 {" ".join(f"{name}={value}" for name, value in BLAS.items())}
"""


class Lab:
    def __init__(self, folder):
        self._folder = folder
        self._hosts = []

    def __enter__(self):
        try:
            for number, name in enumerate(("laptop", "head", "worker"), 1):
                self._hosts.append(Host(self._folder / name, f"10.77.0.{number}"))
            self.laptop, self.head, self.worker = self._hosts
            self.laptop.connect(self.head, self.worker)
            self._prepare_laptop()
            for machine in (self.head, self.worker):
                self._prepare_machine(machine)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for host in self._hosts:
            host.close()

    def _prepare_laptop(self):
        """As a user would: build the wheel, and fill in the addresses and the login."""
        home = self.laptop.home
        shutil.copytree(needs.ROOT / "deploy/ray", home / "deploy/ray")
        build = [
            sys.executable,
            "-m",
            "hatchling",
            "build",
            "--target",
            "wheel",
            "--directory",
            home / "dist",
        ]
        subprocess.run(build, cwd=needs.ROOT, check=True, capture_output=True)
        shutil.copy(needs.ROOT / "constraints.txt", home / "dist")
        config = yaml.safe_load((home / CLUSTER).read_text())
        config["provider"] |= {"head_ip": self.head.address, "worker_ips": [self.worker.address]}
        config["auth"]["ssh_user"] = "user"
        (home / CLUSTER).write_text(yaml.safe_dump(config))
        (home / ".ssh").mkdir()
        self.laptop.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", ".ssh/airloom_cluster")

    def _prepare_machine(self, machine):
        """It has no package index, so its environment sees the tests' libraries; Airloom comes from the wheel."""
        environment = machine.home / ".airloom/venv"
        venv.create(environment, symlinks=True)
        libraries = next(environment.glob("lib/python*/site-packages"))
        (libraries / "tests.pth").write_text(sysconfig.get_path("purelib"))
        script = Path(sys.executable).with_name("ray").read_text().partition("\n")[2]
        (environment / "bin/ray").write_text(f"#!{HOME}/.airloom/venv/bin/python\n{script}")
        (environment / "bin/ray").chmod(0o755)
        (machine.home / ".ssh").mkdir()
        (machine.home / ".ssh/sshd_config").write_text(_SSHD)
        machine.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", ".ssh/key")
        shutil.copy(self.laptop.home / ".ssh/airloom_cluster.pub", machine.home / ".ssh/authorized_keys")
        machine.start(needs.program("sshd"), "-D", "-f", f"{HOME}/.ssh/sshd_config")
        wait_until(machine.listening)

    def ray(self, verb, *arguments, status=0):
        return self.laptop.run(
            "ray", verb, CLUSTER, *arguments, env={"RAY_USAGE_STATS_ENABLED": "0"}, status=status
        )

    def shell(self, command):
        """The arguments for `Host.run` or `start` that give a command the environment of `ray exec`, but quicker."""
        return "bash", "-c", f"unset PYTHONPATH; . ~/.bashrc; {command}"
