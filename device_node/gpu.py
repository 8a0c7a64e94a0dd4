"""Which GPU a host trains on. This imports PyTorch."""

import torch

from airloom_core.errors import BadInput


def gpu_of(host: str) -> torch.device:
    """Hosts take the machine's GPUs in turn, by the number at the end of their name."""
    if not torch.cuda.is_available():
        raise BadInput(
            f'training.device: PyTorch {torch.__version__} finds no GPU on this machine; set it to "cpu", or '
            "install a CUDA build of PyTorch and its driver"
        )
    number = host.rpartition("-")[2]
    return torch.device("cuda", int(number) % torch.cuda.device_count() if number.isdecimal() else 0)
