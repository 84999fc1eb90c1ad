"""Between a file's bytes and its text, without loss."""

from __future__ import annotations

import re

from turbohtml.detect import detect

# The web's names mean more than Python's codecs of the same names hold.
_CODECS = {"Big5": "big5hkscs", "EUC-KR": "cp949", "GBK": "gb18030", "Shift_JIS": "cp932"}
_CODECS |= {"windows-874": "cp874", "UTF-8-SIG": "UTF-8"}
_WIDE = re.compile(rb"(?:\xff\xfe\0\0|\0\0\xfe\xff)?\0{0,3}(?:[\t\n\r -~]\0{1,3}){4}")


class Undecodable(ValueError):
    """It is text, but not in an encoding that can be read and written back."""


def decode(data: bytes, name: str) -> tuple[str, str]:
    """The text, with any byte order mark, and the codec that gives the same bytes back."""
    codec = _codec(data)
    try:
        text = data.decode(codec)
    except (UnicodeError, LookupError):
        text = None
    if "\0" in (data.decode("latin-1") if text is None else text):
        if _WIDE.match(data):
            raise Undecodable(f"{name} is UTF-32, or UTF-16 with no byte order mark. Use iconv.")
        raise ValueError(f"{name} is binary, not text.")
    if text is None or text.encode(codec) != data:
        raise Undecodable(f"{name} looks like {codec}, but has bytes that are not. Use iconv.")
    return text, codec


def encode(text: str, codec: str, name: str) -> bytes:
    try:
        return text.encode(codec)
    except UnicodeEncodeError as error:
        raise ValueError(
            f"{name} is saved as {codec}, which cannot hold {text[error.start]!a} "
            f"({error.reason}). Nothing was written. Do without that, or convert the file first."
        ) from None


def _codec(data: bytes) -> str:
    try:
        data.decode()
    except UnicodeError:
        found = detect(data).encoding or "UTF-8"
        return _CODECS.get(found, found)
    return "UTF-8"  # The detector would call ASCII windows-1252, and believe a quoted `<meta>`.
