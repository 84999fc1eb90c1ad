"""Which fields and URL parameters hold secrets, and which only track."""

from __future__ import annotations

import re
from collections.abc import Iterable
from urllib.parse import unquote

_MAX_NAME = 200
_WORD_EDGE = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[a-zA-Z])(?=\d)|[\W_]+")

_TOKEN_NAME = re.compile(
    r"""csrf | xsrf | forgery | authenticity | nonce | jwt | secret(?!ar) | credential | viewstate
    | (?<!page\ )(?<!page)(?<!next\ )(?<!continuation\ )(?<!pagination\ )token(?!i[sz])
    | sess(?:ion)?\ ?(?:id|key)\b | \b(?:api|access|auth|private|form|security)\ ?key\b
    | \b(?:aspsessionid\w*|oscsid|zenid|cfid|sesc|authorization|bearer|saml\ ?(?:response|art))\b
    | pass\ ?(?:word|wd|phrase|code) | \b(?:pwd|[th]?otp)\b
    """,
    re.VERBOSE,
)
# A part of each of those words, to pass over most names quickly.
_may_name_token = re.compile(
    "srf|forg|auth|nonce|jwt|se[cs]|cred|views|token|key|sid|zenid|cfid|bearer|saml|pass|pwd|otp"
).search
_SECRET_FIELD = re.compile(
    r"""\b(?:pass|pw|pin|mfa|2\ ?fa|tfa|ssn|cvn|csc|ccv|cid|pan|iban)\b | cv[vc] | captcha\ response
    | passwort | kennwort | contraseña | mot\ de\ passe | senha | wachtwoord | hasło | пароль
    | 密码 | パスワード | 验证码 | kartennummer | (?:de\ (?:la\ )?)(?:carte|tarjeta)\b
    | \bcc\ ?(?:n|no|num|number|exp\w*)\b | (?:credit|debit)\ ?card
    | card\ ?(?:no|nr|num|number|code|exp\w*|verification)\b | ^card$ | \bexp\w*\ (?:month|year)
    | one\ ?time | two\ ?factor | (?:seed|recovery)\ phrase | social\ security
    | (?:verif\w*|security|auth\w*|sms|recovery|backup|access|login|digit)\ ?code
    """,
    re.VERBOSE,
)
_SECRET_AUTOCOMPLETE = re.compile(r"password|one-time-code|cc-(?!name|given|family|add|type)", re.I)
# A "code" of a few digits may be a one-time code, unless its field says what else it is.
_CODE_FIELD = re.compile(r"\b(?:code|codigo|código|codice|kod|код|otc)\b")
_OTHER_CODE = re.compile(r"\b(?:zip|post|area|country|dial|product|item|bar\b|error|status)")
_FEW_DIGITS = re.compile(r"[0-9](?:[ -]?[0-9]){3,7}")
_CARD = re.compile(r"[2-6](?:[ -]?[0-9]){12,18}")
_JWT = re.compile(r"eyJ[\w-]{8,}\.[\w-]{8,}\.")

# Names that also number a story or a sitting of parliament: a short number is no secret.
_SESSION_PARAMETERS = frozenset(
    ["sid", "session", "sess", "auth", "sig", "signature", "pass", "pw"]
)
# Names that are a secret only with a value that looks random.
_VAGUE_PARAMETERS = frozenset(["s", "key", "code", "ticket", "hash", "state"])
_RANDOM = re.compile(r"(?=[^0-9]*[0-9])(?=[^a-zA-Z]*[a-zA-Z])[\w.~=/-]{16,}")

_TRACKING_PREFIXES = ("utm_", "pk_", "mtm_", "hsa_", "_hs", "__hs", "itm_", "pf_rd_", "pd_rd_")
_TRACKING = frozenset(
    [
        "__twitter_impression",
        "_ga",
        "_gl",
        "_openstat",
        "cmpid",
        "dclid",
        "ef_id",
        "epik",
        "fb_action_ids",
        "fb_action_types",
        "fb_ref",
        "fb_source",
        "fbclid",
        "gad_source",
        "gbraid",
        "gclid",
        "gclsrc",
        "icid",
        "igsh",
        "igshid",
        "intcmp",
        "irclickid",
        "li_fat_id",
        "mc_cid",
        "mc_eid",
        "mkt_tok",
        "msclkid",
        "ncid",
        "ocid",
        "oly_anon_id",
        "oly_enc_id",
        "ref_src",
        "ref_url",
        "s_cid",
        "s_kwcid",
        "spm",
        "srsltid",
        "trk",
        "ttclid",
        "twclid",
        "vero_conv",
        "vero_id",
        "wbraid",
        "wickedid",
        "wt.mc_id",
        "yclid",
    ]
)


def names_token(name: str) -> bool:
    name = name[:_MAX_NAME]
    return bool(_may_name_token(name.lower()) and _TOKEN_NAME.search(_words(name)))


def is_secret_field(names: Iterable[str], autocomplete: str) -> bool:
    """Whether a field's names and labels say that it takes a password, a card or a code."""
    if autocomplete and _SECRET_AUTOCOMPLETE.search(autocomplete):
        return True
    return any(names_token(name) or _names_secret_field(name) for name in set(names))


def is_one_time_code(names: Iterable[str], value: str) -> bool:
    if not _FEW_DIGITS.fullmatch(value):
        return False
    words = " ".join(_words(name[:_MAX_NAME]) for name in names)
    return bool(_CODE_FIELD.search(words)) and not _OTHER_CODE.search(words)


def is_secret_value(value: str) -> bool:
    return len(value) > 12 and (bool(_JWT.match(value)) or _is_card_number(value))


def parameter_kind(name: str) -> str:
    """`tracking`, `secrets`, `session` or `vague`; empty for any other name."""
    name = unquote(name) if "%" in name else name
    lower = name.lower().removeprefix("amp;")
    if lower in _TRACKING or lower.startswith(_TRACKING_PREFIXES):
        return "tracking"
    if lower in _SESSION_PARAMETERS or lower.endswith(("_session", "-signature", "_sid")):
        return "session"
    if lower in _VAGUE_PARAMETERS:
        return "vague"
    return "secrets" if names_token(name) else ""


def is_secret_parameter(kind: str, value: str) -> bool:
    if kind == "session":
        return not (value.isdigit() and len(value) <= 8)
    if kind == "vague" and _RANDOM.fullmatch(value):
        return True
    return kind == "secrets" or (value.startswith("eyJ") and bool(_JWT.match(value)))


def _names_secret_field(name: str) -> bool:
    return bool(_SECRET_FIELD.search(_words(name[:_MAX_NAME])))


def _words(name: str) -> str:
    if name.isalpha() and name.islower():
        return name
    return _WORD_EDGE.sub(" ", name).lower().strip()


def _is_card_number(value: str) -> bool:
    if not _CARD.fullmatch(value):
        return False
    digits = [int(c) for c in reversed(value) if c.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * d, 10)) for d in digits[1::2])) % 10 == 0
