import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import airloom
from airloom.loading import bundled
from airloom_core.scenario.files import parse_assignment, result_keys, to_toml

KEYS = sorted(result_keys(airloom.Scenario()))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


@pytest.mark.parametrize("name", bundled())
def test_a_resolved_scenario_reads_back_the_same(name):
    scenario = airloom.load_scenario(name)
    assert scenario.description
    assert airloom.load_scenario(tomllib.loads(to_toml(scenario))) == scenario


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"snr_db": 3}, "did you mean channel.snr_db"),
        ({"channel.fading": "raleigh"}, "channel.fading: it should be 'none', 'rayleigh' or 'rician'"),
        ({"devices.count": 0}, "devices.count: it should be greater than or equal to 1"),
        ({"channel.snr_db": float("nan")}, "channel.snr_db"),
        ({"channel": 3}, "channel: this is a table"),
        ({"format_version": 3}, "upgrade"),
    ],
)
def test_an_error_names_the_key_and_the_fix(changes, message):
    with pytest.raises(airloom.BadInput, match=message):
        airloom.load_scenario({}, changes)


@given(st.sampled_from(KEYS), VALUES)
def test_any_value_of_any_key_is_stored_faithfully_or_refused_by_name(key, value):
    try:
        scenario = airloom.load_scenario({}, {key: value})
    except airloom.BadInput as error:
        assert key.partition(".")[0] in str(error)
    else:
        assert to_toml(airloom.load_scenario(tomllib.loads(to_toml(scenario)))) == to_toml(scenario)


@pytest.mark.parametrize(
    ("text", "value"),
    [("3", 3), ("-4.5", -4.5), ("mnist", "mnist"), ("[1, 2]", [1, 2]), ("a:b", "a:b"), ("", None)],
)
def test_a_set_value_is_toml_or_bare_text(text, value):
    assert parse_assignment(f"key={text}") == ("key", value)


def test_a_path_is_relative_to_its_file_or_to_where_it_was_typed(tmp_path, monkeypatch):
    (tmp_path / "study").mkdir()
    (tmp_path / "study" / "s.toml").write_bytes('\ufeff[channel]\r\ntrace = "snr.csv"\r\n'.encode())
    monkeypatch.chdir(tmp_path)
    scenario = airloom.load_scenario("study/s.toml", {"mobility.trace": "cars.xml"})
    assert scenario.channel.trace == tmp_path / "study" / "snr.csv"
    assert scenario.mobility.trace == tmp_path / "cars.xml"


def test_own_data_without_a_scenario_starts_from_the_defaults_and_not_the_demo():
    assert airloom.load_scenario().is_twin
    assert not airloom.load_scenario(changes={"data.path": "d.csv", "data.label": "ok"}).is_twin


def test_a_scenario_key_given_as_an_option_is_pointed_to_its_place():
    with pytest.raises(airloom.BadInput, match=r"seed: no such option.*set="):
        airloom.run(seed=3)
