"""The scenario's `evaluation.metrics`: scikit-learn's scorers, and users' functions of labels and predictions."""

import inspect
import math
import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from airloom_core import plugins
from airloom_core.arrays import Array, Float32Array
from airloom_core.datasets.dataset import Dataset
from airloom_core.errors import AirloomError, BadInput, RunFailed, suggest
from airloom_core.formats.records import ROUND_COLUMNS, RoundRow
from airloom_core.formats.summary import summarise
from airloom_core.learning.evaluation import Answers
from airloom_core.learning.model import Model
from airloom_core.randomness import Purpose, generator
from airloom_core.scenario.evaluation import Evaluation, column_of
from airloom_core.scenario.schema import Scenario
from airloom_core.user_calls import calling

_KEY = "evaluation.metrics"
_SCIKIT_LEARNS_SCORES = ("y_score", "y_proba", "y_prob")
_TRIAL_ROWS = 3


class _Predicted:
    """A model's answers on the held-out rows, as a fitted scikit-learn estimator gives them."""

    def __init__(self, dataset: Dataset, model: Model, predictions: Array, scores: Array) -> None:
        self._model, self._predictions, self._scores = model, predictions, scores
        self.classes_ = np.arange(dataset.outputs)
        self._estimator_type = "classifier" if dataset.classification else "regressor"
        self.scores_were_read = False

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(self._estimator_type, TargetTags(required=True))

    def predict(self, _rows: object = None) -> Array:
        return self._predictions.copy()

    def predict_proba(self, _rows: object = None) -> Array:
        if not self._model.scores_are_logits:
            raise ValueError(f"{type(self._model).__name__} gives no probabilities")
        odds = np.exp(self._read_scores() - self._read_scores().max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def decision_function(self, _rows: object = None) -> Array:
        scores = self._read_scores()
        if len(self.classes_) == 2:
            return np.asarray(scores[:, 1] - scores[:, 0])
        # A row's logits may all be shifted, so only its probabilities compare with those of another row.
        return self.predict_proba() if self._model.scores_are_logits else scores

    def _read_scores(self) -> Array:
        if self._estimator_type != "classifier":
            raise ValueError("the labels are numbers, not classes")
        self.scores_were_read = True
        return self._scores.astype(float)


_Scorer = Callable[[_Predicted, None, Array], Any]


class Scorers:
    """Building it tries every metric on made-up answers, and refuses those that the data or the model rule out."""

    def __init__(self, scenario: Scenario, dataset: Dataset, model: Model, weights: Float32Array) -> None:
        self._dataset = dataset
        self._model = model
        self._seed = scenario.seed
        self._held_out = dataset.held_out(scenario.evaluation.split)
        check_columns(scenario)
        self._scorers = {name: _find(name) for name in scenario.evaluation.further_metrics}
        needing = [name for name in self._scorers if self._reads_scores(name)]
        self.need_scores = bool(needing)
        if needing:
            self._check_scores(needing[0], weights)

    def __call__(self, answers: Answers, round: int) -> dict[str, float | None]:
        """The metrics by column. One that is undefined for these answers, or not finite, is None."""
        figures: dict[str, float | None] = {}
        for name in self._scorers:
            predicted = _Predicted(
                self._dataset, self._model, self._in_units(answers.predictions), answers.scores
            )
            try:
                figure = self._score(name, predicted, round)
            except Exception as error:
                if ":" in name or not isinstance(error, ValueError):
                    raise RunFailed(f"{_KEY}: {name} failed\n{plugins.users_traceback(error)}") from None
                figure = math.nan  # such as a logarithmic error, when a prediction is negative
            figures[column_of(name)] = figure if math.isfinite(figure) else None
        return figures

    @cached_property
    def _labels(self) -> Array:
        return self._in_units(self._held_out.labels)

    def _in_units(self, values: Array) -> Array:
        """Class numbers, or numbers in the labels' own units, with one axis for one target."""
        if self._dataset.classification:
            return values
        values = self._dataset.encoding.decode(values.astype(float))
        return values[:, 0] if values.shape[1] == 1 else values

    def _score(self, name: str, predicted: _Predicted, round: int) -> float:
        with calling(_KEY, None, self._seed, round=round), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # early models predict some class for no row
            figure = self._scorers[name](predicted, None, self._labels.copy())
        if np.shape(figure) != () or np.asarray(figure).dtype.kind not in "buif":
            raise BadInput(f"{_KEY}: {name} must give one number, not {figure!r:.80}")
        return float(figure)

    def _reads_scores(self, name: str) -> bool:
        rng = generator(0, Purpose.METRIC_TRIAL)
        labels = self._labels
        scores = rng.standard_normal((len(labels), self._dataset.outputs), np.float32)
        predicted = _Predicted(self._dataset, self._model, rng.permutation(labels), scores)
        try:
            self._score(name, predicted, 0)
        except AirloomError:
            raise
        except Exception as error:
            if ":" in name:
                raise BadInput(f"{_KEY}: {name} failed\n{plugins.users_traceback(error)}") from None
            variants = [other for other in _scorer_names() if other.startswith(f"{name}_")]
            fix = f"; try {', '.join(variants)}" if variants and self._dataset.outputs > 2 else ""
            raise BadInput(f"{_KEY}: {name} does not suit this data or model ({error}){fix}") from None
        return predicted.scores_were_read

    def _check_scores(self, name: str, weights: Float32Array) -> None:
        features = self._held_out.features(slice(_TRIAL_ROWS))
        wanted = (len(features), self._dataset.outputs)
        try:
            with calling("model.kind", self._model, self._seed):
                shape = np.shape(self._model.class_scores(weights.copy(), features))
        except NotImplementedError as error:
            raise BadInput(f"{_KEY}: {name} needs a score for each class, but {error}") from None
        if shape != wanted:
            raise BadInput(f"model.kind: class_scores gave shape {shape}, not {wanted}")


def check_columns(scenario: Scenario) -> None:
    plain = scenario.model_copy(update={"evaluation": Evaluation()})
    taken = {*ROUND_COLUMNS, *summarise(plain, "", RoundRow()), "seed", "run", "cell", "series"}
    for column in scenario.evaluation.columns:
        if column in taken:
            raise BadInput(f"{_KEY}: the results have a figure called {column} already; use another name")
        taken.add(column)


def _scorer_names() -> list[str]:
    from sklearn.metrics import get_scorer_names

    return list(get_scorer_names())


def _find(name: str) -> _Scorer:
    if ":" not in name:
        from sklearn.metrics import get_scorer

        if name not in (names := _scorer_names()):
            raise BadInput(
                f"{_KEY}: no such scorer as {name!r}; {suggest(name, names)} (or give module:name)"
            )
        return get_scorer(name)  # type: ignore[no-any-return]
    metric = plugins.find(_KEY, name, {})
    if not inspect.isroutine(metric) and type(metric).__module__.startswith("sklearn."):  # from `make_scorer`
        return metric
    second = [*inspect.signature(metric).parameters, "", ""][1]

    def scorer(predicted: _Predicted, _rows: None, labels: Array) -> Any:
        if second not in ("probabilities", *_SCIKIT_LEARNS_SCORES):
            return metric(labels, predicted.predict())
        probabilities = predicted.predict_proba()
        one_column = second in _SCIKIT_LEARNS_SCORES and probabilities.shape[1] == 2
        return metric(labels, probabilities[:, 1] if one_column else probabilities)

    return scorer
