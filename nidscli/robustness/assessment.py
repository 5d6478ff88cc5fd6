"""The whole robustness check of one model, on tables with or without labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nidscli.bundled import SAMPLES
from nidscli.errors import NidsError
from nidscli.features.extraction import Features, extract_features, protocol_features
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.labelled import LabelledCapture
from nidscli.flows.read import read_inputs
from nidscli.flows.table import BENIGN, UNKNOWN, FlowTable, concatenate
from nidscli.networks.base import Network
from nidscli.progress import Progress, no_progress
from nidscli.robustness.feature_space import attack_feature_space
from nidscli.robustness.gradient_times_input import gradient_times_input
from nidscli.robustness.pinned import pin
from nidscli.robustness.problem_space import CHANGES, Pipeline, attack_problem_space
from nidscli.robustness.results import Assessment
from nidscli.robustness.sanity_checks import sanity_warnings
from nidscli.robustness.truth import Truth
from nidscli.robustness.worst_case import Settings
from nidscli.text import listing

_FEATURES_SHOWN = 15
_FEWEST_DONORS = 50  # copies of fewer benign flows would look like an attack of their own


def assess(
    network: Network,
    pipeline: Pipeline,
    captures: Sequence[LabelledCapture],
    settings: Settings,
    progress: Progress = no_progress,
) -> Assessment:
    """`pipeline` scores with the same model as `network`. In a table without labels, the flagged flows are attacked."""
    parts, notes = [], []
    for done, capture in enumerate(captures):
        progress("Measuring features", done, len(captures))
        features = extract_features(capture.table, capture.events)
        parts.append(_label_by_verdict(pipeline, features) if capture.table.labels is None else features)
    labelled = all(capture.table.labels is not None for capture in captures)
    if not parts or not Truth([features.table for features in parts]).is_attack.any():
        cause = "no flow is labelled as an attack" if labelled else "the model flags no flow of this input"
        raise NidsError(f"{cause}, so there is nothing to hide from the model; give it traffic that holds an attack")
    if not labelled:
        notes.append("Where the input has no labels, the flows that the model flags are taken for the attacks.")

    curve = attack_feature_space(network, parts, pipeline.decision, pipeline.classes, settings, progress)
    features_leaned_on, zero_gradient_share = gradient_times_input(network, parts, pipeline.decision, pipeline.classes)
    if network.encoder.inputs.own is None:
        benign = benign_flows(parts)
        if len(benign) < _FEWEST_DONORS:
            sample = read_inputs([str(SAMPLES / "ordinary.pcap")], ReadOptions(meter="compiled"))
            benign = pin(sample.table, protocol_features(sample.table, sample.events))
            notes.append("The input has too few flows labelled benign, so dilution copies the installed sample's.")
        traffic = attack_problem_space(pipeline, parts, benign, CHANGES, settings.seed, progress)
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
        warnings=list(sanity_warnings(curve, zero_gradient_share)),
        notes=notes,
    )


def benign_flows(parts: Sequence[Features]) -> FlowTable:
    """What dilution copies from."""
    benign = [features.take(np.asarray(features.table.labels == BENIGN)) for features in parts]
    return concatenate([pin(features.table, features.protocol) for features in benign])


def _label_by_verdict(pipeline: Pipeline, features: Features) -> Features:
    labels = np.array([UNKNOWN, *pipeline.classes], object)[pipeline.labels(pipeline.score(features))]
    return replace(features, table=replace(features.table, labels=labels))
