"""A seeded generator of small twins, for judging a controller on tasks that it was not designed on."""

from pathlib import Path
from typing import Any

import numpy as np

UNREACHABLE = 0.999
"""A validation accuracy that no model here attains."""
_ACCURACIES = {"digits": (0.89, 0.96), "mnist": (0.83, 0.89), "fashion-mnist": (0.73, 0.79)}
_ALGORITHMS = {"surrogate": 5, "fedadam": 0.6, "fedavg": 3.4, "fedprox": 0.7, "scaffold": 0.7, "fedavgm": 0.6}
_TRACE_ROWS = 200


class _Draws:
    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng([seed, 83])

    def pick(self, chances: dict[Any, float]) -> Any:
        weights = np.array(list(chances.values()))
        return list(chances)[self.rng.choice(len(weights), p=weights / weights.sum())]

    def between(self, low: float, high: float) -> float:
        """Log-uniform, to three digits."""
        return float(f"{np.exp(self.rng.uniform(np.log(low), np.log(high))):.3g}")

    def happens(self, chance: float) -> bool:
        return bool(self.rng.random() < chance)


def generate_twin(seed: int, folder: Path) -> dict[str, Any]:
    """The dotted keys of twin number `seed`. If it has an SNR trace, that is written into `folder`."""
    draw = _Draws(seed)
    keys = {"seed": seed, "training.eval_every": 0, "twin.deadline_s": draw.between(5, 120)}
    keys |= _task(draw)
    keys |= _target(draw, keys)
    return keys | _conditions(draw, keys, folder / f"snr-{seed}.csv")


def _task(draw: _Draws) -> dict[str, Any]:
    data = draw.pick({"digits": 5, "synthetic": 1, "mnist": 2, "fashion-mnist": 1.5})
    images = data.endswith("mnist")
    vehicles = round(draw.between(5, 25 if images else 200 if draw.happens(0.3) else 40))
    algorithm = draw.pick(_ALGORITHMS)
    keys = {
        "data.name": data,
        "devices.count": vehicles,
        "training.algorithm": algorithm,
        "training.batch_size": draw.pick({0: 1, 32: 1}),
        "training.learning_rate": draw.between(0.01, 0.3 if data == "digits" else 0.1),
    }
    if images:
        keys["data.sizes"] = [round(draw.between(800, 2000) / vehicles) for _ in range(vehicles)]
    if data != "synthetic":
        keys["data.partition"] = draw.pick({"iid": 1, "dirichlet": 2, "classes": vehicles >= 10})
    if keys.get("data.partition") == "dirichlet":
        keys["data.alpha"] = draw.between(0.2, 2)
    if data == "digits" and draw.happens(0.3):
        keys |= {"model.kind": "mlp", "model.hidden": [draw.pick({16: 1, 32: 1})]}
    if draw.happens(0.6):  # otherwise it follows from the model, and the radio costs nearly everything
        keys["devices.cycles_per_sample"] = draw.between(3e3, 1e5)
    return keys


def _target(draw: _Draws, keys: dict[str, Any]) -> dict[str, Any]:
    data = keys["data.name"]
    if keys["training.algorithm"] == "surrogate" and "model.kind" not in keys and draw.happens(0.6):
        return {"training.l2": draw.between(0.003, 0.03), "twin.epsilon": draw.between(0.003, 0.05)}
    if data == "synthetic":
        return {"twin.target_loss": draw.between(0.03, 0.3)}
    accuracy = UNREACHABLE if draw.happens(0.12) else draw.between(*_ACCURACIES[data])
    return {"twin.target_accuracy": accuracy} | ({} if data == "digits" else {"data.validation": 1000})


def _conditions(draw: _Draws, task: dict[str, Any], trace: Path) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    if draw.happens(0.3):
        keys["faults.dropout"] = draw.between(0.02, 0.2)
    if draw.happens(0.2):
        keys |= {"faults.stragglers": draw.between(0.02, 0.2), "faults.slowdown": draw.between(2, 10)}
    if draw.happens(0.2):
        quantised = {"compression.method": "quantise", "compression.bits": 6}
        keys |= quantised if draw.happens(0.6) else {"compression.method": "top_k", "compression.keep": 0.2}
    if draw.happens(0.2):
        keys["devices.cpu_hz"] = {"uniform": [1e9, 3e9]}
        keys["channel.total_bandwidth_hz"] = task["devices.count"] * draw.between(3e5, 2e6)
    world = draw.pick({"roads": 5, "parked": 2, "trace": 1.5, "come and go": 1})
    if world == "parked":
        keys["mobility.speed_km_per_h"] = 0
    elif world == "come and go":
        keys |= {
            "devices.online_s": task["twin.deadline_s"] / 2,
            "devices.offline_s": task["twin.deadline_s"] / 10,
        }
    elif world == "trace":
        times_s = np.linspace(0, task["twin.deadline_s"], _TRACE_ROWS)
        snr_db = draw.rng.uniform(5, 20) + draw.rng.normal(0, 0.4, _TRACE_ROWS).cumsum()
        trace.parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(trace, np.c_[times_s, snr_db], "%.4f", ",", header="time_s,snr_db", comments="")
        keys["channel.trace"] = str(trace.resolve())
    return keys
