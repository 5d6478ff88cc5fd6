"""Archives as lists of files, whatever those hold."""

import bz2
import gzip
import hashlib
import io
import lzma
import os
import random
import shutil
import subprocess
import tarfile
import tempfile
import threading
import zipfile

import pytest
import zstandard

from nidscli.errors import InputError
from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.archives import entry, members, zips
from nidscli.flows.streams import Source
from tests.flows.archives.builders import encrypted_zip, tarred, zipped

FILES = {"a/first": random.Random(0).randbytes(3000), "b" * 150: b"second " * 999}
METHODS = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA
ARCHIVES = {
    **{f"zip {method}": zipped(FILES, method) for method in METHODS},
    "zip in gzip": gzip.compress(zipped(FILES)),
    "tar": tarred(FILES),
    "tar from GNU": tarred(FILES, tarfile.GNU_FORMAT),
    "tar joined": b"".join(tarred({name: content}) for name, content in FILES.items()),
    **{f"tar {module.__name__}": module.compress(tarred(FILES)) for module in (gzip, bz2, lzma, zstandard)},
}


@pytest.fixture
def unpacked(tmp_path):
    """Each file's content, or its faults, or both; and the archive's account."""

    def unpack(content, **options):
        if content is not None:
            (tmp_path / "case").write_bytes(content)
        source = Source(str(tmp_path / "case"))
        found = entry.Unpacker(ReadOptions(**options)).unpack(source, account := InputAccount(path=source.path))
        return found and {one.path[len(source.path) + 1 :]: _outcome(one, member) for one, member in found}, account

    return unpack


def _outcome(account, member):
    if not member:
        return account.aside or account.problems[0]
    with member.open() as stream:
        return (stream.read(), *account.problems) if account.problems else stream.read()


@pytest.mark.parametrize("name", ARCHIVES)
def test_each_kind_gives_its_files(unpacked, name):
    files, account = unpacked(ARCHIVES[name], hash_inputs=True)
    assert files == FILES and account.complete and account.format == name.split()[0]
    assert account.sha256 == hashlib.sha256(ARCHIVES[name]).hexdigest()


@pytest.mark.parametrize("name", ["zip 8", "tar"])
def test_from_a_pipe(unpacked, name, tmp_path):
    os.mkfifo(tmp_path / "case")
    threading.Thread(target=(tmp_path / "case").write_bytes, args=[ARCHIVES[name]]).start()
    assert unpacked(None)[0] == FILES


def test_files_of_several_pieces(unpacked, monkeypatch):
    monkeypatch.setattr(zips, "PIECE_BYTES", 256)
    for content in (*(zipped(FILES, method) for method in METHODS), *(encrypted_zip(FILES, "x", n) for n in (0, 256))):
        assert unpacked(content, password="x")[0] == FILES


def test_no_name_is_made_or_followed(unpacked, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.chdir(scratch)
    hostile = {"../up": b"1", str(tmp_path / "absolute"): b"2"}
    for content in (zipped(hostile), gzip.compress(tarred(hostile | {"link": str(tmp_path / "case")}))):
        files, account = unpacked(content)
        assert sorted(files.values()) == [b"1", b"2"] and account.complete
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "case", scratch] and "links" in account.notes[0]


def test_documents_and_other_files_are_no_archives(unpacked):
    for content in (zipped({"[Content_Types].xml": b"", "xl/workbook.xml": b""}), bytes(257) + b"ustar" + bytes(300)):
        assert unpacked(content)[0] is None
    for content, cause in ((zipped({}), "no files"), (b"7z\xbc\xaf\x27\x1c\0\4", "7-Zip")):
        with pytest.raises(InputError, match=cause):
            unpacked(content)


@pytest.mark.parametrize("aes_bits", [0, 128, 192, 256])
def test_an_encrypted_zip_asks_for_its_password(unpacked, aes_bits):
    content = encrypted_zip(FILES, "infecté", aes_bits)
    assert unpacked(content, password="infecté")[0] == FILES
    for password in (None, "clean"):
        with pytest.raises(InputError, match="--password"):
            unpacked(content, password=password)
    changed = content[:500] + bytes([content[500] ^ 1]) + content[501:]
    assert "damaged" in unpacked(changed, password="infecté")[0]["a/first"]


@pytest.mark.skipif(not shutil.which("zip"), reason="zip is not installed")
def test_a_zip_that_info_zip_encrypted(unpacked):
    made = subprocess.run(["zip", "-P", "infected", "-", "-"], input=FILES["a/first"], capture_output=True, check=True)
    assert unpacked(made.stdout, password="infected")[0] == {"-": FILES["a/first"]}


def test_no_cut_of_a_tar_passes_as_whole(unpacked):
    whole = ARCHIVES["tar"]
    for cut in [*range(1024, len(whole.rstrip(b"\0")) + 512, 512), 1000, 5000]:
        for content in (whole[:cut], gzip.compress(whole[:cut])):
            assert not unpacked(content)[1].complete, cut
    assert unpacked(whole[:1512])[0] == {"a/first": (FILES["a/first"][:1000], "the archive is cut short")}


def test_a_few_bytes_behind_the_end_of_a_tar_do_not_pass_as_read(unpacked):
    assert not unpacked(ARCHIVES["tar"] + b"a short log\n")[1].complete


def test_files_behind_damage_are_read(unpacked):
    files = {"a": b"1" * 600, "b": b"2" * 600, "c": b"3"}
    whole = tarred(files)
    found, account = unpacked(whole[:1536] + b"x" + whole[1537:])
    assert list(found) == ["a", "c"] and not account.complete
    found, _ = unpacked(zipped(files, zipfile.ZIP_STORED).replace(b"2222", b"2223", 1))
    assert found["b"][1] == zips.DAMAGED and found["c"] == b"3"
    with pytest.raises(InputError, match="cut short"):
        unpacked(zipped(files)[:-30])


def test_nesting_has_a_limit(unpacked):
    content = b"innermost"
    for depth in range(1, entry.MAX_DEPTH + 2):
        content = zipped({"z": content}) if depth % 2 else gzip.compress(tarred({"t": content}))
        deepest = list(unpacked(content)[0].values())[-1]
        assert deepest == b"innermost" if depth <= entry.MAX_DEPTH else "nested" in deepest


def test_so_have_expansion_and_the_number_of_files(unpacked, monkeypatch):
    monkeypatch.setattr(members, "FREE_BYTES", 1000)
    monkeypatch.setattr(members, "MAX_FILES", 5)
    zeros, many = {"zeros": bytes(1 << 20)}, dict.fromkeys("abcdef", b"x")
    for content in (zipped(zeros, zipfile.ZIP_BZIP2), bz2.compress(tarred(zeros)), zipped({"a": zipped(zeros)})):
        with pytest.raises(InputError, match=r"case: .* 500 times its size"):
            unpacked(content)
    for content in (zipped(many), tarred(many)):
        with pytest.raises(InputError, match="more than 5 files"):
            unpacked(content)


def test_a_file_gets_no_more_room_than_it_states(unpacked):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("zeros", bytes(1 << 22))
        archive.infolist()[0].file_size = 10
    assert unpacked(content.getvalue())[0] == {"zeros": zips.DAMAGED}
