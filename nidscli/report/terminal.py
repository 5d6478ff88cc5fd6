"""The report for a person at a terminal: the verdict, findings, hosts and leads, then what the input holds."""

import textwrap
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from nidscli.findings.finding import Finding, Host
from nidscli.findings.titles import FAINT
from nidscli.report import words
from nidscli.report.document import Input, ScanDocument, looked_for
from nidscli.text import amount, listing, percent, printable, shortened, size

_WIDEST = 110
_LABEL = 12
_HOSTS_IN_A_LIST, _EDGES, _RANKED_HOSTS, _COMPLETE_INPUTS, _SERVERS, _INDICATORS, _BUSIEST = 3, 3, 5, 8, 12, 8, 5
_URLS, _LONGEST_FILTER = 2, 300
_COLOURS = {"critical": "bold magenta", "high": "bold red", "medium": "bold yellow", "low": "bold cyan"}


def print_scan(document: ScanDocument, console: Console) -> None:
    page = Page(min(max(console.width, 40), _WIDEST))
    summary, zone, hosts = document.summary, words.zone(document), {host.address: host for host in document.hosts}
    tone = "bold green" if summary.complete and summary.flows else _COLOURS["medium"]
    page.line(summary.verdict, style=_COLOURS[document.findings[0].severity] if document.findings else tone)
    for finding in document.findings:
        _finding(page, finding, hosts, zone)
    if unlisted := summary.findings - len(document.findings):
        page.heading(f"{amount(unlisted, 'more finding')}, none worse than these: --top {summary.findings} lists all.")
    _hosts(page, document)
    _leads(page, document.leads, zone)
    if summary.allowed:
        page.heading("Hidden by the allow-list")
        for rule in summary.allowed:
            if rule.flows or rule.findings:
                page.line(f"{amount(rule.findings, 'finding')}, {amount(rule.flows, 'flow')}: {rule.reason}", "  ")
        if unused := sum(not (rule.flows or rule.findings) for rule in summary.allowed):
            page.line(f"{amount(unused, 'rule')} hid nothing.", "  ")
    if summary.flows:
        _overview(page, document)
    _reading(page, document)
    console.print(Text("\n").join(page.lines), soft_wrap=True)


class Page:
    def __init__(self, width: int) -> None:
        self.width, self.lines = width, list[Text]()

    def line(
        self, text: str, label: str = "", style: str = "", label_style: str = "dim", whole_words: bool = False
    ) -> None:
        """`text` is wrapped in the room to the right of `label`. With `whole_words`, a long one can still be copied."""
        room = max(self.width - len(label), 20)
        parts = textwrap.wrap(printable(text), room, break_on_hyphens=False, break_long_words=False)
        if not whole_words:  # a word that must be cut begins a line, so that a URL's host stays whole
            parts = [part[start : start + room] for part in parts for start in range(0, len(part), room)]
        for part in parts:
            self.lines.append(Text.assemble((label, label_style), (part, style)))
            label = " " * len(label)

    def field(self, name: str, *values: str, bullet: str = "", whole_words: bool = False) -> None:
        for value in filter(None, values):
            self.line(value, f"  {name}".ljust(_LABEL) + bullet, whole_words=whole_words)
            name = ""

    def heading(self, text: str, label: str = "", label_style: str = "") -> None:
        self.lines.append(Text())
        self.line(text, label, "bold", label_style)


def _finding(page: Page, finding: Finding, hosts: dict[str, Host], zone: str) -> None:
    page.heading(finding.title, finding.severity.upper().ljust(_LABEL), _COLOURS[finding.severity])
    page.field("Finding", f"{finding.id}, {words.grounds(finding)}")
    page.field("When", words.period(finding.first_seen, finding.last_seen, zone))
    page.field("Traffic", words.traffic(finding))
    if finding.source_count > 1:  # a lone host is in the title
        page.field("Sources", listing(finding.sources[:_HOSTS_IN_A_LIST], finding.source_count))
    if finding.target_count > 1 and not finding.servers:
        page.field("Targets", listing(finding.targets[:_HOSTS_IN_A_LIST], finding.target_count))
    affected = [words.named(address, hosts) for address in finding.affected_hosts[:_HOSTS_IN_A_LIST]]
    page.field("Affected", listing(affected, finding.affected_count))
    if finding.target_count > 1:
        page.field("Servers", *map(words.server, servers := finding.servers[:_SERVERS]))
        more = finding.target_count - len(finding.relays) - len(servers)
        page.field("", f"and {more:,} more" * bool(servers and more > 0))
    page.field("Follows", listing(finding.follows))
    page.field("Why", *finding.reasons, bullet="- ")
    page.field(
        "Block",
        *(listing(some[: _URLS if kind == "urls" else _INDICATORS], len(some)) for kind, some in finding.indicators),
        whole_words=True,
    )
    page.field("ATT&CK", ", ".join(map(words.technique, finding.techniques)))
    page.field("Top flows", *_edges(finding))
    if finding.filter:
        short = len(finding.filter) <= _LONGEST_FILTER
        page.field("Filter", finding.filter if short else "Too long to show here; it is in --format json.")


def _edges(finding: Finding) -> Iterator[str]:
    for rank, edge in enumerate(finding.top_edges[:_EDGES], 1):
        name = shortened(words.edge_name(edge), 44)
        yield f"{rank}. {words.edge_ends(edge)}" + f" ({name})" * bool(name)


def _hosts(page: Page, document: ScanDocument) -> None:
    if hosts := [host for host in document.hosts if host.timeline][:_RANKED_HOSTS]:
        page.heading("Hosts to look at")
    for host in hosts:
        about = ", ".join(filter(None, ("" if host.home else "outside", words.who(host))))
        story = f"({about}) " * bool(about) + ", then ".join(words.story(host, document))
        page.line(story, label=f"  {host.address}".ljust(max(len(one.address) for one in hosts) + 4), label_style="")


def _leads(page: Page, leads: list[Finding], zone: str) -> None:
    if leads:
        page.heading("Leads: unproven, and not counted as findings")
    for rank, lead in enumerate(leads, 1):
        if lead.confidence < FAINT:
            if rank == 1 or leads[rank - 2].confidence >= FAINT:
                page.line(
                    f"{'The most' if rank == 1 else 'Next most'} unusual, but probably harmless (under 1%):",
                    "  ",
                    "dim",
                )
            page.line(f"{lead.title}: {amount(lead.flows, 'flow')}", f"  {rank}. ", label_style="")
            continue
        about = f"confidence {percent(lead.confidence)}", amount(lead.flows, "flow")
        page.line(lead.title, f"  {rank}. ", label_style="")
        page.line(
            "; ".join(filter(None, (*about, words.period(lead.first_seen, lead.last_seen, zone)))), " " * 5, "dim"
        )
        for reason in lead.reasons[:2]:
            page.line(reason, "     - ")


def _overview(page: Page, document: ScanDocument) -> None:
    summary, overview = document.summary, document.overview
    page.heading("Overview")
    page.field("Period", words.period(summary.first_seen, summary.last_seen, words.zone(document)))
    page.field("Traffic", f"{amount(summary.flows, 'flow')} among {amount(summary.hosts, 'host')}")
    busiest = [
        host.address + "".join(f" ({shortened(name, 40)})" for name in host.names[:1]) + f" {size(host.bytes)}"
        for host in overview.hosts[:_BUSIEST]
    ]
    page.field("Busiest", ", ".join(busiest))
    for name, usages in (("Services", overview.services), ("Domains", overview.names)):
        page.field(name, ", ".join(f"{shortened(one.name, 40)} ({one.flows:,})" for one in usages))
    page.field("Readable", words.readable(document))


def _reading(page: Page, document: ScanDocument) -> None:
    summary = document.summary
    page.heading("Read")
    plain = sorted((one for one in document.inputs if one.complete), key=lambda one: not one.flows)
    folded = plain[_COMPLETE_INPUTS:]
    for one in [*plain[:_COMPLETE_INPUTS], *(one for one in document.inputs if not one.complete)]:
        _input(page, one)
    if folded:
        flows, duplicates = sum(one.flows for one in folded), sum(one.duplicates for one in folded)
        dropped = f"; {amount(duplicates, 'duplicate')} dropped" * bool(duplicates)
        page.line(f"{amount(len(folded), 'more input')}, read in full: {amount(flows, 'flow')}{dropped}", "  ")
    if summary.flows_outside_period:
        page.field("Left out", f"{amount(summary.flows_outside_period, 'flow')} outside --since and --until")
    page.field("Limits", *summary.limits)
    if summary.findings:  # otherwise the verdict says it
        page.field("Sought", f"By the model: {looked_for(summary)}")
    page.field("Model", f"{document.model.name} ({document.model.sha256[:12]})")


def _input(page: Page, one: Input) -> None:
    page.line(f"{one.path}: {words.input_counts(one)}", "  ")
    for problem in one.problems:
        page.line(problem, "    NOT READ: ", label_style=_COLOURS["medium"])
    for remark in words.input_remarks(one):
        page.line(remark, "    ")
