import airloom


def steady(situation, steps=10, rounds=40):
    return situation.cheapest(steps, rounds_left=max(rounds - situation.round + 1, 1))


class ByHand:
    """Three rounds at a fixed speed and power, with the odd vehicles through the UAV."""

    def __init__(self, cpu_hz):
        self.cpu_hz, self.calls = cpu_hz, 0

    def __call__(self, situation: airloom.Situation) -> airloom.Decision:
        self.calls += 1
        return situation.given(4, 4 - self.calls, self.cpu_hz, 0.02, situation.devices % 2)


def endless(situation):
    return situation.cheapest(19, rounds_left=2)


def forgetful(situation):
    situation.cheapest(5, 5)
