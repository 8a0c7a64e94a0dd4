from itertools import groupby

import numpy as np
import pytest
from sklearn.svm import SVC

from airloom_core.datasets.loading import load
from airloom_core.datasets.partition import partition
from airloom_core.learning.svm.model import Svm
from tests.running import column, rows, run, weights

BASE = {"loop": "centralized", "channel.uplink": "analog", "channel.snr_db": 4, "allocation.blocks": 200}


def play(tmp_path, **options):
    """Keys without a table are those of [allocation]; `a__b` is a.b."""
    hosts = options.pop("hosts", 1)
    changes = {
        key.replace("__", ".") if "__" in key else f"allocation.{key}": value
        for key, value in options.items()
    }
    return run(tmp_path, BASE | changes, hosts=hosts)


def samples_of(result):
    return [
        list(copies) for _, copies in groupby(rows(result.folder, "transmissions"), lambda row: row["round"])
    ]


def snrs(copies):
    return np.array([10 ** (float(copy["snr_db"]) / 10) for copy in copies])


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    return play(tmp_path_factory.mktemp("paper"), high_db=12, low_db=3)


def test_a_sample_is_sent_until_its_combined_snr_reaches_its_threshold(paper):
    *finished, last = samples_of(paper)
    for copies in finished:
        threshold = 10 ** (1.2 if copies[0]["important"] == "1" else 0.3)
        assert snrs(copies[:-1]).sum() < threshold <= snrs(copies).sum()
    assert {copies[0]["important"] for copies in finished} == {"0", "1"}
    assert [int(copies[0]["device"]) for copies in finished] == [n % 10 for n in range(len(finished))]
    assert column(paper.folder, "transmissions", "block").tolist() == list(range(200))
    whole = snrs(last).sum() >= 10 ** (1.2 if last[0]["important"] == "1" else 0.3)
    assert paper.samples_received == len(finished) + whole
    assert paper.energy_j == pytest.approx(200 * 0.1 * 64 / 1e6)


def test_without_noise_the_model_is_the_svc_of_the_samples_sent(tmp_path):
    result = play(tmp_path, channel__uplink="ideal", channel__snr_db=None)
    dataset = load(result.scenario)
    sent = dataset.train.take(np.concatenate([shard[:20] for shard in partition(dataset, result.scenario)]))
    peer = SVC(kernel="linear").fit(sent.features(), sent.labels)
    own = Svm(64, 10).predict(weights(result.folder), dataset.test.features())
    assert (own == peer.predict(dataset.test.features())).mean() > 0.995
    assert result.accuracy == (own == dataset.test.labels).mean()


def test_zero_forcing_counts_the_snr_of_a_plain_mean(tmp_path):
    for copies in samples_of(play(tmp_path, policy="equal", threshold_db=8, combining="zf"))[:-1]:
        reached = np.arange(1, len(copies) + 1) ** 2 / np.cumsum(1 / snrs(copies))
        assert (reached >= 10**0.8).tolist() == [False] * (len(copies) - 1) + [True]


@pytest.mark.parametrize(
    ("policy", "more"),
    [
        ("importance", {"high_db": 12, "relay__share": 0.5, "relay__backhaul_snr_db": 10, "hosts": 2}),
        ("importance", {"high_db": 12, "judge_again": True, "combining": "zf", "channel__jitter_s": 0.01}),
        ("equal", {"threshold_db": 9, "data__sizes": [3, 40, 1], "devices__count": 3}),
        ("uncertainty", {"cap_db": 12, "channel__estimate_error": 0.1}),
    ],
)
def test_granting_blocks_ahead_changes_nothing(tmp_path, policy, more):
    ahead, singly = (play(tmp_path, policy=name, **more) for name in (policy, f"sweep_policies:{policy}"))
    assert rows(ahead.folder, "transmissions") == rows(singly.folder, "transmissions")
    assert ahead.model_sha256 == singly.model_sha256


def test_policies_meet_the_same_fades(tmp_path, paper):
    def fades(result):
        return {(row["device"], row["block"]): row["snr_db"] for row in rows(result.folder, "transmissions")}

    theirs, ours = fades(paper), fades(play(tmp_path, policy="active"))
    shared = theirs.keys() & ours.keys()
    assert len(shared) > 5 and all(theirs[key] == ours[key] for key in shared)
    best = {block: float(snr) for (_, block), snr in ours.items()}
    assert all(best[block] >= float(snr) for (_, block), snr in theirs.items())


def test_through_the_uav_each_block_is_later_and_a_noisy_backhaul_caps_the_snr(tmp_path):
    result = play(tmp_path, policy="equal", threshold_db=-200, relay__share=1, relay__backhaul_snr_db=6)
    assert {row["route"] for row in rows(result.folder, "transmissions")} == {"uav"}
    assert column(result.folder, "transmissions", "snr_db").max() < 6
    assert result.virtual_time_s == pytest.approx(200 * (64 / 1e6 + 0.0005))
    assert result.samples_received == 200 and result.accuracy > 0.6


def test_active_beats_the_papers_policy_and_pays_for_broadcasts_if_asked(tmp_path, paper):
    result = play(
        tmp_path, policy="active", first_broadcast=80, charge_broadcasts=True, broadcast_coding="values"
    )
    assert (result.blocks_used, result.samples_received) == (200, 160 - 46)  # 45 × 65 values fill 46 blocks
    assert result.accuracy > paper.accuracy


@pytest.mark.parametrize("selection", ["boundary", "gradient"])
def test_active_sends_every_sample_once_when_devices_lack_classes(tmp_path, selection):
    skewed = {"data__partition": "classes", "data__sizes": [12] * 10, "channel__uplink": "ideal"}
    result = play(tmp_path, policy="active", first_broadcast=10, selection=selection, hosts=2, **skewed)
    dataset = load(result.scenario)
    exact = Svm(64, 10).fit(dataset.train.take(np.concatenate(partition(dataset, result.scenario))))
    assert result.samples_received == 120 and "no samples left" in result.notes[0]
    np.testing.assert_allclose(weights(result.folder), exact, atol=5e-3)


def test_a_run_may_stop_when_the_model_has_converged(tmp_path):
    result = play(tmp_path, blocks=1400, channel__snr_db=30, training__converged_after=3)
    assert result.blocks_used < 1400 and "converged" in result.notes[0]


def test_garbage_and_silence_cost_a_block_and_teach_nothing(tmp_path):
    result = play(tmp_path, faults__garbage_devices=[3], faults__dropout=0.2)
    sent = rows(result.folder, "transmissions")
    assert len(sent) == 200
    assert {row["status"] for row in sent if row["device"] == "3"} == {"rejected", "dropout"}
    assert np.isfinite(weights(result.folder)).all() and result.accuracy > 0.6
