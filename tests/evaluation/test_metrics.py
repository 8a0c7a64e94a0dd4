"""Further metrics, and the accuracy of each device, against scikit-learn and plain numpy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics

import airloom
from airloom.loading import load_scenario
from airloom_core.datasets.held_out import held_out_devices
from airloom_core.datasets.loading import load
from airloom_core.datasets.partition import partition
from airloom_core.errors import BadInput
from ap_server.checks import check
from tests.faults.helpers import resume
from tests.running import PLUGINS, column, run, weights

CENTRALIZED = {"loop": "centralized", "channel.uplink": "analog", "devices.count": 3}


def save(tmp_path, **arrays):
    np.savez(tmp_path / "own.npz", **arrays)
    return {"data.path": str(tmp_path / "own.npz")}


def test_metrics_are_those_of_the_saved_model_and_outlive_the_summary(tmp_path):
    names = ["accuracy", "f1_macro", "roc_auc_ovr", "neg_log_loss", metrics.cohen_kappa_score]
    changes = {
        "evaluation.metrics": [*names, "evaluation_own:errors", "evaluation_own:confidence"],
        "evaluation.per_device": True,
        "model.kind": "evaluation_own:Costly",
        "model.settings.log": str(tmp_path / "log"),
        "data.partition": "shards",
        "training.eval_every": 2,
    }
    result = run(tmp_path, changes, hosts=2)
    dataset, matrix = load(result.scenario), weights(result.folder).reshape(65, 10).astype(float)
    labels = dataset.test.labels
    chances = softmax(dataset.test.features() @ matrix[:-1] + matrix[-1], axis=1)
    predicted = chances.argmax(axis=1)
    holders = held_out_devices(dataset, partition(dataset, result.scenario), result.scenario)
    each = [np.mean((predicted == labels)[holders == device]) for device in range(result.devices)]
    expected = {
        "f1_macro": metrics.f1_score(labels, predicted, average="macro"),
        "roc_auc_ovr": metrics.roc_auc_score(labels, chances, multi_class="ovr"),
        "neg_log_loss": -metrics.log_loss(labels, chances),
        "cohen_kappa_score": metrics.cohen_kappa_score(labels, predicted),
        "errors": (labels != predicted).sum(),
        "confidence": chances[np.arange(len(labels)), labels].mean(),
        "device_accuracy_mean": np.mean(each),
        "device_accuracy_worst": min(each),
        "device_accuracy_spread": np.std(each),
    }
    for name, value in expected.items():
        assert result.summary[name] == pytest.approx(value, rel=1e-5)
        first, _, last = column(result.folder, "rounds", name)
        assert np.isnan(first) and last == result.summary[name]
    table = result.table("device_accuracy")
    assert table[table["round"] == 3].accuracy.tolist() == pytest.approx(each)
    assert "f1_macro" in str(result)

    (result.folder / "summary.json").unlink()
    again = resume(result.folder)
    assert [again.summary[name] for name in expected] == [result.summary[name] for name in expected]
    assert again.table("device_accuracy").equals(table)


def test_errors_of_regression_are_in_the_labels_own_units(tmp_path):
    x = np.random.default_rng(0).normal(size=(200, 3))
    y = 500 + 100 * x[:, 0] + 30 * x[:, 1] ** 2
    changes = save(tmp_path, x_train=x[:150], y_train=y[:150], x_test=x[150:], y_test=y[150:])
    result = run(tmp_path, changes | {"evaluation.metrics": "neg_mean_absolute_error"}, hosts=1)
    error = np.abs(result.predict(x[150:]).ravel() - y[150:]).mean()
    assert result.neg_mean_absolute_error == pytest.approx(-error, rel=1e-4)


def test_a_centralized_sweep_has_the_metrics_at_each_budget(tmp_path):
    x = np.random.default_rng(0).normal(size=(400, 4))
    y = (x[:, 0] + x[:, 1] ** 2 > 1).astype(int)
    changes = (
        CENTRALIZED
        | save(tmp_path, x=x, y=y)
        | {"evaluation.metrics": ["roc_auc"], "evaluation.per_device": True}
    )
    swept = airloom.sweep(
        changes,
        vary={"allocation.blocks": [30, 60]},
        seeds=[0],
        y="roc_auc",
        out=tmp_path / "s",
        progress=False,
    )
    short = run(tmp_path, changes | {"allocation.blocks": 30}, scenario={}, hosts=1)
    test = load(short.scenario).test
    margins = test.features() @ weights(short.folder)[:-1]
    assert short.roc_auc == pytest.approx(metrics.roc_auc_score(test.labels, -margins))
    assert swept.means.roc_auc[0] == pytest.approx(short.roc_auc)
    assert swept.means.device_accuracy_worst[0] == pytest.approx(short.device_accuracy_worst)
    assert swept.curves("round", "roc_auc").roc_auc.notna().all()
    assert "Roc auc" in (swept.folder / "figure.svg").read_text()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"evaluation.metrics": ["f1_marco"]}, "f1_macro"),
        ({"evaluation.metrics": ["roc_auc"]}, "try roc_auc_ovo"),
        ({"evaluation.metrics": ["f1_macro"], "data.name": "synthetic"}, "does not suit"),
        ({"evaluation.metrics": ["neg_log_loss"], "model.kind": "svm"}, "no probabilities|does not suit"),
        ({"evaluation.metrics": ["neg_log_loss"], "model.kind": "evaluation_own:Unscored"}, "class_scores"),
        ({"evaluation.metrics": ["evaluation_own:for_each_row"]}, "one number"),
        ({"evaluation.metrics": ["evaluation_own:loss"]}, "called loss already"),
        ({"evaluation.per_device": True, "data.name": "synthetic"}, "no accuracy"),
    ],
)
def test_a_metric_that_cannot_be_had_is_refused_before_the_run(changes, words):
    with pytest.raises(BadInput, match=words):
        check(load_scenario({}, {"code_dir": str(PLUGINS)} | changes))


@given(st.integers(0, 1000), st.integers(1, 30), st.sampled_from(["iid", "shards", "dirichlet", "classes"]))
def test_each_device_is_tested_on_the_classes_that_it_holds(seed, count, kind):
    scenario = airloom.Scenario.model_validate(
        {"seed": seed, "devices": {"count": count}, "data": {"partition": kind}}
    )
    dataset = load(scenario)
    shards = partition(dataset, scenario)
    holders = held_out_devices(dataset, shards, scenario)
    trained = np.array([np.bincount(dataset.train.labels[rows], minlength=10) for rows in shards])
    tested = np.array([np.bincount(dataset.test.labels[holders == k], minlength=10) for k in range(count)])
    fair = trained / np.maximum(trained.sum(axis=0), 1) * np.bincount(dataset.test.labels)
    assert np.abs(tested - fair).max() <= 1 and not tested[trained == 0].any()


@pytest.mark.parametrize("split", ["test", "validation"])
def test_an_owner_is_tested_on_its_own_rows(tmp_path, split):
    who = np.arange(300) % 5
    changes = save(tmp_path, x=np.c_[who, who] / 10, y=np.arange(300) % 2, who=who)
    scenario = load_scenario(
        {}, changes | {"data.device_column": "who", "devices.count": 5, "evaluation.split": split}
    )
    dataset = load(scenario)
    shards = partition(dataset, scenario)
    marks = np.array([dataset.train.features(rows)[0, 0] for rows in shards])
    assert (
        marks[held_out_devices(dataset, shards, scenario)] == dataset.held_out(split).features()[:, 0]
    ).all()
