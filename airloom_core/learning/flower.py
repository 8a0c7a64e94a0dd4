"""Users' Flower clients, and their list of arrays as one flat vector of weights."""

import functools
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from airloom_core import plugins
from airloom_core.arrays import Array, Float32Array, IntArray
from airloom_core.errors import BadInput, RunFailed
from airloom_core.learning.model import Model
from airloom_core.scenario.schema import Scenario

KEY = "flower.client"
_STATE = "flower context"


class FlowerModel(Model):
    """The shapes and types of a Flower client's arrays. Only the clients know what the arrays mean."""

    runs_users_code = True

    def __init__(self, scenario: Scenario) -> None:
        self._settings = scenario.flower
        self._count = scenario.devices.count - scenario.devices.external
        self._client_fn = plugins.find(KEY, str(scenario.flower.client), {})
        arrays = self._first_arrays()
        self._layout = [(array.shape, array.dtype) for array in arrays]
        self._initial = self._flat(arrays)

    def initial(self, rng: np.random.Generator) -> Float32Array:
        return self._initial.copy()

    def predict(self, weights: Float32Array, features: Float32Array) -> Array:
        raise BadInput(f"{KEY}: only your client can run this model; load `result.parameters()` into it")

    def loss(self, weights: Float32Array, features: Float32Array, labels: Array) -> float:
        return np.nan

    def samples_processed(self, held: IntArray | int, steps: int, batch_size: int) -> IntArray:
        return np.asarray(held)

    def arrays(self, weights: Float32Array) -> list[Array]:
        """Fresh arrays, as the clients have them. Whole numbers, such as counts of batches, are rounded."""
        parts = np.split(weights, np.cumsum([int(np.prod(shape)) for shape, _ in self._layout])[:-1])
        return [
            (part if dtype.kind == "f" else np.rint(part)).reshape(shape).astype(dtype)
            for part, (shape, dtype) in zip(parts, self._layout, strict=True)
        ]

    def fit(
        self, weights: Float32Array, device: int, round: int, state: dict[str, Array]
    ) -> tuple[Float32Array, int]:
        """The client's new weights, and its `num_examples`."""
        from flwr.common import FitIns, parameters_to_ndarrays

        with self._client(device, state) as client:
            result = client.fit(FitIns(*self._instructions(weights, round)))
        _check(result, "fit")
        arrays = parameters_to_ndarrays(result.parameters)
        if (shapes := [array.shape for array in arrays]) != (wanted := [shape for shape, _ in self._layout]):
            raise RunFailed(f"{KEY}: fit returned arrays of shapes {shapes!s:.300}, not {wanted!s:.300}")
        return self._flat(arrays), result.num_examples

    def evaluate(
        self, weights: Float32Array, device: int, round: int, state: dict[str, Array]
    ) -> dict[str, float]:
        """The client's `examples` and `loss`, and each numeric metric as `metric:NAME`; empty without `evaluate`."""
        from flwr.common import Code, EvaluateIns

        with self._client(device, state) as client:
            result = client.evaluate(EvaluateIns(*self._instructions(weights, round)))
        if result.status.code == Code.EVALUATE_NOT_IMPLEMENTED:
            return {}
        _check(result, "evaluate")
        figures = {f"metric:{name}": value for name, value in result.metrics.items()}
        figures |= {"examples": result.num_examples, "loss": result.loss}
        return {name: float(value) for name, value in figures.items() if _is_number(value)}

    def _instructions(self, weights: Float32Array, round: int) -> tuple[Any, dict[str, Any]]:
        from flwr.common import ndarrays_to_parameters

        return ndarrays_to_parameters(self.arrays(weights)), {"server_round": round, **self._settings.config}

    @contextmanager
    def _client(self, device: int, state: dict[str, Array]) -> Iterator[Any]:
        """A new client for each call, as in Flower. What it leaves in `context.state` is kept in `state`."""
        from flwr.common import Context, serde
        from flwr.proto.recorddict_pb2 import RecordDict

        stored = RecordDict.FromString(state[_STATE].tobytes() if _STATE in state else b"")
        context = Context(
            run_id=0,
            node_id=device,
            node_config={"partition-id": device, "num-partitions": self._count},
            state=serde.recorddict_from_proto(stored),
            run_config=dict(self._settings.run_config),
        )
        first = next(iter(inspect.signature(self._client_fn).parameters), "")
        client = self._client_fn(str(device) if first == "cid" else context)
        if not hasattr(client, "to_client"):
            raise BadInput(f"{KEY}: it must return a NumPyClient or a Client, not {client!r:.80}")
        yield client.to_client()
        if context.state or _STATE in state:
            packed = serde.recorddict_to_proto(context.state).SerializeToString(deterministic=True)
            state[_STATE] = np.frombuffer(packed, np.uint8)

    def _first_arrays(self) -> list[Array]:
        key, function = KEY, self._parameters_of_first_client
        if name := self._settings.initial:
            key = "flower.initial"
            function = plugins.find("flower.initial", name, {})
        arrays = plugins.call(key, functools.partial(function))
        if not isinstance(arrays, list | tuple) or not arrays:
            raise BadInput(
                f"{key}: there are no first parameters; give the client a get_parameters method, or set "
                "flower.initial to a function that returns a list of arrays"
            )
        for array in map(np.asarray, arrays):
            if array.dtype.kind not in "buif":
                raise BadInput(f"{key}: parameters must be real numbers, not {array.dtype}")
        return [*map(np.asarray, arrays)]

    def _parameters_of_first_client(self) -> list[Array]:
        from flwr.common import GetParametersIns, parameters_to_ndarrays

        with self._client(0, {}) as client:
            return list(parameters_to_ndarrays(client.get_parameters(GetParametersIns({})).parameters))

    @staticmethod
    def _flat(arrays: list[Array]) -> Float32Array:
        return np.concatenate([array.ravel() for array in arrays], dtype=np.float32, casting="unsafe")


def _is_number(value: Any) -> bool:
    return np.shape(value) == () and np.asarray(value).dtype.kind in "buif"


def _check(result: Any, method: str) -> None:
    if result.status.code.name != "OK":
        raise RunFailed(f"{KEY}: {method} failed: {result.status.message}")
    if not 0 <= result.num_examples < 2**40:
        raise RunFailed(f"{KEY}: {method} returned {result.num_examples} as its num_examples")
