"""Test machines: each has its own network with no route out, and its own processes, home and /tmp."""

import json
import os
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests import needs
from tests.running import wait_until

HOME, WHEELS = "/run/home", "/run/wheels"
BLAS = {name: value for name, value in os.environ.items() if name.startswith("OPENBLAS_")}
"""These can choose the kernels, and so the bits, which tests compare with runs outside."""
_NAMESPACES = ["unshare", "--net", "--pid", "--mount", "--uts", "--fork", "--kill-child", "--mount-proc"]


def require_namespaces():
    for name in ("unshare", "nsenter", "ip"):
        needs.program(name)
    made = subprocess.run([*_NAMESPACES, "true"], capture_output=True, check=False).returncode == 0
    needs.require(made, "the right to make network namespaces (root), as Ray must not reach outside")


class Host:
    """`home` is the machine's home folder as the tests see it."""

    def __init__(self, folder, address, home=None, wheels=None):
        self.address, self.home = address, home or folder / "home"
        (folder / "tmp").mkdir(parents=True)
        self.home.mkdir(exist_ok=True)
        (folder / "passwd").write_text(
            f"user:*:0:0::{HOME}:/bin/bash\nsshd:*:100:65534::/run/sshd:/bin/false\n"
        )
        self.names = folder / "hosts"
        self.names.write_text(f"127.0.0.1 localhost\n{address} machine\n")
        here = shlex.quote(str(folder))
        wheels = shlex.quote(str(wheels or folder / "tmp"))
        # The code and the interpreter stay in sight even if they lie under /tmp.
        kept = {Path(path).resolve() for path in (needs.ROOT, sys.prefix, sys.base_prefix)}
        keep = [shlex.quote(str(path)) for path in sorted(kept) if path.is_relative_to("/tmp")]
        script = f"""
            hostname machine; ip link set lo up
            mount -t tmpfs none /dev/shm; mount -t tmpfs -o mode=755 none /run; mkdir /run/home /run/sshd /run/tmp
            mount --bind {shlex.quote(str(self.home))} /run/home; mount --bind {here}/tmp /run/tmp
            mount --bind {here}/passwd /etc/passwd; mount --bind {here}/hosts /etc/hosts
            for path in {" ".join(keep)}; do mkdir -p "/run$path"; mount --bind "$path" "/run$path"; done
            mkdir {WHEELS}; mount --bind {wheels} {WHEELS}
            mount --rbind /run/tmp /tmp
            echo ready; read -r _
        """
        self._init = subprocess.Popen(
            [*_NAMESPACES, "bash", "-ec", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        assert self._init.stdout.readline() == "ready\n"
        self.pid = psutil.Process(self._init.pid).children()[0].pid
        self._network = Path(f"/proc/{self.pid}/ns/net").readlink()
        self._started = []

    def start(self, *command, env=None, **options):
        path = f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin"
        base = {"PATH": path, "HOME": HOME, "USER": "user", "PYTHONPATH": str(needs.ROOT), "LANG": "C.UTF-8"}
        enter = [
            "nsenter",
            f"--target={self.pid}",
            "--net",
            "--pid",
            "--mount",
            "--uts",
            "env",
            f"--chdir={HOME}",
        ]
        process = subprocess.Popen(
            [*enter, *map(str, command)], env=base | BLAS | (env or {}), text=True, **options
        )
        self._started.append(process)
        return process

    def run(self, *command, env=None, status=0):
        """The command's output and errors."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = self.start(*command, env=env, **pipes)
        output = process.communicate(timeout=600)[0]
        assert process.returncode == status, output
        return output

    def ip(self, *lines):
        command = ["nsenter", f"--target={self.pid}", "--net", "ip", "-batch", "-"]
        subprocess.run(command, input="\n".join(lines), text=True, check=True)

    def connect(self, *others):
        """Be the switch of a network of this machine and the others."""
        self.ip("link add lan type bridge", f"address add {self.address}/24 dev lan", "link set lan up")
        for number, other in enumerate(others):
            port = f"port{number}"
            self.ip(
                f"link add {port} type veth peer name lan netns {other.pid}", f"link set {port} master lan up"
            )
            other.ip(f"address add {other.address}/24 dev lan", "link set lan up")

    def processes(self, title=""):
        """Those alive whose command line starts with `title`."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                inside = Path(f"/proc/{process.pid}/ns/net").readlink() == self._network
                ours = inside and process.pid not in (self.pid, self._init.pid)
                if ours and " ".join(process.cmdline()).startswith(title):
                    found.append(process)
        return found

    def actors(self):
        return self.processes("ray::Actor")

    def listening(self):
        """Each open TCP port, as its address, its number and the process's name."""
        rows = [line.split() for line in self.run("ss", "-Hltnp").splitlines()]
        return [(*row[3].rsplit(":", 1), row[-1].partition('"')[2].partition('"')[0]) for row in rows]

    def summary(self, folder):
        return json.loads((self.home / folder / "summary.json").read_text())

    def wait_until_held(self, launcher):
        """Until a host on this machine is inside `ray_mishaps:Held`."""
        wait_until(lambda: (self.home / "held").exists() or launcher.poll() is not None, 240)
        assert launcher.poll() is None

    def close(self):
        """Ending a PID namespace's first process ends all the others."""
        with suppress(ProcessLookupError):
            os.kill(self.pid, 9)
        for process in (*self._started, self._init):
            process.communicate()


class Notebook:
    """A Python process on a host that runs the code it is sent, and keeps its variables."""

    _LOOP = """if True:
        import json, os, sys, traceback
        answers = os.fdopen(os.dup(1), "w", buffering=1)
        os.dup2(2, 1)
        import airloom
        for line in sys.stdin:
            answer = None
            try:
                exec(json.loads(line))
                print(json.dumps({"answer": answer}), file=answers)
            except BaseException:
                print(json.dumps({"error": traceback.format_exc()}), file=answers)
    """

    def __init__(self, host, env=None):
        self.log = host.home / "notebook.log"
        with self.log.open("w") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.process = host.start(sys.executable, "-c", self._LOOP, env=env, **pipes)

    def send(self, code):
        print(
            json.dumps(f"if True:\n {code}" if "\n" not in code else f"if True:{code}"),
            file=self.process.stdin,
            flush=True,
        )

    def reply(self):
        """`answer`, the variable that the code set, or `error`."""
        return json.loads(self.process.stdout.readline())

    def __call__(self, code):
        self.send(code)
        reply = self.reply()
        assert "error" not in reply, reply["error"]
        return reply["answer"]
