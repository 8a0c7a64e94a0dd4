import numpy as np
import pandas as pd
import pytest
from scipy import stats

import airloom
from tests.running import column, run
from tests.sweeps.helpers import SMALL, played, sweep

SNR, POLICY = "channel.snr_db", "allocation.policy"


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    vary = {SNR: np.array([-5, 10]), POLICY: ["equal", "largest"]}
    return sweep(tmp_path_factory.mktemp("grid"), vary, 3, figure=True)


def scores(result, snr, policy):
    return result.cells.accuracy[(result.cells[SNR] == snr) & (result.cells[POLICY] == policy)].to_numpy()


def test_a_cell_is_the_run_of_its_setting_and_seed(grid, tmp_path):
    table = pd.read_csv(grid.folder / "results.csv").set_index([SNR, POLICY, "seed"])
    alone = run(tmp_path, SMALL | {SNR: -5, POLICY: "largest", "seed": 2})
    assert len(table) == 12 and table.index.is_unique
    assert table.model_sha256[-5, "largest", 2] == alone.model_sha256
    assert table.accuracy[-5, "largest", 2] == pytest.approx(alone.accuracy)


def test_means_have_students_intervals(grid):
    for row in pd.read_csv(grid.folder / "means.csv").to_dict("records"):
        test = stats.ttest_1samp(scores(grid, row[SNR], row[POLICY]), 0)
        assert (row["accuracy_low"], row["accuracy_high"]) == pytest.approx(test.confidence_interval())
        assert row["seeds"] == 3


def test_gains_are_paired_by_seed(grid):
    row = grid.gain(POLICY, "equal").set_index(SNR).loc[10]
    test = stats.ttest_rel(scores(grid, 10, "largest"), scores(grid, 10, "equal"))
    assert (row.accuracy_low, row.accuracy_high) == pytest.approx(test.confidence_interval())


def test_curves_are_the_means_of_the_runs_rounds(grid):
    runs = grid.cells.run[:3]
    expected = np.mean([column(grid.folder / "cells" / name, "rounds", "loss") for name in runs], axis=0)
    assert grid.curves("round", "loss").loss[:2].tolist() == pytest.approx(expected)
    assert "Round" in grid.chart("round", "loss").render("svg").decode()


def test_the_figure_comes_in_three_formats_and_shows_in_a_notebook(grid):
    assert (grid.folder / "figure.pdf").read_bytes().startswith(b"%PDF")
    assert (grid.folder / "figure.png").read_bytes().startswith(b"\x89PNG")
    for svg in ((grid.folder / "figure.svg").read_text(), grid._repr_svg_()):
        assert all(text in svg for text in ("Transmit SNR (dB)", "Accuracy (%)", ">largest<"))
    drawn = [point["y"] for point in grid.chart().spec["data"]["values"]]
    assert drawn == pytest.approx(list(100 * grid.means.accuracy))


@pytest.mark.parametrize(
    "changes",
    [
        {"allocation.high_db": 15},
        {POLICY: "active", "allocation.first_broadcast": 20, "allocation.charge_broadcasts": True},
    ],
)
def test_several_budgets_come_from_one_run_and_equal_their_own_runs(tmp_path, changes):
    changes = changes | {"loop": "centralized", "training.rounds": None, "faults.dropout": 0.1}
    result = sweep(tmp_path / "out", {"allocation.blocks": [17, 90, 45]}, 1, changes)
    assert len(played(result.folder)) == 1
    for cell in result.cells.to_dict("records")[::2]:
        alone = run(tmp_path, changes | {"allocation.blocks": cell["allocation.blocks"]}, SMALL, hosts=1)
        for key in (
            "model_sha256",
            "accuracy",
            "loss",
            "rounds",
            "samples_received",
            "energy_j",
            "virtual_time_s",
        ):
            assert cell[key] == alone.summary[key], key


def test_tuning_picks_on_validation_and_reports_on_test_with_other_seeds(tmp_path):
    rate = "training.learning_rate"
    result = sweep(tmp_path, None, 2, {"model.kind": "mlp"}, tune={rate: [1e-5, 0.3, 1e30]}, tune_seeds=1)
    assert result.cells[rate].tolist() == [0.3, 0.3]
    assert result.failures[rate].tolist() == [1e30]
    assert not {*result.cells.seed} & {*result.tuning.seed}
    for table, split in ((result.tuning, "validation"), (result.cells, "test")):
        assert airloom.Result(tmp_path / "cells" / table.run[0]).scenario.evaluation.split == split


def test_settings_that_a_policy_does_not_read_cost_no_runs(tmp_path):
    changes = {"loop": "centralized", "training.rounds": None, "allocation.blocks": 20}
    vary = {POLICY: ["active", "importance"], "allocation.high_db+allocation.low_db": [0, 3]}
    result = sweep(tmp_path, vary, 1, changes)
    assert len(played(tmp_path)) == 1 + 2 and len(result.means) == 4
    tune = {"allocation.high_db": [0, 3]}
    tuned = sweep(tmp_path, {POLICY: vary[POLICY]}, 1, changes, tune=tune, tune_seeds=1)
    assert set(tuned.tuning[POLICY]) == {"importance"}


def test_series_names_stay_text_and_lists_and_defaults_can_be_varied(tmp_path):
    series = {"=1+1": {"set": {"model.kind": "mlp"}}}
    result = sweep(tmp_path, {"model.hidden": [[4, 4], None]}, series=series)
    table = pd.read_csv(tmp_path / "means.csv")
    assert table.series.tolist() == ["'=1+1"] * 2 and table["model.hidden"].tolist() == ["[4, 4]", "default"]
    assert "[4, 4]" in result.chart().render("svg").decode()


def test_an_impossible_deadline_is_a_result_and_no_failure(tmp_path):
    changes = {"twin.control": "static", "training.rounds": 2}
    result = airloom.sweep("demo", {"twin.deadline_s": [1e-6, 10]}, 1, changes, out=tmp_path, figure=False)
    assert result.cells.status.tolist() == ["infeasible", "completed"] and result.failures.empty


def test_finished_runs_give_the_tables_and_the_figure_of_a_sweep(grid, tmp_path):
    cells = grid.cells[grid.cells["channel.snr_db"] == grid.cells["channel.snr_db"].max()]
    runs = {
        policy: [grid.folder / "cells" / run for run in own.run]
        for policy, own in cells.groupby("allocation.policy")
    }
    result = airloom.SweepResult.of_runs(runs, tmp_path / "out", x="round", target_accuracy=0.01)
    expected = cells.groupby("allocation.policy").accuracy.mean()
    assert result.means.set_index("series").accuracy.to_dict() == pytest.approx(expected.to_dict())
    assert result.means.rounds_to_accuracy.tolist() == [1, 1]
    assert all(name in (tmp_path / "out/figure.svg").read_text() for name in runs)
    first = runs["equal"][0]
    for wrong, cause in (({"a": [first, first]}, "twice"), ({"a": []}, "no run"), ([first], "by its name")):
        with pytest.raises(airloom.BadInput, match=cause):
            airloom.SweepResult.of_runs(wrong, tmp_path / "wrong")
