import numpy as np
import pytest
from sklearn.svm import SVC

from airloom_core.datasets.loading import load
from airloom_core.datasets.partition import partition
from tests.running import column, run, weights

SIZES = [100, 250, 650]
BASE = {
    "data.sizes": SIZES,
    "devices.count": 3,
    "channel.uplink": "analog",
    "channel.snr_db": 120,
    "allocation.blocks": 10,
    "training.rounds": 1,
}


@pytest.mark.parametrize(
    ("policy", "shares"),
    [("importance", [1, 2, 6]), ("equal", [1, 1, 1]), ("largest", [0, 0, 1]), ("greedy", SIZES)],
)
def test_the_global_svm_is_the_policys_average_of_local_svcs(tmp_path, policy, shares):
    result = run(tmp_path, BASE | {"model.kind": "svm", "allocation.policy": policy}, hosts=1)
    dataset = load(result.scenario)
    shards = map(dataset.train.take, partition(dataset, result.scenario))
    fits = [SVC(kernel="linear").fit(shard.features(), shard.labels) for shard in shards]
    expected = np.average([np.column_stack([fit.coef_, fit.intercept_]) for fit in fits], 0, shares)
    np.testing.assert_allclose(weights(result.folder), expected.ravel(), atol=5e-3)


@pytest.mark.parametrize("combining", ["mrc", "zf"])
def test_the_noise_left_is_that_of_the_combining_rule(tmp_path, combining):
    changes = BASE | {
        "allocation.policy": "largest",
        "allocation.combining": combining,
        "model.kind": "logistic",
    }
    clean = weights(run(tmp_path, changes, hosts=1).folder)
    noisy = run(tmp_path, changes | {"channel.snr_db": 0}, hosts=1)
    snr = 10 ** (column(noisy.folder, "transmissions", "snr_db") / 10)
    variance = 1 / snr.sum() if combining == "mrc" else (1 / snr).sum() / len(snr) ** 2
    measured = np.mean((weights(noisy.folder) - clean) ** 2) / np.mean(clean**2)
    assert measured == pytest.approx(variance, rel=4 * np.sqrt(2 / clean.size))


@pytest.mark.parametrize("policy", ["importance", "equal", "largest", "greedy"])
def test_fewer_blocks_than_devices_still_train_any_model_over_rounds(tmp_path, policy):
    changes = {"data.sizes": "equal", "devices.count": 10, "allocation.blocks": 3, "training.rounds": 4}
    result = run(tmp_path, BASE | changes | {"allocation.policy": policy, "channel.snr_db": 20}, hosts=1)
    assert result.blocks_used == 12 and result.accuracy > 0.5  # chance is 0.1
    heard = set(column(result.folder, "transmissions", "device"))
    assert len(heard) == {"importance": 3, "equal": 10, "largest": 1}.get(policy, len(heard))
