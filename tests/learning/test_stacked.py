"""Devices that are trained as one stack get exactly what they get alone, so no hash depends on the hosts."""

import numpy as np
import pytest

import airloom
from airloom_core.datasets.samples import Samples
from airloom_core.learning import stacked
from airloom_core.learning.catalogue import Shape, initial_weights
from airloom_core.rows import Grant
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.tensors import write_tensor
from device_node.trainer import Trainer


def random_case(seed):
    rng = np.random.default_rng(seed)
    classifies, features, outputs = rng.random() < 0.7, int(rng.integers(1, 90)), int(rng.integers(2, 20))
    keys = {"training.batch_size": int(rng.choice([0, 1, 2, 7, 32])), "training.l2": rng.choice([0, 0.1])}
    if rng.random() < 0.4:
        keys |= {"model.kind": "mlp", "model.hidden": rng.integers(1, 20, rng.integers(1, 3)).tolist()}
    if rng.random() < 0.3:
        keys["training.local_epochs"] = 1
    shards = {}
    for device, rows in enumerate(rng.choice([1, 8, 9, 40], 12).tolist()):
        labels = rng.integers(outputs, size=rows) if classifies else rng.random((rows, outputs), np.float32)
        shards[device] = Samples(rng.integers(256, size=(rows, features), dtype=np.uint8), labels, 1 / 255)
    grants = [Grant(ticket=n + 1, device=n, steps=int(rng.choice([1, 3])), round=2) for n in shards]
    return airloom.load_scenario({}, keys), Shape(features, outputs, classifies, None), shards, grants


def answers(case, in_groups):
    scenario, shape, shards, grants = case
    trainer = Trainer(scenario, shape, shards)
    if in_groups:
        trainer.train_in_groups()
    weights = initial_weights(trainer.model, 0)
    task = pb.Task(kind=pb.Task.UPDATE, round=2)
    write_tensor(task.weights, weights + np.random.default_rng(0).normal(0, 0.1, len(weights)).astype("f"))
    trainer.begin(task)
    trainer.expect(grants)
    return [(report.processed, payload[0].tobytes()) for report, payload in map(trainer.answer, grants)]


@pytest.mark.parametrize("first_seed", [0, 100])
def test_a_stack_gives_each_device_its_own_bits_and_samples(monkeypatch, first_seed):
    sizes, train = [], stacked.train_together
    monkeypatch.setattr(
        stacked, "train_together", lambda *given: (train(*given), sizes.append(len(given[2])))[0]
    )
    for seed in range(first_seed, first_seed + 100):
        assert answers(random_case(seed), True) == answers(random_case(seed), False), seed
    assert sum(sizes) > 400
