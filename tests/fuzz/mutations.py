"""Seeded damage to bytes and to text."""

import bz2
import gzip
import json
import lzma
import re

import zstandard

EDGES = (0, 1, 2, 3, 4, 8, 12, 20, 0x7F, 0x80, 0xFF, 0x7FFF, 0x8000, 0xFFFF, 2**31 - 1, 2**31, 2**32 - 1, 2**63, -1)
WORDS = (
    *("", " ", "-", "0", "-1", "-0.0", "1.5", "1e308", "1e-320", "1e999", "65536", "4294967296", str(2**63), "9" * 400),
    *("nan", "inf", "-inf", "0x", "0xffffffffffffffffff", "true", "null", "None", "(empty)", "*", "1,5", "1.2 M"),
    *("::", "::1", "fe80::1%eth0", "::ffff:1.2.3.4", "256.0.0.1", "0.0.0.0/0", "10.0.0.1:80", "tcp", "icmp", "arp"),
    *("0000-00-00", "0001-01-01T00:00:00+23:59", "9999-12-31 23:59:59", "31/02/2023 25:61", "12:00", "1/2/3"),
    *('"', "'", "\\", "\0", "\r", "\n", "\t", ",", ";", "#", "=", "(", "\x1b[2J", "\ufeff", "\u2028", "²", "٣", "İ"),
    *('""', '"x"', '"\\ud800"', "[]", "{}", "[[1]]", '{"a":1}', "[" * 3000, "x" * 70_000),
)
VALUES = (
    0,
    -1,
    1,
    3,
    0.5,
    2**31,
    10**30,
    1e308,
    float("nan"),
    True,
    "",
    "x",
    "(",
    "*",
    "\0",
    "flow",
    [],
    [0],
    [""],
    {},
)
COMPRESSORS = (
    lambda content: gzip.compress(content, 1, mtime=0),
    lambda content: bz2.compress(content, 1),
    lambda content: lzma.compress(content, preset=0),
    zstandard.compress,
)


def _times(random):
    return range(random.choice((1, 1, 1, 2, 3, 8)))


def damage_bytes(content, random):
    changed = bytearray(content)
    for _ in _times(random):
        at, length, kind = random.randrange(len(changed) + 1), random.choice((1, 1, 2, 4, 8)), random.random()
        if kind < 0.4:
            at -= at % min(length, 4)
            value = random.choice(EDGES) % 256**length
            changed[at : at + length] = value.to_bytes(length, random.choice(("big", "little")))
        elif kind < 0.75:
            changed[at : at + length] = random.randbytes(length)
        elif kind < 0.85:
            start = random.randrange(len(changed) + 1)
            changed[at:at] = changed[start : start + random.randrange(100)] * random.choice((1, 1, 40))
        else:
            del changed[at : at + random.choice((length, 40, len(changed)))]
    return bytes(changed)


def damage_text(text, random):
    """Mostly a cell or a line at a time, so that the damage gets past the first checks."""
    for _ in _times(random):
        kind = random.random()
        pattern = r'[^,;\t\n =:"{}\[\]]+' if kind < 0.35 else r"[^,\t\n=]+" if kind < 0.75 else r".*\n"
        pieces = list(re.finditer(pattern, text))
        if not pieces:
            break
        piece, other = random.choice(pieces), random.choice(pieces)[0]
        new = random.choice(WORDS if kind < 0.75 and random.random() < 0.8 else ("", other, piece[0] + other))
        if random.random() < 0.15:  # as a whole column may be wrong
            text = text.replace(piece[0], new, 6)
        else:
            text = text[: piece.start()] + new + text[piece.end() :]
    content = text.encode("utf-16" if random.random() < 0.02 else "utf-8")
    return damage_bytes(content, random) if random.random() < 0.15 else content


def damage_json(text, random):
    """Mostly sound JSON, with one value changed or gone."""
    if random.random() < 0.2:
        return damage_text(text, random)
    holder = document = json.loads(text)
    while True:
        key = random.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (holder[key] and isinstance(holder[key], dict | list) and random.random() < 0.85):
            break
        holder = holder[key]
    if random.random() < 0.2:
        del holder[key]
    else:
        holder[key] = random.choice((None, *VALUES))
    return json.dumps(document).encode()


def damage_toml(text, random):
    """Mostly sound TOML, with one value changed."""
    if random.random() < 0.3:
        return damage_text(text, random)
    value = random.choice(list(re.finditer(r'(?<== )(?:"[^"]*"|\[.*\]|[-\w]+)', text)))
    new = json.dumps(random.choice((*VALUES, random.choice(WORDS), "Port", "Time", "From"))).replace("NaN", "nan")
    return (text[: value.start()] + new + text[value.end() :]).encode()


def maybe_compressed(content, random):
    if random.random() > 0.08:
        return content
    packed = random.choice(COMPRESSORS)(content)
    return damage_bytes(packed, random) if random.random() < 0.7 else packed
