from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airloom_core.datasets.dataset import Dataset
from airloom_core.datasets.partition import fingerprint, partition
from airloom_core.datasets.samples import Samples
from airloom_core.errors import BadInput
from airloom_core.scenario.schema import Scenario


def sorted_data(rows=6000, owners=5):
    samples = Samples(np.zeros((rows, 1), np.uint8), np.arange(rows) * 10 // rows)
    return Dataset(samples, samples, classes=tuple("0123456789"), owners=np.arange(rows) % owners)


DATA = sorted_data()


def dealt(devices=10, dataset=DATA, seed=0, **data):
    return partition(dataset, Scenario(seed=seed, devices={"count": devices}, data=data))


def histograms(shards, dataset=DATA):
    return np.array([np.bincount(dataset.train.labels[shard], minlength=10) for shard in shards])


@given(
    st.sampled_from(["iid", "shards", "dirichlet", "natural"]),
    st.integers(1, 60),
    st.integers(0, 200),
    st.sampled_from(["equal", "random"]),
    st.sampled_from([1e-6, 0.01, 1.0, 1e9]),
)
def test_every_row_goes_to_one_device_and_none_is_empty(kind, devices, spare, sizes, alpha):
    sizes = "equal" if kind == "natural" else sizes
    shards = dealt(devices, sorted_data(devices + spare), partition=kind, sizes=sizes, alpha=alpha)
    assert len(shards) == devices and all(map(len, shards))
    assert sorted(np.concatenate(shards)) == list(range(devices + spare))


@pytest.mark.parametrize("kind", ["iid", "shards", "dirichlet", "classes"])
def test_listed_sizes_are_met_exactly(kind):
    shards = dealt(4, partition=kind, sizes=[166, 1, 799, 20])
    assert [len(shard) for shard in shards] == [166, 1, 799, 20]
    assert len(np.unique(np.concatenate(shards))) == 986


def test_random_sizes_start_at_a_hundred():
    sizes = [len(shard) for shard in dealt(20, sizes="random")]
    assert 100 <= min(sizes) < 150 and max(sizes) > 400


def test_shards_hold_two_classes_at_most_in_random_order():
    shards = dealt(partition="shards")
    assert (histograms(shards) > 0).sum(axis=1).max() == 2
    assert max(np.count_nonzero(np.diff(DATA.train.labels[shard])) for shard in shards) > 200


@pytest.mark.parametrize("alpha", [0.01, 0.5, 10])
def test_dirichlet_mixes_have_the_closed_form_concentration(alpha):
    dataset = sorted_data(200_000)
    counts = histograms(dealt(1000, dataset, partition="dirichlet", alpha=alpha, sizes=[50] * 1000), dataset)
    same_class = (counts * (counts - 1)).sum(axis=1).mean() / (50 * 49)
    assert same_class == pytest.approx((alpha + 1) / (10 * alpha + 1), rel=0.04)


@pytest.mark.parametrize("sizes", ["equal", "random"])
def test_device_k_holds_classes_k_and_the_next_two(sizes):
    counts = histograms(dealt(12, partition="classes", sizes=sizes))
    assert [set(np.flatnonzero(row)) for row in counts] == [
        {(k + n) % 10 for n in range(3)} for k in range(12)
    ]
    assert counts.sum() == 6000


def test_natural_keeps_owners_apart_or_whole():
    def owners(devices, **data):
        return [set(DATA.owners[shard].tolist()) for shard in dealt(devices, partition="natural", **data)]

    assert owners(5) == [{0}, {1}, {2}, {3}, {4}]
    assert owners(7) == [{0}, {0}, {1}, {1}, {2}, {3}, {4}]
    assert sorted(map(len, owners(2))) == [2, 3]
    assert list(map(len, owners(2, name="femnist"))) == [1, 1]


def test_external_devices_get_nothing():
    assert len(partition(DATA, Scenario(devices={"count": 4, "external": 1}))) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"devices": 6001}, "only 6,000 training samples"),
        ({"sizes": [1, 2]}, "2 counts for 10"),
        ({"sizes": [601] * 10}, "training has 6,000"),
        ({"partition": "natural", "sizes": "random"}, "owners decide"),
        ({"partition": "natural", "dataset": replace(DATA, owners=None)}, "device_column"),
        ({"partition": "dirichlet", "dataset": replace(DATA, classes=())}, "needs classes"),
        ({"partition": "classes", "devices": 1, "sizes": [2000]}, "class 0 has 600"),
    ],
)
def test_impossible_requests_are_refused(options, message):
    with pytest.raises(BadInput, match=message):
        dealt(**options)


def test_the_fingerprint_sees_one_pixel_one_label_and_the_partition():
    pixel, label = sorted_data(), sorted_data()
    pixel.train.stored[77] = 1
    label.train.labels[77] = 1
    cases = [(DATA, dealt()), (pixel, dealt()), (label, dealt()), (DATA, dealt(seed=1)), (DATA, dealt(9))]
    assert len({fingerprint(*case) for case in cases}) == len(cases)
    assert fingerprint(sorted_data(), dealt()) == fingerprint(DATA, dealt())
