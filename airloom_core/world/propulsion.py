"""The power of a rotary-wing UAV in level flight.

Zeng, Xu and Zhang, "Energy Minimization for Wireless Communication With Rotary-Wing UAV", 2019.
"""

import math

_PROFILE_DRAG = 0.012
_AIR_KG_PER_M3 = 1.225
_SOLIDITY = 0.05
_DISC_M2 = 0.503
_WEIGHT_N = 20.0
_TIP_M_PER_S = 120.0
"""The rotor's radius, 0.4 m, times its 300 radians a second."""
_INDUCED_M_PER_S = 4.03
_FUSELAGE_DRAG = 0.6

_ROTOR = _AIR_KG_PER_M3 * _SOLIDITY * _DISC_M2
_BLADES_W = _PROFILE_DRAG * _ROTOR * _TIP_M_PER_S**3 / 8
_INDUCED_W = 1.1 * _WEIGHT_N**1.5 / math.sqrt(2 * _AIR_KG_PER_M3 * _DISC_M2)


def propulsion_w(speed_m_per_s: float) -> float:
    """The power that the blades' drag, the lift and the fuselage's drag take."""
    ratio = speed_m_per_s**2 / (2 * _INDUCED_M_PER_S**2)
    blades_w = _BLADES_W * (1 + 3 * speed_m_per_s**2 / _TIP_M_PER_S**2)
    induced_w = _INDUCED_W * math.sqrt(math.hypot(1, ratio) - ratio)
    return float(blades_w + induced_w + _FUSELAGE_DRAG * _ROTOR * speed_m_per_s**3 / 2)
