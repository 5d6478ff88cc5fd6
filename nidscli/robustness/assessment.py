"""The whole robustness check of one model, on tables with or without labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nidscli.bundled import SAMPLES
from nidscli.errors import NidsError
from nidscli.features.extraction import Features, extract_features
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.read import read_inputs
from nidscli.flows.table import BENIGN, UNKNOWN, FlowTable, concatenate
from nidscli.networks.base import Network
from nidscli.progress import Progress, no_progress
from nidscli.robustness.beyond import CHANGES, Pipeline, check_beyond_eps
from nidscli.robustness.check import check_within_eps
from nidscli.robustness.doubts import doubts
from nidscli.robustness.reliance import measure_reliance
from nidscli.robustness.results import Assessment
from nidscli.robustness.truth import Truth
from nidscli.robustness.worst_case import Settings
from nidscli.text import listing

_FEATURES_SHOWN = 15
_FEWEST_DONORS = 50  # copies of fewer benign flows would look like an attack of their own


def assess(
    network: Network,
    pipeline: Pipeline,
    tables: Sequence[FlowTable],
    settings: Settings,
    progress: Progress = no_progress,
) -> Assessment:
    """`pipeline` scores with the same model as `network`. In a table without labels, the flagged flows are attacked."""
    parts, notes = [], []
    for done, table in enumerate(tables):
        progress("Measuring features", done, len(tables))
        features = extract_features(table)
        parts.append(_label_by_verdict(pipeline, features) if table.labels is None else features)
    labelled = all(table.labels is not None for table in tables)
    if not parts or not Truth([features.table for features in parts]).is_attack.any():
        cause = "no flow is labelled as an attack" if labelled else "the model flags no flow of this input"
        raise NidsError(f"{cause}, so there is nothing to hide from the model; give it traffic that holds an attack")
    if not labelled:
        notes.append("Where the input has no labels, the flows that the model flags are taken for the attacks.")

    curve = check_within_eps(network, parts, pipeline.decision, pipeline.classes, settings, progress)
    features_leaned_on, zero_gradient_share = measure_reliance(network, parts, pipeline.decision, pipeline.classes)
    if network.encoder.inputs.own is None:
        benign = benign_flows(tables)
        if len(benign) < _FEWEST_DONORS:
            benign = read_inputs([str(SAMPLES / "ordinary.pcap")], ReadOptions(meter="compiled")).table
            notes.append("The input has too few flows labelled benign, so dilution copies the installed sample's.")
        traffic = check_beyond_eps(pipeline, parts, benign, CHANGES, settings.seed, progress)
        if left_out := [change.name for change in CHANGES if all(change.name != point.change for point in traffic)]:
            notes.append(f"The input lacks the times, addresses or sizes that {listing(left_out)} would change.")
    else:
        traffic = []
        notes.append(
            "The model reads a dataset's own columns, whose meaning is not known. Each numeric one is taken to be the "
            "sender's and moves freely within eps; evasions are not confirmed, and the traffic is not changed."
        )
    return Assessment(
        **dict(curve[0]),
        curve=curve,
        traffic=traffic,
        features=features_leaned_on[:_FEATURES_SHOWN],
        zero_gradient_share=zero_gradient_share,
        labelled=labelled,
        warnings=list(doubts(curve, zero_gradient_share)),
        notes=notes,
    )


def benign_flows(tables: Sequence[FlowTable]) -> FlowTable:
    """What dilution copies from."""
    return concatenate([table.take(table.labels == BENIGN) for table in tables if table.labels is not None])


def _label_by_verdict(pipeline: Pipeline, features: Features) -> Features:
    labels = np.array([UNKNOWN, *pipeline.classes], object)[pipeline.labels(pipeline.score(features))]
    return replace(features, table=replace(features.table, labels=labels))
