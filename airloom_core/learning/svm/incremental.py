"""The SVM of all samples so far, kept exact as they arrive one by one."""

import numpy as np

from airloom_core.arrays import Array, Float32Array
from airloom_core.errors import BadInput
from airloom_core.learning.svm.pair import Pair, checked_norms
from airloom_core.learning.svm.voting import OneVsOne

GRAM_BUDGET_BYTES = 512 * 2**20
"""For all pairs together. A pair that would pass it computes its Gram matrix anew each time."""


class IncrementalSvm:
    """After every `add`, `weights` solves the problem of `SVC(kernel="linear")` to the same tolerance."""

    def __init__(self, features: int, classes: int) -> None:
        voting = OneVsOne(classes)
        self._sides = [
            list(zip(pairs.tolist(), signs.tolist(), strict=True))
            for pairs, signs in zip(voting.pairs_of, voting.signs, strict=True)
        ]
        self._pairs = [Pair(features) for _ in range(voting.pairs)]
        self._weights = np.zeros((voting.pairs, features + 1), np.float32)
        self._data = np.zeros((0, features), np.float32)
        self._count = 0
        self._gram_bytes = 0

    def __len__(self) -> int:
        return self._count

    @property
    def weights(self) -> Float32Array:
        """A read-only view, (pairs, features + 1), that follows later adds. Copy it to keep a snapshot."""
        view = self._weights.view()
        view.flags.writeable = False
        return view

    def add(self, x: Float32Array, label: int, c: float = 1.0) -> bool:
        """Learn a sample with its own penalty `c`; say whether the weights changed."""
        if not 0 <= label < len(self._sides):
            raise BadInput(f"the SVM got label {label}; labels run from 0 to {len(self._sides) - 1}")
        if x.shape != self._data.shape[1:]:
            raise BadInput(f"the SVM got a sample of shape {x.shape}; give {self._data.shape[1]} features")
        row = self._count
        if row == len(self._data):
            larger = np.empty((2 * row + 1024, len(x)), np.float32)
            larger[:row] = self._data
            self._data = larger
        self._data[row] = x
        norm = float(checked_norms(self._data[row], c))
        self._count += 1

        changed = False
        for index, sign in self._sides[label]:
            pair = self._pairs[index]
            held = pair.gram_bytes
            if pair.add(self._data, row, sign * float(c), norm):
                weights = pair.weights.astype(np.float32)
                changed = changed or bool((weights != self._weights[index]).any())
                self._weights[index] = weights
                if self._gram_bytes + pair.gram_bytes - held > GRAM_BUDGET_BYTES:
                    pair.forget_gram()
            self._gram_bytes += pair.gram_bytes - held
        return changed

    def state(self) -> dict[str, Array]:
        """A snapshot for `restore`: the samples, and each of the pairs' arrays joined end to end."""
        state: dict[str, Array] = {"samples": self._data[: self._count].copy()}
        pairs = [pair.state() for pair in self._pairs]
        for name in pairs[0] if pairs else ():
            state[name] = np.concatenate([pair[name] for pair in pairs], axis=-1)
            state[f"{name}_ends"] = np.cumsum([pair[name].shape[-1] for pair in pairs])
        return state

    def restore(self, state: dict[str, Array]) -> None:
        """Go on from a snapshot, with the same bits as if there had been no break."""
        saved = state["samples"].shape[1], len(state.get("weights_ends", ()))
        if saved != (self._data.shape[1], len(self._pairs)):
            raise BadInput("the saved SVM has other features or classes; restore it with the same data set")
        self._data = np.array(state["samples"], np.float32, order="C")
        self._count = len(self._data)
        self._gram_bytes = 0
        parts = {
            name: np.split(state[name], state[f"{name}_ends"][:-1], axis=-1)
            for name in state
            if f"{name}_ends" in state
        }
        for index, pair in enumerate(self._pairs):
            pair.restore({name: part[index] for name, part in parts.items()})
            self._weights[index] = pair.weights
