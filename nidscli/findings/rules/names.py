"""On the local network, a host answers for one name, its own. A poisoner answers for whatever is asked."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from nidscli.arrow import from_numpy, is_true, to_numpy
from nidscli.findings.facts.told import some
from nidscli.findings.incident import Statement
from nidscli.findings.rules.counting import (
    HOUR,
    MINUTE,
    agree,
    different,
    firsts,
    groups,
    hosts_text,
    most_within,
)
from nidscli.flows.addresses import parse_addresses
from nidscli.store.events import EventSet
from nidscli.store.memory import Store
from nidscli.text import amount

# By service: so many names within so long. Over NetBIOS, a host also answers for its workgroup or domain.
NAMES = {"llmnr": (2, 10 * MINUTE), "nbns": (4, HOUR)}
_NOBODY_S_NAMES = r"^(wpad|isatap)($|[.< ])"  # a network that uses these has them in its DNS


def forged_names(store: Store) -> Iterator[Statement]:
    replies = store.events("dns").where("service", ["llmnr", "nbns", "mdns"])
    replies = replies[replies.numbers("rcode") == 0]
    answers = replies[_answers_with_itself(replies)]
    suspects = set(different(answers[answers.matches("query", _NOBODY_S_NAMES)], "dst_ip"))
    for service, (least, reach_ms) in NAMES.items():
        for named in groups(firsts(answers.where("service", [service]), "dst_ip", "query"), "dst_ip", least=least):
            places = {_host_name(query): place for place, query in enumerate(named.values("query"))}
            of_hosts = np.array(sorted(place for name, place in places.items() if name[:1].isalnum()), np.int64)
            if most_within(named[of_hosts], reach_ms) >= least:
                suspects.update(different(named, "dst_ip"))
    for given in groups(answers, "dst_ip") if suspects else ():
        if (responder := given[:1].values("dst_ip")[0]) in suspects:
            askers, names = different(given, "src_ip"), dict.fromkeys(map(_host_name, given.tally("query")))
            yield Statement(
                attack_class="poisoning",
                basis="protocol",
                title=f"Name poisoning: {responder} answered the look-ups of {hosts_text(askers)}",
                reasons=(f"It gave its own address for {amount(len(names), 'name')}: {some(names, 5)}.",),
                sources=(responder,),
                targets=askers,
                events=(given,),
                techniques=("T1557.001",),
            )


def _answers_with_itself(replies: EventSet) -> np.ndarray:
    found = np.zeros(len(replies), bool)
    if replies:
        answers = replies.column("answers")
        rows = to_numpy(pc.list_parent_indices(answers), np.int64, 0)
        responders = replies.column("dst_ip").take(from_numpy(rows))
        found[rows[is_true(pc.equal(parse_addresses(pc.list_flatten(answers)), responders))]] = True
    return found & ~agree(replies, "src_ip", "dst_ip")


def _host_name(query: str) -> str:
    return query.lower().partition(".")[0].partition("<")[0].strip()
