"""Telling a real value from a placeholder, a reference or a name."""

from __future__ import annotations

from agentguard.guards.secrets.span import compiled

_ENOUGH = 200  # characters of a value that say what it is
_WORD = r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+"
_MASK = r"(?i)x{6}|^x+$|\*{3}|\.{3}|\u2026|\u2022|^(?:x+[-_])+x+$"
_REFERENCE = (
    r"\[REDACTED|\{\{|\$[{(]|#\{|%\(\w+\)|<%"  # anywhere: templates and substitutions
    r"|\{[\w.\[\]'\"!:()]{0,60}\}"
    r"|^(?:\\*\$(?:[A-Z_][A-Z0-9_]*|[A-Za-z_:.]+\d?|\d)(?![\w$!@#%^&*])|%\w+%$|%[sdrv](?!\w)|@[a-z_]+$)"
    r"|^(?:<[^<>]*>?|\[[^\[\]]*\]|\([^()]*\)|__\w+__|@\w+@|:[a-z_]+|![A-Za-z]+|[*&][a-z_-]+)$"
    r"|^(?:&lt;|ENC[(\[]|arn:|vault:|env:|file:|[a-z][a-z0-9+]{1,15}://)"
)
_PATH = r"path/to/.*|(?:~|\.{1,2})?/[a-z_.][a-z0-9_.-]*(?:/[\w.-]*)*|[A-Z]:\\.*|[\w./-]+\.(?:%s)"
_FILE_ENDINGS = "pem|key|json|txt|crt|p12|pfx|ya?ml|env|gpg|pub|html?|php|py|js|png|jpg|gif"

PLACEHOLDER_WORDS = frozenset(
    """changeme dummy enter example fake here hidden insert masked placeholder redacted replace
    sample tbd todo your yours""".split()  # noqa: SIM905
)
# Whole values that are syntax, types or the stuff of documentation.
NOT_VALUES = frozenset(
    """any array async auto await bool boolean buffer bytes callable char default dict disabled
    empty enabled error false float function hash include inherit integer invalid lambda list
    missing name never none null number object omit optional prompt required return self stdin
    string text this true undefined unknown unset value varchar void yield""".split()  # noqa: SIM905
)


def words_of(text: str) -> list[str]:
    """The words and numbers of a name in any of the usual styles, in lower case."""
    return [word.lower() for word in compiled(_WORD).findall(text)]


def is_masked(value: str) -> bool:
    return compiled(_MASK).search(value) is not None


def is_wordy(value: str) -> bool:
    """It reads as several words, such as `my-api-key-2` or `getSessionToken`, not as noise."""
    words = compiled(_WORD).findall(value[:_ENOUGH])
    spoken = [w for w in words if 2 <= len(w) <= 14 and compiled(r"(?i)[aeiouy]").search(w)]
    if len(spoken) < 2 or sum(map(len, spoken)) < 0.7 * sum(map(len, words)):
        return False
    if sum(map(str.isdigit, words)) > 2:
        return False
    # Random letters change case so often that their "words" are short.
    pieces = compiled(r"[^\W_]+").findall(value[:_ENOUGH])
    if all(piece.islower() or piece.isupper() or piece.isdigit() for piece in pieces):
        return len(pieces) > 1
    long = sum(len(word) for word in spoken if len(word) >= 3 and word[1:].islower())
    return long >= 0.75 * sum(map(len, words))


def is_stand_in(value: str) -> bool:
    """It stands for a secret that is kept elsewhere, or for none."""
    value = value[:_ENOUGH]
    if value.lower().removesuffix("?") in NOT_VALUES or not compiled(r"[A-Za-z0-9]").search(value):
        return True
    if is_masked(value) or compiled(_REFERENCE).search(value):
        return True
    if compiled(_PATH % _FILE_ENDINGS).fullmatch(value):
        return True
    if value.lower().startswith("your") or compiled(r"[A-Z]+(?:_[A-Z]+\d{0,2})+").fullmatch(value):
        return True
    if compiled(r"[a-z_]+_(?:name|file|path|dir|value|string|id)").fullmatch(value):
        return True
    words = words_of(value)
    return not PLACEHOLDER_WORDS.isdisjoint(words) and (len(words) <= 2 or is_wordy(value))


def is_random(value: str, shortest: int) -> bool:
    """It looks generated: one piece, of some length, that does not read as words."""
    if len(value) < shortest or not compiled(r"[!-~]+").fullmatch(value) or is_wordy(value):
        return False
    digits, letters = compiled(r"\d").search(value), compiled("[A-Za-z]").search(value)
    if digits and letters:
        return True
    case_changes = len(compiled("[a-z][A-Z]").findall(value))
    return len(value) >= 20 and (bool(digits) or case_changes >= len(value) / 10)
