"""The results in Markdown. A ratio is taken within each repeat, and its median is judged."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import median

from benchmarks.versus_flower.contenders import AIRLOOM, BARE, RELAYED
from benchmarks.versus_flower.flower import MODES
from benchmarks.versus_flower.measure import TRIAL_LAUNCH_S, Timing

TIMES_FLOWER = {"light": {10: 6, 100: 12, 1000: 15}, "heavy": {10: 2, 100: 2.5, 1000: 6}}
SHARE_OF_BARE = {("light", 100): 1 / 7}
TIMES_SOONER, TIMES_SMALLER = 5, 2
WEIGHTS_TOLERANCE = 1e-5
"""Of the largest weight."""


@dataclass
class Cell:
    work: str
    devices: int
    timings: dict[str, list[Timing]] = field(default_factory=dict)
    differences: dict[str, float] = field(default_factory=dict)
    """How far each contender's weights are from the bare loop's, over the largest weight."""

    def __str__(self) -> str:
        return f"{self.work}, K={self.devices}"

    @property
    def modes(self) -> list[str]:
        return [mode for mode in MODES if mode in self.timings]

    @property
    def best_mode(self) -> str:
        return max(self.modes, key=lambda mode: self.timings[mode][0].rate)

    def median(self, contender: str, figure: str = "rate") -> float:
        return median(getattr(timing, figure) for timing in self.timings[contender])

    def ratios(self, over: str, under: str, figure: str = "rate") -> list[float]:
        pairs = zip(self.timings[over], self.timings[under], strict=False)
        return [getattr(a, figure) / getattr(b, figure) for a, b in pairs]


def _judged(ratios: list[float], target: float | None) -> str:
    text = f"**{median(ratios):.3g}**"
    if len(ratios) > 1:
        text += f" ({min(ratios):.3g}–{max(ratios):.3g})"
    if target:
        text += f", target {target:.3g} {'met' if median(ratios) >= target else 'MISSED'}"
    return text


def markdown(title: str, header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    names = list(header)
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in rows]
    top = [f"### {title}", "", "| " + " | ".join(names) + " |", "|" + "---|" * len(names)]
    return "\n".join(top + lines) if lines else ""


def _rate(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def _rates(cells: list[Cell]) -> str:
    header = "work", "Airloom", "Flower's best", "numpy, one process", "× Flower", "× numpy"
    rows = [
        (
            f"{cell}{contender.removeprefix(AIRLOOM)}",
            _rate(cell.median(contender)),
            f"{_rate(cell.median(cell.best_mode))} ({cell.best_mode})",
            _rate(cell.median(BARE)),
            _judged(
                cell.ratios(contender, cell.best_mode),
                TIMES_FLOWER[cell.work].get(cell.devices) if contender == AIRLOOM else None,
            ),
            _judged(cell.ratios(contender, BARE), SHARE_OF_BARE.get((cell.work, cell.devices))),
        )
        for cell in cells
        for contender in (AIRLOOM, RELAYED)
        if contender in cell.timings
    ]
    return markdown("Steady updates per second: median (least–most)", header, rows)


def _launches(cells: list[Cell]) -> str:
    header = (
        "work",
        "Flower's mode",
        "Airloom, s",
        "Flower, s",
        "× sooner",
        "Airloom, MB",
        "Flower, MB",
        "× smaller",
    )
    rows = [
        (
            cell,
            mode,
            *(f"{cell.median(contender, 'launch_s'):.2f}" for contender in (AIRLOOM, mode)),
            _judged(cell.ratios(mode, AIRLOOM, "launch_s"), TIMES_SOONER),
            *(f"{cell.median(contender, 'memory_mb'):,.0f}" for contender in (AIRLOOM, mode)),
            _judged(cell.ratios(mode, AIRLOOM, "memory_mb"), TIMES_SMALLER),
        )
        for cell in cells
        if cell.work == "light"
        for mode in cell.modes
        if cell.median(mode)
    ]
    return markdown("Launch to the end of the first round, and summed PSS", header, rows)


def _trials(cells: list[Cell]) -> str:
    def rate(timing: Timing) -> str:
        if not timing.rate:
            return f"no round in {TRIAL_LAUNCH_S} s"
        return ("under " if timing.hopeless else "") + _rate(timing.rate)

    rows = [(cell, *(rate(cell.timings[mode][0]) for mode in cell.modes)) for cell in cells]
    return markdown("Flower's modes in the first repeat, updates per second", ("work", *cells[0].modes), rows)


def _agreement(cells: list[Cell]) -> str:
    rows = [
        (cell, contender, f"{difference:.1e}", "same" if difference <= WEIGHTS_TOLERANCE else "DIFFERENT")
        for cell in cells
        for contender, difference in cell.differences.items()
    ]
    header = "work", "contender", "largest difference over largest weight", f"within {WEIGHTS_TOLERANCE:g}"
    return markdown("Weights on an ideal channel, against numpy's", header, rows)


def report(cells: list[Cell]) -> str:
    return "\n\n".join(filter(None, (table(cells) for table in (_rates, _launches, _trials, _agreement))))
