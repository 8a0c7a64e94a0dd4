"""One table, saved in every format by that format's own library, and files that leave something in doubt."""

import io
import json
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

from airloom_core.datasets.encoding import Encoding
from airloom_core.datasets.partition import fingerprint
from airloom_core.errors import BadInput
from airloom_core.formats.version_1_files import data_keys
from airloom_core.scenario.data import Data
from tests.datasets.files import loaded, write

RNG = np.random.default_rng(0)
X, Y = RNG.normal(3, 2, (60, 2)).round(3), np.arange(60) % 3
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": Y})
MATRIX = FRAME.to_numpy()


def workbook(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"about": ["a drive"]}).to_excel(book, sheet_name="About", index=False)
        FRAME.to_excel(book, sheet_name="Rows", startrow=2, startcol=1)
        book.sheets["Rows"]["A1"] = "Drive test"


def two_files(path):
    np.save(path, X)
    np.save(path.with_name("labels.npy"), Y)


NAMED, UNNAMED = {"label": "kind"}, {"label": "3", "header": False}
SAVED = {
    "spaces.txt": (lambda path: FRAME.to_csv(path, sep=" ", index=False), NAMED),
    "aligned.txt": (lambda path: path.write_text(FRAME.to_string(index=False)), NAMED),
    "commas.txt": (lambda path: FRAME.to_csv(path, sep=" ", decimal=",", index=False), NAMED),
    "numpy.txt": (lambda path: np.savetxt(path, MATRIX, header="from a drive\na b kind"), NAMED),
    "text.xls": (lambda path: FRAME.to_csv(path, sep="\t", index=False), NAMED),
    "unnamed.dat": (lambda path: np.savetxt(path, MATRIX), UNNAMED),
    "unnamed.csv": (
        lambda path: FRAME.to_csv(path, sep=";", decimal=",", index=False, header=False),
        UNNAMED,
    ),
    "one.xlsx": (lambda path: FRAME.to_excel(path, index=False), NAMED),
    "unnamed.xlsx": (lambda path: FRAME.to_excel(path, index=False, header=False), UNNAMED),
    "sheets.xlsx": (workbook, NAMED | {"sheet": "rows"}),
    "a.parquet": (lambda path: FRAME.set_axis(np.arange(60) ** 2).to_parquet(path), NAMED),
    "matrix.npy": (lambda path: np.save(path, MATRIX), {"label": "3"}),
    "records.npy": (lambda path: np.save(path, FRAME.to_records(index=False)), NAMED),
    "features.npy": (two_files, {"label_path": "labels.npy"}),
    "arrays.mat": (lambda path: savemat(path, {"X": X, "y": Y, "fs": 9.0}), {}),
    "named.mat": (lambda path: savemat(path, {"H": X, "kind": Y[:, None]}), NAMED | {"features_array": "H"}),
    "matrix.mat": (lambda path: savemat(path, {"data": MATRIX}), {"label": "3"}),
    "vectors.mat": (lambda path: savemat(path, {name: FRAME[name].to_numpy() for name in FRAME}), NAMED),
}


def saved(folder, frame, name="data.csv", **options):
    frame.to_csv(folder / name, index=False, **options)
    return folder / name


def stored(encoding):
    return Encoding.from_json(json.loads(json.dumps(encoding.to_json())))


@pytest.mark.parametrize("name", SAVED)
def test_every_format_gives_the_same_data_and_new_files_are_read_alike(tmp_path, monkeypatch, name):
    for suffix, library in ((".xlsx", "openpyxl"), (".parquet", "pyarrow")):
        if name.endswith(suffix):
            pytest.importorskip(library)
    monkeypatch.chdir(tmp_path)
    save, keys = SAVED[name]
    save(tmp_path / name)
    dataset, clean = loaded(path=tmp_path / name, **keys), loaded(path=saved(tmp_path, FRAME), label="kind")
    assert fingerprint(dataset, []) == fingerprint(clean, [])
    assert stored(dataset.encoding) == dataset.encoding
    assert_array_equal(stored(dataset.encoding).encode(tmp_path / name), clean.encode(FRAME))


@pytest.mark.parametrize(("name", "library"), [("one.xlsx", "openpyxl"), ("a.parquet", "pyarrow")])
def test_a_missing_extra_gives_the_install_command(tmp_path, monkeypatch, name, library):
    pytest.importorskip(library)
    SAVED[name][0](tmp_path / name)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(BadInput, match=r"pip install 'airloom\[tables\]'"):
        loaded(path=tmp_path / name, label="kind")


def test_several_sheets_need_a_key(tmp_path):
    pytest.importorskip("openpyxl")
    workbook(tmp_path / "a.xlsx")
    with pytest.raises(BadInput, match=r"About, Rows.*data\.sheet"):
        loaded(path=tmp_path / "a.xlsx", label="kind")


def test_matlab_cells_of_text_are_labels(tmp_path):
    savemat(tmp_path / "a.mat", {"x": X, "y": np.array(["near", "far", "out"], object)[Y]})
    assert loaded(path=tmp_path / "a.mat").classes == ("far", "near", "out")


def test_a_mat_file_that_would_crash_scipy_is_refused(tmp_path):
    savemat(content := io.BytesIO(), {"X": X, "y": Y})
    damaged = bytearray(content.getvalue())
    damaged[176] = 45
    with pytest.raises(BadInput, match=r"not a whole \.mat"):
        loaded(path=write(tmp_path, {"a.mat": damaged}) / "a.mat")


def pickled():
    FRAME.to_pickle(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"% links\n\n@RELATION links\n@attribute a numeric\n@data\n1\n", "ARFF"),
        (FRAME.to_json(orient="records", lines=True).encode(), "JSON"),
        (FRAME.to_html().encode(), "HTML"),
        (b"+1 1:0.5 3:1\n-1 2:0.25 3:1\n", "LIBSVM"),
        (b"MATLAB 7.3 MAT-file" + bytes(600), "save -v7"),
        (b"\x89HDF\r\n\x1a\n", "HDF5"),
        (pickled(), "pickle"),
        (b"\1\0\0\0\7" * 9, r"\.rows file is in no format"),
        (b"\x93NUMPY\1\0", r"not a whole \.npy"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_formats_are_refused_by_name(tmp_path, content, message):
    with pytest.raises(BadInput, match=message):
        loaded(path=write(tmp_path, {"a.rows": content}) / "a.rows", label="kind")


WORDS = np.array(["near", "far", "out"])[Y]


@pytest.mark.parametrize(
    "frame",
    [
        FRAME.assign(kind=WORDS),
        FRAME.assign(a=["#N/A", *X[1:, 0]], kind=["rare", *WORDS[1:]]),
        pd.DataFrame({"a": np.roll(WORDS, 1), "b": np.sort(WORDS), "kind": WORDS}),
        FRAME.assign(a=np.arange(60) % 7, b=Y + 1, kind=WORDS),
    ],
)
def test_a_first_row_of_data_is_not_taken_for_names(tmp_path, frame):
    path = saved(tmp_path, frame, header=False)
    with pytest.raises(BadInput, match=r"line 1: .*data\.header"):
        loaded(path=path, label=frame["kind"][0])
    other_rows = (frame != frame.iloc[0]).any(axis=1).sum()  # a header that comes again is skipped
    for keys, rows in ((UNNAMED, 60), ({"header": True, "label": frame["kind"][0]}, other_rows)):
        dataset = loaded(path=path, **keys)
        assert len(dataset.train) + len(dataset.test) == rows


def test_new_rows_without_names_may_lack_the_label_but_nothing_else(tmp_path):
    path = saved(tmp_path, FRAME[["kind", "a", "b"]], header=False)
    encoding = stored(loaded(path=path, label="1", header=False, scaling="none").encoding)
    assert_allclose(encoding.encode(saved(tmp_path, FRAME[["a", "b"]], "new.csv", header=False)), X, 1e-6)
    with pytest.raises(BadInput, match="training file had 3"):
        encoding.encode(saved(tmp_path, FRAME.assign(c=1), "new.csv", header=False))


def test_a_new_file_takes_the_decimal_mark_of_the_training_file(tmp_path):
    encoding = loaded(
        path=saved(tmp_path, FRAME, sep=";", decimal=","), label="kind", scaling="none"
    ).encoding
    assert_allclose(encoding.encode(write(tmp_path, {"b.csv": b"a;b\n1,125;2\n"}) / "b.csv"), [[1.125, 2]])


@pytest.mark.parametrize(
    ("training", "test", "message"),
    [
        ([">5M", "<=5M", ">5M"], [">5M.", "<=5M.", ">5M."], "60 of 60 .*'>5M.'"),
        ([0, 1, 2], [1, 2, 3], "20 of 60"),
    ],
)
def test_test_labels_that_training_lacks_need_a_key(tmp_path, training, test, message):
    keys = {
        "path": saved(tmp_path, FRAME.assign(kind=training * 20)),
        "test_path": saved(tmp_path, FRAME.assign(kind=test * 20), "test.csv"),
    }
    with pytest.raises(BadInput, match=message):
        loaded(**keys, **NAMED)
    assert "no training row has" in str(loaded(**keys, **NAMED, unseen_labels="keep").notes)


def test_many_whole_numbers_are_classes_only_where_that_is_plain(tmp_path):
    def classes(labels, name, **keys):
        frame = pd.DataFrame({"load": np.sin(np.arange(len(labels))), name: labels})
        return len(loaded(path=saved(tmp_path, frame), label=name, **keys).classes)

    uneven = np.arange(310) % 50
    with_gap = uneven[uneven != 40]
    assert classes(with_gap, "packets") == 0
    assert classes(with_gap, "packets", task="classification") == 49
    assert classes(np.r_[uneven, 3], "class") == 50
    with pytest.raises(BadInput, match="classes or counts"):
        classes(np.r_[uneven, 3], "packets")


def test_a_run_of_format_version_1_keeps_its_lost_row_and_its_counts_as_classes(tmp_path):
    counts = np.delete(np.arange(50), 40).repeat(6)
    path = saved(tmp_path, pd.DataFrame({"load": np.sin(np.arange(295)), "n": ["x", *counts]}), header=False)
    dataset = loaded(path=path, label="x", **data_keys(Data(path=path, label="x")))
    assert (len(dataset.classes), len(dataset.train) + len(dataset.test)) == (49, 294)


@pytest.mark.parametrize("form", ["%d.%m.%Y", "%Y.%m.%d", "%d.%m.%y.", "%Y-%m-%d"])
def test_dates_are_dropped_however_they_are_written(tmp_path, form):
    days = pd.date_range("2024-03-01", periods=60).strftime(form)
    assert loaded(path=saved(tmp_path, FRAME.assign(day=days)), **NAMED).features == 2


@pytest.mark.parametrize("word", ["Infinity", "inf", "-Inf", "∞"])
def test_an_infinite_value_counts_as_missing(tmp_path, word):
    def with_cell(cell):
        path = saved(tmp_path, FRAME.assign(a=[cell, *X[1:, 0]]))
        return loaded(path=path, test_path=path, **NAMED)

    assert fingerprint(with_cell(word), []) == fingerprint(with_cell(""), [])
    assert "infinite values (1 " in str(with_cell(word).notes)


def test_a_repeated_name_gets_a_suffix_unless_it_could_give_the_label_away(tmp_path):
    path = saved(tmp_path, FRAME.set_axis(["size", "size", "kind"], axis=1))
    assert "size.1" in loaded(path=path, **NAMED).notes[0]
    for ignored, kept in (("size", 1), ("size.1", 0)):
        dataset = loaded(path=path, test_path=path, ignore=[ignored], scaling="none", **NAMED)
        assert_allclose(dataset.test.features(), X[:, [kept]], 1e-6)
    path = saved(tmp_path, FRAME[["a", "kind", "kind"]])
    with pytest.raises(BadInput, match=r"list kind\.1 in data\.ignore"):
        loaded(path=path, **NAMED)
    assert loaded(path=path, ignore=["kind.1"], **NAMED).features == 1
