"""Which names say that their value is a secret."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from agentguard.guards.secrets.values import words_of

MAX_NAME = 100


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


PASSWORD_ENDINGS = ("password", "passwd", "passphrase")
# The word before `key`, `token` or `pass` that makes it a credential.
KEY_OWNERS = _set(
    """access account admin api app application auth client consumer crypto decryption deploy
    encryption hmac jwt licence license master priv private role secret shared sign signing ssh
    subscription webhook"""
)
TOKEN_OWNERS = _set(
    """access admin api app auth bearer bot client deploy discord gh github gitlab hf id jwt npm
    oauth personal private pypi refresh secret security service session slack telegram vault"""
)
PASS_OWNERS = _set(
    """admin auth database db default email ftp key login mail mongo mysql pg postgres proxy redis
    root smtp ssh store user"""
)
# Tokens of paging, parsing, language models and the like, which grant nothing.
OTHER_TOKENS = _set(
    """bos cancel cancellation cls continuation current cursor design end eos first idempotency
    last mask max min next num pad page pagination per prev previous request resume sep special
    start stop sync unk"""
)
# A name that starts with one of these is a switch or an action.
SWITCHES = _set(
    """allow ask change check enable forgot forgotten has hide include invalid is lost missing
    need needs no prompt remember require requires reset show skip use uses with wrong"""
)
# Wherever one of these stands in a name, the value is meant to be seen.
PUBLIC = _set("authenticity csrf pub public publishable xsrf")
# These may follow without changing the meaning, as in `password_confirmation`.
TRAILERS = _set("again b base confirm confirmation dev hex plain prod raw repeat str string value")
PERSONAL = ("ssn", "cvv", "cvc", "cardnumber", "creditcard", "socialsecuritynumber")


class Name(NamedTuple):
    """What a name promises. One that is not `sure` needs a value that looks generated."""

    kind: str
    sure: bool = True


def is_secret_name(key: str) -> bool:
    return len(key) <= MAX_NAME and _is_secret_name(key)


@lru_cache(maxsize=1024)
def _is_secret_name(key: str) -> bool:
    words = _meaningful(key)
    if words in (["pwd"], ["old", "pwd"], ["pass"], ["key"]):  # as likely a folder or a count
        return False
    if words[-1:] == ["cookie"] or any("".join(words[-n:]) in PERSONAL for n in (1, 2, 3)):
        return words[0] not in SWITCHES
    name = read_name(key)
    return name is not None and (name.sure or words[-1] not in ("key", "pass"))


@lru_cache(maxsize=1024)
def read_name(key: str) -> Name | None:
    words = _meaningful(key)
    if not words or words[0] in SWITCHES or not PUBLIC.isdisjoint(words):
        return None
    owner, last = ["", *words][-2:]
    if last.endswith(PASSWORD_ENDINGS) or last == "pwd" or owner + last in PASSWORD_ENDINGS:
        return Name("password")
    # Written as one word: `apikey`, `authtoken`, `dbpass`.
    for ending in ("key", "token", "pass", "secret"):
        if last.endswith(ending) and last != ending:
            owner, last = last.removesuffix(ending), ending
            if owner not in KEY_OWNERS | TOKEN_OWNERS | PASS_OWNERS:
                return None
    return _by_ending(owner, last, shouted=key.isupper())


def _by_ending(owner: str, last: str, *, shouted: bool) -> Name | None:
    if last == "pass":
        return Name("password") if owner in PASS_OWNERS else None
    if last == "key":
        if owner in KEY_OWNERS:
            return Name("api_key" if owner == "api" else "secret")
        # `STRIPE_KEY` is a credential more often than `cache_key` is.
        return Name("api_key", sure=False) if shouted and owner else None
    if last == "token":
        return None if owner in OTHER_TOKENS else Name("token", sure=owner in TOKEN_OWNERS)
    if last == "secret":
        return Name("secret")
    if last in ("auth", "authorization", "credential", "credentials"):
        return Name("secret", sure=False)
    return None


def _meaningful(key: str) -> list[str]:
    words = words_of(key)
    while words and (words[-1].isdigit() or words[-1] in TRAILERS):
        words.pop()
    return words
