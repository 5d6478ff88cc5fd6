"""The event types and their columns: a row for each transaction, the same from a capture as from a log.

Names follow Zeek's where it has one. Null means that the input does not say, and never stands for zero or for none.
"""

import pyarrow as pa

Events = dict[str, pa.Table]  # by event type, in that type's schema. A type without rows is absent
FLOW = "flow"  # the column that a reading adds: the row of the event's flow, or -1

_TEXT, _TEXTS, _FLAG = pa.string(), pa.list_(pa.string()), pa.bool_()
_SMALL, _LARGE, _REAL = pa.int32(), pa.int64(), pa.float32()
ADDRESS = pa.binary(16)  # in network byte order, with IPv4 mapped into IPv6

# The source is the client.
COMMON_COLUMNS = {
    "time_ms": _LARGE,
    "src_ip": ADDRESS,
    "src_port": _SMALL,
    "dst_ip": ADDRESS,
    "dst_port": _SMALL,
    "protocol": _SMALL,
    "uid": _TEXT,  # Zeek's uid or Suricata's flow_id
}

EVENT_COLUMNS: dict[str, dict[str, pa.DataType]] = {
    "dns": {
        "service": _TEXT,  # dns, mdns, llmnr or nbns
        "query": _TEXT,
        "qtype": _SMALL,
        "rcode": _SMALL,  # null if no reply was seen
        "answers": _TEXTS,
    },
    "http": {
        "method": _TEXT,
        "host": _TEXT,
        "uri": _TEXT,
        "version": _TEXT,
        "user_agent": _TEXT,
        "referrer": _TEXT,
        "status_code": _SMALL,
        "request_body_len": _LARGE,
        "response_body_len": _LARGE,
        "client_header_names": _TEXT,  # in their order, in lower case, joined by commas
        "server_header_names": _TEXT,
        "request_content_type": _TEXT,  # as the header claims it
        "response_content_type": _TEXT,
        "request_kind": _TEXT,  # what the body's first bytes show it to be, as a file's `kind`
        "response_kind": _TEXT,
        "request_body": _TEXT,  # up to 512 bytes of a text body
    },
    "tls": {
        "service": _TEXT,  # tls or quic
        "version": _TEXT,
        "server_name": _TEXT,
        "ja4": _TEXT,  # it spells out the counts of ciphers and extensions, and the first ALPN value
        "next_protocol": _TEXT,
        "resumed": _FLAG,
        "subject": _TEXT,
        "issuer": _TEXT,
        "self_signed": _FLAG,
        "chain_length": _SMALL,
        "not_valid_before_ms": _LARGE,
        "not_valid_after_ms": _LARGE,
        "sni_matches_cert": _FLAG,
    },
    "ssh": {"client": _TEXT, "server": _TEXT},
    "smb": {
        "share": _TEXT,
        "path": _TEXT,
        "action": _TEXT,
        "status": _TEXT,
        "size": _LARGE,
        "user": _TEXT,
        "previous_path": _TEXT,  # of a file that is renamed to `path`
    },
    # A new column of these three must also be added to Call, Login or File in conversations.py.
    "rpc": {"service": _TEXT, "interface": _TEXT, "operation": _TEXT, "detail": _TEXT, "named_pipe": _TEXT},
    "login": {
        "service": _TEXT,
        "user": _TEXT,
        "domain": _TEXT,
        "success": _FLAG,
        "inferred": _FLAG,  # from the sizes of encrypted messages
        "cleartext": _FLAG,  # the password could be read on the wire
        "password_number": _LARGE,  # equal for equal clear passwords within one run; a hash whose key is not kept
        "host_name": _TEXT,  # what the client calls itself
        "request_type": _TEXT,  # Kerberos: AS, TGS, or AP for a ticket that is presented to a service
        "target": _TEXT,  # Kerberos: the service that a ticket is for
        "cipher": _TEXT,  # Kerberos: that ticket's
        "error_msg": _TEXT,
    },
    "file": {"service": _TEXT, "name": _TEXT, "kind": _TEXT, "size": _LARGE, "sha256": _TEXT, "upload": _FLAG},
    "address": {
        "service": _TEXT,  # arp, dhcp or ndp
        "action": _TEXT,  # such as request, reply, offer or ack
        "mac": _TEXT,
        "sender_mac": _TEXT,  # the frame's source, which is not `mac` where ARP is forged or proxied
        "address": ADDRESS,  # the one that is said to be at `mac`
        "host_name": _TEXT,
        "routers": _TEXTS,  # DHCP: what the server hands out
        "name_servers": _TEXTS,
    },
    "sender": {"mac": _TEXT, "ttl": _SMALL},  # the first frame from each host, which a router may have passed on
    # The shape of a connection that carried data, which encryption does not hide. A message is a run of data one way.
    "dialogue": {
        "service": _TEXT,  # what the payload showed it to be; null if nothing known
        "message_sizes": pa.list_(_SMALL),  # of the first few; negative from the server
        "message_pauses_ms": pa.list_(_SMALL),  # before each of them
        "client_messages": _SMALL,
        "server_messages": _SMALL,
        "client_turns_after_pause": _SMALL,  # how often each end broke a silence of a second or more
        "server_turns_after_pause": _SMALL,
        "client_printable": _REAL,  # the share of text in up to 128 bytes of each end's first packet
        "server_printable": _REAL,
        "client_entropy": _REAL,  # of those bytes, as a share of the most that so many can have
        "server_entropy": _REAL,
        "client_opening": _TEXT,  # what they show: shell, command, host or program; see unknown.py
        "server_opening": _TEXT,
    },
    "measured": {"feature": _TEXT, "code": _SMALL},  # in a case: a flow's feature, as it was before secrets were masked
}

# These reach no output. A body may hold a secret.
INTERNAL_TYPES = ("sender", "dialogue", "measured")
INTERNAL_COLUMNS = ("request_body", "password_number")


def schema(event_type: str) -> pa.Schema:
    return pa.schema(COMMON_COLUMNS | EVENT_COLUMNS[event_type])


def event_table(event_type: str, columns: dict[str, pa.Array]) -> pa.Table:
    """These columns in the type's schema, with nulls for the rest."""
    fields, rows = schema(event_type), len(columns["time_ms"])
    if unknown := columns.keys() - fields.names:
        raise KeyError(f"{event_type} events have no {', '.join(sorted(unknown))}")
    arrays = [columns[field.name] if field.name in columns else pa.nulls(rows, field.type) for field in fields]
    return pa.Table.from_arrays(arrays, schema=fields)
