import gzip
import hashlib
import io
import tarfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import h5py
import numpy as np
import pytest
from sklearn.datasets import load_digits

from airloom_core.datasets import download
from airloom_core.datasets.loading import fetch, load
from airloom_core.errors import BadInput
from airloom_core.files.cache import cached
from airloom_core.scenario.schema import Scenario
from tests import needs
from tests.datasets.files import leaf_bytes, loaded, mnist_files, write

IMAGES = "train-images-idx3-ubyte.gz"


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Stands at every data set's address. `offer` publishes files with their checksums."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            web.asked.append(self.path)
            content = web.files[self.path[1:]]
            self.send_response(404 if web.fault == "missing" else 200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write({"cut": content[:20], "changed": content[::-1]}.get(web.fault, content))

        def log_message(self, *_):
            pass

    def offer(files):
        web.files = files
        sums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        for name in download.SOURCES:
            monkeypatch.setitem(download.SOURCES, name, (f"http://127.0.0.1:{web.server_port}/", sums))

    monkeypatch.setenv("AIRLOOM_DATA", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as web:
        web.asked, web.fault, web.offer = [], None, offer
        offer(mnist_files())
        Thread(target=web.serve_forever, args=(0.01,)).start()
        yield web
        web.shutdown()


def test_digits_are_those_of_scikit_learn_with_one_split_for_all_seeds():
    dataset, theirs = load(Scenario()), load_digits()
    ours = np.vstack([np.c_[s.features() * 16, s.labels] for s in (dataset.train, dataset.test)])
    assert sorted(ours.tolist()) == sorted(np.c_[theirs.data, theirs.target].tolist())
    assert np.abs(np.bincount(dataset.test.labels) - np.bincount(theirs.target) / 5).max() < 1.5
    np.testing.assert_array_equal(load(Scenario(seed=5)).test.stored, dataset.test.stored)
    np.testing.assert_array_equal(dataset.encode(theirs.images), theirs.data / 16)


def test_synthetic_data_is_linear_with_the_stated_noise():
    dataset = loaded(name="synthetic")
    x = np.c_[dataset.train.features(), np.ones(len(dataset.train))]
    residual = dataset.train.labels - x @ np.linalg.lstsq(x, dataset.train.labels)[0]
    assert (dataset.features, dataset.outputs, dataset.classification) == (3, 5, False)
    assert residual.std() == pytest.approx(0.1, rel=0.03)


def test_mnist_has_its_published_mean_and_validates_on_its_last_sixth():
    needs.data("mnist")
    whole = loaded(name="mnist")
    assert whole.train.stored.mean() * whole.train.scale == pytest.approx(0.1307, abs=1e-4)
    tuned = load(Scenario(data={"name": "mnist"}, evaluation={"split": "validation"}))
    np.testing.assert_array_equal(tuned.train.labels, whole.train.labels[:50_000])
    np.testing.assert_array_equal(tuned.validation.stored, whole.train.stored[50_000:])


def test_runs_at_once_download_each_file_once(server, capsys):
    scenario = Scenario(data={"name": "mnist"})
    with ThreadPoolExecutor() as pool:
        list(pool.map(fetch, [scenario] * 3))
    assert len(load(scenario).train) == 30
    assert len(server.asked) == 4
    printed = capsys.readouterr()
    assert "Downloading" in printed.err and not printed.out


@pytest.mark.parametrize(
    ("fault", "message"), [("cut", "not be downloaded"), ("changed", "wrong checksum"), ("missing", "404")]
)
def test_a_failed_download_leaves_nothing_and_the_next_one_works(server, tmp_path, fault, message):
    server.fault = fault
    with pytest.raises(BadInput, match=message):
        loaded(name="mnist")
    assert {path.name for path in (tmp_path / "mnist").iterdir()} <= {".lock"}
    server.fault = None
    assert len(loaded(name="mnist").train) == 30


def test_files_put_there_are_read_as_they_are(server, tmp_path):
    files = {n.replace("-idx", ".idx")[:-3]: gzip.decompress(c) for n, c in mnist_files(rows=20).items()}
    write(tmp_path / "fashion-mnist", files)
    assert len(loaded(name="fashion-mnist").train) == 20
    assert not server.asked


@pytest.mark.parametrize("cut", [lambda c: c[:-20], lambda c: gzip.decompress(c)[:-1], lambda c: c[:-4]])
def test_a_truncated_file_is_named(server, tmp_path, cut):
    write(tmp_path / "mnist", server.files | {IMAGES: cut(server.files[IMAGES])})
    with pytest.raises(BadInput, match=f"{IMAGES}.*truncated"):
        loaded(name="mnist")


def test_the_cache_follows_its_source_and_heals(tmp_path, monkeypatch):
    monkeypatch.setattr("airloom_core.files.cache.user_cache_path", lambda _: tmp_path / "cache")
    source, parsed = tmp_path / "source", []

    def size():
        return cached("test", [source], lambda: parsed.append(1) or {"x": np.fromfile(source, "u1")})[
            "x"
        ].size

    source.write_bytes(bytes(2_000_000))
    assert (size(), size(), len(parsed)) == (2_000_000, 2_000_000, 1)
    source.write_bytes(bytes(3_000_000))
    assert size() == 3_000_000
    (copy,) = tmp_path.rglob("x.npy")
    copy.write_bytes(copy.read_bytes()[:1000])
    assert (size(), len(parsed)) == (3_000_000, 3)
    monkeypatch.setattr("airloom_core.files.cache.user_cache_path", lambda _: source)
    assert size() == 3_000_000


def test_femnist_is_the_same_from_leaf_and_from_the_archive(server, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))  # in a container, it is memory
    rng = np.random.default_rng(0)
    writers = {f"f{k}": (1 - rng.integers(0, 60, (12, 784)) / 255, np.full(12, 30 * k)) for k in range(3)}
    content, packed = io.BytesIO(), io.BytesIO()
    with h5py.File(content, "w") as file:
        for name, (x, y) in writers.items():
            file[f"examples/{name}/pixels"] = x.reshape(-1, 28, 28).astype(np.float32)
            file[f"examples/{name}/label"] = y.astype(np.int32)
    with tarfile.open(fileobj=packed, mode="w:bz2") as archive:
        for part in ("train", "test"):
            member = tarfile.TarInfo(f"fed_emnist_{part}.h5")
            member.size = len(content.getvalue())
            archive.addfile(member, io.BytesIO(content.getvalue()))
    server.offer({"fed_emnist.tar.bz2": packed.getvalue()})
    downloaded = loaded(name="femnist", validation=6)

    write(tmp_path / "femnist", {"fed_emnist.tar.bz2": packed.getvalue()[:-200]})
    with pytest.raises(BadInput, match="cannot be unpacked"):
        loaded(name="femnist")

    write(tmp_path / "femnist", dict.fromkeys(["train/a.json", "test/a.json"], leaf_bytes(writers)))
    dataset = loaded(name="femnist", validation=6)
    np.testing.assert_array_equal(dataset.train.stored, downloaded.train.stored)
    np.testing.assert_array_equal(dataset.train.labels, 30 * dataset.owners)
    assert (dataset.outputs, dataset.train.stored.max()) == (62, 59)
    assert sorted(dataset.validation.labels) == [0, 0, 30, 30, 60, 60]
    np.testing.assert_allclose(dataset.encode(writers["f0"][0]), 1 - writers["f0"][0], atol=1e-6)


def test_real_femnist_is_ink_on_nothing():
    needs.data("femnist")
    dataset = loaded(name="femnist")
    assert np.median(dataset.train.stored) == 0 and dataset.train.stored.max() == 255


def test_cifar10_is_downloaded_and_its_planes_become_channels(server, tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (6, 2, 32, 32, 3), np.uint8)
    names = [*(f"data_batch_{n}.bin" for n in range(1, 6)), "test_batch.bin"]
    batches = {
        f"cifar-10-batches-bin/{name}": b"".join(
            bytes([label]) + b"".join(image[..., colour].tobytes() for colour in range(3)) for image in batch
        )
        for label, (name, batch) in enumerate(zip(names, images, strict=True))
    }
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        archive.add(write(tmp_path / "made", dict(reversed(batches.items()))), ".")
    server.offer({"cifar-10-binary.tar.gz": content.getvalue()})
    dataset = loaded(name="cifar10")
    np.testing.assert_array_equal(dataset.train.stored.reshape(5, 2, *dataset.image_shape), images[:5])
    assert [dataset.classes[label] for label in dataset.test.labels] == ["dog", "dog"]
    write(tmp_path / "cifar10", batches | {"cifar-10-batches-bin/test_batch.bin": bytes(100)})
    with pytest.raises(BadInput, match="truncated"):
        loaded(name="cifar10")
