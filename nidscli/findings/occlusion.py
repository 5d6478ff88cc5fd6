"""Which features moved the model, by occlusion.

A sample of each finding's flows is scored as a small graph of its own, and then once more for each topic, with that
topic's inputs set to those of a typical benign flow. The fall in the mean attack logit is the topic's part.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from nidscli.features.catalog import CONTEXT_INPUT, FLOW_FIELDS
from nidscli.features.extraction import Features
from nidscli.findings.reasons import OWN_COLUMNS, SENTENCES
from nidscli.graphs.arrays import FlowArrays, in_parts
from nidscli.graphs.windows import batched, window_inputs
from nidscli.scoring.scorer import Scorer, typical_flows
from nidscli.tasks.runner import side_by_side

# The worst findings get the larger samples, so the work stays small however many there are.
_SAMPLE_UP_TO_RANK = {32: 32, 200: 8}
_LEAD_SAMPLE, _LEAST_SAMPLE = 8, 1
_BATCH_FLOWS = 2048
_TOPIC_OF = {feature.name: feature.topic for feature in (*FLOW_FIELDS, *CONTEXT_INPUT)}


def topic_drops(
    scorer: Scorer, features: Features, findings: Sequence[np.ndarray], leads_from: int | None = None
) -> list[dict[str, float]]:
    """For each finding's flows, worst first: how far the logit falls without each topic."""

    def sample(rank: int, rows: np.ndarray) -> np.ndarray:
        most = next((size for last, size in _SAMPLE_UP_TO_RANK.items() if rank < last), _LEAST_SAMPLE)
        most = _LEAD_SAMPLE if leads_from is not None and rank >= leads_from else most
        count = min(len(rows), most, scorer.description.graph.window_flows)
        return rows[(2 * np.arange(count) + 1) * len(rows) // (2 * count)]

    def occlude(samples: list[np.ndarray]) -> list[dict[str, float]]:
        flows = in_parts(scorer.flows(features, np.concatenate(samples)), list(map(len, samples)))
        return drops_by_group(scorer, flows, np.repeat(np.arange(len(samples)), list(map(len, samples))))

    samples = [sample(rank, rows) for rank, rows in enumerate(findings) if len(rows)]
    drops = iter([one for batch in side_by_side(occlude, list(batched(samples, len, _BATCH_FLOWS))) for one in batch])
    return [next(drops) if len(rows) else {} for rows in findings]


def drops_by_group(scorer: Scorer, flows: FlowArrays, group: np.ndarray) -> list[dict[str, float]]:
    """The same for one window, in which `group` numbers each flow's finding. The other flows (-1) stay as they are."""
    chosen, groups = group >= 0, group.max() + 1
    part = np.zeros(len(flows), int) if flows.part is None else flows.part

    def logits(some: FlowArrays) -> np.ndarray:
        return scorer.run(window_inputs(some, scorer.description.graph), ["attack_logit"])["attack_logit"]

    before, sizes, drops = logits(flows), np.bincount(group[chosen]), [dict[str, float]() for _ in range(groups)]
    for topic, changes in _made_ordinary(scorer, flows):
        differs = np.zeros(len(flows), bool)
        for name, columns, values in changes:
            was = getattr(flows, name)[:, columns]
            differs |= ((was != values) & ~np.isnan(was)).any(axis=1)
        # Only the graphs that change are scored again.
        if not len(rows := np.flatnonzero(np.isin(part, part[differs & chosen], kind="table"))):
            continue
        changed, own = flows.take(rows), np.flatnonzero(chosen[rows])
        for name, columns, values in changes:
            getattr(changed, name)[own[:, None], columns] = values[rows[own]] if values.ndim > 1 else values
        falls = np.bincount(group[rows[own]], (before[rows] - logits(changed))[own], groups) / sizes
        for its_drops, fall in zip(drops, falls.tolist(), strict=True):
            its_drops[topic] = fall
    return drops


def _made_ordinary(scorer: Scorer, flows: FlowArrays) -> Iterator[tuple[str, list[tuple[str, np.ndarray, np.ndarray]]]]:
    """For each topic, its changes: an input, some of its columns, and their values for each flow or for all."""
    inputs, typical = scorer.description.inputs, typical_flows(scorer.description, 1)
    context_topics = np.array([_TOPIC_OF[name] for name in inputs.context])
    moves_fields = {"size", "balance", *(_TOPIC_OF[name] for name in inputs.flow)}
    for topic in (topic for topic in SENTENCES if topic != OWN_COLUMNS):
        columns = np.flatnonzero(context_topics == topic)
        changes = [("context", columns, typical.context[0, columns])]
        if topic in moves_fields:
            fields = _ordinary_fields(topic, inputs.flow, flows.flow, typical.flow[0])
            changes.append(("flow", np.arange(len(inputs.flow)), fields))
        yield topic, changes
    if typical.own is not None:
        yield OWN_COLUMNS, [("own", np.arange(typical.own.shape[1]), typical.own[0])]


def _ordinary_fields(topic: str, names: Sequence[str], fields: np.ndarray, typical_fields: np.ndarray) -> np.ndarray:
    """The network derives packet size and balance from the counts, so each topic moves them in its own way."""
    measured, typical = dict(zip(names, fields.T, strict=True)), dict(zip(names, typical_fields, strict=True))
    changed = {name: typical[name] for name in names if _TOPIC_OF[name] == topic}
    with np.errstate(all="ignore"):
        if topic == "volume":
            factor = typical["src2dst_packets"] / measured["src2dst_packets"]
            changed = {name: measured[name] * factor for name in changed}
        elif topic == "size":
            for way in ("src2dst", "dst2src"):
                changed[f"{way}_bytes"] = (
                    measured[f"{way}_packets"] * typical[f"{way}_bytes"] / typical[f"{way}_packets"]
                )
        elif topic == "balance":
            for unit in ("packets", "bytes"):
                changed[f"dst2src_{unit}"] = (
                    measured[f"src2dst_{unit}"] * typical[f"dst2src_{unit}"] / typical[f"src2dst_{unit}"]
                )
    silent = measured["dst2src_packets"] == 0  # whether anything came back is the topic "unanswered"
    for name, values in changed.items():
        stays = (
            np.isnan(measured[name])
            | ~np.isfinite(values)
            | (silent & name.startswith("dst2src") & (topic != "balance"))
        )
        measured[name] = np.where(stays, measured[name], values)
    return np.stack(list(measured.values()), axis=1, dtype=np.float32)
