"""SSH with ChaCha20-Poly1305. What is encrypted has the sizes that RFC 4252 and RFC 4254 give its messages."""

from samples.wire import Connection

_SERVER = "OpenSSH_9.2p1 Debian-2+deb12u5"
_CIPHERS = "chacha20-poly1305@openssh.com,aes256-gcm@openssh.com,aes128-gcm@openssh.com,aes256-ctr,aes128-ctr"
_MACS = "hmac-sha2-256-etm@openssh.com,hmac-sha2-512-etm@openssh.com,hmac-sha2-256,hmac-sha2-512"
_EXCHANGES = "curve25519-sha256,curve25519-sha256@libssh.org,ecdh-sha2-nistp256,diffie-hellman-group14-sha256"
_OFFER = [_EXCHANGES, "ssh-ed25519,rsa-sha2-512", _CIPHERS, _CIPHERS, _MACS, _MACS, "none", "none", "", ""]
# In bytes of payload.
_SERVICE, _REFUSAL, _SUCCESS, _BEFORE_METHOD, _CHANNEL_DATA = 17, 24, 1, 27, 9
_LONGEST_DATA = 32_768


class Ssh(Connection):
    def start(self, client, user):
        """Up to the server's list of the ways to log in."""
        random, self.user = self.wire.random, user
        self.ask(f"SSH-2.0-{client}\r\n".encode())
        self.answer(f"SSH-2.0-{_SERVER}\r\n".encode())
        for send in (self.ask, self.answer):
            send(_packet(b"\x14" + random.randbytes(16) + _strings(*map(str.encode, _OFFER)) + bytes(5)))
        self.ask(_packet(b"\x1e" + _strings(random.randbytes(32))))
        key, signature = (_strings(b"ssh-ed25519", value) for value in (bytes(range(32)), random.randbytes(64)))
        self.answer(_packet(b"\x1f" + _strings(key, random.randbytes(32), signature)) + _packet(b"\x15"))
        self.ask(_packet(b"\x15"))
        self.turn(_SERVICE, _SERVICE)
        self.turn(_BEFORE_METHOD + len(user) + len("none"), _REFUSAL)

    def try_password(self, length, right):
        """A server is slow to refuse, on purpose."""
        delay = 0.02 if right else self.wire.random.uniform(1.8, 2.6)
        request = _BEFORE_METHOD + len(self.user) + len("password") + 5 + length
        self.turn(request, _SUCCESS if right else _REFUSAL, delay)

    def log_in_with_key(self):
        offer = _BEFORE_METHOD + len(self.user) + len("publickey") + 71
        self.turn(offer, 71)
        self.turn(offer + 87, _SUCCESS, 0.01)

    def open_channel(self, request):
        self.turn(24, 17, 0.05)
        self.turn(request, 5)

    def data(self, sent, received):
        for send, size in ((self.ask, sent), (self.answer, received)):
            for start in range(0, size, _LONGEST_DATA):
                send(opaque=_encrypted(_CHANNEL_DATA + min(size - start, _LONGEST_DATA)))

    def turn(self, request, reply, delay=0):
        self.ask(opaque=_encrypted(request))
        if delay:
            self.wait(delay)
        self.answer(opaque=_encrypted(reply))


def _encrypted(payload):
    """The length; the payload, padded by five bytes or more to blocks of eight; the tag."""
    return 4 + -(-(payload + 5) // 8) * 8 + 16


def _packet(payload):
    padding = 4 + -(len(payload) + 9) % 8
    return _strings(bytes([padding]) + payload + bytes(padding))


def _strings(*values):
    return b"".join(len(value).to_bytes(4) + value for value in values)
