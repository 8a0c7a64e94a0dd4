"""Who is waited for, charged and remembered when a federated round does not go as planned."""

import math

import pytest

import airloom
from tests.running import rows, run

COMPUTING_S, COMPUTING_J = 10 * 32 * 7000 / 2e9, 1e-28 * 10 * 32 * 7000 * 4e18
SLOT_S = 650 / 1e6
ANALOG = {"channel.uplink": "analog", "channel.snr_db": 20}
AIRCOMP = {"channel.uplink": "aircomp", "channel.snr_db": 20}
UPDATE_AWARE = {"scheduling.policy": "update_aware", "scheduling.per_round": 2}


def statuses(result):
    return [row["status"] for row in rows(result.folder, "transmissions")]


def test_a_late_device_remembers_the_same_on_a_host_of_its_own(tmp_path):
    late = {"faults.stragglers": 0.3, "training.round_limit_s": 0.008, "training.rounds": 12}
    changes = ANALOG | late | {"devices.count": 3, "training.algorithm": "scaffold"}
    together, apart = (run(tmp_path, changes, hosts=hosts) for hosts in (1, 3))
    assert "late" in statuses(apart)
    assert together.model_sha256 == apart.model_sha256


def test_a_scheduler_that_sees_updates_cannot_foresee_dropouts(tmp_path):
    result = run(tmp_path, UPDATE_AWARE | {"faults.dropout": 0.3, "training.rounds": 50})
    assert statuses(result).count("dropout") == pytest.approx(30, abs=15)


def test_a_round_of_dropouts_lasts_as_long_as_their_uploads_would_have(tmp_path):
    result = run(tmp_path, {"faults.dropout": 1, "channel.snr_db": 10 * math.log10(15)})
    assert result.virtual_time_s == pytest.approx(3 * (COMPUTING_S + 650 * 32 / 4e6))


def test_a_sum_over_the_air_waits_for_the_reports_that_chose_its_senders(tmp_path):
    slow = {"faults.stragglers": 0.5, "faults.slowdown": 100, "scheduling.per_round": 1, "training.rounds": 6}
    result = run(tmp_path, AIRCOMP | UPDATE_AWARE | slow)
    assert result.virtual_time_s == pytest.approx(6 * (100 * COMPUTING_S + SLOT_S))


def test_a_truncated_device_pays_for_its_computing(tmp_path):
    result = run(tmp_path, AIRCOMP | {"channel.truncation_db": 0})
    assert "truncated" in statuses(result)
    assert result.compute_energy_j == pytest.approx(30 * COMPUTING_J)


def test_a_lone_sender_over_the_air_is_recorded_at_its_own_snr(tmp_path):
    result = run(tmp_path, AIRCOMP | {"devices.count": 1, "channel.fading": "none"})
    assert float(rows(result.folder, "transmissions")[0]["snr_db"]) == pytest.approx(10 * math.log10(200))


def test_a_round_limit_loses_only_the_slots_past_it(tmp_path):
    result = run(tmp_path, ANALOG | {"training.round_limit_s": COMPUTING_S + 9.5 * SLOT_S})
    assert (statuses(result).count("delivered"), statuses(result).count("late")) == (27, 3)


def test_an_svm_fit_is_charged_as_one_pass_whatever_the_steps(tmp_path):
    in_the_file = {"training.local_steps": 1000, "devices.cycles_per_sample": 7000}
    result = run(tmp_path, {"model.kind": "svm", "training.rounds": 1}, scenario=in_the_file)
    assert result.compute_energy_j == pytest.approx(1437 * 1e-28 * 7000 * 4e18)


def test_a_run_says_when_rounding_leaves_devices_without_a_block(tmp_path):
    result = run(tmp_path, ANALOG | {"allocation.policy": "importance"})  # 143 or 144 samples each
    assert any("no block in any round to 3 of 10" in note for note in result.notes)


def test_dynamic_control_makes_up_for_uploads_that_fades_prolong(tmp_path):
    steady = {"channel.snr_db": 20, "twin.deadline_s": 2.5}
    assert run(tmp_path, steady | {"twin.control": "dynamic"}, scenario="demo").deadline_met


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"compression.method": "top_k", "aggregation.rule": "median"}, "most values 0"),
        (ANALOG | {"scheduling.policy": "best_channel", "allocation.policy": "equal"}, "its own block"),
    ],
)
def test_pairs_that_would_defeat_each_other_are_refused(tmp_path, changes, reason):
    with pytest.raises(airloom.BadInput, match=reason):
        run(tmp_path, changes)


def test_devices_that_train_for_a_scheduler_pay_even_if_it_picks_nobody(tmp_path):
    result = run(tmp_path, {"scheduling.policy": "controllers:asks_and_picks_nobody"})
    assert result.compute_energy_j == pytest.approx(30 * COMPUTING_J) and result.radio_energy_j == 0
    assert set(result.table("devices").status) == {"unused"}


@pytest.mark.parametrize("uplink", [{}, ANALOG, AIRCOMP, {"channel.access": "tdma"}], ids=str)
def test_every_uplink_waits_for_the_work_that_an_algorithm_really_does(tmp_path, uplink):
    own = run(tmp_path, uplink | {"training.algorithm": "controllers:TwiceTheSteps"})
    ordered = run(tmp_path, uplink | {"training.local_steps": 20})
    assert (own.virtual_time_s, own.energy_j) == pytest.approx((ordered.virtual_time_s, ordered.energy_j))


def test_an_aggregator_may_change_the_arrays_that_it_is_given(tmp_path):
    changes = {"devices.count": 2, "data.sizes": [100, 100]}
    own = run(tmp_path, changes | {"aggregation.rule": "controllers:halved"})
    assert own.loss == pytest.approx(run(tmp_path, changes).loss)


@pytest.mark.parametrize("channel", [{"channel.snr_db": 10}, {}], ids=["steady", "moving"])
def test_active_selection_is_charged_for_the_samples_that_it_scores(tmp_path, channel):
    changes = {
        "loop": "centralized",
        "channel.uplink": "analog",
        "allocation.policy": "active",
        "devices.count": 1,
    }
    result = run(
        tmp_path, changes | channel | {"allocation.blocks": 250}
    )  # two broadcasts, and all classes after each
    assert result.compute_energy_j == pytest.approx(2 * 1437 * 1e-28 * 7000 * 4e18)
    assert result.virtual_time_s == pytest.approx(2 * 1437 * 7000 / 2e9 + 250 * 64e-6, rel=0.05)
