"""The result of `nids hosts`, and its view for a terminal."""

import numpy as np
from pydantic import Field
from rich.console import Console

from nidscli.hunting.history import Entry, in_time_order, tell_history
from nidscli.hunting.inventory import Machine, add_hosts_without_flows, describe_machines, present_hosts
from nidscli.hunting.survey import Survey
from nidscli.report import words
from nidscli.report.hunt_documents import Listing, listing_fields
from nidscli.report.hunt_terminal import new_page, print_page
from nidscli.report.terminal import Page
from nidscli.text import amount, listing, size

_STYLES = {"finding": "bold red", "lead": "yellow"}


class InventoryDocument(Listing):
    hosts: list[Machine] = Field(description="Busiest first.")

    def entries_left_out(self) -> int:
        return self.total - len(self.hosts)


class HistoryDocument(InventoryDocument):
    """With --host. Each list is in time order."""

    findings: list[Entry]
    leads: list[Entry]
    names: list[Entry]
    peers: list[Entry]
    logins: list[Entry]
    files: list[Entry]
    left_out: dict[str, int] = Field(description="By list, how many entries --top left out.")

    def timeline(self) -> list[Entry]:
        return in_time_order([*self.names, *self.peers, *self.logins, *self.files, *self.leads, *self.findings])

    def entries_left_out(self) -> int:
        return sum(self.left_out.values())


def build_inventory(survey: Survey, host: str | None, outside_too: bool, top: int) -> InventoryDocument:
    add_hosts_without_flows(survey.store)
    chosen = present_hosts(survey, outside_too) if host is None else survey.hosts_matching([host])
    fields = listing_fields(survey)
    fields.update(total=int(chosen.sum()), hosts=describe_machines(survey, chosen, top))
    if host is None:
        return InventoryDocument(**fields)
    sections = tell_history(survey, np.flatnonzero(chosen), top)
    fields.update({name: section.entries for name, section in sections.items()})
    left_out = {name: section.total - len(section.entries) for name, section in sections.items()}
    return HistoryDocument(**fields, left_out=left_out)


def print_inventory(document: InventoryDocument, console: Console) -> None:
    page, shown = new_page(console, document), len(document.hosts)
    if not isinstance(document, HistoryDocument):
        some = f"{shown:,} of " * (shown < document.total) + amount(document.total, "host")
        page.line(f"{some}, busiest first." if shown else "No host sent anything.", style="bold")
    for machine in document.hosts:
        _machine(page, machine, document.zone)
    if isinstance(document, HistoryDocument):
        _timeline(page, document)
    print_page(page, console)


def _machine(page: Page, machine: Machine, zone: str) -> None:
    page.heading(machine.address + " (outside)" * (not machine.home))
    for label, values in (("Names", machine.names), ("Ethernet", machine.macs), ("Users", machine.users)):
        page.field(label, listing(values[:4], len(values)))
    page.field("Serves", listing(machine.services[:6], machine.service_count))
    flows = f"opened {amount(machine.flows_opened, 'flow')} and received {machine.flows_received:,}"
    volume = f"{size(machine.bytes_sent)} sent, {size(machine.bytes_received)} received"
    page.field("Traffic", f"{amount(machine.peers, 'peer')}; {flows}; {volume}" if machine.peers else "no IP traffic")
    page.field("Seen", words.period(machine.first_seen, machine.last_seen, zone))


def _timeline(page: Page, document: HistoryDocument) -> None:
    day, called = None, {entry.name for entry in document.peers}
    for entry in document.timeline():
        if entry.kind == "name" and entry.name in called:  # the peer's line gives the name and its answer
            continue
        if (its_day := f"{entry.time:%Y-%m-%d} {document.zone}" if entry.time else "Without a time") != day:
            page.heading(day := its_day)
        label = f"  {entry.time:%H:%M:%S}  {entry.kind:<9}" if entry.time else f"  {entry.kind:<9}"
        text = entry.summary + (f" ({entry.finding})" if entry.finding else "")
        page.line(text, label, _STYLES.get(entry.kind, ""), whole_words=True)
    if left_out := [f"{count:,} of the {name}" for name, count in document.left_out.items() if count]:
        page.heading(f"Left out: {listing(left_out)}. --top lists more.")
