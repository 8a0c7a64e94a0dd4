"""What a scenario of format 1 meant where it said nothing, written out as keys."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from airloom_core.formats.version_1_files import data_keys, trace_keys
from airloom_core.scenario.data import Data
from airloom_core.scenario.radio import Channel


def pin_meaning(tables: dict[str, Any], folder: Path | None) -> None:
    keys = _Keys(tables)
    _pin_defaults_of_1(keys)
    _pin_methods_of_1(keys, centralized=tables.get("loop") == "centralized")
    context = {"folder": folder or Path.cwd()}
    with suppress(ValidationError):  # building the whole scenario says what is wrong
        if keys["data.path"]:
            data = Data.model_validate(tables["data"], context=context)
            tables["data"] = data_keys(data) | tables["data"]
        if keys["channel.trace"]:
            channel = Channel.model_validate(tables["channel"], context=context)
            tables["channel"] = trace_keys(channel) | tables["channel"]


class _Keys:
    """Dotted keys of tables that are not yet validated."""

    def __init__(self, tables: dict[str, Any]) -> None:
        self._tables = tables

    def __getitem__(self, key: str) -> Any:
        return self._table(key).get(key.partition(".")[2])

    def pin(self, key: str, value: Any) -> None:
        self._table(key).setdefault(key.partition(".")[2], value)

    def drop(self, key: str) -> None:
        self._table(key).pop(key.partition(".")[2], None)

    def _table(self, key: str) -> dict[str, Any]:
        table = self._tables.setdefault(key.partition(".")[0], {})
        return table if isinstance(table, dict) else {}


def _pin_defaults_of_1(keys: _Keys) -> None:
    keys.pin("devices.cycles_per_sample", 7000.0)
    keys.pin("channel.fading", "rayleigh")
    keys.pin("relay.hover_power_w", 168.0)
    count = keys["devices.count"] or 10
    by_policy = (
        keys["allocation.policy"] not in (None, "weighted") or (keys["allocation.blocks"] or count) < count
    )
    if by_policy and keys["channel.uplink"] in (None, "digital"):  # the blocks were parts of everyone's bands
        keys.pin("channel.total_bandwidth_hz", count * (keys["channel.bandwidth_hz"] or 1e6))
    compressed = keys["compression.method"] not in (None, "none")
    if keys["training.algorithm"] == "scaffold" and (
        compressed or keys["channel.uplink"] in ("analog", "aircomp")
    ):
        keys.pin("training.forgetting", 0.1)


def _pin_methods_of_1(keys: _Keys, *, centralized: bool) -> None:
    """In format 1, no key implied its method."""
    keys.pin("training.algorithm", "fedavg")
    keys.pin("scheduling.policy", "all")
    keys.pin("aggregation.rule", "mean")
    keys.pin("compression.method", "none")
    keys.pin("channel.uplink", "digital")
    if centralized:
        keys.pin("allocation.policy", "importance")
        keys.drop("model.hidden")
        _pin_broadcasts_of_1(keys)
    elif keys["model.kind"] is None:
        keys.drop("model.hidden")
        keys.drop("model.c")
    if keys["data.partition"] is None:
        for key in ("data.alpha", "data.shards_per_device", "data.classes_per_device"):
            keys.drop(key)


def _pin_broadcasts_of_1(keys: _Keys) -> None:
    if keys["allocation.charge_broadcasts"]:
        keys.pin("allocation.broadcast_coding", "values")
    if keys["allocation.selection"] == "gradient":
        usual = {"first_broadcast": 100, "broadcast_growth": 2.0, "broadcast_gap": 0, "selection_margin": 1.0}
        for name, value in usual.items():
            keys.pin(f"allocation.{name}", value)
