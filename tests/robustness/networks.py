"""Small networks over the tables of builders.py."""

import numpy as np
import torch

from nidscli.features.extraction import extract_features
from nidscli.features.own_columns import fit_own_columns
from nidscli.flows.table import BENIGN
from nidscli.graphs.arrays import FlowArrays
from nidscli.graphs.windows import window_inputs
from nidscli.networks.base import Batch
from nidscli.networks.encoder import current_inputs, fit_scaler
from nidscli.networks.registry import build_network, configure

CLASSES = ("scan", "bruteforce")


def untrained(table, **settings):
    """A network, the whole table as one batch, and its labels."""
    features, config = extract_features(table), configure(**{"width": 16, **settings})
    own = fit_own_columns(table.own, table.labels != BENIGN, "one-hot") if table.own else None
    flows = FlowArrays(
        flow=features.flow(),
        context=features.context(),
        src=table["src_ip"],
        dst=table["dst_ip"],
        own=own and own.encode(table.own),
    )
    inputs = current_inputs(own)
    scaler = fit_scaler(inputs, [(flows, np.ones(len(table)))], config.without)
    labels = torch.tensor([(BENIGN, *CLASSES).index(label) for label in table.labels])
    network = build_network(config, inputs, scaler, len(CLASSES)).eval()
    return network, Batch.from_arrays(window_inputs(flows, config)), labels
