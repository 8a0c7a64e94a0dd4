"""Checking a policy's orders. Each error names the device and the limit."""

import math
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from airloom_core.arrays import Array, IntArray
from airloom_core.errors import RunFailed
from airloom_core.scenario.learning import MAX_LOCAL_STEPS
from ap_server.control.observation import Observation
from ap_server.engine.orders import PER_DEVICE, Orders

_ROUNDING = 1 + 1e-9
_WHOLE = ("local_steps", "station", "block")


class BadOrders(RunFailed):
    def __init__(self, seen: Observation, fault: str) -> None:
        super().__init__(f"control.policy, round {seen.round}: {fault}")


def checked(orders: object, seen: Observation) -> Orders:
    """The same orders with their devices sorted, and each given value as an array, or a number if none are named."""
    if not isinstance(orders, Orders):
        raise BadOrders(seen, f"it must return airloom.Orders, not {type(orders).__name__}")
    devices = None if orders.devices is None else _devices(orders.devices, seen)
    order = None if devices is None else devices[: seen.places].argsort()
    tidy: dict[str, Any] = {"devices": None if devices is None else devices[order]}
    for name in PER_DEVICE:
        if (given := getattr(orders, name)) is not None:
            values = _values(name, given, devices, seen)
            tidy[name] = values.item() if devices is None else values[order]
    if orders.uav_m is not None:
        tidy["uav_m"] = _destinations(orders.uav_m, seen)
    _check_round(orders, seen)
    log = {
        name: value if value is None or isinstance(value, str) else float(value)
        for name, value in orders.log.items()
    }
    return replace(orders, **tidy, log=log)


def check_limits(orders: Orders, seen: Observation) -> None:
    """For orders whose devices are known, and whose given values are arrays."""
    devices = orders.devices
    if orders.block is not None and not seen.interference_w.size:
        raise BadOrders(seen, 'block needs resource blocks; set channel.access = "blocks"')
    if orders.bandwidth_hz is not None and seen.interference_w.size:
        raise BadOrders(seen, "each resource block has a fixed band; give block in place of bandwidth_hz")
    limits = {
        "bandwidth_hz": (seen.total_bandwidth_hz, "the round's band"),
        "power_w": (seen.max_power_w[devices], "its devices.power_w"),
        "cpu_hz": (seen.max_cpu_hz[devices], "its devices.cpu_hz"),
        "local_steps": (MAX_LOCAL_STEPS, "the limit"),
        "station": (len(seen.gain) - 1, "the number of UAVs (relay.count)"),
        "block": (len(seen.interference_w) - 1, "the last of allocation.blocks"),
        "weight": (1e300, "the limit"),
    }
    for name, (most, whose) in limits.items():
        if (values := getattr(orders, name)) is None:
            continue
        may_be_0 = name in ("station", "block", "weight")
        kept = ((values >= 0) if may_be_0 else (values > 0)) & (values <= np.multiply(most, _ROUNDING))
        for place in np.flatnonzero(~kept)[:1]:
            limit = np.broadcast_to(most, values.shape)[place]
            raise BadOrders(
                seen,
                f"device {devices[place]} has {name} = {values[place]:g}, which must be "
                f"{'0 or more' if may_be_0 else 'above 0'} and at most {limit:g}, {whose}",
            )
    bands_hz = orders.bandwidth_hz
    if seen.divides_band and bands_hz is not None and bands_hz.sum() > seen.total_bandwidth_hz * _ROUNDING:
        first = devices[bands_hz.cumsum().searchsorted(seen.total_bandwidth_hz * _ROUNDING)]
        raise BadOrders(
            seen,
            f"bandwidth_hz adds up to {bands_hz.sum():g}, and from device {first} on that is past the round's "
            f"band of {seen.total_bandwidth_hz:g} (channel.total_bandwidth_hz)",
        )


def _array(name: str, given: Any, seen: Observation) -> Array:
    try:
        values = np.asarray(list(given) if isinstance(given, set | frozenset) else given)
    except (TypeError, ValueError, RuntimeError) as error:
        raise BadOrders(seen, f"{name} is not an array of numbers ({error})") from None
    if values.dtype.kind not in "biuf":
        raise BadOrders(seen, f"{name} must hold numbers, but is {given!r:.80}")
    return values


def _devices(given: Any, seen: Observation) -> IntArray:
    devices = np.atleast_1d(_array("devices", given, seen))
    if devices.dtype == bool and devices.shape == seen.samples.shape:
        devices = np.flatnonzero(devices)
    if devices.ndim != 1 or (devices.size and devices.dtype.kind not in "iu"):
        raise BadOrders(
            seen, f"devices must be whole numbers, or a mask over all devices, but is {given!r:.80}"
        )
    devices = devices.astype(np.int64)
    named = set(devices.tolist())
    if absent := named.difference(seen.devices.tolist()):
        raise BadOrders(seen, f"device {min(absent)} is not available; choose from the observation's devices")
    if len(named) < len(devices):
        raise BadOrders(seen, f"device {np.bincount(devices).argmax()} is named more than once")
    return devices


def _values(name: str, given: Any, devices: IntArray | None, seen: Observation) -> Array:
    values = _array(name, given, seen).astype(float)
    if devices is None and values.ndim:
        raise BadOrders(seen, f"{name} must be one number, as the orders name no devices")
    if devices is not None and values.shape not in ((), (1,), devices.shape):
        raise BadOrders(
            seen,
            f"{name} has shape {values.shape}; give one number, or one for each of the {len(devices)} devices",
        )
    if name in _WHOLE and not ((values % 1 == 0) & (np.abs(values) < 2**62)).all():
        raise BadOrders(seen, f"{name} must be whole numbers, but is {given!r:.80}")
    values = values.astype(np.int64) if name in _WHOLE else values
    return values if devices is None else np.broadcast_to(values, devices.shape)


def _destinations(given: Any, seen: Observation) -> Array:
    uav_m = np.atleast_2d(_array("uav_m", given, seen).astype(float))
    if uav_m.shape != seen.uav_m.shape or not (np.abs(uav_m) <= 1e8).all():
        raise BadOrders(
            seen, f"uav_m must be an [x, y] in metres for each of the {len(seen.uav_m)} UAVs (relay.count)"
        )
    return uav_m


def _check_round(orders: Orders, seen: Observation) -> None:
    limit_s, keep = orders.limit_s, orders.keep
    if limit_s is not None and not (isinstance(limit_s, Real) and 0 < float(limit_s) <= math.inf):
        raise BadOrders(seen, f"limit_s must be a time above 0, but is {limit_s!r:.80}")
    if keep is not None and not (isinstance(keep, int | np.integer) and keep > 0):
        raise BadOrders(seen, f"keep must be a whole number above 0, but is {keep!r:.80}")
    for name, value in orders.log.items():
        is_figure = (
            value is None or isinstance(value, str) or (np.ndim(value) == 0 and hasattr(value, "__float__"))
        )
        if not (isinstance(name, str) and is_figure):
            raise BadOrders(
                seen, f"log must map names to single numbers or text, but has {name!r}: {value!r:.80}"
            )
