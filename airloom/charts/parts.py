"""Pieces that the charts of runs are put together from."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from airloom.charts.chart import Chart, Spec
from airloom_core.arrays import Array, IntArray

Size = tuple[int, int]
"""Width and height in pixels, with axes and legend."""

LEGEND = {"orient": "top", "title": None, "offset": 8, "columnPadding": 12}
SQUARES = LEGEND | {"symbolType": {"expr": "datum.value == 'Planned' ? 'M-1.2,-.2H1.2V.2H-1.2Z' : 'square'"}}
PLAIN = ",.8~g"
WHOLE = {"format": ",d", "tickMinStep": 1, "labelExpr": "datum.value % 1 ? '' : datum.label"}


def packed(rows: Sequence[Mapping[str, Any]]) -> Spec:
    """Data whose arrays Vega-Lite unpacks into rows: a third of the size of the rows themselves."""

    def plain(column: Any) -> Any:
        if not isinstance(column, np.ndarray):
            return column
        if column.dtype.kind != "f":
            return column.tolist()
        return [
            None if not np.isfinite(value) else int(value) if value.is_integer() else float(f"{value:.6g}")
            for value in column.tolist()
        ]

    arrays = [name for name, column in rows[0].items() if isinstance(column, np.ndarray)]
    return {
        "data": {"values": [{name: plain(column) for name, column in row.items()} for row in rows]},
        "transform": [{"flatten": arrays}],
    }


def thinned(values: Array, most: int) -> IntArray:
    """At most `most` places of known values: both ends, and the lowest and highest of each stretch."""
    known = np.flatnonzero(np.isfinite(values))
    if len(known) <= most:
        return known
    kept = [known[0], known[-1]]
    for stretch in np.array_split(known, most // 2 - 1):
        kept += [stretch[values[stretch].argmin()], stretch[values[stretch].argmax()]]
    return np.unique(kept)


def number(field: str, title: str | None, **more: Any) -> Spec:
    return {"field": field, "type": "quantitative", "title": title, **more}


def by_series(colours: Mapping[str, str], legend: Spec | None = LEGEND) -> Spec:
    """Colour by the field `series`, in the order given."""
    scale = {"domain": list(colours), "range": list(colours.values())}
    return {"field": "series", "type": "nominal", "title": "Series", "scale": scale, "legend": legend}


def framed(spec: Spec, title: str, size: Size, subtitle: str = "") -> Chart:
    heading = {"text": title, "subtitle": subtitle} if subtitle else {"text": title}
    return Chart(
        spec
        | {"title": heading | {"frame": "bounds", "offset": 10, "limit": size[0] - 10}, "description": title}
        | {"width": size[0], "height": size[1], "autosize": {"type": "fit", "contains": "padding"}}
    )
