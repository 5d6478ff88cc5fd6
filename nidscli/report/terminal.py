"""The report for a person at a terminal: the verdict, the findings, the hosts, then what was read and skipped."""

import textwrap
from collections.abc import Iterator
from itertools import groupby

from rich.console import Console
from rich.text import Text

from nidscli.findings.finding import Finding, Host
from nidscli.report import words
from nidscli.report.document import Input, ScanDocument
from nidscli.text import amount, listing, percent, printable, size

_WIDEST = 110
_LABEL = 12
_HOSTS_IN_A_LIST, _EDGES, _RANKED_HOSTS, _COMPLETE_INPUTS = 3, 3, 5, 8
_LONGEST_FILTER = 300
_COLOURS = {"critical": "bold magenta", "high": "bold red", "medium": "bold yellow", "low": "bold cyan"}


def print_scan(document: ScanDocument, console: Console) -> None:
    page = _Page(min(max(console.width, 40), _WIDEST))
    summary = document.summary
    tone = _COLOURS[document.findings[0].severity] if document.findings else "bold green"
    page.line(summary.verdict, style=tone if summary.complete or document.findings else _COLOURS["medium"])
    for finding in document.findings:
        _finding(page, finding)
    if unlisted := summary.findings - len(document.findings):
        page.heading(f"{amount(unlisted, 'more finding')}, none worse than these: --top {summary.findings} lists all.")
    if document.hosts:
        page.heading("Hosts to look at")
        hosts = document.hosts[:_RANKED_HOSTS]
        width = max(len(host.address) for host in hosts) + 4
        for host in hosts:
            page.line(_story(host), label=f"  {host.address}".ljust(width), label_style="")
    if summary.allowed:
        page.heading("Hidden by the allow-list")
        for rule in summary.allowed:
            if rule.flows:
                page.line(f"{amount(rule.findings, 'finding')}, {amount(rule.flows, 'flow')}: {rule.reason}", "  ")
        if unused := sum(not rule.flows for rule in summary.allowed):
            page.line(f"{amount(unused, 'rule')} hid nothing.", "  ")
    _reading(page, document)
    console.print(Text("\n").join(page.lines), soft_wrap=True)


class _Page:
    def __init__(self, width: int) -> None:
        self.width, self.lines = width, list[Text]()

    def line(self, text: str, label: str = "", style: str = "", label_style: str = "dim") -> None:
        """`text` is wrapped in the room to the right of `label`."""
        room = max(self.width - len(label), 20)
        for part in textwrap.wrap(printable(text), room, break_on_hyphens=False):
            self.lines.append(Text.assemble((label, label_style), (part, style)))
            label = " " * len(label)

    def field(self, name: str, *values: str, bullet: str = "") -> None:
        for value in filter(None, values):
            self.line(value, f"  {name}".ljust(_LABEL) + bullet)
            name = ""

    def heading(self, text: str, label: str = "", label_style: str = "") -> None:
        self.lines.append(Text())
        self.line(text, label, "bold", label_style)


def _finding(page: _Page, finding: Finding) -> None:
    page.heading(finding.title, finding.severity.upper().ljust(_LABEL), _COLOURS[finding.severity])
    page.field("Finding", f"{finding.id}, confidence {percent(finding.confidence)}")
    page.field("When", words.period(finding.first_seen, finding.last_seen))
    page.field(
        "Traffic", f"{amount(finding.flows, 'flow')}, {amount(finding.packets, 'packet')}, {size(finding.bytes)}"
    )
    for name, hosts, count in (
        ("Sources", finding.sources, finding.source_count),
        ("Targets", finding.targets, finding.target_count),
    ):
        if count > 1:  # a lone host is in the title
            page.field(name, listing(hosts[:_HOSTS_IN_A_LIST], count))
    page.field("Affected", listing(finding.affected_hosts[:_HOSTS_IN_A_LIST], finding.affected_count))
    page.field("Follows", listing(finding.follows))
    page.field("Why", *finding.reasons, bullet="- ")
    page.field("ATT&CK", ", ".join(map(words.technique, finding.techniques)))
    page.field("Top flows", *_edges(finding))
    if finding.filter:
        short = len(finding.filter) <= _LONGEST_FILTER
        page.field("Filter", finding.filter if short else "Too long to show here; it is in --format json.")


def _edges(finding: Finding) -> Iterator[str]:
    for name, edges in groupby(finding.top_edges[:_EDGES], words.edge_name):
        yield from (f"{words.edge_ends(edge)}, attention {edge.attention:.1f}" for edge in edges)
        if name:
            yield f"({name if len(name) <= 66 else f'{name[:24]}...{name[-39:]}'})"


def _story(host: Host) -> str:
    return ("" if host.home else "(outside) ") + ", then ".join(words.story(host))


def _reading(page: _Page, document: ScanDocument) -> None:
    summary = document.summary
    page.heading("Read")
    plain = [one for one in document.inputs if one.complete]
    folded = plain[_COMPLETE_INPUTS:]
    for one in [*plain[:_COMPLETE_INPUTS], *(one for one in document.inputs if not one.complete)]:
        _input(page, one)
    if folded:
        flows = amount(sum(one.flows for one in folded), "flow")
        page.line(f"{amount(len(folded), 'more input')}, read in full: {flows}", "  ")
    if summary.first_seen:
        page.field("Period", f"{words.period(summary.first_seen, summary.last_seen)}; {amount(summary.hosts, 'host')}")
    if summary.flows_outside_period:
        page.field("Left out", f"{amount(summary.flows_outside_period, 'flow')} outside --since and --until")
    page.field("Limits", *summary.limits)
    page.field("Model", f"{document.model.name} ({document.model.sha256[:12]}) on {document.model.provider}")


def _input(page: _Page, one: Input) -> None:
    page.line(f"{one.path}: {words.input_counts(one)}", "  ")
    for problem in one.problems:
        page.line(problem, "    NOT READ: ", label_style=_COLOURS["medium"])
    for remark in words.input_remarks(one):
        page.line(remark, "    ")
