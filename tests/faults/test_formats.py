"""Runs that earlier releases stored, and tables and parts that change between releases."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import airloom
from airloom.report.page import write_report
from airloom.report.tally import BlockTally
from airloom_core.errors import BadInput, RunFailed
from airloom_core.formats.checkpoint import Checkpoint, check_scenario
from airloom_core.formats.folder import RunFolder
from airloom_core.formats.migrations import FIRST_COLUMNS, CheckpointParts
from airloom_core.formats.reader import NUMBER, Tail, read_frame, rounds_of
from airloom_core.formats.records import Records, RoundRow, Transmission
from airloom_core.formats.summary import processor, versions
from airloom_core.formats.writer import TableWriter
from airloom_core.provenance import NUMERIC_LIBRARIES
from ap_server.control.scheduling.round_robin import RoundRobin
from tests.faults.helpers import play, resume, summary
from tests.running import rows

STORED = Path(__file__).with_name("formats")
RUNS = sorted(STORED.glob("*/*/"))
ENERGY_OF_SELECTION = ("compute_energy_j", "energy_j", "virtual_time_s", "start_s")
"""Release 0.1.0 did not charge for the selection of `active`."""


def assert_same_as_unbroken(folder, unbroken, but):
    """To the bit on the libraries and the kind of CPU that stored the run, and else to rounding.

    The SVM's compiled kernels round differently on each model of CPU, and a run does not record the model.
    """
    then = summary(unbroken)
    same_libraries = all(then["versions"][name] == versions()[name] for name in NUMERIC_LIBRARIES)
    is_svm = airloom.Result(folder).scenario.loop == "centralized"
    if then["processor"] == processor() and same_libraries and not is_svm:
        assert summary(folder)["model_sha256"] == then["model_sha256"]
    with np.load(folder / "model.npz") as ours, np.load(unbroken / "model.npz") as theirs:
        np.testing.assert_allclose(ours["weights"], theirs["weights"], atol=1e-4)
    for name in (path.stem for path in unbroken.glob("*.csv")):
        ours, theirs = read_frame(folder, name), read_frame(unbroken, name)
        columns = [c for c in FIRST_COLUMNS[name] if c not in ("model_sha256", *but) and "wall_time" not in c]
        pandas.testing.assert_frame_equal(ours[columns], theirs[columns], rtol=1e-4, atol=1e-12, obj=name)


@pytest.mark.parametrize("run", RUNS, ids=lambda path: path.name)
def test_a_run_that_an_earlier_release_left_unfinished_opens_reports_and_resumes(tmp_path, run):
    folder = shutil.copytree(run, tmp_path / "run")
    before = airloom.Result(folder)
    assert len(before.table("rounds")) == before.rounds and "interrupted" in str(before)
    write_report([folder], folder / "report.html")

    result = resume(folder, report=True)
    assert result.status == "completed" and result.rounds > before.rounds
    assert any("begun by an earlier Airloom" in note for note in result.notes)
    assert rows(run, "rounds")[0].items() <= rows(folder, "rounds")[0].items()
    assert all(None not in row for row in rows(folder, "rounds") + rows(folder, "transmissions"))
    assert result.charts.keys() & {"accuracy_by_rounds", "loss_by_rounds"}
    if (run / "unbroken").exists():
        assert_same_as_unbroken(folder, run / "unbroken", ENERGY_OF_SELECTION * (run.name == "active"))


def test_a_key_that_an_old_checkpoint_never_set_cannot_be_changed(tmp_path):
    folder = shutil.copytree(STORED / "0.1.0/scaffold", tmp_path / "run")
    assert RunFolder(folder).scenario().training.forgetting == 0.1
    path = folder / "scenario.toml"
    path.write_text(path.read_text().replace("[training]", "[training]\nforgetting = 0.0"))
    with pytest.raises(BadInput, match=r"training\.forgetting has changed from 0\.1 to 0\.0"):
        check_scenario(RunFolder(folder))


def test_only_a_scenario_of_format_1_keeps_its_defaults():
    tables = {"training": {"algorithm": "scaffold"}, "channel": {"uplink": "aircomp"}}
    old = airloom.load_scenario(tables | {"format_version": 1})
    assert (old.training.forgetting, old.devices.cycles_per_sample) == (0.1, 7000)
    assert not airloom.load_scenario(tables).training.forgetting


@settings(max_examples=40, deadline=None)
@given(st.integers(0, 700), st.integers(0, 5), st.booleans())
def test_a_checkpoints_mark_survives_new_columns(tmp_path_factory, kept, later, replays):
    path = tmp_path_factory.mktemp("marks") / "own.csv"
    table = TableWriter(path, ["n", "text"], None, replays=False)
    table.append([[n, "a,b"] for n in range(kept)])
    mark = json.loads(json.dumps(table.sync()))
    table.append([[n, "c"] for n in range(later)])
    table.close()
    for _ in range(2):  # as after a crash that came before the next checkpoint
        table = TableWriter(path, ["n", "new", "text"], mark, replays)
        table.append([[n, None, "c"] for n in range(later)] + [[9, 1, "d"]])
        table.check_replayed()
        table.close()
    middle = [*(f'{n},,"a,b"' for n in range(kept)), *(f"{n},,c" for n in range(later))]
    assert path.read_text().splitlines() == ["n,new,text", *middle, "9,1,d"]


def test_logged_figures_may_appear_in_any_round_and_text_stays_text(tmp_path):
    texts = ["=1+1", "007", "NA", "true", 'a,"b"', "'", "", "nan", "-3"]
    records, tail, seen = Records(tmp_path, {}), rounds_of(tmp_path), []
    records.add_round(RoundRow(1), [])
    for number, text in enumerate(texts, 2):
        seen += [n for batch in tail.batches() for n in batch["round"]]
        records.add_round(RoundRow(number, logged={"@note, mine": text, f"f{number}": number / 3}), [])
    records.add_round(RoundRow(11, logged={"lines": "a\nb"}), [])
    with pytest.raises(RunFailed, match="has a column loss of its own"):
        records.add_round(RoundRow(12, logged={"loss": 1.0}), [])
    records.close()
    assert seen + [n for batch in tail.batches() for n in batch["round"]] == list(range(1, 12))
    table = read_frame(tmp_path, "rounds")
    assert table["@note, mine"][1:-1].tolist() == texts
    assert table.f4.dropna().to_dict() == {3: 4 / 3}
    assert not any(
        cell.startswith(("=", "@")) for row in rows(tmp_path, "rounds") for cell in (*row, *row.values())
    )


def test_a_column_or_table_that_a_folder_lacks_reads_as_empty():
    folder = STORED / "0.1.0/federated"
    (batch,) = Tail(folder / "transmissions.csv", {"round": "i8", "later": NUMBER}).batches()
    assert np.isnan(batch["later"]).all() and batch["round"].min() == 1
    assert not list(Tail(folder / "later.csv", {"round": "i8"}).batches())


def test_numbered_uavs_count_as_the_route_through_a_uav(tmp_path):
    records = Records(tmp_path, {})
    sent = [
        Transmission(1, k, "update", route, "delivered") for k, route in enumerate(["bs", "uav1", "uav12"])
    ]
    records.add_round(RoundRow(1), sent)
    records.close()
    tally = BlockTally(tmp_path, 3)
    tally.catch_up()
    assert tally.by_route.tolist() == [[1, 0, 0], [0, 1, 1]]


def test_a_built_in_part_under_other_names_is_an_error_until_it_is_migrated():
    @dataclass
    class Renamed:
        __module__ = "ap_server.later"
        turn: int = 0
        laps: int = 0

    checkpoint, scheduler, later = Checkpoint(), RoundRobin(), Renamed()
    scheduler.next = 7
    checkpoint.keep({"scheduler": scheduler})
    with pytest.raises(RunFailed, match=r"scheduler holds \['next'\] in place of \['laps', 'turn'\]"):
        checkpoint.restore({"scheduler": later})
    with pytest.raises(RunFailed, match="world is missing"):
        checkpoint.restore({"scheduler": RoundRobin(), "world": later})
    with pytest.raises(RunFailed, match="scheduler is no part"):
        checkpoint.restore({})
    parts = CheckpointParts(checkpoint.parts)
    parts.rename("scheduler", to="stage")
    parts.rename("stage", "next", to="turn")
    parts.add("stage", "laps", value=2)
    parts.add("world")
    checkpoint.restore({"stage": later, "world": Renamed()})
    assert later == Renamed(7, 2)


def test_scaffold_under_a_lossless_compressor_is_plain_scaffold(tmp_path):
    changes = {"training.algorithm": "scaffold", "training.rounds": 4, "data.partition": "shards"}
    plain = play(tmp_path / "plain", changes, hosts=1)
    lossless = play(
        tmp_path / "all", changes | {"compression.method": "top_k", "compression.keep": 1}, hosts=1
    )
    np.testing.assert_allclose(lossless.model.weights, plain.model.weights, atol=1e-6)
