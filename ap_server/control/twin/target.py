"""When the twin is good enough. A gap is the distance from the target as a ratio: 1 or less meets it."""

import math

from airloom_core.arrays import Float32Array, FloatArray
from airloom_core.learning.catalogue import build_algorithm
from airloom_core.learning.objective import evaluate
from airloom_core.scenario.schema import Scenario
from ap_server.engine.context import Context


def is_provable(scenario: Scenario) -> bool:
    """Whether the target is the loss's distance from its optimum: it is strongly convex, and gradients go up."""
    return (
        not scenario.twin.needs_validation
        and scenario.training.l2 > 0
        and scenario.model.kind in (None, "logistic", "linear")
        and build_algorithm(scenario).exchanges_gradients
    )


def describe(scenario: Scenario) -> str | None:
    """The target in words, if there is one."""
    twin = scenario.twin
    if twin.target_accuracy is not None:
        return f"validation accuracy of {100 * twin.target_accuracy:g}%"
    if twin.target_loss is not None:
        return f"validation loss of {twin.target_loss:g}"
    return f"training loss within {100 * twin.epsilon:g}% of its optimum" if is_provable(scenario) else None


def floor_of_optimum(loss: float, gradient: Float32Array | FloatArray, l2: float) -> float:
    """F − ‖∇F‖²/(2λ), below which a λ-strongly convex F never goes."""
    exact = gradient.astype(float)
    return loss - float(exact @ exact) / (2 * l2)


def proved_gap(loss: float, first_loss: float, floor: float, epsilon: float) -> float:
    """An upper bound on (F − F*)/(F₀ − F*), over ε₀, given that F* is at least `floor`."""
    if loss >= first_loss:  # no progress, which will do only if there was none to make
        return 0.0 if loss <= floor else 1 / epsilon
    return (
        max(loss - floor, 0.0) / (first_loss - min(floor, loss)) / epsilon if floor > -math.inf else math.nan
    )


def validation_score(context: Context, weights: Float32Array) -> tuple[float, float]:
    """The validation loss, and the gap: the loss or the share of wrong answers, over what is allowed."""
    twin, held_out = context.scenario.twin, context.dataset.validation
    assert held_out is not None
    accuracy, loss = evaluate(context.model, weights, held_out)
    if twin.target_loss is not None:
        return loss, loss / twin.target_loss
    assert accuracy is not None and twin.target_accuracy is not None
    return loss, (1 - accuracy) / (1 - twin.target_accuracy)
