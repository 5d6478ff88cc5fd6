"""A hunt for a person at a terminal."""

from rich.console import Console
from rich.text import Text

from nidscli.hunting.hunt import Conversation, Measure
from nidscli.report import words
from nidscli.report.hunt_documents import HuntDocument, Listing
from nidscli.report.terminal import Page
from nidscli.text import amount, percent, shortened, size, span

_HEADINGS = {
    "score": "most suspect first",
    "beacon": "most like a beacon first",
    "duration": "longest connection first",
    "upload": "largest upload first; those that stay inside come last",
    "rarity": "rarest destination first",
}
_FEW_NAMES, _DNS_PORT = 3, 53
_NONE = {"beacon": "No conversation repeats at a regular pace.", "upload": "No client sent any payload."}


def new_page(console: Console, document: Listing) -> Page:
    page = Page(min(max(console.width, 40), 140))
    if not document.complete:
        page.line("INCOMPLETE: part of the input could not be read.", style="bold yellow")
    return page


def print_page(page: Page, console: Console) -> None:
    console.print(Text("\n").join(page.lines), soft_wrap=True)


def print_hunt(document: HuntDocument, console: Console) -> None:
    page, shown = new_page(console, document), len(document.conversations)
    if shown:
        some = f"{shown:,} of " * (shown < document.total) + amount(document.total, "conversation")
        page.line(f"{some}, {_HEADINGS[document.by]}. A high rank alone proves nothing.", style="bold")
    else:
        page.line(_NONE.get(document.by, "There is no conversation to rank."), style="bold")
    for one in document.conversations:
        label = f"{one.rank:>3}  "
        page.heading(_ends(one), label)
        volume = f"{amount(one.flows, 'flow')}, {size(one.bytes_sent)} sent, {size(one.bytes_received)} received"
        for line in (_grounds(one, document.by), volume, words.period(one.first_seen, one.last_seen, document.zone)):
            page.line(line, " " * len(label))
    print_page(page, console)


def _ends(one: Conversation) -> str:
    client = (one.src_ip or "?") + (f" ({shortened(one.src_name, 40)})" if one.src_name else "")
    server = (one.dst_ip or "?") + f" and {one.dst_count - 1:,} more" * (one.dst_count > 1)
    if one.server_name:
        name = shortened(one.server_name, 70) + f" and {amount(one.name_count - 1, 'more name')}" * (one.name_count > 1)
        if one.name_count > _FEW_NAMES and one.relayed and one.dst_port == _DNS_PORT:
            name = f"{one.name_count:,} names under {shortened(one.domain or '', 70)}"
        server = f"{name} {'through' if one.relayed else 'at'} {server}"
    return f"{client} -> {server}, {one.service}"


def _grounds(one: Conversation, by: Measure) -> str:
    """What ranked it, then what else stands out."""
    strays = f"give or take {percent(min(one.jitter, 1))}" if one.jitter else "like clockwork"
    pace = f"{amount(one.contacts, 'contact')}, every {span(one.period_ms or 0)} {strays}"
    callers = "no other host calls it" if one.clients == 1 else f"{one.clients:,} hosts call its domain or address"
    facts = {
        "score": f"Score {one.score or 0:.2f}" + (f", in finding {one.finding}" if one.finding else ""),
        "beacon": f"Beacon {one.beacon:.2f}",
        "duration": f"One connection lasted {span(one.duration_ms or 0)}",
        "upload": f"Uploaded about {size(one.upload)}",
        "rarity": f"Rarity {one.rarity:.2f}",
    }
    return "; ".join(
        [facts[by], *[pace] * (one.period_ms is not None and (by == "beacon" or one.beacon >= 0.1)), callers]
    )
