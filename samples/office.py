"""Half an hour of ordinary traffic in a small office, from when its people switch their desks on."""

from scapy.layers.dhcp import BOOTP, DHCP
from scapy.layers.dns import DNS, DNSQR, DNSRRSRV
from scapy.layers.inet import UDP
from scapy.layers.netbios import NBNSHeader, NBNSRegistrationRequest
from scapy.utils import mac2str

from samples.machines import CONTROLLER, COPIER, DESKS, DOMAIN, FILE_SERVER, GATEWAY, LAN, SERVERS, WEB_SERVER, mac
from samples.ssh import Ssh
from samples.tls import Tls, certificate, revocation_list
from samples.web import BROWSER, get
from samples.windows import Smb, get_ticket, log_on
from samples.wire import Connection

SECONDS, AT_WORK = 1800, 80  # by the latter, everybody has logged on
SITES = {
    f"{name}.example.{ending}": f"192.0.2.{10 + 7 * number}"
    for number, (name, ending) in enumerate(
        (name, ending)
        for name in ("www", "news", "docs", "static", "api", "login", "images", "shop")
        for ending in ("com", "org", "net")
    )
}
DOCUMENTS = (r"Budget\2026.xlsx", r"Minutes\February.docx", r"Orders\Open.xlsx", r"Prices\List.pdf", r"Forms\Leave.pdf")


def working_day(wire):
    random, desks = wire.random, list(DESKS)
    for desk in desks:
        start_up(wire, random.uniform(1, 30), desk, mistyped=desk == desks[1])
        for _ in range(random.randint(4, 7)):
            browse(wire, random.uniform(AT_WORK, SECONDS - 90), desk)
        set_clock(wire, random.uniform(AT_WORK, 700), desk)
        look_for_printers(wire, random.uniform(AT_WORK, SECONDS - 10), desk)
    for desk in desks[1:5]:
        read_mail(wire, random.uniform(AT_WORK, 600), desk)
        open_files(wire, random.uniform(AT_WORK, SECONDS - 400), desk)
    for _ in range(14):
        visit_web_server(wire, random.uniform(0, SECONDS - 20), f"198.51.100.{random.randint(2, 250)}")
    administer(wire, random.uniform(100, 900), desks[0])
    fetch_an_update(wire, random.uniform(AT_WORK, SECONDS - 60), desks[4])
    scan_to_folder(wire, random.uniform(AT_WORK, SECONDS - 60))
    wire.ping(random.uniform(AT_WORK, SECONDS - 10), desks[0], GATEWAY, 4)


def start_up(wire, at, desk, mistyped):
    """A desk gets its address, finds the domain and reads its policy. Then somebody logs on."""
    name, account = DESKS[desk]
    lease(wire, at, desk)
    wire.ask_who_has(at + 0.1, desk, desk, claimed="0.0.0.0")
    wire.ask_who_has(at + 1.1, desk, desk)
    claim = NBNSHeader(NAME_TRN_ID=wire.random.getrandbits(16)) / NBNSRegistrationRequest(
        QUESTION_NAME=name, NB_ADDRESS=desk
    )
    wire.send(at + 1.2, desk, LAN + "255", UDP(sport=137, dport=137) / claim)
    service = f"_ldap._tcp.dc._msdcs.{DOMAIN}"
    record = DNSRRSRV(rrname=service, ttl=600, weight=100, port=389, target=SERVERS[CONTROLLER])
    at = wire.resolve(at + 1.5, desk, service, record, "SRV")
    at = wire.resolve(at + 0.002, desk, SERVERS[CONTROLLER], CONTROLLER)
    wire.resolve(at + 0.3, desk, f"wpad.{DOMAIN}", None)
    at = log_on(wire, at + 0.5, desk, f"{name}$")
    policy = Smb(wire, get_ticket(wire, at, desk, f"{name}$", f"cifs/{SERVERS[CONTROLLER]}"), desk, CONTROLLER)
    policy.log_in_with_ticket()
    policy.open_share("SysVol")
    policy.copy(rf"{DOMAIN}\Policies\{{31B2F340-016D-11D2-945F-00C04FB984F9}}\gpt.ini", 22)
    policy.wait(11)
    policy.leave()
    log_on(wire, at + wire.random.uniform(15, 35), desk, account, mistyped)


def lease(wire, at, desk):
    number, name = wire.random.getrandbits(32), DESKS[desk][0]
    asked = [("hostname", name), ("vendor_class_id", b"MSFT 5.0"), ("param_req_list", [1, 3, 6, 15])]
    chosen = [("requested_addr", desk), ("server_id", CONTROLLER)]
    given = [("server_id", CONTROLLER), ("lease_time", 691_200), ("subnet_mask", "255.255.255.0")]
    given += [("router", GATEWAY), ("name_server", CONTROLLER), ("domain", DOMAIN)]
    for step, (kind, options) in enumerate(
        {"discover": asked, "offer": given, "request": chosen + asked, "ack": given}.items()
    ):
        is_reply = step % 2
        header = BOOTP(op=1 + is_reply, xid=number, flags="B", chaddr=mac2str(mac(desk)))
        header.yiaddr = desk if is_reply else "0.0.0.0"
        message = UDP(sport=68 - is_reply, dport=67 + is_reply) / header
        message /= DHCP(options=[("message-type", kind), *options, "end"])
        source, sender = (CONTROLLER, CONTROLLER) if is_reply else ("0.0.0.0", desk)
        wire.send(at + step * 0.003, source, "255.255.255.255", message, sender=sender)


def browse(wire, at, desk):
    """A page, and then the few other servers that it draws on."""
    random = wire.random
    for name in random.sample(sorted(SITES), random.randint(1, 4)):
        at = wire.resolve(at, desk, name, SITES[name], delay=random.choice((0, 0, random.uniform(0.01, 0.06))))
        connection = Tls(wire, at + 0.001, desk, SITES[name], 443)
        connection.start_as_browser(name)
        for _ in range(random.randint(1, 3)):
            connection.request(random.randint(120, 900))
            connection.reply(min(int(random.lognormvariate(8.2, 1.2)) + 200, 40_000))
            connection.wait(random.expovariate(1.5))
        connection.at += random.uniform(1, 60)
        connection.close(by_server=random.random() < 0.3)
        at += random.uniform(0.05, 0.9)


def read_mail(wire, at, desk):
    at = wire.resolve(at, desk, "mail.example.com", "192.0.2.225")
    connection = Tls(wire, at + 0.002, desk, "192.0.2.225", 443)
    connection.start_as_browser("mail.example.com")
    for _ in range(wire.random.randint(6, 11)):
        connection.request(wire.random.randint(200, 1100))
        connection.reply(int(wire.random.lognormvariate(7, 1.3)) + 150)
        connection.wait(wire.random.uniform(0.2, 100))
    connection.close()


def open_files(wire, at, desk):
    at = wire.resolve(at, desk, SERVERS[FILE_SERVER], FILE_SERVER)
    at = get_ticket(wire, at + 0.002, desk, DESKS[desk][1], f"cifs/{SERVERS[FILE_SERVER]}")
    connection = Smb(wire, at, desk, FILE_SERVER)
    connection.log_in_with_ticket()
    connection.open_share("Shared")
    for path in wire.random.sample(DOCUMENTS, 3):
        connection.copy(path, size := wire.random.randint(9000, 24_000))
        connection.wait(wire.random.uniform(5, 100))
    connection.copy(path, size + 300, to_server=True)
    connection.wait(11)
    connection.leave()


def scan_to_folder(wire, at):
    """The copier is not in the domain, so it logs in with NTLM."""
    connection = Smb(wire, at, COPIER, FILE_SERVER)
    connection.log_in_with_ntlm("copier", "COPIER")
    connection.open_share("Scans")
    connection.copy("SCAN_0412.pdf", 58_000, to_server=True)
    connection.leave()


def fetch_an_update(wire, at, desk):
    """A program asks its maker for news, and Windows checks that the maker's certificate is not revoked."""
    issued = certificate(wire.random, "updates.example.org", "Example Authority", "251104000000Z", "261103235959Z")
    at = wire.resolve(at, desk, "updates.example.org", "192.0.2.230", delay=0.03)
    connection = Tls(wire, at + 0.002, desk, "192.0.2.230", 443)
    connection.start_as_windows("updates.example.org", issued)
    at = wire.resolve(connection.at + 0.004, desk, "crl.example.com", "192.0.2.231", delay=0.02)
    check = Connection(wire, at + 0.001, desk, "192.0.2.231", 80)
    headers = {"Connection": "Keep-Alive", "Accept": "*/*", "User-Agent": "Microsoft-CryptoAPI/10.0"}
    get(
        check,
        "crl.example.com",
        "/root.crl",
        headers,
        body=revocation_list("260301060000Z"),
        content_type="application/pkix-crl",
    )
    connection.at = check.at + 0.01
    connection.request(260)
    connection.reply(2900)
    for each in (connection, check):
        each.wait(30)
        each.close()


def visit_web_server(wire, at, visitor):
    if wire.random.random() < 0.3:
        plain = Connection(wire, at, visitor, WEB_SERVER, 80)
        get(plain, "office.example.com", "/", BROWSER, 301, location="https://office.example.com/")
        at = plain.at + plain.round_trip
        plain.wait(5)
        plain.close(by_server=True)
    connection = Tls(wire, at, visitor, WEB_SERVER, 443)
    connection.start_as_browser("office.example.com")
    for _ in range(wire.random.randint(1, 3)):
        connection.request(wire.random.randint(350, 700))
        connection.reply(wire.random.randint(1500, 14_000))
        connection.wait(wire.random.uniform(0.1, 4))
    connection.close(by_server=True)


def administer(wire, at, desk):
    connection = Ssh(wire, wire.resolve(at, desk, SERVERS[WEB_SERVER], WEB_SERVER) + 0.002, desk, WEB_SERVER, 22)
    connection.start("OpenSSH_for_Windows_9.5", DESKS[desk][1])
    connection.log_in_with_key()
    connection.open_channel(110)
    for _ in range(5):
        for _ in range(wire.random.randint(3, 10)):  # keys, and their echo
            connection.data(1, 1)
            connection.wait(wire.random.uniform(0.08, 0.4))
        connection.data(1, wire.random.randint(100, 3000))
        connection.wait(wire.random.uniform(2, 40))
    connection.close()


def set_clock(wire, first, desk):
    for at in (first, first + 1024):
        request, reply = b"\x1b" + bytes(39) + wire.random.randbytes(8), b"\x1c\x02" + wire.random.randbytes(46)
        wire.exchange(at, desk, CONTROLLER, 123, request, reply, client_port=123)


def look_for_printers(wire, at, desk):
    query = DNS(rd=0, qd=DNSQR(qname="_ipp._tcp.local", qtype="PTR"))
    for delay in (0, 1, 3):
        wire.send(at + delay, desk, "224.0.0.251", UDP(sport=5353, dport=5353) / query)
