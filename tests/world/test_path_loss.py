import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from airloom_core.errors import BadInput
from airloom_core.world.al_hourani import al_hourani
from airloom_core.world.path_loss import Paths
from airloom_core.world.shadowing import Shadowing
from airloom_core.world.uma import uma
from tests.world.helpers import world


def paths(ground_m, height_m, xy_m=None):
    ground_m = np.array(ground_m, float)
    return Paths(0, height_m, xy_m, ground_m, np.hypot(ground_m, height_m))


def test_default_gains_are_those_of_the_slides():
    place = world(100)
    xy, links = place.positions(7), place.at(7)
    bs = np.linalg.norm(xy - [0, -500], axis=1)
    uav = np.hypot(np.linalg.norm(xy - [200, 220], axis=1), 100)
    clear = 1 / (1 + 15 * np.exp(-0.5 * (np.degrees(np.arcsin(100 / uav)) - 15)))
    assert_allclose(links.distance_m, [bs, uav])
    assert_allclose(links.gain[0], 3 * (299_792_458 / (4 * np.pi * 915e6 * bs)) ** 2.65)
    assert_allclose(links.gain[1], (clear + 0.2 * (1 - clear)) * 1e-5 * uav**-2.3)


@pytest.mark.parametrize(
    ("line_of_sight", "expected_db"),
    [("always", [72.9380, 86.2362, 109.7252, 137.6794]), ("never", [82.5131, 106.1356, 144.7641, 172.0753])],
)
def test_uma_matches_the_check_values_of_ns3(line_of_sight, expected_db):
    assert_allclose(uma(paths([10, 100, 1000, 5000], 25), 5e9, 1.5, line_of_sight, 0), expected_db, atol=1e-3)


@pytest.mark.parametrize(("ground_m", "chance"), [(15, 1), (100, 0.3477), (500, 0.0363)])
def test_uma_has_a_line_of_sight_with_the_standards_probability(ground_m, chance):
    places = paths([ground_m] * 20_000, 25, np.random.default_rng(0).uniform(-1e5, 1e5, (20_000, 2)))
    clear = uma(places, 5e9, 1.5, "random", 0) == uma(places, 5e9, 1.5, "always", 0)
    assert clear.mean() == pytest.approx(chance, abs=0.01)


def test_uma_refuses_a_station_below_the_devices():
    with pytest.raises(BadInput, match=r"geometry\.bs_height_m"):
        world(geometry={"bs_path_loss": "uma", "bs_height_m": 1})


@pytest.mark.parametrize(
    ("environment", "published_deg"),
    [("suburban", 20.34), ("urban", 42.44), ("dense_urban", 54.62), ("high_rise", 75.52)],
)
def test_al_hourani_covers_most_ground_at_the_published_elevation(environment, published_deg):
    angles = np.radians(np.arange(1, 89, 0.01))
    ground_m = 100 / np.tan(angles)
    reach_m = ground_m * 10 ** (-al_hourani(paths(ground_m, 100), 2e9, environment) / 20)
    assert np.degrees(angles[reach_m.argmax()]) == pytest.approx(published_deg, abs=0.02)


def test_al_hourani_overhead_is_free_space_plus_the_clear_excess():
    assert al_hourani(paths([0], 1000), 1e9, "urban")[0] == pytest.approx(92.45 + 1, abs=0.01)


@pytest.mark.parametrize("apart_m", [0, 10, 50, 150])
def test_shadowing_has_its_deviation_and_an_exponential_correlation(apart_m):
    xy = np.random.default_rng(0).uniform(-1e5, 1e5, (400, 2))
    maps = [Shadowing(8, 50, seed, 0) for seed in range(100)]
    here, there = (np.concatenate([m.loss_db(xy + shift) for m in maps]) for shift in ([0, 0], [apart_m, 0]))
    assert here.mean() == pytest.approx(0, abs=0.15)
    assert np.mean(here * there) / 64 == pytest.approx(np.exp(-apart_m / 50), abs=0.03)


def test_shadowing_multiplies_each_links_gain_independently():
    shadowed = world(5000, geometry={"shadowing_db": 6, "shadowing_distance_m": 1})
    extra_db = 10 * np.log10(shadowed.at(3).gain / world(5000).at(3).gain)
    assert_allclose(extra_db.std(axis=1), 6, rtol=0.06)
    assert abs(np.corrcoef(extra_db)[0, 1]) < 0.08


def test_links_do_not_depend_on_the_order_of_calls():
    geometry = {"shadowing_db": 6, "bs_path_loss": "uma", "uav_path_loss": "al_hourani"}
    used = world(geometry=geometry)
    for time_s in (900, 3, 1e9):
        used.at(time_s)
    assert_array_equal(used.at(50).gain, world(geometry=geometry).at(50).gain)


def test_a_set_snr_overrides_the_geometry_with_one_unchangeable_answer():
    place = world(channel={"snr_db": 7})
    links = place.at(0)
    assert place.at(99) is links
    assert_allclose(10 * np.log10(100 * links.gain) + 174 - 60, 7)  # 100 mW, -174 dBm/Hz, 1 MHz
    assert links.present.all() and not links.distance_m.any() and not links.gain.flags.writeable


OWN_MODELS = """
def flat(paths, loss_db):
    return loss_db + 0 * paths.distance_m
class Slope:
    def __init__(self, db_per_m, carrier_hz):
        self.db_per_m = db_per_m * carrier_hz / 915e6
    def __call__(self, paths):
        return self.db_per_m * paths.distance_m
def one_number(paths):
    return 80
def not_a_number(paths):
    return paths.distance_m * float("nan")
"""


@pytest.fixture
def own(tmp_path, monkeypatch):
    (tmp_path / "own_loss.py").write_text(OWN_MODELS)
    monkeypatch.syspath_prepend(tmp_path)
    return lambda name, **settings: world(
        geometry={"uav_path_loss": f"own_loss:{name}", "settings": settings}
    )


def test_a_users_function_or_class_sets_the_loss(own):
    assert_allclose(own("flat", loss_db=90).at(0).gain[1], 1e-9)
    links = own("Slope", db_per_m=0.1).at(0)
    assert_allclose(links.gain[1], 10 ** (-links.distance_m[1] / 100))


@pytest.mark.parametrize(
    ("name", "message"), [("flat", "geometry.settings"), ("one_number", "for each"), ("not_a_number", "nan")]
)
def test_a_users_faulty_model_is_blamed_by_key(own, name, message):
    with pytest.raises(BadInput, match=f"uav_path_loss.*{message}"):
        own(name).at(0)
