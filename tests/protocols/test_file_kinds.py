import pytest

from nidscli.protocols.file_kinds import file_kind


@pytest.mark.parametrize(
    ("start", "kind"),
    [
        (b"MZ\x90\0", "pe"),
        (b"M", "text"),
        (b"\0\0\0\x18ftypmp42", "media"),
        (b"RIFF\1\2\3\4WEBP", "image"),
        (b"\xef\xbb\xbf\r\n <!DOCTYPE HTML>", "html"),
        (b"<?php echo", "script"),
        (b"<aphp echo", "text"),
        (b"a" * 32 + b"\0", "text"),
        (b"\1\2\3", "binary"),
        (b"", None),
    ],
)
def test_kind(start, kind):
    assert file_kind(start) == kind
