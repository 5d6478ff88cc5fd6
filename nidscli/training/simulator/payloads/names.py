"""Made-up names, of each standing that the lists of domains can give one."""

from collections.abc import Callable

import numpy as np

from nidscli.training.simulator.stage import Stage

Namer = Callable[[Stage], str | None]  # None: the server is called by its address
_list = str.split

LETTERS, HEX = "abcdefghijklmnopqrstuvwxyz", "0123456789abcdef"
BASE32, BASE64 = LETTERS + "234567", LETTERS + LETTERS.upper() + "0123456789"
WORDS = _list(
    "account active admin air alpha art asset auto best blue box bright build business care cart center check city "
    "clear client cloud club config connect content core data design device digital direct docs east easy energy "
    "event fast feed file first food free garden global green group health home host image info item lab land life "
    "light link list live local login mail main map market media metric mobile music net news north note office "
    "online open order page photo plan play point portal power print pro product project push report river room "
    "school search secure server service shop site smart soft solar sport star state static status stone store stream "
    "studio support sync system task team tech test time tool track trade travel update user view water web west wood "
    "work world"
)
POPULAR = _list(
    "google.com microsoft.com apple.com amazon.com wikipedia.org mozilla.org ubuntu.com facebook.com adobe.com "
    "dropbox.com yahoo.com digicert.com windowsupdate.com spotify.com samsung.com zoom.us bbc.co.uk baidu.com"
)
KNOWN = _list(
    "tcpdump.org zeek.org suricata.io ntop.org gnuplot.info lyx.org mutt.org exim.org dovecot.org musicpd.org "
    "netdata.cloud"
)
_DYNAMIC = ("duckdns.org", "ddns.net", "hopto.org", "no-ip.org", "zapto.org")
_HOSTS = (
    "herokuapp.com",
    "azurewebsites.net",
    "cloudfront.net",
    "workers.dev",
    "ngrok.io",
    "web.app",
    "s3.amazonaws.com",
)
ADDRESS_CHECKS = ("api.ipify.org", "icanhazip.com", "checkip.dyndns.org", "ipinfo.io")
_LASTING_ENDINGS = ("com", "com", "com", "net", "org", "de", "ru", "co.uk", "io", "com.br", "cn", "fr")
_CHEAP_ENDINGS = ("top", "xyz", "info", "biz", "site", "online", "club", "pw", "tk", "su")
_PREFIXES = ("www.", "www.", "api.", "cdn.", "static.", "update.", "app.", "eu-west-1.api.", "img3.")


def word(s: Stage) -> str:
    return s.pick(*WORDS)


def noise(s: Stage, length: float, alphabet: str = LETTERS) -> str:
    symbols = np.frombuffer(alphabet.encode(), np.uint8)
    return symbols[s.rng.integers(len(symbols), size=int(length))].tobytes().decode()


def popular(s: Stage) -> str:
    return s.pick(*_PREFIXES, f"{noise(s, s.whole(3, 12), BASE32)}.", "") + s.pick(*POPULAR)


def known(s: Stage) -> str:
    return s.pick(*_PREFIXES, "") + s.pick(*KNOWN)


def unlisted(s: Stage) -> str:
    """A small site or vendor."""
    ending = s.pick(*_CHEAP_ENDINGS) if s.chance(0.06) else s.pick(*_LASTING_ENDINGS)
    return s.pick(*_PREFIXES, "") + _two_words(s) + "." + ending


def throwaway(s: Stage) -> str:
    """Registered for one campaign, or a small site that was broken into."""
    ending = s.pick(*_CHEAP_ENDINGS) if s.chance(0.4) else s.pick(*_LASTING_ENDINGS)
    return s.pick("", "", "", "", "", *_PREFIXES[:4]) + _two_words(s) + "." + ending


def generated(s: Stage) -> str:
    label = noise(s, s.whole(8, 24), s.pick(LETTERS, LETTERS, BASE32))
    return f"{label}.{s.pick(*_LASTING_ENDINGS, *_CHEAP_ENDINGS)}"


def dynamic(s: Stage) -> str:
    return f"{s.pick(_two_words(s), noise(s, 8))}.{s.pick(*_DYNAMIC)}"


def hosted(s: Stage) -> str:
    return f"{s.pick(_two_words(s), noise(s, 13, BASE32))}.{s.pick(*_HOSTS)}"


def rented(s: Stage) -> str:
    """A cloud's own name for a machine or a bucket."""
    return f"{word(s)}-{s.whole(1, 10**6)}.{s.pick('compute-1.amazonaws.com', 's3.amazonaws.com', 'cloudapp.net')}"


def local(s: Stage) -> str:
    return f"{word(s)}{s.whole(1, 20)}.{s.pick('corp.local', 'lan', 'office.internal')}"


def bare(s: Stage) -> None:
    return None


def _two_words(s: Stage) -> str:
    return word(s) + s.pick("", "", "-") + word(s) + s.pick(word(s), noise(s, 2), noise(s, 3), str(s.whole(1, 999)))


def _drawn(s: Stage, shares: dict[Namer, int]) -> Namer:
    return s.pick(*(namer for namer, share in shares.items() for _ in range(share)))


def site(s: Stage) -> str | None:
    """One of the servers that a browser meets."""
    return _drawn(s, {popular: 26, known: 8, unlisted: 4, hosted: 2})(s)


def vendor(s: Stage, inside: bool) -> Namer:
    """How an application's own servers are named."""
    if inside:
        return _drawn(s, {local: 4, bare: 5, unlisted: 1})
    return _drawn(s, {popular: 18, known: 10, unlisted: 4, hosted: 5, bare: 3})


def controller(s: Stage, inside: bool) -> Namer:
    if inside:
        return bare
    return _drawn(s, {throwaway: 14, bare: 14, generated: 4, dynamic: 4, hosted: 3, known: 3})
