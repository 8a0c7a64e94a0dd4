"""Images as the AP received them."""

import base64
import struct
import zlib
from collections.abc import Mapping

import numpy as np

from airloom.charts.chart import Chart
from airloom.charts.theme import GREY
from airloom_core.arrays import Array

_SIDE, _STEP = 84, 92


def as_picture(values: Array, shape: tuple[int, ...]) -> Array:
    """(height, width) or (height, width, 3) of a flat image whose channels, if any, come first or last."""
    image = values.reshape(shape)
    if image.ndim == 3 and image.shape[0] <= 4 < image.shape[2]:
        image = np.moveaxis(image, 0, 2)
    image = image.reshape(*image.shape[:2], -1)
    return image if image.shape[2] == 3 else image.mean(axis=2)


def png_url(picture: Array) -> str:
    """A picture of values from 0 to 1, resampled without blur to the size that it is shown at."""
    zoom = 2 * _SIDE / max(picture.shape[:2])
    zoom = zoom if max(picture.shape[:2]) <= 32 else zoom / 2
    rows, columns = ((np.arange(max(1, round(side * zoom))) / zoom).astype(int) for side in picture.shape[:2])
    pixels = np.round(255 * np.nan_to_num(picture).clip(0, 1)).astype(np.uint8)[rows][:, columns]
    header = struct.pack(">2I5B", len(columns), len(rows), 8, 2 if pixels.ndim == 3 else 0, 0, 0, 0)
    lines = np.pad(pixels.reshape(len(rows), -1), ((0, 0), (1, 0)))  # each starts with its filter, none
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(lines.tobytes()), b"IEND"
    body = b"".join(struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n" + body).decode()


def gallery(samples: Mapping[str, Array], shape: tuple[int, ...], classes: tuple[str, ...]) -> Chart:
    """The arrays of samples.npz, with values from 0 to 1: first copies above, combined ones below."""
    rows = []
    for place, copies in enumerate(samples["copies"].tolist()):
        stages = ("first", "first_snr", 1, 20), ("combined", "snr", copies, 132)
        for images, snr, number, top in stages:
            snr_db = 10 * np.log10(max(samples[snr][place], 1e-30))
            rows.append(
                {
                    "x": _STEP * place + _STEP // 2,
                    "y": top + _SIDE // 2,
                    "url": png_url(as_picture(samples[images][place], shape)),
                    "label": classes[samples["label"][place]] if images == "first" else "",
                    "caption": f"{number}×, {snr_db:.1f} dB".replace("-", "−"),
                }
            )
    at = {name: {"field": name, "type": "quantitative", "scale": None, "axis": None} for name in "xy"}
    sides = [{"x": -6, "y": 62, "text": "One copy"}, {"x": -6, "y": 174, "text": "Combined"}]
    title = "Images as the AP received them"
    return Chart(
        {
            "title": {"text": title, "subtitle": "Label above; copies and SNR below", "frame": "bounds"},
            "description": title,
            "width": 12 * _STEP,
            "height": 240,
            "data": {"values": rows},
            "encoding": at,
            "layer": [
                {
                    "mark": {"type": "image", "width": _SIDE, "height": _SIDE, "aria": False},
                    "encoding": {"url": {"field": "url"}},
                },
                {
                    "mark": {"type": "text", "dy": -52, "fontWeight": 700, "limit": _SIDE},
                    "encoding": {"text": {"field": "label"}},
                },
                {
                    "mark": {"type": "text", "dy": 54, "color": GREY},
                    "encoding": {"text": {"field": "caption"}},
                },
                {
                    "data": {"values": sides},
                    "mark": {"type": "text", "align": "right", "fontSize": 13},
                    "encoding": {"text": {"field": "text"}},
                },
            ],
        }
    )
