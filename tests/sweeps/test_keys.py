import pytest

import airloom
from tests.sweeps.helpers import played, sweep

READER = """
from pathlib import Path
import airloom

HERE = Path(__file__).parent

def at_the_ap(candidates):
    return candidates.devices[: int((HERE / "number.txt").read_text())]

class OnDevices(airloom.FedAvg):
    def train(self, local):
        with open(HERE / "log.txt", "a") as log:
            log.write("a file that is only written is no input")
        return super().train(local) / int((HERE / "number.txt").read_text())
"""


@pytest.mark.parametrize(
    "plugin", [{"scheduling.policy": "reader:at_the_ap"}, {"training.algorithm": "reader:OnDevices"}]
)
def test_a_cell_is_run_again_only_after_a_file_that_the_users_code_read_has_changed(tmp_path, plugin):
    (tmp_path / "reader.py").write_text(READER)
    (tmp_path / "number.txt").write_text("1")
    changes, out = {"code_dir": tmp_path} | plugin, tmp_path / "out"
    first, before = sweep(out, changes=changes).cells, played(out)
    (tmp_path / "number.txt").write_text("1")
    sweep(out, changes=changes)
    assert played(out) == before
    (tmp_path / "number.txt").write_text("2")
    assert sweep(out, changes=changes).cells.model_sha256[0] != first.model_sha256[0]


def test_a_key_must_have_an_effect_on_one_run_of_a_sweep(tmp_path):
    with pytest.raises(airloom.BadInput, match=r"training.momentum: it has no effect on any run.*fedavgm"):
        sweep(tmp_path, {"training.momentum": [0.1, 0.5]})
    result = sweep(
        tmp_path, {"training.algorithm": ["fedavg", "fedavgm"]}, changes={"training.momentum": 0.5}
    )
    assert result.cells.model_sha256.nunique() == 2


def test_a_series_without_the_method_stays_the_baseline(tmp_path):
    series = {"plain": {}, "proximal": {"set": {"training.algorithm": "fedprox"}}}
    result = sweep(tmp_path, changes={"training": {"mu": 1.0}}, series=series)
    scenarios = [airloom.Result(tmp_path / "cells" / run).scenario for run in result.cells.run]
    assert [scenario.training.algorithm for scenario in scenarios] == ["fedavg", "fedprox"]
    assert [scenario.training.rounds for scenario in scenarios] == [2, 2]
