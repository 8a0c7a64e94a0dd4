"""A run's trained model, on the user's own rows."""

import copy
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from airloom_core import own_code
from airloom_core.arrays import Array, Float32Array
from airloom_core.datasets.encoding import Encoding
from airloom_core.datasets.samples import Samples
from airloom_core.effect import with_values
from airloom_core.errors import BadInput
from airloom_core.formats.folder import FORMAT_VERSION, check_version
from airloom_core.scenario.schema import Scenario
from airloom_core.user_calls import calling

if TYPE_CHECKING:
    from airloom_core.learning.model import Model

_BATCH_ROWS = 4096


@contextmanager
def reading(path: Path) -> Iterator[Any]:
    """The arrays of one of a run's .npz files."""
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            yield arrays
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror or error}") from None
    except (ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile):
        raise BadInput(f"{path} is damaged; restore it, or run the scenario anew") from None


def _as_given(classes: tuple[str, ...]) -> Array:
    """Class names as the numbers or truth values that they spell, if they all do."""
    if {name.lower() for name in classes} == {"false", "true"}:
        return np.array([name.lower() == "true" for name in classes])
    for kind in (int, float):
        try:
            numbers = [kind(name) for name in classes]
        except ValueError:
            continue
        spelled = tuple(str(number).removesuffix(".0") for number in numbers)
        if spelled == classes and np.isfinite(np.array(numbers, float)).all():
            return np.array(numbers)
    return np.array(classes)


class TrainedModel:
    """The weights of model.npz, with the encoding that the training rows had."""

    def __init__(self, path: Path, scenario: Scenario) -> None:
        self._scenario = scenario
        self._folder = path.parent
        self._model: Model | None = None
        with reading(path) as arrays:
            about = json.loads(arrays["about"].item())
            check_version(path, about.get("format_version"), FORMAT_VERSION)
            self.weights: Float32Array = arrays["weights"]
            self.encoding = Encoding.from_json(about["encoding"])
            self.image_shape = tuple(about["shape"]["image_shape"] or ()) or None
            self._shape = about["shape"] | {"image_shape": self.image_shape}
        self.classes = _as_given(self.encoding.classes)
        """Empty for regression."""

    def predict(self, rows: Any) -> Array:
        """A label for each row, or a number in the label's own units (a row of them for several targets).

        `rows` is a data frame or a mapping with the training table's columns, a table's path, or an array.
        After a run on `data.source`, it is a data set like those, or a batch of its inputs.
        """
        features = self.encoding.encode(Path(rows) if isinstance(rows, PathLike) else rows)
        batches = np.split(features, range(_BATCH_ROWS, len(features), _BATCH_ROWS))
        with self._built(features) as model:
            outputs = np.concatenate([model.predict(self.weights, batch) for batch in batches])
        if self.classes.size:
            return self.classes[outputs]  # type: ignore[no-any-return]
        numbers = self.encoding.decode(outputs)
        return numbers[:, 0] if numbers.shape[1:] == (1,) else numbers

    def parameters(self) -> list[Array]:
        """The weights as the list of arrays that the run's Flower clients take."""
        if not self._scenario.flower.client:
            raise BadInput(f"{self._folder}: its devices are not Flower clients; use model.weights")
        with self._built(np.zeros((0, 1), np.float32)) as model:
            return model.arrays(self.weights)  # type: ignore[attr-defined,no-any-return]

    def state_dict(self) -> dict[str, Any]:
        """The trained PyTorch module's, for `load_state_dict`."""
        with self._built(np.zeros((0, self.encoding.features), np.float32)) as model:
            if not hasattr(model, "module"):
                raise BadInput(f"{self._folder}: its model is not a PyTorch module; use model.weights")
            module = model.load(self.weights)  # type: ignore[attr-defined]
            return copy.deepcopy(module.state_dict())  # type: ignore[no-any-return]

    @contextmanager
    def _built(self, features: Float32Array) -> Iterator["Model"]:
        """A run stores no rows, so a PyTorch module is tried on the given ones, among rows of 0 and 1."""
        from airloom_core.learning.catalogue import Shape, build_model

        scenario = own_code.as_it_ran(self._scenario, self._folder)
        with own_code.importing(scenario):
            if self._model is None:
                parts, settings = self.encoding.parts, scenario.model
                # The user's rows serve as examples only where the input's form is already fixed.
                given = features[: 2 if parts or settings.input_shape else 0]
                plain = np.repeat(np.array([[1], [0], [1]], np.float32), features.shape[1], axis=1)
                examples = Samples(np.concatenate([given, plain])[:3], np.zeros(3, np.int64))
                # A module that has been trained is not refused for mixing rows.
                lenient = with_values(scenario, {"model.evaluation_batch": settings.evaluation_batch or 64})
                self._model = build_model(lenient, Shape(**self._shape, examples=examples, parts=parts))
            with calling("model.kind", self._model, scenario.seed):
                yield self._model

    def __repr__(self) -> str:
        return f"<trained model of {self.weights.size:,} weights>"
