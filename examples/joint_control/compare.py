"""Choose devices, band and power together, and compare with four published controllers on the scenario `cell`."""

import sys

import airloom


def joint(seen):
    power_w = seen.max_power_w * (seen.battery_j / 0.03).clip(0.25, 1)  # spare a low battery
    compute_s = seen.compute_s()
    upload_s = seen.upload_s(seen.total_bandwidth_hz / seen.count, power_w)
    # Draw the devices by lot, so that all classes are heard. Much data and a short round raise the odds.
    odds = seen.samples / (compute_s + upload_s) ** 4
    picked = seen.best(odds / seen.rng.exponential(size=len(odds)))
    # A device that is ready late, or has a weak channel, gets more of the band.
    time_left_s = (compute_s + upload_s)[picked].max() - compute_s[picked]
    need = upload_s[picked] / time_left_s
    return airloom.Orders(picked, seen.total_bandwidth_hz * need / need.sum(), power_w[picked])


if __name__ == "__main__":
    policies = {"control.policy": [joint, "fedcs", "oort", "equal_finish", "fedl"]}
    seeds, changes = int(sys.argv[1]) if sys.argv[1:] else 10, {"training.stop_at_time_s": 2}
    result = airloom.sweep("cell", policies, seeds, changes, x="virtual_time_s", target_accuracy=0.85)
    print(result)
    result.raise_if_failed()
