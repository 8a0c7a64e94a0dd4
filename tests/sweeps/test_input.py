import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import airloom
from airloom.commands.sweep import parse_grid
from airloom.sweeps.plan import read_plan
from tests.sweeps.helpers import sweep

TEXT = st.text("ab ,[]{}'\"\\=", max_size=5)


@given(st.lists(st.one_of(st.integers(), st.booleans(), TEXT, st.lists(TEXT)), min_size=1, max_size=5))
def test_commas_part_values_except_in_brackets_and_quotes(values):
    assert parse_grid([f"key={','.join(map(json.dumps, values))}"]) == {"key": values}


def test_bare_words_are_text_and_nothing_is_the_default():
    assert parse_grid(["a.b=mrc, my:rule,-4,"]) == {"a.b": ["mrc", "my:rule", -4, None]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"vary": {"channel.snr": [1]}}, "did you mean channel.snr_db"),
        ({"vary": {"channel.snr_db": [1, 1.0]}}, "given twice"),
        ({"vary": {"channel.snr_db": []}}, "at least 1"),
        ({"vary": {"channel.snr_db": 4}}, "valid list"),
        ({"vary": {"channel.snr_db": [1, "loud"]}}, "valid number"),
        ({"vary": {"allocation.policy": ["equal", "equl"]}}, "did you mean equal"),
        ({"vary": {"seed": [1, 2]}}, "same seeds"),
        ({"vary": {"model.c": [1]}, "tune": {"model.c": [2]}}, "twice"),
        ({"vary": {"model.c": range(1, 10**12)}}, "the limit is"),
        ({"seeds": 10**12}, "the limit is"),
        ({"seeds": 0}, "at least one"),
        ({"seeds": [-1]}, "from 0"),
        ({"seeds": [1, 2], "tune_seeds": [2]}, "other seeds"),
        ({"series": {"a": {"sets": {}}}}, "did you mean set"),
        ({"series": {"a": {"vary": {"model.c": [1]}}}}, "does not vary"),
        ({"x": "round", "y": "train_loss", "tune": {"model.c": [1, 2]}}, "metric of the whole run"),
        ({"changes": {"model.c": 3}, "vary": {"model.c": [1, 2]}}, "also varied"),
        ({"changes": {"model.c": 3}, "series": {"a": {"set": {"model.c": 1}}}}, "by a series"),
        ({"series": {"a": {"set": {"model.c": 1}, "tune": {"model.c": [2]}}}}, "keep one"),
        ({"y": "acuracy"}, "did you mean accuracy"),
        ({"x": "model.c"}, "no varied key"),
        ({"jobs": 0}, "jobs"),
        ({"runtime": "rai"}, "runtime"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(tmp_path, arguments, message):
    with pytest.raises(airloom.BadInput, match=message):
        sweep(tmp_path / "out", **arguments)
    assert not (tmp_path / "out").exists()


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(airloom.BadInput, match="not a sweep's"):
        sweep(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_sweep_files_paths_are_relative_to_it_and_arguments_add_to_it(tmp_path):
    (tmp_path / "base.toml").write_text("seed = 7")
    text = 'scenario = "base.toml"\nseeds = 2\n[vary]\nchannel.trace = ["a.csv"]\nmodel.c = [1, 2]'
    (tmp_path / "plan.toml").write_text(text)
    plan = read_plan(tmp_path / "plan.toml", vary={"model.c": [3]}, seeds=None)
    (scenario,) = (plan.load(point.changes).scenario for point in plan.points())
    assert (scenario.channel.trace, scenario.model.c) == (tmp_path / "a.csv", 3)
    assert plan.seed_lists(scenario.seed)[0] == [7, 8]


def test_labels_show_the_values_that_a_series_holds():
    vary = {"model.c": [1, 2], "allocation.high_db+allocation.low_db": [9]}
    series = {"held": {"set": {"model.c": 5, "allocation.low_db": 0}}}
    (point,) = read_plan({}, vary=vary, series=series).points()
    assert (point.labels["model.c"], point.labels["allocation.low_db"]) == (5, 0)
    assert point.changes == {"model.c": 5, "allocation.high_db": 9, "allocation.low_db": 0}


def test_scenarios_of_one_name_get_default_folders_of_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = set()
    for name in "aba":
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / "scenario.toml").write_text("[training]\nrounds = 1")
        folders.add(airloom.sweep(f"{name}/scenario.toml", seeds=1, figure=False).folder)
    assert len(folders) == 2
