import numpy as np
import pytest

import airloom
from airloom.figures.optimum import Objective
from airloom.figures.twin_generator import generate_twin
from tests import needs, running
from tests.twin.helpers import FEW_ROUNDS, PARKED, table, twin

STOPPING = {"twin.control": "dynamic", "twin.stop_at_target": True}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return twin(tmp_path_factory.mktemp("demo"))


def test_the_demo_moves_uses_both_routes_and_truly_meets_its_target(demo):
    ledger, rounds = table(demo, "vehicles"), table(demo, "rounds")
    assert set(ledger.route) == {"bs", "uav"} and (ledger.groupby("device").x_m.nunique() > 1).all()
    assert demo.deadline_met and demo.target_met and demo.virtual_time_s <= 10
    assert 0 < Objective(demo.scenario).gap(demo.folder) <= 0.01 * rounds.target_gap.iloc[-1] <= 0.01
    assert (rounds.target_gap[:-1] > 1).all() and rounds.status.iloc[-1] == "stopped"
    assert (rounds.deadline_slack_s > 0).all() and (rounds.optimiser_wall_time_s > 0).all()


def test_steering_saves_more_than_stopping_alone(tmp_path, demo):
    stopping, whole = twin(tmp_path, STOPPING), twin(tmp_path, {"twin.control": "dynamic"})
    assert all(run.deadline_met and run.target_met for run in (stopping, whole))
    assert demo.energy_j < stopping.energy_j < whole.energy_j and demo.energy_j <= 0.25 * whole.energy_j
    steps = table(whole, "rounds").local_steps
    assert (1 - 2 ** (-steps[:-1] / 7.832)).sum() < 78.97 <= (1 - 2 ** (-steps / 7.832)).sum() + 1e-6


def test_the_number_of_hosts_changes_nothing(tmp_path, demo):
    other = twin(tmp_path, hosts=3)
    assert other.model_sha256 == demo.model_sha256
    assert table(other, "vehicles").equals(table(demo, "vehicles"))


def test_adaptive_reaches_the_target_where_the_formula_falls_short(tmp_path):
    nominal = {"twin.a": 3.0, "twin.deadline_s": 20.0}
    formula, steered = (twin(tmp_path, nominal | {"twin.control": name}) for name in ("dynamic", "adaptive"))
    objective = Objective(formula.scenario)
    assert objective.gap(formula.folder) > 0.01 and formula.target_met is False and formula.deadline_met
    assert objective.gap(steered.folder) <= 0.01 and steered.target_met and steered.deadline_met


def test_adaptive_backs_off_from_steps_that_overshoot(tmp_path):
    eager = {"training.local_steps": 60, "twin.max_local_steps": 200, "training.learning_rate": 1.0}
    result = twin(tmp_path, eager)
    assert result.target_met and result.deadline_met and table(result, "rounds").local_steps.min() <= 30


def test_adaptive_makes_room_for_stragglers(tmp_path):
    result = twin(tmp_path, {"faults.stragglers": 0.1})
    assert result.target_met and result.deadline_met


def test_an_mlp_stops_at_its_validation_target(tmp_path):
    changes = {"model.kind": "mlp", "training.l2": 0.0, "training.learning_rate": 0.1}
    result = twin(tmp_path, changes | {"twin.target_accuracy": 0.93, "evaluation.split": "validation"})
    assert result.target_met and result.deadline_met and result.accuracy >= 0.93
    assert (table(result, "rounds").target_gap[:-1] > 1).all()


def test_a_regression_twin_meets_a_target_loss(tmp_path):
    changes = {"twin.target_loss": 0.05, "evaluation.split": "validation"}
    result = twin(tmp_path, changes, "twin-synthetic")
    assert result.target_met and result.deadline_met and result.loss <= 0.05


def test_with_no_target_adaptive_follows_the_formula_and_says_so(tmp_path):
    result = twin(tmp_path, FEW_ROUNDS | {"training.l2": 0.0})
    assert result.target_met is None and result.deadline_met and "no target" in result.notes[0]


def test_a_target_out_of_reach_in_the_time_is_given_up_in_time(tmp_path):
    result = twin(tmp_path, PARKED | {"twin.deadline_s": 0.15})
    assert result.target_met is False and result.deadline_met and "out of reach" in result.notes[0]


def test_an_unreachable_target_costs_about_the_formulas_energy_and_leaves_the_best_model(tmp_path):
    changes = {
        "twin.target_accuracy": 0.999,
        "evaluation.split": "validation",
        "training.algorithm": "fedavg",
    }
    steered, formula = twin(tmp_path, changes), twin(tmp_path, changes | STOPPING)
    assert steered.target_met is False and steered.deadline_met and "out of reach" in steered.notes[0]
    assert steered.energy_j <= 1.5 * formula.energy_j
    assert (1 - steered.accuracy) / 0.001 == pytest.approx(table(steered, "rounds").target_gap.min())


def test_local_steps_that_gain_nothing_cost_little_more_than_the_formula(tmp_path):
    keys = generate_twin(1032, tmp_path)  # FedAvg with top-k compression: 200 steps gain no more than 20
    steered, formula = twin(tmp_path, keys, {}), twin(tmp_path, keys | STOPPING, {})
    assert steered.target_met and formula.target_met and steered.energy_j <= 1.5 * formula.energy_j


def test_momentum_is_not_carried_on_past_an_update_that_is_taken_back(tmp_path):
    keys = generate_twin(2010, tmp_path)  # FedAvgM, whose second update overshoots
    steered, formula = twin(tmp_path, keys, {}), twin(tmp_path, keys | STOPPING, {})
    assert (table(steered, "rounds").target_gap.diff() == 0).any()
    assert steered.target_met and formula.target_met and steered.energy_j <= formula.energy_j


def test_no_high_price_is_paid_for_a_target_that_the_allowed_rounds_cannot_reach(tmp_path):
    keys = generate_twin(4034, tmp_path)  # a proof, at so low a learning rate that 1,000 rounds are too few
    steered, formula = twin(tmp_path, keys, {}), twin(tmp_path, keys | STOPPING, {})
    assert not steered.target_met and steered.energy_j <= 3 * formula.energy_j


def test_a_slow_start_leaves_time_for_the_formulas_work(tmp_path):
    keys = generate_twin(2000, tmp_path) | {"twin.target_accuracy": 0.97}  # the formula runs near full speed
    runs = twin(tmp_path, keys, {}), twin(tmp_path, keys | STOPPING, {})
    steered, formula = (table(result, "rounds").local_steps.sum() for result in runs)
    assert steered >= 0.85 * formula


def test_an_update_that_does_harm_is_taken_back(tmp_path):
    eager = {"training.local_steps": 200, "twin.max_local_steps": 200, "training.learning_rate": 3.0}
    changes = {
        "twin.target_accuracy": 0.99,
        "training.rounds": 8,
        "devices.cycles_per_sample": 10,
        "training.eval_every": 1,
    }
    result = twin(tmp_path, eager | changes | {"evaluation.split": "validation"})
    rounds = table(result, "rounds")
    undone = rounds.index[(rounds.status == "updated") & (rounds.loss.diff() == 0)]
    assert len(undone := undone[undone < len(rounds) - 1])
    assert (rounds.local_steps[undone + 1].to_numpy() < rounds.local_steps[undone].to_numpy()).all()


@pytest.mark.parametrize("control", ["static", "dynamic", "adaptive"])
def test_nothing_runs_on_past_the_deadline_and_the_miss_is_reported(tmp_path, control):
    slow = {"twin.control": control, "faults.stragglers": 0.3, "faults.slowdown": 10_000}
    result = twin(tmp_path, FEW_ROUNDS | slow)
    sent = table(result, "transmissions")
    assert result.deadline_met is False and result.virtual_time_s == pytest.approx(1)
    assert (sent.start_s + sent.airtime_s)[sent.airtime_s > 0].max() <= 1 and "cut_off" in set(sent.status)
    assert table(result, "vehicles").groupby("device").compute_s.sum().max() <= 1


@pytest.mark.parametrize("control", ["static", "adaptive"])
def test_an_impossible_deadline_exits_with_3_and_names_one_that_works(tmp_path, control):
    changes = PARKED | {"twin.control": control, "twin.a": 4, "twin.deadline_s": 1e-4}
    done = running.cli("run", "demo", "--out", tmp_path / "run", "--hosts", 1, *running.settings(changes))
    assert done.returncode == 3 and "set by vehicle" in done.stderr and not (tmp_path / "run").exists()
    shortest_s = float(done.stderr.split("feasible deadline is ")[1].split()[0])
    result = twin(tmp_path, changes | {"twin.deadline_s": shortest_s})
    assert result.deadline_met and result.virtual_time_s == pytest.approx(shortest_s, rel=1e-5)


@pytest.mark.parametrize("control", ["static", "adaptive"])
def test_vehicles_go_straight_to_the_base_station_while_the_uav_is_out(tmp_path, control):
    changes = {"twin.control": control, "twin.a": 6.0, "faults.uav_outage_rounds": [2, 3]}
    result = twin(tmp_path, PARKED | changes)
    relayed = table(result, "rounds").relayed
    assert list(relayed[:4] > 0) == [True, False, False, True] and result.deadline_met


@pytest.mark.parametrize(("speed", "on_time"), [(0, True), (400, False)])
def test_a_static_plan_survives_fading_but_not_movement(tmp_path, speed, on_time):
    changes = {"twin.control": "static", "twin.a": 15.0, "mobility.speed_km_per_h": speed}
    assert twin(tmp_path, changes).deadline_met is on_time


def test_a_controller_that_never_ends_is_ended_by_the_deadline(tmp_path):
    result = twin(tmp_path, {"twin.control": "twin_controllers:endless", "training.l2": 0.0})
    assert table(result, "rounds").virtual_time_s.iloc[-2] < 10 <= result.virtual_time_s


def test_a_round_limit_is_planned_for(tmp_path):
    result = twin(tmp_path, PARKED | {"training.round_limit_s": 0.1, "training.rounds": 4})
    assert result.rounds == 4 and result.virtual_time_s == pytest.approx(0.4)
    assert (table(result, "vehicles").status == "delivered").all()


def test_the_target_is_not_claimed_while_a_vehicle_has_never_been_heard(tmp_path):
    changes = {"scheduling.policy": "best_channel", "scheduling.per_round": 9, "twin.epsilon": 0.99}
    result = twin(tmp_path, PARKED | changes | {"training.rounds": 5})
    assert result.target_met is False and "never heard" in result.notes[-1]


def test_the_target_is_truly_proved_though_no_round_hears_everyone(tmp_path):
    changes = {"scheduling.policy": "round_robin", "scheduling.per_round": 9, "twin.epsilon": 0.05}
    result = twin(tmp_path, changes | {"data.partition": "iid"})
    assert result.target_met and (table(result, "vehicles").status == "unscheduled").sum() == result.rounds
    proved = 0.05 * table(result, "rounds").target_gap.iloc[-1]
    assert 0 < Objective(result.scenario).gap(result.folder) <= proved <= 0.05


def test_dropouts_do_not_cost_adaptive_its_target_or_its_saving(tmp_path):
    steered, formula = (twin(tmp_path, {"faults.dropout": 0.05} | changes) for changes in ({}, STOPPING))
    assert steered.target_met and Objective(steered.scenario).gap(steered.folder) <= 0.01
    assert steered.energy_j < formula.energy_j


def test_a_twin_that_hears_nobody_ends_at_its_deadline(tmp_path):
    result = twin(tmp_path, {"faults.dropout": 1.0, "twin.control": "static"})
    assert (result.target_met, result.deadline_met, result.energy_j) == (False, False, 0)
    assert result.virtual_time_s == pytest.approx(10)


def test_a_twin_in_which_nobody_could_ever_send_is_infeasible(tmp_path):
    done = running.cli("run", "demo", "--set", "channel.snr_db=-25", "--out", tmp_path / "run", "--no-report")
    assert done.returncode == 3 and "no vehicle could send" in done.stderr


def test_a_twin_plans_for_the_course_that_its_uav_has_just_been_given(tmp_path):
    flying = {"relay.flight": "waypoints", "relay.waypoints_m": [[-400, 450]], "relay.max_speed_m_per_s": 100}
    ledger = table(twin(tmp_path, PARKED | flying | {"training.rounds": 10}), "vehicles")
    first = ledger[(ledger["round"] == 1) & (ledger.route == "uav")]
    assert len(first)
    np.testing.assert_allclose(first.radio_s, first.planned_radio_s, rtol=0.25)


def test_a_twin_without_the_uav_is_charged_no_hovering(tmp_path):
    assert twin(tmp_path, {"twin.method": "bs_only", "training.rounds": 2}).hover_energy_j is None


def test_sumo_vehicles_sit_out_the_rounds_that_they_are_away(tmp_path):
    result = twin(tmp_path, {"twin.a": 20.0}, needs.ROOT / "examples/sumo/scenario.toml")
    ledger, present = table(result, "vehicles"), table(result, "rounds").scheduled
    away = ledger.status == "out_of_reach"
    assert (away == ledger.x_m.isna()).all() and not (ledger.compute_j + ledger.radio_j)[away].any()
    assert present.iloc[0] < present.iloc[-1] < present.max() == 12
    assert set(ledger.route[~away]) == {"bs", "uav"} and result.deadline_met and result.target_met


def test_a_real_sumo_trace_is_waited_out_until_everyone_is_heard(tmp_path):
    result = twin(
        tmp_path, {"mobility.trace": str(needs.data("mobility/friction.fcd.xml")), "twin.deadline_s": 60}
    )
    assert result.target_met and result.deadline_met and table(result, "rounds").scheduled[0] < 10


def test_twin_mnist_meets_its_target_for_a_tenth_of_dynamics_energy(tmp_path):
    needs.data("mnist")
    steered, formula = (
        twin(tmp_path, {"twin.control": name}, "twin-mnist") for name in ("adaptive", "dynamic")
    )
    assert steered.deadline_met and steered.target_met and formula.deadline_met
    assert Objective(steered.scenario).gap(steered.folder) <= 0.01
    assert steered.energy_j <= 0.1 * formula.energy_j


def test_femnist_gives_each_vehicle_a_writer_and_62_classes(tmp_path):
    needs.data("femnist")
    result = twin(tmp_path, {"training.rounds": 3}, "twin-femnist")
    assert running.weights(result.folder).size == 785 * 62
    assert np.all(np.diff(table(result, "rounds").train_loss) < 0)


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"channel.uplink": "analog"}, airloom.BadInput, "digital"),
        ({"twin.control": "adaptiv"}, airloom.BadInput, "did you mean adaptive"),
        ({"twin.target_accuracy": 0.9, "twin.target_loss": 1.0}, airloom.BadInput, "keep one"),
        ({"twin.target_accuracy": 0.9, "data.validation": 0}, airloom.BadInput, "data.validation"),
        ({"twin.stop_at_target": True, "training.l2": 0.0}, airloom.BadInput, "there is no target"),
        (
            {"twin.target_accuracy": 0.9, "data.name": "synthetic", "data.partition": "iid"},
            airloom.BadInput,
            "twin.target_loss",
        ),
        ({"twin.control": "twin_controllers:forgetful"}, airloom.RunFailed, "returned a NoneType"),
        (
            {"twin.control": "twin_controllers:ByHand", "twin.settings.cpu_hz": 3e9},
            airloom.RunFailed,
            "CPU speeds",
        ),
        (
            {"twin.control": "twin_controllers:steady", "twin.settings.steps": 0},
            airloom.RunFailed,
            "whole numbers",
        ),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(tmp_path, changes, error, words):
    with pytest.raises(error, match=words):
        twin(tmp_path, changes)
