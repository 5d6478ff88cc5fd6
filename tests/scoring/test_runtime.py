"""The GPU here is the CPU under another name, with the faults that a real one may have."""

import numpy as np
import pytest

from nidscli.errors import NidsError
from nidscli.features.extraction import extract_features
from nidscli.scoring import runtime
from nidscli.scoring.model import load_model
from nidscli.scoring.scorer import Scorer
from tests.findings.builders import port_scan, table_of


def out_of_memory(results):
    if len(results["score"]) > 100:
        raise RuntimeError("CUDA failure 2: out of memory")
    return results


FAULTS = {
    "differed from the CPU's": lambda results: {name: 0 * values for name, values in results.items()},
    "out of memory": out_of_memory,
    "not numbers": lambda results: (
        results | ({"score": results["score"] * np.nan} if len(results["score"]) > 100 else {})
    ),
}


def install_gpu(monkeypatch, fault=lambda results: results, libraries=True, memory=8 << 30):
    class Session(runtime.Session):
        def __init__(self, network, provider=runtime.CPU, **_):
            super().__init__(network)
            self.provider = provider if libraries else runtime.CPU

        def run(self, *arguments):
            results = super().run(*arguments)
            return fault(results) if self.provider == runtime.CUDA else results

    monkeypatch.setattr(runtime, "Session", Session)
    monkeypatch.setattr(runtime, "_gpu_memory", lambda: memory)
    monkeypatch.setattr(runtime.onnxruntime, "get_available_providers", lambda: [runtime.CUDA])
    monkeypatch.setattr(runtime.onnxruntime, "preload_dlls", lambda: None, raising=False)


@pytest.mark.parametrize("cause", FAULTS)
def test_a_faulty_gpu_gives_way_to_the_cpu_or_to_an_error(rule_model, monkeypatch, cause):
    model, features = load_model(rule_model), extract_features(table_of(port_scan()))
    expected = Scorer(model, "cpu").score(features).score
    install_gpu(monkeypatch, FAULTS[cause])
    scorer = Scorer(model, "auto")
    assert np.array_equal(scorer.score(features).score, expected)
    assert scorer.provider == runtime.CPU and cause in scorer.runtime.fallback
    with pytest.raises(NidsError, match=cause):
        Scorer(model, "cuda").score(features)


def test_a_sound_gpu_is_used_with_batches_to_its_size(rule_model, monkeypatch):
    install_gpu(monkeypatch, memory=2 << 30)
    scorer = Scorer(load_model(rule_model), "auto")
    assert (scorer.provider, scorer.runtime.fallback, scorer.runtime.batch_flows) == (runtime.CUDA, None, 8192)


def test_a_driver_without_libraries_names_the_extra(rule_model, monkeypatch):
    install_gpu(monkeypatch, libraries=False)
    assert "[gpu]" in Scorer(load_model(rule_model), "auto").runtime.fallback


def test_without_a_driver_auto_is_silent_and_cuda_fails(rule_model, monkeypatch):
    install_gpu(monkeypatch, memory=0)
    assert Scorer(load_model(rule_model), "auto").runtime.fallback is None
    with pytest.raises(NidsError, match="CUDA cannot be used"):
        Scorer(load_model(rule_model), "cuda")
