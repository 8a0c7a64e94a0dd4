"""What a checkpoint keeps of a policy."""

import itertools
import logging
import random
from collections import Counter, OrderedDict, defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as stnp

from airloom_core.errors import BadInput, RunFailed
from airloom_core.formats.checkpoint import Checkpoint

_LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.complex_numbers()
_ARRAYS = stnp.arrays(stnp.scalar_dtypes(), stnp.array_shapes(min_dims=0, min_side=0, max_side=3))
_DATA = st.recursive(
    _LEAVES | _ARRAYS | stnp.from_dtype(np.dtype("f4")),
    lambda inner: (
        st.lists(inner)
        | st.tuples(inner, inner)
        | st.dictionaries(st.integers() | st.tuples(st.text()), inner)
    ),
    max_leaves=8,
)


@dataclass
class Holder:
    value: object = None


@dataclass(slots=True)
class Slotted:
    turns: list = field(default_factory=list)


class Policy:
    def __init__(self):
        self.log, self.rule = logging.getLogger("mine"), np.maximum
        self.counts, self.order, self.seen = Counter(), OrderedDict(), defaultdict(list)
        self.recent, self.inner = deque(maxlen=3), Slotted()
        self.python, self.legacy, self.rng = (
            random.Random(1),
            np.random.RandomState(2),
            np.random.default_rng(3),
        )
        self.total = self.alias = np.zeros(2)
        self.turns, self.helper = self.inner.turns, Holder(self)

    def __call__(self):
        draw = self.python.randrange(5) + self.legacy.randint(5) + int(self.helper.value.rng.integers(5))
        self.counts[draw] += 1
        self.order[draw] = None
        self.order.move_to_end(draw)
        self.seen[draw].append(len(self.turns))
        self.recent.append(draw)
        self.inner.turns.append(draw)
        self.alias += self.rule(draw, 1)
        return repr((self.counts, self.order, self.seen, self.recent, self.turns, self.total))


def through_a_file(folder, part, fresh):
    checkpoint = Checkpoint()
    checkpoint.keep({"policy": part})
    checkpoint.save(folder / "checkpoint.npz", {})
    Checkpoint.load(folder / "checkpoint.npz", None).restore({"policy": fresh})
    return fresh


@given(_DATA)
def test_plain_data_comes_back_with_its_types(tmp_path_factory, value):
    restored = through_a_file(tmp_path_factory.getbasetemp(), Holder(value), Holder())
    assert repr(restored.value) == repr(value)


def test_a_restored_policy_goes_on_as_the_first_would(tmp_path):
    policy = Policy()
    for _ in range(10):
        policy()
    restored = through_a_file(tmp_path, policy, Policy())
    assert [restored() for _ in range(20)] == [policy() for _ in range(20)]


@settings(max_examples=300)
@given(st.data())
def test_a_damaged_checkpoint_is_refused_or_gives_the_same_state(tmp_path_factory, data):
    path, checkpoint = tmp_path_factory.getbasetemp() / "damaged.npz", Checkpoint()
    checkpoint.keep({"policy": Holder(np.arange(2000))})
    checkpoint.save(path, {})
    content = bytearray(path.read_bytes())
    content[data.draw(st.integers(-700, 260))] ^= data.draw(st.integers(1, 255))
    path.write_bytes(content)
    with suppress(BadInput):
        Checkpoint.load(path, None).restore({"policy": (fresh := Holder())})
        assert fresh.value.tolist() == list(range(2000))


class Queue(list):
    pass


@pytest.mark.parametrize(
    "value",
    [itertools.count(), Queue([1]), np.ma.array([1], mask=True), np.array([None]), [Holder()]],
    ids=lambda value: type(value).__name__,
)
def test_what_could_be_kept_only_in_part_is_refused(value):
    with pytest.raises(RunFailed, match=r"policy\.value holds a .* state\(\) and restore"):
        Checkpoint().keep({"policy": Holder(value)})
