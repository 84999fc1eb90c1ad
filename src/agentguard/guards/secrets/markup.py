"""Text as a person sees it: without colour codes, Markdown's escapes and HTML's inline tags."""

from __future__ import annotations

from bisect import bisect_right

from agentguard.guards.secrets.span import Secret, compiled
from agentguard.guards.secrets.tokens import starts_token

_ATTRIBUTES = r"(?: [^<>]{0,200})?>"
_CELL = rf"<t[dh]{_ATTRIBUTES}"
_COLOUR = r"\[[0-9;:?]{0,40}[A-Za-z]"
_PASSWORD = "密码 密碼 口令 パスワード 비밀번호 Пароль пароль Contraseña contraseña Hasło hasło"

# For each sign that a text may hold: a pattern, and what stands for each of its groups. A match
# without a group is left out. Each pattern starts with a literal, which `re` finds quickly.
_MARKUP = {
    "\x1b": (rf"\x1b(?:{_COLOUR}|\(B|\]8;[^\x1b\x07]{{0,2000}}+(?:\x07|\x1b\\))", ()),
    "\\": (rf"\\(?:\\?(?:u001[bB]|x1[bB]|033|e){_COLOUR}|(?=[_*#!~+.=&\[\]()-])(?<!\\\\))", ()),
    "**": (r"\*\*(?<!\*\*\*)(?!\*)", ()),
    "</": (
        rf"<(?:/?(?:b|i|em|strong|code|span|kbd|tt|samp|mark){_ATTRIBUTES}"
        rf"|(/(?:t[dh]>\s*+{_CELL}|dt>\s*+<dd{_ATTRIBUTES}|key>\s*+<string>))"
        rf"|(tr{_ATTRIBUTES}\s*+{_CELL})|(/t[dh]>\s*+</tr>\s*+(?:</?t(?:head|body)>\s*+|(?!))*+))",
        (" | ", "\n| ", " |"),
    ),
    "\\u00": (r"\\u00(?:(22)|(27)|(3[dD]))", ('"', "'", "=")),
    "%3D": ("(%3D)", ("=",)),
    "^[[": (rf"\^\[{_COLOUR}", ()),
    "&": (r"&(?:(quot|#34)|(apos|#39|#x27)|(nbsp));", ('"', "'", " ")),
}
_NOT_ASCII = {
    **dict.fromkeys("\u200b\u200c\u200d\u2060\u00ad", ""),
    **dict.fromkeys("\u2502\u2503\u2551", "|"),
    **dict.fromkeys(_PASSWORD.split(), " password"),
    "\uff1a": ": ",
    "\u00a0": " ",
}


class Unmarked:
    """`text` without its markup, and the way back to places in the original."""

    def __init__(self, original: str) -> None:
        kinds = [kind for sign, kind in _MARKUP.items() if sign in original]
        if not original.isascii():
            kinds += ((f"({old})", (new,)) for old, new in _NOT_ASCII.items() if old in original)
        self.text = original
        if not kinds:
            return
        changes = sorted(
            (*match.span(), stand_ins[match.lastindex - 1] if match.lastindex else "")
            for pattern, stand_ins in kinds
            for match in compiled(pattern).finditer(original)
        )
        # Where each stretch that is kept starts: in the new text, and in the original.
        self._starts, self._origins = [0], [0]
        parts: list[str] = []
        for start, end, stand_in in changes:
            if start >= (done := self._origins[-1]):
                if not stand_in and original[start - 1 : start].isalnum():
                    # A token is found only at the start of a word.
                    stand_in = " " * starts_token(original[end : end + 24].replace("\\", ""))
                parts += (original[done:start], stand_in)
                self._starts.append(self._starts[-1] + start - done + len(stand_in))
                self._origins.append(end)
        self.text = "".join(parts) + original[self._origins[-1] :] if parts else original

    def in_original(self, secret: Secret) -> Secret:
        return Secret(secret.kind, self._origin(secret.start), self._origin(secret.end - 1) + 1)

    def _origin(self, index: int) -> int:
        stretch = bisect_right(self._starts, index) - 1
        origin = self._origins[stretch] + index - self._starts[stretch]
        is_last = stretch + 1 == len(self._origins)
        return origin if is_last else min(origin, self._origins[stretch + 1] - 1)
