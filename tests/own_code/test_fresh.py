"""A run uses the code as it is when the run is asked for, and keeps a copy."""

import hashlib
import importlib
import os
import py_compile
import sys

import numpy as np
import pytest

import airloom
from airloom_core import own_code
from tests.baselines.plain import heard
from tests.running import PLUGINS, run

PICK = "def pick(candidates):\n    from parts.choice import DEVICE\n    return [DEVICE]\n"


def write(folder, device):
    """Every version has the same size and time, which is all that Python's bytecode cache looks at."""
    (folder / "parts").mkdir(parents=True, exist_ok=True)
    (folder / "picking.py").write_text(PICK)
    (folder / "parts/choice.py").write_text(f"DEVICE = {device}\n")
    os.utime(folder / "parts/choice.py", (1e9, 1e9))
    return {"code_dir": folder, "scheduling.policy": "picking:pick", "training.rounds": 1}


def test_an_edit_counts_despite_pythons_caches_and_each_run_keeps_its_code(tmp_path, monkeypatch):
    changes = write(tmp_path / "a", 1)
    py_compile.compile(tmp_path / "a/parts/choice.py")
    monkeypatch.syspath_prepend(tmp_path / "a")
    mine = importlib.import_module("picking")
    first = run(tmp_path, changes)
    namesake = run(tmp_path, write(tmp_path / "b", 2))
    write(tmp_path / "a", 3)
    edited = run(tmp_path, scenario=first.scenario, changes={"code_dir": tmp_path / "a"})

    assert sys.modules.pop("picking") is mine
    for device, result in enumerate([first, namesake, edited], 1):
        assert heard(result) == [[device]]
        text = (result.folder / "code/parts/choice.py").read_bytes()
        assert text == b"DEVICE = %d\n" % device
        assert result.scenario.code_sha256 == {
            "parts.choice": hashlib.sha256(text).hexdigest(),
            "picking": hashlib.sha256(PICK.encode()).hexdigest(),
        }


def test_code_that_changed_after_loading_is_refused(tmp_path):
    scenario = airloom.load_scenario({}, write(tmp_path, 1))
    write(tmp_path, 2)
    with pytest.raises(airloom.BadInput, match=r"choice\.py has changed"), own_code.importing(scenario):
        pass


def test_a_package_is_followed_through_its_relative_imports(tmp_path):
    files = {
        "lab/__init__.py": "from .rules import pick\n",
        "lab/rules.py": "import json, numpy\nfrom . import more\ndef pick(candidates): return more.CHOICE\n",
        "lab/more.py": "CHOICE = [6]\n",
        "lab/unused.py": "",
    }
    (tmp_path / "lab").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    result = run(tmp_path, {"code_dir": tmp_path, "scheduling.policy": "lab:pick"})
    assert heard(result)[0] == [6]
    assert list(result.scenario.code_sha256) == ["lab", "lab.more", "lab.rules"]


def test_an_old_runs_model_predicts_with_the_code_it_was_trained_with(tmp_path):
    source = (PLUGINS / "baselines_own.py").read_text()
    (tmp_path / "mine.py").write_text(source)
    result = run(tmp_path, {"code_dir": tmp_path, "model.kind": "mine:ClassMeans"})
    (tmp_path / "mine.py").write_text(source.replace("argmin", "argmax"))
    model = airloom.Result(result.folder).model
    centres = model.weights.reshape(10, 64)
    assert model.predict(centres * 16).tolist() == np.arange(10).tolist()
