"""Keys and tokens that their issuers mark with a prefix."""

from __future__ import annotations

import binascii
import re
import string
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from agentguard.guards.secrets.span import Secret, compiled, starts_word
from agentguard.guards.secrets.values import is_masked, is_wordy


def _is_generated(body: str) -> bool:
    # Noise can pass for camelCase by chance, so a phrase must show more than that.
    is_phrase = body.count("-") + body.count("_") >= 2 or "your" in body.lower()
    return not is_masked(body) and not (is_phrase and is_wordy(body))


def _is_jwt(body: str) -> bool:
    return body.count(".") >= 2


def _is_encoded_private_key(body: str) -> bool:
    return len(body) > 100 and b"PRIVATE KEY" in binascii.a2b_base64("LS0tLS1CRUdJTi" + body[:50])


class Token(NamedTuple):
    """A format. For linear time, `body` must never fail after an unbounded repeat."""

    kind: str
    prefixes: str
    body: str
    confirm: Callable[[str], bool] = _is_generated


ALNUM = "[A-Za-z0-9]"
END = f"(?!{ALNUM})"

TOKENS = (
    Token("age_key", "AGE-SECRET-KEY-1", "[A-Z0-9]{58}"),
    Token("alibaba_key", "LTAI", ALNUM + "{16,20}" + END),
    Token("anthropic_key", "sk-ant-", r"[\w-]{20,}"),
    Token("atlassian_token", "ATATT3", r"[\w=-]{40,}"),
    Token("aws_access_key", "AKIA ASIA ABIA ACCA", "[A-Z0-9]{16}" + END),
    Token("aws_bedrock_key", "ABSKQmVkcm9ja0FQSUtleS", "[A-Za-z0-9+/]{40,}=*"),
    Token("databricks_token", "dapi", r"[a-f0-9]{32}(?:-\d)?" + END),
    Token("digitalocean_token", "dop_v1_ doo_v1_ dor_v1_", "[a-f0-9]{64}"),
    Token("docker_token", "dckr_pat_ dckr_oat_", r"[\w-]{24,}"),
    Token("doppler_token", "dp.pt. dp.st. dp.sa.", r"(?:[a-z_-]{2,35}\.)?" + ALNUM + "{40,}"),
    Token("github_token", "ghp_ gho_ ghu_ ghs_ ghr_", ALNUM + "{30,}"),
    Token("github_token", "github_pat_", r"\w{36,}"),
    Token("gitlab_token", "glpat- gldt- glrt- glptt-", r"[\w-]{20,}(?:\.\w\w\.\w{9})?"),
    Token("google_key", "AIza", r"[\w-]{35}" + END),
    Token("google_token", "GOCSPX- ya29.", r"(?:[a-z]\.)?[\w-]{24,}"),
    Token("grafana_token", "glsa_ glc_", r"[\w+/]{32,}=*"),
    Token("groq_key", "gsk_", ALNUM + "{40,}"),
    Token("huggingface_token", "hf_", ALNUM + "{30,}"),
    Token("jwt", "eyJ", r"[\w-]{10,}(?:={0,2}\.\.?[\w-]+){0,4}", _is_jwt),
    Token("langsmith_key", "lsv2_pt_ lsv2_sk_", r"\w{32,}"),
    Token("linear_key", "lin_api_", ALNUM + "{32,}"),
    Token("notion_token", "ntn_", ALNUM + "{40,}"),
    Token("npm_token", "npm_", ALNUM + "{36,}"),
    Token("onepassword_token", "ops_eyJ", r"[\w+/-]{100,}=*"),
    Token("openai_key", "sk-proj- sk-svcacct- sk-admin-", r"[\w-]{20,}"),
    Token("openrouter_key", "sk-or-v1-", ALNUM + "{32,}"),
    Token("perplexity_key", "pplx-", ALNUM + "{40,}"),
    Token("pinecone_key", "pcsk_", r"\w{40,}"),
    Token("postman_key", "PMAK-", "[a-f0-9]{24}-[a-f0-9]{34}"),
    Token("private_key", "LS0tLS1CRUdJTi", "[A-Za-z0-9+/]+=*", _is_encoded_private_key),
    Token("pypi_token", "pypi-AgE", r"[\w-]{50,}"),
    Token("replicate_token", "r8_", ALNUM + "{37,}"),
    Token("rubygems_key", "rubygems_", "[a-f0-9]{48}"),
    Token("sendgrid_key", "SG.", r"[\w-]{22}\.[\w-]{43}"),
    Token("sentry_token", "sntrys_ sntryu_", r"[\w+/=]{60,}"),
    Token("shopify_token", "shpat_ shpca_ shppa_ shpss_", "[a-fA-F0-9]{32}"),
    Token("slack_token", "xoxb- xoxp- xoxa- xoxr- xoxs- xoxc- xoxe- xapp-", r"\d[\w-]{16,}"),
    Token("square_token", "sq0atp- sq0csp-", r"[\w-]{22,}"),
    Token("stripe_key", "sk_live_ sk_test_ rk_live_ rk_test_ whsec_", ALNUM + "{16,}"),
    Token("supabase_key", "sbp_ sb_secret_", r"[\w-]{30,}"),
    Token("tailscale_key", "tskey-", r"[\w-]{24,}"),
    Token("tavily_key", "tvly-", r"[\w-]{28,}"),
    Token("vault_token", "hvs. hvb. hvr.", r"[\w-]{24,}"),
    Token("xai_key", "xai-", ALNUM + "{60,}"),
    # OpenAI's older keys, and those of the many services that copy their form.
    Token("api_key", "sk-", r"[\w-]{20,}"),
)
# A Telegram token has no prefix: it is the bot's number, a colon, and then this.
_TELEGRAM = r"(?<=\d{8}:)AA[\w-]{32,33}(?![\w-])"

# Every format has a run of 20 of these characters. Looking for prefixes only around such runs
# is several times faster than looking everywhere.
_IN_RUN = (string.ascii_letters + string.digits + "_-").encode()
_RUNS = bytes(ord("a") if byte in _IN_RUN else ord(" ") for byte in range(256))
_RUN = b"a" * 20
_BEFORE_RUN = 12


def find(text: str, data: bytes) -> list[Secret]:
    found: list[Secret] = []
    runs = data.translate(_RUNS)
    position = 0
    while (start := runs.find(_RUN, position)) >= 0:
        if (end := runs.find(b" ", start)) < 0:
            end = len(runs)
        if text.startswith("AA", start) and (bot := compiled(_TELEGRAM).match(text, start)):
            found.append(Secret("telegram_token", *bot.span()))
        position = max(position, start - _BEFORE_RUN)
        while prefix := _prefixes().search(text, position, end):
            position = _read(text, prefix, found)
        position = max(position, end)
    return found


def _read(text: str, prefix: re.Match[str], found: list[Secret]) -> int:
    """Add the token that starts with this prefix, if one does, and say where to go on."""
    token = _by_prefix()[prefix[0]]
    body = starts_word(text, prefix.start()) and compiled(token.body).match(text, prefix.end())
    if not body:
        return prefix.start() + 1
    if token.confirm(body[0]):
        found.append(Secret(token.kind, prefix.start(), body.end()))
    return body.end()


@cache
def _by_prefix() -> dict[str, Token]:
    return {prefix: token for token in TOKENS for prefix in token.prefixes.split()}


@cache
def _prefixes() -> re.Pattern[str]:
    return compiled("|".join(map(re.escape, sorted(_by_prefix(), key=len, reverse=True))))
