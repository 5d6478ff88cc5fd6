"""Augmented samples: the training graphs of a corpus.

Most real attack captures hold nothing but the attack, and most benign ones are short. A sample is a real or simulated
piece of traffic, changed at random and set among others, so that neither company nor its absence gives a label away.
Context features are measured on the whole sample; its graph is a few flows of each piece, which weigh about the same.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from nidscli.features.context import channel_keys
from nidscli.features.extraction import protocol_features
from nidscli.features.orientation import began_at_server, turn
from nidscli.findings.classes import AttackClass, attack_class
from nidscli.flows.content_order import hashed, row_hashes
from nidscli.flows.labelled import LabelledCapture, is_attack
from nidscli.flows.table import BENIGN, FIRST_SEEN, UNKNOWN, FlowTable, concatenate
from nidscli.graphs.arrays import FlowArrays
from nidscli.progress import Progress, no_progress
from nidscli.robustness import traffic
from nidscli.robustness.disguises import DISGUISES, in_turn
from nidscli.robustness.lookups import attack_lookups
from nidscli.robustness.pinned import pin, pinned_features, unpin
from nidscli.training.cache import READING_CODE, Cache
from nidscli.training.corpus import augmentations
from nidscli.training.graphs import LabelledGraph
from nidscli.training.settings import AugmentationSettings, Recipe
from nidscli.training.simulator import attacks, ordinary
from nidscli.training.simulator.simulation import TOGETHER, Story, simulate
from nidscli.training.splits import labels_of

_MOST_FLOWS = 4000  # of one piece
_SAMPLED_ATTACKS, _SAMPLED_OTHERS = 10, 20  # flows of one piece in the graph
_DISGUISED_FORMS, _MOST_DISGUISED_FLOWS = 3, 20_000  # of each attack capture, and the largest that has any
_WORN = 0.75  # the chance of each disguise in such a form. They do most harm together
_SCAN_PIECE, _COVER_PIECE = 8, 9
_REAL_WEIGHT = 3  # of a sample around a real capture, against a simulated one
_ATTACK_WEIGHT, _BACKGROUND_WEIGHT = 2.5, 0.5  # of a piece, against the benign piece that a sample is built around
_NEW_COMPANY = 100  # once so many stories have been told as company, every second one is new
_PIECE = "piece"  # the column that tells, through every change, where a flow came from
_NEEDED = ("src_ip", "dst_ip", "dst_port", FIRST_SEEN, "src2dst_packets")
_CODE = (  # that samples depend on
    *READING_CODE,
    "features",
    "training/simulator",
    "robustness",
    "findings/classes.py",
    *(f"training/corpus/{name}.py" for name in ("augmentations", "samples")),
)


def can_augment(captures: Sequence[LabelledCapture], recipe: Recipe) -> bool:
    return (
        recipe.augmentation.augmented_samples > 0
        and not recipe.network.paper
        and all(capture.from_manifest and has_needed_columns(capture.table) for capture in captures)
    )


def has_needed_columns(table: FlowTable) -> bool:
    return not table.own and all(name in table for name in _NEEDED)


def real_piece(capture: LabelledCapture) -> FlowTable:
    """Its flows, client first and with their protocol features. Look-ups of the attacker's names lose their label."""
    table = pin(capture.table, protocol_features(capture.table, capture.events))
    lookups = attack_lookups(capture.table, capture.events, is_attack(capture.table))
    table = replace(table, labels=np.where(lookups, UNKNOWN, labels_of(capture)))
    return turn(table, began_at_server(table))


def disguised_piece(capture: LabelledCapture, rng: np.random.Generator) -> FlowTable:
    """The same, with some of the disguises on its attack."""
    table = turn(capture.table, began_at_server(capture.table))
    chosen = [disguise for disguise in DISGUISES if rng.random() < _WORN]
    table, events = in_turn(chosen, table, capture.events, is_attack(table), rng)
    return real_piece(replace(capture, table=table, events=events))


def capture_shares(captures: Sequence[LabelledCapture]) -> np.ndarray:
    """A source with many files counts for more than one with few, but far from in proportion; so does a long file."""
    files = Counter((capture.source, capture.attack_class) for capture in captures)
    return np.array([files[c.source, c.attack_class] ** -0.5 * (1 + np.log10(len(c.table)) / 3) for c in captures])


class Composer:
    def __init__(
        self,
        pieces: Sequence[FlowTable],
        shares: np.ndarray,
        classes: Sequence[str],
        settings: AugmentationSettings,
        rng: np.random.Generator,
    ) -> None:
        """`pieces` are real tables. Those without attacks serve as background, as often as their `shares` say."""
        self.pieces, self.classes, self.settings, self.rng = pieces, classes, settings, rng
        self.attack_rows = [np.flatnonzero(is_attack(piece)) for piece in pieces]
        self.background_shares = shares * [not len(rows) for rows in self.attack_rows]
        self._untold: dict[tuple[Story, ...], list[FlowTable]] = defaultdict(list)
        self._told: dict[tuple[Story, ...], list[FlowTable]] = defaultdict(list)

    def real(self, number: int, flows: int = _MOST_FLOWS) -> FlowTable:
        return augmentations.shorten(self.pieces[number], flows, self.rng, self.attack_rows[number])

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def between(self, low: float, high: float) -> float:
        return float(low * (high / low) ** self.rng.random())

    def simulate(self, stories: Sequence[Story]) -> FlowTable:
        """One of these stories, newly told."""
        if not (waiting := self._untold[tuple(stories)]):
            drawn = [stories[number] for number in self.rng.integers(len(stories), size=TOGETHER)]
            waiting += [pin(table, protocol) for table, protocol in simulate(drawn, self.rng)]
        return waiting.pop()

    def company(self, stories: Sequence[Story]) -> FlowTable:
        """The same, but told again and again, since it only stands beside a sample's own piece."""
        told = self._told[tuple(stories)]
        if self.chance(_NEW_COMPANY / (_NEW_COMPANY + len(told))):
            told.append(self.simulate(stories))
            return told[-1]
        return told[self.rng.integers(len(told))]

    def background(self) -> FlowTable:
        if not self.background_shares.any() or self.chance(0.35):
            return self.company(ordinary.STORIES)
        chosen = self.rng.choice(len(self.pieces), p=self.background_shares / self.background_shares.sum())
        return self.real(chosen, _MOST_FLOWS // 2)

    def graph(self, piece: FlowTable) -> LabelledGraph:
        piece = augmentations.shorten(piece, _MOST_FLOWS, self.rng)
        attack = next(iter(_attacks_in(piece)), None)
        infects = attack is not None and attack.pattern == "infection"
        sample = _numbered(self._vary_attack(piece, attack) if attack else self._vary_benign(piece), 0)
        if attack and (attack.break_in or infects) and self.chance(0.2):
            scan = _numbered(self.company([attacks.probing.port_scan]), _SCAN_PIECE)
            sample = augmentations.precede(sample, scan, int(self.between(1e3, 2e6)), self.rng, from_server=infects)
        for number in range(1, 1 + self.rng.choice([0, 0, 1, 1, 2, 3] if attack else [0, 0, 0, 1, 2])):
            hostile = self.chance(0.3)
            other = self.company(attacks.STORIES) if hostile else self.background()
            sample = augmentations.merge(
                sample, _numbered(other, number), self.rng, self.chance(0.3 if hostile else 0.8)
            )
        if self.chance(0.3 if attack else 0.15):  # benign traffic too, or cover itself would be the sign of an attack
            sample = self._diluted(sample)
        return self._graph_of(self._through_a_sensor(sample))

    def _diluted(self, sample: FlowTable) -> FlowTable:
        rows = is_attack(sample)
        if not rows.any():
            rows = (channel := channel_keys(sample)) == self.rng.choice(channel)
        copies = min(self.between(1, 15), _MOST_FLOWS / rows.sum())
        return traffic.dilute(
            sample, rows, copies, self.rng, benign=self.cover if self.chance(0.6) else self.background()
        )

    @cached_property
    def cover(self) -> FlowTable:
        """A few flows each of many kinds of ordinary traffic."""
        return concatenate([augmentations.shorten(self.background(), 20, self.rng) for _ in range(100)])

    def _vary_attack(self, table: FlowTable, attack: AttackClass) -> FlowTable:
        rng = self.rng
        if self.chance(0.25):
            table = table.take(is_attack(table))
        least = 150 if attack.pattern == "flood" else 30
        if (count := is_attack(table).sum()) > least and self.chance(0.4):
            kept = self.between(least, count) / count
            thinned = table.take(~is_attack(table) | (rng.random(len(table)) < kept))
            table = thinned if self.chance(0.3) else augmentations.shorten(table, int(len(table) * kept), rng)
        if self.chance(0.25):
            table = traffic.slow(
                table, is_attack(table), self.between(1.5, 100 if attack.pattern == "probe" else 14), rng
            )
        if self.chance(0.12):
            table = traffic.delay(table, is_attack(table), self.between(0.05, 10), rng)
        if self.chance(0.22):
            table = traffic.pad(table, is_attack(table), self.between(2, 1000), rng)
        if self.chance(0.1):
            table = traffic.jitter(table, is_attack(table), rng.uniform(0.1, 0.6), rng)
        if (attack.pattern == "probe" or attack.tries_logins) and is_attack(table).sum() > 100 and self.chance(0.1):
            table = traffic.spread(table, is_attack(table), self.between(2, min(100, is_attack(table).sum() / 5)), rng)
        rows = is_attack(table)
        if attack.on_any_port and self.chance(0.12):
            table = augmentations.move_port(table, rows, int(self.between(1024, 32_000)))
        if not attack.stays_inside and self.chance(0.3):
            end = "dst_ip" if self.chance(1 if attack.calls_out else 0.25 if attack.break_in else 0.5) else "src_ip"
            table = augmentations.make_public(table, table[end][rows], rng)
        return table

    def _vary_benign(self, table: FlowTable) -> FlowTable:
        if self.chance(0.3):
            table = augmentations.isolate(table, self.rng)
        elif self.chance(0.3):
            table = augmentations.shorten(table, int(self.between(1, len(table))) + 1, self.rng)
        if self.chance(0.06):
            table = augmentations.move_port(table, np.ones(len(table), bool), int(self.between(1024, 32_000)))
        # Were attacks alone ever slowed or padded, the traces of that would be learnt as attacks.
        if self.chance(0.12):
            table = traffic.slow(table, np.ones(len(table), bool), self.between(1.5, 10), self.rng)
        if self.chance(0.1):
            table = traffic.pad(table, np.ones(len(table), bool), self.between(4, 40), self.rng)
        return table

    def _through_a_sensor(self, sample: FlowTable) -> FlowTable:
        if self.chance(0.08):
            sample = augmentations.make_public(sample, np.arange(len(sample.hosts)), self.rng)
        present = _attacks_in(sample)
        if all(attack.pattern in ("probe", "flood") for attack in present):  # plain to see even so
            if self.chance(0.06):
                return augmentations.sample_packets(unpin(sample), int(self.between(10, 5000)), self.rng)
            if self.chance(0.08):
                seen = augmentations.one_way(unpin(sample), np.full(len(sample), not present and self.chance(0.5)))
                sample = seen if len(seen) else sample
        if self.chance(0.04):
            return augmentations.totals_only(unpin(sample))
        hidden = self.chance(self.settings.hide_protocols)
        view = self.rng.choice(list(augmentations.LACKING), p=[0.2, 0.62, 0.18] if hidden else [0.78, 0.22, 0])
        if hidden or view == "netflow":
            sample = unpin(sample) if hidden else augmentations.as_logged(sample)
        return augmentations.reduce_fields(sample, view)

    def _graph_of(self, sample: FlowTable) -> LabelledGraph:
        assert sample.labels is not None
        features, hostile = pinned_features(sample), is_attack(sample)
        channel = channel_keys(turn(sample, features.turned))
        # Weighted sampling without replacement, by exponential keys. Flows of a large channel weigh less each.
        keys = self.rng.exponential(size=len(sample)) * np.bincount(channel)[channel] ** 0.6
        piece = np.nan_to_num(sample.own[_PIECE], nan=_COVER_PIECE).astype(int) * 2 + hostile
        weights = np.zeros(len(sample), np.float32)
        for number in np.unique(piece):
            rows = np.flatnonzero(piece == number)
            rows = rows[np.argsort(keys[rows])[: _SAMPLED_ATTACKS if number % 2 else _SAMPLED_OTHERS]]
            if number % 2:
                weights[rows] = len(rows) ** -0.9 * _ATTACK_WEIGHT
            else:
                weights[rows] = len(rows) ** -0.6 * (1 if number < 2 else _BACKGROUND_WEIGHT)
        rows = np.flatnonzero(weights)
        numbers = {BENIGN: 0} | {name: index for index, name in enumerate(self.classes, 1)}
        flows = FlowArrays(
            flow=features.flow(rows),
            context=features.context(rows).astype(np.uint8),
            src=features["src_ip"][rows],
            dst=features["dst_ip"][rows],
        )
        labels = np.array([numbers.get(label, -1) for label in sample.labels[rows]])
        return LabelledGraph(flows=flows, labels=labels, weights=weights[rows])


def _attacks_in(table: FlowTable) -> list[AttackClass]:
    assert table.labels is not None
    return list(map(attack_class, sorted(set(table.labels) - {BENIGN, UNKNOWN})))


def _numbered(table: FlowTable, piece: int) -> FlowTable:
    return replace(table, own=table.own | {_PIECE: np.full(len(table), piece, np.float32)})


def augmented_samples(
    captures: Sequence[LabelledCapture],
    classes: Sequence[str],
    recipe: Recipe,
    purpose: int,
    cache: Cache = Cache(),  # noqa: B008 - it is frozen
    progress: Progress = no_progress,
) -> list[LabelledGraph]:
    """Samples around the real captures, then around simulated attacks and ordinary traffic in turn.

    They do not depend on the architecture. `purpose` picks the random numbers.
    """
    settings, captures = recipe.augmentation, [capture for capture in captures if len(capture.table)]

    def key() -> object:
        used = settings.model_dump(include={"augmented_samples", "simulated", "disguised", "hide_protocols"})
        return used, recipe.loop.seed, purpose, tuple(classes), [_identity(capture) for capture in captures]

    def make() -> list[LabelledGraph]:
        shares = capture_shares(captures)
        composer = Composer([*map(real_piece, captures)], shares, classes, settings, recipe.rng(purpose))
        labelled = [(labels_of(capture) != UNKNOWN).any() for capture in captures]
        real = np.repeat(np.arange(len(captures)), np.ceil(settings.augmented_samples * shares * labelled).astype(int))
        graphs = []

        @lru_cache(_DISGUISED_FORMS)
        def disguised(number: int, form: int) -> FlowTable:
            return disguised_piece(captures[number], composer.rng)

        def piece(number: int) -> FlowTable:
            fits = len(composer.attack_rows[number]) and len(captures[number].table) <= _MOST_DISGUISED_FLOWS
            if fits and composer.chance(settings.disguised):
                return disguised(number, composer.rng.integers(_DISGUISED_FORMS))
            return composer.real(number)

        for done in range(total := round(len(real) * (1 + settings.simulated))):
            if done < len(real):
                graph = composer.graph(piece(real[done]))
                graphs.append(replace(graph, weights=graph.weights * _REAL_WEIGHT))
            else:
                graphs.append(composer.graph(composer.simulate(attacks.STORIES if done % 2 else ordinary.STORIES)))
            progress("Making augmented samples", done + 1, total)
        return graphs

    return cache.get("samples", _CODE, key, make)


def _identity(capture: LabelledCapture) -> tuple[object, ...]:
    content = hashlib.sha256(row_hashes(capture.table).tobytes() + hashed(labels_of(capture)).tobytes())
    return capture.source, capture.attack_class, content.hexdigest(), [account.sha256 for account in capture.accounts]
