import contextlib
import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from airloom_core.datasets.encoding import Encoding
from airloom_core.errors import BadInput
from airloom_core.files import limits
from tests import needs
from tests.datasets.files import idx_bytes, leaf_bytes, loaded, mnist_files, write

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "size": RNG.normal(50, 9, 60).round(2),
        "area": RNG.choice(["north", "south"], 60),
        "kind": np.repeat(["Ant", "Bee", "Cow"], 20),
    }
)
X, Y = RNG.normal(3, 2, (40, 3)), np.arange(40) % 2


def saved(folder, frame=FRAME, name="data.csv", **options):
    frame.to_csv(folder / name, **{"index": False} | options)
    return folder / name


def npz_bytes(**arrays):
    content = io.BytesIO()
    np.savez(content, **arrays)
    return content.getvalue()


def test_only_training_rows_set_the_scale(tmp_path):
    far = FRAME.assign(size=FRAME["size"] + 100)
    dataset = loaded(path=saved(tmp_path), test_path=saved(tmp_path, far, "test.csv"), label="kind")
    expected = StandardScaler().fit(FRAME[["size"]]).transform(far[["size"]])
    np.testing.assert_allclose(dataset.test.features(), np.c_[expected, pd.get_dummies(far["area"])], 1e-6)
    size = loaded(path=saved(tmp_path), label="kind", validation=12).train.features()[:, 0]
    assert (size.mean(), size.std()) == pytest.approx((0, 1), abs=1e-6)


def test_a_sorted_file_is_split_fairly_and_no_row_is_used_twice(tmp_path):
    dataset = loaded(path=saved(tmp_path), label="kind", validation=9, scaling="none")
    splits = dataset.train, dataset.validation, dataset.test
    assert [np.bincount(split.labels).tolist() for split in splits] == [[13] * 3, [3] * 3, [4] * 3]
    sizes = np.concatenate([split.stored[:, 0] for split in splits])
    np.testing.assert_allclose(np.sort(sizes), np.sort(FRAME["size"]), 1e-6)


def test_a_spreadsheet_with_an_index_and_names_gives_the_clean_data(tmp_path):
    clean = loaded(path=saved(tmp_path), label="kind")
    messy = FRAME.assign(who=[f"row {n} x" for n in range(60)], note=1).rename(columns=str.upper)
    messy.loc[::7, ["KIND", "AREA"]] = messy.loc[::7, ["KIND", "AREA"]].map(str.upper)
    dataset = loaded(
        path=saved(tmp_path, messy, sep=";", decimal=",", index=True), label="kind", ignore=["note"]
    )
    np.testing.assert_array_equal(dataset.train.stored, clean.train.stored)
    np.testing.assert_array_equal(dataset.train.labels, clean.train.labels)
    assert dataset.classes == ("Ant", "Bee", "Cow")
    assert sum("dropped" in note for note in dataset.notes) == 2


def test_spellings_of_a_word_are_one_class_and_formulas_stay_text(tmp_path):
    words = ["very good", "Very good.", "very\u00a0good ", "very good", "=1+1", "<b>x</b>"]
    dataset = loaded(path=saved(tmp_path, FRAME.assign(kind=words * 10)), label="kind")
    assert dataset.classes == ("<b>x</b>", "=1+1", "very good")


def test_missing_values_follow_the_reported_rule(tmp_path):
    path = write(tmp_path, {"a.csv": b"v,y\n1,+\nNA,-\n5,-\n9,\n"}) / "a.csv"
    dataset = loaded(path=path, test_path=path, label="y", scaling="none")
    assert dataset.train.stored.ravel().tolist() == [1, 3, 5]
    assert dataset.classes == ("+", "-")
    assert "the mean, 3." in str(dataset.notes) and "without a label" in str(dataset.notes)


def test_a_stored_encoding_repeats_itself_on_new_rows_and_restores_units(tmp_path):
    path = saved(tmp_path, FRAME.assign(price=FRAME["size"] * 1000.5))
    dataset = loaded(path=path, test_path=path, label="price")
    encoding = Encoding.from_json(json.loads(json.dumps(dataset.encoding.to_json(), allow_nan=False)))
    assert encoding == dataset.encoding
    for rows in (path, FRAME[["kind", "area", "size"]], FRAME.to_dict("list"), FRAME.to_numpy()):
        np.testing.assert_array_equal(encoding.encode(rows), dataset.train.features())
    np.testing.assert_allclose(encoding.decode(dataset.train.labels)[:, 0], FRAME["size"] * 1000.5, 1e-6)


@pytest.mark.parametrize(
    ("labels", "task", "classes"),
    [
        (np.arange(200) % 3 - 1.0, None, 3),
        (np.arange(200) % 40, None, 40),
        (np.arange(200) % 40 + 18, None, 0),
        (np.arange(200), None, 0),
        (np.arange(200) % 3, "regression", 0),
        (np.arange(200) % 3 / 2, "classification", 3),
    ],
)
def test_the_task_is_told_from_the_labels(tmp_path, labels, task, classes):
    path = saved(tmp_path, pd.DataFrame({"v": np.sin(np.arange(200)), "y": labels}))
    assert len(loaded(path=path, label="y", task=task).classes) == classes


def test_a_device_column_gives_owners_and_no_feature(tmp_path):
    dataset = loaded(path=saved(tmp_path), label="size", device_column="Kind")
    assert (dataset.features, np.bincount(dataset.owners).tolist()) == (2, [16] * 3)


def test_npz_and_leaf_hold_the_same_data(tmp_path):
    files = {
        "a.npz": npz_bytes(X_train=X, Y_train=np.eye(2)[Y], X_test=X, Y_test=np.eye(2)[Y]),
        "leaf/train/a.json": leaf_bytes({"b": (X[20:], Y[20:] * 1.0), "a": (X[:20], Y[:20]), "c": ([], [])}),
        "leaf/test/a.json": leaf_bytes({"a": (X, Y)}),
    }
    expected = sorted(np.c_[StandardScaler().fit_transform(X), Y].tolist())
    for name in ("a.npz", "leaf"):
        train = loaded(path=write(tmp_path, files) / name).train
        np.testing.assert_allclose(
            sorted(np.c_[train.features(), train.labels].tolist()), expected, atol=1e-5
        )


def test_idx_images_stay_bytes(tmp_path):
    folder = write(tmp_path, mnist_files())
    whole, one = loaded(path=folder), loaded(path=folder / "train-images-idx3-ubyte.gz")
    assert (len(whole.train), len(one.train), whole.image_shape) == (30, 24, (4, 4))
    assert (whole.train.stored.dtype, whole.train.scale) == (np.uint8, 1 / 255)
    np.testing.assert_array_equal(whole.encode(whole.test.stored), whole.test.features())


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.npz", npz_bytes(x=X, y=Y.astype(object)), "pickled"),
        ("a.npz", npz_bytes(x=X, y=Y[1:]), "40 rows"),
        ("a.npz", npz_bytes(x=X, z=Y), "no array y"),
        ("a.npz", npz_bytes(x=X * np.inf, y=Y), "infinite"),
        ("a.json", b"[" * 100_000, "not whole JSON"),
        ("a.json", leaf_bytes({"a": (["to be"], ["x"])}), "features are text"),
        ("a.csv", b"v,y\n1,a\n2,a\n3,a\n", "two classes"),
        ("a.csv", b"v,y\n1.5,a\n2.5,b\n3.5,a\nn.5,b\n4.5,a\n5.5,b\n", "line 5"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_name_the_cause(tmp_path, name, content, message):
    with pytest.raises(BadInput, match=message):
        loaded(path=write(tmp_path, {name: content}) / name, label="y")


@pytest.mark.parametrize("limit", ["MAX_ARRAY_BYTES", "MAX_FEATURES", "MAX_CLASSES"])
@pytest.mark.parametrize("name", ["a.csv", "a.npz", "a.json", "idx"])
def test_data_past_a_limit_is_refused(tmp_path, monkeypatch, limit, name):
    write(tmp_path / "idx", mnist_files())
    write(tmp_path, WHOLE)
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(BadInput, match="past the limit"):
        loaded(path=tmp_path / name, label="y")


WHOLE = {
    "a.csv": FRAME[::5].rename(columns={"kind": "y"}).to_csv().encode(),
    "a.npz": npz_bytes(x=X[:6], y=Y[:6]),
    "a.json": leaf_bytes({"a": (X[:3].round(1), Y[:3]), "b": (X[3:6].round(1), Y[3:6])}),
    "images-idx3-ubyte": idx_bytes(np.arange(24).reshape(6, 2, 2)),
    "labels-idx1-ubyte": idx_bytes(Y[:6]),
}
PIECES = st.binary(max_size=3) | st.sampled_from(
    [b"null", b"[]", b'""', b"1e999", b"NaN", b",", b"\n", b"{}"]
)


def assert_usable_or_refused(path):
    with contextlib.suppress(BadInput):
        dataset = loaded(path=path, label="y")
        for split in (dataset.train, dataset.test):
            assert len(split) and np.isfinite(split.features()).all() and np.isfinite(split.labels).all()


@pytest.mark.parametrize("name", WHOLE)
@given(edits=st.lists(st.tuples(st.integers(0, 999), st.integers(0, 4), PIECES, st.booleans()), max_size=3))
def test_damaged_files_give_data_or_bad_input(tmp_path_factory, name, edits):
    content = bytearray(WHOLE[name])
    for place, length, piece, overwrite in edits:
        place %= len(content)
        content[place : place + (len(piece) if overwrite else length)] = piece
    folder = write(tmp_path_factory.getbasetemp() / "damaged", WHOLE | {name: content})
    assert_usable_or_refused(folder / name.replace("labels-idx1", "images-idx3"))


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=1), st.lists, max_leaves=6
)


@given(st.lists(st.lists(st.tuples(VALUES, VALUES), max_size=3), max_size=2))
def test_any_leaf_values_give_data_or_bad_input(tmp_path_factory, users):
    data = {n: {"x": [x for x, _ in rows], "y": [y for _, y in rows]} for n, rows in enumerate(users)}
    folder = write(tmp_path_factory.getbasetemp(), {"any.json": json.dumps({"user_data": data}).encode()})
    assert_usable_or_refused(folder / "any.json")


def test_penguins_can_be_learned():
    dataset = loaded(path=needs.data("tabular/penguins.csv"), label="species")
    model = LogisticRegression().fit(dataset.train.features(), dataset.train.labels)
    assert len(dataset.train) + len(dataset.test) == 344
    assert model.score(dataset.test.features(), dataset.test.labels) > 0.95
