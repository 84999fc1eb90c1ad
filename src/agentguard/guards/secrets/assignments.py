"""Values given to a secret's name: in code, environment files, JSON, YAML, XML, flags and URLs."""

from __future__ import annotations

import string

from agentguard.guards.secrets import records, tables
from agentguard.guards.secrets.names import MAX_NAME, read_name
from agentguard.guards.secrets.span import Name, Secret, compiled, starts_word
from agentguard.guards.secrets.values import (
    NAMED_FOR_SECRET,
    is_made_up,
    is_random,
    is_secret,
    is_stand_in,
    is_wordy,
)

_REST = r"[\w-]{0,24}+"
WORDS = dict.fromkeys(("pass", "pwd", "secret", "token", "key", "auth", "cred"), _REST)
WORDS |= dict.fromkeys(
    ("_pat", "_pw", "psk", "_salt", "senha", "kennwort", "wachtwoord", "contrasena"), ""
)
"""A word that a secret's name holds, and the pattern of what may follow it in the name."""

_NAME_CHARACTERS = string.ascii_letters + string.digits + "_-"
_AFTER_NAME = r"(?![^\\\"'`\s:=<>,;|?(\[*])"
_NEWLINE = r"[ ]?(?:\r?\n|\\n)"
# What may stand before a value: a line's end, with the start of a block, or a tag or an anchor.
_LEAD = (
    rf"(?:[>|][+-]?|\(|\\)?{_NEWLINE}[ \t]{{1,80}}+(?:- )?"
    rf"|(?:<<-?[a-z]{{1,9}}|\"\"\"|\'\'\'){_NEWLINE}[ \t]{{0,80}}+|(?:!!str|&\w{{1,30}}) "
)
# From the end of a name to the start of its value. It runs on the text in lower case.
_LINK = (
    r"(?::-|:=(?=[^\s}]{1,200}\}))(?=[^\s\"'])"  # ${NAME:-default}
    r"|(?:[\"'][\])])? (?:\|\||\?\?|\?:|or)\s{1,80}+(?=[\"'])"  # a default in code
    r"|(?:\\{0,3}[\"'`]\]?|\[\d{0,3}\]|\*)?[ \t]{0,40}+"
    r"(?::[ ]?&?[a-z][\w\[\]| .]{1,30} = "  # after a type
    r"|[:?]=|=>|=(?![=~>])|:(?![:?])(?:[*_]{1,2}(?= ))?)[ \t]{0,40}+"
    rf"(?:{_LEAD})?(?=\S)"
    r"|[\"'],\s{0,80}+(?:default ?= ?)?(?=[\"'])"  # setenv("NAME", "value")
    r"|\((?=[\"'][^\"'\n]{1,200}+[\"']\))"  # setPassword("value")
    r"|\"?>\s{0,80}+(?:<!\[cdata\[)?(?=\S)"
    r"|[ ](?=[^\s-])"
)
_QUOTED = (
    r"(?:[bru]|@)?(?:"
    r'\\"((?:[^"\\\n]|\\[^"\n])++)\\"'
    r'|"(?:"")?((?:[^"\\\n]|\\.)++)(?:"|\Z)'
    r"|'((?:[^'\\\n]|\\.)++)(?:'|\Z)"
    r"|`([^`\s]++)`)"
)
_NEXT_FIELD = r"[&,?](?:amp;)?[\w.-]{1,40}+=|&(?:&|quot;|[lg]t;|#\d\d;)"
# It stops at a shell's operators, so that redacting it does not take the next command along.
_BARE = rf"(?:[^\s\"'`\\<>|;&,?]++|(?!{_NEXT_FIELD})[&,?]|(?!))++"
_BARE_IN_CODE = rf"(?:[^\s\"'`\\<>|;&,?]++|(?!{_NEXT_FIELD})[&?]|(?!))++"
_CODE = (
    r"[-+*&!~@]{0,2}[A-Za-z_$][\w$]*(?:(?:\??\.|->|::)[A-Za-z_$][\w$]*)*[(\[].*"  # a call or index
    r"|[-+*&!~@]{0,2}[A-Za-z_$][\w$]{0,30}(?:(?:\??\.|->|::)[A-Za-z_$][a-zA-Z_$]*\d{0,3})+!?"
    r"|[(\[{|>].*|/.*/[a-z]*|.*[(\[{]"
)
_VARIABLE = r"[-*&!]{0,2}[A-Za-z_]+(?:(?:8|16|32|64|256)[A-Za-z_]*)?[?!:.]?|\w*_[A-Za-z]+_?\d?"
_LINE_END = r"[ \t]*(?:[\r\n#]|\\n|\Z)"
_SETTING_CALL = r"(?i)(?:env\w{0,20}|environ\.\w+|ENV\.fetch|define|config)\(\s*[\"']\Z"
_SETTING_TAG = r'<(?:entry|string|property|item|param|parameter|setting) (?:key|name)="[\w.]*\Z'
_DECLARES = ("ENV ", "setenv ", "setx ", "-x ", "-gx ")


def find(text: str, lower: str, word: str) -> list[Secret]:
    found: list[Secret] = []
    position = table_end = 0
    pattern = compiled(word + WORDS[word] + _AFTER_NAME)
    while hit := pattern.search(lower, position):
        end = position = hit.end()
        start, name = _name_at(text, hit.start(), end)
        if name is None:
            continue
        secret = None
        link = compiled(_LINK).match(lower, end)
        if link and (style := _style(text, start, text[start:end], link[0])):
            secret, position = _read_value(text, link.end(), name, style)
        secret = secret or _in_record(text, lower, start, end, name)
        if secret := secret or tables.beside(text, end, name):
            found.append(secret)
        elif start >= table_end:
            rows, table_end = tables.below(text, start, end)
            found += rows
    return found


def _name_at(text: str, inside: int, end: int) -> tuple[int, Name | None]:
    """Where the name that ends at `end` starts, and what it promises."""
    before = text[max(0, inside - MAX_NAME) : inside]
    start = inside - len(before) + len(before.rstrip(_NAME_CHARACTERS))
    if text[start - 1 : start] == "\\" and starts_word(text, start + 1):
        start += 1  # the `n` of `\n`
    name = read_name(text[start:end])
    if name is None and end - start == len("key") and before[-1:] in (" ", "."):
        owner = compiled(r"[A-Za-z]{2,12}[ .]\Z").search(before[-13:])  # `API key`, `api.key`
        if owner and (name := read_name(owner[0].lower() + text[start:end])):
            return start - len(owner[0]), name._replace(sure=False)
    return start, name


def _in_record(text: str, lower: str, start: int, end: int, name: Name) -> Secret | None:
    if (value := records.value_field(lower, start, end)) is None:
        return None
    if name.kind == "token" and compiled(r"<input[^<>]*\Z").search(
        lower[max(0, start - 200) : start]
    ):
        return None  # A form's guard against forgery, which whoever sends the form needs.
    style = "element" if compiled(r"[^=]>").match(text, value - 2) else "config"
    return _read_value(text, value, name, style)[0]


def _style(text: str, start: int, key: str, link: str) -> str | None:
    """What a value without quotes is here.

    "literal": always text, as in a shell. "config": text if it ends the line. "code": maybe a
    variable. "element": text up to a closing tag. "pair": one of a list, where only a generated
    value counts. "below": on the next line, where it may be another name. None: no assignment.
    """
    lead = text[max(0, start - 40) : start]
    if link == ":" and lead.endswith(("{{", "{{ ", ":")):
        return None  # `{{secret:name}}`, or one part of an ARN
    if link == " ":
        # With one dash, `-ppassword` is the option `-p` and its value.
        is_flag = key.startswith("-") and not compiled(r"-\wpassword").match(key)
        return "literal" if is_flag or (lead.endswith(_DECLARES) and "_" in key) else None
    if link in (":-", ":=") and lead.endswith("${"):
        return "literal"
    if link == "(":
        return "pair"
    if link.startswith('">'):
        return "element" if compiled(_SETTING_TAG).search(lead) else None
    if link.startswith(">"):
        return "element" if lead.endswith("<") else None
    if link[1:2] == ",":
        if "_" in key and compiled(_SETTING_CALL).search(lead):
            return "code"
        return None if "\n" in link else "pair"
    if compiled(r"\n|\\n").search(link):
        return "config" if compiled(r": ?[>|]|<<").search(link) else "below"
    line = lead.rpartition("\n")[2]
    if link == "=":
        if key.isupper() or key.startswith("-") or line[-1:] in ("?", "&", ";"):
            return "literal"
        return "literal" if compiled(r"[\w.]*").fullmatch(line) else "code"
    starts_line = not line.strip(" \t-+#:|0123456789")  # also in a diff or a numbered listing
    return "config" if link.strip().endswith(":") and starts_line else "code"


def _read_value(text: str, start: int, name: Name, style: str) -> tuple[Secret | None, int]:
    """The secret at `start`, if there is one, and where to look next."""
    if quoted := compiled(_QUOTED).match(text, start):
        group = quoted.lastindex or 0
        value, span = quoted[group], quoted.span(group)
        is_name = style == "below" and text.startswith(":", quoted.end())
        if is_secret(value, name) and not is_name and (style != "pair" or is_made_up(value, name)):
            return Secret(name.kind, *span), span[1]
        return None, start
    if not (bare := compiled(_BARE_IN_CODE if style == "code" else _BARE).match(text, start)):
        return None, start
    whole = bare[0]
    value = whole.rstrip(",:&)]}.")
    end = start + len(value)
    after = text[end : end + 40]
    if style == "below" and not (is_made_up(whole, name) and compiled(_LINE_END).match(after)):
        return None, start
    # A value ends at `|`, and so would a list of rules for a form's field.
    is_rules = after.startswith("|") and is_stand_in(value + after.split()[0])
    if (
        is_secret(value, name)
        and not (is_stand_in(whole) or is_rules)
        and _is_text(value, after, style)
    ):
        return Secret(name.kind, start, end), end
    # Its end may be the next name, but reading all of it again for each name would be quadratic.
    return None, max(start, end - MAX_NAME)


def _is_text(value: str, after: str, style: str) -> bool:
    """Whether a value without quotes is the thing itself rather than code that yields it."""
    if style == "element":
        return after.lstrip().startswith(("</", "]]>"))
    if compiled(_CODE).fullmatch(value[:200]):
        return False
    in_call = after[:1] in (",", ")")
    if style == "literal" and not in_call:
        return True
    if compiled(NAMED_FOR_SECRET).fullmatch(value[:200]):
        return False
    if is_random(value, 20):
        return True
    ends_line = compiled(_LINE_END).match(after) is not None
    if not compiled(_VARIABLE).fullmatch(value[:200]):
        return len(value) >= (6 if ends_line else 7)
    if style != "config" or not ends_line or not value.isalpha():
        return False
    return value.islower() or (len(value) >= 12 and not is_wordy(value))
