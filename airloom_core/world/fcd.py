"""Reading SUMO's floating-car data (`sumo --fcd-output`), one time step at a time."""

import gzip
import math
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

from airloom_core.errors import BadInput
from airloom_core.files.limits import MAX_EXPANSION

MAX_BYTES = 8 * 2**30
MAX_DEPTH = 16
MAX_BYTES_BETWEEN_ELEMENTS = 4 * 2**20
MAX_VEHICLES_AT_ONCE = 1_000_000
MAX_NAMES = 10_000
_CHUNK_BYTES = 2**16
_LARGEST_NUMBER = 1e12


@dataclass
class Step:
    time_s: float
    vehicles: dict[str, tuple[float, float, float]] = field(default_factory=dict)
    """x, y and speed by id, in the file's order. A speed that was not written is 0."""


class FcdReader:
    """Yields a file's steps, holding no more than one chunk's worth."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.says_lonlat: bool | None = None
        """What the options in SUMO's header say; None without a header."""
        self._finished: list[Step] = []
        self._step: Step | None = None
        self._last_time_s = -math.inf
        self._depth = 0
        self._names: dict[str, str] = {}
        self._parser = expat.ParserCreate(intern=self._names)
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.CommentHandler = self._comment
        self._parser.StartDoctypeDeclHandler = self._doctype
        self._quiet_bytes = 0

    def error(self, problem: str) -> BadInput:
        return BadInput(f"mobility.trace: {self._path}: {problem}")

    def __iter__(self) -> Iterator[Step]:
        ended = False
        try:
            for chunk in self._chunks():
                self._quiet_bytes += len(chunk)
                self._parser.Parse(chunk)
                if self._quiet_bytes > MAX_BYTES_BETWEEN_ELEMENTS:
                    raise self._error_here(f"over {MAX_BYTES_BETWEEN_ELEMENTS >> 20} MiB without an element")
                if len(self._names) > MAX_NAMES:
                    raise self._error_here(f"over {MAX_NAMES:,} different element and attribute names")
                yield from self._finished
                self._finished.clear()
            ended = True
            self._parser.Parse(b"", True)
            yield from self._finished
        except (expat.ExpatError, EOFError, LookupError, ValueError) as error:
            if ended or isinstance(error, EOFError):
                raise self.error(
                    "the file is cut short; let SUMO finish writing it, or copy it again"
                ) from None
            raise self.error(f"not valid XML ({error}); give the XML of sumo --fcd-output") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise self.error(f"damaged gzip data ({error}); copy the file again") from None
        except OSError as error:
            raise self.error(f"cannot be read ({error.strerror}); check the path") from None

    def _chunks(self) -> Iterator[bytes]:
        size = self._path.stat().st_size
        with self._path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            total = 0
            while chunk := stream.read(_CHUNK_BYTES):
                total += len(chunk)
                if max(size, total) > MAX_BYTES:
                    raise self.error(f"over {MAX_BYTES >> 30} GiB of XML; thin it with --device.fcd.period")
                if total > MAX_EXPANSION * file.tell():
                    raise self.error(f"unpacks to over {MAX_EXPANSION} times its size; unpack it first")
                yield chunk

    def _error_here(self, problem: str, fix: str = "give the file as sumo --fcd-output wrote it") -> BadInput:
        return self.error(f"line {self._parser.CurrentLineNumber}: {problem}; {fix}")

    def _doctype(self, *_: object) -> None:
        raise self._error_here("a DOCTYPE, which may declare entities, is not allowed", "remove it")

    def _comment(self, text: str) -> None:
        if self._depth == 0 and "<fcd-output" in text:
            self.says_lonlat = bool(re.search(r'<fcd-output\.geo value="(true|1|yes|on|x)"', text, re.I))

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        self._quiet_bytes = 0
        if self._depth == 3 and name == "vehicle" and self._step is not None:
            try:
                x, y = float(attributes["x"]), float(attributes["y"])
                speed = float(attributes.get("speed", 0))
                self._step.vehicles[attributes["id"]] = x, y, speed
            except KeyError as error:
                fix = "keep x and y in --fcd-output.attributes"
                raise self._error_here(f"a vehicle has no {error.args[0]}", fix) from None
            except ValueError:
                x = y = speed = math.nan
            if not abs(x) + abs(y) + abs(speed) < _LARGEST_NUMBER:
                raise self._error_here("a vehicle's x, y or speed is not a usable number")
            if len(self._step.vehicles) > MAX_VEHICLES_AT_ONCE:
                fix = "thin them with --device.fcd.probability"
                raise self._error_here(f"over {MAX_VEHICLES_AT_ONCE:,} vehicles in one step", fix)
        elif self._depth == 2 and name == "timestep":
            self._step = Step(self._seconds(attributes.get("time", "")))
        elif self._depth == 1 and name != "fcd-export":
            raise self._error_here(f"this is <{name[:40]}>, not floating-car data (<fcd-export>)")
        elif self._depth > MAX_DEPTH:
            raise self._error_here(f"elements are nested over {MAX_DEPTH} deep")

    def _end(self, _: str) -> None:
        self._depth -= 1
        if self._depth == 1 and self._step is not None:
            self._finished.append(self._step)
            self._step = None

    def _seconds(self, text: str) -> float:
        """Seconds, or the [days:]hours:minutes:seconds of --human-readable-time."""
        parts = text.split(":")[::-1]
        try:
            units = (1, 60, 3600, 86400)[: len(parts)]
            time_s = sum(float(part) * unit for part, unit in zip(parts, units, strict=True))
        except ValueError:
            time_s = math.nan
        if not abs(time_s) < _LARGEST_NUMBER:
            raise self._error_here(f"{text[:40]!r} is not a time")
        if time_s <= self._last_time_s:
            raise self._error_here(f"time {time_s:g} does not come after {self._last_time_s:g}")
        self._last_time_s = time_s
        return time_s
