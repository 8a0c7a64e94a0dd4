"""A run in words and numbers, for the terminal and the report alike."""

import math
from collections.abc import Mapping
from typing import Any

from airloom_core.scenario.schema import Scenario

Summary = Mapping[str, Any]
_PREFIXES = {-12: "p", -9: "n", -6: "µ", -3: "m", 0: "", 3: "k", 6: "M"}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, this leaves "UAV" as it is."""
    return text[:1].upper() + text[1:]


def figure(value: float) -> str:
    """Four significant digits, and whole numbers in full."""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"


def scaled_unit(largest: float, unit: str) -> tuple[float, str]:
    """What to divide by, and the prefixed unit, so that an axis up to `largest` has short labels."""
    if not 0 < largest < math.inf or 0.1 <= largest < 1e3:
        return 1.0, unit
    power = min(max(3 * math.floor(math.log10(largest) / 3), -12), 0 if unit == "s" else 6)
    return 10.0**power, _PREFIXES[power] + unit


def device_noun(scenario: Scenario) -> str:
    return "vehicle" if scenario.is_twin or scenario.mobility.trace else "device"


def senders(sender_count: int, scenario: Scenario) -> str:
    """The devices that ever delivered anything, such as "2 of 10 vehicles"."""
    everyone = count(scenario.devices.count, device_noun(scenario))
    return everyone if sender_count == scenario.devices.count else f"{sender_count:,} of {everyone}"


def work_done(summary: Summary) -> str:
    samples = summary["samples_received"]
    return count(summary["rounds"], "round") if samples is None else count(samples, "sample")


def joules(value: float, beside: float = 0) -> str:
    """In the unit that suits the amount that it stands `beside`, if there is one."""
    divisor, unit = scaled_unit(beside or value, "J")
    return f"{figure(value / divisor)} {unit}"


def energy_split(summary: Summary) -> str:
    computing, radio = (
        joules(summary[key], summary["energy_j"]) for key in ("compute_energy_j", "radio_energy_j")
    )
    return f"{computing} computing, {radio} radio"


def planned(summary: Summary) -> str:
    return joules(summary["planned_energy_j"], summary["energy_j"])


def target(summary: Summary) -> str:
    """The target in words that claim nothing if it was missed."""
    text = str(summary.get("target"))
    return text if summary["target_met"] else f"the aim was a {text.replace(' proved', '')}"


def setting(value: Any) -> str:
    """A key's value, much as a scenario's file has it."""
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(f"{name} = {setting(own)}" for name, own in value.items() if own is not None)
            + "}"
        )
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(setting, value))}]"
    if isinstance(value, float):
        return f"{value:.12g}"
    return "unset" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def outline(scenario: Scenario) -> str:
    """One line on a scenario, from its keys. Its description may be of other values than those in effect."""
    data, channel, federated = scenario.data, scenario.channel, scenario.loop == "federated"
    source = data.path.name if data.path else getattr(data, "source", None) or data.name
    method = scenario.training.algorithm if federated else scenario.allocation.policy
    learning = f"{scenario.loop.capitalize()} learning" + f" ({method})" * bool(method)
    parts = [count(scenario.devices.count, device_noun(scenario))]
    if scenario.uses_relay:
        parts.append(count(scenario.uav_count, "mast" if scenario.relay.mast else "UAV"))
    if scenario.buffer:
        parts.append(f"a buffer of {count(scenario.buffer, 'update')}")
    if channel.access == "blocks" and scenario.allocation.blocks:
        parts.append(count(scenario.allocation.blocks, "resource block"))
    if channel.snr_db is not None:
        parts.append(f"a mean SNR of {figure(channel.snr_db)} dB")
    if band_hz := channel.total_bandwidth_hz:
        divisor, unit = scaled_unit(band_hz, "Hz")
        parts.append(f"a shared band of {figure(band_hz / divisor)} {unit}")
    if scenario.twin.deadline_s is not None:
        parts.append(f"a deadline of {figure(scenario.twin.deadline_s)} s")
    return f"{learning}{f' on {source}' if source else ''}: {', '.join(parts)}"


def against_plan(summary: Summary) -> str:
    gap = summary["energy_j"] / summary["planned_energy_j"] - 1
    return "spent as planned" if abs(gap) < 5e-4 else f"spent {abs(gap):.1%} {'more' if gap > 0 else 'less'}"


def verdict(met: bool | None) -> str:
    return "not known" if met is None else "met" if met else "MISSED"


def describe(summary: Summary, scenario: Scenario, sender_count: int) -> dict[str, str]:
    """The lines that the command line prints, by their headings."""
    scores = []
    if summary["accuracy"] is not None:
        scores.append(f"accuracy {summary['accuracy']:.2%}")
    if summary["loss"] is not None:
        scores.append(f"loss {summary['loss']:.4g}")
    work = f"{work_done(summary)} from {senders(sender_count, scenario)}"
    lines = {summary["status"]: ", ".join([*scores, work])}
    if summary["error"]:
        lines["error"] = summary["error"].strip().partition("\n")[0]
    if metrics := [name for name in scenario.evaluation.columns if summary.get(name) is not None]:
        lines["metrics"] = ", ".join(f"{name} {summary[name]:.4g}" for name in metrics)
    time = f"{figure(summary['virtual_time_s'])} s"
    lines["radio"] = f"{count(summary['blocks_used'], 'block')}, {time} of virtual time"
    lines["energy"] = f"{joules(summary['energy_j'])} ({energy_split(summary)})"
    if summary["planned_energy_j"]:
        lines["planned"] = f"{planned(summary)}; {against_plan(summary)}"
    if scenario.twin.deadline_s is not None:
        lines["deadline"] = (
            f"{verdict(summary['deadline_met'])}: {time} of {figure(scenario.twin.deadline_s)} s"
        )
    if summary["target_met"] is not None:
        lines["target"] = f"{verdict(summary['target_met'])}: {target(summary)}"
    if summary.get("epsilon") is not None:
        lines["privacy"] = f"ε = {figure(summary['epsilon'])} at δ = {scenario.privacy.delta:g}"
    lines["model"] = (
        f"{summary['model_sha256'] or 'none':.16} after {summary['wall_time_s']:.1f} s of wall time"
    )
    return lines
