"""Any bytes at all are a message or `Malformed`, and any upload is a reception or nothing."""

from contextlib import suppress
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airloom.loading import load_scenario
from airloom_core.rows import new_grants
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.chunks import read_messages
from airloom_core.wire.gate import Gate
from airloom_core.wire.medium import Medium
from airloom_core.wire.states import read_states
from airloom_core.wire.tensors import Malformed, read_tensor

_SIZES = st.integers(0, 4) | st.sampled_from([2**31, 2**32, 2**63, 2**64 - 1])
_SOUND = pb.Tensor(type=pb.Tensor.FLOAT32, shape=[4], data=np.ones(4, "<f4").tobytes())
_TENSORS = st.just(_SOUND) | st.builds(
    pb.Tensor,
    type=st.integers(0, 14),
    shape=st.lists(_SIZES, max_size=3) | st.just([1] * 70),
    data=st.sampled_from([0, 1, 4, 8, 16]).flatmap(lambda size: st.binary(min_size=size, max_size=size)),
)
_UPLOADS = st.builds(
    pb.Upload,
    ticket=st.integers(0, 3),
    device=st.integers(0, 1),
    payload=st.lists(_TENSORS, max_size=2),
    side=st.builds(pb.Side, scale=st.floats(), processed=_SIZES),
)
_FRAMES = st.builds(
    pb.Uplink, epoch=st.just(1), frame=st.builds(pb.Frame, uploads=st.lists(_UPLOADS, max_size=6))
)
_CHUNKS = st.builds(pb.Uplink, chunk=st.builds(pb.Chunk, total_bytes=_SIZES, data=st.binary(max_size=3)))


@st.composite
def _damaged(draw):
    data = bytearray(draw(_FRAMES | _CHUNKS).SerializeToString())
    for _ in range(draw(st.integers(0, 3))):
        at = draw(st.integers(0, len(data)))
        data[at : at + draw(st.integers(0, 2))] = draw(st.binary(max_size=2))
    return bytes(data)


def _chunks(data, cuts):
    edges = [0, *sorted(cuts), len(data)]
    parts = (pb.Chunk(total_bytes=len(data), data=data[a:b]) for a, b in pairwise(edges))
    return [pb.Uplink(chunk=part).SerializeToString() for part in parts]


@settings(max_examples=200)
@given(st.lists(_damaged() | st.binary(), max_size=3))
def test_damaged_streams_give_whole_messages_or_malformed(stream):
    with suppress(Malformed):
        for message in read_messages(stream, pb.Uplink, lambda: 1000):
            assert not message.HasField("chunk")
            read_states(message.states)
            for upload in message.frame.uploads:
                assert all(read_tensor(tensor).tobytes() == tensor.data for tensor in upload.payload)


@given(_FRAMES, st.data())
def test_a_message_may_be_cut_anywhere(message, data):
    whole = message.SerializeToString()
    parts = _chunks(whole, data.draw(st.lists(st.integers(0, len(whole) - 1), max_size=4)))
    assert list(read_messages(parts * 2, pb.Uplink)) == [message, message]


@pytest.mark.parametrize(
    ("stream", "message"),
    [
        (_chunks(bytes(1001), [1])[:1], "over this run's limit of 1000"),
        (_chunks(bytes(9), [1])[:1] + _chunks(bytes(8), [1]), "disagree"),
        ([*_chunks(bytes(9), [1])[:1], b""], "between the chunks"),
        (_chunks(bytes(9), [1])[:1], "ended in the middle"),
        (_chunks(_chunks(b"", [])[0], [1]), "another chunk"),
    ],
)
def test_broken_chunks_are_refused_at_once(stream, message):
    with pytest.raises(Malformed, match=message):
        list(read_messages(stream, pb.Uplink, lambda: 1000))


@pytest.mark.parametrize("uplink", ["digital", "analog", "aircomp"])
@given(frames=st.lists(_FRAMES, max_size=3))
def test_each_grant_lets_in_one_upload_of_its_device_whatever_that_holds(uplink, frames):
    medium = Medium(load_scenario({"channel.uplink": uplink}), Gate(), at_uav=False)
    medium.reset(1, 1000)
    medium.gate.permit(new_grants(np.arange(2), ticket=[1, 2], values=4, inverse_variance=10), ["own"] * 2)
    with np.errstate(all="ignore"):
        assert not any(medium.admit("other", frame) for frame in frames)
        received = [arrival() for arrival in filter(None, (medium.admit("own", frame) for frame in frames))]
    sent = {(upload.ticket, upload.device) for frame in frames for upload in frame.frame.uploads}
    let_in = [pair for each in received for pair in each.grants[["ticket", "device"]].tolist()]
    assert sorted(let_in) == sorted(sent & {(1, 0), (2, 1)})
    for each in received:
        assert not any(each.payloads[row] for row in np.flatnonzero(each.reports["malformed"]))
