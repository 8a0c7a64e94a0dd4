import subprocess
import sys
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays

from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.chunks import CHUNK_BYTES, Outbox, read_messages
from airloom_core.wire.tensors import read_tensor, write_tensor
from tests.needs import ROOT

DTYPES = (
    arrays.boolean_dtypes() | arrays.integer_dtypes(endianness="<") | arrays.floating_dtypes(endianness="<")
)


def test_the_generated_stubs_are_those_of_the_proto_file(tmp_path):
    command = ["-Iproto", f"--python_out={tmp_path}", f"--pyi_out={tmp_path}", "proto/airloom.proto"]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *command], cwd=ROOT, check=True)
    for name in ("airloom_pb2.py", "airloom_pb2.pyi"):
        assert (ROOT / "airloom_core/wire" / name).read_text() == (tmp_path / name).read_text(), (
            "run make generate"
        )


@given(arrays.arrays(DTYPES, arrays.array_shapes(min_dims=0, min_side=0)))
def test_a_tensor_comes_back_with_its_type_shape_and_bits(array):
    tensor = pb.Tensor()
    write_tensor(tensor, array.T)
    back = read_tensor(pb.Tensor.FromString(tensor.SerializeToString()))
    assert (back.dtype, back.shape, back.tobytes()) == (array.dtype, array.T.shape, array.T.tobytes())


@pytest.mark.parametrize("size", [0, CHUNK_BYTES - 20, CHUNK_BYTES, 5 * CHUNK_BYTES // 2])
def test_a_message_of_any_size_goes_in_parts_under_grpcs_limit(size):
    message = pb.Uplink(epoch=3)
    write_tensor(
        message.frame.uploads.add().payload.add(),
        np.random.default_rng(0).integers(256, size=size, dtype=np.uint8),
    )
    outbox = Outbox(pb.Uplink)
    outbox.send(message)
    outbox.close()
    parts = list(islice(outbox, 10))
    assert max(map(len, parts)) < 4 << 20
    assert list(read_messages(parts, pb.Uplink)) == [message]
