"""Asking a link for its plan, and holding that plan to what the devices can do."""

import math
from numbers import Real

import numpy as np

from airloom_core.arrays import Array
from airloom_core.errors import RunFailed
from airloom_core.links.catalogue import KEY
from airloom_core.links.link import Link
from airloom_core.links.transfers import TRANSFER, Status, Uploads
from airloom_core.user_calls import calling, is_built_in
from ap_server.engine.endings import ROUNDING, cut_off, mark_unsent, stop_devices


def plan(link: Link, uploads: Uploads, devices_may_stop: bool) -> Array:
    """The transfers as they will really go."""
    with calling(KEY, link, link.scenario.seed, round=uploads.round, block=int(uploads.ordered["slot"][0])):
        transfers = link.plan(uploads)
    if not is_built_in(link):
        _check(link, uploads, transfers)
    status = transfers["status"]
    has_failures = status.any() or uploads.ordered["status"].any()
    if not (devices_may_stop or has_failures or uploads.cut_off_s < math.inf):
        return transfers
    owners = uploads.devices.searchsorted(transfers["device"])
    absent = ~uploads.sending[owners]
    status[absent] = uploads.ordered["status"][owners[absent]]
    # A round does not end while a device that is about to stop is still computing.
    transfers["end_s"] = np.maximum(transfers["end_s"], uploads.ordered["end_s"][owners])
    transfers["end_s"][status == Status.LATE] = uploads.cut_off_s
    mark_unsent(transfers, status >= Status.DROPOUT)
    if uploads.cut_off_s < math.inf:
        cut_off(transfers, uploads.cut_off_s)
    if devices_may_stop:
        stop_devices(transfers, uploads.leaves_s[owners], uploads.battery_j[owners], uploads.cut_off_s)
    return transfers


def _check(link: Link, uploads: Uploads, transfers: Array) -> None:
    if not isinstance(transfers, np.ndarray) or transfers.dtype != TRANSFER or transfers.ndim != 1:
        raise RunFailed(
            f"{KEY}: plan must return rows of uploads.transfers(), not a {type(transfers).__name__}"
        )
    devices = transfers["device"]
    if not np.isin(devices, uploads.devices).all() or (np.diff(devices) < 0).any():
        raise RunFailed(f"{KEY}: plan must give transfers of the uploads' devices only, in device order")
    if link.independent and len(devices) != len(uploads.devices):
        raise RunFailed(f"{KEY}: an independent link must give one transfer for each device")
    for name, figure in uploads.log.items():
        if not (isinstance(name, str) and isinstance(figure, Real)):
            raise RunFailed(f"{KEY}: log must map names to single numbers, but has {name!r}: {figure!r:.80}")
        uploads.log[name] = float(figure)
    owners = uploads.devices.searchsorted(devices)
    sent = (transfers["status"] < Status.DROPOUT) & uploads.sending[owners]
    earliest_s = uploads.ready_s[owners] * (1 - ROUNDING)
    airtime_s = transfers["airtime_s"]
    rules = {
        "a start_s that is not before the device is ready": transfers["start_s"] >= earliest_s,
        "a finite airtime_s of 0 or more": np.isfinite(airtime_s) & (airtime_s >= 0),
        "a finite power_w of 0 or more": np.isfinite(transfers["power_w"]) & (transfers["power_w"] >= 0),
        "an inverse_variance above 0": transfers["inverse_variance"] > 0,
    }
    for rule, kept in rules.items():
        for device in devices[sent & ~kept][:1]:
            raise RunFailed(
                f"{KEY}: a transfer needs {rule}, and device {device}'s in round {uploads.round} lacks it"
            )
