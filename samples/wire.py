"""Conversations as an office's switch would see them. They are only ever written to a file."""

from ipaddress import ip_address
from random import Random

from scapy.layers.dns import DNS, DNSQR, DNSRR
from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.l2 import ARP, Ether
from scapy.utils import RawPcapWriter

from samples.machines import CONTROLLER, LAN, is_group, is_inside, is_windows, mac, next_hop

START = 1_772_442_000  # 2026-03-02 09:00 UTC
MSS = 1460
ARP_KEPT_S = 120


class Wire:
    def __init__(self, seed):
        self.random = Random(seed)
        self.frames = []
        self.last_port = {}
        self.deliveries = []  # when, and between which two neighbours

    def send(self, at, source, target, transport, unstored=0, sender=None):
        """One packet, `at` seconds into the capture. Its last `unstored` bytes are cut off, as by a snap length."""
        hops = 0 if is_inside(source) else 8 + int(ip_address(source)) % 11
        ttl = (128 if is_windows(sender or source) else 64) - hops
        header = IP(src=source, dst=target, id=self.random.getrandbits(16), flags="DF", ttl=ttl)
        frame = bytes(Ether(src=mac(sender or source), dst=mac(target)) / header / transport)
        self.frames.append((round(at * 1e6), frame[: len(frame) - unstored], len(frame)))
        if not is_group(target):
            self.deliveries.append((at, next_hop(source), next_hop(target)))

    def ask_who_has(self, at, asker, wanted, claimed=None):
        """An ARP request, and the reply unless a machine is checking or announcing its own address."""
        request = ARP(op=1, hwsrc=mac(asker), psrc=claimed or asker, hwdst="00:00:00:00:00:00", pdst=wanted)
        reply = ARP(op=2, hwsrc=mac(wanted), psrc=wanted, hwdst=mac(asker), pdst=asker)
        frames = [Ether(src=mac(asker), dst=mac(LAN + "255")) / request, Ether(src=mac(wanted), dst=mac(asker)) / reply]
        for number, frame in enumerate(frames[: 1 + (asker != wanted)]):
            self.frames.append((round(at * 1e6) + 250 * number, bytes(frame), len(frame)))

    def client_port(self, host):
        offset = self.last_port.get(host) or self.random.randrange(8000)
        self.last_port[host] = offset + self.random.randint(1, 6)
        return (49_152 if is_windows(host) else 32_768) + self.last_port[host] % 16_000

    def round_trip(self, one, other):
        outside = [host for host in (one, other) if not is_inside(host)]
        usual = 0.009 + int(ip_address(outside[0])) % 17 * 0.004 if outside else 0.0005
        return usual * self.random.uniform(0.9, 1.3)

    def exchange(self, at, client, server, port, request, reply, delay=0.0, client_port=None):
        """A UDP request and its reply; gives the time of the reply."""
        client_port = client_port or self.client_port(client)
        self.send(at, client, server, UDP(sport=client_port, dport=port) / request)
        at += self.round_trip(client, server) + delay
        self.send(at, server, client, UDP(sport=port, dport=client_port) / reply)
        return at

    def resolve(self, at, client, name, answer, kind="A", server=CONTROLLER, delay=0.0):
        """The answer is a record or its data; None says that there is no such name."""
        number, question = self.random.getrandbits(16), DNSQR(qname=name, qtype=kind)
        if isinstance(answer, str | list):
            answer = DNSRR(rrname=name, type=kind, ttl=300, rdata=answer)
        reply = DNS(id=number, qr=1, ra=1, rcode=0 if answer else 3, qd=question, an=answer or []).compress()
        return self.exchange(at, client, server, 53, DNS(id=number, qd=question), reply, delay)

    def ping(self, at, client, server, count):
        for sequence in range(1, count + 1):
            sent, filler = at + sequence - 1, b"abcdefghijklmnopqrstuvwabcdefghi"
            self.send(sent, client, server, ICMP(type=8, id=1, seq=sequence) / filler)
            answered = sent + self.round_trip(client, server)
            self.send(answered, server, client, ICMP(type=0, id=1, seq=sequence) / filler)

    def save(self, path):
        self._resolve_neighbours()
        with RawPcapWriter(str(path), linktype=1, endianness="<") as writer:
            writer.write_header(None)
            for at, frame, length in sorted(self.frames):
                writer.write_packet(frame, sec=START + at // 10**6, usec=at % 10**6, wirelen=length)

    def _resolve_neighbours(self):
        """ARP goes before the first packet between two neighbours, and again after a silence."""
        last = {}
        for at, source, target in sorted(self.deliveries):
            if at - last.get(pair := frozenset((source, target)), -ARP_KEPT_S) >= ARP_KEPT_S:
                self.ask_who_has(at - 0.0004, source, target)
            last[pair] = at


class Connection:
    """One TCP connection, from its handshake on."""

    def __init__(self, wire, at, client, server, port):
        self.wire, self.at = wire, at
        self.ends = (client, wire.client_port(client)), (server, port)
        self.next = [wire.random.getrandbits(31), wire.random.getrandbits(31)]
        self.round_trip = wire.round_trip(client, server)
        self.last_sender = 0
        self._segment(0, "S")
        self._segment(1, "SA")
        self._segment(0, "A")

    def ask(self, data=b"", opaque=0):
        """The client sends `data`, then so many opaque bytes. To keep the file small, those are not stored."""
        self._stream(0, bytes(data), opaque)

    def answer(self, data=b"", opaque=0):
        self._stream(1, bytes(data), opaque)

    def wait(self, seconds):
        self._segment(1 - self.last_sender, "A")
        self.at += seconds

    def close(self, by_server=False):
        self._segment(int(by_server), "FA")
        self._segment(int(not by_server), "FA")
        self._segment(int(by_server), "A")

    def reset(self):
        self._segment(0, "RA")

    def _stream(self, sender, data, opaque):
        whole = data + bytes(opaque)
        for count, start in enumerate(range(0, len(whole), MSS), 1):
            payload, last = whole[start : start + MSS], start + MSS >= len(whole)
            self._segment(sender, "PA" if last else "A", payload, len(payload) - len(data[start : start + MSS]))
            if count % 3 == 0 and not last:
                self._segment(1 - sender, "A")
                self.last_sender = sender  # the sender does not wait for it

    def _segment(self, sender, flags, payload=b"", unstored=0):
        (source, source_port), (target, target_port) = self.ends[sender], self.ends[1 - sender]
        # The capture is taken in the office, so only what comes from outside takes long to arrive.
        from_afar = sender != self.last_sender and (not is_inside(source) or is_inside(target))
        self.at += self.round_trip * from_afar + self.wire.random.uniform(0.00003, 0.0004)
        self.last_sender = sender
        scale = ("WScale", 8 if is_windows(source) else 7)
        opening = [("MSS", MSS), ("NOP", None), scale, ("NOP", None), ("NOP", None), ("SAckOK", b"")]
        segment = TCP(
            sport=source_port,
            dport=target_port,
            flags=flags,
            seq=self.next[sender],
            ack=0 if flags == "S" else self.next[1 - sender],
            window=64_240 if "S" in flags else 1026,
            options=opening if "S" in flags else [],
        )
        self.wire.send(self.at, source, target, segment / payload, unstored)
        self.next[sender] += len(payload) + ("S" in flags or "F" in flags)
