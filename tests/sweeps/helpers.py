import airloom
from tests.running import PLUGINS

SMALL = {
    "code_dir": str(PLUGINS),
    "devices.count": 2,
    "training.rounds": 2,
    "training.local_steps": 3,
    "channel.uplink": "analog",
    "channel.snr_db": 10,
}


def sweep(out, vary=None, seeds=1, changes=None, **options):
    """Two rounds on the digits."""
    options = {"progress": False, "figure": False} | options
    return airloom.sweep(SMALL, vary, seeds, changes, out=out, **options)


def played(folder):
    """When each run under a sweep's folder ended."""
    return {path.parent.name: path.stat().st_mtime_ns for path in folder.glob("cells/*/summary.json")}
