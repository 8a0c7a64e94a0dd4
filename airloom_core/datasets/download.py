"""Checked downloads of the named data sets."""

import logging
import os
from pathlib import Path

from platformdirs import user_cache_path

from airloom_core.errors import BadInput

SOURCES = {
    "mnist": (
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
        {
            "train-images-idx3-ubyte.gz": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
            "train-labels-idx1-ubyte.gz": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
            "t10k-images-idx3-ubyte.gz": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
            "t10k-labels-idx1-ubyte.gz": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
        },
    ),
    "fashion-mnist": (
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        {
            "train-images-idx3-ubyte.gz": "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
            "train-labels-idx1-ubyte.gz": "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
            "t10k-images-idx3-ubyte.gz": "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
            "t10k-labels-idx1-ubyte.gz": "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
        },
    ),
    "femnist": (
        "https://storage.googleapis.com/tff-datasets-public/",
        {"fed_emnist.tar.bz2": "fe1ed5a502cea3a952eb105920bff8cffb32836b5173cb18a57a32c3606f3ea0"},
    ),
    "cifar10": (
        "https://www.cs.toronto.edu/~kriz/",
        {"cifar-10-binary.tar.gz": "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"},
    ),
}
"""For each data set, its address and the SHA-256 of each file."""


def folder_of(name: str) -> Path:
    return Path(os.environ.get("AIRLOOM_DATA") or user_cache_path("airloom")).expanduser() / name


class _Bar:
    """A progress bar on standard error, in the form that pooch drives."""

    def __init__(self, name: str) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

        columns = f"Downloading {name}", BarColumn(), DownloadColumn(), TimeRemainingColumn()
        self.progress = Progress(*columns, console=Console(stderr=True), redirect_stdout=False)
        self._task = self.progress.add_task(name)
        self.total = 0

    def update(self, amount: int) -> None:
        self.progress.update(self._task, advance=amount, total=self.total or None)

    def reset(self) -> None:
        self.progress.reset(self._task)

    def close(self) -> None:
        self.progress.stop()


def download(name: str, file: str) -> None:
    """Put one file of a named data set in its folder. It appears there whole and checked, or not at all."""
    import pooch
    from filelock import FileLock

    address, checksums = SOURCES[name]
    folder = folder_of(name)
    bar = _Bar(file)
    pooch.get_logger().setLevel(logging.WARNING)
    fix = f"try again, or put the file in {folder} yourself"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            if not (folder / file).exists():
                with bar.progress:
                    getter = pooch.HTTPDownloader(progressbar=bar, chunk_size=1 << 16, timeout=30)
                    pooch.retrieve(address + file, checksums[file], file, folder, downloader=getter)
    except ValueError:
        raise BadInput(f"data.name: {address}{file} arrived with a wrong checksum; {fix}") from None
    except OSError as error:
        cause = error.strerror or str(error)[:200]
        raise BadInput(f"data.name: {address}{file} could not be downloaded ({cause}); {fix}") from None
