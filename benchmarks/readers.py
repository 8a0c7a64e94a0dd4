"""Time each file reader against its floor, a library call that only parses the same clean file.

Figures are CPU time, the least of a few calls, after imports. `first` has an empty cache, and `later` is what
every other node and run pays. For data sets both include splitting and standardising, which the floor omits.
"""

import argparse
import gzip
import json
import os
import shutil
import struct
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.parsers import expat

import numpy as np
import pandas as pd

from airloom_core.datasets.loading import load
from airloom_core.scenario.schema import Scenario
from airloom_core.tables import read_table
from airloom_core.world.fcd import FcdReader
from airloom_core.world.snr_trace import SnrTrace

Call = Callable[[], object]
FEATURES = 20


def cases(folder: Path, rows: int) -> Iterator[tuple[str, Call, str, Call]]:
    """Each reader's name and call, and those of its floor."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(rows, FEATURES)).round(6), np.arange(rows) % 10

    def loader(path: Path) -> Call:
        return lambda: load(Scenario(data={"path": path, "label": "y"}))

    table, frame = folder / "a.csv", pd.DataFrame(x).add_prefix("x").assign(y=y)
    frame.to_csv(table, index=False)
    yield "CSV, cells only", lambda: read_table(table), "pandas", lambda: pd.read_csv(table)
    yield "CSV", loader(table), "pandas", lambda: pd.read_csv(table)
    frame.to_csv(table, index=False, sep=";", decimal=",")
    yield "CSV, decimal commas", loader(table), "pandas", lambda: pd.read_csv(table, sep=";", decimal=",")

    if find_spec("pyarrow"):
        frame.to_parquet(parquet := folder / "a.parquet")
        yield "Parquet", loader(parquet), "pandas", lambda: pd.read_parquet(parquet)

    archive = folder / "a.npz"
    np.savez(archive, x=x, y=y)
    yield ".npz", loader(archive), "np.load", lambda: dict(np.load(archive))

    leaf = folder / "a.json"
    users = {n: {"x": x[n::10].tolist(), "y": y[n::10].tolist()} for n in range(10)}
    leaf.write_text(json.dumps({"user_data": users}))
    yield "LEAF", loader(leaf), "json.loads", lambda: json.loads(leaf.read_bytes())

    images, pixels = folder / "images-idx3-ubyte.gz", rng.integers(0, 16, (rows, 14, 14), np.uint8)
    images.write_bytes(gzip.compress(struct.pack(">4I", 0x803, *pixels.shape) + pixels.tobytes(), 1))
    (folder / "labels-idx1-ubyte.gz").write_bytes(struct.pack(">2I", 0x801, rows) + bytes(y.tolist()))
    yield "IDX", loader(images), "gzip", lambda: gzip.decompress(images.read_bytes())

    pd.DataFrame({"time_s": np.arange(rows) / 10, "snr_db": x[:, 0]}).to_csv(table, index=False)
    channel = Scenario(channel={"trace": table}).channel
    yield "SNR trace", lambda: SnrTrace(channel, 10), "pandas", lambda: pd.read_csv(table)

    fcd, step = folder / "a.xml", "".join(f'<vehicle id="{n}" x="1.5" y="2" speed="9"/>' for n in range(50))
    steps = "".join(f'<timestep time="{n}">{step}</timestep>' for n in range(rows // 50))
    fcd.write_text(f"<fcd-export>{steps}</fcd-export>")
    yield "SUMO", lambda: list(FcdReader(fcd)), "expat", lambda: expat.ParserCreate().Parse(fcd.read_bytes())


def cpu_ms(call: Call, repeats: int, empty: Path | None = None) -> float:
    times = []
    for _ in range(repeats):
        if empty:
            shutil.rmtree(empty, ignore_errors=True)
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return 1000 * min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[300, 100_000])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("| reader | rows | first, ms | later, ms | floor, ms | floor |\n|---|---|---|---|---|---|")
    with TemporaryDirectory() as scratch:
        cache = Path(scratch, "cache")
        os.environ["XDG_CACHE_HOME"] = str(cache)
        for rows in options.rows:
            for name, read, floor_name, floor in cases(Path(scratch), rows):
                calls = (read, cache), (read, None), (floor, None)
                times = " | ".join(f"{cpu_ms(call, options.repeats, empty):.1f}" for call, empty in calls)
                print(f"| {name} | {rows:,} | {times} | {floor_name} |", flush=True)


if __name__ == "__main__":
    main()
