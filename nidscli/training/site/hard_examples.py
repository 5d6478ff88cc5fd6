"""Hard-example mining: small graphs of a site's flows, drawn mostly around those that the parent gets wrong.

Their number is fixed, so training takes the same time for a minute of traffic as for a week.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nidscli.features.context import channel_keys, known_hosts
from nidscli.features.extraction import Features, extract_features
from nidscli.features.sliding import join_keys
from nidscli.findings.grouping import logit
from nidscli.flows.table import FIRST_SEEN
from nidscli.networks.base import BENIGN_LABEL, UNLABELLED
from nidscli.networks.inputs import Inputs
from nidscli.scoring.scores import Scores
from nidscli.training.graphs import LabelledGraph, compact
from nidscli.training.settings import Recipe

_EXAMPLES_A_STEP = 3
_FEWEST_FLOWS, _MOST_FLOWS = 16, 256  # of an example
_NEIGHBOURLY = 30  # how much likelier a flow is to be in an example if it shares a host with the one that it is about
_EXCERPT_SHARE = 0.15  # of the examples about benign flows
_LONGEST_EXCERPT = 4000
_HARD = 0.25  # a loss; for a benign flow, a score of 0.22
_EASY_SHARE = 0.25  # what the flows that the parent gets right weigh together, against the others
_CROWDING = 0.75  # a flow weighs less by this power of the crowd of its like at its busier host


@dataclass(frozen=True)
class SiteTable:
    """One table of the site."""

    features: Features
    labels: np.ndarray  # as in a LabelledGraph
    scores: Scores  # the parent's


def mine_examples(
    tables: Sequence[SiteTable], inputs: Inputs, recipe: Recipe, steps: int, rng: np.random.Generator
) -> list[LabelledGraph]:
    shares = _shares(tables, recipe.loss.attack_margin)
    starts, count = np.cumsum([0, *(len(site.labels) for site in tables)]), _EXAMPLES_A_STEP * max(steps, 1)
    # Systematic sampling passes over no flow, or run of flows, whose share is worth an example.
    totals = shares.cumsum()
    examples = []
    for place in np.searchsorted(totals, (np.arange(count) + rng.random()) / count * totals[-1], side="right"):
        number = np.searchsorted(starts, place, side="right") - 1
        its_shares = shares[starts[number] : starts[number + 1]]
        examples.append(_example(tables[number], its_shares, place - starts[number], inputs, recipe, rng))
    return examples


def _shares(tables: Sequence[SiteTable], margin: float) -> np.ndarray:
    """How much each flow matters. However few the parent's misses and false alarms, each kind gets a fixed share."""
    losses = [_parent_loss(site, margin) for site in tables]
    shares = np.concatenate([_thinned(*pair) for pair in zip(tables, losses, strict=True)])
    hard = np.concatenate(losses) > _HARD
    stratum = 2 * np.concatenate([site.labels > BENIGN_LABEL for site in tables]) + hard
    totals = np.bincount(stratum, shares).clip(np.finfo(float).tiny)
    return shares / totals[stratum] * np.where(hard, 1, _EASY_SHARE)


def _parent_loss(site: SiteTable, margin: float) -> np.ndarray:
    evidence, labels = logit(site.scores.score), site.labels
    misnamed = site.scores.attack_class != labels - 1
    return np.where(labels > BENIGN_LABEL, np.logaddexp(0, margin - evidence) + misnamed, np.logaddexp(0, evidence))


def _thinned(site: SiteTable, loss: np.ndarray) -> np.ndarray:
    """So that one false alarm of a million flows leaves room for another of ten."""
    (table, _), labels = site.features.oriented, site.labels
    kind = join_keys(labels + 1, np.where(loss > _HARD, site.scores.attack_class.astype(np.int32) + 1, 0))
    clients, servers = (join_keys(known_hosts(table, end), kind) for end in ("src_ip", "dst_ip"))
    channels = join_keys(channel_keys(table), kind)
    weight = (labels != UNLABELLED) / np.sqrt(np.bincount(channels)[channels])
    crowd = np.maximum(*(np.bincount(hosts, weight)[hosts] for hosts in (clients, servers)))
    return (loss + _HARD / 4) * weight / crowd.clip(1) ** _CROWDING


def _example(
    site: SiteTable, shares: np.ndarray, about: int, inputs: Inputs, recipe: Recipe, rng: np.random.Generator
) -> LabelledGraph:
    features, (table, _), labels = site.features, site.features.oriented, site.labels
    if labels[about] == BENIGN_LABEL and FIRST_SEEN in table and rng.random() < _EXCERPT_SHARE:
        # The next capture may be far shorter, and its context thinner. A scrap of an attack proves nothing.
        near = _run_around(about, _log_uniform(_FEWEST_FLOWS, _LONGEST_EXCERPT, rng), len(labels), rng)
        features = extract_features(table.take(near), protocol=features.protocol[near])
        labels = np.where(labels[near] == BENIGN_LABEL, BENIGN_LABEL, UNLABELLED)
    else:
        near = _run_around(about, recipe.network.window_flows, len(labels), rng)
        features, labels = features.take(near), labels[near]
    about -= near.start
    ends = np.stack(features.ends(slice(None)))
    shares_a_host = ((ends == ends[0, about]) | (ends == ends[1, about])).any(0)
    # Weighted sampling without replacement, by exponential keys.
    keys = rng.exponential(size=len(labels)) / np.where(shares_a_host, _NEIGHBOURLY, 1)
    keys[about] = 0
    rows = np.sort(np.argsort(keys)[: _log_uniform(_FEWEST_FLOWS, _MOST_FLOWS, rng)])
    graph = LabelledGraph(compact(inputs.arrays(features, rows)), labels[rows], shares[near][rows])
    return replace(graph, weights=graph.loss_weights / graph.loss_weights.sum())


def _run_around(row: int, length: int, rows: int, rng: np.random.Generator) -> slice:
    start = max(min(row - int(rng.integers(length)), rows - length), 0)
    return slice(start, start + length)


def _log_uniform(low: int, high: int, rng: np.random.Generator) -> int:
    return round(low * (high / low) ** rng.random())
