"""Training graphs that are composed, not only replayed.

Most real attack captures hold nothing but the attack, and most benign ones are short. A scene is a real or simulated
piece of traffic, changed at random and set among others, so that neither company nor its absence gives a label away.
Features are measured on the whole scene; the graph is a small sample of it, in which each piece weighs about the same.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from nidscli.features.extraction import extract_features
from nidscli.features.orientation import began_at_server, turn
from nidscli.flows.labelled import LabelledCapture
from nidscli.flows.table import BENIGN, UNKNOWN, FlowTable, concatenate
from nidscli.graphs.arrays import FlowArrays
from nidscli.networks.config import Config
from nidscli.progress import Progress, no_progress
from nidscli.robustness import traffic
from nidscli.training.corpus import variants
from nidscli.training.corpus.variants import channels, is_attack
from nidscli.training.graphs import LabelledGraph
from nidscli.training.simulator import attacks, ordinary
from nidscli.training.simulator.stage import Stage

Story = Callable[[Stage], None]
_MOST_FLOWS = 4000  # of one piece
_SAMPLED_ATTACKS, _SAMPLED_OTHERS = 10, 20  # flows of one piece in the graph
_COUNTED = {"scan", "dos", "ddos"}  # still plain to see in one direction, or in sampled packets
_FOLLOW_A_SCAN = {"bruteforce", "webattack", "lateral", "dos", "botnet"}
_GOES_OUT = {"botnet": 1, "tunnel": 1, "bruteforce": 0.25, "webattack": 0.25}  # of those that cross the border
_SCAN_PIECE, _COVER_PIECE = 8, 9
_REAL_WEIGHT = 10  # of a scene around a real capture, against a simulated one
_ATTACK_WEIGHT, _BACKDROP_WEIGHT = 2.5, 0.5  # of a piece, against the benign piece that a scene is built around
_PIECE = "piece"  # the column that tells, through every change, where a flow came from


class Composer:
    def __init__(self, captures: Sequence[LabelledCapture], classes: Sequence[str], rng: np.random.Generator) -> None:
        self.classes, self.rng = classes, rng
        self.captures = [capture for capture in captures if len(capture.table)]
        self.tables = [turn(capture.table, began_at_server(capture.table)) for capture in self.captures]
        # A source with many files counts for more than one with few, but far from in proportion.
        files = Counter((capture.source, capture.attack_class) for capture in self.captures)
        self.shares = np.array([files[capture.source, capture.attack_class] ** -0.5 for capture in self.captures])
        self.shares *= [1 + np.log10(len(table)) / 3 for table in self.tables]
        self.backdrop_shares = self.shares * [not is_attack(table).any() for table in self.tables]

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def between(self, low: float, high: float) -> float:
        return float(low * (high / low) ** self.rng.random())

    def simulate(self, stories: Sequence[Story]) -> FlowTable:
        while True:
            stage = Stage(self.rng)
            stories[int(self.rng.integers(len(stories)))](stage)
            if len(table := stage.table()):
                return table

    def backdrop(self) -> FlowTable:
        if not self.backdrop_shares.any() or self.chance(0.35):
            return self.simulate(ordinary.STORIES)
        chosen = self.rng.choice(len(self.tables), p=self.backdrop_shares / self.backdrop_shares.sum())
        return variants.shorten(self.tables[chosen], _MOST_FLOWS // 2, self.rng)

    def graph(self, piece: FlowTable) -> LabelledGraph:
        piece = variants.shorten(piece, _MOST_FLOWS, self.rng)
        attack = next(iter(_attacks_in(piece)), None)
        scene = _numbered(self._vary_attack(piece, attack) if attack else self._vary_benign(piece), 0)
        if attack in _FOLLOW_A_SCAN and self.chance(0.2):
            scan = _numbered(self.simulate([attacks.probing.port_scan]), _SCAN_PIECE)
            scene = variants.precede(scene, scan, int(self.between(1e3, 2e6)), self.rng, from_server=attack == "botnet")
        for number in range(1, 1 + self.rng.choice([0, 0, 1, 1, 2, 3] if attack else [0, 0, 0, 1, 2])):
            hostile = self.chance(0.3)
            other = self.simulate(attacks.STORIES) if hostile else self.backdrop()
            scene = variants.merge(scene, _numbered(other, number), self.rng, self.chance(0.3 if hostile else 0.8))
        if self.chance(0.3 if attack else 0.15):  # benign traffic too, or cover itself would be the sign of an attack
            scene = self._diluted(scene)
        return self._sample(self._through_a_sensor(scene))

    def _diluted(self, scene: FlowTable) -> FlowTable:
        rows = is_attack(scene)
        if not rows.any():
            rows = (channel := channels(scene)) == self.rng.choice(channel)
        copies = min(self.between(1, 15), _MOST_FLOWS / rows.sum())
        return traffic.dilute(scene, rows, copies, self.rng, benign=self.cover if self.chance(0.6) else self.backdrop())

    @cached_property
    def cover(self) -> FlowTable:
        """A few flows each of many kinds of ordinary traffic."""
        return concatenate([variants.shorten(self.backdrop(), 20, self.rng) for _ in range(100)])

    def _vary_attack(self, table: FlowTable, attack: str) -> FlowTable:
        rng = self.rng
        if self.chance(0.25):
            table = table.take(is_attack(table))
        least = 150 if attack in ("dos", "ddos") else 30
        if (count := is_attack(table).sum()) > least and self.chance(0.4):
            kept = self.between(least, count) / count
            thinned = table.take(~is_attack(table) | (rng.random(len(table)) < kept))
            table = thinned if self.chance(0.3) else variants.shorten(table, int(len(table) * kept), rng)
        if self.chance(0.25):
            table = traffic.slow(table, is_attack(table), self.between(1.5, 100 if attack == "scan" else 14), rng)
        if self.chance(0.12):
            table = traffic.delay(table, is_attack(table), self.between(0.05, 10), rng)
        if self.chance(0.22):
            table = traffic.pad(table, is_attack(table), self.between(2, 1000), rng)
        if attack in ("scan", "bruteforce") and is_attack(table).sum() > 100 and self.chance(0.06):
            table = traffic.spread(table, is_attack(table), self.between(2, 8), rng)
        rows = is_attack(table)
        if attack in ("bruteforce", "webattack", "botnet", "dos", "ddos") and self.chance(0.12):
            table = variants.move_port(table, rows, int(self.between(1024, 32_000)))
        if attack != "lateral" and self.chance(0.3):
            end = "dst_ip" if self.chance(_GOES_OUT.get(attack, 0.5)) else "src_ip"
            table = variants.make_public(table, table[end][rows], rng)
        return table

    def _vary_benign(self, table: FlowTable) -> FlowTable:
        if self.chance(0.3):
            table = variants.isolate(table, self.rng)
        elif self.chance(0.3):
            table = variants.shorten(table, int(self.between(1, len(table))) + 1, self.rng)
        if self.chance(0.06):
            table = variants.move_port(table, np.ones(len(table), bool), int(self.between(1024, 32_000)))
        # Were attacks alone ever slowed or padded, the traces of that would be learnt as attacks.
        if self.chance(0.12):
            table = traffic.slow(table, np.ones(len(table), bool), self.between(1.5, 10), self.rng)
        if self.chance(0.1):
            table = traffic.pad(table, np.ones(len(table), bool), self.between(4, 40), self.rng)
        return table

    def _through_a_sensor(self, scene: FlowTable) -> FlowTable:
        if self.chance(0.08):
            scene = variants.make_public(scene, np.arange(len(scene.hosts)), self.rng)
        if set(present := _attacks_in(scene)) <= _COUNTED:
            if self.chance(0.06):
                return variants.sample_packets(scene, int(self.between(10, 5000)), self.rng)
            if self.chance(0.08):
                seen = variants.one_way(scene, np.full(len(scene), not present and self.chance(0.5)))
                scene = seen if len(seen) else scene
        if self.chance(0.04):
            return variants.totals_only(scene)
        return variants.reduce_fields(scene, self.rng.choice(list(variants.LACKING), p=[0.55, 0.38, 0.07]))

    def _sample(self, scene: FlowTable) -> LabelledGraph:
        assert scene.labels is not None
        features, hostile = extract_features(scene), is_attack(scene)
        channel = channels(features.table)
        # A race in which the flows of a large channel run slower, so that its rarer neighbours are drawn too.
        arrival = self.rng.exponential(size=len(scene)) * np.bincount(channel)[channel] ** 0.6
        piece = np.nan_to_num(scene.own[_PIECE], nan=_COVER_PIECE).astype(int) * 2 + hostile
        weights = np.zeros(len(scene), np.float32)
        for number in np.unique(piece):
            rows = np.flatnonzero(piece == number)
            rows = rows[np.argsort(arrival[rows])[: _SAMPLED_ATTACKS if number % 2 else _SAMPLED_OTHERS]]
            if number % 2:
                weights[rows] = len(rows) ** -0.9 * _ATTACK_WEIGHT
            else:
                weights[rows] = len(rows) ** -0.6 * (1 if number < 2 else _BACKDROP_WEIGHT)
        rows = np.flatnonzero(weights)
        numbers = {BENIGN: 0} | {name: index for index, name in enumerate(self.classes, 1)}
        table = features.table
        flows = FlowArrays(
            flow=features.flow(rows),
            context=features.context(rows).astype(np.uint8),
            src=table["src_ip"][rows],
            dst=table["dst_ip"][rows],
        )
        labels = np.array([numbers.get(label, -1) for label in scene.labels[rows]])
        return LabelledGraph(flows=flows, labels=labels, weights=weights[rows])


def _attacks_in(table: FlowTable) -> list[str]:
    assert table.labels is not None
    return sorted(set(table.labels) - {BENIGN, UNKNOWN})


def _numbered(table: FlowTable, piece: int) -> FlowTable:
    return replace(table, own={_PIECE: np.full(len(table), piece, np.float32)}, names={})


def compose(
    captures: Sequence[LabelledCapture],
    classes: Sequence[str],
    config: Config,
    rng: np.random.Generator,
    progress: Progress = no_progress,
) -> list[LabelledGraph]:
    """Scenes around the real captures, then around simulated attacks and ordinary traffic in turn."""
    composer = Composer(captures, classes, rng)
    real = np.repeat(np.arange(len(composer.tables)), np.ceil(config.scenes * composer.shares).astype(int))
    graphs = []
    for done in range(total := round(len(real) * (1 + config.simulated))):
        if done < len(real):
            piece = composer.tables[real[done]]
        else:
            piece = composer.simulate(attacks.STORIES if done % 2 else ordinary.STORIES)
        graph = composer.graph(piece)
        graphs.append(replace(graph, weights=graph.weights * (_REAL_WEIGHT if done < len(real) else 1)))
        progress("Composing training graphs", done + 1, total)
    return graphs
