"""What deploy/up.py and compose.yaml decide before any container starts."""

import json
import os
import runpy
import subprocess
import sys
from argparse import Namespace
from pathlib import Path
from typing import get_args

import pytest
from pydantic import BaseModel

from airloom_core.scenario.schema import Scenario
from tests.compose.project import UP

SCRIPT = runpy.run_path(str(UP.with_name("mounts.py")))


def holds_path(annotation):
    return annotation is Path or any(map(holds_path, get_args(annotation)))


def keys(section, prefix=""):
    """Each dotted key, and whether it holds a path."""
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from keys(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name, holds_path(field.annotation)


def test_every_path_of_the_schema_is_mounted():
    assert [
        key for key, is_path in keys(Scenario) if bool(SCRIPT["PATH_KEY"].fullmatch(key)) != is_path
    ] == []


def test_links_are_followed_and_nothing_else_is_mounted(tmp_path, monkeypatch):
    work, store = tmp_path / "work", tmp_path / "store"
    for folder in (work, store):
        folder.mkdir()
    for name in ("data.csv", "trace.csv", "private.csv"):
        (store / name).touch()
    (work / "link.csv").symlink_to(store / "data.csv")
    (work / "s.toml").write_text(f'description = "{store}"\ndata.path = "link.csv"', encoding="utf-8-sig")
    monkeypatch.chdir(work)
    given = Namespace(scenario="s.toml", set=['channel.trace="../store/trace.csv"'], mount=[])
    assert SCRIPT["files_to_read"](given) == [
        store / "data.csv",
        store / "trace.csv",
        work / "link.csv",
        work / "s.toml",
    ]

    given.set = ["scheduling.policy=mine:pick"]
    assert SCRIPT["files_to_read"](given) == [store / "data.csv", work]
    monkeypatch.setenv("HOME", str(work))
    assert work not in SCRIPT["files_to_read"](given)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--out=."], "never overwritten"),
        (["--resume=."], "not a run folder"),
        (["--resume=.", "demo"], "give no SCENARIO"),
        (["--hosts=0"], "from 1 to"),
        (["--user=me"], "two numbers"),
        (["--mount=missing"], "there is no missing"),
        (["--mount=/usr"], "would hide"),
    ],
)
def test_bad_arguments_are_refused_before_docker_is_called(tmp_path, arguments, cause):
    (tmp_path / "notes.txt").touch()
    command = [sys.executable, "-S", UP, *arguments]
    done = subprocess.run(
        command, cwd=tmp_path, env={"PATH": ""}, capture_output=True, text=True, check=False
    )
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_with_nothing_set_images_are_public_ports_are_local_and_grafana_has_no_account(compose):
    variables = {name: value for name, value in os.environ.items() if not name.startswith("AIRLOOM_")}
    command = ["docker", "compose", f"--env-file={os.devnull}", "config", "--format=json"]
    services = json.loads(subprocess.check_output(command, env=variables, cwd=UP.parents[1]))["services"]

    ports = [
        (port["host_ip"], port["target"]) for each in services.values() for port in each.get("ports", [])
    ]
    assert sorted(ports) == [("127.0.0.1", 3000), ("127.0.0.1", 9090)]
    assert services["prometheus"]["image"].startswith("prom/prometheus:")
    grafana = services["grafana"]
    assert grafana["image"].startswith("grafana/grafana:")
    assert grafana["environment"]["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"
    assert grafana["networks"].keys() & services["prometheus"]["networks"].keys()
    mounted = {volume["target"]: Path(volume["source"]) for volume in grafana["volumes"]}
    home = Path(grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert (mounted[str(home.parent)] / home.name).is_file()
    assert (
        f"path: {home.parent}\n"
        in (mounted["/etc/grafana/provisioning"] / "dashboards/airloom.yml").read_text()
    )
