import shutil

import pytest

import airloom
from tests import needs
from tests.datasets.files import mnist_files
from tests.running import PLUGINS

RELAYS = 2
# The scheduler, the trainer, the data and the trace are all files that only the laptop has.
_SCENARIO = f"""
data = {{ path = "links.csv", label = "quality" }}
training = {{ rounds = 4, algorithm = "ray_mishaps:Held" }}
scheduling = {{ policy = "fresh:FreshAndStrong", per_round = 6 }}
mobility = {{ trace = "cars.fcd.xml" }}
relay = {{ share = 0.5, count = {RELAYS} }}
"""


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    folder, examples = tmp_path_factory.mktemp("study"), needs.ROOT / "examples"
    for name in ("own_csv/links.csv", "scheduler/fresh.py"):
        shutil.copy(examples / name, folder)
    shutil.copy(PLUGINS / "ray_mishaps.py", folder)
    (folder / "scenario.toml").write_text(_SCENARIO)
    cars = "".join(f'<vehicle id="{n}" x="{40 * n + 20}" y="150"/>' for n in range(10))
    steps = "".join(f'<timestep time="{time_s}">{cars}</timestep>' for time_s in (0, 60))
    (folder / "cars.fcd.xml").write_text(f"<fcd-export>{steps}</fcd-export>")
    (folder / "private.txt").write_text("no node reads this")
    (folder / "data/mnist").mkdir(parents=True)
    for name, content in mnist_files().items():
        (folder / "data/mnist" / name).write_bytes(content)
    return folder


@pytest.fixture(scope="session")
def local_hash(study, tmp_path_factory):
    out = tmp_path_factory.mktemp("local")
    return airloom.run(study / "scenario.toml", out=out, report=False, progress=False).model_sha256
