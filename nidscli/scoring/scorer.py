"""Running a saved model over a table's windows, without torch."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nidscli.errors import ModelError, NidsError
from nidscli.features.extraction import Features
from nidscli.graphs.arrays import Arrays, FlowArrays, GraphSettings, in_parts
from nidscli.graphs.windows import batched, window_inputs, windows
from nidscli.networks.inputs import Inputs
from nidscli.progress import Progress, no_progress
from nidscli.scoring.model import NETWORK, Description, SavedModel
from nidscli.scoring.runtime import Device, Runtime
from nidscli.scoring.scores import OUTPUTS, Scores
from nidscli.tasks.runner import side_by_side

_TRIAL_FLOWS = 32
_started: dict[tuple[str, Device], "Scorer"] = {}


class Scorer:
    def __init__(self, model: SavedModel, device: Device = "auto", network: bytes | None = None) -> None:
        self.model, self.description = model, model.description
        self._device, self._network = device, network or model.read(NETWORK)
        try:
            trial = _trial_window(self.description)
            self.runtime = Runtime(self._network, device, trial)
            if self.run(trial)["class_probability"].shape[1] != len(self.description.classes):
                raise ValueError("it has another number of classes than its description")
        except NidsError:
            raise
        except Exception as error:  # the runtime's errors have no narrower base
            raise ModelError(f"{model.folder}: the model's {NETWORK} cannot be run: {error}") from error

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker need not have the model's folder."""
        return _worker_scorer, (self.model, self._device, self._network)

    @property
    def provider(self) -> str:
        return self.runtime.provider

    def flows(self, features: Features, rows: np.ndarray | slice) -> FlowArrays:
        return self.description.inputs.arrays(features, rows)

    def inputs(self, features: Features, rows: np.ndarray | slice) -> Arrays:
        """The ONNX inputs that show these rows as one window."""
        return window_inputs(self.flows(features, rows), self.description.graph)

    def run(self, arrays: Arrays, outputs: Sequence[str] = OUTPUTS) -> dict[str, np.ndarray]:
        return self.runtime.run(arrays, outputs)

    def score(
        self,
        features: Features,
        progress: Progress = no_progress,
        threads: int | None = None,
        cuts: Sequence[slice] | None = None,
    ) -> Scores:
        def run(arrays: Arrays) -> dict[str, np.ndarray]:
            outputs = self.run(arrays, ("score", "class_probability", "attention"))
            if np.isnan(outputs["score"]).any():  # NaN reaches no threshold, so it would pass for benign
                raise ModelError(f"{self.model.folder}: the model gave no score for some of the flows")
            return outputs

        inputs, graph, classes = self.description.inputs, self.description.graph, len(self.description.classes)
        return score_table(features, inputs, graph, classes, run, self.runtime.batch_flows, threads, progress, cuts)


def _worker_scorer(model: SavedModel, device: Device, network: bytes) -> Scorer:
    """Each task brings the model, and a worker starts it once."""
    if (scorer := _started.get((model.sha256, device))) is None:
        _started.clear()
        scorer = _started[model.sha256, device] = Scorer(model, device, network)
    return scorer


def score_table(
    features: Features,
    inputs: Inputs,
    graph: GraphSettings,
    classes: int,
    run: Callable[[Arrays], dict[str, np.ndarray]],
    batch_flows: int = 0,
    threads: int | None = 1,
    progress: Progress = no_progress,
    cuts: Sequence[slice] | None = None,
) -> Scores:
    """`run` gives a batch's score, class_probability and attention. A batch is small windows packed, or one large.

    With `cuts`, only those consecutive windows are scored.
    """
    inputs.check(features)
    scores = Scores.empty(len(features), classes)

    def length(rows: slice) -> int:
        return rows.stop - rows.start

    def score_batch(batch: list[slice]) -> int:
        rows = slice(batch[0].start, batch[-1].stop)
        flows = inputs.arrays(features, rows)
        scores.put(rows, run(window_inputs(in_parts(flows, list(map(length, batch))) if batch[1:] else flows, graph)))
        scores.is_read[rows] = features.protocol[rows].any(axis=1)
        return rows.stop

    cuts = windows(features, graph) if cuts is None else cuts
    for done in side_by_side(score_batch, list(batched(cuts, length, max(batch_flows, graph.window_flows))), threads):
        progress("Scoring flows", done, len(features))
    return scores


def _trial_window(description: Description) -> Arrays:
    """Flows that differ from each other, so that a device cannot pass by giving them all the same answer."""
    flows = typical_flows(description, _TRIAL_FLOWS)
    steps = np.arange(_TRIAL_FLOWS, dtype=np.float32)[:, None]
    varied = replace(flows, flow=flows.flow * (1 + steps), context=flows.context * (steps % 3 > 0))
    return window_inputs(varied, description.graph)


def typical_flows(description: Description, count: int) -> FlowArrays:
    """Copies of the median benign training flow, from one host to others."""

    def columns(names: Sequence[str]) -> np.ndarray:
        return np.tile(np.array([description.typical_benign[name] for name in names], np.float32), (count, 1))

    inputs = description.inputs
    return FlowArrays(
        flow=columns(inputs.flow),
        context=columns(inputs.context),
        own=columns(inputs.own.features) if inputs.own else None,
        src=np.zeros(count, np.int32),
        dst=np.arange(1, count + 1, dtype=np.int32),
    )
