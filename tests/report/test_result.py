"""Results in Python."""

import json
import pickle

import numpy as np
import pandas
import pytest

import airloom
from airloom.charts.chart import Chart
from airloom.charts.theme import THEME
from airloom_core.datasets.loading import load
from tests.needs import ROOT
from tests.running import column, run


@pytest.fixture(scope="module")
def links(tmp_path_factory):
    """A table whose throughput is linear in its other columns, and whose grade follows from the distance."""
    rng = np.random.default_rng(0)
    table = pandas.DataFrame(
        {"distance": rng.uniform(100, 900, 300), "band": rng.choice(["low", "high"], 300)}
    )
    table["throughput"] = 5000 - 4 * table.distance + 700 * (table.band == "high")
    table["grade"] = np.where(table.distance < 500, "=Good", "Poor <i>")
    return table, tmp_path_factory.mktemp("links")


def train(links, label):
    table, folder = links
    table[["distance", "band", label]].to_csv(folder / f"{label}.csv", index=False)
    changes = {"data.path": folder / f"{label}.csv", "data.label": label, "channel.uplink": "ideal"}
    return run(folder, changes | {"training.rounds": 20, "training.learning_rate": 0.2}, hosts=1)


def test_tables_hold_the_recorded_numbers_exactly(twin):
    for table, name in ("rounds", "energy_j"), ("transmissions", "snr_db"), ("vehicles", "radio_j"):
        np.testing.assert_array_equal(twin.table(table)[name], column(twin.folder, table, name))
    with pytest.raises(airloom.BadInput, match="it has devices, rounds, transmissions, uavs, vehicles"):
        twin.table("../rounds")


@pytest.mark.parametrize("kind", ["twin", "centralized"])
def test_predictions_have_the_runs_accuracy(kind, request):
    result = request.getfixturevalue(kind)
    test = load(result.scenario).test
    assert (result.predict(test.features()) == test.labels).mean() == pytest.approx(result.accuracy)
    assert result.predict(test.features()[0].reshape(8, 8)).shape == (1,)
    assert result.predict(test.features()[:0]).shape == (0,)


def test_own_columns_in_and_own_labels_out(links):
    result = train(links, "grade")
    rows = pandas.DataFrame({"note": ["a", "b"], "band": ["LOW", "high"], "distance": [120, 880]})
    assert result.predict(rows).tolist() == ["=Good", "Poor <i>"]
    assert result.predict([[880, "low"]]).tolist() == ["Poor <i>"]
    assert (result.predict(links[1] / "grade.csv") == links[0].grade).mean() > 0.95
    with pytest.raises(airloom.BadInput, match="distance"):
        result.predict(rows[["band"]])


def test_regression_is_in_the_labels_units_and_charts_its_loss(links):
    result = train(links, "throughput")
    np.testing.assert_allclose(result.predict(links[0]), links[0].throughput, rtol=0.01)
    assert "loss_by_rounds" in result.charts


def test_an_own_model_predicts_as_it_ran_after_its_file_is_gone(tmp_path):
    (tmp_path / "sevens.py").write_text(
        "from airloom_core.learning.linear import Logistic\n"
        "class Sevens(Logistic):\n"
        "    def predict(self, weights, features):\n"
        "        return 0 * super().predict(weights, features) + 7\n"
    )
    result = run(tmp_path, {"model.kind": "sevens:Sevens", "code_dir": str(tmp_path)}, hosts=1)
    (tmp_path / "sevens.py").unlink()
    assert result.predict(np.zeros((2, 64))).tolist() == [7, 7]


def test_a_twins_text_sets_the_plan_beside_the_meter(twin):
    table, summary = str(twin).split("\n\n")
    lines = dict(line.split(maxsplit=1) for line in summary.splitlines())
    assert lines["completed"].endswith("8 rounds from 10 vehicles")
    assert lines["energy"].startswith(f"{1000 * twin.energy_j:.4g} mJ")
    assert lines["planned"].startswith(f"{1000 * twin.planned_energy_j:.4g} mJ")
    assert lines["deadline"] == f"met: {twin.virtual_time_s:.4g} s of 10 s"
    assert lines["target"] == "MISSED: the aim was a " + twin.target.replace(" proved", "")
    assert lines["report"] == str(twin.folder / "report.html")
    seconds = twin.table("vehicles").groupby("device")[["radio_s", "planned_radio_s"]].sum()
    printed = [[float(cell) for cell in line.split()[-2:]] for line in table.splitlines()[1:]]
    np.testing.assert_allclose(printed, seconds, atol=1e-3)


def test_one_of_each_is_singular(tmp_path):
    text = str(run(tmp_path, {"devices.count": 1, "training.rounds": 1}))
    assert "1 round from 1 device\n" in text
    assert "1 block," in text


def test_a_result_without_a_model_says_what_to_do(twin, copy):
    (copy / "summary.json").write_text(json.dumps(twin.summary | {"status": "failed", "model_sha256": None}))
    result = pickle.loads(pickle.dumps(airloom.Result(copy)))
    with pytest.raises(airloom.BadInput, match="airloom resume"):
        result.predict([[0] * 64])


def test_comparisons_and_altair_charts_share_the_theme(twin, centralized, tmp_path):
    import altair

    compared = twin.compare(centralized)["accuracy_by_blocks"]
    own = Chart(
        altair.Chart(twin.table("rounds")).mark_line().encode(x="round", y="loss").configure_axis(grid=False)
    )
    assert own.spec["config"]["axis"] == THEME["axis"] | {"grid": False}
    for chart in (compared, own):
        assert THEME["mark"]["color"] in chart._repr_svg_()
    with pytest.raises(airloom.BadInput, match=r"not as \.docx"):
        own.save(tmp_path / "figure.docx")


def test_the_manual_names_every_key_and_column(twin):
    manual = (ROOT / "docs" / "results.md").read_text()
    columns = [name for table in ("rounds", "transmissions", "vehicles") for name in twin.table(table)]
    assert not [name for name in (*twin.summary, *columns) if f"`{name}`" not in manual]
