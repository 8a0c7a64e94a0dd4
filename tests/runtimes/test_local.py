"""The launcher and the fork server, as a program that holds many runs at once uses them."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from airloom.launcher import Launch
from airloom.loading import load_scenario
from airloom.running import prepare
from airloom.runtimes.local import LocalRuntime
from airloom.runtimes.runtime import NodeSpec
from tests.running import run, wait_until

# The parent has a slow run going while its forked workers make theirs. One worker outlives the parent.
_FORKING = """
import multiprocessing, os, threading, time
import airloom

def run(out, **options):
    changes = {"training.rounds": 3}
    return airloom.run({}, changes, out=out, hosts=1, report=False, progress=False, **options).model_sha256

threading.Thread(target=run, args=["slow"], kwargs={"realtime": 1e-6}, daemon=True).start()
while not os.path.exists("slow/rounds.csv"):
    time.sleep(0.01)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(*pool.map(run, ["first", "second"]), run("third"), flush=True)
if os.fork() == 0:
    os.read(0, 1)
os._exit(0)
"""


def slow_launch(folder, events):
    scenario, runtime = load_scenario({}, {}), LocalRuntime()
    prepare(scenario, folder, "")
    ap = NodeSpec("ap", "ap", runtime.credentials, folder=str(folder), realtime=1e-6)
    return Launch(runtime, scenario, ap, events.append)


def status(folder):
    with suppress(FileNotFoundError):
        return json.loads((folder / "summary.json").read_text())["status"]


def test_stop_ends_one_of_two_runs_as_ctrl_c_does(tmp_path):
    events = {"first": [], "second": []}
    launches = {name: slow_launch(tmp_path / name, seen) for name, seen in events.items()}
    with ThreadPoolExecutor(2) as threads:
        running = {name: threads.submit(launch.run) for name, launch in launches.items()}
        try:
            wait_until(lambda: all(any(it["kind"] == "joined" for it in seen) for seen in events.values()))
            launches["first"].stop()
            assert isinstance(running["first"].exception(60), KeyboardInterrupt)
            assert status(tmp_path / "first") == "interrupted"
            wait_until(lambda: not any(psutil.pid_exists(it["pid"]) for it in events["first"] if "pid" in it))
            assert not running["second"].done()
        finally:
            for launch in launches.values():
                launch.stop()


def test_a_launch_that_is_stopped_before_it_runs_starts_nothing(tmp_path):
    events = []
    launch = slow_launch(tmp_path / "run", events)
    launch.stop()
    with pytest.raises(KeyboardInterrupt):
        launch.run()
    assert events == []


def test_forked_workers_make_their_own_runs_and_do_not_keep_the_parents_alive(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", _FORKING], cwd=tmp_path, **pipes) as parent:
        assert parent.stdout.readline().split() == [run(tmp_path).model_sha256] * 3
        wait_until(lambda: status(tmp_path / "slow") == "interrupted")


def test_nodes_that_start_without_forking_give_the_same_model(tmp_path, monkeypatch):
    forked = run(tmp_path, hosts=1).model_sha256
    monkeypatch.setenv("AIRLOOM_NO_FORK", "1")
    events = []
    launch = slow_launch(tmp_path / "slow", events)
    with ThreadPoolExecutor(1) as threads:
        threads.submit(launch.run)
        try:
            wait_until(lambda: events)
            ap = psutil.Process(events[0]["pid"])
            assert ap.cmdline() != ap.parent().cmdline()
            assert ap.environ()["VECLIB_MAXIMUM_THREADS"] == "1"
        finally:
            launch.stop()
    assert run(tmp_path, hosts=1).model_sha256 == forked
