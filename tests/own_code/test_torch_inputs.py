"""What a module is given: the rows of `data.source`, token ids, and the shape of a batch."""

import numpy as np
import pytest

import airloom
from airloom_core import own_code, plugins
from airloom_core.datasets.loading import load
from airloom_core.learning.shape import Shape
from airloom_core.scenario.learning import ModelSettings
from airloom_core.user_calls import seeded
from ap_server.checks import check
from tests import needs
from tests.running import PLUGINS, run

torch = pytest.importorskip("torch", reason="needs PyTorch")
nn = torch.nn


@pytest.fixture
def loaded(monkeypatch):
    """The data set of a source that returns the given value."""

    def make(returned, **changes):
        monkeypatch.setattr(plugins, "find", lambda *_: lambda: returned)
        return load(
            airloom.load_scenario({"code_dir": PLUGINS, "data.source": "torch_project:augmented"} | changes)
        )

    return make


def wrapped(module, data, **settings):
    from airloom_core.learning.pytorch.model import TorchModel

    with seeded(0):
        model = TorchModel(
            module, data if isinstance(data, Shape) else Shape.of(data), ModelSettings(**settings)
        )
    return model, model.initial(None)


def rows_of(features, image_shape=None, outputs=3):
    x = np.random.default_rng(0).random((3, features), np.float32)
    return Shape(features, outputs, True, image_shape, airloom.Samples(x, np.arange(3) % outputs))


def test_augmentation_is_new_at_each_draw_and_fixed_in_evaluation():
    dataset = load(airloom.load_scenario({"code_dir": PLUGINS, "data.source": "torch_project:augmented"}))
    shard = dataset.train.take(slice(1))
    (first, _), (second, _) = airloom.LocalWork(2, 0, 0.1, np.random.default_rng(0)).batches(shard)
    assert 0.05 < (first - second).std() < 0.25
    np.testing.assert_array_equal(dataset.test.features()[7:9], dataset.test.features(slice(7, 9)))


def test_an_augmented_run_has_one_hash_for_any_number_of_hosts(tmp_path):
    changes = {
        "data.source": "torch_project:augmented",
        "model.kind": "torch_project:Net",
        "devices.count": 4,
    }
    one, two = (run(tmp_path, changes, hosts=hosts) for hosts in (1, 2))
    assert (one.model_sha256, one.loss) == (two.model_sha256, two.loss)
    assert one.loss < 0.7 * np.log(3)  # guessing has log 3


def test_token_rows_with_masks_train_a_one_logit_model_that_loads_and_predicts(tmp_path):
    changes = {
        "data.source": "torch_project:sentences",
        "model.kind": "torch_project:Bag",
        "devices.count": 2,
    }
    result = run(tmp_path, changes | {"training.learning_rate": 0.5}, hosts=1)
    with own_code.importing(result.scenario):
        import torch_project
    module, test = torch_project.Bag(), torch_project.sentences()[1]
    module.load_state_dict(result.state_dict())
    logits = torch.cat(
        [module(*(torch.tensor([row[key]]) for key in ("input_ids", "attention_mask")))[0] for row in test]
    )
    labels = torch.tensor([float(row["label"]) for row in test])
    assert result.loss == pytest.approx(
        nn.functional.binary_cross_entropy_with_logits(logits, labels).item(), 1e-4
    )
    assert result.predict(test).tolist() == (logits > 0).tolist() == labels.tolist()
    assert result.predict({"idx": [0], "input_ids": [[3, 70_000]], "attention_mask": [[1, 1]]}).tolist() == [
        1
    ]


def test_hugging_face_data_sets_and_models_work_as_they_are(loaded):
    needs.module("datasets"), needs.module("transformers")
    import datasets
    import transformers

    columns = {"input_ids": [[5, 6, 7], [8], [9, 4]], "attention_mask": [[1, 1, 1], [1], [1, 1]]}
    rows = datasets.Dataset.from_dict(columns | {"text": list("abc"), "label": [0, 1, 2]})
    dataset = loaded(datasets.DatasetDict(train=rows, test=rows.with_format("torch")))
    config = transformers.DistilBertConfig(
        vocab_size=10, dim=8, n_layers=1, n_heads=2, hidden_dim=8, num_labels=3
    )
    module = transformers.DistilBertForSequenceClassification(config)
    expected = module.eval()(torch.tensor([[9, 4]])).logits.detach()
    model, start = wrapped(module, dataset)
    np.testing.assert_allclose(model.scores(start, dataset.test.features())[2:], expected, atol=1e-6)
    assert model.multiply_adds() > 0


def test_complex_rows_and_several_inputs_arrive_as_they_were_given(loaded):
    class Two(nn.Linear):
        def forward(self, signal, gain):
            return super().forward(signal).abs() * gain

    signal, gain, targets = torch.randn(5, 4, dtype=torch.cfloat), torch.rand(5, 1), torch.rand(5, 2)
    rows, module = torch.utils.data.TensorDataset(signal, gain, targets), Two(4, 2, dtype=torch.cfloat)
    expected, dataset = module(signal, gain).detach(), loaded((rows, rows))
    model, start = wrapped(module, dataset)
    np.testing.assert_allclose(model.predict(start, dataset.encode((signal, gain))), expected, atol=1e-6)


class Unseeded(list):
    def __getitem__(self, row):
        return np.random.default_rng().random(2), 0


PAIRS = [(np.zeros(2), 0), (np.ones(2), 1)]


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (None, r"must return \(train, test\)"),
        ((iter(PAIRS), PAIRS), "has no length"),
        ((PAIRS, []), "is empty"),
        (([("words", 0)], PAIRS), "turn text into token ids"),
        (([{"x": [1.0], "kind": 0}], PAIRS), "data.label: no column label among x, kind"),
        ((PAIRS, [(np.zeros(2), -1)]), "unlabelled test rows"),
        (([(np.zeros((3, 4, 4)), 0), (np.zeros((1, 4, 4)), 1)], PAIRS), "resize them"),
        (([(np.zeros(2), np.zeros((2, 2)))], PAIRS), "each row needs one label"),
    ],
)
def test_a_bad_source_is_refused(loaded, returned, message):
    with pytest.raises(airloom.BadInput, match=message):
        loaded(returned)


def test_augmentation_that_cannot_be_seeded_is_refused(loaded):
    with pytest.raises(airloom.BadInput, match="under the same seed"):
        loaded((Unseeded(PAIRS), PAIRS))


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_token_ids_in_a_file_are_not_scaled(tmp_path, dtype):
    np.savez(
        tmp_path / "ids.npz",
        x=np.random.default_rng(0).integers(9, size=(40, 5)).astype(dtype),
        y=np.arange(40) % 2,
    )
    (tmp_path / "lookup.py").write_text(
        "from torch import nn\n"
        "def net(): return nn.Sequential(nn.Embedding(9, 2), nn.Flatten(), nn.Linear(10, 2))\n"
        "def dense(): return nn.Linear(5, 2)\n"
    )
    keys = {"code_dir": tmp_path, "data.path": tmp_path / "ids.npz", "model.kind": "lookup:net"}
    assert check(airloom.load_scenario(keys)).data.scaling == "none"
    assert check(airloom.load_scenario(keys | {"model.kind": "lookup:dense"})).data.scaling == "auto"
    with pytest.raises(airloom.BadInput, match="must not be scaled"):
        check(airloom.load_scenario(keys | {"data.scaling": "standard"}))


def test_a_module_that_mixes_rows_is_refused_until_its_batch_is_stated():
    module = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3, track_running_stats=False))
    with pytest.raises(
        airloom.BadInput, match=r"mixes the rows(.|\n)*model.input_shape.*model.evaluation_batch"
    ):
        wrapped(module, rows_of(4))
    model, start = wrapped(module, rows_of(4), evaluation_batch=8)
    x = np.random.default_rng(0).random((17, 4), np.float32)
    np.testing.assert_array_equal(model.scores(start, x[:16])[8:], model.scores(start, x[8:16]))


def test_a_lazy_convolution_gets_the_channels_of_colour_images():
    module = nn.Sequential(nn.LazyConv2d(4, 3), nn.LazyBatchNorm2d(), nn.Flatten(), nn.LazyLinear(3))
    wrapped(module, rows_of(108, (6, 6, 3)))
    assert module[0].in_channels == 3


def test_a_module_that_views_flat_rows_as_colour_images_gets_them_unscrambled():
    class Views(nn.Sequential):
        def forward(self, rows):
            return super().forward(rows.view(-1, 3, 4, 4)).flatten(1)

    module, data = Views(nn.Conv2d(3, 3, 4)), rows_of(48, (4, 4, 3))
    expected = module(
        torch.tensor(data.examples.stored).view(3, 4, 4, 3).permute(0, 3, 1, 2).contiguous()
    ).detach()
    model, start = wrapped(module, data)
    np.testing.assert_allclose(model.scores(start, data.examples.stored), expected, atol=1e-6)


def test_a_final_sigmoid_is_read_as_a_probability():
    module, data = nn.Sequential(nn.Linear(4, 1), nn.Sigmoid(), nn.Flatten(0)), rows_of(4, outputs=2)
    x, y = data.examples.stored, data.examples.labels
    expected = nn.BCELoss(reduction="none")(module(torch.tensor(x)), torch.tensor(y).float()).detach()
    model, start = wrapped(module, data)
    np.testing.assert_allclose(model.row_losses(start, x, y), expected, atol=1e-6)


def test_weights_changed_in_place_are_loaded_again():
    (model, weights), x = wrapped(nn.Linear(4, 3), rows_of(4)), np.ones((1, 4), np.float32)
    before = model.scores(weights, x)
    weights *= 2
    np.testing.assert_allclose(model.scores(weights, x), 2 * before)


@pytest.mark.parametrize(
    ("name", "image_shape", "count"),
    [
        ("small_cnn", (28, 28), 21_840),
        ("large_cnn", (28, 28), 1_663_370),
        ("resnet18", (32, 32, 3), 11_173_962),
    ],
)
def test_bundled_networks_have_their_published_sizes(name, image_shape, count):
    from airloom_core.learning.pytorch import networks

    with torch.device("meta"):
        assert sum(each.numel() for each in getattr(networks, name)(image_shape, 10).parameters()) == count
