"""A client of the test's own breaks the wire contract, and the run ends as if it had not."""

from contextlib import contextmanager
from queue import SimpleQueue

import grpc
import numpy as np
import pytest

from airloom_core.wire import airloom_pb2 as pb
from benchmarks.kills import differences, rounds_played
from tests.faults.helpers import Site
from tests.running import rows

CHANGES = {"devices.count": 4, "devices.external": 1, "training.rounds": 4, "relay.devices": [0]}
Code = grpc.StatusCode


def hello(protocol=pb.PROTOCOL_VERSION, device=3):
    return pb.Uplink(hello=pb.Hello(protocol=protocol, external=pb.External(device=device, samples=400)))


def frame(epoch, ticket, device, value):
    tensor = pb.Tensor(type=pb.Tensor.FLOAT32, shape=[650], data=np.full(650, value, "<f4").tobytes())
    upload = pb.Upload(ticket=ticket, device=device, payload=[tensor], side=pb.Side(processed=10))
    return pb.Uplink(epoch=epoch, frame=pb.Frame(uploads=[upload]))


@contextmanager
def session(address, token, secret):
    """Gives a function that sends, and the stream of answers."""
    outbox = SimpleQueue()
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        call = channel.stream_stream("/airloom.v1.Receiver/Session", None, pb.Downlink.FromString)
        metadata = [("airloom-session", secret), *([("authorization", f"Bearer {token}")] if token else [])]
        try:
            yield (
                lambda item: outbox.put(item.SerializeToString() if isinstance(item, pb.Uplink) else item),
                call(iter(outbox.get, None), metadata=metadata, timeout=90),
            )
        finally:
            outbox.put(None)


def refusal(address, token, *messages, secret="a stranger's secret"):
    with session(address, token, secret) as (send, answers):
        for message in (*messages, None):
            send(message)
        try:
            return list(answers)
        except grpc.RpcError as error:
            return error.code(), error.details()


def play_device(folder, misbehave=lambda *_: None):
    """Be device 3. `misbehave` is called before each honest upload; gives why streams were ended."""
    endings = []
    with Site(folder, CHANGES) as site:
        site.start("device", "host")
        site.start("relay", "relay")
        site.relay = site.event("relay", "listening")["address"]
        while len(endings) < 5:
            with session(site.address, site.credentials.token, "the device's own secret") as (send, answers):
                send(hello())
                try:
                    for message in answers:
                        if message.HasField("save_states"):
                            send(pb.Uplink(epoch=message.epoch, states=pb.States(last=True)))
                        for grant in message.orders.grants:
                            misbehave(site, send, message.epoch, grant)
                            send(frame(message.epoch, grant.ticket, 3, 0.01))
                    break
                except grpc.RpcError as error:
                    endings.append(error.code())
        assert site.event("ap", "exit")["status"] == 0
    return endings


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("honest")
    assert play_device(folder) == []
    assert [row["status"] for row in rows(folder, "transmissions") if row["device"] == "3"] == [
        "delivered"
    ] * 4
    return folder


def test_strangers_are_refused_with_the_reason(tmp_path, honest):
    def intrude(site, _, epoch, grant):
        if grant.round != 2:
            return
        token, stolen = site.credentials.token, frame(epoch, grant.ticket, 3, 99)
        vast = pb.Uplink(chunk=pb.Chunk(total_bytes=2**40, data=b"x"))
        for address in (site.address, site.relay):
            for wrong in (None, "guess", token[:-1], token + "x"):
                assert refusal(address, wrong, hello(), stolen)[0] == Code.UNAUTHENTICATED
            assert refusal(address, token, b"\xff" * 9)[0] == Code.INVALID_ARGUMENT
            assert "over this run's limit" in refusal(address, token, vast)[1]
            assert refusal(address, token, bytes(5 << 20))[0] == Code.RESOURCE_EXHAUSTED
        assert refusal(site.relay, token, frame(epoch, grant.ticket - 3, 0, 99)) == []
        assert "starts with Hello" in refusal(site.address, token, stolen)[1]
        assert "version 99, and the AP speaks 1" in refusal(site.address, token, hello(protocol=99))[1]
        assert "device 0 is not one of" in refusal(site.address, token, hello(device=0))[1]
        assert "has all the nodes" in refusal(site.address, token, hello(), stolen)[1]
        assert "16 to 64" in refusal(site.address, token, hello(), secret="short")[1]
        assert rounds_played(site.folder) == 1

    assert play_device(tmp_path, intrude) == []
    assert differences(tmp_path, honest) == []


def test_replayed_late_and_misnamed_uploads_of_a_seated_device_are_dropped(tmp_path, honest):
    def cheat(_, send, epoch, grant):
        for ticket in range(grant.ticket):  # its own used tickets, and all of the others'
            for device in range(4):
                send(frame(epoch, ticket, device, 99))
        send(frame(epoch, grant.ticket, 0, 99))
        send(frame(epoch - 1, grant.ticket, 3, 99))
        send(frame(epoch, grant.ticket + 1000, 3, 99))
        send(frame(epoch, grant.ticket, 3, 0.01))  # so the honest one is a replay

    assert play_device(tmp_path, cheat) == []
    assert differences(tmp_path, honest) == []


def test_a_seated_device_that_sends_nonsense_is_cut_off_and_may_join_again(tmp_path, honest):
    nonsense = [b"\xff" * 9, pb.Uplink(chunk=pb.Chunk(total_bytes=2**30)), bytes(5 << 20)]
    epochs = set()

    def babble(_, send, epoch, grant):
        if nonsense and grant.round == 3 and epoch not in epochs:
            epochs.add(epoch)
            send(nonsense.pop(0))

    assert play_device(tmp_path, babble) == [Code.INVALID_ARGUMENT] * 2 + [Code.RESOURCE_EXHAUSTED]
    assert differences(tmp_path, honest) == []
