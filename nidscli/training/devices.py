"""Where torch runs, in what precision, and from what seed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import numpy as np
import torch
from torch.nn import functional

from nidscli.networks.base import Network
from nidscli.scoring.runtime import CudaError, Device

CPU = torch.device("cpu")
Result = TypeVar("Result")
_GPU_FAILURES = ("CUDA", "cuDNN", "CUBLAS")  # torch raises most of them as a plain RuntimeError


def on_device(device: Device, work: Callable[[torch.device], Result], warn: Callable[[str], None]) -> Result:
    """Do `work` on the GPU if one is wanted and works. Under `auto`, if the GPU fails, do it again on the CPU."""
    if device == "cpu" or (device == "auto" and not torch.cuda.is_available()):
        return work(CPU)
    try:
        return work(_checked_gpu())
    except RuntimeError as error:
        if not any(word.lower() in str(error).lower() for word in _GPU_FAILURES):
            raise
        cause = str(error).splitlines()[0]
    if device == "cuda":
        raise CudaError(cause)
    warn(f"The GPU failed ({cause}), so this runs on the CPU.")
    return work(CPU)


def _checked_gpu() -> torch.device:
    if not torch.cuda.is_available():
        raise CudaError("torch finds no GPU" if torch.version.cuda else "this build of torch is for the CPU only")
    # By default cuDNN's convolutions and LSTMs keep 10 bits of a float32, and would not score as a scan does.
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    gpu = torch.device("cuda")
    if not torch.allclose(_trial(gpu), _trial(CPU), rtol=1e-4, atol=1e-4):
        raise RuntimeError("CUDA's results differ from the CPU's")
    return gpu


def _trial(device: torch.device) -> torch.Tensor:
    """A product, a convolution and a sum by node, which the networks are made of."""
    x = torch.randn(64, 64, generator=torch.Generator().manual_seed(0)).to(device)
    convolved = functional.conv2d((x @ x / 8).view(1, 16, 16, 16), x[:36].view(16, 16, 3, 3) / 12, padding=1)
    return x.index_add(0, torch.arange(64, device=device) % 5, convolved.view(64, 64)).cpu()


def seed_torch(*numbers: int) -> None:
    """From all of the numbers. They are hashed, since torch's CPU generator keeps only 32 bits of a seed."""
    torch.manual_seed(int(np.random.SeedSequence(numbers).generate_state(1)[0]))


@contextmanager
def cpu_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def mixed_precision(network: Network, wanted: bool) -> torch.autocast:
    """bfloat16, where it is the faster. It has float32's range, so the loss needs no scaling."""
    kind = network.device.type
    is_faster = _has_bfloat16(kind) and (kind == "cuda" or network.has_few_shapes)
    return torch.autocast(kind, torch.bfloat16, enabled=wanted and is_faster)


@cache
def _has_bfloat16(kind: str) -> bool:
    if kind == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
