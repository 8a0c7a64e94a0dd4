import gzip
import subprocess
import tomllib
import tracemalloc
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from airloom_core.errors import BadInput
from airloom_core.scenario.schema import Scenario
from airloom_core.world import fcd as fcd_module
from airloom_core.world import vehicle_trace
from airloom_core.world.world import World
from tests import needs
from tests.world.helpers import fcd, world

GONE = [np.nan, np.nan]
TRAFFIC = fcd(
    {
        9: {},
        10: {"z": (1000, 0)},
        11: {"c": (1200, 0), "b": (1100, 0), "z": (1010, 0)},
        12: {"a": (1300, 0), "b": (1110, 0), "c": (1210, 0)},
        13: {},
        14: {"z": (1400, 200)},
        15: {},
    }
)


@pytest.fixture(scope="module")
def replay(tmp_path_factory):
    path = tmp_path_factory.mktemp("fcd") / "trace.xml"

    def load(content, count=2, coordinates=None, **tables):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return world(count, mobility={"trace": path, "coordinates": coordinates}, **tables)

    return load


@pytest.mark.parametrize("content", [TRAFFIC, gzip.compress(TRAFFIC.encode())], ids=["plain", "gzip"])
def test_devices_take_free_vehicles_in_order_of_appearance(replay, content):
    trace = replay(content)
    expected = {
        0: [[1000, 0], GONE],
        0.5: [[1005, 0], GONE],
        1.5: [[1010, 0], [1205, 0]],
        2: [[1110, 0], [1210, 0]],
        3.5: [GONE, GONE],
        4: [[1400, 200], GONE],
        1e9: [[1400, 200], GONE],
    }
    for time_s, xy in reversed(expected.items()):
        assert_allclose(trace.positions(time_s), xy)
        present = ~np.isnan(xy)[:, 0]
        assert_array_equal(trace.at(time_s).present, present)
        assert_array_equal(trace.at(time_s).gain > 0, [present, present])


def test_presence_follows_the_trace_under_a_set_snr(replay):
    assert_array_equal(replay(TRAFFIC, channel={"snr_db": 3}).at(0).gain > 0, [[True, False]] * 2)


def test_the_run_is_told_of_held_positions_and_of_devices_without_a_vehicle(replay):
    assert replay(TRAFFIC).notes(4) == []
    assert "ended at 4 s" in replay(TRAFFIC).notes(4.1)[0]
    assert "at most 3 of the 5" in replay(TRAFFIC, 5).notes(0)[0]


def test_stations_stand_by_the_centre_unless_placed(replay):
    assert replay(TRAFFIC).layout() == {
        "bs": [1000, -620],
        "uav": [1200, 100, 100],
        "uavs": [[1200, 100]],
        "roads": [],
    }
    assert replay(TRAFFIC, geometry={"bs_m": [0, 0]}).layout()["bs"] == [0, 0]


def test_a_vehicle_does_not_linger_through_steps_that_were_left_out(replay):
    trace = replay(fcd({0: {"a": (500, 0)}, 1: {"a": (510, 0)}, 60: {"b": (900, 0)}}), 1)
    assert [trace.at(t).present[0] for t in (1.5, 2, 59, 60)] == [True, False, False, True]


def test_small_coordinates_are_told_apart_by_speed_then_header_then_setting(replay):
    def moved_m(content, **options):
        trace = replay(content, 1, **options)
        return np.linalg.norm(trace.positions(1) - trace.positions(0))

    assert moved_m(fcd({0: {"a": (11, 45, 9)}, 1: {"a": (11, 54, 9)}})) == 9
    assert moved_m(fcd({0: {"a": (11, 45, 9)}, 1: {"a": (11, 45.0001, 9)}})) == pytest.approx(11.1132, 1e-4)
    steps = {0: {"a": (11, 45)}, 1: {"a": (11.001, 45)}}
    assert moved_m(fcd(steps, '<!-- <fcd-output.geo value="true"/> -->')) == pytest.approx(78.847, 1e-4)
    assert moved_m(fcd(steps, '<!-- <fcd-output value="f.xml"/> -->')) == pytest.approx(0.001)
    assert moved_m(fcd(steps), coordinates="lonlat") == pytest.approx(78.847, 1e-4)
    with pytest.raises(BadInput, match=r"set mobility\.coordinates"):
        moved_m(fcd(steps))


def test_sumo_gives_the_same_drive_in_metres_and_in_gzipped_degrees_with_clock_times(tmp_path):
    (tmp_path / "n.xml").write_text(
        '<nodes><node id="a" x="9" y="46"/><node id="b" x="9.004" y="46.002"/></nodes>'
    )
    (tmp_path / "e.xml").write_text('<edges><edge id="e" from="a" to="b" sidewalkWidth="2"/></edges>')
    (tmp_path / "r.xml").write_text(
        '<routes><person id="p" depart="0"><walk edges="e"/></person>'
        '<container id="c" depart="0"><tranship edges="e"/></container>'
        '<flow id="f" from="e" to="e" begin="50" end="80" period="10"/></routes>'
    )
    sumo = "-n net.xml -r r.xml --end 130 --fcd-output"
    for program, options in [
        ("netconvert", "-n n.xml -e e.xml --proj.utm -o net.xml"),
        ("sumo", f"{sumo} m.xml"),
        ("sumo", f"{sumo} g.xml.gz --fcd-output.geo --human-readable-time"),
    ]:
        command = [needs.program(program), "--xml-validation", "never", *options.split()]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert "<person" in (tmp_path / "m.xml").read_text()
    metres, degrees = (world(4, mobility={"trace": tmp_path / name}) for name in ("m.xml", "g.xml.gz"))
    assert [metres.at(t).present.sum() for t in (0, 10, 20)] == [1, 2, 3]
    for time_s in np.arange(0, 70, 1.7):
        assert_allclose(degrees.at(time_s).distance_m, metres.at(time_s).distance_m, atol=0.3)


@pytest.mark.parametrize("name", ["trento", "friction"])
def test_with_enough_devices_every_vehicle_of_a_real_trace_is_ridden(name):
    path = needs.data(f"mobility/{name}.fcd.xml")
    trace = world(30, mobility={"trace": path})
    for step in ElementTree.parse(path).getroot():
        time_s = float(step.get("time"))
        ridden = trace.positions(time_s)[trace.at(time_s).present].tolist()
        assert sorted(ridden) == sorted([float(v.get("x")), float(v.get("y"))] for v in step.iter("vehicle"))


def test_the_example_fills_all_its_devices():
    folder = needs.ROOT / "examples/sumo"
    tables = tomllib.loads((folder / "scenario.toml").read_text())
    assert World(Scenario.model_validate(tables, context={"folder": folder})).at(60).gain.all()


REFUSED = {
    "cut short": TRAFFIC[:-30],
    "is cut short": gzip.compress(TRAFFIC.encode())[:-20],
    "damaged gzip": gzip.compress(TRAFFIC.encode())[:-8] + bytes(8),
    "not valid XML": "time;x;y\n0;1;2\n",
    "not floating-car data": "<routes/>",
    "no step has a vehicle": '<fcd-export><timestep time="0"><person id="p"/></timestep></fcd-export>',
    "DOCTYPE": '<!DOCTYPE a [<!ENTITY b "c">]>' + TRAFFIC,
    "nested over 16": "<fcd-export>" + "<a>" * 100,
    "without an element": '<fcd-export a="' + "b" * 5_000_000,
    "attribute names": "<fcd-export>" + "".join(f"<a{i}/>" for i in range(11_000)),
    "times its size": gzip.compress(b"<fcd-export>" + b"<a/>" * 5_000_000),
    "line 3: a vehicle has no y": fcd({0: {"a": (1,)}}),
    "usable number": fcd({0: {"a": (1, "nan")}}),
    "not a time": fcd({"noon": {}}),
    "does not come after": fcd({2: {}, 1: {}}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_file_is_refused_with_its_cause(replay, message):
    with pytest.raises(BadInput, match=rf"mobility\.trace: .*trace\.xml: .*{message}"):
        replay(REFUSED[message])


def test_a_missing_file_and_an_oversized_one_are_refused_unread(tmp_path):
    with pytest.raises(BadInput, match="No such file"):
        world(mobility={"trace": tmp_path / "big.xml"})
    with (tmp_path / "big.xml").open("wb") as sparse:
        sparse.truncate(fcd_module.MAX_BYTES + 1)
    with pytest.raises(BadInput, match="GiB"):
        world(mobility={"trace": tmp_path / "big.xml"})


@pytest.mark.parametrize(
    ("module", "limit"), [(vehicle_trace, "MAX_KEPT"), (fcd_module, "MAX_VEHICLES_AT_ONCE")]
)
def test_too_many_vehicles_or_positions_are_refused(replay, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(BadInput, match="over 2 "):
        replay(TRAFFIC)


def test_memory_does_not_grow_with_vehicles_that_nobody_rides(tmp_path):
    peaks = []
    for steps in (20, 100):
        path = tmp_path / f"{steps}.xml"
        path.write_text(fcd({t: {t * 50 + v: (500, v) for v in range(200)} for t in range(steps)}))
        tracemalloc.start()
        vehicle_trace.VehicleTrace(path, None, 2)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


PIECES = st.binary(max_size=3) | st.sampled_from([b"e999", b"-", b":", b"9", b'"', b"<a>", b"</timestep>"])


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 600), st.integers(0, 3), PIECES), max_size=3), st.booleans())
def test_a_damaged_file_gives_usable_links_or_a_clear_error(replay, edits, zipped):
    content = b'<?xml version="1.0" encoding="UTF-8"?>' + TRAFFIC.encode()
    content = bytearray(gzip.compress(content, mtime=0) if zipped else content)
    for start, length, piece in edits:
        content[start : start + length] = piece
    try:
        trace = replay(bytes(content))
    except BadInput as error:
        assert "trace.xml" in str(error)
    else:
        assert all(np.isfinite(trace.at(time_s).gain).all() for time_s in (0, 1.5, 99))
