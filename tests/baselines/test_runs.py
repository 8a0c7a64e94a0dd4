"""The baselines in real runs."""

import numpy as np
import pytest

import airloom
from tests.baselines import plain
from tests.running import column, run, weights

UNEVEN = {
    "channel.uplink": "ideal",
    "data.partition": "dirichlet",
    "data.sizes": "random",
    "training.batch_size": 0,
    "training.local_steps": 5,
    "training.rounds": 8,
    "training.l2": 0.01,
}
SCAFFOLD = {"training.algorithm": "scaffold"}
PARTIAL = {"scheduling.policy": "random", "scheduling.per_round": 4, "faults.dropout": 0.3}
CASES = {
    **{name: {"training.algorithm": name} for name in ("fedavg", "fedavgm", "fedadam", "scaffold")},
    "fedprox": {"training.algorithm": "fedprox", "training.mu": 0.5},
    "fedadam, partly heard": {"training.algorithm": "fedadam"} | PARTIAL,
    "scaffold, partly heard": SCAFFOLD | PARTIAL | {"training.server_learning_rate": 0.7},
    "scaffold, forgetting": SCAFFOLD | PARTIAL | {"training.forgetting": 0.2},
    "scaffold, trained but not picked": SCAFFOLD | {"scheduling.policy": "update_aware"},
    "scaffold, cut off": SCAFFOLD
    | {"channel.uplink": "digital", "channel.snr_db": 0, "training.round_limit_s": 0.03},
    "median": {"aggregation.rule": "median"},
    "trimmed mean": {"aggregation.rule": "trimmed_mean", "aggregation.trim": 0.2},
    "top-k": {"compression.method": "top_k", "compression.keep": 0.1} | PARTIAL,
}


@pytest.mark.parametrize("case", CASES)
def test_a_run_agrees_with_a_plain_implementation(tmp_path, case):
    result = run(tmp_path, UNEVEN | CASES[case])
    data, rounds = plain.shards(result.scenario), plain.heard(result)
    assert len({len(y) for _, y in data}) > 5
    assert "," not in case or 8 < sum(map(len, rounds)) < 70
    expected = plain.train(result.scenario, data, rounds)
    error = np.abs(weights(result.folder) - expected).max() / np.abs(expected).max()
    print(f"{case}: {error:.1e}")
    assert error < 1e-6


@pytest.mark.parametrize(
    ("changes", "bits"),
    [
        (SCAFFOLD, 32 * 650),
        ({"compression.method": "quantise", "compression.bits": 3}, 64 + 1952),  # 1,950 in whole bytes
        ({"compression.method": "top_k", "compression.keep": 0.04}, 26 * 32 + 264),  # 26 places of 10 bits
    ],
)
def test_the_bits_sent_set_airtime_and_energy(tmp_path, changes, bits):
    result = run(tmp_path, changes | {"channel.fading": "none", "channel.snr_db": 10})
    seconds = bits / (1e6 * np.log2(11))
    assert column(result.folder, "transmissions", "bits").tolist() == [bits] * 30
    assert column(result.folder, "transmissions", "airtime_s") == pytest.approx(seconds)
    assert result.radio_energy_j == pytest.approx(30 * 0.1 * seconds)


def test_forgetting_keeps_noise_from_piling_up_in_scaffolds_control_variate(tmp_path):
    noisy = {"channel.uplink": "analog", "channel.snr_db": 10, "data.partition": "shards"}
    noisy |= {"training.rounds": 100, "training.eval_every": 0}
    assert run(tmp_path, noisy | SCAFFOLD | {"training.forgetting": 0.1}).loss < run(tmp_path, noisy).loss


def test_robust_rules_withstand_a_device_that_sends_noise(tmp_path):
    attack = {"faults.garbage_devices": [3], "faults.garbage": "noise"}
    assert run(tmp_path, attack).accuracy < 0.5
    for rule in ("median", "trimmed_mean"):
        assert run(tmp_path, attack | {"aggregation.rule": rule}).accuracy > 0.8


def test_best_channel_picks_the_fades_that_the_uploads_meet(tmp_path):
    link = {"channel.uplink": "analog", "channel.snr_db": 10}
    everyone = column(run(tmp_path, link).folder, "transmissions", "snr_db").reshape(3, 10)
    picked = run(tmp_path, link | {"scheduling.policy": "best_channel", "scheduling.per_round": 3})
    assert plain.heard(picked) == np.sort(np.argsort(-everyone)[:, :3]).tolist()


def test_update_aware_picks_the_largest_updates_and_everyone_pays_for_training(tmp_path):
    one_step = UNEVEN | {"training.rounds": 1, "training.local_steps": 1, "channel.uplink": "digital"}
    result = run(tmp_path, one_step | {"scheduling.policy": "update_aware", "scheduling.per_round": 3})
    norms = [np.linalg.norm(plain.gradient(np.zeros(650), *shard)) for shard in plain.shards(result.scenario)]
    assert plain.heard(result) == [sorted(np.argsort(norms)[-3:])]
    assert result.compute_energy_j == pytest.approx(1437 * 7000 * 1e-28 * 2e9**2)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"channel.uplink": "aircomp", "aggregation.rule": "median"}, "hears only the sum"),
        ({"channel.uplink": "analog", "compression.method": "top_k"}, "not bits"),
        ({"model.kind": "svm", "training.algorithm": "fedprox"}, "fitted exactly"),
        (SCAFFOLD | {"aggregation.rule": "trimmed_mean"}, "weighted by data-set size; aggregation.rule"),
        (
            SCAFFOLD | {"channel.uplink": "analog", "allocation.policy": "equal"},
            "weighted by data-set size; allocation.policy",
        ),
        ({"training.algorithm": "surrogate", "scheduling.policy": "update_aware"}, "before it picks"),
        ({"loop": "centralized", "scheduling.policy": "random"}, "belongs to the federated loop"),
        ({"scheduling.policy": "random", "scheduling.per_round": 11}, "only 10 devices"),
        ({"twin.deadline_s": 10, "channel.uplink": "aircomp"}, "a twin needs digital"),
        ({"scheduling.policy": "roundrobin"}, "did you mean round_robin"),
    ],
)
def test_a_combination_without_meaning_is_refused_with_the_reason(tmp_path, changes, reason):
    with pytest.raises(airloom.BadInput, match=reason):
        run(tmp_path, changes)
    assert list(tmp_path.iterdir()) == []
