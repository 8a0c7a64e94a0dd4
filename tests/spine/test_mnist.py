from tests import needs
from tests.running import rows, run


def test_fedavg_learns_mnist_through_fading_and_the_relay_until_the_noise_drowns_it(tmp_path):
    needs.data("mnist")
    result = run(tmp_path, scenario="fedavg-mnist")
    assert result.accuracy >= 0.9
    assert {row["route"] for row in rows(result.folder, "transmissions")} == {"bs", "uav"}
    assert run(tmp_path, {"channel.snr_db": -40}, scenario="fedavg-mnist").accuracy < 0.7
