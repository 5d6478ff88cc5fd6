"""Text from a capture, a log or a file name is hostile. These keep it plain text wherever it is shown."""

_FORMULA_STARTS = ("=", "+", "-", "@")


def printable(text: object) -> str:
    """Control characters, direction overrides and undecodable bytes become visible escapes such as \\x1b."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def spreadsheet_text(text: str) -> str:
    """A CSV cell that a spreadsheet does not take for a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
