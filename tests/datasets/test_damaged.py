"""Seeded damage to scenario files and packed files, whose readers must give a result or BadInput."""

import contextlib
import gzip
import io
import tarfile

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import airloom
from airloom_core.datasets.femnist import femnist
from airloom_core.errors import BadInput
from airloom_core.scenario.files import to_toml
from tests.datasets.files import loaded, write
from tests.datasets.test_own import WHOLE

PIECES = st.binary(max_size=3) | st.sampled_from([b"[", b"]", b'"', b"=", b"\n", b".", b"nan", b"-1", b"{}"])
EDITS = st.lists(st.tuples(st.integers(0, 9999), st.integers(0, 4), PIECES), min_size=1, max_size=3)


def damaged(whole, edits):
    content = bytearray(whole)
    for place, length, piece in edits:
        content[place % len(whole) : place % len(whole) + length] = piece
    return bytes(content)


@given(EDITS)
def test_a_damaged_scenario_is_read_faithfully_or_refused(tmp_path_factory, edits):
    whole, path = to_toml(airloom.load_scenario("demo")).encode(), tmp_path_factory.getbasetemp() / "any.toml"
    path.write_bytes(damaged(whole, edits))
    try:
        scenario = airloom.load_scenario(path)
    except BadInput:
        return
    path.write_text(to_toml(scenario), encoding="utf-8")
    assert airloom.load_scenario(path) == scenario


@pytest.mark.parametrize("name", ["a.csv", "a.json", "images-idx3-ubyte"])
@given(edits=EDITS)
def test_damaged_gzip_gives_the_same_data_or_is_refused(tmp_path_factory, name, edits):
    folder = write(tmp_path_factory.getbasetemp() / "packed", WHOLE)
    whole, packed = loaded(path=folder / name, label="y"), gzip.compress(WHOLE[name], mtime=0)
    with contextlib.suppress(BadInput):
        dataset = loaded(path=write(folder, {name: damaged(packed, edits)}) / name, label="y")
        np.testing.assert_array_equal(dataset.train.stored, whole.train.stored)


@pytest.fixture(scope="module")
def archive():
    inner, outer = io.BytesIO(), io.BytesIO()
    with h5py.File(inner, "w") as file:
        file["examples/a/pixels"], file["examples/a/label"] = np.ones((2, 28, 28), "f4"), [3, 4]
    with tarfile.open(fileobj=outer, mode="w:bz2") as tar:
        for part in ("train", "test"):
            member = tarfile.TarInfo(f"fed_emnist_{part}.h5")
            member.size = len(inner.getvalue())
            tar.addfile(member, io.BytesIO(inner.getvalue()))
    return outer.getvalue()


@given(EDITS)
def test_a_damaged_femnist_archive_gives_the_same_data_or_is_refused(tmp_path_factory, archive, edits):
    folder = write(tmp_path_factory.getbasetemp(), {"femnist/fed_emnist.tar.bz2": damaged(archive, edits)})
    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(BadInput):
        patch.setenv("AIRLOOM_DATA", str(folder))
        train = femnist().train
        assert sorted(train.labels) == [3, 4] and not train.stored.any()
