"""A file that a person saved, as text, and the error that points into it."""

import codecs
import re
from pathlib import Path

from tutti_native.errors import HOST_SETUP, QualError

MAX_BYTES = 8 << 20

# The UTF-32 marks come first: the little-endian one begins like UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_ODD_SPACE = "\t\u00a0\u2000-\u200b\u202f\u3000"
_ODD_BLANK_LINE = re.compile(f"^ *[{_ODD_SPACE}][ {_ODD_SPACE}]*(?=#|$)", re.MULTILINE)
_ODD_INDENT = re.compile(f"^ *([{_ODD_SPACE}])", re.MULTILINE)
_ODD_SEPARATOR = re.compile(f"(?<=[:,-])[{_ODD_SPACE[1:]}]")


class InventoryError(QualError):
    """An inventory or waiver file that cannot be used. The text starts `FILE:LINE:`."""

    category = HOST_SETUP


class Problem(Exception):
    """A fault at a line of the file being read. The loader adds the file's name."""

    def __init__(self, line: int | None, text: str) -> None:
        super().__init__(text)
        self.line = line

    def in_file(self, path: Path) -> InventoryError:
        return InventoryError(f"{path}:{self.line}: {self}" if self.line else f"{path}: {self}")


def read_source(path: Path) -> str:
    """The file's text with Unix line ends, free of characters that only look like indentation."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Problem(None, f"cannot read it: {error.strerror}. Check the path.") from None
    if len(data) > MAX_BYTES:
        raise Problem(None, f"it is larger than {MAX_BYTES >> 20} MiB. Split it into several.")
    text = _decode(data).lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")
    # Web pages and word processors leave no-break spaces, which YAML takes for letters.
    text = _ODD_SEPARATOR.sub(" ", _ODD_BLANK_LINE.sub("", text))
    if found := _UNPRINTABLE.search(text):
        raise Problem(
            text.count("\n", 0, found.start()) + 1,
            f"control character U+{ord(found[0]):04X}. Remove it, and save the file as plain text.",
        )
    if found := _ODD_INDENT.search(text):
        what = "a tab" if found[1] == "\t" else f"the special space U+{ord(found[1]):04X}"
        raise Problem(
            text.count("\n", 0, found.start()) + 1,
            f"this line is indented with {what}. YAML is indented with plain spaces.",
        )
    return text


def _decode(data: bytes) -> str:
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8")
    if encoding == "utf-8" and data[:2].count(0) == 1:
        # No mark, but YAML starts with an ASCII character, which shows the byte order.
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise Problem(line, f"this is not {encoding.upper()} text. Save it as UTF-8.") from None
