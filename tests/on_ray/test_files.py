"""What needs no Ray running: the cluster files, and the choice of files to ship."""

import pytest
import yaml

from airloom.loading import load_scenario
from airloom.runtimes.ray.parcels import parcels
from airloom_core.formats.folder import RunFolder
from tests import needs
from tests.datasets.files import mnist_files


@pytest.mark.parametrize("name", ["machines.yaml", "aws.yaml"])
def test_a_cluster_file_meets_rays_schema(name):
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(yaml.safe_load((needs.ROOT / "deploy/ray" / name).read_text()))
    validate_config(config)
    assert config["auth_mode"] == "token"
    assert "0.0.0.0" not in str(config)  # as Ray's defaults have, for its dashboard


@pytest.mark.parametrize(("path", "shipped"), [("", 4), ("train-images-idx3-ubyte.gz", 2)])
def test_only_the_files_that_are_read_travel_and_a_change_is_seen(tmp_path, path, shipped):
    data, run = tmp_path / "data", RunFolder(tmp_path / "run")
    data.mkdir()
    for name, content in (mnist_files() | {"private.txt": b"no node reads this"}).items():
        (data / name).write_bytes(content)
    run.create(load_scenario({"data.path": str(data / path)}))
    [parcel] = parcels(run, tmp_path)
    assert (parcel.key, parcel.base / parcel.target) == ("data.path", data / path)
    assert len(parcel.files) == shipped
    assert all("ubyte" in file.name for file in parcel.files)
    before = parcel.digest()
    (data / "train-labels-idx1-ubyte.gz").write_bytes(b"other labels")
    assert parcel.digest() != before
