"""Where things go in the HTML report's timeline and host graph. The templates turn them into SVG."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from nidscli.findings.finding import EPOCH, Finding
from nidscli.report.document import ScanDocument
from nidscli.text import amount

_LANES, _GRAPHED_FINDINGS, _GRAPHED_HOSTS, _HOSTS_A_SIDE = 10, 12, 16, 3
_TICKS = 8
_TICK_STEPS_S = (0.001, 0.01, 0.1, 1, 5, 15, 60, 300, 900, 3600, 10_800, 21_600, 86_400)
NODE_WIDTH, NODE_HEIGHT = 116, 24
_COLUMN, _ROW, _LAST_COLUMN = 216, 40, 3
_LONGEST_LABEL = 16
_LINE, _ARROW = 12, 7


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


@dataclass
class Link:
    """All that one host did to another."""

    source: Node
    target: Node
    worst: Finding
    attention: float = 0  # the highest among the top edges
    classes: list[str] = field(default_factory=list)  # a finding names its class on one of its links

    @property
    def path(self) -> str:
        x1, y1, x2, y2 = self.source.x + NODE_WIDTH, self.source.y, self.target.x - _ARROW, self.target.y
        if self.target.column <= self.source.column:  # back against the flow of the picture, so round underneath
            x1, x2 = self.source.x + NODE_WIDTH / 2, self.target.x + NODE_WIDTH * 0.8
            y1, y2 = y1 + NODE_HEIGHT / 2, y2 + NODE_HEIGHT / 2 + _ARROW
            return f"M{x1:.0f} {y1:.0f}C{x1:.0f} {y1 + 24:.0f} {x2 + 24:.0f} {y2 + 24:.0f} {x2:.0f} {y2:.0f}"
        level = x2 - 50
        bend = (x1 + level) / 2
        return f"M{x1:.0f} {y1:.0f}C{bend:.0f} {y1:.0f} {bend:.0f} {y2:.0f} {level:.0f} {y2:.0f}H{x2:.0f}"

    @property
    def labels(self) -> list[tuple[str, float, float]]:
        """Stacked above the arrow's head, where the line is level."""
        x, y = self.target.x - _ARROW - 2, self.target.y - 7
        if self.target.column <= self.source.column:
            x, y = self.target.x + NODE_WIDTH * 0.7, y + _ROW
        return [(name, x, y - _LINE * number) for number, name in enumerate(reversed(self.classes))]


@dataclass(frozen=True)
class HostGraph:
    nodes: list[Node]
    links: list[Link]
    strongest: float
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
    findings, names = list[Finding](), set[str]()
    for finding in (one for one in document.findings[:_GRAPHED_FINDINGS] if one.sources and one.targets):
        names.update(*_pairs(finding))
        if len(names) <= _GRAPHED_HOSTS:
            findings.append(finding)
    if not findings:
        return None
    home = {address for finding in findings for address in finding.affected_hosts}
    nodes: dict[str, Node] = {}
    links: dict[tuple[str, str], Link] = {}
    for finding in sorted(findings, key=lambda finding: finding.first_seen or EPOCH):
        for number, ((source, target), attention) in enumerate(_pairs(finding).items()):
            for name in (source, target):
                column = 0 if name == source else min(nodes[source].column + 1, _LAST_COLUMN)
                label, _, crowd_of = name.partition(" of ")
                label = label if len(label) <= _LONGEST_LABEL or crowd_of else f"{label[:6]}…{label[-9:]}"
                nodes.setdefault(name, Node(name, label, column, name in home, bool(crowd_of)))
            link = links.setdefault((source, target), Link(nodes[source], nodes[target], finding))
            link.worst = min(link.worst, finding, key=findings.index)
            link.attention = max(link.attention, attention)
            if number == 0 and finding.attack_class not in link.classes:
                link.classes.append(finding.attack_class)
    height = _place(list(nodes.values()), list(links.values()))
    width = max(node.x for node in nodes.values()) + NODE_WIDTH + 2
    strongest = max(link.attention for link in links.values()) or 1
    return HostGraph(list(nodes.values()), list(links.values()), strongest, width, height, len(findings))


def _pairs(finding: Finding) -> dict[tuple[str, str], float]:
    """The highest attention between each source and target among the top edges, then a crowd for the other hosts.

    A resolver or a proxy is drawn as the domain that lay behind it.
    """
    pairs: dict[tuple[str, str], float] = {}
    for edge in finding.top_edges:
        if edge.src_ip and edge.dst_ip:
            forward = edge.src_ip in finding.sources or edge.dst_ip in finding.targets
            pair = (edge.src_ip, edge.dst_ip) if forward else (edge.dst_ip, edge.src_ip)
            if pair in pairs or len(pairs) < _HOSTS_A_SIDE:
                pairs[pair] = max(pairs.get(pair, 0), edge.attention)
    source, target = next(iter(pairs), (finding.sources[0], finding.targets[0]))
    if finding.target_count <= _HOSTS_A_SIDE:  # so few are all named, whichever flows ranked highest
        drawn = {pair[1] for pair in pairs}
        pairs |= {(source, other): 0 for other in finding.targets if other not in drawn}
    sources, targets = ({pair[end] for pair in pairs} for end in (0, 1))
    if (others := finding.source_count - len(sources)) > 0:
        pairs[f"{amount(others, 'more host')} of {finding.id}", target] = 0
    if (others := finding.target_count - len(targets)) > 0:
        pairs[source, f"{amount(others, 'other host')} of {finding.id}"] = 0
    if not (far_end := next(iter(finding.indicators.domains), None)):
        return pairs
    return {(one, far_end if other in finding.relays else other): weight for (one, other), weight in pairs.items()}


def _place(nodes: list[Node], links: list[Link]) -> float:
    """Column by column, each host level with those that reached it, or as near below as there is room."""
    columns, height = max(node.column for node in nodes) + 1, 0.0
    for column in range(columns):
        arriving = {
            node.name: [link for link in links if link.target is node and link.source.column < column] for node in nodes
        }
        level = {name: sum(link.source.y for link in some) / max(len(some), 1) for name, some in arriving.items()}
        free = 0.0
        for node in sorted((node for node in nodes if node.column == column), key=lambda node: level[node.name]):
            above = _ROW / 2 + _LINE * max((len(link.classes[1:]) for link in arriving[node.name]), default=0)
            node.x = 1 + column * _COLUMN * (2 if columns == 2 else 1)
            node.y = max(free + above, level[node.name])
            free = node.y + _ROW / 2
        height = max(height, free)
    return height + _ROW / 2
