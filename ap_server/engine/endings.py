"""Ending transfers early, whatever the link: at a cut-off, when a device leaves, or when its battery is empty."""

import math

import numpy as np

from airloom_core.arrays import Array, BoolArray, FloatArray
from airloom_core.links.transfers import Status
from ap_server.engine.meter import radio_j

ROUNDING = 1e-9
_NOT_SENT = {"start_s": math.nan, "airtime_s": 0.0, "delay_s": 0.0, "snr": math.inf, "bits": 0}


def mark_unsent(transfers: Array, unsent: BoolArray) -> None:
    for column, value in _NOT_SENT.items():
        transfers[column][unsent] = value


def cut_off(transfers: Array, time_s: float) -> None:
    """Lose whatever has not arrived by `time_s`."""
    left_s = time_s - transfers["start_s"]
    late = transfers["airtime_s"] + transfers["delay_s"] > left_s + ROUNDING * time_s
    _shorten(transfers, late, np.minimum(transfers["airtime_s"], left_s), Status.CUT_OFF)


def stop_devices(transfers: Array, leaves_s: FloatArray, battery_j: FloatArray, cut_off_s: float) -> None:
    """End the transfers that their devices cannot finish. The arrays have an entry for each transfer."""
    devices, power_w, start_s = transfers["device"], transfers["power_w"], transfers["start_s"]
    before_j = np.cumsum(radio_j(transfers)) - radio_j(transfers)
    before_j -= before_j[devices.searchsorted(devices)]  # counts only the same device's earlier transfers
    with np.errstate(divide="ignore", invalid="ignore"):
        charged_s = (battery_j - before_j) / power_w
    for allowed_s, status in ((charged_s, Status.EMPTY), (leaves_s - start_s, Status.OUT_OF_REACH)):
        # A digital link has stopped such an upload itself, and calls that a cut-off.
        slack = np.where(transfers["status"] == Status.CUT_OFF, 1 - ROUNDING, 1 + ROUNDING)
        stopped = (transfers["airtime_s"] >= allowed_s * slack) & (start_s + allowed_s <= cut_off_s)
        _shorten(transfers, stopped, allowed_s, status)
        end_s = np.maximum(transfers["end_s"], start_s + np.minimum(allowed_s, 0))
        transfers["end_s"][stopped] = end_s[stopped]
        mark_unsent(transfers, stopped & (allowed_s <= 0))


def _shorten(transfers: Array, which: BoolArray, allowed_s: FloatArray, status: Status) -> None:
    transfers["airtime_s"][which] = np.maximum(allowed_s[which], 0)
    transfers["status"][which] = status
