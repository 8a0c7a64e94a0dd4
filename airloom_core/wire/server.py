"""The listening end of a link: the AP or the relay, behind the token and the radio."""

import hmac
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import grpc
from grpc_health.v1 import health, health_pb2_grpc

from airloom_core.errors import BadInput
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.chunks import Outbox, read_messages
from airloom_core.wire.credentials import Credentials, split_address
from airloom_core.wire.medium import Arrival, Medium
from airloom_core.wire.tensors import Malformed
from airloom_core.wire.transport import MAX_HOSTS, OPTIONS, SERVICE, SESSION_KEY

_MAX_CALLS = 2 * MAX_HOSTS + 16  # a host's dead stream may linger beside its new one

Incoming = pb.Uplink | Arrival
"""What the code behind the radio gets: a control message, or a frame as it was received."""


class Refusal(Exception):
    """Ends a peer's stream with a status and the reason."""

    def __init__(self, code: grpc.StatusCode, reason: str) -> None:
        super().__init__(reason)
        self.code = code


class Peer:
    """The far end of one stream."""

    def __init__(self, session: str) -> None:
        self.session = session
        self.outbox = Outbox(pb.Downlink)
        self.gone = threading.Event()
        self.refusal: Refusal | None = None


class Endpoint(Protocol):
    """The code behind a server."""

    def describe(self, request: pb.DescribeRequest) -> pb.Description: ...

    def listen(self, peer: Peer, incoming: Iterator[Incoming]) -> None:
        """Read one stream to its end, on a thread of its own."""


def _session(context: grpc.ServicerContext) -> str:
    return str(dict(context.invocation_metadata()).get(SESSION_KEY, ""))


class TokenInterceptor(grpc.ServerInterceptor):
    """Refuses every call without the run's token, health checks aside."""

    def __init__(self, token: str) -> None:
        self._expected = f"Bearer {token}".encode()

    def intercept_service(self, continuation: Callable[..., Any], handler_call_details: Any) -> Any:
        given = str(dict(handler_call_details.invocation_metadata).get("authorization", "")).encode()
        is_health_check = handler_call_details.method == "/grpc.health.v1.Health/Check"
        if is_health_check or hmac.compare_digest(given, self._expected):
            return continuation(handler_call_details)
        return grpc.stream_stream_rpc_method_handler(
            lambda _, context: context.abort(grpc.StatusCode.UNAUTHENTICATED, "the token is not this run's")
        )


class RadioInterceptor(grpc.ServerInterceptor):
    """Passes every frame through the medium, so that nothing behind it sees a clean payload."""

    def __init__(self, medium: Medium) -> None:
        self._medium = medium

    def intercept_service(self, continuation: Callable[..., Any], handler_call_details: Any) -> Any:
        handler = continuation(handler_call_details)
        if handler_call_details.method != f"/{SERVICE}/Session":
            return handler
        return grpc.stream_stream_rpc_method_handler(
            lambda stream, context: handler.stream_stream(self._receive(stream, _session(context)), context)
        )

    def _receive(self, stream: Iterator[bytes], session: str) -> Iterator[Incoming]:
        def receive(message: pb.Uplink) -> Incoming | None:
            return self._medium.admit(session, message) if message.HasField("frame") else message

        return filter(
            None, map(receive, read_messages(stream, pb.Uplink, lambda: self._medium.max_message_bytes))
        )


def _one_address(bind: str) -> str:
    """gRPC takes whichever of a name's addresses are free, and would share the port with a taken one."""
    host, port = split_address(bind)
    try:
        family, *_, address = min(socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM))
    except (OSError, UnicodeError):
        raise BadInput(f"cannot listen on {bind}: this machine knows no such host") from None
    return f"[{address[0]}]:{port}" if family == socket.AF_INET6 else f"{address[0]}:{port}"


class Server:
    """A gRPC server for an endpoint. `address` is where it listens, with the port it really got."""

    def __init__(self, bind: str, credentials: Credentials, medium: Medium, endpoint: Endpoint) -> None:
        credentials.check_reach(bind)
        self._endpoint = endpoint
        socket_address = _one_address(bind)
        self._server = grpc.server(
            ThreadPoolExecutor(_MAX_CALLS),
            interceptors=[TokenInterceptor(credentials.token), RadioInterceptor(medium)],
            options=[*OPTIONS, ("grpc.so_reuseport", 0)],
            maximum_concurrent_rpcs=_MAX_CALLS,
        )
        methods: dict[str, Any] = {
            "Describe": grpc.unary_unary_rpc_method_handler(
                self._describe, pb.DescribeRequest.FromString, pb.Description.SerializeToString
            ),
            "Session": grpc.stream_stream_rpc_method_handler(self._serve_session),
        }
        self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, methods)])
        health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), self._server)
        try:
            if credentials.certificate:
                pair = (credentials.key.encode(), credentials.certificate.encode())
                self.port = self._server.add_secure_port(socket_address, grpc.ssl_server_credentials([pair]))
            else:
                self.port = self._server.add_insecure_port(socket_address)
        except RuntimeError:
            raise BadInput(
                f"cannot listen on {bind}: the port is taken, or the address is not this machine's"
            ) from None
        self.address = f"{split_address(bind)[0]}:{self.port}"
        self._server.start()

    def advertised(self, name: str | None) -> str:
        """The address for others to dial: `name` as HOST or HOST:PORT, or else where this listens."""
        if name is None:
            host = split_address(self.address)[0]
            name = socket.gethostname() if host in ("0.0.0.0", "[::]") else host
        return name if name.rpartition(":")[2].isdecimal() and ":" in name else f"{name}:{self.port}"

    def stop(self, grace_s: float = 0) -> None:
        self._server.stop(grace_s).wait()

    def _describe(self, request: pb.DescribeRequest, context: grpc.ServicerContext) -> pb.Description:
        try:
            return self._endpoint.describe(request)
        except Refusal as refusal:
            context.abort(refusal.code, str(refusal))

    def _serve_session(self, incoming: Iterator[Incoming], context: grpc.ServicerContext) -> Iterator[bytes]:
        peer = Peer(_session(context))
        if not 16 <= len(peer.session) <= 64:
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, f"{SESSION_KEY} needs 16 to 64 characters")
        threading.Thread(target=self._read, args=(peer, incoming), daemon=True).start()
        yield from peer.outbox
        if peer.refusal:
            context.abort(peer.refusal.code, str(peer.refusal))

    def _read(self, peer: Peer, incoming: Iterator[Incoming]) -> None:
        try:
            self._endpoint.listen(peer, incoming)
        except Refusal as refusal:
            peer.refusal = refusal
        except Malformed as error:
            peer.refusal = Refusal(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        except grpc.RpcError:
            pass  # the peer hung up
        finally:
            peer.gone.set()
            peer.outbox.close()
