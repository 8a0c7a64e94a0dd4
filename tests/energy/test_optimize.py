import json
import re
from pathlib import Path

import pytest
import tomli_w
import typer
from typer.testing import CliRunner

from airloom.commands.optimize import optimize as command
from airloom.optimizing import MAX_FILE_BYTES, optimize
from airloom_core.errors import BadInput, Infeasible
from ap_server.energy import SHARED_BAND_METHODS
from tests.energy.reference import CASES

CASE = CASES[1]
PROBLEM = CASE["problem"]
SHORT = {key: PROBLEM[key] for key in ("deadline_s", "samples", "gain_bs", "gain_uav", "a", "v")}
SHORT["payload_bits"] = 50240


def run(*arguments):
    app = typer.Typer()
    app.command()(command)
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


def saved(folder, problem):
    (folder / "p.json").write_text(json.dumps(problem))
    return folder / "p.json"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("content", [CASE, PROBLEM, SHORT], ids=["wrapped", "bare", "defaults"])
@pytest.mark.parametrize(
    ("name", "write"), [("p.json", json.dumps), ("p", json.dumps), ("p.toml", tomli_w.dumps)]
)
def test_every_way_to_write_a_problem_gives_its_optimum(tmp_path, name, write, content, encoding):
    (tmp_path / name).write_text(write(content), encoding=encoding)
    assert optimize(tmp_path / name).energy_j == pytest.approx(CASE["integer_energy_j"])


def test_the_default_noise_follows_each_vehicles_band():
    shared = SHORT | {"bandwidth_hz": [5e5, 2e6] * 5, "max_relayed": None}
    explicit = shared | {"noise_w": [10**-20.4 * band for band in shared["bandwidth_hz"]]}
    assert optimize(shared).energy_j == pytest.approx(optimize(explicit).energy_j)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"deadline": 3}, "deadline: no such key; did you mean deadline_s?"),
        ({"deadline_s": [3, 4]}, "deadline_s: all vehicles share"),
        ({"deadline_s": float("nan")}, "deadline_s: nan is out of range"),
        ({"deadline_s": 10**400}, "deadline_s: the number is too large"),
        ({"deadline_s": "30 s"}, "deadline_s: '30 s' is not a number"),
        ({"samples": [1, True]}, "samples[1]: True is not a number"),
        ({"samples": [1, 0]}, "samples[1]: 0 is out of range"),
        ({"samples": []}, "samples: give one number"),
        ({"samples": [1] * 100_001}, "at most 100,000"),
        ({"p_max_w": [0.1]}, "p_max_w: a list of 1, but samples is a list of 10"),
        ({"gain_bs": -110}, "not decibels"),
        ({"max_relayed": 1.5}, "max_relayed: give one whole number"),
        ({"problem": SHORT}, "deadline_s: stands outside"),
    ],
)
def test_a_bad_value_is_refused_by_name(change, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        optimize(SHORT | change)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "deadline_s, samples, payload_bits, gain_bs, gain_uav: missing"),
        (b"a = ", "not valid TOML"),
        (b'{"a": ', "not valid JSON"),
        (b'{"a": 1, "a": 2}', "a: given twice"),
        (b'{"problem": []}', "expected one problem"),
        ("a = 1".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, content, message):
    (tmp_path / "p").write_bytes(content)
    with pytest.raises(BadInput, match=re.escape(f"{tmp_path / 'p'}: {message}")):
        optimize(tmp_path / "p")


def test_a_missing_file_a_huge_file_and_an_unknown_method_are_refused(tmp_path):
    with pytest.raises(BadInput, match="No such file"):
        optimize(tmp_path / "p")
    with (tmp_path / "p").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(BadInput, match="larger than 64 MiB"):
        optimize(tmp_path / "p")
    with pytest.raises(BadInput, match="did you mean bs_only"):
        optimize(SHORT, "bs-only")


def test_json_output_holds_the_plan(tmp_path):
    plan = json.loads(run(saved(tmp_path, CASE), "--json", "--continuous").stdout)
    assert plan["feasible"] is True
    assert plan["energy_j"] == pytest.approx(CASE["continuous_energy_j"])
    assert plan["rounds"] == pytest.approx(PROBLEM["a"] / (1 - plan["eta"]))
    assert len(plan["cpu_hz"]) == len(plan["power_w"]) == len(plan["via_uav"]) == 10


def test_an_impossible_deadline_reports_one_that_works(tmp_path):
    result = run(saved(tmp_path, SHORT | {"deadline_s": 0.1}), "--json")
    assert isinstance(result.exception, Infeasible) and result.exception.exit_status == 3
    verdict = json.loads(result.stdout)
    assert (verdict["feasible"], verdict["vehicle"]) == (False, 7)  # the one with the most samples
    printed = float(re.search(r"deadline is (\S+) s, set by vehicle 7", str(result.exception))[1])
    for deadline_s in (printed, verdict["shortest_deadline_s"]):
        assert optimize(SHORT | {"deadline_s": deadline_s}).time_s == pytest.approx(deadline_s)


def test_no_possible_deadline_is_null_in_json(tmp_path):
    result = run(saved(tmp_path, SHORT | {"gain_bs": 0, "max_relayed": 9}), "--json")
    assert json.loads(result.stdout)["shortest_deadline_s"] is None


def test_the_table_has_a_row_per_vehicle_up_to_a_limit(tmp_path):
    def rows(path):
        return [int(k) for k in re.findall(r"^ *(\d+) +(?:BS|UAV) ", run(path).stdout, re.MULTILINE)]

    assert rows(Path(__file__).parents[2] / "examples/energy_problem.toml") == list(range(5))
    many = SHORT | {"samples": list(range(1, 501)), "gain_bs": 1e-11, "gain_uav": 0}
    assert rows(saved(tmp_path, many)) == list(range(460, 500))


def test_help_names_every_method():
    text = run("--help").stdout
    assert all(method in text for method in SHARED_BAND_METHODS)
