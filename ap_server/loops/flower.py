"""What the AP does for Flower clients: it checks the scenario, learns their sizes and has them evaluate."""

import math
from collections.abc import Iterator

import numpy as np

from airloom_core.arrays import Float32Array, IntArray
from airloom_core.errors import RunFailed
from airloom_core.formats.records import ROUND_COLUMNS
from airloom_core.learning.algorithms.fedavg import FedAvg
from airloom_core.learning.catalogue import build_algorithm
from airloom_core.scenario.schema import Scenario
from airloom_core.wire import airloom_pb2 as pb
from ap_server.engine.context import Context
from ap_server.loops.evaluator import Scores
from ap_server.loops.per_device import PerDevice
from ap_server.loops.scorers import check_columns


def flower_faults(scenario: Scenario) -> Iterator[str]:
    if not scenario.flower.client:
        return
    data = scenario.data
    algorithm = build_algorithm(scenario)
    done_by_clients = {
        "data.name": data.name,
        "data.path": data.path,
        "data.source": data.source,
        "data.partition": data.partition not in (None, "iid"),
        "data.sizes": data.sizes != "equal",
        "data.validation": data.validation,
        "model.kind": scenario.model.kind,
        "training.fit": scenario.training.fit,
        "training.device": scenario.training.device != "cpu",
        "evaluation.split": scenario.evaluation.split != "test",
    }
    for key in (key for key, used in done_by_clients.items() if used):
        yield f"{key}: Flower clients bring their own data, model and training; remove this key, or flower.client"
    if scenario.loop == "centralized" or scenario.is_twin or scenario.buffer:
        yield "flower.client: Flower clients run in plain federated rounds only, without a twin or training.buffer"
    if type(algorithm).train is not FedAvg.train or algorithm.exchanges_gradients:
        yield (
            f"training.algorithm: {scenario.training.algorithm} changes the local steps, which a Flower client "
            "takes by itself; use one that acts at the AP alone, such as fedavg, fedavgm or fedadam"
        )
    check_columns(scenario)
    if any(":" in name for name in scenario.evaluation.metrics):
        yield "evaluation.metrics: with Flower clients, give the names of metrics that their evaluate returns"


class Sizes:
    """The `num_examples` that each client last gave, for a checkpoint."""

    def __init__(self, samples: IntArray) -> None:
        self._samples = samples

    def state(self) -> IntArray:
        return self._samples

    def restore(self, state: IntArray) -> None:
        self._samples[:] = state


class ClientEvaluator:
    """Every client evaluates on its own data. Figures are averaged by `num_examples`, in device order."""

    def __init__(self, context: Context) -> None:
        self._exchange, self._scenario = context.exchange, context.scenario

    def score(self, weights: Float32Array, round: int) -> Scores:
        parts = self._exchange.evaluate(weights, [pb.Evaluate(round=round)] * self._exchange.hosts)
        order = np.concatenate([part["device"] for part in parts]).argsort()
        columns = {
            name: np.concatenate([part.get(name, part["device"] * math.nan) for part in parts])[order]
            for name in sorted({"examples", *(name for part in parts for name in part)})
        }
        tested = columns["examples"] > 0
        columns = {name: values[tested] for name, values in columns.items()}
        devices, examples = (columns.pop(name).astype(np.int64) for name in ("device", "examples"))
        loss = float(np.average(columns.pop("loss"), weights=examples)) if devices.size else None
        metrics = {name.partition(":")[2]: values for name, values in columns.items() if ":" in name}
        self._check_named(list(metrics))

        figures: dict[str, float | None] = {}
        for name, values in metrics.items():
            known = np.isfinite(values)
            column = f"client_{name}" if name in ROUND_COLUMNS and name != "accuracy" else name
            figures[column] = (
                float(np.average(values[known], weights=examples[known])) if known.any() else None
            )
        per_device = None
        if self._scenario.evaluation.per_device:
            known = np.isfinite(metrics["accuracy"])
            per_device = PerDevice(devices[known], examples[known], metrics["accuracy"][known])
        return Scores(figures.pop("accuracy", None), loss, figures, per_device)

    def _check_named(self, given: list[str]) -> None:
        evaluation = self._scenario.evaluation
        wanted = dict.fromkeys(evaluation.metrics, "evaluation.metrics")
        if evaluation.per_device or self._scenario.training.stop_at_accuracy:
            wanted["accuracy"] = (
                "evaluation.per_device" if evaluation.per_device else "training.stop_at_accuracy"
            )
        for name, key in wanted.items():
            if name not in given:
                raise RunFailed(
                    f"{key}: the clients' evaluate returns no metric called {name}; "
                    f"it returns {', '.join(given) or 'none'}"
                )
