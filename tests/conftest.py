import os
import signal

import pytest
from hypothesis import settings

from airloom.runtimes import fork_server, processes

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

# A shell makes its background jobs ignore Ctrl-C. The commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="module", autouse=True)
def light_fork_server(request):
    """Start a new fork server where the last holds a large library that this file does not mention.

    PyTorch and the privacy accountant make every fork slower, so that a short run takes half as long again.
    """
    source = request.path.read_text("utf-8")
    words = {fork_server.LOAD_PYTORCH: "torch", fork_server.LOAD_ACCOUNTANT: "privacy"}
    unwanted = {library for library, word in words.items() if word not in source}
    if (server := processes._server) and unwanted & server.loaded:
        server.end()
    processes.warm_up(numba=True)
