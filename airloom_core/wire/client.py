"""The dialling end of a link: a host to the AP or the relay, or the relay to the AP."""

import json
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import grpc

from airloom_core.errors import BadInput, RunFailed
from airloom_core.scenario.files import with_changes
from airloom_core.scenario.schema import Scenario
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.chunks import Outbox, read_messages
from airloom_core.wire.credentials import TLS_NAME, Credentials
from airloom_core.wire.tensors import Malformed
from airloom_core.wire.transport import OPTIONS, SERVICE, SESSION_KEY

_OPTIONS: list[tuple[str, Any]] = [
    *OPTIONS,
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.service_config_disable_resolution", 1),
    ("grpc.ssl_target_name_override", TLS_NAME),
]
_REFUSALS = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.FAILED_PRECONDITION)
_RETRY_S = 0.1
_DESCRIBE_S = 10.0


@dataclass(frozen=True)
class Caller:
    """The node that opens a connection."""

    name: str
    credentials: Credentials
    paths: Mapping[str, str] = field(default_factory=dict)
    """Where this machine keeps the scenario's files, by dotted key, if not where the AP does."""
    session: str = field(default_factory=lambda: secrets.token_hex(16), repr=False)


def open_channel(address: str, credentials: Credentials) -> grpc.Channel:
    credentials.check_reach(address)
    if not credentials.certificate:
        return grpc.insecure_channel(address, _OPTIONS)
    return grpc.secure_channel(
        address, grpc.ssl_channel_credentials(credentials.certificate.encode()), _OPTIONS
    )


class Connection:
    """One channel to a receiver, with at most one session on it."""

    def __init__(self, address: str, caller: Caller) -> None:
        self.caller = caller
        self.epoch = 0
        self.welcomed = False
        self._channel = open_channel(address, caller.credentials)
        self._metadata = (
            ("authorization", f"Bearer {caller.credentials.token}"),
            (SESSION_KEY, caller.session),
        )
        self._outbox = Outbox(pb.Uplink)

    def describe(self) -> Scenario:
        call: Any = self._channel.unary_unary(f"/{SERVICE}/Describe")
        request = pb.DescribeRequest(protocol=pb.PROTOCOL_VERSION).SerializeToString()
        answer = pb.Description.FromString(call(request, metadata=self._metadata, timeout=_DESCRIBE_S))
        try:
            return Scenario.model_validate(with_changes(json.loads(answer.scenario_json), self.caller.paths))
        except ValueError as error:
            raise BadInput(
                f"the AP runs another version of Airloom; install the same here\n{error}"
            ) from None

    def open(self) -> Any:
        """Start the session, and return gRPC's call."""
        call: Any = self._channel.stream_stream(f"/{SERVICE}/Session")
        return call(iter(self._outbox), metadata=self._metadata)

    def join(self, hello: pb.Hello) -> Iterator[pb.Downlink]:
        """Say hello to the AP, and give its messages until it finishes the run."""
        hello.protocol = pb.PROTOCOL_VERSION
        hello.name = self.caller.name
        self.send(pb.Uplink(hello=hello))
        for message in read_messages(self.open(), pb.Downlink):
            if message.HasField("finish"):
                return
            self.welcomed = True
            self.epoch = message.epoch
            yield message
            del message  # it would stay while the next is joined
        raise ConnectionError("the AP ended the session")

    def send(self, message: pb.Uplink) -> None:
        message.epoch = message.epoch or self.epoch
        self._outbox.send(message)

    def close(self) -> None:
        self._outbox.close()
        self._channel.close()


def stay_joined(
    address: str,
    caller: Caller,
    wait_s: float,
    stop: threading.Event,
    serve: Callable[[Connection], None],
) -> None:
    """Call `serve` on a connection to the AP until it returns, dialling again whenever the link breaks."""
    current: list[Connection] = []

    def hang_up() -> None:
        stop.wait()
        for connection in current:
            connection.close()

    threading.Thread(target=hang_up, daemon=True).start()
    give_up = time.monotonic() + wait_s
    while not stop.is_set():
        with closing(Connection(address, caller)) as connection:
            current[:] = [connection]
            try:
                return serve(connection)
            except grpc.RpcError as error:
                if error.code() in _REFUSALS:
                    raise BadInput(f"the AP at {address} refused {caller.name}: {error.details()}") from None
                cause = error.details() or error.code().name
                if "CERTIFICATE_VERIFY_FAILED" in cause:
                    raise BadInput(
                        f"the AP at {address} has another certificate; give {caller.name} the AP's credentials"
                    ) from None
            except (ConnectionError, Malformed) as error:
                cause = str(error)
            except ValueError:
                if not stop.is_set():  # else gRPC only objects to the channel that `hang_up` closed
                    raise
                break
        if connection.welcomed:
            give_up = time.monotonic() + wait_s
        if time.monotonic() > give_up and not stop.is_set():
            raise RunFailed(f"{caller.name} could not join the AP at {address} in {wait_s:g} s: {cause}")
        stop.wait(_RETRY_S)
    return None
