"""A controller that chooses devices, band and power together."""

import airloom


def joint(seen):
    compute_s, upload_s = seen.compute_s(), seen.upload_s(seen.total_bandwidth_hz / seen.count)

    # Draw the devices by lot, so that all classes are heard. Much data and a short round raise the odds.
    odds = seen.samples / (compute_s + upload_s) ** 4
    picked = seen.best(odds / seen.rng.exponential(size=len(odds)))

    # A device that is ready late, or has a weak channel, gets more of the band.
    time_left_s = (compute_s + upload_s)[picked].max() - compute_s[picked]
    need = upload_s[picked] / time_left_s

    # A device with time to spare sends at half power.
    power_w = seen.max_power_w[picked] * (0.5 + 0.5 * (need > 0.5))
    return airloom.Orders(picked, bandwidth_hz=seen.total_bandwidth_hz * need / need.sum(), power_w=power_w)
