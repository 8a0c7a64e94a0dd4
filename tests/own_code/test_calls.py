"""What surrounds calls into users' code: seeds, threads, slow calls, and attributes that travel."""

import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import airloom
from airloom.progress import show_progress
from airloom_core import own_code, user_calls
from airloom_core.learning import attributes
from airloom_core.learning.catalogue import build_algorithm
from airloom_core.user_calls import calling
from tests import needs
from tests.running import PLUGINS, run, wait_until, weights


def draw(key="key", seed=0, **where):
    with calling(key, draw, seed, **where):
        first = random.random()
        time.sleep(0.001)
        return first, np.random.rand()  # noqa: NPY002


def test_draws_follow_seed_key_round_and_device_and_leave_the_callers_generators_alone():
    before = random.getstate()
    drawn = [draw(), draw("other"), draw(seed=1), draw(round=1), draw(device=1), draw(block=1)]
    assert len(set(np.ravel(drawn))) == 12
    assert draw() == drawn[0]
    assert random.getstate() == before


def test_threads_draw_as_if_alone():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: draw(device=n), range(20))) == [draw(device=n) for n in range(20)]


def test_a_paused_call_lets_another_thread_in_and_goes_on_with_its_own_draws():
    with calling("key", draw, 0), ThreadPoolExecutor(1) as pool:
        with user_calls.paused():
            pool.submit(draw, "other").result(30)
        drawn = random.random()
    assert drawn == draw()[0]


def test_a_slow_call_is_named_with_its_node_and_device(monkeypatch, capsys):
    monkeypatch.setattr(user_calls, "SLOW_S", 1.0)
    named = threading.Event()
    with show_progress(True) as watch:

        def emit(kind, **fields):
            watch({"kind": kind, "node": "host-1", **fields})
            named.set()

        with user_calls.naming_slow_calls(emit), calling("model.kind", draw, 0, device=7):
            wait_until(named.is_set)
    assert "your model.kind has been running for 1 s on host-1, for device 7" in capsys.readouterr().err


def test_global_draws_in_a_model_and_a_compressor_give_one_result_on_any_hosts(tmp_path):
    changes = {"model.kind": "user_calls_own:Noisy", "compression.method": "user_calls_own:Dithered"}
    one, two = (run(tmp_path, changes, hosts=hosts) for hosts in (1, 2))
    assert (one.model_sha256, one.loss) == (two.model_sha256, two.loss)


def test_attributes_set_in_step_reach_train(tmp_path):
    result = run(tmp_path, {"training.algorithm": "user_calls_own:Switch"}, hosts=2)
    assert np.allclose(weights(result.folder), 1 + 110 + 101)


def test_only_changed_attributes_that_train_reads_are_sent():
    scenario = airloom.load_scenario({"code_dir": PLUGINS, "training.algorithm": "user_calls_own:Switch"})
    with own_code.importing(scenario):
        algorithm = build_algorithm(scenario)
    assert attributes.for_devices(algorithm) == {}
    algorithm.step(airloom.GlobalRound(np.zeros(1), np.zeros(1), 1, 1.0))
    assert list(attributes.for_devices(algorithm)) == ["attribute:amount", "attribute:late"]


def test_a_library_installed_on_pythons_path_is_not_the_users_code(tmp_path, monkeypatch):
    files = {
        "study/mine.py": "import shelf, helper\ndef pick(candidates): return [0]\n",
        "path/helper.py": "",
        "path/shelf/__init__.py": "",
        "path/shelf-1.0.dist-info/RECORD": "shelf/__init__.py,,\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path / "path")
    scenario = airloom.load_scenario({"code_dir": tmp_path / "study", "scheduling.policy": "mine:pick"})
    assert list(scenario.code_sha256) == ["helper", "mine"]


def run_beside_a_network(program, folder):
    needs.module("torch")
    (folder / "mine.py").write_text("from torch import nn\ndef net(): return nn.Linear(64, 10)\n")
    return subprocess.run(
        [sys.executable, "-c", program], cwd=folder, capture_output=True, text=True, check=False
    )


FORKING = """
import multiprocessing, numpy, airloom
from airloom_core.user_calls import calling

def play(_):
    keys = {"training.rounds": 1, "model.kind": "mine:net"}
    result = airloom.run(keys, out="out", hosts=1, report=False, progress=False)
    return len(result.predict(numpy.ones((4000, 64))))

def draw():
    with calling("key", draw, 0):
        import torch
        return torch.rand(1).item()

assert draw() == draw(), "the call that imports PyTorch is seeded too"
import torch
torch.set_num_threads(2)
torch.ones(500, 500) @ torch.ones(500, 500) + 1
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map_async(play, [0]).get(100), torch.get_num_threads())
"""


def test_a_forked_worker_runs_and_predicts_after_pytorch_was_used(tmp_path):
    done = run_beside_a_network(FORKING, tmp_path)
    assert done.stdout == "[4000] 2\n", done.stderr


LAUNCHING = """
import sys, airloom

keys = {"training.rounds": 1, "devices.count": 2, "model.kind": "mine:net"}
result = airloom.run(keys, out="out", hosts=1, report=False, progress=False)
try:
    airloom.run(keys | {"model.input_shape": [3]}, out="refused")
except airloom.BadInput as error:
    print(str(error).partition(":")[0], result.scenario.model.input_shape, "torch" in sys.modules)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs the fork server to fork")
def test_a_module_is_tried_without_loading_pytorch_into_the_launcher(tmp_path):
    done = run_beside_a_network(LAUNCHING, tmp_path)
    assert done.stdout == "model.input_shape [64] False\n", done.stderr
