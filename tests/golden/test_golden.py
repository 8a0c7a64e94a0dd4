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
    # Another kind of CPU rounds float32 sums in its own way.
    assert found == {column: pytest.approx(values, rel=1e-4) for column, values in golden.items()}
