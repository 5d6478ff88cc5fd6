"""All that the protocols have to tell of an incident."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from nidscli.findings.facts.calling_out import tell_bystanders, tell_calls_home, tell_files, tell_pings
from nidscli.findings.facts.floods import tell_flood
from nidscli.findings.facts.logins import tell_logins
from nidscli.findings.facts.names import tell_questions
from nidscli.findings.facts.probes import tell_open_ports, tell_probes, tell_reflected_names
from nidscli.findings.facts.remote import tell_calls, tell_shares
from nidscli.findings.facts.shells import tell_openings
from nidscli.findings.facts.told import Told
from nidscli.findings.facts.web import tell_requests
from nidscli.findings.finding import EPOCH, Event, Login, moment
from nidscli.findings.traffic import Traffic
from nidscli.flows.table import MISSING
from nidscli.protocols.events import INTERNAL_TYPES
from nidscli.store.memory import Store
from nidscli.text import shortened

MOST_EVENTS = 8
_FROM_ONE_SET = 4
_LONGEST_TEXT = 500


def tell(traffic: Traffic, logins: list[Login]) -> Told:
    """The statements' reasons, then those from each protocol that the incident's flows carry."""
    topics = [
        Told(list(one.reasons), list(one.events), list(one.techniques)) for one in traffic.incident.statements[:5]
    ]
    if traffic.kind.calls_out:
        topics += [tell_openings(traffic), tell_files(traffic), tell_questions(traffic), tell_calls_home(traffic)]
        topics += [tell_pings(traffic), tell_bystanders(traffic)]
    elif traffic.kind.break_in:
        topics += [tell_logins(traffic, logins), tell_calls(traffic), tell_shares(traffic)]
        topics += [tell_openings(traffic), tell_requests(traffic), tell_files(traffic)]
    elif traffic.kind.pattern == "probe":
        topics += [tell_open_ports(traffic), tell_probes(traffic)]
    else:
        topics += [tell_flood(traffic)] if traffic.kind.pattern == "flood" else []
        topics.append(tell_reflected_names(traffic) if traffic.incident.reflected else tell_requests(traffic))
    reasons = (reason for part in ("leading", "reasons", "asides") for one in topics for reason in getattr(one, part))
    return Told(
        reasons=list(dict.fromkeys(reasons)),
        events=[events for topic in topics for events in topic.events if events],
        techniques=list(chain.from_iterable(topic.techniques for topic in topics)),
        files=list(chain.from_iterable(topic.files for topic in topics)),
    )


def describe_events(store: Store, told: Sequence[Told]) -> list[list[Event]]:
    """For each incident, the first few of each of its sets: masked, and in time order."""
    chosen = [
        list(dict.fromkeys((some.event_type, id_) for some in one.events for id_ in some.ids[:_FROM_ONE_SET].tolist()))
        for one in told
    ]
    chosen = [[key for key in keys if key[0] not in INTERNAL_TYPES][:MOST_EVENTS] for keys in chosen]
    ids_by_type, described = defaultdict(set), {}
    for event_type, id_ in chain.from_iterable(chosen):
        ids_by_type[event_type].add(id_)
    for event_type, ids in ids_by_type.items():
        from nidscli.flows.write_events import shown_columns

        events = store.events(event_type)[np.array(sorted(ids))]
        columns = shown_columns(event_type, events.table(), store.flows())
        rows = pa.Table.from_arrays(list(columns.values()), list(columns)).to_pylist()
        for id_, row in zip(events.ids.tolist(), rows, strict=True):
            known = {name: _bounded(value) for name, value in row.items() if value is not None or name.endswith("_ip")}
            described[event_type, id_] = Event(type=event_type, time=moment(known.get("time_ms", MISSING)), **known)
    return [sorted(map(described.__getitem__, keys), key=lambda event: event.time or EPOCH) for keys in chosen]


def _bounded(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_bounded, value[:MOST_EVENTS]))
    return shortened(value, _LONGEST_TEXT) if isinstance(value, str) else value
