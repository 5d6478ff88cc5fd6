import pytest
import torch

from nidscli.errors import NidsError
from nidscli.training import devices
from nidscli.training.devices import on_device
from tests.networks.detectors import labelled_graph, output_of, untrained


@pytest.fixture
def gpu(monkeypatch):
    """A GPU whose trial gives the CPU's results times `gpu["factor"]`."""
    state, trial = {"factor": 1}, devices._trial
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    monkeypatch.setattr(
        devices, "_trial", lambda at: trial(devices.CPU) * (state["factor"] if at.type == "cuda" else 1)
    )
    return state


def out_of_memory_on_a_gpu(device):
    if device.type == "cuda":
        raise torch.OutOfMemoryError("CUDA out of memory.\nTried to allocate")
    return device.type


def test_a_gpu_that_agrees_with_the_cpu_is_used_without_tf32(gpu):
    assert on_device("auto", lambda device: device.type, pytest.fail) == "cuda"
    assert not torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize(("factor", "cause"), [(0, "results differ"), (1.01, "results differ"), (1, "out of memory")])
def test_a_wrong_or_failing_gpu_gives_way_to_the_cpu_unless_it_was_demanded(gpu, factor, cause):
    gpu["factor"], warnings = factor, []
    assert on_device("auto", out_of_memory_on_a_gpu, warnings.append) == "cpu" and cause in warnings[0]
    with pytest.raises(NidsError, match=cause):
        on_device("cuda", out_of_memory_on_a_gpu, pytest.fail)


@pytest.mark.parametrize("paper", [False, True])
def test_the_lstm_runs_in_float32_under_autocast(paper):
    graph, seen = labelled_graph(10), []
    network = untrained(graph, "ccnn-bilstm", paper)
    network.lstm.register_forward_hook(lambda _, __, output: seen.append(output[0].dtype))
    with torch.autocast("cpu", torch.bfloat16):
        output_of(network, graph.flows)
    assert seen == [torch.float32]
