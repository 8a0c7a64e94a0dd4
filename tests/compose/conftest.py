"""A Docker engine with Compose, and base images that need no registry.

With AIRLOOM_PYTHON_IMAGE, AIRLOOM_PROMETHEUS_IMAGE and AIRLOOM_GRAFANA_IMAGE set, those images are used instead.
"""

import os
import shutil
import ssl
import subprocess
import uuid
from pathlib import Path

import pytest

from tests import needs
from tests.compose.project import Project, docker


def works(*arguments):
    return (
        subprocess.run([needs.program("docker"), *arguments], capture_output=True, check=False).returncode
        == 0
    )


def import_image(root, name, *changes):
    with subprocess.Popen(["tar", "-C", root, "-c", "."], stdout=subprocess.PIPE) as tar:
        command = ["docker", "import", *(f"--change={change}" for change in changes), "-", name]
        subprocess.run(command, stdin=tar.stdout, check=True)


def make_stand_ins(root, python_image, prometheus_image, grafana_image):
    """Debian's Python with this machine's trust and index; the same with its Prometheus; a Grafana that only waits."""
    prometheus = needs.program("prometheus")
    packages = "--include=python3-venv,dash,coreutils,busybox,libstdc++6,base-files"
    subprocess.run([needs.program("mmdebstrap"), "--variant=extract", packages, "bookworm", root], check=True)
    shutil.copy(ssl.get_default_verify_paths().cafile, root / "etc/trusted.pem")
    pip = [f"ENV {name}={os.environ[name]}" for name in ["PIP_INDEX_URL"] if name in os.environ]
    import_image(root, python_image, "ENV PATH=/usr/bin:/bin PIP_CERT=/etc/trusted.pem", *pip)
    shutil.copy(prometheus, root / "bin")
    (root / "bin/wget").symlink_to("busybox")
    import_image(root, prometheus_image, 'ENTRYPOINT ["/bin/prometheus"]')
    recipe = f'FROM {python_image}\nSTOPSIGNAL SIGKILL\nENTRYPOINT ["sleep", "infinity"]'
    subprocess.run(
        ["docker", "build", "--quiet", f"--tag={grafana_image}", "-"], input=recipe, text=True, check=True
    )


@pytest.fixture(scope="session")
def compose(tmp_path_factory):
    """`docker compose` works, if need be through a `docker-compose` of version 2 or newer."""
    with pytest.MonkeyPatch.context() as patch:
        if not works("compose", "version"):
            plugins = tmp_path_factory.mktemp("docker") / "cli-plugins"
            plugins.mkdir()
            (plugins / "docker-compose").symlink_to(needs.program("docker-compose"))
            patch.setenv("DOCKER_CONFIG", str(plugins.parent))
        needs.require(works("compose", "version"), "Docker Compose 2 or newer")
        yield


@pytest.fixture(scope="session")
def images(compose, tmp_path_factory):
    """The variables that name the images, and the folders that the containers keep."""
    needs.require(works("info"), "a Docker engine")
    work, tag = tmp_path_factory.mktemp("images"), f"airloom-test-{uuid.uuid4().hex[:8]}"
    made = {"AIRLOOM_IMAGE": f"{tag}:node"}
    bases = {f"AIRLOOM_{name.upper()}_IMAGE": f"{tag}:{name}" for name in ("python", "prometheus", "grafana")}
    try:
        if not bases.keys() <= os.environ.keys():
            made |= bases
            make_stand_ins(work / "root", *bases.values())
            shutil.rmtree(work / "root")
        yield made | {"XDG_CACHE_HOME": str(work / "cache"), "AIRLOOM_DATA": str(work / "data")}
    finally:
        works("rmi", *made.values())


@pytest.fixture
def project(images, tmp_path):
    Path(tmp_path, "work").mkdir()
    made = Project(tmp_path / "work", images)
    yield made
    made.end_commands()
    docker("compose", f"--project-name={made.name}", "down", "--volumes", "--timeout=0")
