"""What devices remember, to and from `States` messages."""

from collections.abc import Iterator, Mapping

from airloom_core.arrays import Array
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.chunks import FRAME_BYTES
from airloom_core.wire.tensors import read_arrays, write_arrays

DeviceStates = dict[int, dict[str, Array]]


def write_states(states: Mapping[int, Mapping[str, Array]]) -> Iterator[pb.States]:
    message = pb.States()
    size = 0
    for device, arrays in states.items():
        if arrays:
            write_arrays(message.devices.add(device=device).arrays, arrays)
            size += sum(array.nbytes for array in arrays.values())
        if size >= FRAME_BYTES:
            yield message
            message = pb.States()
            size = 0
    message.last = True
    yield message


def read_states(message: pb.States) -> DeviceStates:
    return {state.device: read_arrays(state.arrays) for state in message.devices}
