"""What it takes to reach an accuracy, curves over time, and the figures that a run names itself."""

import numpy as np
import pandas as pd
import pytest

import airloom
from tests.running import cli
from tests.sweeps.helpers import played, sweep

DIGITAL = {"channel.uplink": "digital", "training.rounds": 6, "evaluation.metrics": ["f1_macro"]}
RATE = "training.learning_rate"
UPDATE_BITS = 32 * 650


def two_rates(folder, **options):
    changes = DIGITAL | {"control.policy": "controllers:tells_what_it_saw"}
    return sweep(folder, {RATE: [0.01, 0.3]}, 3, changes, **options)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return two_rates(tmp_path_factory.mktemp("rates"))


def best_accuracies(result):
    return result.rounds[result.rounds[RATE] == 0.3].groupby("seed").accuracy.max()


def test_the_costs_are_those_of_the_first_evaluation_that_reaches_the_target(plain):
    before, target = played(plain.folder), best_accuracies(plain).min()
    result = two_rates(plain.folder, target_accuracy=target)
    assert played(plain.folder) == before
    first = plain.rounds[plain.rounds.accuracy >= target].groupby("cell").head(1)
    reached = result.cells[result.cells.reached_accuracy]
    assert reached.index.tolist() == first.cell.tolist() == [3, 4, 5]
    assert reached.time_to_accuracy_s.tolist() == first.virtual_time_s.tolist()
    assert reached.energy_to_accuracy_j.tolist() == first.energy_j.tolist()
    assert reached.bits_to_accuracy.tolist() == (first["round"] * UPDATE_BITS).tolist()
    assert result.means.reached.tolist() == [0, 3]
    assert result.means.time_to_accuracy_s[1] == pytest.approx(first.virtual_time_s.mean())


def test_the_lucky_runs_alone_give_no_mean_but_a_bound_that_is_marked(plain):
    target = best_accuracies(plain).max()
    result = two_rates(plain.folder, target_accuracy=target, y="time_to_accuracy_s", figure=True)
    means, cells = result.means.iloc[1], result.cells[3:]
    assert means.reached == 1 and means[["time_to_accuracy_s", "time_to_accuracy_s_low"]].isna().all()
    bound_s = np.fmin(cells.time_to_accuracy_s, cells.virtual_time_s).mean()
    assert means.time_to_accuracy_s_at_least == pytest.approx(bound_s)
    assert f"> {bound_s:.4g}" in str(result) and "1 of 3" in str(result)
    assert "1 of 3" in (plain.folder / "figure.svg").read_text()
    assert result.gain(RATE, 0.01).time_to_accuracy_s.isna().all()


def test_a_target_that_no_run_reaches_is_reported_on_the_command_line(tmp_path):
    changes = ["--set=training.rounds=1", "--seeds=1", "--target-accuracy=0.999", "--y=bits_to_accuracy"]
    done = cli("sweep", "cell", *changes, "--no-figure", cwd=tmp_path)
    assert done.returncode == 0 and "0 of 1" in done.stdout and f"> {10 * UPDATE_BITS:.4g}" in done.stdout


def test_a_curve_over_time_is_the_mean_of_each_seeds_latest_accuracy(plain):
    curve = plain.curves("virtual_time_s").query(f"`{RATE}` == 0.3")
    runs = [run for _, run in plain.rounds[plain.rounds[RATE] == 0.3].groupby("seed")]
    held = [
        pd.merge_asof(curve[["virtual_time_s"]] + 1e-12, run, on="virtual_time_s").accuracy for run in runs
    ]
    assert len(curve) > 6 and curve.accuracy.tolist() == pytest.approx(np.mean(held, axis=0))
    assert curve.virtual_time_s.max() == pytest.approx(min(run.virtual_time_s.max() for run in runs))


def test_logged_columns_and_further_summary_keys_are_drawn(plain):
    def drawn(**axes):
        return [point["y"] for point in two_rates(plain.folder, **axes).chart().spec["data"]["values"]]

    scores = [airloom.Result(plain.folder / "cells" / name).f1_macro for name in plain.cells.run]
    assert drawn(y="f1_macro") == pytest.approx([np.mean(scores[:3]), np.mean(scores[3:])])
    assert drawn(y="snr_db") == pytest.approx(plain.rounds.groupby([RATE, "round"]).snr_db.mean().tolist())
    with pytest.raises(airloom.BadInput, match="did you mean snr_db"):
        drawn(y="snr_dbb")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": "time_to_accuracy_s"}, "needs a target"),
        ({"target_accuracy": 90}, "target_accuracy: it should be less than or equal to 1"),
        ({"target_accuracy": 0.9, "changes": {"training.stop_at_accuracy": 0.8}}, "short of it"),
        ({"target_accuracy": 0.9, "changes": {"data.name": "synthetic"}}, "no accuracy"),
    ],
)
def test_a_target_that_cannot_be_measured_is_refused(tmp_path, options, message):
    with pytest.raises(airloom.BadInput, match=message):
        sweep(tmp_path, **options)
