"""An embedded Ray, shared by these tests as by the cells of a notebook."""

import re
from ipaddress import ip_address

import pytest

import airloom
from tests import needs
from tests.on_ray.hosts import HOME, Host, Notebook, require_namespaces
from tests.running import AIRLOOM, PLUGINS, run, settings, wait_until

SCHEDULER = needs.ROOT / "examples/scheduler/scenario.toml"
SMALL = {"training.rounds": 4, "code_dir": str(PLUGINS)}
_SET_UP = f"""
    import os, signal
    before = dict(os.environ), os.getpgrp(), signal.getsignal(signal.SIGTERM)
    def run(changes, scenario={{}}, runtime="ray", **options):
        return airloom.run(scenario, changes, runtime=runtime, report=False, **options).model_sha256
    small = {SMALL!r}
"""


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    require_namespaces()
    machine = Host(tmp_path_factory.mktemp("machine"), "10.77.0.1")
    yield machine
    machine.close()


@pytest.fixture(scope="module")
def notebook(host):
    process = Notebook(host)
    process(_SET_UP)
    return process


@pytest.fixture
def other_host(tmp_path):
    require_namespaces()
    machine = Host(tmp_path / "machine", "10.77.0.1")
    yield machine
    machine.close()


@pytest.fixture(scope="module")
def small_hash(tmp_path_factory):
    return run(tmp_path_factory.mktemp("local"), SMALL).model_sha256


def test_the_model_is_that_of_local_processes_and_the_placement_is_printed(notebook, tmp_path):
    assert notebook("answer = run({}, 'demo', hosts=2)") == run(tmp_path, scenario="demo").model_sha256
    assert "embedded Ray on 127.0.0.1: ap, host-0, host-1, relay" in notebook.log.read_text()


def test_buffered_rounds_through_two_aggregating_uavs_give_the_local_model(notebook, tmp_path):
    changes = {"relay.count": 2, "relay.edge_rounds": 1, "training.buffer": 4, "training.rounds": 6}
    local = run(tmp_path, changes, scenario="uav-swarm")
    assert notebook(f"answer = run({changes}, 'uav-swarm', hosts=1)") == local.model_sha256


def test_a_controller_gives_the_local_model_as_a_plug_in_and_through_an_episode(notebook, tmp_path):
    changes = SMALL | {"relay.count": 1, "devices.battery_j": 1}
    plugged_in = changes | {"control.policy": "controllers:adaptive"}
    hashes = notebook(f"""
        import runpy
        adaptive = runpy.run_path({str(PLUGINS / "controllers.py")!r})["adaptive"]
        with airloom.Episode({{}}, {changes!r}, runtime="ray", hosts=1, report=False) as episode:
            while not episode.done:
                episode.step(adaptive(episode.observation))
        answer = [episode.result.model_sha256, run({plugged_in!r}, hosts=1)]
    """)
    assert hashes == [run(tmp_path, plugged_in, {}).model_sha256] * 2


def test_the_users_process_is_left_as_it_was(notebook):
    notebook("run(small, hosts=1)")
    assert notebook("answer = before == (dict(os.environ), os.getpgrp(), signal.getsignal(signal.SIGTERM))")
    assert not notebook("answer = 'ray' in sys.modules")


def test_many_runs_share_one_ray_and_leave_no_actor(notebook, host, small_hash):
    hashes = notebook("""
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(2) as threads:
            answer = list(threads.map(lambda _: run(small, hosts=1, progress=False), range(4)))
    """)
    assert hashes == [small_hash] * 4
    wait_until(lambda: not host.actors())
    assert [process.name() for process in host.processes()].count("gcs_server") == 1


def test_a_frozen_actor_is_replaced(notebook, small_hash):
    changes = {"training.algorithm": "ray_mishaps:Struck", "training.settings.sign": "SIGSTOP"}
    assert notebook(f"answer = run(small | {changes}, hosts=1)") == small_hash


def test_a_killed_actor_changes_nothing(notebook, small_hash):
    changes = {"training.algorithm": "ray_mishaps:Struck", "training.settings.sign": "SIGKILL"}
    assert notebook(f"answer = run(small | {changes}, hosts=1)") == small_hash
    assert "host-0 died; starting it again" in notebook.log.read_text()


def test_the_scheduler_example_gives_one_hash(notebook, tmp_path):
    local = airloom.run(SCHEDULER, out=tmp_path / "local", report=False, progress=False)
    assert notebook(f"answer = run({{}}, {str(SCHEDULER)!r}, hosts=1)") == local.model_sha256


@pytest.mark.parametrize(
    ("changes", "node", "function"),
    [
        ({"scheduling.policy": "ray_mishaps:broken_scheduler"}, "the AP", "broken_scheduler"),
        ({"training.algorithm": "ray_mishaps:Broken"}, "host-0", "train"),
    ],
)
def test_an_exception_arrives_with_its_traceback_and_node(notebook, host, changes, node, function):
    notebook.send(f"run(small | {changes}, hosts=1)")
    message = notebook.reply()["error"].partition("RunFailed: ")[2]
    assert node in message
    assert re.search(rf'ray_mishaps.py", line \d+, in {function}', message)
    assert "own fault" in message
    assert function != "train" or "words from the trainer" in notebook.log.read_text()
    wait_until(lambda: not host.actors())


def test_metrics_come_from_every_actor(notebook):
    scraped = notebook("""
        import contextlib, time, urllib.request
        from concurrent.futures import ThreadPoolExecutor
        playing = ThreadPoolExecutor().submit(run, small | {"relay.share": 0.5}, hosts=1, metrics_port=9464)
        while not playing.done():
            with contextlib.suppress(OSError):
                answer = urllib.request.urlopen("http://127.0.0.1:9464/metrics").read().decode()
            time.sleep(0.1)
        playing.result()
    """)
    assert set(re.findall(r'role="(\w+)"', scraped)) == {"ap", "device", "relay"}


def test_a_sweep_gives_the_cells_of_a_local_one_though_an_actor_is_killed(notebook, host, tmp_path):
    changes = SMALL | {"training.algorithm": "ray_mishaps:Held"}
    plan = {"vary": {"channel.snr_db": [0, 10]}, "seeds": 2, "set": changes, "figure": False}
    local = airloom.sweep({}, **plan, out=tmp_path / "local", progress=False).cells
    wait_until(lambda: not host.actors())
    (host.home / "hold").touch()
    notebook.send(f"answer = list(airloom.sweep({{}}, **{plan}, runtime='ray', jobs=1).cells.model_sha256)")
    host.wait_until_held(notebook.process)
    [actor] = host.actors()
    actor.kill()
    (host.home / "hold").unlink()
    assert notebook.reply() == {"answer": list(local.model_sha256)}
    wait_until(lambda: not host.actors())


def test_another_user_of_the_machine_is_refused(notebook, host):
    notebook("run(small, hosts=1)")
    [port] = [port for _, port, name in host.listening() if name == "gcs_server"]
    stranger = {
        "RAY_ADDRESS": f"127.0.0.1:{port}",
        "RAY_AUTH_TOKEN": "wrong",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    assert "token" in host.run(*AIRLOOM, "run", "--runtime=ray", env=stranger, status=2)


def test_only_loopback_is_touched(other_host):
    host = other_host
    host.connect()  # so that there is an address to stray to
    strace = (
        needs.program("strace"),
        "-fqqs0",
        "--seccomp-bpf",
        "--trace=bind,connect,sendto,sendmsg,sendmmsg",
    )
    (host.home / "empty.toml").touch()
    command = "run", "empty.toml", *settings(SMALL), "--runtime=ray", "--hosts=1", "--no-report"
    host.run(*strace, "-o", "calls", *AIRLOOM, *command)
    calls = (host.home / "calls").read_text()
    addresses = {*map(ip_address, re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', calls))}
    assert addresses
    assert [
        address for address in addresses if not (getattr(address, "ipv4_mapped", None) or address).is_loopback
    ] == []
    assert not (host.home / ".ray").exists()


def test_a_killed_launcher_leaves_nothing_and_its_run_resumes(other_host, small_hash):
    host = other_host
    (host.home / "hold").touch()
    changes = settings(SMALL | {"training.algorithm": "ray_mishaps:Held"})
    (host.home / "empty.toml").touch()
    started = host.start(*AIRLOOM, "run", "empty.toml", *changes, "--runtime=ray", "--hosts=1", "--out=run")
    host.wait_until_held(started)
    assert len(host.actors()) == 2
    [launcher] = host.processes(" ".join([*AIRLOOM, "run"]))
    launcher.kill()
    wait_until(lambda: not host.processes())
    assert not list(host.home.parent.glob("tmp/airloom-*"))
    assert host.summary("run")["status"] == "interrupted"
    (host.home / "hold").unlink()
    host.run(*AIRLOOM, "resume", "run", "--no-report")
    assert host.summary("run")["model_sha256"] == small_hash


@pytest.fixture(scope="module")
def own_ray(tmp_path_factory):
    """A notebook that has called `ray.init`, for one CPU and two GPUs that exist only in Ray's accounts."""
    require_namespaces()
    machine = Host(tmp_path_factory.mktemp("machine"), "10.77.0.1")
    (machine.home / "ray_bootstrap_config.yaml").write_text("{}")
    notebook = Notebook(
        machine, env={"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    )
    notebook(_SET_UP)
    notebook("""
        import ray
        ray.init("local", include_dashboard=False, num_cpus=1, num_gpus=2, object_store_memory=10**8)
    """)
    yield notebook
    machine.close()


def test_a_ray_that_the_user_started_is_used_and_left_running(own_ray, small_hash):
    in_a_loop = """
        import asyncio
        async def cell():
            return run(small, hosts=2)
        answer = asyncio.run(cell())
    """
    assert own_ray(in_a_loop) == small_hash
    states = "answer = [actor['State'] for actor in ray._private.state.actors().values()]"
    wait_until(lambda: set(own_ray(states)) == {"DEAD"})
    assert own_ray("answer = ray.get(ray.remote(lambda: os.environ['HOME']).remote())") == HOME


def test_no_run_goes_on_with_the_head_alone_when_workers_are_expected(own_ray):
    own_ray("os.environ.update(AIRLOOM_RAY_MACHINES='2', AIRLOOM_RAY_WAIT_S='0')")
    own_ray.send("run(small)")
    error = own_ray.reply()["error"]
    own_ray("del os.environ['AIRLOOM_RAY_MACHINES']")
    assert "RunFailed: no worker has joined" in error


def test_open_episodes_do_not_wait_for_each_other_and_give_the_local_model(notebook, own_ray):
    episodes = """
        def steer(runtime, count):
            opened = [airloom.Episode({}, small, runtime=runtime, hosts=1, report=False) for _ in range(count)]
            for episode in opened:
                while not episode.done:
                    episode.step(airloom.Orders(devices=episode.observation.devices[:3]))
            return [episode.result.model_sha256 for episode in opened]
        answer = steer("local", 1) + steer("ray", 2)
    """
    hashes = notebook(episodes) + own_ray(episodes)
    assert hashes == hashes[:1] * 6


def test_a_run_queues_behind_other_work_for_longer_than_its_ap_would_wait(own_ray, small_hash):
    own_ray("""
        import time
        from concurrent.futures import ThreadPoolExecutor
        other_work = ray.util.placement_group([{"CPU": 1}])
        other_work.wait()
        queued = ThreadPoolExecutor().submit(run, small | {"recovery.wait_s": 4})
    """)
    wait_until(lambda: "waiting until Ray has room for 1 × 1 CPU" in own_ray.log.read_text())
    assert not own_ray("time.sleep(3); answer = queued.done()")
    assert own_ray("ray.util.remove_placement_group(other_work); answer = queued.result()") == small_hash
    wait_until(lambda: own_ray("answer = ray.available_resources().get('CPU')") == 1)


def test_hosts_that_need_a_gpu_hold_one_each(own_ray):
    own_ray("""
        from airloom.runtimes.ray.runtime import RayRuntime
        from airloom.runtimes.runtime import NodeSpec
        runtime = RayRuntime()
        runtime.reserve([NodeSpec("device", name, runtime.credentials, cpus=0.5, gpus=1) for name in "ab"])
    """)
    held = """
        actors = [it for it in ray._private.state.actors().values() if it["State"] == "ALIVE"]
        answer = len(actors), ray.available_resources().get("GPU", 0)
    """
    wait_until(lambda: own_ray(held) == [2, 0])
    own_ray("runtime.close()")
    wait_until(lambda: own_ray(held) == [0, 2])


@pytest.mark.parametrize(
    ("address", "cause"),
    [("127.0.0.1:6379", "no Ray cluster answers"), ("ray://127.0.0.1:1", "on a machine of")],
)
def test_an_unusable_address_is_refused_and_leaves_no_folder(other_host, address, cause):
    output = other_host.run(
        *AIRLOOM, "run", "--runtime=ray", "--out=run", env={"RAY_ADDRESS": address}, status=2
    )
    assert cause in output
    assert "Traceback" not in output
    assert not (other_host.home / "run").exists()
