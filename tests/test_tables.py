import contextlib
import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airloom_core.errors import BadInput
from airloom_core.files import cache, limits
from airloom_core.tables import delimited, numbers, read_table
from tests import needs

CLEAN = "place,snr,power\nCafé,1.5,1200\nHill,-2.25,\nPort,3,900\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN.encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16 tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "decimal commas": SEMICOLONS.encode(),
    "thousands": SEMICOLONS.replace("1200", "1.200").encode(),
    "quoted thousands": CLEAN.replace("1200", '"1,200"').encode(),
    "separator line": f"sep=;\n{SEMICOLONS}".encode(),
    "title": f"Drive test, May\n\n{CLEAN}".encode(),
    "padded title": f"Drive test;;\n;;\n{SEMICOLONS};;\n".encode(),
    "empty rows and columns": "".join(f",{line},\n\n" for line in CLEAN.splitlines()).encode(),
    "letter case": CLEAN.replace("place,snr", " Place , SNR").encode(),
    "footer": f"{CLEAN}Total,2.25,2100\nSource: a drive\n".encode(),
    "true minus": CLEAN.replace("-", "−").encode(),
    "brackets": CLEAN.replace("-2.25", "(2.25)").encode(),
    "units": CLEAN.replace("00", "00 mW").encode(),
    "dash": CLEAN.replace("25,", "25,-").encode(),
    "units row": CLEAN.replace("power\n", "power\n,dB,[mW]\n").encode(),
    "dashes for units": CLEAN.replace("power\n", "power\n,-,-\n").encode(),
    "comments": f"# a, b\n# c\n{CLEAN}".encode(),
    "title above semicolons": f"Drive test, May\n{SEMICOLONS}".encode(),
    "short rows": CLEAN.replace("25,", "25").encode(),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).encode(),
    "header again": CLEAN.replace("Port", "place,snr,power\nPort").encode(),
    "colour codes": CLEAN.replace("Hill", "\x1b[31mHill\x1b[0m").encode() + b"\n" * 300,
    "spaces": CLEAN.replace("25,", "25,-")
    .replace(",", "  ")
    .replace("Hill", "Hill\t")
    .replace("place", "% place")
    .encode(),
    "gzip": gzip.compress(CLEAN.encode()),
}


def table_of(folder, content, **options):
    path = folder / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, **options)


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same_columns(tmp_path, form):
    table = table_of(tmp_path, SAVED[form])
    assert [name.lower() for name in table.names] == ["place", "snr", "power"]
    assert table.text("place") == ["Café", "Hill", "Port"]
    np.testing.assert_array_equal(table.numbers("snr"), [1.5, -2.25, 3])
    np.testing.assert_array_equal(table.numbers("power"), [1200, np.nan, 900])


@pytest.mark.parametrize("text", ["snr\n1,5\n2,25\n3,5\n", "t;snr\n0,5;1,5\n1,5;2,25\n2,5;3,5\n"])
def test_decimal_commas_are_not_separators(tmp_path, text):
    assert table_of(tmp_path, text).numbers("snr").tolist() == [1.5, 2.25, 3.5]


def test_commas_in_names_are_not_separators(tmp_path):
    assert table_of(tmp_path, "t, s;snr, dB\n0,5;1,5\n1,5;2,25\n").numbers("snr, dB").tolist() == [1.5, 2.25]


@pytest.mark.parametrize("first", ["NA,-", "high,+", "NA,once"])
def test_a_first_row_without_numbers_is_not_taken_for_units(tmp_path, first):
    assert len(table_of(tmp_path, f"v,y\n{first}\n1,-\n2,+\n")) == 3


@given(
    st.text("aZéüßñçÅøµ°€–", min_size=1, max_size=8),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([0, 60_000]),
)
def test_letters_come_back_in_every_encoding_however_late(tmp_path_factory, word, encoding, rows):
    text = "a,b\n" + f"{'x' * (1 + rows // 100)},1\n" * (1 + rows // 100) + f"x{word}x,2\n"
    assert table_of(tmp_path_factory.getbasetemp(), text.encode(encoding)).text("a")[-1] == f"x{word}x"


def test_a_file_name_is_no_pattern(tmp_path):
    (tmp_path / "a1.csv").write_text("a,b\n1,1\n")
    (tmp_path / "a[1]*'.csv").write_text("a,b\n2,2\n")
    assert read_table(tmp_path / "a[1]*'.csv").numbers("a").tolist() == [2]


def test_a_large_table_is_parsed_once_until_it_changes_and_its_copy_goes_with_it(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "user_cache_path", lambda _: tmp_path / "cache")
    read, text_bytes = [], limits.text_bytes
    monkeypatch.setattr(limits, "text_bytes", lambda path: read.append(path) or text_bytes(path))
    text = "a;b\n" + f"1,234;{'é' * 300}\n" * 2000 + "Total;\n"
    first, again = table_of(tmp_path, text), read_table(tmp_path / "table.csv")
    assert len(read) == 1
    assert (again.text("b"), again.notes) == (["é" * 300] * 2000, first.notes) and first.notes
    with pytest.raises(BadInput, match="decimals or thousands"):
        again.numbers("a")
    assert read_table(tmp_path / "table.csv", ",").numbers("a")[0] == 1.234
    assert table_of(tmp_path, text.replace("1,234", "12,34")).numbers("a")[0] == 12.34
    read_table((tmp_path / "table.csv").rename(tmp_path / "moved.csv"))
    assert len(list(tmp_path.rglob("values.npy"))) == 1


def test_a_mark_in_doubt_is_an_error_until_it_is_named(tmp_path):
    text = "a;b\n1,234;1\n5,678;2\n"
    with pytest.raises(BadInput, match="decimals or thousands"):
        table_of(tmp_path, text).numbers("a")
    assert table_of(tmp_path, text, decimal=",").numbers("a").tolist() == [1.234, 5.678]
    assert table_of(tmp_path, text, decimal=".").numbers("a").tolist() == [1234, 5678]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no data"),
        ("1,2\n3,4\n", "row of names"),
        ("snr,b\n1,2\n1,2\n1,2\n3,4,5\n", "line 5: 3 cells"),
        ('snr,b\n1,"2\n3,4\n', "quotation mark"),
        ("snr,b\n1,2\nhigh,4\n", "line 3: 'high'"),
        ("snr,b\n1,2\ninf,4\n", "line 3: 'inf'"),
        ("snr,b\n1,2\n1_2,4\n", "line 3: '1_2'"),
        ("Snr,SNR\n1,2\n", "several columns"),
        ("SNRs,b\n1,2\n", "did you mean snrs"),
        (b"PK\3\4\0\0\0\0\0", "not a text file"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "truncated"),
    ],
)
def test_errors_name_the_cause(tmp_path, text, message):
    with pytest.raises(BadInput, match=message):
        table_of(tmp_path, text).numbers("snr")


@pytest.mark.parametrize("limit", ["MAX_TEXT_BYTES", "MAX_CELLS", "MAX_COLUMNS", "MAX_LINE"])
@pytest.mark.parametrize("form", ["clean", "gzip"])
def test_tables_past_a_limit_are_refused(tmp_path, monkeypatch, limit, form):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(BadInput, match="past the limit"):
        table_of(tmp_path, SAVED[form])


def test_a_measured_drive_reads_as_in_pandas():
    path = needs.data("channel/raca5g_driving_B_2019.12.14_10.16.30.csv")
    np.testing.assert_array_equal(read_table(path).numbers("snr"), pd.read_csv(path, na_values="-")["SNR"])


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1),
    st.sampled_from([",.", ";,", "\t,"]),
)
def test_numbers_come_back_exactly(tmp_path_factory, values, marks):
    frame = pd.DataFrame({"a": [0.5, *values], "b": 1})
    table = table_of(tmp_path_factory.getbasetemp(), frame.to_csv(sep=marks[0], decimal=marks[1]))
    assert table.numbers("a").tolist() == [0.5, *values]


@given(st.one_of(st.binary(), st.text('ab1.,;\t"\n\r -e#(%')))
def test_any_bytes_give_a_table_or_bad_input(tmp_path_factory, content):
    with contextlib.suppress(BadInput):
        table = table_of(tmp_path_factory.getbasetemp(), content)
        for name in table.names:
            assert len(table.text(name)) == len(table.parse(name)[0]) == len(table) > 0


@given(
    st.lists(
        st.lists(st.sampled_from(["1", "2.5", " 3", "", "x", "a", "b", '"q\nr"']), max_size=3), max_size=30
    ),
    st.sampled_from([",", "\t", " "]),
    st.sampled_from([1, 9, 40]),
)
def test_blocks_read_as_the_csv_module_reads_single_rows(tmp_path_factory, rows, separator, block):
    text = "".join(separator.join(row) + "\n" for row in [["a", "b", "c"], *[["1", "2", "3"]] * 200, *rows])

    def contents():
        table = table_of(tmp_path_factory.getbasetemp(), text)
        return table.lines.tolist(), [(table.text(name), str(table.parse(name))) for name in table.names]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_BLOCK_CHARACTERS", block)
        patch.setattr(numbers, "_PIECE_CHARACTERS", 5 * block)
        in_blocks = contents()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_regular_columns", lambda *_: None)
        assert in_blocks == contents()


def test_the_cache_keeps_each_reading_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "user_cache_path", lambda _: tmp_path / "cache")
    monkeypatch.setattr(cache, "_SMALL_BYTES", 0)
    assert len(table_of(tmp_path, "1,2\n3,4\n5,6\n", header=True)) == 2
    assert len(read_table(tmp_path / "table.csv", header=False)) == 3
    with pytest.raises(BadInput, match="row of names"):
        read_table(tmp_path / "table.csv")
