import gzip

import pytest

from nidscli.errors import InputError
from nidscli.findings.ioc.entries import Kind
from nidscli.findings.ioc.lists import read_list

HASH, JA4 = "ab" * 32, "t13d1516h2_8daaf6152771_02713d6af862"


@pytest.fixture
def read(tmp_path):
    def entries(content):
        (path := tmp_path / "list").write_bytes(content.encode() if isinstance(content, str) else content)
        listed = read_list(path)
        return sorted(zip(listed.lines.tolist(), listed.texts.to_pylist(), map(Kind, listed.kinds), strict=True))

    return entries


@pytest.mark.parametrize(
    ("kind", "plain", "spellings"),
    [
        (Kind.IPV4, "203.0.113.7", ["203.0.113[.]7", "203(.)0{.}113[dot]7", "203.0.113.7:443", "http://203.0.113.7/"]),
        (Kind.IPV4, "203.0.113.0/24", ["203.0.113[.]0/24", "203.0.113.0/255.255.255.0", "203.0.113.0/24 ; SBL1"]),
        (Kind.IPV6, "2001:db8::1", ["2001[:]DB8[:][:]1", "[2001:db8::1]:443"]),
        (Kind.IPV6, "2001:db8::/32", []),
        (Kind.RANGE, "10.0.0.1\00010.0.0.9", ["10.0.0.1-10.0.0.9", "10.0.0.1 - 10.0.0.9"]),
        (Kind.DOMAIN, "evil.example", ["EVIL[.]example.", "*.evil.example", "||evil.example^", '"evil.example"']),
        (Kind.DOMAIN, "evil.example", ["0.0.0.0 evil.example", "evil.example # C2", "evil.example the loader"]),
        (Kind.DOMAIN, "evil.example", ["hxxps[://]evil [.] example", "evil\\.example", "evil.example:8080"]),
        (Kind.DOMAIN, "xn--bcher-kva.example", ["bücher.example"]),
        (Kind.URL, "http://evil.example/a,b;c?d=1", ["hXXp[:]//evil[.]example/A,b;c?d=1#top"]),
        (Kind.URL, "any://evil.example:81/gate.php", ["evil[.]example:81/gate.php", "evil.example:81/gate.php C2"]),
        (Kind.SHA256, HASH, [HASH.upper(), f"{HASH}  loader"]),
        (Kind.JA4, JA4, []),
    ],
)
def test_each_kind_in_its_spellings(read, kind, plain, spellings):
    for text in spellings if kind == Kind.RANGE else (plain, *spellings):
        assert read(text) == [(1, plain, kind)], text
        assert read(f"first.example\n# a remark\n{text}\n\n192.0.2.1\n")[1] == (3, plain, kind), text


@pytest.mark.parametrize(
    "content",
    [
        "indicator\na.example\n192.0.2.1",
        "\ufeffa.example\r\n192.0.2.1\r\n",
        "a.example, 192.0.2.1",
        "127.0.0.1 localhost\n255.255.255.255\tbroadcasthost\n127.0.0.1\ta.example\n192.0.2.1",
        "a.example,C2\n192.0.2.1,scanner",
        'type,value,reference\ndomain,a.example,https://blog.example/x\nip,"192.0.2.1",https://blog.example/y',
        "Our list;;\n;;\nSeen;What;Note\n2024-01-02;a.example;x\n2024-01-03;192.0.2.1;y\n;;",
        'id\tioc\tnote\n1\ta.example\t"two\nlines"\n2\t192.0.2.1\tplain',
        '# "first_seen","ioc_value","link"\n"Mon, 1", "a.example", "b.example"\n"Tue, 2", "192.0.2.1:80", "b.example"',
        f"domain,ip,md5\na.example,,{'0' * 32}\nn/a,192.0.2.1,{'1' * 32}",
        gzip.compress(b"a.example\n192.0.2.1", mtime=0),
    ],
)
def test_lists_as_people_save_them(read, content):
    assert {text for _, text, _ in read(content)} == {"a.example", "192.0.2.1"}


@pytest.mark.parametrize(
    "wrong", ["garbage", "192.0.2.256", "10.0.0.0/33", "1::2::3", "http://", "ab" * 16, "com", "1.2.3"]
)
def test_a_line_that_is_none_of_these_is_named(read, wrong):
    lists = {f"{wrong}\na.example": 1, f"a.example\n#\n{wrong}": 3, f"ioc,note\na.example,x\n{wrong},y\nb.example,z": 3}
    for content, line in lists.items():
        with pytest.raises(InputError, match=f"list: line {line} is not .*'{wrong}"):
            read(content)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no indicators"),
        ("ioc\n# none", "no indicators"),
        ("192.0.2.999,x\n192.0.2.1,y", "line 1"),
        ('a.example,x\nb.example,"y\nc.example,z', "never closed"),
        ("a.example".encode("utf-16"), "UTF-8"),
    ],
)
def test_what_cannot_be_a_list_is_refused(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)
