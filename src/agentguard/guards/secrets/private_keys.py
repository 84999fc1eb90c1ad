"""Private key blocks: whole, cut off at either end, escaped, quoted or with numbered lines."""

from __future__ import annotations

from agentguard.guards.secrets.span import Secret, compiled

_MARKER = r"----[- ](begin|end) [a-z0-9 ]{0,30}private key(?: block)?[- ]----"
_PUTTY = r"private-lines: \d{1,4}(?:\s{1,4}[a-z0-9+/=]{4,}+(?![\w-]))+"
_LINE = r"(?<![A-Za-z0-9+/=])[A-Za-z0-9+/=]{40,}"
_SHORT_LINE = r"(?:\\{1,2}[rn]|[\r\n]){1,4}[ \t]{0,16}[A-Za-z0-9+/=]++(?=[\r\n\"'\\]|\.\.\.|\Z)"
_ONLY_BASE64 = r"(?:\\{1,2}[rn]|\s|(?!))++(?:[A-Za-z0-9+/=]++(?:\\{1,2}[rn]|\s|(?!))*+|(?!))++"
_HEADERS = 240  # room for `Proc-Type:` and the like before the first line
_GAP = 120  # room between lines for quotes, indents, line numbers and file names


def find(text: str, lower: str, word: str) -> list[Secret]:
    found = [Secret("private_key", *match.span()) for match in compiled(_PUTTY).finditer(lower)]
    markers = list(compiled(_MARKER).finditer(lower))
    done = 0
    for marker, following in zip(markers, [*markers[1:], None], strict=False):
        if marker.start() < done:
            continue
        start, end = marker.span()
        if marker[1] == "end":
            # The top is cut off. Lines of base64 look the same from behind.
            start -= _body_length(text[done:start][::-1])
        else:
            between = text[end : following.start() if following else len(text)]
            length = _body_length(between)
            if following and following[1] == "end" and _reaches_end(between, length):
                end = following.end()
            elif length:
                rest = compiled(_SHORT_LINE).match(between, length)
                end += rest.end() if rest else length
            elif rest := compiled(_SHORT_LINE).match(between):
                end += rest.end() if len(rest[0]) > 16 else 0
        if (start, end) != marker.span():
            found.append(Secret("private_key", start, end))
        done = end
    return found


def _body_length(text: str) -> int:
    """How far the lines of base64 at the start of `text` reach."""
    end, gap = 0, _HEADERS
    for line in compiled(_LINE).finditer(text):
        if line.start() - end > gap:
            break
        if compiled("[A-Z]").search(line[0]):  # not a ruler, a path or a hash
            end, gap = line.end(), _GAP
    return end


def _reaches_end(between: str, length: int) -> bool:
    if length:
        return len(between) - length <= 2 * _GAP
    return compiled(_ONLY_BASE64).fullmatch(between) is not None
