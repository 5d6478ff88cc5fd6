"""Conversations as firewalls log them. One that is not answered was denied."""

from tests.flows.tables.traffic import iso, stamp


def syslog(program, flows, lines):
    times = (stamp(flow.end, "%b %d %H:%M:%S") for flow in flows)
    return "".join(f"{time} edge {program}: {line}\n" for time, line in zip(times, lines.splitlines(), strict=False))


def _seconds(flow):
    return flow.end // 1000 - flow.start // 1000


def fortigate_line(flow, **changes):
    counted = flow.answered
    pairs = {
        "date": stamp(flow.end, "%Y-%m-%d"),
        "time": stamp(flow.end, "%H:%M:%S"),
        "devname": '"edge"',
        "eventtime": flow.end // 1000 * 10**9,
        "tz": '"+0000"',
        "logid": '"0000000013"',
        "type": '"traffic"',
        "subtype": '"forward"',
        "srcip": flow.src,
        "srcport": flow.sport,
        "dstip": flow.dst,
        "dstport": flow.dport,
        "dstcountry": '"United States"',
        "proto": 6,
        "action": '"close"' if counted else '"deny"',
        "policyname": '"not srcip=10.9.9.9"',
        "duration": _seconds(flow),
        "sentbyte": flow.bytes[0] * counted,
        "rcvdbyte": flow.bytes[1],
        "sentpkt": flow.packets[0] * counted,
        "rcvdpkt": flow.packets[1],
        "appcat": '"unscanned"',
    } | changes
    return "<189>" + " ".join(f"{name}={value}" for name, value in pairs.items() if value is not None) + "\n"


_PALO_ALTO_COLUMNS = (
    "Domain,Receive Time,Serial #,Type,Threat/Content Type,Config Version,Generate Time,Source address,"
    "Destination address,NAT Source IP,NAT Destination IP,Rule,Source User,Destination User,Application,Virtual System,"
    "Source Zone,Destination Zone,Inbound Interface,Outbound Interface,Log Action,Time Logged,Session ID,Repeat Count,"
    "Source Port,Destination Port,NAT Source Port,NAT Destination Port,Flags,IP Protocol,Action,Bytes,Bytes Sent,"
    "Bytes Received,Packets,Start Time,Elapsed Time (sec),Category,Padding,seqno,actionflags,Source Country,"
    "Destination Country,cpadding,pkts_sent,pkts_received,session_end_reason"
)


def palo_alto_row(flow, subtype="end"):
    start, end = (stamp(time, "%Y/%m/%d %H:%M:%S") for time in (flow.start, flow.end))
    cells = [1, end, "001801000001", "TRAFFIC", subtype if flow.answered else "drop", 2561, end, flow.src, flow.dst]
    cells += ["0.0.0.0", "0.0.0.0", '"web, mail"', "", "", "ssl", "vsys1", "trust", "untrust", "ae1", "ae2", "", end]
    cells += [7, 1, flow.sport, flow.dport, 0, 0, "0x400053", "tcp", "allow" if flow.answered else "deny"]
    cells += [sum(flow.bytes), *flow.bytes, sum(flow.packets), start, _seconds(flow), "any", 0, 1, "0x0"]
    cells += ["10.0.0.0-10.255.255.255", "United States", 0, *flow.packets, "tcp-fin"]
    return dict(zip(_PALO_ALTO_COLUMNS.split(","), cells, strict=True))


def palo_alto_line(flow, **options):
    cells = palo_alto_row(flow, **options).values()
    return f"<14>{stamp(flow.end, '%b %d %H:%M:%S')} PA-220 {','.join(map(str, cells))}\n"


def asa_line(time, message):
    return f"{stamp(time, '%b %d %Y %H:%M:%S')}: %ASA-{message}\n"


def asa_lines(flow):
    client, server = f"{flow.src}/{flow.sport}", f"{flow.dst}/{flow.dport}"
    if not flow.answered:
        return asa_line(flow.start, f'4-106023: Deny tcp src outside:{client} dst inside:{server} by access-group "in"')
    connection = f"TCP connection {flow.start % 10**9} for outside:{server}"
    built = f"6-302013: Built outbound {connection} ({server}) to inside:{client} (192.0.2.1/{flow.sport})"
    duration, size = stamp(1000 * _seconds(flow), "%H:%M:%S")[1:], flow.payload(0) + flow.payload(1)
    teardown = f"6-302014: Teardown {connection} to inside:{client} duration {duration} bytes {size} TCP FINs"
    return asa_line(flow.start, built) + asa_line(flow.end, teardown)


def _first_packet(flow):
    return 60 if flow.answered else flow.bytes[0]


def filterlog_line(flow):
    size = _first_packet(flow)
    header = f"6,0x00,0x00000,64,TCP,6,{size - 40}" if ":" in flow.src else f"4,0x0,,52,1,0,DF,6,tcp,{size}"
    rule = f"4,,,1000000103,igb0,match,{'pass' if flow.answered else 'block'},in"
    packet = f"{header},{flow.src},{flow.dst},{flow.sport},{flow.dport},0,S,641728512,,1024,,mss"
    return f"<134>1 {iso(flow.start // 1000 * 1000)} edge filterlog 411 - - {rule},{packet}\n"


def iptables_line(flow, prefix=None):
    prefix = ("[UFW ALLOW] " if flow.answered else "[UFW BLOCK] ") if prefix is None else prefix
    link = "IN=eth0 OUT= MAC=02:00:00:00:00:01:02:00:00:00:00:02:08:00"
    header = f"SRC={flow.src} DST={flow.dst} LEN={_first_packet(flow)} TOS=0x00 PREC=0x00 TTL=52 ID=1 DF"
    segment = f"PROTO=TCP SPT={flow.sport} DPT={flow.dport} WINDOW=1024 RES=0x00 SYN URGP=0"
    return f"{iso(flow.start // 1000 * 1000)} edge kernel: [ 8123.554122] {prefix}{link} {header} {segment} \n"


def windows_firewall(flows):
    fields = "date time action protocol src-ip dst-ip src-port dst-port size tcpflags tcpsyn tcpack tcpwin"
    lines = ["#Version: 1.5", "#Software: Microsoft Windows Firewall", "#Time Format: Local"]
    lines += [f"#Fields: {fields} icmptype icmpcode info path pid", ""]
    for flow in flows:
        action, packet = ("ALLOW", "0 - 0 0 0") if flow.answered else ("DROP", f"{flow.bytes[0]} S 1 0 1024")
        ends = f"{flow.src} {flow.dst} {flow.sport} {flow.dport}"
        lines.append(f"{stamp(flow.start)[:19]} {action} TCP {ends} {packet} - - - RECEIVE 4")
    return "\n".join(lines) + "\n"
