"""Airloom on Ray, then a Flower simulation, in one process. Run this only in a network with no route out."""

from flwr.app import Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.simulation import run_simulation

import airloom

server, client, answers = ServerApp(), ClientApp(), []


@client.query()
def double(message, context):
    return Message(RecordDict({"m": MetricRecord({"x": 2 * message.content["m"]["x"]})}), reply_to=message)


@server.main()
def ask(grid, context):
    while not (nodes := list(grid.get_node_ids())):
        pass
    question = Message(RecordDict({"m": MetricRecord({"x": 21})}), nodes[0], "query")
    answers.extend(reply.content["m"]["x"] for reply in grid.send_and_receive([question]))


local, on_ray = (airloom.run("demo", runtime=name, hosts=1, report=False) for name in ("local", "ray"))
assert local.model_sha256 == on_ray.model_sha256
ray = {"address": "local", "include_dashboard": False, "num_cpus": 1}
run_simulation(server, client, 1, backend_config={"client_resources": {"num_cpus": 1}, "init_args": ray})
assert answers == [42]
