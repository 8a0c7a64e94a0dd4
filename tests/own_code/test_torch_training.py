"""Epochs, optimizers, decay, users' own loops and batches of devices, against plain PyTorch loops."""

import copy

import numpy as np
import pytest

import airloom
from airloom_core import own_code
from airloom_core.datasets.loading import load
from airloom_core.datasets.partition import partition
from airloom_core.learning.catalogue import Shape, build_model, initial_weights
from airloom_core.learning.linear import Logistic
from airloom_core.randomness import Purpose, generator
from airloom_core.rows import Grant
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.tensors import write_tensor
from ap_server.checks import check
from device_node.trainer import Trainer
from tests.running import PLUGINS, run

torch = pytest.importorskip("torch", reason="needs PyTorch")

SIZES = (20, 33, 47)
PROJECT = {
    "code_dir": str(PLUGINS),
    "data.source": "torch_project:for_each_device",
    "model.kind": "torch_project:Net",
    "devices.count": 3,
    "channel.uplink": "ideal",
}
EPOCHS = {"training.local_epochs": 2, "training.learning_rate": 0.02, "training.learning_rate_decay": 0.7}


def parts(changes):
    scenario = airloom.load_scenario(PROJECT | changes)
    with own_code.importing(scenario):
        dataset = load(scenario)
        model = build_model(scenario, Shape.of(dataset))
    return scenario, dataset, model, partition(dataset, scenario)


def plain_fedavg(scenario, make_optimizer, batches):
    """Three rounds. Only the first weights and the order of the rows come from Airloom."""
    _, _, model, shards = parts({})
    with own_code.importing(scenario):
        import torch_project
    net, data = torch_project.Net(), torch.utils.data.ConcatDataset(torch_project.for_each_device()[0])
    net.load_state_dict(model.load(initial_weights(model, 0)).state_dict())
    for round in (1, 2, 3):
        states = []
        for device, rows in enumerate(shards):
            local = copy.deepcopy(net)
            optimizer = make_optimizer(local.parameters(), 0.02 * 0.7 ** (round - 1))
            for x, y in torch.utils.data.DataLoader(data, batch_sampler=batches(rows, device, round)):
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(local(x), y).backward()
                optimizer.step()
            states.append(local.state_dict())
        net.load_state_dict(
            {name: sum(s[name] * n for s, n in zip(states, SIZES, strict=True)) / 100 for name in states[0]}
        )
    return net


def assert_same(result, net):
    assert result.state_dict().keys() == net.state_dict().keys()
    for name, values in result.state_dict().items():
        if values.is_floating_point():
            torch.testing.assert_close(values, net.state_dict()[name], rtol=0, atol=2e-6)


def samples_charged(result):
    devices = result.scenario.devices
    return result.compute_energy_j / (devices.kappa * devices.cpu_hz**2 * devices.cycles_per_sample)


@pytest.mark.parametrize(
    ("kind", "arguments"), [("SGD", {"momentum": 0.9}), ("Adam", {"weight_decay": 0.01})]
)
def test_fedavg_by_epochs_matches_a_plain_loop(tmp_path, kind, arguments):
    changes = {"training.optimizer": {"name": kind.lower(), **arguments}, "training.batch_size": 16}
    result = run(tmp_path, PROJECT | EPOCHS | changes, hosts=1)

    def batches(rows, device, round):
        rng = generator(0, Purpose.TRAINING, device, round)
        rng.integers(2**63)  # the module's seed
        for _ in range(2):
            for batch in np.split(rows[rng.permutation(len(rows))], range(16, len(rows), 16)):
                rng.integers(2**63)  # the augmentation's
                yield batch.tolist()

    optimizer = getattr(torch.optim, kind)
    assert_same(result, plain_fedavg(result.scenario, lambda p, lr: optimizer(p, lr, **arguments), batches))
    assert samples_charged(result) == pytest.approx(3 * 2 * sum(SIZES))


def test_a_users_loop_matches_the_same_loop_without_airloom(tmp_path):
    changes = {"training.fit": "torch_project:fit", "training.batch_size": 0}
    result = run(tmp_path, PROJECT | EPOCHS | changes, hosts=1)
    net = plain_fedavg(
        result.scenario, lambda p, lr: torch.optim.SGD(p, lr, 0.9), lambda rows, *_: [rows.tolist()] * 2
    )
    assert_same(result, net)
    assert samples_charged(result) == pytest.approx(3 * 2 * sum(SIZES))


def answers(changes, on_gpu=False):
    scenario, dataset, model, shards = parts(changes)
    with own_code.importing(scenario):
        trainer = Trainer(scenario, Shape.of(dataset), dict(enumerate(map(dataset.train.take, shards))))
    if on_gpu:
        trainer.use_gpu("host-0")
    task = pb.Task(kind=pb.Task.UPDATE, round=2)
    write_tensor(task.weights, initial_weights(model, 0))
    trainer.begin(task)
    grants = [Grant(ticket=device, device=device, steps=5, round=2) for device in range(len(shards))]
    trainer.expect(grants)
    return [(report.processed, payload[0]) for report, payload in map(trainer.answer, grants)]


def test_a_users_loop_is_seeded_and_charged_for_what_it_processed():
    changes = {"training.fit": "torch_project:fit", "training.batch_size": 16, "training.settings.batches": 2}
    first, again = answers(changes), answers(changes)
    assert [processed for processed, _ in first] == [20, 32, 32]
    np.testing.assert_equal(first, again)


@pytest.mark.parametrize(
    ("changes", "groups"),
    [
        ({"training.batch_size": 8, "training.l2": 0.1}, [3]),
        ({"training.batch_size": 25, "training.optimizer": "adam", "training.learning_rate": 0.01}, [2]),
        ({"training.local_epochs": 1, "training.batch_size": 8, "data.settings.sizes": [20, 21, 20]}, [2]),
        ({"training.batch_size": 8, "model.kind": "torch_project:Branching"}, []),
    ],
)
def test_devices_trained_in_one_batch_get_what_they_get_alone(monkeypatch, changes, groups):
    from airloom_core.learning.pytorch import together

    sizes, train = [], together.train_together
    monkeypatch.setattr("device_node.gpu.gpu_of", lambda host: torch.device("cpu"))
    monkeypatch.setattr(
        together, "train_together", lambda *given: (train(*given), sizes.append(len(given[2])))[0]
    )
    for (samples, update), (wanted, alone) in zip(answers(changes, True), answers(changes), strict=True):
        assert samples == wanted
        np.testing.assert_allclose(update, alone, atol=1e-5)
    assert sizes == groups


def test_hosts_take_gpus_in_turn_and_a_machine_without_one_is_named(monkeypatch):
    from device_node.gpu import gpu_of

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(airloom.BadInput, match="finds no GPU"):
        gpu_of("host-0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert [gpu_of(f"host-{n}").index for n in range(3)] == [0, 1, 0]


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        ("SGD", {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
        ("SGD", {"momentum": 0.5, "nesterov": True}),
        ("Adam", {"betas": [0.8, 0.5], "amsgrad": True, "weight_decay": 0.1}),
        ("AdamW", {}),
        ("RMSprop", {"momentum": 0.5, "centered": True}),
        ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.2}),
    ],
)
def test_numpy_optimizers_take_pytorchs_steps(kind, arguments):
    rng = np.random.default_rng(0)
    x, y, start = rng.standard_normal((20, 4), np.float32), np.arange(20) % 3, rng.random(15, np.float32)
    work = airloom.LocalWork(8, 0, 0.05, rng, optimizer={"name": kind, **arguments})
    trained = Logistic(4, 3).train(start.copy(), airloom.Samples(x, y), work)
    matrix = torch.tensor(start.reshape(5, 3), requires_grad=True)
    optimizer = getattr(torch.optim, kind)([matrix], lr=0.05, **arguments)
    for _ in range(8):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(
            torch.tensor(x) @ matrix[:4] + matrix[4], torch.tensor(y)
        ).backward()
        optimizer.step()
    np.testing.assert_allclose(trained, matrix.detach().ravel(), atol=1e-5)


NUMPY, OWN_NUMPY = {"model.kind": "logistic"}, {"model.kind": "airloom_core.learning.linear:Logistic"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"training.optimizer": "adamm"}, "no optimizer 'adamm'; did you mean adam"),
        ({"training.optimizer": {"momentun": 0.9}}, "training.optimizer.*momentun"),
        ({"training.optimizer": {"lr": 0.1}}, "set training.learning_rate"),
        (NUMPY | {"training.optimizer": {"momentun": 0.9}}, "did you mean momentum"),
        (NUMPY | {"training.optimizer": {"name": "adam", "betas": [0.9, 1]}}, "betas must be"),
        (OWN_NUMPY | {"training.fit": "torch_project:fit"}, "needs a PyTorch module"),
        (OWN_NUMPY | {"training.device": "cuda"}, "only a PyTorch module"),
        ({"training.fit": "torch_project:fit", "training.algorithm": "fedprox"}, "changes each local step"),
        ({"training.local_epochs": 1, "training.algorithm": "scaffold"}, "as many steps on every device"),
        ({"devices.count": 4}, "3 training sets for 4 devices"),
        ({"model.input_shape": [3, 4]}, "holds 12 values, but a row has 32"),
    ],
)
def test_training_that_cannot_be_done_is_refused(changes, message):
    with pytest.raises(airloom.BadInput, match=message):
        check(airloom.load_scenario(PROJECT | changes))
