import json
import math
import pickle
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airloom.figures.figure_context import FigureContext
from airloom.figures.shared_band import shared_band
from airloom.optimizing import optimize, read_problem
from airloom_core.errors import BadInput
from ap_server.energy import (
    METHODS,
    SHARED_BAND_METHODS,
    DeadlineTooShort,
    cheapest_round,
    fastest_round,
    priced_round,
    shortest_deadline,
    solve,
)
from ap_server.energy.band import sharing
from ap_server.energy.plan import plan_with
from tests.energy.band_reference import (
    assert_within_limits,
    checked_j,
    costs,
    random_problem,
    slsqp_j,
    slsqp_round_j,
)
from tests.energy.test_optimize import run, saved

pytestmark = pytest.mark.filterwarnings("error")
CASES = json.loads(Path(__file__).with_name("shared_band_cases.json").read_text())
GIVEN = CASES[0]["problem"]
seeds, few = st.integers(0, 2**32), settings(max_examples=15, deadline=None)


def alike(count, **changes):
    """Like vehicles, for which the UAV has the better gain but takes much of the round."""
    given = {"deadline_s": 30, "samples": [300] * count, "payload_bits": 5e4, "relay_delay_s": 0.08}
    return read_problem(given | {"gain_bs": 1e-12, "gain_uav": 4e-12, "total_bandwidth_hz": 1e6} | changes)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_brute_force_optima_and_verdicts_are_met(case):
    expected_j = case["integer_energy_j"] or math.inf
    assert checked_j(read_problem(case)) == pytest.approx(expected_j, rel=1e-8)


@pytest.mark.parametrize("seed", range(12))
def test_a_round_matches_slsqp_over_all_routes(seed):
    problem = random_problem(seed, shared=seed % 4 > 0)
    plan = solve(replace(problem, battery_j=None))
    steps, round_s, rounds = plan.local_steps, problem.deadline_s / plan.rounds, plan.rounds
    found = cheapest_round(problem, steps, round_s, rounds=rounds)
    found_j = assert_within_limits(problem, found, steps, round_s, rounds) if found.fits else math.inf
    assert found_j == pytest.approx(slsqp_round_j(problem, steps, round_s, rounds), rel=1e-6)


@pytest.mark.parametrize(("seed", "round_s"), [(20013, 0.57353), (20035, 0.50389), (20038, 0.52713)])
def test_routes_that_no_price_proves_match_slsqp(monkeypatch, seed, round_s):
    problem = random_problem(seed, most_vehicles=4)
    plan = solve(replace(problem, battery_j=None))
    found = cheapest_round(problem, plan.local_steps, round_s, rounds=plan.rounds)
    expected_j = slsqp_round_j(problem, plan.local_steps, round_s, plan.rounds)
    assert found.energy_j == pytest.approx(expected_j, rel=1e-6)
    monkeypatch.setattr(sharing, "_MOST_BRANCHES", 1)
    assert sharing.BandSolver(problem).cheapest(plan.local_steps, round_s, plan.rounds).bound_j < expected_j


@pytest.mark.parametrize("seed", [1, 2])
def test_a_plan_matches_slsqp_over_all_steps_and_routes(seed):
    problem = random_problem(seed, most_vehicles=2)
    assert checked_j(problem) == pytest.approx(slsqp_j(problem), rel=1e-6)


def scanned_j(problem, plan):
    """The least energy over local steps near the plan's and far from them, each solved on its own."""
    near = plan.local_steps * np.exp([-0.03, -1e-3, -1e-5, 1e-5, 1e-3, 0.03])
    energies_j = []
    for steps in (*near, *(problem.v * np.geomspace(1e-3, 50, 80))):
        rounds = float(problem.rounds(steps, continuous=True))
        found = sharing.BandSolver(problem).cheapest(steps, problem.deadline_s / rounds, rounds)
        energies_j.append(rounds * found.energy_j)
    return min(energies_j)


@pytest.mark.parametrize("seed", range(40))
def test_no_local_steps_beat_the_continuous_plan(seed):
    problem = random_problem(seed, most_vehicles=10)
    if checked_j(problem, continuous=True) == math.inf:
        assert checked_j(problem) == math.inf
        return
    plan = solve(problem, continuous=True)
    assert plan.gap == 0
    assert plan.energy_j <= scanned_j(problem, plan) * (1 + 1e-8)
    assert plan.energy_j == pytest.approx(plan_with(problem, plan.local_steps, True).energy_j, rel=1e-8)


def test_the_continuous_plan_branches_on_routes_that_no_price_proves(monkeypatch):
    problems = [alike(5, total_bandwidth_hz=band_hz) for band_hz in np.geomspace(2e5, 1e6, 40)]
    proved = [solve(problem, continuous=True) for problem in problems]
    with monkeypatch.context() as patch:
        patch.setattr(sharing, "_MOST_BRANCHES", 1)
        hurried = [solve(problem, continuous=True) for problem in problems]
    assert not any(plan.gap for plan in proved) and any(plan.gap for plan in hurried)
    for problem, exact, plan in zip(problems, proved, hurried, strict=True):
        assert plan.lower_bound_j <= exact.energy_j * (1 + 1e-8)
        if plan.gap:
            assert exact.energy_j <= scanned_j(problem, exact) * (1 + 1e-8)


@pytest.mark.parametrize("flat_out", [False, True])
@pytest.mark.parametrize("seed", range(20))
def test_the_slopes_of_the_tangent_planes_match_finite_differences(seed, flat_out):
    problem = random_problem(seed, most_vehicles=10)
    plan = solve(replace(problem, battery_j=None))
    band, nudge = sharing.BandSolver(problem, flat_out), math.exp(-1e-6)
    steps, rounds = float(plan.local_steps), float(plan.rounds)
    for price in (*(plan.energy_j / band.total_hz * np.array([1e-3, 1, 1e3])), math.inf):
        cost, *slopes = band.tangent_planes(steps, rounds, price)
        fits = cost < math.inf
        fewer_steps = band.tangent_planes(steps * nudge, rounds, price)[0]
        fewer_rounds = band.tangent_planes(steps / nudge, rounds * nudge, price)[0]
        for slope, nudged in zip(slopes, (fewer_steps, fewer_rounds), strict=True):
            expected = (1 - nudged[fits] / cost[fits]) / 1e-6
            np.testing.assert_allclose(slope[fits] / cost[fits], expected, rtol=5e-3, atol=1e-4)


def test_the_figure_meets_its_checks(tmp_path):
    assert [check.met for check in shared_band(FigureContext(tmp_path, seeds=1))] == [True] * 4
    assert "uploads in turn" in (tmp_path / "shared-band.svg").read_text()


@pytest.mark.parametrize("seed", range(3))
def test_uploads_in_turn_match_slsqp_over_all_routes(seed):
    problem = random_problem(seed)
    problem = replace(problem, deadline_s=3 * problem.deadline_s)
    plan = solve(problem, "in_turn")
    round_j = slsqp_round_j(problem, plan.local_steps, problem.deadline_s / plan.rounds, plan.rounds, True)
    assert checked_j(problem, "in_turn") == pytest.approx(plan.rounds * round_j, rel=1e-6)


@few
@given(seeds, st.booleans(), st.booleans())
def test_every_plan_keeps_the_limits_and_none_beats_the_optimum(seed, shared, continuous):
    problem = random_problem(seed, most_vehicles=8, shared=shared)
    methods = [*METHODS, "equal_bands"] if shared else METHODS
    energies = {method: checked_j(problem, method, continuous) for method in methods}
    assert energies["optimal"] <= min(energies.values()) * (1 + 1e-7)


@few
@given(seeds, st.booleans(), st.sampled_from(list(SHARED_BAND_METHODS)))
def test_the_reported_shortest_deadline_is_just_feasible(seed, continuous, method):
    problem, continuous = replace(random_problem(seed), deadline_s=1e-9), continuous and method != "in_turn"
    with pytest.raises(DeadlineTooShort) as caught:
        solve(problem, method, continuous)
    shortest_s = min(caught.value.shortest_deadline_s, 1e30)
    assert checked_j(replace(problem, deadline_s=shortest_s * (1 - 1e-6)), method, continuous) == math.inf
    if shortest_s < 1e30:
        assert checked_j(replace(problem, deadline_s=shortest_s), method, continuous) < math.inf


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("count", [1, 7, 300])
def test_like_vehicles_on_one_route_get_equal_bands(count, continuous):
    problem = alike(count, gain_uav=0, total_bandwidth_hz=1e5 * count)
    plan = solve(problem, continuous=continuous)
    np.testing.assert_allclose(plan.bandwidth_hz, 1e5)
    assert plan.energy_j == pytest.approx(solve(problem, "equal_bands", continuous).energy_j, rel=1e-7)


def test_the_gap_covers_the_optimum_when_branching_is_cut_short(monkeypatch):
    problems = [alike(5, total_bandwidth_hz=band_hz) for band_hz in np.geomspace(2e5, 1e6, 40)]
    proved = [solve(problem, "fixed_eta") for problem in problems]
    monkeypatch.setattr(sharing, "_MOST_BRANCHES", 1)
    hurried = [solve(problem, "fixed_eta") for problem in problems]
    assert not any(plan.gap for plan in proved) and any(plan.gap for plan in hurried)
    for exact, plan in zip(proved, hurried, strict=True):
        assert plan.lower_bound_j <= exact.energy_j * (1 + 1e-9)
        assert plan.energy_j == pytest.approx(exact.energy_j)  # the best mixture of routes is found at once


@few
@given(seeds, st.booleans())
def test_the_fastest_round_is_the_shortest_that_fits(seed, shared):
    problem, steps = random_problem(seed, most_vehicles=6, shared=shared), np.array([1, 2, 4])
    time_s = fastest_round(problem, steps, rounds=3).time_s
    possible = cheapest_round(problem, steps, 1e30, rounds=3).fits
    assert cheapest_round(problem, steps, time_s * (1 + 1e-9), rounds=3).fits.tolist() == possible.tolist()
    assert not cheapest_round(problem, steps, time_s * (1 - 1e-6), rounds=3).fits.any()


def test_candidates_solved_together_match_those_solved_alone_and_their_price():
    problem, steps = replace(random_problem(7, 6), battery_j=None), np.array([[1, 7], [20, 5000]])
    round_s = 1.5 * fastest_round(problem, 20).time_s
    together = cheapest_round(problem, steps, round_s)
    assert together.fits.tolist() == [[True, True], [True, False]]
    chosen = together.cpu_hz, together.power_w, together.station, together.bandwidth_hz
    np.testing.assert_allclose(priced_round(problem, steps, *chosen).energy_j, together.energy_j)
    for at in np.ndindex(steps.shape):
        alone = cheapest_round(problem, steps[at], round_s)
        np.testing.assert_allclose(together.bandwidth_hz[at], alone.bandwidth_hz, rtol=1e-6)
        energy_j = costs(problem, steps[at], alone.cpu_hz, alone.power_w, alone.bandwidth_hz, alone.station)[
            3
        ]
        assert together.energy_j[at] == pytest.approx(energy_j.sum())


def test_a_priced_round_has_equal_bands_by_default_and_says_if_it_passes_a_limit():
    problem = alike(4)
    assert priced_round(problem, 5, 1e9, 0.01, False).bandwidth_hz.tolist() == [2.5e5] * 4
    assert priced_round(problem, 5, 1e9, 0.01, 1).fits
    assert not priced_round(problem, 5, 1e9, 0.01, 1, bandwidth_hz=3e5).fits
    assert not priced_round(replace(problem, battery_j=1e-9), 5, 1e9, 0.01, 1).fits
    with pytest.raises(BadInput, match="there is no station 2"):
        priced_round(problem, 5, 1e9, 0.01, 2)


def test_a_vehicle_without_a_route_never_finishes():
    problem = alike(3, gain_bs=[1e-12, 0, 1e-12], gain_uav=0)
    assert np.isinf(cheapest_round(problem, 5, 10).radio_s).tolist() == [False, True, False]
    assert shortest_deadline(problem)[:2] == (math.inf, 1)
    with pytest.raises(DeadlineTooShort, match="vehicle 1 is left with no route"):
        solve(problem)


@pytest.mark.parametrize("band", ["total_bandwidth_hz", "bandwidth_hz"])
def test_the_error_names_the_battery_that_is_too_small(band):
    given = {
        "deadline_s": 30,
        "samples": 300,
        "payload_bits": 5e4,
        "gain_bs": 1e-12,
        "gain_uav": 0,
        band: 1e6,
    }
    with pytest.raises(DeadlineTooShort, match="battery of vehicle 1 does not last"):
        optimize(given | {"battery_j": [1, 0, math.inf]})
    with pytest.raises(DeadlineTooShort, match="that of vehicle 2 is the tightest") as caught:
        optimize(given | {"battery_j": [1, math.inf, 0.013]})
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize("band", ["total_bandwidth_hz", "bandwidth_hz"])
def test_each_vehicle_takes_its_strongest_uav(tmp_path, band):
    given = {
        "deadline_s": 30,
        "samples": 300,
        "payload_bits": 5e4,
        "gain_bs": [1e-13, 1e-13, 1e-10],
        band: 1e6,
    }
    gains = [[1e-11, 1e-12, 1e-12], [1e-12, 2e-11, 0]]
    plan = json.loads(run(saved(tmp_path, given | {"gain_uav": gains}), "--json").stdout)
    assert (plan["station"], plan["via_uav"], plan["gap"]) == ([1, 2, 0], [True, True, False], 0)
    assert plan["energy_j"] == pytest.approx(optimize(given | {"gain_uav": np.max(gains, axis=0)}).energy_j)
    assert sum(plan["bandwidth_hz"]) == pytest.approx(3e6 if band == "bandwidth_hz" else 1e6)
    assert re.findall(r"^ *\d +(\w+) ", run(tmp_path / "p.json").stdout, re.M) == ["UAV1", "UAV2", "BS"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bandwidth_hz": 1e6}, "bandwidth_hz, total_bandwidth_hz: give exactly one"),
        ({"total_bandwidth_hz": [1e6] * 3}, "total_bandwidth_hz: all vehicles share"),
        ({"total_bandwidth_hz": 0}, "total_bandwidth_hz: 0 is out of range"),
        ({"battery_j": [1, -1, 1]}, "battery_j[1]: -1 is out of range"),
        ({"gain_uav": [[1, 1, 1], [1, 1]]}, "gain_uav[1]: not a list as long as gain_uav[0]"),
        ({"gain_uav": [[1, 1, 1], [1, "x", 1]]}, "gain_uav[1][1]: 'x' is not a number"),
        ({"gain_uav": [[1, 1, 1], [1, 1, -90]]}, "gain_uav[1][2]: -90 is out of range"),
        ({"gain_uav": [[1, 1]] * 3}, "gain_uav: a list of 2, but samples is a list of 3"),
        ({"gain_uav": [[1, 1, 1]] * 65}, "at most 64"),
        ({"relay_delay_s": [[0, 0, 0]] * 2}, "relay_delay_s: 2 rows, but gain_uav has 1"),
    ],
)
def test_a_bad_value_is_refused_by_name(change, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        optimize(GIVEN | change)


def test_a_baseline_of_the_shared_band_is_refused_for_private_bands():
    with pytest.raises(BadInput, match="give total_bandwidth_hz"):
        optimize(GIVEN | {"total_bandwidth_hz": None}, "in_turn")
