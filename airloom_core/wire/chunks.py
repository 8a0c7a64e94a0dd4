"""Messages of any size over a stream that limits the size of each."""

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

import numpy as np
from google.protobuf.message import DecodeError

from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.tensors import Malformed

CHUNK_BYTES = 2 << 20
FRAME_BYTES = 500_000
MAX_MESSAGE_BYTES = 2**31 - 1  # protobuf's own limit

Message = TypeVar("Message", pb.Uplink, pb.Downlink)

_MOST_QUEUED = 4
_STALLED_S = 2.0


class Throttle:
    """Holds back one producer of a long series of messages, such as devices' states, while its queue is full."""

    def __init__(self, queue: SimpleQueue[Any]) -> None:
        self._queue = queue
        self._stalled = False

    def wait(self) -> None:
        """The consumer may be gone, so after one long wait there is no other until the queue has emptied."""
        give_up = time.monotonic() + _STALLED_S
        while self._queue.qsize() >= _MOST_QUEUED:
            if self._stalled or time.monotonic() > give_up:
                self._stalled = True
                return
            time.sleep(0.0005)
        self._stalled = False


class Outbox(Generic[Message]):
    """The sending half of a stream: any thread puts messages in, and gRPC iterates over their bytes."""

    def __init__(self, kind: type[Message]) -> None:
        self._kind: type[Message] = kind
        self._queue: SimpleQueue[bytes | None] = SimpleQueue()
        self._throttle = Throttle(self._queue)

    def send(self, message: Message) -> None:
        if message.HasField("states"):
            self._throttle.wait()
        self.send_serialised(message.SerializeToString())

    def send_serialised(self, data: bytes) -> None:
        self._queue.put(data)

    def close(self) -> None:
        self._queue.put(None)

    def __iter__(self) -> Iterator[bytes]:
        while (data := self._queue.get()) is not None:
            if len(data) <= CHUNK_BYTES:
                yield data
                continue
            for start in range(0, len(data), CHUNK_BYTES):
                chunk = pb.Chunk(total_bytes=len(data), data=data[start : start + CHUNK_BYTES])
                yield self._kind(chunk=chunk).SerializeToString()
            del data  # it would stay until the next message


def read_messages(
    stream: Iterable[bytes], kind: type[Message], max_bytes: Callable[[], int] = lambda: MAX_MESSAGE_BYTES
) -> Iterator[Message]:
    """The whole messages of a stream. A large one is not held once it has been passed on."""
    parts = (_parse(kind, data) for data in stream)
    for part in parts:
        if not part.HasField("chunk"):
            yield part
        elif (total := part.chunk.total_bytes) > max_bytes():
            raise Malformed(f"a message of {total} bytes is over this run's limit of {max_bytes()}")
        else:
            yield _join(kind, total, chain([part], parts))


def _join(kind: type[Message], total: int, parts: Iterator[Message]) -> Message:
    joined = np.empty(total, np.uint8).data  # its pages take memory only once they are written
    filled = 0
    for part in parts:
        if not part.HasField("chunk"):
            raise Malformed("a message came between the chunks of another")
        data = part.chunk.data
        if part.chunk.total_bytes != total or filled + len(data) > total:
            raise Malformed("chunks disagree on the size of their message")
        joined[filled : filled + len(data)] = data
        filled += len(data)
        if filled == total:
            message = _parse(kind, joined)
            if message.HasField("chunk"):
                raise Malformed("chunks hold another chunk")
            return message
    raise Malformed("the stream ended in the middle of a message")


def _parse(kind: type[Message], data: bytes | memoryview) -> Message:
    try:
        return kind.FromString(memoryview(data))  # type: ignore[arg-type]
    except DecodeError as error:
        raise Malformed(str(error)) from None
