"""Flower clients whose results have a closed form."""

import os

import numpy as np
from flwr.client import NumPyClient
from flwr.common import ConfigRecord

assert os.environ["FLWR_TELEMETRY_ENABLED"] == "0"


def first():
    return [np.zeros((2, 50), np.float32), np.array(0)]


class Counting(NumPyClient):
    """In its nth turn, client k adds (k + 1)·step·n to each value, from (k + 1)² + n examples."""

    def __init__(self, context):
        self.number, self.state = context.node_config["partition-id"] + 1, context.state
        self.step = context.run_config["step"]

    def fit(self, parameters, config):
        values, count = parameters
        assert count.dtype == np.int64 and values.shape == (2, 50)
        turn = self.state["turns"]["n"] + 1 if "turns" in self.state else 1
        self.state["turns"] = ConfigRecord({"n": turn})
        return [values + self.number * self.step * turn, count + 1], self.number**2 + turn, {}

    def evaluate(self, parameters, config):
        figures = {"accuracy": 1 / self.number, "round": config["server_round"], "word": "text"}
        return float(parameters[0].mean()), self.number, figures | {"draw": np.random.random()}  # noqa: NPY002


def counting(context):
    return Counting(context).to_client()


class Plain(NumPyClient):
    def get_parameters(self, config):
        return [np.zeros(3)]

    def fit(self, parameters, config):
        return [parameters[0] + 1], 1, {}


def by_cid(cid):
    assert cid.isdecimal()
    return Plain()
