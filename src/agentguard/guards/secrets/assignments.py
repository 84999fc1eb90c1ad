"""Values given to a secret's name: in code, environment files, JSON, YAML, XML, flags and URLs."""

from __future__ import annotations

import string

from agentguard.guards.secrets.names import MAX_NAME, Name, read_name
from agentguard.guards.secrets.span import Secret, compiled, starts_word
from agentguard.guards.secrets.values import is_random, is_stand_in, is_wordy, words_of

WORDS = ("pass", "pwd", "secret", "token", "key", "auth", "credential")

_NAME_CHARACTERS = string.ascii_letters + string.digits + "_-"
# From one of the words to the start of the value. It runs on the text in lower case.
_LINK = (
    r"(?P<rest>[\w-]{0,24}+)(?P<link>"
    r"(?:\\{0,3}[\"'`]\]?)?[ \t]{0,40}+"
    r"(?::[ ]?&?[a-z][\w\[\]| .]{1,30} = |:=|=>|=(?![=~>])|:(?!:))[ \t]{0,40}+"
    r"|[\"'], ?(?=[\"'])"  # setenv("NAME", "value")
    r"|\"[ ]value=|\n[ ]{1,40}value:[ ]"  # a name and a value as fields, in XML or YAML
    r"|>"
    r"|[ ](?!-)"
    r")(?=\S)"
)
_QUOTED = (
    r"(?:[bru]|@)?(?:"
    r'\\"((?:[^"\\\n]|\\[^"\n]){1,4096}+)\\"'
    r'|"(?:"")?((?:[^"\\\n]|\\.){1,4096}+)(?:"|\Z)'
    r"|'((?:[^'\\\n]|\\.){1,4096}+)(?:'|\Z)"
    r"|`([^`\s]{1,4096}+)`)"
)
_NEXT_FIELD = r"[&,?](?:amp;)?[\w.-]{1,40}+=|&(?:&|quot;|[lg]t;|#\d\d;)"
# It stops at a shell's operators, so that redacting it does not take the next command along.
_BARE = rf"(?:[^\s\"'`\\<>|;&,?]++|(?!{_NEXT_FIELD})[&,?])++"
_BARE_IN_CODE = rf"(?:[^\s\"'`\\<>|;&,?]++|(?!{_NEXT_FIELD})[&?])++"
_CODE = (
    r"[-+*&!~@]{0,2}[A-Za-z_$][\w$]*(?:(?:\??\.|->|::)[A-Za-z_$][\w$]*)*[(\[].*"  # a call or index
    r"|[-+*&!~@]{0,2}[A-Za-z_$][\w$]{0,30}(?:(?:\??\.|->|::)[A-Za-z_$][a-zA-Z_$]*\d{0,3})+!?"
    r"|[(\[{|>].*|/.*/[a-z]*|.*[(\[{]"
)
_VARIABLE = r"[-*&!]{0,2}[A-Za-z_]+(?:(?:8|16|32|64|256)[A-Za-z_]*)?[?!:.]?|\w*_[A-Za-z]+_?\d?"
_NAMED_FOR_SECRET = r"[A-Za-z_][\w.]*(?:Key|Token|Secret|Password|_key|_token|_secret|_password)"
_LINE_END = r"[ \t]*(?:[\r\n#]|\\n|\Z)"
_DECLARES = ("ENV ", "setenv ", "setx ", "-x ", "-gx ")
# A form's label in a message catalogue. Words that are not ASCII are all taken for that.
_TRANSLATIONS = frozenset(
    {"adgangskode", "contrasenya", "geslo", "heslo", "kennwort", "lozinka", "parola", "parool"}
    | {"passord", "passwort", "salasana", "senha", "wachtwoord"}
)
_LABEL_WORDS = frozenset(
    {"key", "apikey", "token", "secret", "pass", "password", "passwd", "passphrase", "pwd", "pw"}
)


def find(text: str, lower: str, word: str) -> list[Secret]:
    found: list[Secret] = []
    position = 0
    pattern = compiled(word + _LINK)
    while link := pattern.search(lower, position):
        position = link.end("rest")
        before = text[max(0, link.start() - MAX_NAME) : link.start()]
        start = link.start() - len(before) + len(before.rstrip(_NAME_CHARACTERS))
        if text[start - 1 : start] == "\\" and starts_word(text, start + 1):
            start += 1  # the `n` of `\n`
        key = text[start:position]
        if (name := read_name(key)) and (style := _style(text, start, key, link["link"])):
            secret, position = _read_value(text, link.end(), name, style)
            if secret:
                found.append(secret)
    return found


def _style(text: str, start: int, key: str, link: str) -> str | None:
    """What a value without quotes is here.

    "literal": always text, as in a shell. "config": text if it ends the line. "code": maybe a
    variable. "element": text up to a closing tag. "pair": one of a list, where only a generated
    value counts. None: this is no assignment.
    """
    lead = text[max(0, start - 40) : start]
    if link == ":" and lead.endswith(("{{", "{{ ", ":")):
        return None  # `{{secret:name}}`, or one part of an ARN
    if link == " ":
        # With one dash, `-ppassword` is the option `-p` and its value.
        is_flag = key.startswith("-") and not compiled(r"-\wpassword").match(key)
        return "literal" if is_flag or (lead.endswith(_DECLARES) and "_" in key) else None
    if link == ">":
        return "element" if lead.endswith("<") else None
    if link[1:2] == ",":
        return "pair"
    if link.startswith('" v') and lead.endswith('name="') and "token" in key.lower():
        return None  # a form's guard against forgery, which whoever sends the form needs
    line = lead.rpartition("\n")[2]
    if link == "=":
        if key.isupper() or key.startswith("-") or line[-1:] in ("?", "&", ";"):
            return "literal"
        return "literal" if compiled(r"[\w.]*").fullmatch(line) else "code"
    starts_line = not line.strip(" \t-+#:|0123456789")  # also in a diff or a numbered listing
    return "config" if link.strip().endswith(":") and (starts_line or "value" in link) else "code"


def _read_value(text: str, start: int, name: Name, style: str) -> tuple[Secret | None, int]:
    """The secret at `start`, if there is one, and where to look next."""
    if quoted := compiled(_QUOTED).match(text, start):
        group = quoted.lastindex or 0
        value, span = quoted[group], quoted.span(group)
        if _is_secret(value, name) and (style != "pair" or is_random(value, 16)):
            return Secret(name.kind, *span), span[1]
        return None, start
    if not (bare := compiled(_BARE_IN_CODE if style == "code" else _BARE).match(text, start)):
        return None, start
    whole = bare[0]
    value = whole.rstrip(",:&)]}.")
    end = start + len(value)
    after = text[end : end + 40]
    if _is_secret(value, name) and not is_stand_in(whole) and _is_text(value, after, style):
        return Secret(name.kind, start, end), end
    # Its end may be the next name, but reading all of it again for each name would be quadratic.
    return None, max(start, end - MAX_NAME)


def _is_text(value: str, after: str, style: str) -> bool:
    """Whether a value without quotes is the thing itself rather than code that yields it."""
    if style == "element":
        return after.startswith("</")
    if compiled(_CODE).fullmatch(value[:200]):
        return False
    in_call = after[:1] in (",", ")")
    if style == "literal" and not in_call:
        return True
    if compiled(_NAMED_FOR_SECRET).fullmatch(value[:200]):
        return False
    if is_random(value, 20):
        return True
    ends_line = compiled(_LINE_END).match(after) is not None
    if not compiled(_VARIABLE).fullmatch(value[:200]):
        return len(value) >= (6 if ends_line else 7)
    if style != "config" or not ends_line or not value.isalpha():
        return False
    return value.islower() or (len(value) >= 12 and not is_wordy(value))


def _is_secret(value: str, name: Name) -> bool:
    if len(value) < 4 or is_stand_in(value):
        return False
    if not name.sure:
        return is_random(value, 16) and compiled(r"[\w+/=.~:|-]+").fullmatch(value) is not None
    if name.kind == "password":
        return is_password(value)
    if is_random(value, 8):
        return True
    if len(value) < 6 or not compiled(r"[!-~]+").fullmatch(value):
        return False
    if is_wordy(value):  # the name of a setting or header, unless someone made it up
        return compiled(r"\d{3}").search(value) is not None
    if _is_label(value) or value.startswith("."):
        return False
    return len(value) >= 10 or not value.isalpha()


def is_password(value: str) -> bool:
    """People choose anything, so all counts but labels, messages and pieces of code."""
    if _is_label(value):
        return False
    if " " in value:
        return _is_passphrase(value)
    word = value.rstrip(":").lower()
    return word not in _TRANSLATIONS and (word.isascii() or not word.isalpha())


def _is_passphrase(value: str) -> bool:
    if value != value.strip() or not compiled(r"[\w !@#%^*.-]+").fullmatch(value):
        return False
    if compiled(r"[a-z]{3,}(?: [a-z]{3,}){3,}").fullmatch(value):
        return {"the", "not", "must", "for", "and"}.isdisjoint(value.split())
    return compiled(r"[A-Za-z]\d|\d[A-Za-z]").search(value) is not None and value.count(" ") < 4


def _is_label(value: str) -> bool:
    """It names a field or a variable, as `new_password` and `#password2` do."""
    words = words_of(value)
    if words == ["secret"] or _LABEL_WORDS.isdisjoint(words):
        return False
    return " " in value or compiled(r"[#.]?[A-Za-z_.:\[\]-]+\d?").fullmatch(value) is not None
