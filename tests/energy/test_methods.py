import math
import pickle
from dataclasses import fields, replace
from itertools import product

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from airloom_core.errors import Infeasible
from ap_server.energy import METHODS, DeadlineTooShort, Problem, cheapest_round, shortest_deadline, solve
from ap_server.energy.alternating import dinkelbach, lambert_bounds
from tests.energy.reference import CASES, energy_j, one_round, random_problem, whole_rounds

pytestmark = pytest.mark.filterwarnings("error")
seeds = st.integers(0, 2**32)
TEN = Problem(**CASES[1]["problem"])


@pytest.mark.parametrize("kind", ["integer", "continuous"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_optimum_and_verdict_are_the_brute_force_solvers(case, kind):
    found = energy_j(Problem(**case["problem"]), continuous=kind == "continuous")
    assert found == pytest.approx(case[f"{kind}_energy_j"] or math.inf, rel=1e-8)


@given(seeds, st.booleans())
def test_every_plan_is_feasible_and_none_beats_the_optimum(seed, continuous):
    problem = random_problem(seed)
    energies = {method: energy_j(problem, method, continuous) for method in METHODS}
    assert energies["optimal"] <= min(energies.values()) * (1 + 2e-9)
    assert math.isfinite(energies["alternating"]) and math.isfinite(energies["max_power"])


@given(seeds, st.booleans(), st.floats(1, 10))
def test_more_time_or_more_relay_places_never_cost_more(seed, continuous, factor):
    problem = random_problem(seed)
    limit = energy_j(problem, continuous=continuous) * (1 + 2e-9)
    assert energy_j(replace(problem, deadline_s=problem.deadline_s * factor), continuous=continuous) <= limit
    assert energy_j(replace(problem, max_relayed=None), continuous=continuous) <= limit


@settings(max_examples=20)
@given(seeds, st.booleans())
def test_the_search_is_no_worse_than_a_dense_scan_of_steps(seed, continuous):
    problem = replace(random_problem(seed), v=random_problem(seed).v * 30)
    problem = replace(problem, deadline_s=shortest_deadline(problem).deadline_s * 1.5)
    steps = problem.v * np.geomspace(1e-3, 30, 3000) if continuous else np.arange(1, 12 * problem.v)
    rounds = problem.rounds(steps, continuous)
    scan = cheapest_round(problem, steps, problem.deadline_s / rounds)
    assert energy_j(problem, continuous=continuous) <= (rounds * scan.energy_j)[scan.fits].min() * (1 + 2e-9)


@pytest.mark.parametrize("continuous", [False, True])
def test_a_fleet_copied_many_times_costs_that_many_times_as_much(continuous):
    case = next(case for case in CASES if case["name"] == "two_local_minima_950")
    copied = {
        key: value * 700 if isinstance(value, list) else value for key, value in case["problem"].items()
    }
    expected = 700 * case["continuous_energy_j" if continuous else "integer_energy_j"]
    assert energy_j(Problem(**copied), continuous=continuous) == pytest.approx(expected, rel=1e-8)


@given(seeds, st.booleans(), st.sampled_from(list(METHODS)))
def test_the_reported_shortest_deadline_is_just_feasible(seed, continuous, method):
    problem = replace(random_problem(seed), deadline_s=1e-9)
    with pytest.raises(DeadlineTooShort) as caught:
        solve(problem, method, continuous)
    shortest = caught.value.shortest_deadline_s
    if math.isinf(shortest):
        assert method == "uav_only"
        return
    assert math.isfinite(energy_j(replace(problem, deadline_s=shortest), method, continuous))
    assert math.isinf(energy_j(replace(problem, deadline_s=shortest * (1 - 1e-9)), method, continuous))


@settings(max_examples=15)
@given(seeds)
def test_the_shortest_deadline_is_the_least_over_all_steps_and_routes(seed):
    problem = random_problem(seed, most_vehicles=3)
    options = []
    for via_uav in map(np.array, product([False, True], repeat=problem.vehicles)):
        over_cap = problem.max_relayed is not None and via_uav.sum() > problem.max_relayed
        if not over_cap and problem.gain_uav[via_uav].all():
            for steps in range(1, int(15 * problem.v) + 2):
                time_s = one_round(problem, steps, problem.f_max_hz, problem.p_max_w, via_uav)[:2].sum(axis=0)
                options.append((whole_rounds(problem, steps) * time_s.max(), time_s.argmax()))
    assert shortest_deadline(problem)[:2] == pytest.approx(min(options))


def test_a_vehicle_with_no_route_is_named():
    cut_off = np.arange(10) != 4
    with pytest.raises(Infeasible, match="vehicle 4 is left with no route") as caught:
        solve(replace(TEN, gain_bs=TEN.gain_bs * cut_off, gain_uav=TEN.gain_uav * cut_off))
    assert pickle.loads(pickle.dumps(caught.value)).shortest_deadline_s == math.inf  # as a worker pool does


def test_each_baseline_keeps_its_restriction():
    assert not solve(TEN, "bs_only").via_uav.any()
    assert solve(TEN, "uav_only").via_uav.all()
    assert solve(TEN, "fixed_eta", continuous=True).eta == pytest.approx(0.5)
    flat_out = solve(TEN, "max_power")
    assert (flat_out.cpu_hz == 2e9).all() and (flat_out.power_w == 0.1).all()


@pytest.mark.parametrize("continuous", [False, True])
def test_endless_time_costs_shannons_least_energy_per_bit(continuous):
    per_round = TEN.payload_bits * math.log(2) * TEN.noise_w / TEN.bandwidth_hz
    expected = (TEN.a if continuous else 79) * (per_round / np.maximum(TEN.gain_bs, TEN.gain_uav)).sum()
    assert energy_j(replace(TEN, deadline_s=1e40), continuous=continuous) == pytest.approx(expected, rel=1e-8)


@given(seeds, st.booleans())
@example(83, True)  # less than one round, which lasts longer than any deadline
@example(246, False)  # computing energy near the smallest double
def test_extreme_values_give_a_feasible_plan_or_a_verdict(seed, continuous):
    rng = np.random.default_rng(seed)
    apart = ("a", "v", "max_relayed", "total_bandwidth_hz", "battery_j")
    keys = [field.name for field in fields(Problem) if field.name not in apart]
    changed = rng.choice(keys, rng.integers(1, len(keys)), replace=False)
    extreme = {key: rng.choice([1e-40, 1e40, 10 ** rng.uniform(-40, 40)]) for key in changed}
    problem = replace(random_problem(seed), a=10 ** rng.uniform(-3, 9), v=10 ** rng.uniform(-3, 6), **extreme)
    shortest = shortest_deadline(problem, continuous).deadline_s
    problem = replace(problem, deadline_s=np.clip(shortest * 10 ** rng.exponential(4), 1e-40, 1e40))
    energies = {method: energy_j(problem, method, continuous) for method in METHODS}
    assert energies["optimal"] <= min(energies.values()) * (1 + 1e-8)
    assert math.isfinite(energies["optimal"]) == (shortest <= problem.deadline_s)


@pytest.mark.parametrize("deadline_s", [5, 30, 1e5])
def test_the_deadline_is_met_exactly_at_the_lambert_bounds(deadline_s):
    problem = replace(TEN, deadline_s=deadline_s)
    plan = solve(problem, "max_power", continuous=True)
    for x in lambert_bounds(problem, plan):
        each = one_round(problem, x * problem.v / math.log(2), plan.cpu_hz, plan.power_w, plan.via_uav)
        assert problem.a / -math.expm1(-x) * each[:2].sum(axis=0).max() == pytest.approx(deadline_s)


def test_dinkelbach_finds_the_stationary_point_or_the_nearer_bound():
    radio = math.exp(2) - 3  # the derivative vanishes where eˣ = 1 + x + radio
    assert dinkelbach(radio, 0.1, 10) == pytest.approx(2)
    assert (dinkelbach(radio, 3, 10), dinkelbach(radio, 0.1, 1)) == (3, 1)
