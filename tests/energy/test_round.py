from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ap_server.energy import cheapest_round, fastest_round
from tests.energy.reference import one_round, random_problem

pytestmark = pytest.mark.filterwarnings("error")


def scanned_energy_j(problem, steps, round_s, via_uav):
    """Each vehicle's least energy on one route over a grid of powers, computing in the time that is left."""
    if via_uav:
        problem = replace(problem, gain_uav=np.maximum(problem.gain_uav, 1e-40))
    power_w = np.geomspace(1e-8, 1, 20_000)[:, None] * problem.p_max_w
    compute_s, radio_s, compute_j, radio_j = one_round(
        problem, steps, problem.f_max_hz + 0 * power_w, power_w, via_uav
    )
    speed = compute_s / np.maximum(round_s - radio_s, compute_s / 2)
    return np.where(speed <= 1, compute_j * speed**2 + radio_j, np.inf).min(axis=0)


@given(st.integers(0, 2**32), st.integers(1, 50), st.floats(1.1, 30))
def test_the_cheapest_round_matches_a_scan_of_powers_and_routes(seed, steps, slack):
    problem = random_problem(seed, most_vehicles=4)
    round_s = fastest_round(problem, steps).time_s * slack
    direct, relayed = (scanned_energy_j(problem, steps, round_s, route) for route in (False, True))
    cap = problem.vehicles if problem.max_relayed is None else problem.max_relayed
    routes = (via for via in product([0, 1], repeat=problem.vehicles) if sum(via) <= cap)
    scanned = min(np.where(via, relayed, direct).sum() for via in routes)
    found = cheapest_round(problem, steps, round_s)
    assert found.fits and found.time_s <= round_s
    assert scanned * (1 - 2e-3) <= found.energy_j <= scanned * (1 + 1e-9)


def test_candidates_solved_together_match_those_solved_alone():
    problem, steps = random_problem(3), np.array([1, 7, 20, 5000])
    round_s = fastest_round(problem, 20).time_s
    together = cheapest_round(problem, steps, round_s)
    assert together.fits.tolist() == [True, True, True, False]
    np.testing.assert_allclose(together.cpu_hz, [cheapest_round(problem, i, round_s).cpu_hz for i in steps])


@pytest.mark.parametrize("round_s", [-1, 0, 1e-9])
def test_a_round_that_cannot_fit_runs_flat_out(round_s):
    problem = random_problem(5)
    late = cheapest_round(problem, 10, round_s)
    assert not late.fits
    expected = one_round(problem, 10, problem.f_max_hz, problem.p_max_w, late.via_uav)
    np.testing.assert_allclose([late.compute_s, late.radio_s, late.compute_j, late.radio_j], expected)
