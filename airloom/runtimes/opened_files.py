"""Noticing which files and folders the user's code reads, so that a sweep can tell when they change."""

import os
import site
import sys
import sysconfig
from pathlib import Path
from types import FrameType
from typing import Any

from airloom_core.events import Emit
from airloom_core.user_calls import OUR_PACKAGES

_READING_EVENTS = frozenset({"open", "os.listdir", "os.scandir", "sqlite3.connect"})
_NOT_THE_USERS = tuple(
    f"{folder}/"
    for folder in (
        *(sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()),
        *(Path(__file__).parents[2] / package for package in OUR_PACKAGES),
        *("/proc", "/sys", "/dev"),
    )
)
_COMPILED = (".pyc", ".nbi", ".nbc")


def report_opened_files(emit: Emit) -> None:
    """From now on, emit an `opened` event the first time that the user's code reads a path in this process."""
    seen: set[str] = set()
    outermost = sys._getframe(1)

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _READING_EVENTS or isinstance(arguments[0], int):
            return
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
            return
        if _is_called_by_user(sys._getframe().f_back, outermost):
            path = str(Path(os.fsdecode(arguments[0] or ".")).absolute())
            if (
                path not in seen
                and not f"{path}/".startswith(_NOT_THE_USERS)
                and not path.endswith(_COMPILED)
            ):
                seen.add(path)
                emit("opened", path=path)

    sys.addaudithook(hook)


def _is_called_by_user(frame: FrameType | None, outermost: FrameType) -> bool:
    """Whether the user's code is on the stack, and is not merely importing a library."""
    while frame and frame is not outermost and not frame.f_code.co_filename.startswith("<frozen importlib"):
        if not frame.f_code.co_filename.startswith(("<", *_NOT_THE_USERS)):
            return True
        frame = frame.f_back
    return False
