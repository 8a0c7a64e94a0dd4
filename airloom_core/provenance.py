"""The software that decides a result's bits."""

from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import xxhash

from airloom_core.files.hashing import hash_file

NODE_PACKAGES = ("airloom_core", "ap_server", "device_node", "uav_relay")
NUMERIC_LIBRARIES = ("numpy", "numba", "scipy")

installed_version = cache(version)


def source_digest(*packages: str) -> str:
    """A digest of the Python files of top-level packages or modules, as they are on disk now."""
    digest = xxhash.xxh3_64()
    for package in packages:
        spec = find_spec(package) if package.isidentifier() and package != "__main__" else None
        if spec and spec.submodule_search_locations:
            for folder in spec.submodule_search_locations:
                for file in sorted(Path(folder).rglob("*.py")):
                    hash_file(file, digest)
        elif spec and spec.has_location and spec.origin:
            hash_file(Path(spec.origin), digest)
    return digest.hexdigest()
