"""ONNX Runtime sessions, on the CPU or on a GPU that really works."""

import ctypes
import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any, Literal

import numpy as np
import onnxruntime

from nidscli.errors import NidsError
from nidscli.graphs.arrays import Arrays
from nidscli.scoring.scores import OUTPUTS

Device = Literal["auto", "cpu", "cuda"]
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_FATAL = 4  # the runtime's log level; whatever matters also arrives as an exception


class CudaError(NidsError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"CUDA cannot be used: {cause}. Leave out --device cuda to run on the CPU")


class Session:
    """Several threads may call `run` at once. Each run stays on its thread, so its sums keep one order."""

    def __init__(self, network: bytes, provider: str = CPU, **provider_options: Any) -> None:
        onnxruntime.set_default_logger_severity(_FATAL)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, _FATAL
        options.enable_mem_pattern = False  # it keeps a plan for every shape, and no two windows have the same
        self._session = onnxruntime.InferenceSession(
            network, options, providers=[(provider, provider_options)], enable_fallback=False
        )
        self.provider: str = self._session.get_providers()[0]
        self._inputs = [entry.name for entry in self._session.get_inputs()]

    def run(self, arrays: Arrays, outputs: Sequence[str] = OUTPUTS) -> dict[str, np.ndarray]:
        results = self._session.run(list(outputs), {name: arrays[name] for name in self._inputs})
        return dict(zip(outputs, results, strict=True))


def open_session(network: bytes, device: Device, trial: Arrays) -> Session:
    """A GPU counts as working once it has run the window `trial`."""
    if device != "cpu":
        try:
            return _cuda_session(network, trial)
        except CudaError:
            if device == "cuda":
                raise
    return Session(network)


def _cuda_session(network: bytes, trial: Arrays) -> Session:
    # The GPU build lists CUDA on any machine, so the driver is asked too.
    if CUDA not in onnxruntime.get_available_providers():
        raise CudaError("this build of ONNX Runtime lacks it (onnxruntime-gpu has it)")
    if not _driver_sees_gpu():
        raise CudaError("no NVIDIA driver with a GPU was found")
    try:
        with redirect_stdout(io.StringIO()):  # it prints what it could not load
            onnxruntime.preload_dlls()
        session = Session(network, CUDA, use_tf32=0)  # TF32 would move scores by more than the parity check allows
        session.run(trial)
    except Exception as error:  # the runtime's errors have no narrower base
        raise CudaError(str(error).strip()) from error
    if session.provider != CUDA:
        raise CudaError("ONNX Runtime could not load the CUDA and cuDNN libraries")
    return session


def _driver_sees_gpu() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0
