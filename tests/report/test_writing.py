"""When and where reports are written, and from what."""

import json
import signal
import subprocess
import sys

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

import airloom
from airloom.charts.parts import thinned
from airloom.report import html
from airloom.report.page import write_report
from airloom.report.tally import BlockTally
from airloom_core.errors import BadInput
from airloom_core.formats import reader
from tests.report.folders import large_run
from tests.running import AIRLOOM, run, wait_until


def content(report):
    return json.loads(report.read_text().partition('id="content">')[2].partition("</script>")[0])


def chart_names(report):
    return {chart["name"] for section in content(report)["sections"] for chart in section["charts"]}


def test_a_report_needs_no_heavy_library(twin, tmp_path):
    code = (
        "import sys, pathlib, airloom.report.page as page;"
        "page.write_report([pathlib.Path(sys.argv[1])], pathlib.Path(sys.argv[2]));"
        "print(*{'altair', 'numba', 'pandas', 'scipy', 'vl_convert'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code, twin.folder, tmp_path / "r.html"]) == b"\n"
    assert (tmp_path / "r.html").read_bytes() == (twin.folder / "report.html").read_bytes()


def test_a_damaged_cache_is_made_again(twin, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    whole = html.document(None)
    (kept,) = (tmp_path / "airloom").iterdir()
    kept.write_bytes(kept.read_bytes()[:1000])
    assert html.document(None) == whole


@pytest.mark.parametrize("name", ["notes.html", "rounds.csv", "link.html", "."])
def test_only_a_report_is_ever_replaced(copy, name):
    (copy / "notes.html").write_text("<!doctype html>mine")
    (copy / "link.html").symlink_to("notes.html")
    before = {path: path.read_bytes() for path in copy.iterdir()}
    with pytest.raises(BadInput, match="is not an Airloom report"):
        write_report([copy], copy / name)
    assert before == {path: path.read_bytes() for path in copy.iterdir()}


def test_a_failing_report_loses_no_run(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("airloom.report.content.of_run", lambda run: 1 / 0)
    result = run(tmp_path, report=True, hosts=1)
    assert result.status == "completed"
    assert "has no report: division by zero" in capsys.readouterr().err
    assert "report.html" not in str(result)


def test_a_failed_run_gets_a_report_with_its_error(tmp_path):
    with pytest.raises(airloom.RunFailed) as failure:
        run(tmp_path, {"data.name": "synthetic", "training.learning_rate": 1e6}, report=True, hosts=1)
    shown = content(next(tmp_path.glob("*/report.html")))
    assert shown["status"] == "failed"
    assert str(failure.value) in shown["alert"]


def test_an_interrupted_run_gets_a_report_that_does_not_outlive_it(tmp_path):
    out = tmp_path / "run"
    command = [
        *AIRLOOM,
        "run",
        "demo",
        "--realtime=0.2",
        "--hosts=1",
        "--set=training.rounds=6",
        f"--out={out}",
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        wait_until((out / "checkpoint.npz").exists)
        process.send_signal(signal.SIGTERM)
    assert content(out / "report.html")["status"] == "interrupted"
    assert "map" in chart_names(out / "report.html")
    airloom.resume(out, report=False, progress=False, hosts=1)
    assert not (out / "report.html").exists()


def test_a_killed_run_is_shown_up_to_its_last_whole_row(copy):
    (copy / "summary.json").unlink()
    for table in copy.glob("*.csv"):
        table.write_bytes(table.read_bytes()[:-9])
    write_report([copy], copy / "report.html")
    shown = content(copy / "report.html")
    assert (shown["status"], shown["tiles"][1]["value"]) == ("unfinished", "7")


def test_a_report_runs_none_of_the_scenarios_code_and_outlives_its_trace(copy):
    scenario = (copy / "scenario.toml").read_text().replace('"power_law"', '"absent:loss"')
    (copy / "scenario.toml").write_text(scenario)
    write_report([copy], copy / "report.html")
    assert "map" in chart_names(copy / "report.html")
    (copy / "scenario.toml").write_text(scenario.replace("[mobility]", '[mobility]\ntrace = "gone.xml"'))
    write_report([copy], copy / "report.html")
    assert "map" not in chart_names(copy / "report.html")
    assert "gone.xml" in content(copy / "report.html")["notes"][-1]


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("rounds.csv", "accuracy", "score", "no column accuracy"),
        ("rounds.csv", "\n2,", "\ntwo,", "two"),
        ("summary.json", '"rounds": 8', '"rounds": 9', "8 whole rows for 9 rounds"),
        ("transmissions.csv", "\n2,0,", "\n2,10,", "not one of the run's 10"),
        ("vehicles.csv", "\n2,0,", "\n-2,0,", "round below 1"),
        ("summary.json", '"energy_j"', '"joules"', "energy_j is missing"),
    ],
)
def test_a_damaged_file_is_named(copy, file, old, new, cause):
    (copy / file).write_text((copy / file).read_text().replace(old, new))
    with pytest.raises(BadInput, match=f"{copy}/.*{cause}"):
        write_report([copy], copy / "report.html")


def test_tallies_do_not_depend_on_batches_or_rollbacks(tmp_path, monkeypatch):
    path = large_run(tmp_path / "run", devices=50, rounds=700, per_round=7) / "transmissions.csv"
    whole, sent = path.read_bytes(), pandas.read_csv(path)
    monkeypatch.setattr(reader, "_BATCH_BYTES", 3000)
    tally = BlockTally(path.parent, 50)
    for size in (10, 5000, 200_001, 90_000, len(whole)):
        path.write_bytes(whole[:size])
        tally.catch_up()
    np.testing.assert_array_equal(tally.by_route, pandas.crosstab(sent.route, sent.device))
    np.testing.assert_allclose(tally.radio_j, sent.groupby("device").energy_j.sum())
    grid = pandas.crosstab((sent["round"] - 1) // tally.grid_rounds, sent.device // tally.grid_devices)
    np.testing.assert_array_equal(tally.grid[: len(grid)], grid)
    assert {1, 700} < tally.stations.keys()
    for number, stations in tally.stations.items():
        active = sent.device[sent["round"] == number]
        assert stations.tolist() == [k % 2 if k in active.values else -1 for k in range(50)]


@given(st.lists(st.floats(width=32), max_size=200))
def test_thinning_keeps_the_ends_and_the_extremes(numbers):
    values = np.array(numbers)
    known, kept = values[np.isfinite(values)], values[thinned(values, 20)]
    assert len(kept) <= 20
    if known.size:
        assert (kept[0], kept[-1], kept.min(), kept.max()) == (known[0], known[-1], known.min(), known.max())


def test_a_report_shows_public_images_and_never_the_users_own(tmp_path, centralized):
    rng = np.random.default_rng(0)
    np.savez(tmp_path / "scans.npz", x=rng.random((120, 8, 8)), y=np.arange(120) % 2)
    changes = {"loop": "centralized", "channel.uplink": "analog", "allocation.blocks": 10}
    result = run(tmp_path, changes | {"data.path": tmp_path / "scans.npz"}, report=True, hosts=1)
    assert "data:image/png" not in str(content(result.folder / "report.html"))
    assert "received_images" in result.charts
    assert "received_images" in chart_names(centralized.folder / "report.html")


def test_only_the_devices_that_delivered_are_counted(tmp_path):
    changes = {"scheduling.policy": "round_robin", "scheduling.per_round": 1, "training.rounds": 2}
    result = run(tmp_path, changes, report=True, hosts=1)
    assert "2 rounds from 2 of 10 devices" in str(result)
    assert "2 of 10 devices heard" in content(result.folder / "report.html")["facts"]
