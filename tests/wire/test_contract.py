import re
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
from tests import needs
from tests.needs import ROOT

DTYPES = (
    arrays.boolean_dtypes() | arrays.integer_dtypes(endianness="<") | arrays.floating_dtypes(endianness="<")
)


def test_the_generated_stubs_are_those_of_the_proto_file(tmp_path):
    needs.module("grpc_tools")
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-Iproto", f"--python_out={tmp_path}"]
    subprocess.run([*protoc, "proto/airloom.proto"], cwd=ROOT, check=True)
    show = "import sys, airloom_pb2; sys.stdout.buffer.write(airloom_pb2.DESCRIPTOR.serialized_pb)"
    fresh = subprocess.check_output([sys.executable, "-c", show], cwd=tmp_path)
    assert fresh == pb.DESCRIPTOR.serialized_pb, "run make generate"


def test_the_stubs_are_generated_for_the_oldest_protobuf_that_is_allowed():
    [floor] = re.findall(r'"protobuf>=([\d.]+)"', (ROOT / "pyproject.toml").read_text())
    stubs = (ROOT / "airloom_core/wire/airloom_pb2.py").read_text()
    assert f"# Protobuf Python Version: {floor}\n" in stubs, "run make generate"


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
