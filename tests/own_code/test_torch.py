"""PyTorch modules as models."""

import copy
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import airloom
from airloom_core import own_code
from airloom_core.learning.catalogue import Shape, build_model, initial_weights
from tests import needs
from tests.baselines import plain
from tests.running import PLUGINS, run, weights

DIGITS = Shape(64, 10, True, (8, 8))
AWKWARD = {"model.kind": "baselines_torch:Awkward", "devices.count": 4, "training.rounds": 15}


@pytest.fixture
def torch():
    needs.module("torch")
    import torch

    return torch


def with_examples(shape):
    rows = np.random.default_rng(0).random((3, shape.features), np.float32)
    return replace(shape, examples=airloom.Samples(rows, np.zeros(3, int)))


def build(name, shape=DIGITS, **changes):
    scenario = airloom.load_scenario({"code_dir": PLUGINS, "model.kind": f"baselines_torch:{name}"} | changes)
    with own_code.importing(scenario):
        model = build_model(scenario, with_examples(shape))
    return model, initial_weights(model, scenario.seed)


def test_nothing_imports_pytorch_unasked():
    names = "airloom.run, airloom.sweep, airloom.Model, airloom.Result"
    code = f"import sys, airloom, airloom.runtimes.node; {names}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_run_agrees_with_plain_pytorch_and_momentum_leaves_the_buffers_alone(tmp_path, torch):
    changes = {"model.kind": "baselines_torch:normalised", "training.algorithm": "fedavgm"}
    changes |= {"channel.uplink": "ideal", "data.partition": "shards", "devices.count": 3}
    changes |= {"training.batch_size": 0, "training.local_steps": 4, "training.l2": 0.01}
    result = run(tmp_path, changes, hosts=1)

    model, start = build("normalised")
    net, data = copy.deepcopy(model.load(start)), plain.shards(result.scenario)
    velocity = dict.fromkeys(dict(net.named_parameters()), 0)
    for _ in range(3):
        trained = [copy.deepcopy(net).train() for _ in data]
        for local, (x, y) in zip(trained, data, strict=True):
            sgd = torch.optim.SGD(local.parameters(), lr=0.1, weight_decay=0.01)
            for _ in range(4):
                sgd.zero_grad()
                torch.nn.functional.cross_entropy(local(torch.tensor(x)), torch.tensor(y)).backward()
                sgd.step()
        for name, value in net.state_dict().items():
            if value.is_floating_point():
                shares = zip(trained, (len(y) / 1437 for _, y in data), strict=True)
                change = sum(local.state_dict()[name] * share for local, share in shares) - value
                if name in velocity:
                    change = velocity[name] = 0.9 * velocity[name] + change
                value += change
    for name, value in model.load(weights(result.folder)).state_dict().items():
        assert value.numpy() == pytest.approx(net.state_dict()[name].numpy(), abs=1e-5), name


def test_dropout_and_buffers_give_one_hash_for_any_number_of_hosts(tmp_path, torch):
    changes = AWKWARD | {"training.algorithm": "scaffold", "channel.uplink": "analog", "channel.snr_db": 20}
    one, three = (run(tmp_path, changes, hosts=hosts) for hosts in (1, 3))
    assert one.model_sha256 == three.model_sha256
    assert one.accuracy > 0.8


@pytest.mark.parametrize(
    "changes",
    [
        {"training.algorithm": "fedprox", "compression.method": "quantise"},
        {"training.algorithm": "fedadam", "channel.uplink": "aircomp", "channel.snr_db": 10},
        {"training.algorithm": "surrogate"},
    ],
    ids=lambda changes: changes["training.algorithm"],
)
def test_the_other_algorithms_train_it(tmp_path, torch, changes):
    assert run(tmp_path, AWKWARD | changes, hosts=1).accuracy > 0.8


def test_the_cnn_example_learns_over_a_noisy_link(tmp_path, torch):
    result = airloom.run(
        needs.ROOT / "examples/torch_cnn", out=tmp_path, hosts=1, progress=False, report=False
    )
    assert result.accuracy > 0.9
    assert len(weights(tmp_path)) == 80 + 16 + 1290 + 16


def test_only_what_training_changes_is_sent(torch):
    model, start = build("Awkward")
    assert model.buffers == 1 + 2 * 16
    assert len(start) == 3 + 65 * 16 + 2 * 16 + 17 * 10 + model.buffers


def test_no_noise_makes_a_variance_negative(torch):
    model, start = build("normalised", **{"channel.uplink": "analog"})
    noisy = start + np.random.default_rng(0).normal(0, 3, len(start)).astype(np.float32)
    assert (model.load(start)[1].running_var == 1).all()
    assert (model.load(noisy)[1].running_var > 0).all()


def test_the_seed_decides_the_draws_and_the_callers_generator_is_left_alone(torch):
    assert not np.array_equal(build("Awkward")[1], build("Awkward", seed=1)[1])
    before = torch.get_rng_state()
    model, start = build("Awkward")
    shard = airloom.Samples(np.eye(64, dtype=np.float32), np.arange(64) % 10)
    first, again, other = (
        model.train(start.copy(), shard, airloom.LocalWork(2, 0, 0.1, np.random.default_rng(seed)))
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert torch.equal(before, torch.get_rng_state())


def test_a_device_with_one_sample_trains_through_batch_normalisation(torch):
    model, start = build("normalised")
    x, y = np.ones((1, 64), np.float32), np.array([3])
    trained = model.train(
        start.copy(), airloom.Samples(x, y), airloom.LocalWork(20, 0, 0.1, np.random.default_rng(0))
    )
    assert model.predict(trained, x) == [3]


@pytest.mark.parametrize(("shape", "axes"), [((3, 4, 4), (0, 1, 2, 3)), ((4, 4, 3), (0, 3, 1, 2))])
def test_colour_images_arrive_with_their_channels_first(torch, shape, axes):
    model, start = build("channels_first", Shape(48, 2, False, shape))
    images = np.random.default_rng(0).random((5, *shape), np.float32)
    expected = images.transpose(axes).reshape(5, 48) @ start[:96].reshape(2, 48).T + start[96:]
    assert model.predict(start, images.reshape(5, 48)) == pytest.approx(expected, abs=1e-5)


def test_a_modules_own_loss_is_used(torch):
    model, _ = build("Absolute", Shape(1, 1, False, None))
    line, x, y = np.float32([2, 1]), np.float32([[1], [2]]), np.float32([[0], [0]])
    assert model.loss(line, x, y) == 4
    assert model.gradient(line, x, y).tolist() == [1.5, 1]


def test_a_wrong_number_of_outputs_is_named(torch):
    with pytest.raises(airloom.BadInput, match=r"gave shape \(3, 3\), not \(3, 10\)"):
        build("wrong_width")


def test_a_failing_forward_pass_shows_the_modules_own_lines(torch):
    with pytest.raises(airloom.BadInput, match=r"baselines_torch.py\", line \d+, in forward") as raised:
        build("Awkward", Shape(5, 10, True, None))
    assert "site-packages" not in str(raised.value)
