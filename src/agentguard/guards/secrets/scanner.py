"""The scanner: cheap signs choose which detectors read a text."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TypeAlias

from agentguard.core.actions import Action, Fetch, Run
from agentguard.core.calls import Context
from agentguard.core.decision import Decision, Finding, Verdict, refusal, settle
from agentguard.guards.secrets import assignments, numbers, phrases, private_keys, records, tokens
from agentguard.guards.secrets.markup import Unmarked
from agentguard.guards.secrets.names import is_secret_name
from agentguard.guards.secrets.span import Secret, any_of, compiled

_Detector: TypeAlias = Callable[[str, str, str], list[Secret]]

_COMMON = ("private", "://", "auth", "pass", "secret", "token", "key", "cred", "_pat")
_SHORTEST = 8
_SHORT = 200
_VAGUE = ("password", "token", "secret", "api_key")
_MAX_PASSES = 4
# A word that must occur in the text in lower case, and the detector that it calls for.
_BY_WORD: tuple[tuple[str, _Detector], ...] = (
    ("private", private_keys.find),
    ("secret", records.find_kubernetes),
    *((word, phrases.find) for word in phrases.PHRASES),
    *((word, assignments.find) for word in assignments.WORDS),
)


class SecretScanner:
    """A guard that finds keys, tokens, passwords, card numbers and national id numbers in text.

    Limits: it goes by shape and by nearby names. It misses a secret that has neither, and one that
    was encoded or split on purpose. It prevents accidents, not a determined leak.
    """

    def find(self, text: str) -> list[Secret]:
        """Find the secrets in a text.

        Args:
            text: The text to scan.

        Returns:
            The place and kind of each secret, in order and without overlaps.

        Raises:
            TypeError: `text` is not a string.
        """
        if not isinstance(text, str):
            raise TypeError(f"the scanner reads text, not {type(text).__name__}")
        if len(text) < _SHORTEST:
            return []
        if len(text) < _SHORT and _is_plain(text):
            return []
        seen = Unmarked(text)
        found = _detected(seen.text)
        if found and seen.text is not text:
            found = list(map(seen.in_original, found))
        return _merged(found) if found else found

    def redact(self, text: str) -> str:
        """Take the secrets out of a text.

        Args:
            text: The text to clean.

        Returns:
            The text with `[REDACTED:kind]` in place of each secret. If there is none, it is the
            same object.

        Raises:
            TypeError: `text` is not a string.
        """
        # Taking one secret out can lay bare another that was run together with it.
        for _ in range(_MAX_PASSES):
            if not (found := self.find(text)):
                break
            pieces: list[str] = []
            position = 0
            for kind, start, end in found:
                pieces += (text[position:start], f"[REDACTED:{kind}]")
                position = end
            text = "".join(pieces) + text[position:]
        return text

    def check(self, text: str) -> Decision:
        """Decide whether a text is free of secrets.

        Args:
            text: The text to scan.

        Returns:
            A decision that denies a text which holds a secret. Its reason names the kinds, and
            never the values.
        """
        if not isinstance(text, str):
            return refusal(f"Only text can be scanned, not {type(text).__name__}.", "secret.input")
        return settle([_objection("text", self.find(text))])

    def judge(self, action: Action, context: Context, /) -> Finding | None:
        """Judge whether a secret is written out in the URL of a `Fetch` or the command of a `Run`.

        Args:
            action: The action to judge.
            context: The call that it comes from, which this guard does not need.

        Returns:
            The objection, or None if there is none.
        """
        if isinstance(action, Fetch):
            from urllib.parse import unquote

            return _objection("URL", self.find(action.url) or self.find(unquote(action.url)))
        if isinstance(action, Run):
            return _objection("command", self.find(action.command))
        return None

    def is_secret_name(self, key: object) -> bool:
        """Tell whether a name, such as `api_key`, says that its whole value is a secret.

        Args:
            key: A key of a mapping.

        Returns:
            True for such a name, and False for any other, or for a key that is not a string.
        """
        return isinstance(key, str) and is_secret_name(key)


@cache
def _by_frequency() -> list[tuple[Callable[[bytes], bool], list[tuple[str, _Detector]]]]:
    """The detectors in two groups, so that one search rules out all the rare ones."""
    groups = ([pair for pair in _BY_WORD if (pair[0] in _COMMON) == kind] for kind in (True, False))
    return [(any_of(*(word for word, _ in group)), group) for group in groups]


def may_hold_credential(text: str) -> bool:
    """A quick test that is false for most short texts. Card and id numbers do not count."""
    if not text.isascii() or "\\" in text or "\x1b" in text:
        return True
    lower = (data := text.encode()).lower()
    return tokens.has_sign()(data) or any(has_any(lower) for has_any, _ in _by_frequency())


def _is_plain(text: str) -> bool:
    return not compiled(r"[<&*%]|\d{3}").search(text) and not may_hold_credential(text)


def _detected(text: str) -> list[Secret]:
    # One byte for each character, so that positions carry over.
    data = text.encode("ascii", "replace")
    lower = (folded := data.lower()).decode("ascii")
    found = tokens.find(text, data)
    for has_any, detectors in _by_frequency():
        for word, detect in detectors if has_any(folded) else ():
            if word in lower:
                found += detect(text, lower, word)
    return found + numbers.find(text, data)


def _merged(found: list[Secret]) -> list[Secret]:
    """Join overlaps. Of two that start together, the more exact kind counts."""
    merged: list[Secret] = []
    for secret in sorted(found, key=lambda secret: (secret.start, secret.kind in _VAGUE)):
        if not merged or secret.start >= merged[-1].end:
            merged.append(secret)
        elif secret.end > merged[-1].end:
            merged[-1] = merged[-1]._replace(end=secret.end)
    return merged


def _objection(where: str, found: list[Secret]) -> Finding | None:
    if not found:
        return None
    kinds = ", ".join(dict.fromkeys(secret.kind for secret in found))
    reason = (
        f"The {where} holds a secret ({kinds}). Leave it out, or refer to it by a variable"
        " or as {{secret:NAME}}."
    )
    return Finding(Verdict.DENY, reason, "secret.found")
