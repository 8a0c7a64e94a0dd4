"""A policy gives the local model on Ray too, as a plug-in and through an episode."""

from tests.on_ray.hosts import Host, Notebook, require_namespaces
from tests.running import PLUGINS, run

CHANGES = {"training.rounds": 4, "relay.count": 1, "devices.battery_j": 1, "code_dir": str(PLUGINS)}
POLICY = {"control.policy": "controllers:adaptive"}


def test_a_policy_gives_the_local_model_on_ray(tmp_path):
    require_namespaces()
    host = Host(tmp_path / "machine", "10.77.0.1")
    try:
        hashes = Notebook(host)(f"""
            sys.path.append({str(PLUGINS)!r})
            from controllers import adaptive
            on_ray = dict(runtime="ray", hosts=1, report=False)
            with airloom.Episode({{}}, {CHANGES!r}, **on_ray) as episode:
                while not episode.done:
                    episode.step(adaptive(episode.observation))
            plugged_in = airloom.run({{}}, {CHANGES | POLICY!r}, **on_ray)
            answer = [episode.result.model_sha256, plugged_in.model_sha256]
        """)
    finally:
        host.close()
    assert hashes == [run(tmp_path, CHANGES | POLICY, {}).model_sha256] * 2
