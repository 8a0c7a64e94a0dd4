"""The manual is true: its commands run, its links lead somewhere, and its reference is the schema's."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import airloom
from airloom_core.scenario.keys import KEYS
from tests import needs
from tests.needs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def steps(page):
    """A page's files, shell blocks and Python blocks. `.ci/run` itself runs the blocks that call make."""
    for language, title, text in BLOCK.findall(page.read_text("utf-8")):
        if title or (language in ("sh", "python") and not re.search(r"^make ", text, re.MULTILINE)):
            yield language, title, text


@pytest.mark.parametrize("page", [page for page in PAGES if any(steps(page))], ids=lambda page: page.stem)
def test_a_pages_commands_run_in_order(tmp_path, page):
    """They run as one Python program, so that a Python block can use the names of the one before."""
    if any("mnist" in text for _, _, text in steps(page)):
        needs.data("mnist")
    if any("torch" in text for _, _, text in steps(page)):
        needs.module("torch")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    program = ["import pathlib as _pathlib, subprocess as _subprocess"]
    for language, title, text in steps(page):
        if title:
            program.append(f"_pathlib.Path({title!r}).write_text({text!r}, 'utf-8')")
        elif language == "sh":
            program.append(f"_subprocess.run(['bash', '-ec', {text!r}], check=True)")
        else:
            program.append(text)
    (tmp_path / "page.py").write_text("\n".join(program), "utf-8")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        [sys.executable, "page.py"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-3000:]


def test_links_lead_to_files_and_the_readme_lists_every_page():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text("utf-8")] == []


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs/api.rst").read_text("utf-8")
    listed = re.findall(r"^\.\. (?:auto)?(?:class|function|exception):: (\w+)", page, re.MULTILINE)
    assert set(listed) == {name for name in airloom.__all__ if not name.startswith("_")}


def test_the_table_of_methods_names_test_files_that_exist():
    named = re.findall(r"`(\w+/test_\w+\.py)`", (ROOT / "docs/methods.md").read_text("utf-8"))
    assert named and [path for path in named if not (ROOT / "tests" / path).exists()] == []


def test_the_system_model_numbers_its_equations_in_order_and_names_real_keys():
    page = (ROOT / "docs/system-model.md").read_text("utf-8")
    numbers = re.findall(r"\\qquad \((\d+)\)\n```", page)
    assert numbers == [str(number + 1) for number in range(page.count("```math"))]
    assert set(re.findall(r"`([a-z]+\.[a-z_0-9]+)[` ]", page)) <= set(KEYS)


def test_the_scenario_reference_is_the_schemas():
    generated = subprocess.check_output([sys.executable, ROOT / "tools/scenario_reference.py"])
    assert (ROOT / "docs/scenario.md").read_bytes() == generated, "run make generate"
