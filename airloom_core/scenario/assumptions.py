"""What a run's times and energies rest on, in a few lines that it prints and stores."""

from airloom_core.scenario.conditions import CHARGES_BROADCASTS, COMPUTING
from airloom_core.scenario.schema import Scenario


def assumptions(scenario: Scenario) -> list[str]:
    """A sentence on each subject, for a scenario as a run records it."""
    subjects = [_band, _computing, _downlink, _energy]
    subjects += [_waiting] * bool(scenario.buffer) + [_privacy] * bool(scenario.privacy.clip)
    return [subject(scenario) for subject in subjects]


def _privacy(scenario: Scenario) -> str:
    return (
        f"Privacy: ε is for one device's whole data set at δ = {scenario.privacy.delta:g}, against a receiver that "
        "does not know the noise. Here the noise follows the seed, so the run itself protects nobody."
    )


def _band(scenario: Scenario) -> str:
    channel = scenario.channel
    if channel.uplink == "ideal":
        return "Band: none; the ideal uplink takes no time and no energy."
    band = f"{(channel.total_bandwidth_hz or channel.bandwidth_hz) / 1e6:g} MHz"
    fading = "no fading" if channel.fading == "none" else f"{channel.fading.capitalize()} fading"
    fading += f" and {channel.antennas} receive antennas" * (channel.antennas > 1)
    if channel.uplink == "analog":
        return f"Band: devices take turns on one band of {band}, with {fading}."
    if channel.uplink == "aircomp":
        return f"Band: devices send at the same time on one band of {band}, with {fading}."
    if channel.uplink != "digital":
        return f"Band: as the link {channel.uplink} uses it, with {fading}."
    if channel.access == "blocks":
        count = scenario.resource_blocks
        each_hz = channel.total_bandwidth_hz / count if channel.total_bandwidth_hz else channel.bandwidth_hz
        return (
            f"Band: {count} resource blocks of {each_hz / 1e6:g} MHz, with {fading}; "
            f"an upload is lost below an SINR of {channel.min_sinr_db:.3g} dB."
        )
    turns = ", in turn" * (channel.access == "tdma")
    each = "" if channel.total_bandwidth_hz else " for each scheduled device"
    return f"Band: a round's devices share {band}{each}{turns}, with {fading}."


def _computing(scenario: Scenario) -> str:
    cycles = scenario.devices.cycles_per_sample
    if not COMPUTING.holds(scenario):
        return "Computing: none on the devices, which only send samples."
    if scenario.devices.table or not isinstance(cycles, float | int | None):
        return "Computing: each device has its own hardware, as [devices] sets it."
    if cycles is None:
        return "Computing: the cycles per sample follow from the model."
    source = "from the model's operations" if "devices.cycles_per_sample" in scenario.derived else "as set"
    return f"Computing: {cycles:,.7g} cycles per sample, {source}."


def _downlink(scenario: Scenario) -> str:
    if CHARGES_BROADCASTS.holds(scenario):
        if scenario.allocation.broadcast_coding == "values":
            return "Downlink: error-free; a broadcast of the model takes blocks, but no energy."
        return (
            f"Downlink: digital at {scenario.channel.downlink_snr_db or 0:g} dB; a broadcast takes "
            f"{scenario.allocation.broadcast_blocks} blocks, but no energy."
        )
    if scenario.loop == "federated" and scenario.channel.downlink == "digital":
        return "Downlink: a digital broadcast that takes time; a device that misses it keeps its old model."
    if scenario.loop == "federated" and scenario.channel.downlink == "analog":
        return "Downlink: an analog broadcast that takes time, and adds noise to each device's model."
    return "Downlink: error-free, and it takes no time and no energy."


def _waiting(scenario: Scenario) -> str:
    return f"Rounds: nobody waits; the AP steps whenever its buffer of {scenario.buffer} is full."


def _energy(scenario: Scenario) -> str:
    propulsion = " The propulsion of UAVs is reported apart." * (
        scenario.uses_relay and not scenario.relay.mast
    )
    return (
        "Energy: the devices' computing and transmit power only, without receiving, circuits, idling and the AP."
        + propulsion
    )
