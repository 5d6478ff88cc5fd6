"""What the attacks in the labelled sample look like on the wire. Each gives its row of the manifest."""

from base64 import b32encode, b64encode
from ipaddress import ip_network

from scapy.layers.inet import TCP

from samples.ssh import Ssh
from samples.tls import Tls, certificate
from samples.web import BROWSER, filler, get
from samples.wire import Connection

SPOOFED = ip_network("198.18.0.0/15")  # kept for benchmarks; the documentation ranges are too small
OPEN_PORTS = {22, 139, 445}
KEPT_S = 300  # how long a DNS answer is cached
# The calls that carry more than "nothing to do": bytes sent and received. A tool comes down, and its results go up.
ORDERS = {0: (1240, 163), 9: (414, 38_000), 11: (2100, 163), 14: (414, 104_000), 21: (900, 163)}


def infection(wire, at, host, site, controller, calls, every=30):
    """Somebody follows a link to an "invoice" and opens it. From then on the program asks its controller for orders."""
    at = wire.resolve(at, host, "invoices.example.net", site, delay=0.04)
    download, name = Connection(wire, at + 0.002, host, site, 80), "Invoice_4471.pdf.exe"
    program = filler(name, 61_440)
    get(
        download,
        "invoices.example.net",
        f"/view/{name}",
        BROWSER,
        body=program,
        content_type="application/x-msdownload",
    )
    download.wait(5)
    download.close(by_server=True)

    at, name, session, looked_up = download.at + 9, "cdn-sync.example.net", b"", -KEPT_S
    its_own = certificate(wire.random, "localhost", "localhost", "260226141207Z", "270226141207Z")
    for call in range(calls):
        if at - looked_up >= KEPT_S:
            at = looked_up = wire.resolve(at, host, name, controller, delay=0.05) + 0.002
        connection = Tls(wire, at, host, controller, 443)
        session = connection.start_as_windows(name, its_own, session)
        sent, received = ORDERS.get(call, (wire.random.randint(410, 418), 163))
        connection.request(sent)
        connection.reply(received)
        connection.close(by_server=True)
        at = connection.at + every * wire.random.uniform(0.95, 1.05)
    return {"class": "botnet", "attacker": host, "victim": f"{site};{controller}"}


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
    """Each worker is refused three passwords and connects again. The last guess is right, and a program is uploaded."""
    starts = [at + worker * 0.02 for worker in range(workers)]
    for number in range(connections):
        connection, is_last = Ssh(wire, starts[number % workers], guesser, target, 22), number == connections - 1
        connection.start("libssh_0.10.6", "backup")
        for guess in range(3):
            connection.try_password(wire.random.randint(6, 14), right=is_last and guess == 2)
        if is_last:
            for command, sent, received in ((30, 0, 120), (50, 96_000, 2), (45, 0, 20)):
                connection.wait(wire.random.uniform(20, 40))
                connection.open_channel(command)
                connection.data(sent, received)
        connection.close()
        starts[number % workers] = connection.at + wire.random.uniform(0.05, 0.3)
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
