"""Where things go in the HTML report's timeline and host graph. The templates turn them into SVG."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from nidscli.findings.finding import EPOCH, Finding
from nidscli.report.document import ScanDocument
from nidscli.text import amount

_LANES, _GRAPHED_FINDINGS, _HOSTS_A_SIDE = 10, 8, 3
_TICKS = 8
_TICK_STEPS_S = (0.001, 0.01, 0.1, 1, 5, 15, 60, 300, 900, 3600, 10_800, 21_600, 86_400)
NODE_WIDTH, NODE_HEIGHT = 116, 24
_COLUMN, _ROW, _LAST_COLUMN = 216, 40, 3
_LONGEST_LABEL = 16
_LANE_GAP = 22  # between two links of the same hosts


@dataclass(frozen=True)
class Timeline:
    """Positions and heights are shares, from 0 to 1."""

    bars: list[tuple[float, float, int, int]]  # the height of all flows and of attack flows, then their numbers
    ticks: list[tuple[float, str]]
    lanes: list[tuple[Finding, float, float]]  # from and to


@dataclass
class Node:
    name: str
    label: str
    column: int
    home: bool
    crowd: bool  # stands for the hosts that are not drawn
    x: float = 0
    y: float = 0


@dataclass(frozen=True)
class Link:
    finding: Finding
    path: str
    attention: float | None  # None for a crowd
    width: float
    label_at: tuple[float, float] | None


@dataclass(frozen=True)
class HostGraph:
    nodes: list[Node]
    links: list[Link]
    width: float
    height: float
    findings: int


def timeline(document: ScanDocument) -> Timeline | None:
    activity, start = document.activity, document.summary.first_seen
    if activity is None or start is None:
        return None
    length = timedelta(milliseconds=activity.step_ms * len(activity.flows))
    tallest = math.log1p(max(activity.flows))
    bars = [
        (height := math.log1p(flows) / tallest, height * attacks / max(flows, 1), flows, attacks)
        for flows, attacks in zip(activity.flows, activity.attack_flows, strict=True)
    ]
    lanes = [
        (finding, (finding.first_seen - start) / length, (finding.last_seen - start) / length)
        for finding in document.findings[:_LANES]
        if finding.first_seen and finding.last_seen
    ]
    return Timeline(bars, list(_ticks(start, length.total_seconds())), sorted(lanes, key=lambda lane: lane[1]))


def _ticks(start: datetime, seconds: float) -> Iterator[tuple[float, str]]:
    days = 86_400 * math.ceil(seconds / 86_400 / _TICKS)
    step = next((step for step in _TICK_STEPS_S if seconds / step <= _TICKS), days)
    offset = -start.timestamp() % step
    while offset < seconds and offset < (datetime.max - start.replace(tzinfo=None)).total_seconds():
        text = (start + timedelta(seconds=round(offset, 3))).isoformat(" ", "milliseconds")
        clock = text[11:23] if step < 1 else text[11:19] if step < 60 else text[11:16]
        yield offset / seconds, text[:10] if step >= 86_400 else text[5:16] if seconds > 86_400 else clock
        offset += step


def host_graph(document: ScanDocument) -> HostGraph | None:
    """The worst findings' hosts from left to right, in the order in which the attacks reached them."""
    findings = [finding for finding in document.findings[:_GRAPHED_FINDINGS] if finding.sources and finding.targets]
    if not findings:
        return None
    home = {address for finding in findings for address in finding.affected_hosts}
    nodes: dict[str, Node] = {}
    joins = []
    for finding in sorted(findings, key=lambda finding: finding.first_seen or EPOCH):
        for (source, target), attention in _pairs(finding).items():
            for name in (source, target):
                column = 0 if name == source else min(nodes[source].column + 1, _LAST_COLUMN)
                label, _, crowd_of = name.partition(" of ")
                label = label if len(label) <= _LONGEST_LABEL or crowd_of else f"{label[:6]}…{label[-9:]}"
                nodes.setdefault(name, Node(name, label, column, name in home, bool(crowd_of)))
            joins.append((finding, nodes[source], nodes[target], attention))
    height = _place(nodes, [(source, target) for _, source, target, _ in joins])
    width = max(node.x for node in nodes.values()) + NODE_WIDTH + 2
    return HostGraph(list(nodes.values()), list(_links(joins)), width, height, len(findings))


def _pairs(finding: Finding) -> dict[tuple[str, str], float | None]:
    """The highest attention between each source and target among the top edges, then a crowd for the other hosts."""
    pairs: dict[tuple[str, str], float | None] = {}
    for edge in finding.top_edges:
        if edge.src_ip and edge.dst_ip:
            forward = edge.src_ip in finding.sources or edge.dst_ip in finding.targets
            pair = (edge.src_ip, edge.dst_ip) if forward else (edge.dst_ip, edge.src_ip)
            if pair in pairs or len(pairs) < _HOSTS_A_SIDE:
                pairs[pair] = max(pairs.get(pair) or 0, edge.attention)
    source, target = next(iter(pairs), (finding.sources[0], finding.targets[0]))
    sources, targets = ({pair[end] for pair in pairs} for end in (0, 1))
    if (others := finding.source_count - len(sources)) > 0:
        pairs[f"{amount(others, 'more host')} of {finding.id}", target] = None
    if (others := finding.target_count - len(targets)) > 0:
        pairs[source, f"{amount(others, 'other host')} of {finding.id}"] = None
    return pairs


def _place(nodes: dict[str, Node], joins: list[tuple[Node, Node]]) -> float:
    """Each host sits level with the hosts that reached it, or as near below as there is room."""
    senders, receivers = defaultdict(list), Counter(source.name for source, _ in joins)
    for source, target in joins:
        senders[target.name].append(source)
    free: dict[int, float] = defaultdict(lambda: float(_ROW) / 2)
    for node in sorted(nodes.values(), key=lambda node: node.column):
        levels = [
            sender.y - _ROW * (receivers[sender.name] > 1)
            for sender in senders[node.name]
            if sender.column < node.column
        ]
        lowest = free[node.column] + _ROW * (receivers[node.name] > 1) / 2
        node.x, node.y = 1 + node.column * _COLUMN, max(lowest, sum(levels) / max(len(levels), 1))
        free[node.column] = node.y + _ROW * (1.5 if receivers[node.name] > 1 else 1)
    return max(node.y for node in nodes.values()) + _ROW


def _links(joins: list[tuple[Finding, Node, Node, float | None]]) -> Iterator[Link]:
    strongest = max((attention or 0 for *_, attention in joins), default=0) or 1
    between = Counter((source.name, target.name) for _, source, target, _ in joins)
    drawn, labelled = Counter[tuple[str, str]](), set()
    for finding, source, target, attention in joins:
        pair = source.name, target.name
        bend = _LANE_GAP * (drawn[pair] - (between[pair] - 1) / 2) * 4 / 3
        drawn[pair] += 1
        x1, y1, x2, y2 = source.x + NODE_WIDTH, source.y, target.x - 7, target.y
        if target.column <= source.column:  # back against the flow of the picture
            x1, y1, x2, y2 = (
                source.x + NODE_WIDTH / 2,
                y1 + NODE_HEIGHT / 2,
                target.x + NODE_WIDTH / 2,
                y2 + NODE_HEIGHT / 2 + 7,
            )
            bend += _ROW * 0.6
        middle = (x1 + x2) / 2
        path = f"M{x1:.0f} {y1:.0f}C{middle:.0f} {y1 + bend:.0f} {middle:.0f} {y2 + bend:.0f} {x2:.0f} {y2:.0f}"
        label_at = None if finding.id in labelled else (middle, (y1 + y2) / 2 + 0.75 * bend - 6)
        labelled.add(finding.id)
        yield Link(finding, path, attention, 1 + 4 * (attention or 0) / strongest, label_at)
