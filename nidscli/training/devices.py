"""Where torch runs, and in what precision."""

from functools import cache

import torch

from nidscli.scoring.runtime import CudaError, Device


def torch_device(device: Device) -> torch.device:
    if device != "cpu":
        try:
            return _working_gpu()
        except CudaError:
            if device == "cuda":
                raise
    return torch.device("cpu")


def mixed_precision(device: torch.device, wanted: bool = True) -> torch.autocast:
    """bfloat16 has float32's range, so the loss needs no scaling. Where hardware lacks it, it would be slower."""
    return torch.autocast(device.type, torch.bfloat16, enabled=wanted and _has_bfloat16(device.type))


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
