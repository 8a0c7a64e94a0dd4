"""Dealing the training rows out to devices."""

import heapq

import numpy as np
from xxhash import xxh3_128

from airloom_core.arrays import Array, IntArray
from airloom_core.datasets.dataset import Dataset
from airloom_core.errors import BadInput
from airloom_core.randomness import Purpose, generator
from airloom_core.scenario.data import Data
from airloom_core.scenario.schema import Scenario

_RANDOM_FLOOR = 100
_NOBODY = -1


def partition(dataset: Dataset, scenario: Scenario) -> list[IntArray]:
    """The training rows of each device that is not external, in random order. None is empty."""
    data = scenario.data
    rows = len(dataset.train)
    devices = scenario.devices.count - scenario.devices.external
    rule = dealing(dataset, data)
    if devices <= 0:
        return []
    if devices > rows:
        raise BadInput(f"devices.count: {devices:,} devices, but only {rows:,} training samples; use fewer")
    if rule in ("dirichlet", "classes") and not dataset.classification:
        raise BadInput(f"data.partition: {rule} needs classes, and the labels are numbers; use shards")
    rng = generator(scenario.seed, Purpose.PARTITION)
    order = rng.permutation(rows)
    labels = dataset.train.labels[order]
    if rule == "natural":
        if dataset.owners is None:
            raise BadInput("data.partition: natural needs to know whose each row is; set data.device_column")
        if data.sizes != "equal":
            raise BadInput("data.sizes: with the natural partition the owners decide the sizes; remove it")
        holders = _natural(dataset.owners[order], devices, leaves_owners_out(data), rng)
    else:
        sizes = _sizes(data, rows, devices, scenario.seed)
        if rule == "iid":
            holders = np.repeat(np.arange(devices), sizes)
        elif rule == "shards":
            holders = _shards(labels[: sizes.sum()], sizes, data.shards_per_device, rng)
        elif rule == "dirichlet":
            holders = _dirichlet(labels, sizes, data.alpha, rng)
        else:
            holders = _classes(labels, sizes, dataset.outputs, data)
    used = rng.permutation(np.flatnonzero(holders != _NOBODY))
    used = used[np.argsort(holders[used], kind="stable")]
    return np.split(order[used], np.cumsum(np.bincount(holders[used], minlength=devices))[:-1])


def dealing(dataset: Dataset, data: Data) -> str:
    """The partition in force. A source's training set for each device stays as it is."""
    return "natural" if data.source and dataset.owners is not None and not data.partition else data.dealing


def leaves_owners_out(data: Data) -> bool:
    return data.spare_owners == "unused" if data.spare_owners else data.name == "femnist"


def fingerprint(dataset: Dataset, shards: list[IntArray]) -> str:
    """A hash of all the data and the partition. It guards against mistakes, not against forgery."""
    digest = xxh3_128(repr(dataset.classes).encode())
    arrays: list[Array] = [np.array([len(shard) for shard in shards], np.int64), *shards]
    for samples in (dataset.train, dataset.test, dataset.validation):
        if samples is not None:
            digest.update(samples.description.encode())
            arrays += [samples.stored, samples.labels]
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _apportion(total: int, weights: Array) -> IntArray:
    """Whole numbers in proportion to `weights` that add up to `total`, by largest remainders."""
    exact = total * (weights / weights.sum())
    whole = exact.astype(np.int64)
    whole[np.argsort(whole - exact, kind="stable")[: total - whole.sum()]] += 1
    return whole  # type: ignore[no-any-return]


def _sizes(data: Data, rows: int, devices: int, seed: int) -> IntArray:
    if data.sizes == "equal":
        return _apportion(rows, np.ones(devices))
    if data.sizes == "random":
        floor = max(1, min(_RANDOM_FLOOR, rows // (2 * devices)))
        shares = generator(seed, Purpose.SIZES).dirichlet(np.ones(devices))
        return floor + _apportion(rows - floor * devices, shares)
    if len(data.sizes) != devices:
        raise BadInput(f"data.sizes: {len(data.sizes)} counts for {devices} devices; give one for each")
    if sum(data.sizes) > rows:
        raise BadInput(f"data.sizes: {sum(data.sizes):,} samples, but training has {rows:,}; ask for fewer")
    return np.array(data.sizes, np.int64)


# Each rule takes the labels or owners of the shuffled rows, and gives the device that holds each row.


def _shards(labels: Array, sizes: IntArray, each: int, rng: np.random.Generator) -> IntArray:
    """Sort by label, cut into runs, and give each device a few (McMahan et al., 2017)."""
    each = min(each, int(sizes.max()))
    lengths = (sizes[:, None] + np.arange(each)).ravel() // each
    runs = rng.permutation(len(lengths))
    holders = np.empty(len(labels), np.int64)
    by_label = np.argsort(labels.reshape(len(labels), -1)[:, 0], kind="stable")
    holders[by_label] = np.repeat(runs // each, lengths[runs])
    return holders


def _dirichlet(labels: IntArray, sizes: IntArray, alpha: float, rng: np.random.Generator) -> IntArray:
    """Each device draws its mix of classes from Dir(α, ..., α), then its samples from that mix.

    When a class runs out, the rest is drawn from the same mix over the classes that are left.
    """
    left = np.bincount(labels)
    taken: list[tuple[int, IntArray, IntArray]] = []
    for device in rng.permutation(len(sizes)).tolist():
        # Gamma(α) = Gamma(α+1)·U^(1/α), in logarithms: at small α the draws themselves underflow.
        logs = np.log(rng.standard_gamma(alpha + 1, len(left))) - rng.standard_exponential(len(left)) / alpha
        wanted = int(sizes[device])
        while wanted:
            open_ = np.flatnonzero(left)
            mix = np.exp(logs[open_] - logs[open_].max())
            counts = np.minimum(rng.multinomial(wanted, mix / mix.sum()), left[open_])
            left[open_] -= counts
            wanted -= int(counts.sum())
            taken.append((device, open_[counts > 0], counts[counts > 0]))
    devices = np.repeat([device for device, _, _ in taken], [len(classes) for _, classes, _ in taken])
    return _hand_out(labels, devices, *(np.concatenate([t[n] for t in taken]) for n in (1, 2)))


def _classes(labels: IntArray, sizes: IntArray, classes: int, data: Data) -> IntArray:
    """Device k holds equal parts of classes k, k+1, ...; unless sizes are listed, they give way to that."""
    each = data.classes_per_device
    supply = np.bincount(labels, minlength=classes)
    if each > classes:
        raise BadInput(f"data.classes_per_device: {each}, but the data has {classes} classes; lower it")
    devices = np.repeat(np.arange(len(sizes)), each)
    turn = np.tile(np.arange(each), len(sizes))
    held = (devices + turn) % classes
    counts = (sizes[devices] + each - 1 - turn) // each
    for label in np.unique(held):
        claims = np.flatnonzero((held == label) & (counts > 0))
        asked = int(counts[claims].sum())
        if isinstance(data.sizes, list):
            if asked > supply[label]:
                raise BadInput(
                    f"data.sizes: class {label} has {supply[label]:,} samples, and its devices ask for "
                    f"{asked:,}; ask for fewer"
                )
        elif len(claims):
            floor = int(supply[label] >= len(claims))
            counts[claims] = floor + _apportion(int(supply[label]) - floor * len(claims), counts[claims])
    if not np.bincount(devices, counts).all():
        raise BadInput("devices.count: a class has too few samples for all of its devices; use fewer devices")
    return _hand_out(labels, devices, held, counts)


def _hand_out(labels: IntArray, devices: IntArray, classes: IntArray, counts: IntArray) -> IntArray:
    """Meet each claim of a device to a count of one class."""
    supply = np.bincount(labels, minlength=classes.max() + 1)
    spare = supply - np.bincount(classes, counts, len(supply)).astype(np.int64)
    claims = np.argsort(np.r_[classes, np.arange(len(supply))], kind="stable")
    devices, counts = np.r_[devices, np.full(len(supply), _NOBODY)], np.r_[counts, spare]
    holders = np.empty(len(labels), np.int64)
    holders[np.argsort(labels, kind="stable")] = np.repeat(devices[claims], counts[claims])
    return holders


def _natural(owners: IntArray, devices: int, leave_out: bool, rng: np.random.Generator) -> IntArray:
    """A device an owner. Spare owners are dealt in turn or left out; spare devices split the largest."""
    _, owners, counts = np.unique(owners, return_inverse=True, return_counts=True)
    if len(counts) > devices:
        turn = rng.permutation(len(counts))[owners]
        return np.where(turn < devices, turn, _NOBODY) if leave_out else turn % devices
    parts = np.ones(len(counts), np.int64)
    largest = sorted((-float(count), owner) for owner, count in enumerate(counts))
    for _ in range(devices - len(counts)):
        owner = largest[0][1]
        parts[owner] += 1
        heapq.heapreplace(largest, (-counts[owner] / parts[owner], owner))
    rank = np.argsort(np.argsort(owners, kind="stable"))
    return (np.cumsum(parts) - parts)[owners] + rank % parts[owners]
