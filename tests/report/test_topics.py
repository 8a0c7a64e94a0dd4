"""The charts of runs with several UAVs, a buffer, batteries and logged figures, against the runs' tables."""

import numpy as np
import pytest

import airloom
from airloom.charts import words
from airloom.report import content
from airloom.report.page import write_figures
from airloom.report.record import Record
from airloom.report.tally import BlockTally
from airloom_core.formats import reader
from airloom_core.formats.records import Records, RoundRow, Transmission
from tests.report.test_page import marks
from tests.running import run

ODD_NAME = '../"]+x\\ <b>'
POLICY = f"""
import airloom

def policy(seen):
    log = {{{ODD_NAME!r}: seen.round / 2, "mood": "gut, süß"}}
    to_m = [[900, 0], [-900, 0], [0, 900]]
    return airloom.Orders(seen.devices[:6], station=(seen.devices[:6] + seen.round) % 4, uav_m=to_m, log=log)
"""


@pytest.fixture(scope="module")
def swarm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("swarm")
    (folder / "steer.py").write_text(POLICY, "utf-8")
    changes = {"control.policy": "steer:policy", "code_dir": str(folder), "training.rounds": 5}
    changes |= {"relay.count": 3, "relay.battery_j": 1e5, "devices.battery_j": 2, "devices.cpu_hz": 1e6}
    changes |= {
        "channel.downlink": "digital",
        "channel.total_bandwidth_hz": 1e6,
        "channel.packet_error_rate": 0.1,
    }
    return run(folder, changes, report=True, hosts=1)


def drawn(chart, layer=0):
    """The columns of each series of a chart, by its name."""
    spec = chart.spec if "data" in chart.spec else chart.spec["layer"][layer]
    return {row.get("series"): row for row in spec["data"]["values"]}


def test_the_map_has_the_uavs_where_a_controller_flew_them(swarm, visit):
    page = visit(swarm.folder / "report.html")
    page.get_by_label("Time", exact=True).fill("3")
    page.get_by_text("Round 4, at").wait_for()
    flown = swarm.table("uavs").query("round == 3")[["x_m", "y_m"]].to_numpy()
    assert np.abs(flown - swarm.scenario.geometry.uav_m).max(axis=1).min() > 1
    symbols = marks(page, "map", "symbol")
    signs = {mark["label"]: (mark["x"], mark["y"]) for mark in symbols if "colour" in mark}
    np.testing.assert_allclose([signs[f"UAV {uav}"] for uav in range(3)], flown, atol=0.06)
    links = {mark["device"]: (mark["to_x"], mark["to_y"]) for mark in symbols if mark.get("route")}
    stations = np.vstack([swarm.scenario.geometry.bs_m, flown])
    np.testing.assert_allclose(
        [links[device] for device in range(6)], stations[(np.arange(6) + 4) % 4], atol=0.06
    )
    assert sum(mark.get("series") == "Handover" for mark in symbols) == 6 * 3
    assert "24 handovers" in page.inner_text("main")
    assert page.locator("svg text", has_text=ODD_NAME).count() == 2


def test_costs_turns_and_batteries_are_those_of_the_tables(swarm):
    charts, devices = swarm.charts, swarm.table("devices").groupby("device")
    spent_j = (devices.compute_j.sum() + devices.radio_j.sum()).reindex(range(10), fill_value=0)
    np.testing.assert_allclose(drawn(charts["batteries"])["Left"]["amount"], 2 - spent_j, 1e-5)
    assert drawn(charts["selection"])["Used"]["amount"] == [5] * 6 + [0] * 4
    sent = swarm.table("transmissions")
    share = (sent.bandwidth_hz * sent.airtime_s).sum() / (1e6 * swarm.virtual_time_s)
    assert sum(drawn(charts["band_by_device"])[""]["amount"]) == pytest.approx(100 * share, 1e-4)
    assert sum(drawn(charts["lost_packets"])["Packets"]["y"][:-1]) == sent.retransmissions.sum() > 0
    by_route = sent.route.value_counts()[["uav", "uav1", "uav2"]]
    assert drawn(charts["blocks_by_uav"])[""]["amount"] == by_route.tolist()
    assert {"propulsion", "uav_batteries", "downlink"} < charts.keys()
    assert not {"epsilon", "sum_error", "outcomes", "logged_mood"} & charts.keys()
    assert drawn(charts[f"logged_{ODD_NAME}"])[""]["y"] == [0.5, 1, 1.5, 2, 2.5]


def test_the_timeline_has_the_metered_times(swarm, twin):
    for result in (swarm, twin):
        chart, devices = result.charts["timeline"], result.table("devices")
        divisor = words.scaled_unit(result.virtual_time_s, "s")[0]
        for name, column in (("Computes", "compute_s"), ("Sends", "radio_s")):
            bars = drawn(chart)[name]
            lengths_s = np.bincount(bars["device"], np.subtract(bars["end"], bars["start"]) * divisor)
            np.testing.assert_allclose(lengths_s, devices.groupby("device")[column].sum(), 1e-3, 1e-4)


def test_a_buffered_run_shows_staleness_and_jobs_that_end_late(tmp_path):
    speeds_hz = [1e9, 1e9, 1e9, 1e6]
    changes = {"devices.count": 4, "devices.cpu_hz": speeds_hz, "training.buffer": 2, "training.rounds": 30}
    result = run(tmp_path, changes, hosts=1)
    assert result.table("devices").query("device == 3")["round"].min() > 20
    assert 3 in drawn(result.charts["timeline"])["Computes"]["device"]
    counts = result.table("transmissions").query("status == 'delivered'").staleness.value_counts()
    assert drawn(result.charts["staleness_histogram"])[None]["uploads"] == counts.sort_index().tolist()


def test_uploads_that_were_lost_or_broken_off_count_and_handovers_span_batches(tmp_path, monkeypatch):
    rng, records = np.random.default_rng(0), Records(tmp_path, {})
    routes, statuses = ["bs", "uav", "uav1", "uav12"], ["delivered", "lost", "out_of_reach", "empty"]
    chosen = rng.integers(4, size=(100, 3))
    for number, own in enumerate(chosen, 1):
        sent = [
            Transmission(number, k, "update", routes[own[k]], statuses[number % 4], energy_j=1.0)
            for k in range(3)
        ]
        records.add_round(RoundRow(number), sent)
    records.close()
    monkeypatch.setattr(reader, "_BATCH_BYTES", 700)
    tally = BlockTally(tmp_path, 3)
    tally.catch_up()
    assert tally.radio_j.tolist() == [100] * 3
    assert [tally.statuses[status].sum() for status in statuses] == [75] * 4
    assert tally.by_station[[0, 1, 2, 13]].tolist() == np.bincount(chosen.ravel()).tolist()
    assert tally.handovers == np.count_nonzero(np.diff(chosen, axis=0))


def test_a_logged_name_makes_no_path(swarm, tmp_path, monkeypatch):
    monkeypatch.setattr("airloom.charts.chart.Chart.render", lambda chart, kind: b"")
    saved = write_figures([swarm.folder], tmp_path / "figures", None)
    assert {path.parent for path in saved} == {tmp_path / "figures"}
    assert len(saved) == len(swarm.charts)


def test_the_words_are_true_of_the_run(twin):
    changed = airloom.load_scenario("twin-mnist", {"devices.count": 50, "twin.deadline_s": 30})
    assert words.outline(changed).endswith("on mnist: 50 vehicles, 1 UAV, a deadline of 30 s")
    shown = content.of_run(Record(twin.folder))
    assert twin.scenario.description not in str(shown)
    assert len({heading.split()[-1] for heading in shown["details"]["head"] if heading.endswith("J")}) == 1
    assert words.energy_split({"energy_j": 3.002, "compute_energy_j": 0.002, "radio_energy_j": 3}).startswith(
        "0.002 J"
    )
    missed = {"target_met": False, "target": "training loss proved within 1% of its optimum"}
    assert "proved" not in words.target(missed)
