import json

import pytest

import airloom
from tests import needs
from tests.golden.cases import CASES, GOLDEN, digest


@pytest.mark.parametrize("name", CASES)
def test_a_run_gives_its_golden_tables_and_weights(tmp_path, name):
    if (data := airloom.load_scenario(*CASES[name]).data.name) in ("mnist", "femnist"):
        needs.data(data)
    found, golden = digest(name, tmp_path / "run"), json.loads(GOLDEN.read_text())[name]
    if name == "aircomp by UAV":  # 0.1.0 left the second hop out of all of a sum's rows but the last
        del found["transmissions.snr_db"], golden["transmissions.snr_db"]
    # Another kind of CPU rounds float32 sums in its own way.
    assert found == {column: pytest.approx(values, rel=1e-4) for column, values in golden.items()}
