"""What needs no Ray running: the cluster files, and the choice of files to ship."""

import pytest
import yaml

from airloom.loading import load_scenario
from airloom.runtimes.ray.bundles import bundles
from airloom.runtimes.ray.cluster import share_that_fits
from airloom_core.errors import BadInput
from airloom_core.formats.folder import RunFolder
from tests import needs
from tests.datasets.files import mnist_files


@pytest.mark.parametrize("name", ["machines.yaml", "aws.yaml"])
def test_a_cluster_file_meets_rays_schema(name):
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(yaml.safe_load((needs.ROOT / "deploy/ray" / name).read_text()))
    validate_config(config)
    assert config["auth_mode"] == "token"
    assert "resolve:ssm" not in str(config)  # the head's default role may not read parameters
    assert "0.0.0.0" not in str(config)  # as Ray's defaults have, for its dashboard


@pytest.mark.parametrize(("path", "shipped"), [("", 4), ("train-images-idx3-ubyte.gz", 2)])
def test_only_the_files_that_are_read_travel_and_a_change_is_seen(tmp_path, path, shipped):
    data, run = tmp_path / "data", RunFolder(tmp_path / "run")
    data.mkdir()
    for name, content in (mnist_files() | {"private.txt": b"no node reads this"}).items():
        (data / name).write_bytes(content)
    run.create(load_scenario({"data.path": str(data / path)}))
    [bundle] = bundles(run, tmp_path)
    assert (bundle.key, bundle.base / bundle.target) == ("data.path", data / path)
    assert len(bundle.files) == shipped
    assert all("ubyte" in file.name for file in bundle.files)
    before = bundle.digest()
    (data / "train-labels-idx1-ubyte.gz").write_bytes(b"other labels")
    assert bundle.digest() != before


@pytest.mark.parametrize(
    ("changes", "files"),
    [
        ({"data.path": "pets"}, ["pets/cat/a.png", "pets/dog/b.jpg"]),
        ({"data.name": "cifar10"}, ["cifar10/cifar-10-batches-bin/data_batch_1.bin"]),
        ({"data.path": "x-idx3-ubyte", "data.label_path": "y-idx1-ubyte"}, ["x-idx3-ubyte", "y-idx1-ubyte"]),
    ],
)
def test_folders_of_images_and_labels_kept_apart_travel(tmp_path, monkeypatch, changes, files):
    monkeypatch.chdir(tmp_path)
    for path in map(tmp_path.joinpath, [*files, "pets/notes.txt"]):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    (run := RunFolder(tmp_path / "run")).create(load_scenario(changes))
    assert [str(path.relative_to(tmp_path)) for it in bundles(run, tmp_path) for path in it.files] == files


CPU, BOTH = {"CPU": 1}, {"CPU": 1, "GPU": 1}


@pytest.mark.parametrize(
    ("need", "hosts", "held", "machines", "share"),
    [
        (CPU, 4, 0, [{"CPU": 2}, {"CPU": 2}], 1),
        (
            CPU,
            3,
            0,
            [{"CPU": 1}, {"CPU": 1}],
            0.5,
        ),  # two thirds each would add up, but fit on no two machines
        (CPU, 2, 1, [{"CPU": 2}], 0.5),
        (CPU, 1, 2, [{"CPU": 2}], 0),
        (BOTH, 8, 0, [{"CPU": 64}, {"CPU": 8, "GPU": 2}], 0.25),
    ],
)
def test_a_run_reserves_no_more_than_the_cluster_can_ever_give(need, hosts, held, machines, share):
    assert share_that_fits(need, hosts, held, machines) == share


def test_a_cluster_without_a_gpu_refuses_a_run_that_needs_one():
    with pytest.raises(BadInput, match="needs a GPU"):
        share_that_fits(BOTH, 1, 0, [{"CPU": 8}])
