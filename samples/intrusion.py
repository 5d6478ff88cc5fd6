"""What the attacks in the labelled sample look like on the wire. Each gives its row of the manifest."""

from base64 import b32encode, b64encode
from ipaddress import ip_network

from scapy.layers.inet import TCP

from samples.wire import Connection

SPOOFED = ip_network("198.18.0.0/15")  # kept for benchmarks; the documentation ranges are too small
OPEN_PORTS = {22, 139, 445}


def beacon(wire, at, host, controller, count, every=30):
    for _ in range(count):
        connection = Connection(wire, at, host, controller, 443)
        connection.start_tls("cdn-sync.example.net", certificate_bytes=1290)
        connection.ask(wire.random.randint(410, 418))
        connection.answer(163)
        connection.close(by_server=True)
        at += every * wire.random.uniform(0.95, 1.05)
    return {"class": "botnet", "attacker": host, "victim": controller}


def port_scan(wire, at, scanner, target, count):
    """Half-open probes from one source port, in random order."""
    source_port, sequence = wire.client_port(scanner), wire.random.getrandbits(31)
    ports = list(range(1, count + 1))
    wire.random.shuffle(ports)
    for port in ports:
        at += wire.random.expovariate(45)
        probe = TCP(sport=source_port, dport=port, flags="S", seq=sequence, window=1024, options=[("MSS", 1460)])
        wire.send(at, scanner, target, probe)
        answered, reply = at + wire.round_trip(scanner, target), TCP(sport=port, dport=source_port, ack=sequence + 1)
        if port in OPEN_PORTS:
            reply.flags, reply.seq, reply.options = "SA", wire.random.getrandbits(31), [("MSS", 1460)]
            wire.send(
                answered + 0.0001, scanner, target, TCP(sport=source_port, dport=port, flags="R", seq=sequence + 1)
            )
        else:
            reply.flags, reply.window = "RA", 0
        wire.send(answered, target, scanner, reply)
    return {"class": "scan", "attacker": scanner, "victim": target, "ports": source_port}


def ssh_guessing(wire, at, guesser, target, connections, workers=4):
    """Each worker connects, is refused a few passwords after the server's usual delay, and connects again."""
    for worker in range(workers):
        start = at + worker * 0.02
        for _ in range(connections // workers):
            connection = Connection(wire, start, guesser, target, 22)
            connection.start_ssh("libssh_0.10.6")
            for _ in range(3):
                connection.ask(wire.random.choice((84, 84, 100)))
                connection.wait(wire.random.uniform(1.8, 2.6))
                connection.answer(52)
            connection.close(by_server=True)
            start = connection.at + wire.random.uniform(0.05, 0.3)
    return {"class": "bruteforce", "attacker": guesser, "victim": target, "ports": 22}


def dns_tunnel(wire, at, host, server, queries):
    """Data leaves in the names asked for, and the answers carry the acknowledgements."""
    for _ in range(queries):
        data = b32encode(wire.random.randbytes(90)).decode().lower()
        name = f"{data[:48]}.{data[48:96]}.{data[96:]}.t.example.net"
        answer = b64encode(wire.random.randbytes(wire.random.choice((9, 9, 9, 48))))
        at = wire.resolve(at, host, name, [answer], "TXT", server) + wire.random.expovariate(1.5)
    return {"class": "tunnel", "attacker": host, "victim": server}


def syn_flood(wire, at, target, count):
    """The server answers until its queue of half-open connections is full."""
    for sent in range(count):
        at += wire.random.expovariate(900)
        source, port = str(SPOOFED[wire.random.randrange(SPOOFED.num_addresses)]), wire.random.randint(1024, 65_535)
        sequence = wire.random.getrandbits(31)
        wire.send(at, source, target, TCP(sport=port, dport=443, flags="S", seq=sequence, window=512))
        if sent < 256:
            reply = TCP(sport=443, dport=port, flags="SA", seq=sent << 20, ack=sequence + 1, options=[("MSS", 1460)])
            wire.send(at + 0.0001, target, source, reply)
    return {"class": "ddos", "attacker": SPOOFED, "victim": target}
