"""One training run on one of the papers' datasets, with its result kept on disk."""

import hashlib
import json
import sys
import time
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import count
from pathlib import Path

import numpy as np

from nidscli.files import atomic_file
from nidscli.flows.table import BENIGN, UNKNOWN
from nidscli.graphs.windows import window_inputs, windows
from nidscli.robustness.feature_space import attack_feature_space
from nidscli.robustness.worst_case import Settings
from nidscli.scoring.decision import Decision
from nidscli.training import baselines
from nidscli.training.dataset import DataReader, split_dataset
from nidscli.training.detectors import network_detector, predict
from nidscli.training.experiment import dataset_run, inner_statistics, split_graphs, train_network
from nidscli.training.metrics import measure
from nidscli.training.settings import merge_settings
from nidscli.training.splits import Role
from tests.benchmarks.papers.kinds import write_split

SMALL_CLASS = 1500  # a sample keeps a class of fewer rows whole


@dataclass(frozen=True)
class Data:
    """The split never changes, so that seeds differ only in the training, as in the papers."""

    name: str
    path: str
    split: str = "random"
    test: str | None = None
    share: float = 1.0  # of each large class's rows
    binary: bool = False
    held_out: str | None = None  # for KDDTrain+: one of kinds.HELD_OUT, whose validation rows stand in for the test


@dataclass(frozen=True)
class Run:
    data: Data
    arch: str  # or "majority"
    settings: dict = field(default_factory=dict)
    attacked: bool = False

    @property
    def recipe(self):
        return merge_settings(self.settings | ({} if self.arch == "majority" else {"arch": self.arch}))

    def with_seed(self, seed):
        return replace(self, settings=self.settings | {"seed": seed})

    @property
    def file_name(self):
        return f"{self.arch}-{hashlib.sha256(repr(self).encode()).hexdigest()[:16]}.json"


@dataclass(frozen=True)
class Results:
    datasets: Path
    cache: Path
    seeds: int  # that each run is given, besides any more that the cache has

    def of(self, run):
        """For each seed, the figures on the test split, by name."""
        figures, least = [], 1 if run.arch == "majority" else self.seeds
        for seed in count():
            file = self.cache / run.with_seed(seed).file_name
            if not file.exists():
                if seed >= least:
                    return figures
                measured = _figures(load(self.datasets, self.cache, run.data), run.with_seed(seed))
                print(f"{run.data.name}: {run.arch} {run.settings}: {measured['seconds']:.0f} s", file=sys.stderr)
                with atomic_file(file) as draft:
                    draft.write_text(json.dumps(measured))
            figures.append(json.loads(file.read_text()))


@lru_cache(maxsize=2)
def load(folder, cache, data):
    if data.held_out:
        path, test = write_split(folder / data.path, data.held_out, cache.resolve())
        data = replace(data, path=path, test=test)
    reader = DataReader().with_own_columns(True)
    (capture,) = reader.read([str(folder / data.path)])
    table = capture.table
    _, label, sizes = np.unique(table.labels.astype(str), return_inverse=True, return_counts=True)
    table = table.take((np.random.default_rng(0).random(len(table)) < data.share) | (sizes[label] < SMALL_CLASS))
    if data.binary:
        table = replace(table, labels=np.where(table.labels == BENIGN, table.labels, "attack"))
    test = reader.read([str(folder / data.test)]) if data.test else []
    return split_dataset([replace(capture, table=table, events={})], test, data.split)


def _figures(dataset, run):
    recipe, decision, started = run.recipe, Decision.plain(dataset.classes), time.process_time()
    training, more = dataset_run(dataset, recipe), {}
    if run.arch == "majority":
        predictions = baselines.majority_class(training.train, dataset)
    else:
        network, _ = train_network(training)
        predictions = predict(network_detector(network), dataset, dataset.classes, decision)
    seconds = time.process_time() - started
    if (settings := recipe.network).graph == "flow":
        flows = split_graphs(dataset, training.inputs, Role.TEST)[0].flows
        degrees = [window_inputs(flows.take(rows), settings)["degree"] for rows in windows(len(flows), settings)]
        more = {"degree": float(np.concatenate(degrees).mean())}
        for name, spread in inner_statistics(network, dataset, recipe).items():
            more |= {name: spread.mean, f"{name}_low": spread.low, f"{name}_high": spread.high}
    if run.attacked:
        more |= _robustness(network, dataset, decision)
    metrics = measure(predictions, dataset.names)
    return {
        **{f"coarse_{name}": value for name, value in metrics.coarse},
        "fine_accuracy": metrics.fine.accuracy,
        "fine_macro_f1": metrics.fine.macro_f1,
        **{f"recall_{name}": of_class.recall for name, of_class in metrics.fine.by_class.items()},
        "flows": metrics.flows,
        "seconds": seconds,
        **more,
    }


def _robustness(network, dataset, decision):
    """Only the test split's flows are changed and counted."""
    (part,) = dataset.parts
    table, _ = part.features.oriented
    table = replace(table, labels=np.where(part.roles == Role.TEST, table.labels, UNKNOWN))
    (point,) = attack_feature_space(
        network, [replace(part.features, table=table)], decision, dataset.classes, Settings()
    )
    return {
        "ball_accuracy": point.unconstrained.robust.accuracy,
        "ball_asr": point.unconstrained.asr,
        "ball_false_positive_rate": point.unconstrained.robust.false_positive_rate,
        "asr": point.asr,
        "evasion": point.evasion_rate,
    }
