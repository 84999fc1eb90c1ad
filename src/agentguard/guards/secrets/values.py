"""Telling a real value from a placeholder, a reference or a name."""

from __future__ import annotations

from agentguard.guards.secrets.span import Name, compiled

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
_NUMBER = (
    r"(?:[~^]|[<>=!~]=|[<>=])? ?v?\d{1,4}(?:\.(?:\d{1,8}|[x*])){%s}"
    r"(?:-?(?:[a-z]{1,10}|\d)[\w.-]{0,24})?(?:\+[\w.]+)?"  # a pre-release and a build
)
_RANGE = rf"(?:(?: ?\|\| ?| - |, ?| ){_NUMBER % '0,3'}){{0,8}}"
# What a manifest or a lock file says of a package whose name ends in `password` or `token`.
_VERSION = (
    rf"(?:(?=\D)|(?=\d+\.[\dx*]+(?![a-z]{{3}}))){_NUMBER % '1,3'}(?:\(.*|{_RANGE})"
    rf"|[~^>]=?\d{{1,3}}{_RANGE}"
    r"|(?:workspace|catalog|npm|link|portal|patch|github|git\+\w+):\S*"
)
_RULE = (
    "required|nullable|sometimes|confirmed|string|filled|present|bail|optional|omitempty|trim"
    r"|current_password|alpha_?(?:num|dash)|(?:min|max|size|len|between|same|different|regex|digits"
    r"|unique|exists|required_\w+|(?:min|max)_?length|matches|eqfield)[:=\[(][^|]*"
)
# A form's rules for a field, or the pattern that it must match.
_RULES = (
    rf"(?:[a-z_]+(?::[^|]*)?\|)*(?:{_RULE})(?:[|,].*)?"
    r"|/?\^?\(\?=.*|/?\^[\[(\\.].*\$/?|.*\[\^.*\][+*].*"
)
NAMED_FOR_SECRET = r"[A-Za-z_][\w.]*(?:Key|Token|Secret|Password|_key|_token|_secret|_password)"
_SLUG = r"(?:[a-z]{2,12}|k8s|s3)(?:[-_.](?:[a-z]{2,12}|k8s|s3|v?\d|20\d\d)){1,5}"
_TERMS = (
    r"(?i)(?:n?(?:var)?char|u?int|bytes|float|sha|md|base|utf|aes|rsa|[ehpr]s|ed|x|argon|pbkdf"
    r"|oauth|pkcs|ipv|iso|rfc|v|address|line|street|phone|field|col|name|email)"
    r"[-_]?\d{1,5}(?:[a-z]{0,3}\d?|[-_][\w-]*)"  # a type, a standard or a numbered field
    r"|\d[\d:./T+-]*Z?|\d+-?[A-Za-z]{1,10}|#[\da-f]{6}|0x[\da-f]{1,40}"  # a time or a quantity
    r"|(?:localhost|.*\w\.[a-z]{2,4})(?::\d+)*|.*://.*"  # a file, a host or a URL
    r"|--[a-z]+(?:[-=].*)?"  # a flag
    r"|.*\w[(\[].*[)\]]|[(\[{].*[)\]}]|[\w.]+[=(\[].*[^=]|.*[:(\[{]"  # code
    rf"|[a-z_]+\d*(?:\.[a-z_]+\d*)+|{NAMED_FOR_SECRET},?"
)
_PATH = (
    r"(?:path/to|projects|/Users)/.*|(?:~|\.{1,2})?/[a-z_.][a-z0-9_.-]*(?:/[\w.-]*)*|[A-Z]:\\.*"
    r"|[\w./-]+\.(?:%s)|[a-z]*\[(?:name|type|id)=.*\]"  # a file's name, or a selector
)
_FILE_ENDINGS = "pem|key|json|txt|crt|p12|pfx|ya?ml|env|gpg|pub|html?|php|py|js|png|jpg|gif"

PLACEHOLDER_WORDS = frozenset(
    """changeme dummy enter example fake here hidden insert masked placeholder redacted replace
    sample tbd todo your yours""".split()  # noqa: SIM905
)
# Whole values that are syntax, types or the stuff of documentation.
NOT_VALUES = frozenset(
    """any array async auto await bool boolean buffer bytes callable char default dict disabled
    empty enabled error false float function hash include inherit integer invalid lambda list
    encrypted hashed latest next missing name never none null number object omit optional prompt
    required requires return self stdin string text this true undefined unknown unset value varchar
    void yield""".split()  # noqa: SIM905
)
# A form's label in a message catalogue. Words that are not ASCII are all taken for that.
_TRANSLATIONS = frozenset(
    {"adgangskode", "contrasenya", "geslo", "heslo", "kennwort", "lozinka", "parola", "parool"}
    | {"passord", "passwort", "salasana", "senha", "wachtwoord"}
)
_LABEL_WORDS = frozenset(
    {"key", "apikey", "token", "secret", "pass", "password", "passwd", "passphrase", "pwd", "pw"}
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


def is_slug(value: str) -> bool:
    """It is named as a resource is, such as `my-tls-cert`."""
    return bool(compiled(_SLUG).fullmatch(value)) and not compiled(r"[^\W\daeiouy_]{6}").search(
        value
    )


def is_stand_in(value: str) -> bool:
    """It stands for a secret that is kept elsewhere, or for none."""
    value = value[:_ENOUGH]
    if value.lower().removesuffix("?") in NOT_VALUES or not compiled(r"[A-Za-z0-9]").search(value):
        return True
    if is_masked(value) or compiled(_REFERENCE).search(value):
        return True
    if any(compiled(form).fullmatch(value) for form in (_PATH % _FILE_ENDINGS, _VERSION, _RULES)):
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


def is_secret(value: str, name: Name) -> bool:
    if len(value) < 4 or is_stand_in(value):
        return False
    if not name.sure:
        return is_random(value, 16) and compiled(r"[\w+/=.~:|-]+").fullmatch(value) is not None
    if name.kind == "password":
        return is_password(value)
    if is_slug(value):
        return False
    if is_random(value, 8):
        return True
    if len(value) < 6 or not compiled(r"[!-~]+").fullmatch(value):
        return False
    if is_wordy(value):  # the name of a setting or header, unless someone made it up
        return compiled(r"\d{3}").search(value) is not None
    if is_label(value) or value.startswith("."):
        return False
    return len(value) >= 10 or not value.isalpha()


def is_made_up(value: str, name: Name) -> bool:
    """It is no word, term or code. So much is asked where only the layout ties it to a name."""
    if not is_secret(value, name) or compiled(_TERMS).fullmatch(value[:_ENOUGH]):
        return False
    if name.kind != "password":
        spelled = compiled(r"[A-Z][a-z]{3,}|(?<![^_.-])[a-z]{3,}(?![^_.-])").findall(value)
        return is_random(value, 12) and sum(map(len, spelled)) < len(value) / 2
    is_chosen = compiled(r"[A-Za-z]{4,}(?:\d{2,}[!#$?*]?|\d[!#$?*])").fullmatch(value) is not None
    return is_random(value, 7) or is_chosen


def is_password(value: str) -> bool:
    """People choose anything, so all counts but labels, messages and pieces of code."""
    if is_label(value):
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


def is_label(value: str) -> bool:
    """It names a field or a variable, as `new_password` and `#password2` do."""
    words = words_of(value)
    if words == ["secret"] or _LABEL_WORDS.isdisjoint(words):
        return False
    return " " in value or compiled(r"[#.]?[A-Za-z_.:\[\]-]+\d?").fullmatch(value) is not None
