"""Half an hour of ordinary traffic in a small office. Outside hosts are in the ranges kept for documentation."""

from scapy.layers.dns import DNS, DNSQR
from scapy.layers.inet import UDP

from samples.wire import GATEWAY, LAN, Connection

SECONDS = 1800
FILE_SERVER, WEB_SERVER = LAN + "5", LAN + "80"
DESKS = [LAN + str(number) for number in (21, 22, 23, 27, 31, 34)]
SITES = {
    f"{name}.example.{ending}": f"192.0.2.{10 + 7 * number}"
    for number, (name, ending) in enumerate(
        (name, ending)
        for name in ("www", "news", "docs", "static", "api", "login", "images", "shop")
        for ending in ("com", "org", "net")
    )
}


def working_day(wire):
    random = wire.random
    for desk in DESKS:
        for _ in range(random.randint(4, 7)):
            browse(wire, random.uniform(0, SECONDS - 90), desk)
        set_clock(wire, random.uniform(0, 700), desk)
        announce(wire, random.uniform(0, SECONDS - 10), desk)
    for desk in random.sample(DESKS, 3):
        read_mail(wire, random.uniform(0, 600), desk)
        open_files(wire, random.uniform(0, SECONDS - 400), desk)
    for _ in range(14):
        visit_web_server(wire, random.uniform(0, SECONDS - 20), f"198.51.100.{random.randint(2, 250)}")
    administer(wire, random.uniform(100, 900), DESKS[0])
    wire.ping(random.uniform(0, SECONDS - 10), DESKS[1], GATEWAY, 4)


def browse(wire, at, desk):
    """A page, and then the few other servers that it draws on."""
    random = wire.random
    for name in random.sample(sorted(SITES), random.randint(1, 4)):
        at = wire.resolve(at, desk, name, SITES[name], delay=random.choice((0, 0, random.uniform(0.01, 0.06))))
        connection = Connection(wire, at + 0.001, desk, SITES[name], 443)
        connection.start_tls(name)
        for _ in range(random.randint(1, 3)):
            connection.ask(random.randint(120, 900))
            connection.answer(min(int(random.lognormvariate(8.2, 1.2)) + 200, 40_000))
            connection.wait(random.expovariate(1.5))
        connection.at += random.uniform(1, 60)
        connection.close(by_server=random.random() < 0.3)
        at += random.uniform(0.05, 0.9)


def read_mail(wire, at, desk):
    at = wire.resolve(at, desk, "mail.example.com", "192.0.2.225")
    connection = Connection(wire, at + 0.002, desk, "192.0.2.225", 993)
    connection.start_tls("mail.example.com")
    for _ in range(wire.random.randint(6, 11)):
        connection.ask(wire.random.randint(40, 110))
        connection.answer(int(wire.random.lognormvariate(6, 1.3)) + 50)
        connection.wait(wire.random.uniform(0.2, 100))
    connection.close()


def open_files(wire, at, desk):
    connection = Connection(wire, at, desk, FILE_SERVER, 445)
    for asked, answered in ((240, 272), (166, 311), (612, 105), (132, 84)):  # negotiate, log in, open the share
        connection.ask(asked)
        connection.answer(answered)
    for _ in range(wire.random.randint(3, 6)):
        connection.ask(wire.random.randint(200, 380))
        connection.answer(244)
        connection.ask(117)
        connection.answer(wire.random.randint(900, 24_000))
        connection.wait(wire.random.uniform(0.5, 60))
    connection.close()


def visit_web_server(wire, at, visitor):
    connection = Connection(wire, at, visitor, WEB_SERVER, 443)
    connection.start_tls("office.example.com")
    for _ in range(wire.random.randint(1, 3)):
        connection.ask(wire.random.randint(350, 700))
        connection.answer(wire.random.randint(1500, 14_000))
        connection.wait(wire.random.uniform(0.1, 4))
    connection.close(by_server=True)


def administer(wire, at, desk):
    connection = Connection(wire, at, desk, WEB_SERVER, 22)
    connection.start_ssh("OpenSSH_9.6")
    connection.ask(644)
    connection.answer(1180)
    for _ in range(5):
        for _ in range(wire.random.randint(3, 10)):  # keys, and their echo
            connection.ask(36)
            connection.answer(36)
            connection.wait(wire.random.uniform(0.08, 0.4))
        connection.answer(wire.random.randint(100, 3000))
        connection.wait(wire.random.uniform(2, 40))
    connection.close()


def set_clock(wire, first, desk):
    for at in (first, first + 1024):
        request, reply = b"\x23" + bytes(39) + wire.random.randbytes(8), b"\x24\x02" + wire.random.randbytes(46)
        wire.exchange(at, desk, "192.0.2.123", 123, request, reply)


def announce(wire, at, desk):
    query = DNS(rd=0, qd=DNSQR(qname="_ipp._tcp.local", qtype="PTR"))
    for delay in (0, 1, 3):
        wire.send(at + delay, desk, "224.0.0.251", UDP(sport=5353, dport=5353) / query)
