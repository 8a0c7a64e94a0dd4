"""Programs and data that some tests need. Without them a test is skipped, except in CI, where it fails."""

import importlib.util
import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def require(present, what):
    if not present:
        (pytest.fail if os.environ.get("AIRLOOM_TEST_ALL") else pytest.skip)(f"needs {what}")


def program(name):
    path = shutil.which(name)
    require(path, f"the program {name}")
    return path


def data(relative):
    """A file or folder of real data under $AIRLOOM_DATA."""
    folder = os.environ.get("AIRLOOM_DATA")
    require(folder and Path(folder, relative).exists(), f"$AIRLOOM_DATA/{relative}")
    return Path(folder, relative)


def module(name):
    require(importlib.util.find_spec(name), f"the Python package {name}")
