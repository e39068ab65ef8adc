"""`--device`: its spelling, which is checked at once, and whether it is here, which takes torch."""

import re

from cassubts.pipeline.errors import InputError


def check_device(device: str) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise InputError(f"--device {device}: give auto, cpu, cuda, or one GPU, such as cuda:1.")


def require_device(device: str) -> None:
    """Refuse a GPU that cannot be used here, whether or not the model would use it."""
    check_device(device)
    if device.startswith("cuda") and not gpu_works(device):
        raise InputError(
            f"--device {device} is not available here, or cannot run the installed torch: give auto or cpu."
        )


def gpu_works(device: str) -> bool:
    """Try one sum, as torch also lists a GPU that it was not built for."""
    import torch

    try:
        return torch.cuda.is_available() and torch.ones(1, device=device).sum().item() == 1
    except RuntimeError:
        return False
