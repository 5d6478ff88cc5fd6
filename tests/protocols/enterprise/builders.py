"""Messages of a Windows domain's protocols. Wherever a secret belongs, they hold SECRET."""

import struct
from uuid import UUID

SECRET = b"hunter2-planted"
SVCCTL, TASKS = "367abb81-9844-35f1-ad32-98f038001003", "86d35949-83c9-4044-b424-db363231fd0c"
DRSUAPI, WMI = "e3514235-4b06-11d1-ab04-00c04fc2dcd2", "9556dc99-828c-11cf-a37e-00aa003240c7"
NDR = "8a885d04-1ceb-11c9-9fe8-08002b104860"
LOGON_FAILURE, ACCESS_DENIED, MORE_PROCESSING, PENDING = 0xC000006D, 0xC0000022, 0xC0000016, 0x103


def wide(text):
    return text.encode("utf-16-le", "surrogatepass")


def ber(tag, *contents):
    content = b"".join(part.encode() if isinstance(part, str) else part for part in contents)
    return (
        bytes([tag]) + (bytes([len(content)]) if len(content) < 128 else b"\x82" + len(content).to_bytes(2)) + content
    )


def number(value, tag=2):
    return ber(tag, value.to_bytes(value.bit_length() // 8 + 1))


def tagged(**fields):
    """A sequence of explicitly tagged fields, from keywords such as f0 and f3."""
    return ber(0x30, *(ber(0xA0 | int(name[1:]), value) for name, value in fields.items() if value))


# NTLM and Kerberos


def ntlm(user, domain="CORP", host="WS01", unicode=True):
    parts = [
        SECRET.ljust(24, b"."),
        SECRET * 4,
        *(wide(n) if unicode else n.encode() for n in (domain, user, host)),
        b"",
    ]
    head, at = b"NTLMSSP\0\3\0\0\0", 64
    for part in parts:
        head, at = head + struct.pack("<HHI", len(part), len(part), at), at + len(part)
    return head + struct.pack("<I", 0x201 if unicode else 0x202) + b"".join(parts)


NTLM_NEGOTIATE = b"NTLMSSP\0\1\0\0\0\1\2\0\0" + bytes(16)


def spnego(token):
    return ber(0xA1, tagged(f2=ber(4, token)))


def principal(name):
    return name and tagged(f0=number(1), f1=ber(0x30, *(ber(0x1B, part) for part in name.split("/"))))


def sealed(cipher, size):
    return tagged(f0=number(cipher), f2=ber(4, (SECRET * size)[:size]))


def ticket(target, cipher=18, size=1100):
    return ber(0x61, tagged(f0=number(5), f1=ber(0x1B, "CORP.TEST"), f2=principal(target), f3=sealed(cipher, size)))


def ap_request(target, cipher=18, size=1100):
    options = ber(3, bytes(5))
    return ber(
        0x6E, tagged(f0=number(5), f1=number(14), f2=options, f3=ticket(target, cipher, size), f4=sealed(18, 90))
    )


def kdc_request(user, target="krbtgt/CORP.TEST", host=None, nonce=1):
    """Without a user, it is a TGS-REQ."""
    addresses = host and ber(0x30, tagged(f0=number(20), f1=ber(4, host.ljust(16))))
    body = tagged(
        f0=ber(3, bytes(5)),
        f1=principal(user),
        f2=ber(0x1B, "CORP.TEST"),
        f3=principal(target),
        f5=ber(0x18, "20370913024805Z"),
        f7=number(nonce),
        f8=ber(0x30, number(18), number(23)),
        f9=addresses,
    )
    proof = tagged(f1=number(2 if user else 1), f2=ber(4, sealed(18, 56) if user else ap_request("krbtgt/CORP.TEST")))
    return ber(
        0x6A if user else 0x6C, tagged(f1=number(5), f2=number(10 if user else 12), f3=ber(0x30, proof), f4=body)
    )


def kdc_reply(user, target="krbtgt/CORP.TEST", cipher=18, size=1100):
    kind = 11 if target.startswith("krbtgt") else 13
    realm, issued = ber(0x1B, "CORP.TEST"), ticket(target, cipher, size)
    return ber(
        0x60 | kind, tagged(f0=number(5), f1=number(kind), f3=realm, f4=principal(user), f5=issued, f6=sealed(18, 200))
    )


def kdc_error(code):
    time, realm, target = ber(0x18, "20231114221320Z"), ber(0x1B, "CORP.TEST"), principal("krbtgt/CORP.TEST")
    return ber(0x7E, tagged(f0=number(5), f1=number(30), f4=time, f5=number(0), f6=number(code), f9=realm, f10=target))


def with_length(message):
    return len(message).to_bytes(4) + message


# LDAP


def ldap(operation, serial=1):
    return ber(0x30, number(serial), operation)


def simple_bind(name, password=SECRET):
    return ldap(ber(0x60, number(3), ber(4, name), ber(0x80, password)))


def sasl_bind(mechanism, token):
    return ldap(ber(0x60, number(3), ber(4), ber(0xA3, ber(4, mechanism), ber(4, token))))


def bind_result(code):
    return ldap(ber(0x61, number(code, 10), ber(4), ber(4)))


def equals(attribute, value):
    return ber(0xA3, ber(4, attribute), ber(4, value))


def search(condition):
    limits = number(2, 10), number(0, 10), number(0), number(0), ber(1, b"\0")
    return ldap(ber(0x63, ber(4, "DC=corp,DC=test"), *limits, condition, ber(0x30)))


# DCE-RPC


def pdu(kind, body, call=1, flags=3, token=b"", level=2):
    trailer = token and bytes([10, level, 0, 0, 0, 0, 0, 0]) + token
    return struct.pack("<4BIHHI", 5, 0, kind, flags, 0x10, 16 + len(body + trailer), len(token), call) + body + trailer


def bind(*interfaces, first=0, kind=11, token=b""):
    contexts = [
        struct.pack("<HH16sI16sI", context, 1, UUID(uuid).bytes_le, 1, UUID(NDR).bytes_le, 2)
        for context, uuid in enumerate(interfaces, first)
    ]
    return pdu(kind, struct.pack("<HHII", 4280, 4280, 0, len(contexts)) + b"".join(contexts), token=token)


BIND_ACK = pdu(12, struct.pack("<HHIH2xI4x16sI", 4280, 4280, 1, 0, 1, UUID(NDR).bytes_le, 2))


def auth3(token):
    return pdu(16, bytes(4), token=token)


def call(operation, stub=b"", context=0, **options):
    return pdu(0, struct.pack("<IHH", len(stub), context, operation) + stub, **options)


def result(stub=bytes(4), **options):
    return pdu(2, struct.pack("<I4x", len(stub)) + stub, **options)


def fault(status):
    return pdu(3, struct.pack("<8xI4x", status))


def ndr_string(text):
    letters = wide(text + "\0")
    return struct.pack("<3I", len(letters) // 2, 0, len(letters) // 2) + letters + bytes(len(letters) % 4)


def handle(serial):
    return bytes(4) + bytes([serial]) * 16


def create_service(name):
    command = ndr_string(f"net user backdoor {SECRET.decode()} /add")
    return call(12, handle(0xAA) + ndr_string(name) + struct.pack("<5I", 0, 0xF01FF, 16, 3, 0) + command + bytes(28))


# SMB


def session_message(*commands):
    """Several commands of SMB 2 make a compound."""
    padded = [command + bytes(-len(command) % 8) for command in commands[:-1]]
    return with_length(b"".join(part[:20] + struct.pack("<I", len(part)) + part[24:] for part in padded) + commands[-1])


class Smb2:
    """Each method gives a request and its reply, as commands."""

    def __init__(self, session=0x4000000011):
        self.session, self.tree, self.serial = session, 0, 0

    def exchange(self, code, request, reply, status=0, related=False):
        self.serial += 1
        reply = b"\x09" + bytes(8) if status not in (0, MORE_PROCESSING) else reply
        return tuple(
            struct.pack("<4sHHIHHI4x", b"\xfeSMB", 64, 1, outcome, code, 1, flags | 4 * related)
            + struct.pack("<Q4xIQ16x", self.serial, self.tree, self.session)
            + body
            for outcome, flags, body in ((0, 0, request), (status, 1, reply))
        )

    def login(self, token, status=0, guest=False, binds=False):
        request = struct.pack("<HBB8xHH8x", 25, binds, 1, 88, len(token)) + token
        return self.exchange(1, request, struct.pack("<4H", 9, guest, 72, 0), status)

    def connect(self, share, status=0):
        self.tree += 1
        reply = struct.pack("<HB13x", 16, 2 if share.endswith("IPC$") else 1)
        return self.exchange(3, struct.pack("<4H", 9, 0, 72, len(wide(share))) + wide(share), reply, status)

    def open(self, path, file, size=0, status=0, options=0):
        request = struct.pack("<H38xIHH8x", 57, options, 120, len(wide(path))) + (wide(path) or b"\0")
        return self.exchange(5, request, struct.pack("<H46xQ8x16s8x", 89, size, self._id(file)), status)

    def close(self, file):
        return self.exchange(6, struct.pack("<H6x16s", 24, self._id(file)), struct.pack("<H58x", 60), related=not file)

    def read(self, file, data, offset=0, status=0):
        request = struct.pack("<H2xIQ16s17x", 49, len(data), offset, self._id(file))
        return self.exchange(8, request, struct.pack("<HHI8x", 17, 80, len(data)) + data, status, related=not file)

    def write(self, file, data, offset=0, status=0):
        request = struct.pack("<HHIQ16s16x", 49, 112, len(data), offset, self._id(file)) + data
        return self.exchange(9, request, struct.pack("<H2xI8x", 17, len(data)), status, related=not file)

    def transceive(self, file, sent, received):
        request = struct.pack("<H2xI16sII16xI4x", 57, 0x11C017, self._id(file), 120, len(sent), 1) + sent
        reply = struct.pack("<H2xI16s4I8x", 49, 0x11C017, self._id(file), 112, 0, 112, len(received)) + received
        return self.exchange(11, request, reply)

    def set_information(self, file, kind, value):
        request = struct.pack("<HBBIH6x16s", 33, 1, kind, len(value), 96, self._id(file)) + value
        return self.exchange(17, request, b"\2\0", related=not file)

    def rename(self, file, path):
        return self.set_information(file, 10, struct.pack("<16xI", len(wide(path))) + wide(path))

    def query(self, file):
        request = struct.pack("<HBB20x16sx", 41, 1, 5, self._id(file))
        return self.exchange(16, request, struct.pack("<HHI24x", 9, 72, 24), related=not file)

    @staticmethod
    def _id(file):
        """None stands for the file of the command before."""
        return struct.pack("<QQ", file, file + 7) if file else b"\xff" * 16


def smb1(*blocks, serial=1, reply=False, status=0, unicode=True):
    """A block is a command's code, its words, and its bytes or a function from their offset to them."""
    flags = 0x4000 | 0x8000 * unicode
    message = struct.pack("<4sBIBH12x4H", b"\xffSMB", blocks[0][0], status, 0x80 * reply, flags, 2048, 9, 2049, serial)
    for (_, words, content), following in zip(blocks, [*blocks[1:], None], strict=True):
        start = len(message) + len(words) + 3
        content = content(start) if callable(content) else content
        if following:
            words = struct.pack("<BxH", following[0], start + len(content)) + words[4:]
        message += bytes([len(words) // 2]) + words + struct.pack("<H", len(content) & 0xFFFF) + content
    return with_length(message)


def strings(*texts, before=b"", mark=b""):
    """The bytes of a block: `before`, and then aligned UTF-16, each text after `mark`."""

    def content(start):
        made = before
        for text in texts:
            made += mark + bytes((start + len(made + mark)) % 2) + wide(text + "\0")
        return made

    return content


def andx(layout="", *values):
    return struct.pack("<B3x" + layout, 0xFF, *values)
