"""Sums over the air: the error of each transceiver, and what antennas make feasible."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from airloom.figures.figure_context import Check, FigureContext
from airloom.sweeps.figure import draw
from airloom.sweeps.statistics import summarise
from airloom_core.channel.max_min import max_min_combiner

SNR, TRANSCEIVER = "channel.snr_db", "series"
DEVICES, TARGET_DB, DRAWS = 20, 3, 300
PUBLISHED = {2: 0, 3: 0.14, 4: 0.39, 5: 0.78, 6: 0.95, 7: 0.97, 8: 1}
"""The chance of feasibility by antennas in Yang, Jiang, Shi and Ding, 2020, as read from its figure to ±0.03."""


def transceivers(context: FigureContext) -> Iterator[Check]:
    """Over the air: the measured error of the received average against SNR, for each transceiver."""
    rounds = context.sweep("transceivers").rounds
    rounds = rounds.assign(error_db=10 * np.log10(rounds.sum_error))
    means = summarise(rounds, [rounds[TRANSCEIVER], rounds[SNR]], ["error_db"]).reset_index()
    chart = draw(
        means,
        SNR,
        "error_db",
        [TRANSCEIVER],
        log_x=False,
        x_title="Mean SNR (dB)",
        y_title="Mean squared error (dB)",
        title="The error of the received average, with 20 devices under Rayleigh fading",
        subtitle=[
            "The mean in dB over rounds on the digits. For one_bit it is the error of the sum of signs.",
            "inversion and fixed_gain silence a tenth of the devices, whose updates the error leaves out.",
        ],
    )
    context.save("transceivers", chart)

    for name in ("inversion", "fixed_gain"):
        own = rounds[rounds[TRANSCEIVER] == name]
        ratio = float((own.sum_error / own.noise_variance).median())
        yield Check(
            f"{name}: measured error over the noise variance",
            f"{ratio:.3f}",
            "1 ± 0.03",
            abs(ratio - 1) <= 0.03,
        )
    error_db = means.pivot_table("error_db", SNR, TRANSCEIVER)
    saved_db = error_db["inversion, nobody silent"] - error_db.optimal
    measured = f"{saved_db.min():.1f} to {saved_db.max():.1f} dB"
    yield Check(
        "optimal's error below that of inverting the same senders", measured, "> 0", bool(saved_db.min() > 0)
    )
    added_db = float((error_db.fixed_gain - error_db.inversion).min())
    yield Check("fixed_gain's error above inversion's, at least", f"{added_db:.1f} dB", "> 0", added_db > 0)
    noise = rounds[rounds[SNR] == rounds[SNR].max()].groupby(TRANSCEIVER).noise_variance.mean()
    excess_db = float(10 * np.log10(noise.inversion / noise.baa))
    yield Check("inversion's noise above baa's", f"{excess_db:.1f} dB", "5 to 7", 5 <= excess_db <= 7)


def antennas(context: FigureContext) -> Iterator[Check]:
    """Over the air: how often the max-min combiner serves all of 20 devices, against the number of antennas."""
    rows = []
    for count in PUBLISHED:
        rng = np.random.default_rng(count)
        for channels in rng.normal(scale=0.5**0.5, size=(DRAWS, DEVICES, 2 * count)).view(complex):
            weakest = np.abs(channels @ max_min_combiner(channels, rng).conj()).min() ** 2
            rows.append(("Airloom", count, 100 * (weakest >= 10 ** (-TARGET_DB / 10))))
    rows += [("Yang et al.", count, 100 * chance) for count, chance in PUBLISHED.items()]
    table = pd.DataFrame(rows, columns=["series", "antennas", "feasible"])
    means = summarise(table, [table.series, table.antennas], ["feasible"]).clip(0, 100).reset_index()
    means.to_csv(context.folder / "antennas.csv", index=False)
    chart = draw(
        means,
        "antennas",
        "feasible",
        ["series"],
        log_x=False,
        y_title="Feasible draws (%)",
        title=f"How often one combiner m gives ‖m‖²/|mᴴh|² ≤ {TARGET_DB} dB for all of {DEVICES} devices",
        subtitle=f"{DRAWS} draws of Rayleigh channels. The paper's values are read from its figure.",
    )
    context.save("antennas", chart)
    for count, found in means[means.series == "Airloom"].set_index("antennas").feasible.items():
        floor = max(100 * PUBLISHED[count] - 3, 0)
        yield Check(
            f"feasible with {count} antennas", f"{found:.0f}%", f"≥ {floor:.0f}%", bool(found >= floor)
        )


FIGURES = {"transceivers": transceivers, "antennas": antennas}
