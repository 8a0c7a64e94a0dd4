"""A chart that shows in a notebook and saves as a figure, with no browser and no network."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from airloom.charts.journal import ieee
from airloom.charts.theme import THEME
from airloom_core.errors import BadInput

Spec = dict[str, Any]
"""A Vega-Lite specification."""

FORMATS = ("pdf", "svg", "png")
PRESETS = {"ieee": ieee}
_PNG_PIXELS_PER_INCH, _PRINT_PIXELS_PER_INCH = 216, 600


def values(columns: Mapping[str, Sequence[Any] | Any]) -> Spec:
    """The `data` of a specification, from lists or arrays of one length. What is not finite becomes null."""

    def plain(column: Any) -> list[Any]:
        items = column.tolist() if hasattr(column, "tolist") else column
        return [None if isinstance(item, float) and not math.isfinite(item) else item for item in items]

    rows = zip(*map(plain, columns.values()), strict=True)
    return {"values": [dict(zip(columns, row, strict=True)) for row in rows]}


def check_preset(name: str | None) -> None:
    if name is not None and name not in PRESETS:
        raise BadInput(f"preset: there is none called {name!r}; the presets are {', '.join(PRESETS)}")


def _with_width(svg: str, points: float, unit: str = "") -> str:
    """The same picture, scaled as a whole."""

    def scaled(size: re.Match[str]) -> str:
        return f'width="{points:g}{unit}" height="{points * float(size[2]) / float(size[1]):.2f}{unit}"'

    return re.sub(r'width="([\d.]+)" height="([\d.]+)"', scaled, svg, count=1)


class Chart:
    """A Vega-Lite specification, or an Altair chart, in Airloom's theme. Change it through `spec`."""

    def __init__(self, chart: Any) -> None:
        spec = chart.to_dict() if hasattr(chart, "to_dict") else chart
        own = spec.get("config", {})
        merged = {key: THEME[key] | own[key] for key in own if isinstance(THEME.get(key), dict)}
        self.spec: Spec = {**spec, "config": THEME | own | merged}

    def with_preset(self, name: str | None) -> "Chart":
        """A copy in a journal's style: `ieee` is one column of 3.5 inches, legible in grey. None changes nothing."""
        check_preset(name)
        is_styled = "width_in" in self.spec.get("usermeta", {})
        return self if name is None or is_styled else Chart(PRESETS[name](self.spec))

    def render(self, kind: str) -> bytes:
        """The bytes of a `pdf`, `svg`, `png` or `json` (Vega-Lite) file."""
        import vl_convert

        if kind in FORMATS and (inches := self.spec.get("usermeta", {}).get("width_in")):
            svg = vl_convert.vegalite_to_svg(self.spec, allowed_base_urls=[])
            if kind == "svg":
                return _with_width(svg, 72 * inches, "pt").encode()
            svg = _with_width(svg, 72 * inches)
            return (
                vl_convert.svg_to_pdf(svg)
                if kind == "pdf"
                else vl_convert.svg_to_png(svg, ppi=_PRINT_PIXELS_PER_INCH)
            )
        match kind:
            case "pdf":
                return vl_convert.vegalite_to_pdf(self.spec, allowed_base_urls=[])
            case "svg":
                return vl_convert.vegalite_to_svg(self.spec, allowed_base_urls=[]).encode()
            case "png":
                return vl_convert.vegalite_to_png(self.spec, ppi=_PNG_PIXELS_PER_INCH, allowed_base_urls=[])
            case "json":
                return json.dumps(self.spec).encode()
        raise BadInput(f"a chart is saved as .pdf, .svg, .png or .json, not as .{kind}")

    def save(self, path: str | PathLike[str], preset: str | None = None) -> Path:
        """Write one file, in the format that its suffix names."""
        file = Path(path)
        content = self.with_preset(preset).render(file.suffix[1:].lower())
        try:
            file.write_bytes(content)
        except OSError as error:
            raise BadInput(f"cannot write {file}: {error.strerror}") from None
        return file

    def save_all(self, stem: str | PathLike[str], preset: str | None = None) -> list[Path]:
        """Write `stem`.pdf, `stem`.svg and `stem`.png."""
        styled = self.with_preset(preset)
        return [styled.save(f"{Path(stem)}.{kind}") for kind in FORMATS]

    def _repr_svg_(self) -> str:
        return self.render("svg").decode()

    def __repr__(self) -> str:
        return "<airloom chart: show it in a notebook, or save() it>"
