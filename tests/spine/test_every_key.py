"""Properties of all keys, checked against real runs. AIRLOOM_EVERY_KEY=1 tries every case, not a sample."""

import math
import os
import random
from contextlib import suppress

import numpy as np
import pytest

import airloom
from airloom_core.effect import idle_keys
from airloom_core.scenario.declarations import value_of
from airloom_core.scenario.files import to_tables, with_changes
from airloom_core.scenario.keys import KEYS, TABLES
from ap_server.checks import check
from ap_server.key_checks import check_keys
from tests.running import weights

EVERY_CASE = bool(os.environ.get("AIRLOOM_EVERY_KEY"))
PROPERTIES = {
    table: getattr(airloom.Scenario(), table, airloom.Scenario).model_json_schema()["properties"]
    for table in ("", *TABLES)
}
FEDERATED = {"devices.count": 3, "training.rounds": 2, "training.local_steps": 2}
CENTRALIZED = {"loop": "centralized", "devices.count": 3, "channel.uplink": "analog", "allocation.blocks": 30}
TWIN = FEDERATED | {"twin.deadline_s": 500, "training.algorithm": "surrogate", "training.l2": 0.01}
CHOICES = {
    "channel.uplink": ["digital", "analog", "aircomp", "ideal"],
    "channel.fading": ["none", "rayleigh", "rician"],
    "channel.snr_db": [None, 5],
    "data.partition": ["iid", "shards", "dirichlet", "classes"],
    "model.kind": ["logistic", "mlp"],
    "training.algorithm": ["fedavg", "surrogate", "fedprox", "fedavgm", "fedadam", "scaffold"],
    "scheduling.policy": ["all", "random", "best_channel", "proportional_fair"],
    "aggregation.rule": ["mean", "trimmed_mean"],
    "compression.method": ["none", "quantise", "top_k"],
    "relay.share": [0, 1],
    "geometry.bs_path_loss": ["power_law", "elevation", "al_hourani", "uma"],
    "geometry.shadowing_db": [0, 4],
    "channel.packet_error_rate": [0, 0.1],
    "faults.stragglers": [0, 0.5],
}
BASES = [
    FEDERATED,
    *(FEDERATED | {key: value} for key, values in CHOICES.items() for value in values),
    FEDERATED | {"model.kind": "svm"},
    FEDERATED | {"channel.uplink": "analog", "relay.share": 1},
    *(TWIN | {"twin.control": control} for control in ("adaptive", "static")),
    *(CENTRALIZED | {"allocation.policy": name} for name in ("importance", "equal", "uncertainty", "active")),
    CENTRALIZED | {"channel.uplink": "ideal"},
]
AMOUNTS_OF_WORK = {
    "training.rounds",
    "training.local_steps",
    "devices.count",
    "allocation.blocks",
    "model.hidden",
}
"""A run at their upper bounds is long because that is what it asks for."""


def options(key):
    """The JSON schema of each form that the key's value can take."""
    table, _, name = key.rpartition(".")
    schema = PROPERTIES[table][name]
    return schema.get("anyOf", [schema])


def numbers(schema):
    """The schemas of the numbers in a value."""
    if schema.get("type") in ("integer", "number"):
        return [] if "const" in schema or "enum" in schema else [schema]
    inner = [*schema.get("anyOf", []), *schema.get("prefixItems", []), *filter(None, [schema.get("items")])]
    return [number for one in inner for number in numbers(one)]


def bounds(schema):
    def inside(value, towards):
        return value + int(math.copysign(1, towards)) if whole else math.nextafter(value, towards)

    whole = schema["type"] == "integer"
    low = schema["minimum"] if "minimum" in schema else inside(schema["exclusiveMinimum"], math.inf)
    high = schema["maximum"] if "maximum" in schema else inside(schema["exclusiveMaximum"], -math.inf)
    return low, high


def shaped(schema, number):
    return [number] * len(schema.get("prefixItems", [0])) if schema.get("type") == "array" else number


def play(folder, tables):
    """As a file, in which a key may have no effect."""
    return airloom.run(tables, out=folder, hosts=1, progress=False, report=False)


NUMERIC = {key: next(filter(numbers, options(key))) for key in KEYS if any(map(numbers, options(key)))}


@pytest.mark.parametrize("key", NUMERIC)
def test_every_number_is_bounded(key):
    for option in filter(numbers, options(key)):
        for schema in numbers(option):
            low, high = bounds(schema)
            assert -1e31 < low < high < 1e31
    for number in (1e300, -1e300, 10**40):
        with pytest.raises(airloom.BadInput, match=key):
            airloom.load_scenario({}, {key: shaped(NUMERIC[key], number)})


EXTREMES = [
    (key, shaped(schema, number))
    for key, schema in NUMERIC.items()
    for number in bounds(numbers(schema)[0])[: 1 if key in AMOUNTS_OF_WORK else 2]
    if key != "recovery.wait_s"
]


@pytest.mark.parametrize(("key", "value"), EXTREMES if EVERY_CASE else random.Random(0).sample(EXTREMES, 20))
def test_a_number_at_its_bound_gives_a_result_or_a_plain_error(tmp_path, key, value):
    bases = (base for base in BASES if not idle_keys(airloom.load_scenario(base), [key]))
    try:
        result = play(tmp_path, next(bases, FEDERATED) | {key: value})
    except (airloom.BadInput, airloom.RunFailed, airloom.Infeasible) as error:
        assert "Traceback" not in str(error)
    else:
        assert math.isfinite(result.energy_j) and math.isfinite(result.virtual_time_s)


def another_value(scenario, key, rng):
    """A valid value that differs from the present one, or None for a key that takes a name or a path."""
    schema, now = options(key)[0], value_of(scenario, key)
    if "enum" in schema:
        return rng.choice([choice for choice in schema["enum"] if choice != now])
    if schema.get("type") == "boolean":
        return not now
    if key not in NUMERIC:
        return None
    number = numbers(NUMERIC[key])[0]
    low, high = bounds(number)
    usual = now if isinstance(now, int | float) and now else 1
    value = usual + 1 if number["type"] == "integer" else usual * rng.uniform(0.3, 0.8)
    return shaped(NUMERIC[key], min(max(value, low), high))


def random_scenario(rng):
    """One that passes the checks."""
    while True:
        tables = rng.choice(BASES) | {key: rng.choice(CHOICES[key]) for key in rng.sample(sorted(CHOICES), 3)}
        try:
            return check(airloom.load_scenario(tables))
        except airloom.BadInput:
            continue


@pytest.mark.parametrize("seed", range(60 if EVERY_CASE else 10))
def test_the_keys_said_to_have_no_effect_change_no_result(tmp_path, seed):
    rng = random.Random(seed)
    changed = scenario = random_scenario(rng)
    idle = idle_keys(scenario, KEYS)
    for key in idle:
        with suppress(airloom.BadInput):  # some are refused outright
            trial = with_changes(
                to_tables(changed), {key: another_value(scenario, key, rng), "derived": None}
            )
            if idle_keys(trial := airloom.load_scenario(trial), KEYS).keys() == idle.keys():
                check_keys(trial)
                changed = trial
    assert sum(value_of(changed, key) != value_of(scenario, key) for key in idle) > 20
    first, second = play(tmp_path / "first", scenario), play(tmp_path / "second", changed)
    np.testing.assert_allclose(weights(second.folder), weights(first.folder), rtol=1e-4, atol=1e-6)
    for name in ("rounds", "blocks_used", "energy_j", "hover_energy_j", "virtual_time_s"):
        assert (second.summary[name] or 0) == pytest.approx(first.summary[name] or 0, rel=1e-9), name
    assert second.target_met == first.target_met
