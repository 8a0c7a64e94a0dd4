"""Users' code from the cells of a real Jupyter kernel."""

import ast
import json
import re
import sys

import pytest

from tests import needs
from tests.running import PLUGINS, cli

START = """
import asyncio, airloom, numpy as np
assert asyncio.get_running_loop().is_running()
def run(changes):
    return airloom.run({"training.rounds": 2}, changes, hosts=1, report=False, progress=False)
def picked(policy):
    return sorted(set(run({"scheduling.policy": policy}).table("transmissions").device.tolist()))
"""


class CellFailed(Exception):
    pass


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("notebook")


@pytest.fixture(scope="module")
def cell(folder):
    """Runs a cell, and gives the value of its last line."""
    needs.module("ipykernel")
    from jupyter_client import KernelManager

    with pytest.MonkeyPatch.context() as patch:
        for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
            patch.setenv(name, str(folder / ".jupyter"))
        kernel = KernelManager()
        kernel.kernel_spec.argv[0] = sys.executable
        kernel.start_kernel(cwd=folder)
    client = kernel.blocking_client()

    def cell(code):
        shown = []
        reply = client.execute_interactive(code, timeout=300, output_hook=shown.append)["content"]
        if reply["status"] != "ok":
            raise CellFailed(f"{reply['ename']}: {reply['evalue']}")
        values = [item["content"]["data"] for item in shown if item["msg_type"] == "execute_result"]
        return ast.literal_eval(values[0]["text/plain"]) if values else None

    try:
        client.start_channels()
        client.wait_for_ready(120)
        cell(START)
        yield cell
    finally:
        client.stop_channels()
        kernel.shutdown_kernel()


def test_every_kind_of_code_runs_from_cells_as_from_a_file(cell, folder):
    for statement in ast.parse((PLUGINS / "baselines_own.py").read_text()).body[1:]:
        cell(ast.unparse(statement))
    together = {
        "model.kind": "ClassMeans",
        "allocation.policy": "all_to",
        "scheduling.policy": "with_defaults",
        "aggregation.rule": "heads",
        "compression.method": "Signs",
        "training.algorithm": "Tally",
        "geometry.bs_path_loss": "flat_loss",
    }
    for names, more in ((together, {}), ({"twin.control": "steady"}, {"twin.deadline_s": 100})):
        named = {key: f"baselines_own:{name}" for key, name in names.items()} | {"code_dir": str(PLUGINS)}
        outcomes = [
            cell(f"result = run({changes} | {more}); result.model_sha256, result.energy_j")
            for changes in (named, f"{{key: globals()[name] for key, name in {names}.items()}}")
        ]
        assert outcomes[0] == outcomes[1]

    again = cli("run", cell("str(result.folder)"), "--out", folder / "again", "--no-report")
    assert again.returncode == 0, again.stderr
    assert json.loads((folder / "again/summary.json").read_text())["model_sha256"] == outcomes[0][0]


def test_a_class_brings_what_it_uses_as_that_now_is(cell):
    cell("import xml.dom.minidom\nfrom dataclasses import dataclass\nfrom math import floor as down")
    cell("OFFSETS, LIMITS = np.array([1, 2]), {'top': float('inf')}\ndef shift(n): return n + OFFSETS")
    cell("""
@dataclass
class Base:
    first: float = 0.5
    @property
    def start(self): return down(min(self.first, LIMITS['top'], len(xml.dom.minidom.__name__)))
    def __call__(self, candidates): return shift(self.start)
""")
    cell("class Mine(Base): start = 1")
    assert cell("picked(Base), picked('__main__:Mine')") == ([1, 2], [2, 3])
    cell("class Mine(Base): start = 2")
    assert cell("OFFSETS[0] = 7; picked(Mine)") == [4, 9]


def test_a_file_that_is_written_again_runs_as_it_now_is(cell):
    cell("%%writefile edited.py\ndef pick(candidates): return [1]")
    assert cell("import edited; picked('edited:pick')") == [1]
    cell("%%writefile edited.py\ndef pick(candidates): return [2]\ndef new(candidates): return [3]")
    assert cell("picked(edited.pick), picked('edited:new')") == ([2], [3])


def test_a_sweep_takes_a_function_and_does_not_reuse_its_old_runs(cell):
    sweep = """airloom.sweep({"training.rounds": 1}, {"scheduling.policy": [some, "all"]}, 1, out="s", jobs=1,
        figure=False, progress=False).cells.blocks_used.tolist()"""
    assert cell(f"def some(candidates): return [1]\n{sweep}") == [1, 10]
    assert cell(f"def some(candidates): return [1, 2]\n{sweep}") == [2, 10]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def it(c): return 1 / 0", r"(?s)RunFailed: the AP failed.*return 1 / 0.*ZeroDivisionError"),
        ("it = lambda c: [1]", "give a class or a named function"),
        ("class A:\n def __call__(self, c): return [1]\nit = A()", "arguments go in scheduling.settings"),
        ("rng = np.random.default_rng()\ndef it(c): return rng.choice(5, 1)", "global rng.*%%writefile"),
        ("import random\npick = random.Random(7).randrange\ndef it(c): return [pick(5)]", "global pick"),
        ("N = 1\ndef it(c, n=N): return [n]\nN = 2", "run its cell again"),
        ("class it:\n n = 1\n def __call__(self, c): return [self.n]\nit.n = 2", "run its cell again"),
        ("exec('def it(c): return [1]')", "has not kept the source.*%%writefile"),
    ],
)
def test_what_cannot_run_says_why(cell, code, message):
    with pytest.raises(CellFailed) as raised:
        cell(f"{code}\npicked(it)")
    assert re.search(message, str(raised.value))
