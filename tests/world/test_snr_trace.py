import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from airloom_core.errors import BadInput
from airloom_core.formats.version_1_files import trace_keys
from airloom_core.scenario.radio import Channel
from airloom_core.world.snr_trace import SnrTrace
from tests import needs
from tests.world.helpers import world


@pytest.fixture(scope="module")
def replay(tmp_path_factory):
    path = tmp_path_factory.mktemp("snr") / "drive.csv"

    def load(text, count=1, **channel):
        path.write_text(text, encoding="utf-8")
        return world(count, channel={"trace": path, **channel})

    return load


def snr_db(trace, times_s):
    """(times, devices), at the default 100 mW, -174 dBm/Hz and 1 MHz."""
    return np.array([10 * np.log10(100 * trace.at(time_s).gain[0]) + 174 - 60 for time_s in times_s])


def test_values_hold_through_gaps_repeats_are_averaged_and_the_trace_starts_again(replay):
    trace = replay("time,snr\n5,-\n6,2\n7,4\n7,8\n9,-3\n8,NA\n", snr_db=30)
    assert_allclose(snr_db(trace, [0, 1.9, 2, 3.5, 4.9, 5, 5e12 + 2])[:, 0], [2, 2, 6, 6, -3, 2, 6])
    assert_allclose(*trace.at(2).gain)
    assert not trace.at(2).distance_m.any()
    gaps, repeats, ended = trace.notes(5.1)
    assert "2 of 6" in gaps and "in 1 " in repeats and "ended at 5 s" in ended


def test_devices_start_evenly_spread_over_a_shared_trace(replay):
    trace = replay("t,SINR (dB)\n0,1\n1,2\n2,3\n3,4\n", 2)
    assert_allclose(snr_db(trace, range(3)), [[1, 3], [2, 4], [3, 1]])


@pytest.mark.parametrize(
    "text", ["t,snr_10,snr_2\n0,7,1\n1,8,2\n", "t,Device ID,snr\n0,car10,7\n1,car10,8\n0,car2,1\n1,car2,2\n"]
)
def test_devices_follow_their_own_columns_or_rows_in_turn(replay, text):
    assert_allclose(snr_db(replay(text, 3), [0, 1]), [[1, 7, 2], [2, 8, 1]])
    assert "1 more series" in replay(text, 1).notes(0)[0]


@pytest.mark.parametrize(
    ("column", "first", "second"),
    [
        ("Time", "10,5", "12,5"),
        ("time_ms", "500", "2500"),
        ("time_msec", "500", "2500"),
        ("Time [µsec]", "0", "2000000"),
        ("time", "500 ms", "2500 ms"),
        ("Timestamp", "1576318590000", "1576318592000"),
        ("Timestamp", "2019.12.31_23.59.59", "2020.01.01_00.00.01"),
        ("datetime", "2019-12-14T10:16:30.5Z", "2019-12-14T11:16:32.5+01:00"),
        ("Date", "01/02/2020 11:59:59 AM", "01/02/2020 12:00:01 PM"),
        ("Date", "13.02.2020 23:59:59", "14.02.2020 00:00:01"),
        ("time", "29 Feb 2024 23:59:59", "01-Mar-24 00:00:01"),
        ("time", "December 31, 2019 11:59:59 PM", "Jan 1, 2020 12:00:01 AM"),
        ("time", "23:59:59", "00:00:01"),
        ("time_days", "45356,5", "45356,500023148"),
    ],
)
def test_every_way_of_writing_two_seconds_gives_the_same_trace(replay, column, first, second):
    trace = replay(f"\ufeff{column};SNR\n{first};1,5\n\n{second};9\n")
    assert_allclose(snr_db(trace, [1.99, 2, 3.99, 4])[:, 0], [1.5, 9, 9, 1.5])


def test_a_date_column_beside_the_time_counts(replay):
    trace = replay("Date,Time,SNR\n2020-01-01,10:00:00,1\n2020-01-02,10:00:01,2\n")
    assert_allclose(snr_db(trace, [86_400, 86_401])[:, 0], [1, 2])


def test_a_row_of_units_is_left_out_and_reported(replay):
    trace = replay("time,snr\ns,dB\n0,1\n1,2\n")
    assert_allclose(snr_db(trace, [0, 1])[:, 0], [1, 2])
    assert "units in line 2" in str(trace.notes(0))


def test_named_columns_are_used(replay):
    trace = replay("a,snr,b\n0,1,5\n1,1,6\n", trace_column="B", trace_time_column="a")
    assert_allclose(snr_db(trace, [0, 1])[:, 0], [5, 6])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,rsrp\n0,1\n", "no column could be channel.trace_column"),
        ("t,ul_snr,dl_snr\n0,1,2\n", "one of ul_snr, dl_snr"),
        ("n,snr\n0,1\n", "trace_time_column"),
        ("t,snr\n0,-\n1,-\n", "no SNR at all"),
        ("t,snr\n0,1\n1,good\n", "line 3: 'good'"),
        ("t,snr\n0,1\n1,2147483647\n", "line 3: an SNR beyond"),
        ("t,snr\n0,1\n,2\n", "line 3: .* not a time"),
        ("t,snr\n10:00:00,1\nnoon,2\n", "line 3: 'noon'"),
        ("t,snr\n01/02/2020 23:59:59,1\n02/02/2020 00:00:01,2\n", "day or the month first"),
        ("t,snr\n45356.5,1\n45356.50001,2\n", "time_s or time_days"),
        ("t,snr\n0,1\n1e300,2\n", "over a year"),
        ("t,sinr\n0,100\n1,1\n", "trace_unit"),
        ("t,snr\n0,100\n1,1\n", "trace_unit"),
        ("t,snr_linear\n0,1\n1,-1\n", "line 3: a ratio cannot be negative"),
        ("time_slot,snr\n0,1\n1,2\n", "trace_time_unit"),
        ("time_100ms,snr\n0,1\n1,2\n", "trace_time_unit"),
        ("t,phone,snr\n0,a,1\n0,b,2\n1,a,1\n1,b,2\n", r"trace_device_column.*\(phone\)"),
        ("t,RNTI,snr\n0,1,1\n1,2,2\n2,1,1\n", "trace_device_column"),
        ("t,snr,snr\n0,1,2\n", "one of snr, snr.1"),
        ("0 5\n1 6\n", "columns' numbers"),
        ("t,ue,snr\n0,a,1\n1,,2\n", "line 3: no ue"),
    ],
)
def test_a_bad_or_ambiguous_table_is_refused_with_its_cause(replay, text, message):
    with pytest.raises(BadInput, match=rf"channel\.trace: .*drive\.csv.*{message}"):
        replay(text)


def test_a_real_drive_is_replayed_second_by_second():
    path = needs.data("channel/raca5g_driving_B_2019.12.14_10.16.30.csv")
    measured = {}
    for row in csv.DictReader(path.read_text().splitlines()):
        if row["SNR"] != "-":
            minute, second = map(int, row["Timestamp"].split(".")[-2:])
            measured.setdefault(60 * (minute - 16) + second - 30, []).append(float(row["SNR"]))
    trace = world(1, channel={"trace": path})
    assert_allclose(snr_db(trace, measured)[:, 0], [np.mean(v) for v in measured.values()], atol=1e-9)
    assert "433 of 1,155" in trace.notes(0)[0]


@settings(max_examples=200)
@given(
    st.sampled_from(["t,ue,snr\n0,a,1\n1,b,2\n2,a,-\n", "time,snr1,snr2\n2019.12.14_10.16.30,1,2\n"]),
    st.lists(st.tuples(st.integers(0, 45), st.text('0123456789e-.,:;"\n ²', max_size=4)), max_size=3),
)
def test_a_damaged_table_gives_usable_links_or_a_clear_error(replay, text, edits):
    for start, piece in edits:
        text = text[:start] + piece + text[start + 1 :]
    try:
        trace = replay(text, 3)
    except BadInput as error:
        assert "drive.csv" in str(error)
    else:
        assert np.isfinite(snr_db(trace, [0, 1.5, 1e9])).all()


def test_times_and_devices_broadcast(tmp_path):
    (tmp_path / "a.csv").write_text("time_s,snr_0,snr_1\n0,1,11\n1,2,12\n2,3,13\n")
    trace = SnrTrace(Channel(trace=tmp_path / "a.csv"), 2)
    assert trace.snr_db(1.5).tolist() == [2, 12]
    assert trace.snr_db(np.array([[0.5], [2], [3e9 + 1]]), np.array([1, 0])).tolist() == [
        [11, 1],
        [13, 3],
        [12, 2],
    ]
    assert trace.snr_db(np.array([2.0, 0]), np.array([0, 1])).tolist() == [3, 11]


NS3 = "% time\tcellId\tIMSI\tRNTI\tsinr\n0\t1\t1\t7\t100\n0\t1\t2\t3\t1\n1\t1\t1\t7\t10\n1\t1\t2\t3\t0\n"


@pytest.mark.parametrize("text", [NS3, NS3.replace("\t", " ")])
def test_ns3_gives_each_receiver_its_own_ratio(replay, text):
    assert_allclose(snr_db(replay(text, 2, trace_unit="linear"), [0, 1]), [[20, 0], [10, -200]], atol=1e-9)
    by_rnti = replay(text, 2, trace_unit="linear", trace_device_column="rnti")
    assert_allclose(snr_db(by_rnti, [0]), [[0, 20]], atol=1e-9)


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("time,sinr\nms,linear\n0,100\n2000,10\n", {}),
        ("timeMs,snr\n0,20\n1000,Infinity\n2000,10\n3000,10\n", {"trace_time_column": "timeMs"}),
        ("time_slot,sinr\n0,20 dB\n2000,10 dB\n", {"trace_time_unit": "ms"}),
        ("0 20\n2 10\n", {"trace_time_column": "1", "trace_column": "2"}),
    ],
)
def test_units_come_from_the_file_or_a_key_and_the_length_is_stated(replay, text, keys):
    trace = replay(text, **keys)
    assert_allclose(snr_db(trace, [0, 1.9, 2])[:, 0], [20, 20, 10])
    assert "The SNR trace lasts 4 s." in trace.notes(0)


@pytest.mark.parametrize(
    ("text", "times_s", "expected_db"),
    [
        (NS3, [0, 1], [50.5, 5]),
        ("time_msec,snr_db\n0,20\n1000,0\n", [999, 1000], [20, 0]),
        ("time_ms,ue,snr\n0,a,20\n0,b,7\n1000,a,0\n", [0.9, 1], [20, 0]),
        ("time,snr\n1576318590000,20\n1576318591000,0\n", [0.9, 1], [20, 0]),
        ("time,snr\n10:00:00,20\n10:00:01,0\n", [0.9, 1], [20, 0]),
    ],
)
def test_a_run_of_format_version_1_reads_its_trace_as_it_did(tmp_path, text, times_s, expected_db):
    (path := tmp_path / "a.csv").write_text(text)
    trace = SnrTrace(Channel(trace=path, **trace_keys(Channel(trace=path))), 1)
    assert_allclose(trace.snr_db(np.array(times_s), 0), expected_db)
