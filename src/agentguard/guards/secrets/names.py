"""Which names say that their value is a secret."""

from __future__ import annotations

from functools import lru_cache

from agentguard.guards.secrets.span import Name
from agentguard.guards.secrets.values import words_of

MAX_NAME = 100


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


PASSWORD_ENDINGS = ("password", "passwd", "passphrase", "passwort", "kennwort", "wachtwoord")
PASSWORD_WORDS = _set("contrasena masterauth psk pwd senha")
# The word before `key`, `token` or `pass` that makes it a credential.
KEY_OWNERS = _set(
    """access account admin api app application auth client consumer crypto decryption deploy
    encryption hmac jwt licence license master preshared priv private role secret shared sign
    signing ssh subscription unseal webhook"""
)
TOKEN_OWNERS = _set(
    """access admin api app auth bearer bot client deploy discord gh github gitlab hf id jwt npm
    oauth personal private pypi refresh secret security service session slack telegram vault"""
)
PASS_OWNERS = _set(
    """admin auth database db default email ftp key login mail mongo mysql pg postgres proxy redis
    root smtp ssh store user"""
)
# Services whose `..._key` is a credential.
SERVICES = _set(
    """algolia anthropic aws azure cloudflare cohere datadog deepseek gemini google groq heroku
    mailchimp mailgun maps mistral openai openrouter sendgrid service stripe supabase twilio"""
)
# After a secret's name in capitals, these say that the value is about the secret.
ABOUT = _set(
    """alg algorithm arn digest dir endpoint env field file fingerprint format hash header id ids
    info label name param path pattern prefix re ref regex sha suffix type uri url var version"""
)
# Tokens of paging, parsing, language models and the like, which grant nothing.
OTHER_TOKENS = _set(
    """bos cancel cancellation cls continuation current cursor design end eos first idempotency
    last mask max min next num pad page pagination paging per prev previous request resume sep
    special start stop sync unk"""
)
# A name that starts with one of these is a switch or an action.
SWITCHES = _set(
    """allow ask change check enable forgot forgotten has hide include invalid is lost missing
    need needs no prompt remember require requires reset show skip use uses with wrong"""
)
# Wherever one of these stands in a name, the value is meant to be seen.
PUBLIC = _set("authenticity csrf pub public publishable xsrf")
# These may follow without changing the meaning, as in `password_confirmation`.
TRAILERS = _set(
    """again b base confirm confirmation data dev hex live local plain prod production raw repeat
    staging str string test value"""
)
_TELLING = _set("auth authorization credential credentials creds token")
PERSONAL = ("ssn", "cvv", "cvc", "cardnumber", "creditcard", "socialsecuritynumber")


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
    return name is not None and (name.sure or words[-1] in _TELLING)


@lru_cache(maxsize=1024)
def read_name(key: str) -> Name | None:
    words = _meaningful(key)
    if not words or words[0] in SWITCHES or not PUBLIC.isdisjoint(words):
        return None
    owner, last = ["", *words][-2:]
    if (
        last.endswith(PASSWORD_ENDINGS)
        or last in PASSWORD_WORDS
        or owner + last in PASSWORD_ENDINGS
    ):
        return Name("password")
    # Written as one word: `apikey`, `authtoken`, `dbpass`.
    for ending in ("key", "token", "pass", "secret"):
        if last.endswith(ending) and last != ending:
            owner, last = last.removesuffix(ending), ending
            if owner not in KEY_OWNERS | TOKEN_OWNERS | PASS_OWNERS:
                return None
    name = _by_ending(owner, last, shouted=key.isupper())
    if last == "pat" and key.startswith("_"):  # A module's own pattern.
        return None
    if name is None and key.isupper() and len(words) > 1 and last not in ABOUT:
        name = read_name("_".join(words[:-1]))  # `API_KEY_GEMINI`
        return name._replace(sure=False) if name and name.sure else None
    return name


def _by_ending(owner: str, last: str, *, shouted: bool) -> Name | None:
    if last == "pat":
        return Name("token", sure=False) if owner and (shouted or owner in TOKEN_OWNERS) else None
    if last in ("pass", "pw"):
        return Name("password") if owner in PASS_OWNERS else None
    if last == "key":
        if owner in KEY_OWNERS:
            return Name("api_key" if owner == "api" else "secret")
        # `STRIPE_KEY` is a credential more often than `cache_key` is.
        return Name("api_key", sure=False) if (shouted and owner) or owner in SERVICES else None
    if last == "token":
        return None if owner in OTHER_TOKENS else Name("token", sure=owner in TOKEN_OWNERS)
    if last == "salt" and shouted and owner:
        return Name("secret", sure=False)
    if last == "secret":
        return Name("secret")
    if last in ("auth", "authorization", "credential", "credentials", "creds"):
        return Name("secret", sure=False)
    return None


def _meaningful(key: str) -> list[str]:
    words = words_of(key)
    while words and (words[-1].isdigit() or words[-1] in TRAILERS):
        words.pop()
    return words
