"""The whole robustness check of one model, on tables with or without labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nidscli.bundled import SAMPLES
from nidscli.errors import NidsError
from nidscli.features.extraction import extract_features, protocol_features
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.labelled import LabelledCapture, is_attack
from nidscli.flows.read import read_inputs
from nidscli.flows.table import BENIGN, UNKNOWN, FlowTable, concatenate
from nidscli.networks.base import Network
from nidscli.progress import Progress, no_progress
from nidscli.robustness.editing import Traffic
from nidscli.robustness.feature_space import attack_feature_space
from nidscli.robustness.gradient_times_input import gradient_times_input
from nidscli.robustness.pinned import pin
from nidscli.robustness.problem_space import CHANGES, Pipeline, attack_problem_space
from nidscli.robustness.results import Assessment
from nidscli.robustness.sanity_checks import sanity_warnings
from nidscli.robustness.worst_case import Settings

_FEATURES_SHOWN = 15
_FEWEST_DONORS = 50  # copies of fewer benign flows would look like an attack of their own


def assess(
    network: Network,
    pipeline: Pipeline,
    captures: Sequence[LabelledCapture],
    settings: Settings,
    progress: Progress = no_progress,
) -> Assessment:
    """`pipeline` scores with the same model as `network`. In a table without labels, what a scan finds is attacked."""
    inputs, parts, notes = [], [], []
    for done, capture in enumerate(captures):
        progress("Measuring features", done, len(captures))
        table = capture.table if capture.table.labels is not None else _label_by_verdict(pipeline, capture)
        inputs.append((table, capture.events))
        parts.append(extract_features(table, capture.events))
    labelled = all(capture.table.labels is not None for capture in captures)
    if not any(is_attack(table).any() for table, _ in inputs):
        cause = "no flow is labelled as an attack" if labelled else "the model flags no flow of this input"
        raise NidsError(f"{cause}, so there is nothing to hide from the model; give it traffic that holds an attack")
    if not labelled:
        notes.append("Where the input has no labels, its findings and flagged flows are taken for the attacks.")

    curve = attack_feature_space(network, parts, pipeline.decision, pipeline.classes, settings, progress)
    features_leaned_on, zero_gradient_share = gradient_times_input(network, parts, pipeline.decision, pipeline.classes)
    if network.encoder.inputs.own is None:
        benign = benign_flows(inputs)
        if len(benign) < _FEWEST_DONORS:
            sample = read_inputs([str(SAMPLES / "ordinary.pcap")], ReadOptions(meter="compiled"))
            benign = pin(sample.table, protocol_features(sample.table, sample.events))
            notes.append("The input has too few flows labelled benign, so the cover is copied from the sample's.")
        traffic = attack_problem_space(pipeline, inputs, benign, CHANGES, settings.seed, progress)
        if left_out := [change.name for change in CHANGES if all(change.name != point.change for point in traffic)]:
            notes.append(f"The input lacks what these tricks would change: {', '.join(left_out)}.")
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
        warnings=list(sanity_warnings(curve, zero_gradient_share, labelled)),
        notes=notes,
    )


def benign_flows(inputs: Sequence[Traffic]) -> FlowTable:
    """What dilution copies from."""
    pinned = [pin(table, protocol_features(table, events)) for table, events in inputs]
    return concatenate([table.take(np.asarray(table.labels == BENIGN)) for table in pinned])


def _label_by_verdict(pipeline: Pipeline, capture: LabelledCapture) -> FlowTable:
    verdicts = pipeline.verdicts(capture.table, capture.events)
    labels = np.array([UNKNOWN, *pipeline.classes], object)[verdicts.flagged]
    for incident in verdicts.incidents:
        labels[incident.rows] = incident.attack_class
    return replace(capture.table, labels=labels)
