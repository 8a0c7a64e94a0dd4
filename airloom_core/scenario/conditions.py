"""The conditions that keys of several tables share."""

from airloom_core.scenario.declarations import Condition, is_set, is_unset, one_of, other_than, own

FEDERATED = one_of("loop", "federated")
CENTRALIZED = one_of("loop", "centralized")
TWIN = is_set("twin.deadline_s")
UAV = Condition(
    lambda scenario: scenario.uses_relay, "a UAV (relay.count, relay.share, relay.devices or a twin)"
)

NOT_IDEAL = other_than("channel.uplink", "ideal")
DIGITAL = (one_of("channel.uplink", "digital") | own("channel.uplink")).worded('channel.uplink = "digital"')
RESOURCE_BLOCKS = FEDERATED & DIGITAL & one_of("channel.access", "blocks")
CONTROLLED = is_set("control.policy")

CHOOSES_SAMPLES = CENTRALIZED & (one_of("allocation.policy", "active") | own("allocation.policy"))
CHARGES_BROADCASTS = CHOOSES_SAMPLES & Condition(
    lambda scenario: scenario.allocation.charge_broadcasts or scenario.channel.downlink == "digital",
    "allocation.charge_broadcasts = true",
)
COMPUTING = (FEDERATED | CHOOSES_SAMPLES).worded('loop = "federated", or allocation.policy = "active"')

RADIO = (
    NOT_IDEAL
    | one_of("scheduling.policy", "best_channel", "proportional_fair")
    | own("scheduling.policy")
    | CONTROLLED
    | CHOOSES_SAMPLES
).worded(NOT_IDEAL.words)
"""The channel matters. Even over the ideal uplink, a policy may choose devices by their channels."""

GEOMETRY = (
    (RADIO | own("geometry.bs_path_loss") | own("geometry.uav_path_loss")).worded(RADIO.words)
    & is_unset("channel.snr_db")
    & is_unset("channel.trace")
)
"""The SNR follows from where the devices are. A user's path loss can also put a device out of reach."""
