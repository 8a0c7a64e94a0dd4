"""Files made to exhaust a reader, given to `airloom run` under a cap on memory and CPU time."""

import gzip
import io
import os
import resource
import struct
import subprocess
import zipfile

import pytest
from numpy.lib import format as npy

from tests.datasets.files import write
from tests.running import AIRLOOM

MEMORY_BYTES = 1 << 30
CPU_S = 20
MIB = 1 << 20


def repeated(start, piece, mebibytes):
    """A gzip file of many members, which takes no time to make."""
    return gzip.compress(start) + gzip.compress(piece * (MIB // len(piece))) * mebibytes


def idx_header(*shape):
    return struct.pack(f">HBB{len(shape)}I", 0, 8, len(shape), *shape)


def npz(rows, members=1, listed_bytes=None):
    """The header of each array claims `rows`, and the archive's directory claims `listed_bytes`."""
    header, content = io.BytesIO(), io.BytesIO()
    npy.write_array_header_1_0(header, {"descr": "|u1", "fortran_order": False, "shape": (rows,)})
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ["x", "y", *map(str, range(members - 1))]:
            archive.writestr(f"{name}.npy", header.getvalue() + bytes(1000))
            if listed_bytes:
                archive.getinfo(f"{name}.npy").file_size = listed_bytes
    return content.getvalue()


LAUGHS = b"".join(b'<!ENTITY e%d "%s">' % (n + 1, b"&e%d;" % n * 10) for n in range(12))
IMAGES = "images-idx3-ubyte"
CASES = {
    "gzip bomb": ("a.csv", lambda: repeated(b"x,y\n", b"1,2\n", 8000), "past the limit"),
    "gzip bomb of JSON": ("a.json.gz", lambda: repeated(b"[", b"[], ", 900), "past the limit"),
    "endless line": ("a.csv", lambda: b"x," * 20 * MIB, "in a line are past the limit"),
    "short rows": ("a.csv", lambda: b"x," * 40_000 + b"y\n" + b"1,2\n" * MIB, "cells"),
    "too many cells": ("a.csv", lambda: b"x,y\n" + b",\n" * 51_000_000, "cells or more are past the limit"),
    "deep JSON": ("a.json", lambda: b'{"a":[' * MIB, "not whole JSON"),
    "npz bomb": ("a.npz", lambda: npz(1000, 9, 1 << 30), "unpacked bytes are past the limit"),
    "npz header lies": ("a.npz", lambda: npz(1 << 40), "shorter than its header"),
    "npz directory lies too": ("a.npz", lambda: npz(1 << 30, 1, (1 << 30) + 200), "does not fit in memory"),
    "IDX header past the limit": (IMAGES, lambda: idx_header(*[2**32 - 1] * 3), "past the limit"),
    "IDX header lies": (IMAGES, lambda: idx_header(4000, 1000, 1000) + bytes(99), "truncated"),
    "IDX bomb": (IMAGES, lambda: repeated(idx_header(6, 2, 2), b"\0", 8000), "too long"),
    "XML entities": (
        "a.xml",
        lambda: b'<!DOCTYPE a [<!ENTITY e0 "ha">%s]><fcd-export>&e12;</fcd-export>' % LAUGHS,
        "DOCTYPE",
    ),
    "deep XML": ("a.xml", lambda: b"<fcd-export>" + b"<a>" * MIB, "nested"),
    "XML bomb": ("a.xml", lambda: repeated(b"<fcd-export>", b"<a/>", 8000), "times its size"),
    "deep TOML": ("run.toml", lambda: b"a = " + b"[" * MIB, "not valid TOML"),
    "endless TOML key": ("run.toml", lambda: b"a." * 100_000 + b"a = 1", "not valid TOML"),
    "long TOML key": ("run.toml", lambda: b"a." * 900 + b"a = 1", "not valid TOML"),
    "endless TOML number": ("run.toml", lambda: b"seed = " + b"1" * 100_000, "not valid TOML"),
}


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_S, CPU_S))


@pytest.mark.parametrize("case", CASES)
def test_it_is_refused_under_the_cap(tmp_path, case):
    name, content, message = CASES[case]
    scenario = f'mobility.trace = "{name}"' if ".xml" in name else f'data = {{path = "{name}", label = "y"}}'
    write(tmp_path, {"run.toml": scenario.encode(), "labels-idx1-ubyte": idx_header(6) + bytes(6)})
    write(tmp_path, {name: content()})
    done = subprocess.run(
        [*AIRLOOM, "run", "run.toml", "--out", "out"],
        cwd=tmp_path,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=cap,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    (tmp_path / name).unlink()
    assert done.returncode == 2, done.stderr[-2000:]
    assert message in " ".join(done.stderr.split()) and "Traceback" not in done.stderr
