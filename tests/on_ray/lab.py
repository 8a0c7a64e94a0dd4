"""A laptop, and two machines with sshd that it makes a cluster of with the shipped cluster file."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import yaml

from tests import needs
from tests.on_ray.hosts import BLAS, HOME, WHEELS, Host, require_namespaces
from tests.running import wait_until

CLUSTER = "deploy/ray/machines.yaml"
_VARIABLES = BLAS | {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": WHEELS, "AUTOSCALER_UPDATE_INTERVAL_S": 1}
_SSHD = f"""
HostKey /tmp/host_key
PasswordAuthentication no
StrictModes no
UsePAM no
PidFile none
SetEnv {" ".join(f"{name}={value}" for name, value in _VARIABLES.items())}
"""


class Lab:
    """With `wheels`, head and worker share one home, install every dependency from there, and know the head by name."""

    def __init__(self, folder, wheels=None):
        require_namespaces()
        for name in ("sshd", "ssh", "rsync", "ss"):
            needs.program(name)
        needs.module("hatchling")
        self._folder, self._wheels = folder, wheels
        self._hosts = []

    def __enter__(self):
        try:
            for number, name in enumerate(("laptop", "head", "worker"), 1):
                home = self._folder / "shared" if self._wheels and name != "laptop" else None
                self._hosts.append(Host(self._folder / name, f"10.77.0.{number}", home, self._wheels))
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
        if self._wheels:  # as on Debian, the head's own name is a loopback address to itself
            config["provider"]["head_ip"] = "head"
            for host in self._hosts:
                with host.names.open("a") as names:
                    print("127.0.1.1" if host is self.head else self.head.address, "head", file=names)
        config["auth"]["ssh_user"] = "user"
        (home / CLUSTER).write_text(yaml.safe_dump(config))
        (home / ".ssh").mkdir()
        self.laptop.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", ".ssh/airloom_cluster")

    def _lend_libraries(self, machine):
        """Save the time of an install: the environment sees the tests' libraries, and Airloom comes from the wheel."""
        environment = machine.home / ".airloom/venv"
        venv.create(environment, symlinks=True)
        libraries = next(environment.glob("lib/python*/site-packages"))
        (libraries / "tests.pth").write_text(sysconfig.get_path("purelib"))
        script = Path(sys.executable).with_name("ray").read_text().partition("\n")[2]
        (environment / "bin/ray").write_text(f"#!{HOME}/.airloom/venv/bin/python\n{script}")
        (environment / "bin/ray").chmod(0o755)

    def _prepare_machine(self, machine):
        if not self._wheels:
            self._lend_libraries(machine)
        (machine.home / ".ssh").mkdir(exist_ok=True)
        (machine.home / ".profile").write_text(f"PATH={Path(sys.base_prefix, 'bin')}:$PATH")  # for python3
        (machine.home / ".ssh/sshd_config").write_text(_SSHD)
        machine.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "/tmp/host_key")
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
