"""ONNX Runtime sessions, on the CPU or on a GPU that gives the CPU's results."""

import ctypes
import io
import threading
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
_TOLERANCE = 1e-3  # between the two devices, which add in different orders
_GPU_BYTES_A_FLOW = 1 << 18  # ample for a flow's activations, so that other users of the card keep their room
_MOST_GPU_FLOWS = 65_536
_NO_LIBRARIES = "the CUDA and cuDNN libraries did not load (in a clone of nids, pip install '.[gpu]' brings them)"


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


class Runtime:
    """Runs on the GPU once that has given the CPU's results for the window `trial`, and for as long as it works."""

    def __init__(self, network: bytes, device: Device, trial: Arrays) -> None:
        self._cpu, self._device, self._turn = Session(network), device, threading.Lock()
        self._gpu: Session | None = None
        self.fallback: str | None = None  # why a GPU that is there is not used
        self.batch_flows = 0  # how many flows are best run at once; on a CPU, one window
        if device == "cpu":
            return
        if not (memory := _gpu_memory()):
            if device == "cuda":
                self._give_up_gpu("no NVIDIA driver with a GPU was found")
            return
        expected = self._cpu.run(trial)
        try:
            self._gpu = _checked_gpu_session(network, trial, expected)
            self.batch_flows = min(memory // _GPU_BYTES_A_FLOW, _MOST_GPU_FLOWS)
        except Exception as error:  # the runtime's errors have no narrower base
            self._give_up_gpu(str(error))

    @property
    def provider(self) -> str:
        return CUDA if self._gpu else CPU

    def run(self, arrays: Arrays, outputs: Sequence[str] = OUTPUTS) -> dict[str, np.ndarray]:
        with self._turn:  # the card has room for one batch
            try:
                if self._gpu:
                    results = self._gpu.run(arrays, outputs)
                    if all(np.isfinite(values).all() for values in results.values()):
                        return results
                    raise ValueError("it gave results that are not numbers")
            except Exception as error:
                self._give_up_gpu(str(error))
        return self._cpu.run(arrays, outputs)

    def _give_up_gpu(self, cause: str) -> None:
        cause = " ".join(cause.split()).rstrip(".")
        if self._device == "cuda":
            raise CudaError(cause)
        self._gpu, self.batch_flows = None, 0
        self.fallback = f"The model ran on the CPU, since the GPU failed: {cause}."


def _checked_gpu_session(network: bytes, trial: Arrays, expected: dict[str, np.ndarray]) -> Session:
    if CUDA not in onnxruntime.get_available_providers():
        raise ValueError("this build of ONNX Runtime lacks CUDA (onnxruntime-gpu has it)")
    with redirect_stdout(io.StringIO()):  # it prints what it could not load
        onnxruntime.preload_dlls()
        try:
            session = Session(network, CUDA, use_tf32=0)  # TF32 would move scores by more than the tolerance
        except Exception as error:
            raise ValueError(_NO_LIBRARIES if "librar" in str(error).lower() else error) from error
    if session.provider != CUDA:
        raise ValueError(_NO_LIBRARIES)
    for name, values in session.run(trial).items():
        if values.shape != expected[name].shape or not np.allclose(values, expected[name], _TOLERANCE, _TOLERANCE):
            raise ValueError(f"in a trial, its {name} differed from the CPU's")
    return session


def _gpu_memory() -> int:
    """The bytes of the first card, or 0. ONNX Runtime lists CUDA on any machine, so the driver is asked."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    card, memory = ctypes.c_int(), ctypes.c_size_t()
    failed = driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(card), 0)
    return 0 if failed or driver.cuDeviceTotalMem_v2(ctypes.byref(memory), card) else memory.value
