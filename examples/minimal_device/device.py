"""A device written from proto/airloom.proto alone. It trains logistic regression by FedAvg on its own data.

    python -m grpc_tools.protoc -I ../../proto --python_out=. --grpc_python_out=. airloom.proto
    airloom node ap scenario.toml --out run &
    airloom node device &
    python device.py 127.0.0.1:7070 airloom-credentials mine.npz

mine.npz holds `x`, rows of 64 pixels from 0 to 1, and `y`, their digits. To stay short, this device takes all
its samples in every step, and does without the relay, compression, chunks and joining again.
"""

import json
import queue
import secrets
import sys
from pathlib import Path

import airloom_pb2 as pb
import airloom_pb2_grpc
import grpc
import numpy as np


def train(weights, x, y, steps, rate):
    """The change of the weights, which are a features × classes matrix and then the biases."""
    x = np.column_stack([x, np.ones(len(x))])
    matrix = weights.reshape(x.shape[1], -1).astype(float)
    for _ in range(steps):
        scores = x @ matrix
        slope = np.exp(scores - scores.max(axis=1, keepdims=True))
        slope /= slope.sum(axis=1, keepdims=True)
        slope[np.arange(len(y)), y] -= 1
        matrix -= rate * x.T @ slope / len(y)
    return matrix.ravel() - weights


def answer(grant, update, processed, analog):
    scale = float(np.sqrt(np.mean(update**2)))
    upload = pb.Upload(
        ticket=grant.ticket, device=grant.device, side=pb.Side(scale=scale, processed=processed)
    )
    if not grant.side_only:
        values = update / scale if analog and scale else update
        upload.payload.add(type=pb.Tensor.FLOAT32, shape=values.shape, data=values.astype("<f4").tobytes())
    return upload


def main(address, credentials, x, y):
    tls = grpc.ssl_channel_credentials((credentials / "certificate.pem").read_bytes())
    channel = grpc.secure_channel(address, tls, [("grpc.ssl_target_name_override", "airloom")])
    ap = airloom_pb2_grpc.ReceiverStub(channel)
    token = (credentials / "token").read_text().strip()
    metadata = [("authorization", f"Bearer {token}"), ("airloom-session", secrets.token_hex(16))]

    request = pb.DescribeRequest(protocol=pb.PROTOCOL_VERSION)
    scenario = json.loads(ap.Describe(request, 120, metadata, wait_for_ready=True).scenario_json)
    analog = scenario["channel"]["uplink"] in ("analog", "aircomp")
    me = pb.External(device=scenario["devices"]["count"] - 1, samples=len(y))

    outbox = queue.SimpleQueue()
    outbox.put(pb.Uplink(hello=pb.Hello(protocol=pb.PROTOCOL_VERSION, name="minimal device", external=me)))
    for message in ap.Session(iter(outbox.get, None), metadata=metadata):
        match message.WhichOneof("body"):
            case "reset":
                epoch = message.epoch
            case "orders":
                if message.orders.HasField("task"):
                    task = message.orders.task
                    weights = np.frombuffer(task.weights.data, "<f4")
                    update = train(weights, x, y, task.steps, scenario["training"]["learning_rate"])
                for grant in message.orders.grants:
                    upload = answer(grant, update, task.steps * len(y), analog)
                    outbox.put(pb.Uplink(epoch=epoch, frame=pb.Frame(uploads=[upload])))
            case "save_states":
                outbox.put(pb.Uplink(epoch=epoch, states=pb.States(last=True)))
            case "finish":
                outbox.put(None)


if __name__ == "__main__":
    address, credentials, samples = sys.argv[1:]
    with np.load(samples) as data:
        main(address, Path(credentials), data["x"], data["y"])
