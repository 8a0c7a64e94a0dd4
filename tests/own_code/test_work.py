"""A device is charged for the samples that users' code really processes, and its memory can be taken back."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import airloom
from airloom_core.learning import catalogue
from airloom_core.learning.linear import Logistic
from airloom_core.rows import Grant
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.tensors import write_tensor
from device_node import undo
from device_node.trainer import Trainer
from tests import needs
from tests.running import run

ROWS, STEPS, BATCH = 100, 10, 32


def trainer(monkeypatch, train=None, model=Logistic, devices=1, features=4, **changes):
    """A host's trainer, in its first round."""
    algorithm = type("Own", (airloom.FedAvg,), {"train": staticmethod(train)}) if train else airloom.FedAvg
    monkeypatch.setitem(catalogue.ALGORITHMS, "fedavg", algorithm)
    monkeypatch.setitem(catalogue.MODELS, "logistic", model)
    scenario = airloom.load_scenario({}, changes)
    shard = airloom.Samples(
        np.random.default_rng(0).random((ROWS, features), np.float32), np.arange(ROWS) % 2
    )
    shape = catalogue.Shape(features, 2, True, None, shard.take(slice(3)))
    made = Trainer(scenario, shape, dict.fromkeys(range(devices), shard))
    begin(made, 1, 2 * (features + 1))
    return made


def begin(made, round, size):
    task = pb.Task(kind=pb.Task.UPDATE, round=round)
    write_tensor(task.weights, np.zeros(size, np.float32))
    made.begin(task)


def charged(made):
    return made.answer(Grant(steps=STEPS))[0].processed


def trains(local, **changes):
    return local.model.train(local.weights, local.shard, replace(local.work, **changes))


def on_batches(local):
    return [local.model.gradient(local.weights, x, y) for x, y in list(local.work.batches(local.shard))]


def whole(local):
    return local.weights, local.shard.features(), local.shard.labels


WAYS = {
    "more steps": (lambda local: trains(local, steps=115), 115 * BATCH),
    "whole batches": (lambda local: trains(local, batch_size=0), STEPS * ROWS),
    "compiled": (lambda local: trains(local, steps=200), 200 * BATCH),
    "compiled, whole": (lambda local: trains(local, steps=200, batch_size=0), 200 * ROWS),
    "twice": (lambda local: [trains(local), trains(local, batch_size=5)], STEPS * (BATCH + 5)),
    "keywords": (lambda at: at.model.train(work=at.work, shard=at.shard, weights=at.weights), STEPS * BATCH),
    "gradient": (lambda local: local.model.gradient(*whole(local)), ROWS),
    "gradients of batches": (on_batches, STEPS * BATCH),
    "own arithmetic": (lambda local: list(local.work.draws(local.shard)), STEPS * BATCH),
    "variance reduction": (
        lambda local: [local.model.shard_loss_and_gradient(local.weights, local.shard), on_batches(local)],
        ROWS + STEPS * BATCH,
    ),
    "loss first": (lambda local: [local.model.loss(*whole(local)), trains(local)], 50 + STEPS * BATCH),
    "stated": (lambda local: local.charge(77), 77),
    "unseen": (lambda local: local.weights.fill(1), STEPS * BATCH),
    "nothing": (lambda local: None, 0),
}


@pytest.mark.parametrize("way", WAYS)
def test_every_way_of_training_is_counted_once(monkeypatch, way):
    work, samples = WAYS[way]
    assert charged(trainer(monkeypatch, lambda local: (work(local), local.weights)[1])) == samples


def test_training_leaves_an_algorithm_the_weights_that_it_started_from(monkeypatch):
    def halved(local):
        return local.weights + (trains(local) - local.weights) / 2

    full, half = (trainer(monkeypatch, train).answer(Grant(steps=STEPS))[1][0] for train in (None, halved))
    assert full.any() and np.array_equal(half, full / 2)


def test_a_models_own_training_is_counted_unless_the_model_states_its_work(monkeypatch):
    class Twice(Logistic):
        def train(self, weights, shard, work):
            return super().train(super().train(weights, shard, work), shard, work)

    class Stated(Twice):
        def samples_processed(self, held, steps, batch_size):
            return held * steps

    assert charged(trainer(monkeypatch, model=Twice)) == 2 * STEPS * BATCH
    assert charged(trainer(monkeypatch, model=Stated)) == ROWS * STEPS
    assert charged(trainer(monkeypatch, lambda local: trains(local, steps=3), Stated)) == ROWS * 3
    assert catalogue.work_is_known(Logistic(1, 2), airloom.FedAvg())
    assert not catalogue.work_is_known(Twice(1, 2), airloom.FedAvg())


def test_a_torch_module_is_counted_in_an_algorithms_own_loop(monkeypatch):
    needs.module("torch")
    import torch

    def train(local):
        module = local.model.load(local.weights)
        for rows in torch.tensor(local.shard.features()).split(30):
            module(rows).sum().backward()
        return trains(local, steps=2)

    assert charged(trainer(monkeypatch, train, lambda: torch.nn.Linear(4, 2))) == ROWS + 2 * BATCH


def test_a_run_charges_epochs_as_it_charges_as_many_steps(tmp_path):
    own = run(tmp_path, {"devices.count": 2, "training.algorithm": "user_calls_own:Epochs"}, hosts=1)
    steps = run(tmp_path, {"devices.count": 2, "training.local_steps": 115}, hosts=1)
    for name in ("model_sha256", "compute_energy_j", "virtual_time_s"):
        assert own.summary[name] == steps.summary[name]


def test_device_memory_is_held_once_and_can_be_taken_back(monkeypatch):
    def train(local):
        local.state["sum"] = local.state.get("sum", 0) + np.full((250, 50), local.device + 1.0).T
        local.state["rounds"] = local.state.get("rounds", 0) + 1
        return local.weights

    monkeypatch.setattr(undo, "MOST_BYTES_IN_MEMORY", 0)
    made = trainer(monkeypatch, train, devices=100)
    tracemalloc.start()
    for round in (1, 2, 3):
        begin(made, round, 10)
        for device in range(100):
            made.answer(Grant(device=device, steps=STEPS))
        made.take_back(round)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.15 * 100 * 250 * 50 * 8
    for device, rounds in enumerate([3, 2, 2, 2, 3]):
        assert made.states[device]["rounds"] == rounds
        assert np.array_equal(made.states[device]["sum"], np.full((50, 250), rounds * (device + 1)))
