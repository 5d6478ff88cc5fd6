"""Where torch runs, and in what precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from nidscli.networks.base import Network
from nidscli.scoring.runtime import CudaError, Device


def torch_device(device: Device) -> torch.device:
    if device != "cpu":
        try:
            return _working_gpu()
        except CudaError:
            if device == "cuda":
                raise
    return torch.device("cpu")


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
    kind = network.encoder.mean.device.type
    is_faster = _has_bfloat16(kind) and (kind == "cuda" or network.has_few_shapes)
    return torch.autocast(kind, torch.bfloat16, enabled=wanted and is_faster)


@cache
def _has_bfloat16(kind: str) -> bool:
    if kind == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def _working_gpu() -> torch.device:
    if not torch.cuda.is_available():
        raise CudaError("torch finds no GPU" if torch.version.cuda else "this build of torch is for the CPU only")
    try:
        ones = torch.ones(2, 2, device="cuda")
        (ones @ ones).sum().item()
    except RuntimeError as error:  # such as a card too old for this build, or one whose memory is taken
        raise CudaError(str(error).splitlines()[0]) from error
    return ones.device
