"""The folder of a sweep belongs to one sweep at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from airloom_core.errors import BadInput, RunFailed

_MARK = ".airloom-sweep"


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Be the only sweep in a folder, which is new, empty or a sweep's own."""
    lock = FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / _MARK).exists() and any(folder.glob("[!.]*")):
            raise BadInput(f"{folder} has files that are not a sweep's; choose another folder")
        (folder / _MARK).touch()
        lock.acquire(blocking=False)
    except Timeout:
        raise BadInput(f"another sweep is using {folder}") from None
    except OSError as error:
        raise BadInput(f"cannot write to {folder}: {error.strerror}") from None
    try:
        yield
    except OSError as error:
        raise RunFailed(f"cannot write {error.filename or folder}: {error.strerror}") from None
    finally:
        lock.release()
