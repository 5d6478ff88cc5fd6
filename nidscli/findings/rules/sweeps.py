"""A host asks its link for address after address. Absent hosts get no IP packet, so such a sweep leaves no flows."""

from collections.abc import Iterator

from nidscli.findings.incident import Statement
from nidscli.findings.rules.counting import HOUR, MINUTE, different, firsts, groups, most_within, numbered, occasions
from nidscli.store.events import EventSet
from nidscli.store.memory import Store
from nidscli.text import amount

ADDRESSES, SWEEPING_MS = 100, 2 * MINUTE
ROUTINE = 3, HOUR // 4  # on so many occasions, so far apart, it is an inventory
_OWN_ADDRESSES = 2  # of IPv4, with the one that it had before its lease
_ANSWERED = 0.75  # a server that greets its clients asks only for hosts that exist


def arp_sweeps(store: Store) -> Iterator[Statement]:
    arp = store.events("address").where("service", ["arp"])
    for asked in groups(arp.where("action", ["request"]), "src_ip", least=ADDRESSES):
        each_once, [source] = firsts(asked, "dst_ip"), different(asked, "src_ip")
        if most_within(each_once, SWEEPING_MS) < ADDRESSES or _is_routine(asked) or _routes(store, asked):
            continue
        replies = store.events("address", dst_ip=store.host_ids([source])).where("action", ["reply"])
        if len(present := different(replies, "src_ip")) < _ANSWERED * len(each_once):
            answers = f", and {amount(len(present), 'host')} answered" * bool(present)
            yield Statement(
                attack_class="scan",
                basis="protocol",
                title=f"ARP sweep of {len(each_once):,} addresses from {source}",
                reasons=(f"It asked for {len(each_once):,} addresses by ARP, one after another{answers}.",),
                sources=(source,),
                targets=present,
                events=(each_once,),
                techniques=("T1018",),
                filter=f"arp.src.proto_ipv4 == {source}",
            )


def _is_routine(asked: EventSet) -> bool:
    """Of its questions for the address that it came to last, which a sweep reaches once each time."""
    address = numbered(asked, "dst_ip")
    again = asked[address == address.max()]
    return occasions(again, ROUTINE[1]) >= ROUTINE[0]


def _routes(store: Store, asked: EventSet) -> bool:
    """A router asks on behalf of whoever scans from beyond it."""
    senders = different(store.events("sender").where("mac", different(asked, "mac")), "src_ip")
    return sum("." in address for address in senders) > _OWN_ADDRESSES
