"""Users' state outside plain attributes: the run comes to the same result after a fault, or fails and says why."""

import pytest

from airloom_core.errors import RunFailed
from benchmarks.kills import differences, records
from tests.faults.helpers import play, play_and_strike, resume

POLICIES = """
import itertools, os
import numpy as np

turns, table = itertools.count(), np.arange(10)

class Window:
    def __init__(self):
        self.turn = range(2)
    def __call__(self, candidates):
        picked, self.turn = self.turn, range(self.turn.stop, self.turn.stop + 2)
        return np.array(picked) % 10

class Phases:
    def __init__(self):
        self.pick = self.first
    def first(self, candidates):
        self.pick = self.later
        return [0]
    def later(self, candidates):
        return [candidates.round % 10]
    def __call__(self, candidates):
        return self.pick(candidates)

class Counted:
    calls = 0
    def __call__(self, candidates):
        Counted.calls += 1
        return [Counted.calls % 10]

def by_global(candidates):
    return [next(turns) % 10]

def _counting():
    calls = 0
    def policy(candidates):
        nonlocal calls
        calls += 1
        return [calls % 10]
    return policy

by_closure = _counting()

class Steady:
    def __init__(self):
        self.rng, self.rule, self.pick = np.random.default_rng(0), np.sort, self.draw
    def draw(self):
        return self.rng.choice(table, 2)
    def __call__(self, candidates):
        return self.rule(self.pick())

def by_file(candidates):
    return [int(open(os.path.join(os.path.dirname(__file__), "pick")).read()) if candidates.round > 2 else 0]
"""


@pytest.fixture
def using(tmp_path):
    (tmp_path / "own.py").write_text(POLICIES)
    return lambda name: {"code_dir": str(tmp_path), "scheduling.policy": f"own:{name}", "training.rounds": 5}


@pytest.mark.parametrize(
    ("policy", "unkept"),
    [
        ("Window", None),
        ("Steady", None),
        ("Phases", "scheduling.policy.pick"),
        ("Counted", "own.Counted"),
        ("by_closure", "own.by_closure"),
    ],
)
def test_a_resumed_policy_goes_on_as_it_would_have(tmp_path, using, capfd, policy, unkept):
    folder = play(tmp_path / "run", using(policy), hosts=1).folder
    unbroken = records(folder)
    (folder / "summary.json").unlink()
    resume(folder, hosts=1, progress=True)
    assert records(folder) == unbroken
    log = capfd.readouterr().err
    assert f"no checkpoint can hold {unkept}" in log if unkept else "no checkpoint" not in log


def test_a_global_survives_a_lost_host(tmp_path, using):
    changes = using("by_global") | {"training.rounds": 30}
    unbroken = play(tmp_path / "unbroken", changes)
    folder, error = play_and_strike(tmp_path, changes, "host-0", unbroken)
    assert error is None and differences(folder, unbroken.folder) == []


def test_a_replay_that_differs_fails_every_time_and_keeps_the_records(tmp_path, using):
    (tmp_path / "pick").write_text("1")
    folder = play(tmp_path / "run", using("by_file"), hosts=1).folder
    files = {path: path.read_bytes() for path in [*folder.glob("*.csv"), folder / "model.npz"]}
    (folder / "summary.json").unlink()
    (tmp_path / "pick").write_text("2")
    for _ in range(2):
        with pytest.raises(RunFailed, match=r"replay .* differs .* round 3, device was 1 and is now 2"):
            resume(folder, hosts=1)
        assert {path: path.read_bytes() for path in files} == files
    (tmp_path / "pick").write_text("1")
    assert resume(folder, hosts=1).status == "completed"
