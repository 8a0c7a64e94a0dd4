"""The job in pfl-research, with a worker per core. This runs in pfl's environment, and in a network of its own."""

import itertools
import os
import sys
from typing import Any

import numpy as np
import torch

from benchmarks.versus_flower.networks.job import BATCH, LEARNING_RATE, STEPS, TEST_BATCH, NetworkJob


def _start_workers(count: int) -> int:
    """Do what `torchrun` does, on loopback, and give this worker's rank."""
    rank = next((rank for rank in range(1, count) if os.fork() == 0), 0)
    os.environ.update(
        RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(count), LOCAL_WORLD_SIZE=str(count)
    )
    os.environ.update(
        TORCHELASTIC_RUN_ID="0", MASTER_ADDR="127.0.0.1", MASTER_PORT="8080", GLOO_SOCKET_IFNAME="lo"
    )
    return rank


def main(job: NetworkJob) -> None:
    rank = _start_workers(job.threads)

    from pfl.aggregate.simulate import SimulatedBackend
    from pfl.algorithm.base import NNAlgorithmParams
    from pfl.algorithm.federated_averaging import FederatedAveraging
    from pfl.callback.central_evaluation import CentralEvaluationCallback
    from pfl.data.dataset import Dataset
    from pfl.data.federated_dataset import FederatedDataset
    from pfl.data.sampling import get_user_sampler
    from pfl.hyperparam.base import NNEvalHyperParams, NNTrainHyperParams
    from pfl.metrics import Metrics, Weighted
    from pfl.model.pytorch import PyTorchModel

    np.random.seed(0)  # noqa: NPY002 (pfl samples with it, and all workers must agree)
    module, turns, cross_entropy = job.module, itertools.count(), torch.nn.functional.cross_entropy

    @torch.no_grad()
    def metrics(x: Any, y: Any) -> dict[str, Any]:
        scores = module.eval()(x)
        loss, right = cross_entropy(scores, y, reduction="sum"), (scores.argmax(dim=1) == y).sum()
        return {"loss": Weighted(loss.item(), len(y)), "accuracy": Weighted(right.item(), len(y))}

    module.loss = lambda x, y: cross_entropy((module if module.training else module.train())(x), y)
    module.metrics = metrics

    def user(device: int) -> Any:
        images, labels, steps = job.batches(device, next(turns))
        return Dataset([images[steps.ravel()], labels[steps.ravel()]], user_id=str(device))

    class Recorded(CentralEvaluationCallback):
        def after_central_iteration(self, *args: Any, central_iteration: int) -> Any:
            # Counted from 1, as pfl would leave out the evaluation after its iteration 0.
            stop, scores = super().after_central_iteration(*args, central_iteration=central_iteration + 1)
            if rank == 0:
                (accuracy,) = (value for name, value in scores if "accuracy" in str(name).lower())
                job.note(central_iteration + 1, accuracy.overall_value)
            return stop, Metrics()

    users = FederatedDataset(user, get_user_sampler("random", list(range(job.devices))))
    in_batches = NNEvalHyperParams(local_batch_size=TEST_BATCH)
    FederatedAveraging().run(
        NNAlgorithmParams(
            central_num_iterations=job.rounds,
            evaluation_frequency=job.rounds,  # on the users' own rows, which no other contender does
            train_cohort_size=job.per_round,
            val_cohort_size=None,
        ),
        SimulatedBackend(users, None),
        PyTorchModel(module, torch.optim.SGD, torch.optim.SGD(module.parameters(), 1.0)),
        NNTrainHyperParams(
            local_num_epochs=None,
            local_learning_rate=LEARNING_RATE,
            local_batch_size=BATCH,
            local_num_steps=STEPS,
        ),
        in_batches,
        callbacks=[Recorded(Dataset(list(job.test_set())), in_batches)],
        send_metrics_to_platform=False,
    )


if __name__ == "__main__":
    main(NetworkJob.from_json(sys.argv[1]))
