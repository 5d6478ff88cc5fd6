"""Running a saved model over a table's windows, without torch."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from nidscli.errors import ModelError, NidsError
from nidscli.features.extraction import Features
from nidscli.flows.workers import usable_cores
from nidscli.graphs.arrays import Arrays, FlowArrays, pack
from nidscli.graphs.windows import window_inputs, windows
from nidscli.progress import Progress, no_progress
from nidscli.scoring.model import NETWORK, Description, SavedModel
from nidscli.scoring.runtime import CUDA, Device, open_session
from nidscli.scoring.scores import OUTPUTS, Scores

_GPU_BATCH_FLOWS = 65_536
_MOST_THREADS = 16  # each holds a window's arrays
_TRIAL_FLOWS = 8


class Scorer:
    def __init__(self, model: SavedModel, device: Device = "auto") -> None:
        self.model, self.description = model, model.description
        try:
            trial = window_inputs(typical_flows(self.description, _TRIAL_FLOWS), self.description.graph)
            self._session = open_session(model.read(NETWORK), device, trial)
            if self.run(trial)["class_probability"].shape[1] != len(self.description.classes):
                raise ValueError("it has another number of classes than its description")
        except NidsError:
            raise
        except Exception as error:  # the runtime's errors have no narrower base
            raise ModelError(f"{model.folder}: the model's {NETWORK} cannot be run: {error}") from error
        self.provider = self._session.provider

    def flows(self, features: Features, rows: np.ndarray | slice) -> FlowArrays:
        return self.description.inputs.arrays(features, rows)

    def inputs(self, features: Features, rows: np.ndarray | slice) -> Arrays:
        """The ONNX inputs that show these rows as one window."""
        return window_inputs(self.flows(features, rows), self.description.graph)

    def run(self, arrays: Arrays, outputs: Sequence[str] = OUTPUTS) -> dict[str, np.ndarray]:
        return self._session.run(arrays, outputs)

    def score(self, features: Features, progress: Progress = no_progress, threads: int | None = None) -> Scores:
        self.description.inputs.check(features.table)
        graph = self.description.graph
        scores = Scores.empty(len(features), len(self.description.classes))

        def score_batch(batch: list[slice]) -> int:
            parts = [self.flows(features, rows) for rows in batch]
            arrays = window_inputs(pack(parts) if len(parts) > 1 else parts[0], graph)
            outputs = self.run(arrays, ("score", "class_probability", "attention"))
            if np.isnan(outputs["score"]).any():  # NaN reaches no threshold, so it would pass for benign
                raise ModelError(f"{self.model.folder}: the model gave no score for some of the flows")
            scores.put(slice(batch[0].start, batch[-1].stop), outputs)
            return batch[-1].stop

        cuts = windows(len(features), graph)
        together = max(_GPU_BATCH_FLOWS // graph.window_flows, 1) if self.provider == CUDA else 1
        batches = [cuts[first : first + together] for first in range(0, len(cuts), together)]
        with ThreadPoolExecutor(threads or min(usable_cores(), _MOST_THREADS)) as pool:
            try:
                for done in pool.map(score_batch, batches):
                    progress("Scoring flows", done, len(features))
            finally:
                pool.shutdown(cancel_futures=True)
        return scores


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
