"""From what a module returns to scores, losses and predictions."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from airloom_core.errors import BadInput
from airloom_core.learning.shape import Shape

_RESHAPES = ("View", "Squeeze", "Unsqueeze", "Reshape", "Select")


class Outputs:
    def __init__(self, module: nn.Module, data: Shape) -> None:
        self._count, self._classification = data.outputs, data.classification
        own = getattr(module, "loss", None)
        self._own_loss = own if callable(own) else None
        self._is_probability = False

    def scores(self, output: Any, rows: int) -> Tensor:
        """(rows, outputs), or (rows, 1) from a binary classifier with one score."""
        if isinstance(output, Mapping) and "logits" in output:
            output = output["logits"]
        output = getattr(output, "logits", output)
        if isinstance(output, tuple | list) and output:
            output = output[0]
        wanted = (rows, self._count)
        if not isinstance(output, Tensor):
            raise BadInput(f"the module gave a {type(output).__name__}, not a tensor of shape {wanted}")
        if output.shape == wanted:
            return output
        has_one_score = self._count == 1 or (self._classification and self._count == 2)
        if (has_one_score and output.numel() == rows) or (rows == 1 and output.shape == wanted[1:]):
            return output.reshape(rows, -1)
        raise BadInput(
            f"the module gave shape {tuple(output.shape)}, not {wanted}: one score for each class or target"
        )

    def note_last_operation(self, scores: Tensor) -> None:
        """A single score is the logit of class 1, unless the module ends in a sigmoid."""
        node = scores.grad_fn
        while node and node.name().startswith(_RESHAPES):
            node = node.next_functions[0][0]
        self._is_probability = node is not None and node.name().startswith("Sigmoid")

    def for_each_output(self, scores: Tensor) -> Tensor:
        """(rows, outputs). A single logit becomes the two that give the same probabilities."""
        if scores.shape[1] == self._count:
            return scores
        logit = scores.logit(eps=1e-7) if self._is_probability else scores
        return torch.cat([torch.zeros_like(logit), logit], dim=1)

    def predictions(self, scores: Tensor) -> Tensor:
        return self.for_each_output(scores).argmax(dim=1) if self._classification else scores

    def loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        if self._own_loss:
            is_binary = scores.shape[1] < self._count
            return self._own_loss(scores, labels[:, None].to(scores) if is_binary else labels)  # type: ignore[no-any-return]
        if self._classification:
            return nn.functional.cross_entropy(self.for_each_output(scores), labels)
        return (scores - labels).square().sum() / (2 * len(labels))

    def row_losses(self, scores: Tensor, labels: Tensor) -> Tensor:
        if self._own_loss:
            return torch.stack(
                [self.loss(*row) for row in zip(torch.split(scores, 1), torch.split(labels, 1), strict=True)]
            )
        if self._classification:
            return nn.functional.cross_entropy(self.for_each_output(scores), labels, reduction="none")
        return (scores - labels).square().sum(dim=1) / 2
