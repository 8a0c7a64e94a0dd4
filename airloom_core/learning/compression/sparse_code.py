"""A short code for whole numbers of which most are 0: the gaps between the others, their signs and their sizes.

Gaps are in Rice's code, with a parameter for each run of 16 gaps, and sizes are in Elias's gamma code.
"""

import numpy as np

from airloom_core.arrays import IntArray

_RUN = 16
_PARAMETER_BITS = 5


def _gamma(number: int) -> str:
    return f"{number:b}".zfill(2 * number.bit_length() - 1)


def _gaps(places: IntArray) -> tuple[IntArray, IntArray]:
    """The zeros before each place, and the Rice parameter for each: the best for a geometric law of its run's mean."""
    gaps = np.diff(places, prepend=-1) - 1
    runs = np.arange(len(places)) // _RUN
    means = np.bincount(runs, gaps) / np.bincount(runs)
    return gaps, np.log2(np.maximum(means, 1)).astype(np.int64)[runs]


def length(numbers: IntArray) -> int:
    """The length of `write(numbers)`, without writing it."""
    places = np.flatnonzero(numbers)
    gaps, parameters = _gaps(places)
    size_bits = 2 * np.frexp(np.abs(numbers[places]))[1] - 1
    header = len(_gamma(len(places) + 1)) + _PARAMETER_BITS * len(places[::_RUN])
    return header + int(((gaps >> parameters) + 1 + parameters + 1 + size_bits).sum())


def write(numbers: IntArray) -> str:
    """The code as a text of 0 and 1."""
    places = np.flatnonzero(numbers)
    gaps, parameters = _gaps(places)
    words = [_gamma(len(places) + 1)]
    columns = gaps.tolist(), parameters.tolist(), numbers[places].tolist()
    for n, (gap, parameter, number) in enumerate(zip(*columns, strict=True)):
        if n % _RUN == 0:
            words.append(f"{parameter:0{_PARAMETER_BITS}b}")
        low_bits = gap % (1 << parameter)
        words += (
            "0" * (gap >> parameter),
            f"{1 << parameter | low_bits:b}",
            "01"[number < 0],
            _gamma(abs(number)),
        )
    return "".join(words)


def read(code: str, count: int) -> IntArray:
    """The `count` numbers that `code` begins with."""
    at = 0

    def take(bits: int) -> int:
        nonlocal at
        at += bits
        return int(code[at - bits : at] or "0", 2)

    def zeros() -> int:
        return code.index("1", at) - at

    numbers = np.zeros(count, np.int64)
    place = -1
    parameter = 0
    for n in range(take(2 * zeros() + 1) - 1):
        if n % _RUN == 0:
            parameter = take(_PARAMETER_BITS)
        high = zeros()
        take(high + 1)
        place += 1 + (high << parameter | take(parameter))
        sign = 1 - 2 * take(1)
        numbers[place] = sign * take(2 * zeros() + 1)
    return numbers
