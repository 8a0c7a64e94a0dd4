"""Setting keys: merging, implied methods, keys without effect, suggestions, and what a run records."""

import tomllib

import pytest

import airloom
from airloom.loading import bundled, load
from airloom.running import idle_lines
from airloom_core.scenario.assumptions import assumptions
from airloom_core.scenario.declarations import Condition, value_of
from airloom_core.scenario.keys import KEYS
from tests.running import cli, run


@pytest.mark.parametrize("key", KEYS)
def test_every_key_declares_when_it_has_an_effect(key):
    assert KEYS[key].declared(Condition), "add a condition, or ALWAYS, to the key's Annotated type"
    KEYS[key].condition.missing(airloom.Scenario())  # fails if a condition names a key that does not exist


def test_a_nested_table_changes_only_the_keys_that_it_names():
    nested = airloom.load_scenario("fedavg-mnist", {"channel": {"snr_db": 0}, "training": {}})
    assert nested == airloom.load_scenario("fedavg-mnist", {"channel.snr_db": 0})
    assert (nested.channel.uplink, nested.training.rounds) == ("analog", 40)
    both = airloom.load_scenario({"channel.uplink": "analog", "channel": {"snr_db": 3}}).channel
    assert (both.uplink, both.snr_db) == ("analog", 3)


def test_settings_merge_and_none_removes_one():
    base = {"model": {"settings": {"a": 1, "b": 2, "inner": {"x": 1}}}}
    changes = {"model": {"settings": {"b": None, "c": None, "inner": {"y.z": 2}}}}
    assert airloom.load_scenario(base, changes).model.settings == {"a": 1, "inner": {"x": 1, "y.z": 2}}


@pytest.mark.parametrize("value", [[1, None], object()])
def test_a_setting_that_cannot_be_stored_is_refused_by_name(value):
    with pytest.raises(airloom.BadInput, match=r"model.settings: scenario.toml cannot hold odd"):
        airloom.load_scenario({}, {"model.settings.odd": value})


@pytest.mark.parametrize(
    ("changes", "key", "method"),
    [
        ({"scheduling.per_round": 3}, "scheduling.policy", "random"),
        ({"scheduling.per_round": 3, "scheduling.window": 5}, "scheduling.policy", "proportional_fair"),
        ({"data.alpha": 0.5}, "data.partition", "dirichlet"),
        ({"model.hidden": [8]}, "model.kind", "mlp"),
        ({"compression.bits": 2}, "compression.method", "quantise"),
        ({"compression.bits": 2, "compression.keep": 0.5}, "compression.method", "none"),
        ({"data.alpha": 0.5, "data.partition": "iid"}, "data.partition", "iid"),
    ],
)
def test_a_key_chooses_its_method_where_none_is_chosen(changes, key, method):
    assert value_of(airloom.load_scenario({}, changes), key) == method
    assert value_of(airloom.load_scenario(changes), key) == method


@pytest.mark.parametrize(
    ("changes", "needs"),
    [
        ({"training.momentum": 0.9}, 'training.algorithm = "fedavgm" or "fedadam"'),
        ({"data.partition": "iid", "data.alpha": 0.1}, 'data.partition = "dirichlet"'),
        ({"channel.snr_db": 3, "mobility.speed_km_per_h": 9}, "channel.snr_db unset"),
        ({"scheduling.settings.k": 3}, "a module:name of your own"),
    ],
)
def test_a_change_without_effect_is_refused_with_what_it_needs(tmp_path, changes, needs):
    with pytest.raises(airloom.BadInput, match=f"has no effect on this run; it needs {needs}"):
        run(tmp_path, changes)
    assert not list(tmp_path.iterdir())


def test_a_key_that_the_users_code_takes_has_an_effect_and_keeps_that_codes_default(tmp_path):
    (tmp_path / "mine.py").write_text(
        "def pick(candidates, window, per_round=1):\n    return candidates.devices[: int(window) + per_round]\n"
    )
    result = run(tmp_path, {"code_dir": tmp_path, "scheduling.policy": "mine:pick", "scheduling.window": 2})
    assert set(result.table("rounds").scheduled) == {3}


@pytest.mark.parametrize("name", bundled())
def test_a_bundled_scenario_has_no_key_without_effect(name):
    assert idle_lines(load(name, {})) == []


def test_a_run_prints_its_assumptions_and_its_files_idle_keys_and_a_repeat_lists_none(tmp_path):
    (tmp_path / "s.toml").write_text("[training]\nrounds = 1\nmomentum = 0.5\n")
    first = cli(
        "run", "s.toml", "--out", "a", "--no-report", "--set", "training={local_steps=2}", cwd=tmp_path
    )
    stored = airloom.Result(tmp_path / "a").summary["assumptions"]
    assert len(stored) == 4 and all(line in first.stderr for line in stored)
    assert "No effect: training.momentum" in first.stderr
    assert idle_lines(load(tmp_path / "a", {})) == []


@pytest.mark.parametrize(
    ("channel", "words"),
    [
        ({}, "share 1 MHz for each scheduled device"),
        ({"total_bandwidth_hz": 2e7}, "share 20 MHz,"),
        ({"uplink": "analog"}, "one band of 1 MHz"),
        ({"uplink": "aircomp", "total_bandwidth_hz": 5e5}, "one band of 0.5 MHz"),
        ({"trace": "snr.csv"}, "no fading"),
        ({"trace": "snr.csv", "fading": "rayleigh"}, "Rayleigh fading"),
    ],
)
def test_the_assumptions_describe_the_band(channel, words):
    assert words in assumptions(airloom.load_scenario({"channel": channel}))[0]


def test_a_run_records_the_values_in_effect_and_a_new_run_from_it_works_them_out_again(tmp_path):
    first = run(tmp_path, {"scheduling.policy": "random", "training.local_steps": 1}, scenario={})
    path = first.folder / "scenario.toml"
    tables = tomllib.loads(path.read_text())
    assert (tables["training"]["rounds"], tables["model"]["kind"]) == (30, "logistic")
    assert (tables["scheduling"]["per_round"], tables["allocation"]["blocks"]) == (5, 10)
    assert (tables["data"]["partition"], tables["channel"]["fading"]) == ("iid", "rayleigh")
    assert run(tmp_path, scenario=first.folder).model_sha256 == first.model_sha256

    path.write_text(path.read_text().replace("\nrounds = 30", "\nrounds = 2"))
    for source in (first.folder, airloom.Result(first.folder).scenario):
        second = run(tmp_path, {"model.hidden": [32], "devices.count": 50}, scenario=source).scenario
        assert (second.scheduling.per_round, second.allocation.blocks, second.training.rounds) == (25, 50, 2)
        # 64·32 + 32·10 products against 64·10
        assert second.devices.cycles_per_sample > 3 * first.scenario.devices.cycles_per_sample
    assert airloom.load_scenario(first.folder, {"channel.trace": "snr.csv"}).channel.fading == "none"


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("training.weight_decay", "training.l2"),
        ("training.lr", "training.learning_rate"),
        ("lr", "training.learning_rate"),
        ("training.learning_rat", "training.learning_rate"),
        ("channel.snr", "channel.snr_db"),
        ("chanel.snr_db", "channel.snr_db"),
        ("training.seed", "seed"),
        ("training.clients_per_round", "scheduling.per_round"),
        ("training.beta3", None),
        ("training.l1", None),
        ("training.alpha", None),
        ("training.patience", None),
        ("twin.min_local_steps", None),
    ],
)
def test_a_key_is_suggested_only_if_it_means_the_same(given, meant):
    with pytest.raises(airloom.BadInput, match="no such key") as refusal:
        airloom.load_scenario({}, {given: 1})
    assert str(refusal.value).partition("did you mean ")[2] == (f"{meant}?" if meant else "")
