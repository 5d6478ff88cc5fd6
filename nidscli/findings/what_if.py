"""Which features moved the model.

A sample of each finding's flows is scored as a small graph of its own, and then once more for each topic, with that
topic's inputs set to those of a typical benign flow. The fall in the mean attack logit is the topic's part.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from nidscli.features.catalog import CONTEXT_INPUT, FLOW_FIELDS, TOPICS
from nidscli.features.extraction import Features
from nidscli.findings.reasons import OWN_COLUMNS
from nidscli.graphs.arrays import FlowArrays, pack
from nidscli.graphs.windows import window_inputs
from nidscli.scoring.scorer import Scorer, typical_flows

# The worst findings get the larger sample, so the work stays small however many there are.
_WORST, _LARGE_SAMPLE, _SMALL_SAMPLE = 32, 128, 8
_BATCH_FLOWS = 2048
_TOPIC_OF = {feature.name: feature.topic for feature in (*FLOW_FIELDS, *CONTEXT_INPUT)}


def topic_drops(scorer: Scorer, features: Features, findings: Sequence[np.ndarray]) -> list[dict[str, float]]:
    """For each finding's rows, worst first: how far the logit falls without each topic."""
    drops = []
    for samples in _batches(findings, scorer.description.graph.window_flows):
        flows = pack([scorer.flows(features, rows) for rows in samples])
        drops += drops_by_group(scorer, flows, np.repeat(np.arange(len(samples)), list(map(len, samples))))
    return drops


def drops_by_group(scorer: Scorer, flows: FlowArrays, group: np.ndarray) -> list[dict[str, float]]:
    """The same for one window, in which `group` numbers each flow's finding. The other flows (-1) stay as they are."""
    arrays, chosen = window_inputs(flows, scorer.description.graph), group >= 0

    def mean_logits(inputs: dict[str, np.ndarray]) -> np.ndarray:
        changed = {name: np.where(chosen[:, None], values, arrays[name]) for name, values in inputs.items()}
        logits = scorer.run(arrays | changed, ["attack_logit"])["attack_logit"]
        return np.bincount(group[chosen], logits[chosen]) / np.bincount(group[chosen])

    before = mean_logits({})
    drops = {topic: before - mean_logits(inputs) for topic, inputs in _made_ordinary(scorer, flows)}
    return [{topic: float(drop[number]) for topic, drop in drops.items()} for number in range(len(before))]


def _batches(findings: Sequence[np.ndarray], window_flows: int) -> Iterator[list[np.ndarray]]:
    batch: list[np.ndarray] = []
    flows = 0
    for rank, rows in enumerate(findings):
        count = min(len(rows), _LARGE_SAMPLE if rank < _WORST else _SMALL_SAMPLE, window_flows)
        batch.append(rows[np.arange(count) * len(rows) // count])
        if (flows := flows + count) >= _BATCH_FLOWS or rank == len(findings) - 1:
            yield batch
            batch, flows = [], 0


def _made_ordinary(scorer: Scorer, flows: FlowArrays) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
    inputs, typical = scorer.description.inputs, typical_flows(scorer.description, 1)
    context_topics = np.array([_TOPIC_OF[name] for name in inputs.context])
    for topic in TOPICS:
        flow = _ordinary_fields(topic, inputs.flow, flows.flow, typical.flow[0])
        yield topic, {"flow": flow, "context": np.where(context_topics == topic, typical.context, flows.context)}
    if typical.own is not None:
        yield OWN_COLUMNS, {"own": typical.own}


def _ordinary_fields(topic: str, names: Sequence[str], fields: np.ndarray, typical_fields: np.ndarray) -> np.ndarray:
    """The network derives packet size and balance from the counts, so each topic moves them in its own way."""
    own, typical = dict(zip(names, fields.T, strict=True)), dict(zip(names, typical_fields, strict=True))
    changed = {name: typical[name] for name in names if _TOPIC_OF[name] == topic}
    with np.errstate(all="ignore"):
        if topic == "volume":
            factor = typical["src2dst_packets"] / own["src2dst_packets"]
            changed = {name: own[name] * factor for name in changed}
        elif topic == "size":
            for way in ("src2dst", "dst2src"):
                changed[f"{way}_bytes"] = own[f"{way}_packets"] * typical[f"{way}_bytes"] / typical[f"{way}_packets"]
        elif topic == "balance":
            for unit in ("packets", "bytes"):
                changed[f"dst2src_{unit}"] = (
                    own[f"src2dst_{unit}"] * typical[f"dst2src_{unit}"] / typical[f"src2dst_{unit}"]
                )
    silent = own["dst2src_packets"] == 0  # whether anything came back is the topic "unanswered"
    for name, values in changed.items():
        stays = (
            np.isnan(own[name]) | ~np.isfinite(values) | (silent & name.startswith("dst2src") & (topic != "balance"))
        )
        own[name] = np.where(stays, own[name], values)
    return np.stack(list(own.values()), axis=1, dtype=np.float32)
