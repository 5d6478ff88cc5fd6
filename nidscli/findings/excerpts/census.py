"""What an excerpt cannot show of its hosts and channels: how many flows they have in all."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from nidscli.findings.excerpts.excerpt import Excerpt
from nidscli.findings.excerpts.view import Placed, View, places_among
from nidscli.flows.host_keys import host_keys
from nidscli.flows.table import MISSING
from nidscli.store.memory import Census, HostLoad, Store
from nidscli.tasks.runner import Tasks
from nidscli.tasks.spill import Kept


@dataclass(frozen=True)
class Counts:
    """Of the core's hosts and channels, in the whole input."""

    hosts: np.ndarray  # keys
    load: np.ndarray  # [2, hosts]: flows opened and received
    channels: np.ndarray
    flows: np.ndarray  # [2, channels]: all, and the suspects
    even_sample: Store

    def census(self, excerpt: Excerpt) -> Census:
        store, places = excerpt.store, places_among(self.hosts, host_keys(excerpt.store.hosts()))
        held = np.stack([store.load.opened, store.load.received])
        load = np.where(places == MISSING, held, np.pad(self.load, [(0, 0), (0, 1)])[:, places])

        # A thinned channel is made as much smaller, so that its suspects are the same share of it.
        channel, is_suspect = store.channels(), excerpt.scores.score >= excerpt.plan.crowds.suspicion.suspect_from
        flows, suspects = np.pad(self.flows, [(0, 0), (0, 1)])[:, places_among(self.channels, excerpt.channels)]
        kept_share = np.where(suspects > 0, np.bincount(channel, is_suspect)[channel] / np.maximum(suspects, 1), 1)
        channel_flows = np.maximum(np.rint(flows * kept_share), np.bincount(channel)[channel]).astype(np.int32)
        return Census(
            load=HostLoad(*load),
            is_complete=(places != MISSING) & (load == held).all(axis=0),
            channel_flows=channel_flows,
            kept_share=np.where(excerpt.crowd == MISSING, 1, excerpt.plan.crowds.shares[excerpt.crowd]),
            even_sample=self.even_sample,
        )


def count_all(every: Sequence[Placed], core: Excerpt, even_sample: Store, tasks: Tasks) -> Counts:
    hosts, channels = np.unique(host_keys(core.store.hosts())), np.unique(core.channels)
    load, flows = (np.zeros((2, len(keys)), np.int64) for keys in (hosts, channels))
    count = partial(_count, tasks.spill.keep([(hosts, channels)]), core.plan.crowds.suspicion.suspect_from)
    for counted in tasks.map(count, every):
        for total, (places, counts) in zip((*load, *flows), counted, strict=True):
            total[places] += counts
    return Counts(hosts, load, channels, flows, even_sample)


def _count(
    keys: Kept[tuple[np.ndarray, np.ndarray]], suspect_from: float, segment: Placed
) -> list[tuple[np.ndarray, np.ndarray]]:
    view, (hosts, channels) = View(segment, with_events=False), keys[0]
    channel = places_among(channels, view.channels)
    ends = places_among(hosts, np.concatenate(view.ends)).reshape(2, -1)
    counted = (*ends, channel, channel[view.scores.score >= suspect_from])
    return [np.unique_counts(places[places != MISSING]) for places in counted]
