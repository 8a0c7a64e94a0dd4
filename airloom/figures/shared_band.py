"""What the optimal use of one shared band saves over simpler schemes."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from airloom.figures.figure_context import Check, FigureContext
from airloom.optimizing import read_problem
from airloom.sweeps.figure import draw
from airloom.sweeps.statistics import summarise
from ap_server.energy import DeadlineTooShort, Problem, solve

VEHICLES = 20
BANDS_MHZ = [0.5, 0.7, 1, 2, 3, 5, 10, 20]
BASELINES = {"equal_bands": "equal bands", "fixed_eta": "fixed η = 0.5", "in_turn": "uploads in turn"}


def _fleet(seed: int, band_mhz: float) -> Problem:
    """Unlike vehicles, whose gains to the base station and to one UAV each span 20 dB."""
    rng = np.random.default_rng(seed)
    gain_bs, gain_uav = 10 ** rng.uniform(-13, -11, (2, VEHICLES))
    return read_problem(
        {
            "deadline_s": 60,
            "total_bandwidth_hz": 1e6 * band_mhz,
            "payload_bits": 50_240,
            "samples": rng.integers(100, 800, VEHICLES),
            "cycles_per_sample": rng.uniform(5e3, 2e4, VEHICLES),
            "gain_bs": gain_bs,
            "gain_uav": gain_uav,
            "max_relayed": VEHICLES // 4,
        }
    )


def shared_band(context: FigureContext) -> Iterator[Check]:
    """Optimiser: the energy saved on one shared band, over equal bands, fixed η and uploads in turn."""
    rows = []
    seeds = context.seeds or 10
    for band_mhz in BANDS_MHZ:
        for seed in range(seeds):
            problem = _fleet(seed, band_mhz)
            with suppress(DeadlineTooShort):
                best = solve(problem)
                for method, name in BASELINES.items():
                    with suppress(DeadlineTooShort):
                        baseline_j = solve(problem, method).energy_j
                        rows.append((name, band_mhz, seed, best.energy_j, baseline_j, best.gap))
    table = pd.DataFrame(rows, columns=["series", "band_mhz", "seed", "optimal_j", "baseline_j", "gap"])
    table["saving"] = 100 * (1 - table.optimal_j / table.baseline_j)
    table.to_csv(context.folder / "shared-band.csv", index=False)
    always = table[table.groupby(["series", "band_mhz"]).seed.transform("size") == seeds]
    means = summarise(always, [always.series, always.band_mhz], ["saving"]).reset_index()
    chart = draw(
        means,
        "band_mhz",
        "saving",
        ["series"],
        log_x=True,
        x_title="Shared band (MHz)",
        y_title="Energy saved by the optimum (%)",
        title=f"Energy saved over each baseline, with {VEHICLES} vehicles on one band",
        subtitle=f"Mean of {seeds} fleets. A line starts where its baseline meets the deadline for all of them.",
    )
    context.save("shared-band", chart)
    for name, own in table.groupby("series"):
        measured = f"{own.saving.min():z.1f}% to {own.saving.max():.1f}%"
        yield Check(f"saving over {name}", measured, "≥ 0", bool(own.saving.min() > -1e-5))
    gap = float(table.gap.max())
    yield Check("the optimum's gap to its lower bound, at worst", f"{gap:.1e}", "≤ 1e-4", gap <= 1e-4)


FIGURES = {"shared-band": shared_band}
