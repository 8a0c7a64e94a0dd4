"""The table of simulation parameters that a paper gives: the keys that have an effect, with their values."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from airloom import markup
from airloom.charts.words import capitalised, setting
from airloom.loading import ScenarioLike, load
from airloom_core.effect import idle_keys, refuse_idle
from airloom_core.scenario.declarations import value_of
from airloom_core.scenario.keys import KEYS
from airloom_core.scenario.per_device import Distribution
from airloom_core.scenario.schema import Scenario
from ap_server.checks import check

_NO_PARAMETERS = (
    *("format_version", "description", "code_dir", "code_sha256", "derived", "recovery."),
    *("model.evaluation_batch", "training.device"),
)
_HEADINGS = {"": "Run", "relay": "UAVs", "twin": "Digital twin"}
_UNITS = {
    "_bits_per_s_per_hz": "bit/s/Hz",
    "_dbm_per_hz": "dBm/Hz",
    "_km_per_h": "km/h",
    "_m_per_s": "m/s",
    "_deg": "degrees",
    "_db": "dB",
    "_hz": "Hz",
    "_w": "W",
    "_j": "J",
    "_s": "s",
    "_m": "m",
}
_PREFIXES = {1e9: "G", 1e6: "M", 1e3: "k"}
_CAPITALS = {
    "snr": "SNR",
    "sinr": "SINR",
    "cpu": "CPU",
    "uav": "UAV",
    "bs": "BS",
    "max": "maximum",
    "min": "minimum",
}
_NAMES = {
    "loop": "Kind of learning",
    "data.name": "Data set",
    "data.path": "Data file",
    "data.validation": "Validation samples",
    "data.sizes": "Data-set sizes",
    "data.alpha": "Dirichlet concentration α",
    "devices.count": "Number of devices",
    "devices.power_w": "Transmit power",
    "devices.cpu_hz": "CPU frequency",
    "devices.kappa": "Switched capacitance κ",
    "devices.online_s": "Mean time online",
    "devices.offline_s": "Mean time offline",
    "model.kind": "Model",
    "model.hidden": "Hidden layers",
    "model.c": "SVM penalty C",
    "training.xi": "Weight ξ of the global gradient",
    "training.mu": "Proximal weight μ",
    "training.momentum": "Momentum at the AP",
    "training.beta2": "Decay of the second moment",
    "training.fit": "Training loop",
    "training.rounds": "Number of rounds",
    "training.buffer": "Updates in a buffer",
    "training.l2": "L2 regularisation",
    "training.eval_every": "Rounds between evaluations",
    "channel.bandwidth_hz": "Bandwidth of one device",
    "channel.snr_db": "Mean SNR at full power",
    "channel.truncation_db": "Truncation threshold",
    "channel.doppler_hz": "Doppler shift",
    "channel.noise_dbm_per_hz": "Noise power density",
    "channel.coherence_s": "Coherence time",
    "channel.propagation_s": "Propagation delay",
    "channel.rician_k_db": "Rician K factor",
    "relay.count": "Number of UAVs",
    "relay.delay_s": "Relay delay",
    "control.limit_s": "Time limit of a round",
    "control.min_cpu_hz": "Minimum CPU frequency",
    "allocation.blocks": "Resource blocks",
    "allocation.threshold_db": "SNR threshold",
    "allocation.high_db": "SNR threshold of a misclassified sample",
    "allocation.low_db": "SNR threshold of any other sample",
    "allocation.cap_db": "Highest SNR threshold",
    "compression.keep": "Share of the values sent",
    "compression.bits": "Bits per value",
    "scheduling.per_round": "Devices in a round",
    "privacy.clip": "Clipping norm",
    "privacy.delta": "δ",
    "twin.a": "Constant a of the global rounds",
    "twin.v": "Constant v of the local steps",
    "twin.epsilon": "Target ε",
    "mobility.kind": "Layout",
    "geometry.bs_m": "BS position",
    "geometry.uav_m": "UAV position at the start",
    "geometry.carrier_hz": "Carrier frequency",
    "geometry.exponent": "Path-loss exponent",
    "geometry.shadowing_db": "Shadowing deviation",
}
_SAME_AS_OFF = {"data.validation": 0, "training.learning_rate_decay": 1, "compression.method": "none"}
_MOST_LISTED = 12


def describe(
    scenario: ScenarioLike | None = None, set: Mapping[str, Any] | None = None, *, format: str = "markdown"
) -> str:
    """The parameters in effect, as a `markdown` or `latex` table. Markdown names each one's key too.

    Like a run, this reads the data and builds the model, as some values follow from them.
    """
    markup.check_format(format)
    loaded = load(scenario, set)
    resolved = check(loaded.scenario)
    refuse_idle(idle_keys(loaded.scenario, loaded.changed))
    columns, rows, heading = 3 if format == "markdown" else 2, [], None
    for key, value in _in_effect(resolved):
        table = key.rpartition(".")[0]
        if table != heading:
            rows.append([_HEADINGS.get(heading := table, table.capitalize())])
        rows.append([*_in_words(key, value), key][:columns])
    return markup.table(["Parameter", "Value", "Key"][:columns], rows, format, "l" * columns)


def _in_effect(scenario: Scenario) -> Iterator[tuple[str, Any]]:
    """Without what is unset, and without what is off unless the user turns it on."""
    idle = idle_keys(scenario, KEYS)
    for key, about in KEYS.items():
        value = value_of(scenario, key)
        is_off = value is None or (not value and value == about.default and key != "seed")
        if not (key in idle or is_off or key.startswith(_NO_PARAMETERS) or _is_moot(scenario, key, value)):
            yield key, value


def _is_moot(scenario: Scenario, key: str, value: Any) -> bool:
    """Whether a key that a run accepts still changes nothing in it."""
    channel = scenario.channel
    if key == "channel.bandwidth_hz" and channel.total_bandwidth_hz:
        # A given SNR is that on this band, and a twin's plan gives no vehicle more.
        return channel.snr_db is None and not channel.trace and not scenario.is_twin
    if key == "faults.slowdown":
        return not scenario.faults.stragglers
    return key in _SAME_AS_OFF and value == _SAME_AS_OFF[key]


def _in_words(key: str, value: Any) -> tuple[str, str]:
    name = key.rpartition(".")[2]
    suffix = next((suffix for suffix in _UNITS if name.endswith(suffix)), "")
    unit, name = (
        _UNITS.get(suffix, ""),
        name.removesuffix(suffix) + "_rate" * (suffix == "_bits_per_s_per_hz"),
    )
    words = " ".join(_CAPITALS.get(word, word) for word in name.split("_"))
    text = "the whole data set" if (key, value) == ("training.batch_size", 0) else _value(value, unit)
    return _NAMES.get(key) or capitalised(words), text


def _value(value: Any, unit: str) -> str:
    if isinstance(value, Distribution):
        amounts = [_value(number, unit) for number in value.numbers]
        if value.choice:
            return f"one of {', '.join(amounts)}"
        return f"{'uniform' if value.uniform else 'log-uniform'}, {amounts[0]} to {amounts[1]}"
    if isinstance(value, Path):
        return value.name
    if isinstance(value, list) and len(value) > _MOST_LISTED:
        numbers = all(isinstance(item, int | float) for item in value)
        return f"{len(value):,} values" + (
            f", {_value(min(value), unit)} to {_value(max(value), unit)}" if numbers else ""
        )
    if unit == "Hz" and isinstance(value, int | float):
        factor = next((factor for factor in _PREFIXES if value >= factor), 1)
        value, unit = value / factor, _PREFIXES.get(factor, "") + unit
    return f"{_plain(value)} {unit}".strip()


def _plain(value: Any) -> str:
    if isinstance(value, list | tuple):
        text = ", ".join(map(_plain, value))
        return f"({text})" if isinstance(value, tuple) else text
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict) and "name" in value:  # an optimizer
        return ", ".join(
            str(own) if key == "name" else f"{key} = {setting(own)}" for key, own in value.items()
        )
    return setting(value.model_dump() if hasattr(value, "model_dump") else value)
