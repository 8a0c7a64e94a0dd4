import pandas as pd
import pytest
from typer.testing import CliRunner

import airloom
from airloom.cli import app
from airloom.figures import centralized, registry
from airloom.figures.figure_context import SWEEPS, Check
from airloom.figures.reference import Reference, compare, tolerance
from airloom.sweeps.plan import read_plan
from tests import needs
from tests.running import cli


def test_a_match_is_within_0_3_points_or_three_combined_errors():
    assert tolerance(Reference(90, 0.03), 0.04, 10) == 0.3
    assert tolerance(Reference(90, 0.3), 0.4, 10) == pytest.approx(1.5)
    assert tolerance(Reference(90, 1.0), float("nan"), 1) == pytest.approx(3 * 21**0.5)


@pytest.mark.parametrize(
    ("accuracy", "samples", "met"), [(0.9029, 1019, [True, True]), (0.8969, 979, [False, False])]
)
def test_accuracy_and_sample_counts_are_both_compared(accuracy, samples, met):
    row = {"series": "a", "seeds": 5, "accuracy": accuracy, "accuracy_se": 1e-4, "samples_received": samples}
    checks = compare(pd.DataFrame([row]), None, {"a": {None: Reference(90, 0.05, 1000)}})
    assert [check.met for check in checks] == met


@pytest.mark.parametrize("path", sorted(SWEEPS.glob("*.toml")), ids=lambda path: path.stem)
def test_every_bundled_sweep_gives_each_series_its_own_scenarios(path):
    plan, series = read_plan(path), {}
    for point in plan.points():
        series.setdefault(point.labels.get("series"), []).append(repr(plan.load(point.changes)))
    assert len({tuple(scenarios) for scenarios in series.values()}) == len(series)


def test_figures_go_by_name_or_number():
    assert list(registry.choose(["2", "Fig6"])) == ["fig2", "fig6"]
    assert {f"fig{n}" for n in range(2, 7)} <= registry.choose([]).keys()
    with pytest.raises(airloom.BadInput, match="did you mean greedy"):
        registry.choose(["gredy"])


def test_a_miss_fails_the_command_only_under_check(tmp_path, monkeypatch):
    monkeypatch.setitem(centralized.FIGURES, "fig2", lambda context: [Check("this", "1", "2", False)])
    command = ["reproduce", "fig2", "--out", str(tmp_path)]
    assert CliRunner().invoke(app, command).exit_code == 0
    checked = CliRunner().invoke(app, [*command, "--check"])
    assert isinstance(checked.exception, airloom.RunFailed) and "MISSED  this" in checked.output


def test_a_users_own_figures_are_never_overwritten(tmp_path):
    (tmp_path / "fig2.pdf").write_text("mine")
    done = CliRunner().invoke(app, ["reproduce", "fig2", "--out", str(tmp_path)])
    assert isinstance(done.exception, airloom.BadInput) and (tmp_path / "fig2.pdf").read_text() == "mine"


def test_three_seeds_of_the_high_thresholds_match_the_reference_on_mnist(tmp_path):
    needs.data("mnist")
    done = cli("reproduce", "thresholds", "--seeds", 3, "--check", "--out", tmp_path, timeout=600)
    assert done.returncode == 0 and "all 15 checks met" in done.stdout, done.stdout
    assert (tmp_path / "thresholds.pdf").exists()
