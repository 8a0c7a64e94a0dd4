"""From the run folders of earlier formats to the present one. `scenario.py` has the scenario's part."""

from collections.abc import Iterator
from typing import Any

_FIRST_HEADERS = {
    "rounds": (
        "round status accuracy loss train_loss dissimilarity local_steps scheduled relayed delivered "
        "rejected uav_out deadline_slack_s target_gap optimiser_wall_time_s blocks_used samples_received "
        "compute_energy_j radio_energy_j energy_j planned_energy_j virtual_time_s wall_time_s"
    ),
    "transmissions": (
        "round device payload route status block copy important snr_db bits retransmissions start_s "
        "airtime_s delay_s power_w energy_j"
    ),
    "vehicles": (
        "round device status x_m y_m route cpu_hz power_w bandwidth_hz planned_compute_s planned_radio_s "
        "planned_compute_j planned_radio_j compute_s radio_s compute_j radio_j"
    ),
    "budgets": (
        "blocks_used accuracy loss samples_received compute_energy_j radio_energy_j energy_j virtual_time_s "
        "rounds model_sha256"
    ),
}
FIRST_COLUMNS = {name: header.split() for name, header in _FIRST_HEADERS.items()}
"""The tables of format 1. Every folder has these columns; never edit them."""

ADDED_TO_SUMMARY: dict[str, Any] = {"assumptions": [], "epsilon": None}
"""The keys that summary.json has gained, each with its value for a run that did not record it."""

FRESH = {"fresh": None}
"""Stands for a part or a field that is not restored, and keeps the value that its constructor gave it."""

# Format 1 stored these settings of built-in parts beside their state.
_SETTINGS_IN_1 = {
    ("training.algorithm", "fedadam"): ("beta1", "beta2", "tau", "rate"),
    ("training.algorithm", "fedavgm"): ("momentum", "rate"),
    ("training.algorithm", "fedprox"): ("mu",),
    ("training.algorithm", "scaffold"): ("local_rate", "rate", "kept"),
    ("training.algorithm", "surrogate"): ("xi",),
    ("scheduling.policy", "proportional_fair"): ("window",),
    ("allocation.policy", "active"): ("growth",),
    ("twin.control", "static"): ("method",),
}


class CheckpointParts:
    """A checkpoint's parts. A place is a part's name, and then those of fields. A missing one is passed over."""

    def __init__(self, trees: dict[str, Any]) -> None:
        self._trees = trees

    def rename(self, *place: str, to: str) -> None:
        holder = self._holder(place)
        items = [(to if name == place[-1] else name, tree) for name, tree in holder.items()]
        holder.clear()
        holder.update(items)

    def add(self, *place: str, value: Any = FRESH) -> None:
        """`value` is a number, text, None, `FRESH`, or what `take` gave."""
        self._holder(place).setdefault(place[-1], value)

    def take(self, *place: str) -> Any:
        """Remove it, and give it."""
        return self._holder(place).pop(place[-1], None)

    def _holder(self, place: tuple[str, ...]) -> dict[str, Any]:
        holder = self._trees
        for name in place[:-1]:
            holder = (holder.get(name) or {}).get("object", {})
        return holder


def _parts_from_1(parts: CheckpointParts, keys: dict[str, Any]) -> None:
    """`keys` are the run's dotted scenario keys."""
    for (part, choice), settings in _SETTINGS_IN_1.items():
        if keys[part] == choice:
            for setting in settings:
                parts.take(part, setting)
    parts.add("progress", "first_format", value=1)
    for part in ("batteries", "flights", "backhaul"):
        parts.add(part)
    if keys["loop"] == "centralized":
        parts.rename("svm", to="learner")
        parts.add("broadcasts", value={"object": {}, "id": -1})
        parts.add("broadcasts", "exact", value=parts.take("loop", "broadcast"))
        for field in ("received", "class_sums", "class_counts", "messages", "count", "blocks", "bits"):
            parts.add("broadcasts", field)
        return
    for part in ("outcome", "downlink", "edges"):
        parts.add(part)
    parts.add("loop", "anyone_in_reach", value=True)
    for field in ("round_s", "out_of_time"):
        parts.add("twin", field)
    for field in ("undone", "swings", "gradient", "tangents", "shortfall", "partial_rounds"):
        parts.add("twin.progress", field)
    if keys["twin.deadline_s"] is not None:
        parts.add("twin.bounds")
        parts.add("twin.best")
    if keys["twin.control"] == "adaptive" and parts.take("twin.control"):
        parts.add("twin.control")
    if keys["twin.control"] == "static" and (orders := parts.take("twin.control", "orders")):
        orders["dict"] = [["station" if name == "via_uav" else name, tree] for name, tree in orders["dict"]]
        parts.add("twin.control", "orders", value=orders)


def migrate_index(index: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint's index in the present format. Its `format_version` stays as it was stored."""
    if index["format_version"] == 1:
        for tree in [*index["parts"].values(), index["devices"]]:
            for number, node in enumerate(_nodes(tree)):
                node["id"] = number
        _parts_from_1(CheckpointParts(index["parts"]), index["identity"])
        marks = {
            name: {"columns": FIRST_COLUMNS[name], "size": size, "tail": index["table_tails"][name]}
            for name, size in index["table_sizes"].items()
        }
        index |= {"marks": marks, "software": {"format": "1"}, "unkept": []}
        index |= {"devices": index["devices"]["dict"], "states": 0}
    return index


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    """The nodes, in the order in which format 1 numbered them."""
    if isinstance(tree, list):
        for item in tree:
            yield from _nodes(item)
    elif isinstance(tree, dict) and "same" not in tree:
        ((kind, content),) = tree.items()
        yield tree
        yield from _nodes(list(content.values()) if kind == "object" else content)
