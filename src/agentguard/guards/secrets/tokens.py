"""Keys and tokens that their issuers mark with a prefix."""

from __future__ import annotations

import binascii
import re
import string
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from agentguard.guards.secrets.span import Secret, any_of, compiled, starts_word
from agentguard.guards.secrets.values import is_masked, is_wordy


def _is_generated(body: str) -> bool:
    # Noise can pass for camelCase by chance, so a phrase must show more than that.
    is_phrase = body.count("-") + body.count("_") >= 2 or "your" in body.lower()
    return not is_masked(body) and not (is_phrase and is_wordy(body))


def _is_no_data(body: str) -> bool:
    """Encoded data starts in the same way, and is full of zeros."""
    return "AAAA" not in body and len(set(body)) > 24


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
    Token("adobe_secret", "p8e-", r"[\w-]{32}" + END),
    Token("airtable_token", "pat", ALNUM + r"{14}\.[a-f0-9]{64}"),
    Token("alibaba_key", "LTAI", ALNUM + "{16,20}" + END),
    Token("anthropic_key", "sk-ant-", r"[\w-]{20,}"),
    Token("artifactory_token", "AKCp cmVmdGtu", ALNUM + "{56,}"),
    Token("atlassian_token", "ATATT3 ATCTT3", r"[\w=-]{40,}"),
    Token("aws_access_key", "AKIA ASIA ABIA ACCA", "[A-Z0-9]{16}" + END),
    Token("aws_access_key", "A3T", "[A-Z0-9]{17}" + END),
    Token("aws_bedrock_key", "ABSK bedrock-api-key-", "[A-Za-z0-9+/]{58,}=*"),
    Token("brevo_key", "xkeysib- xsmtpsib-", r"[a-f0-9]{64}-" + ALNUM + "{16}"),
    Token("circleci_token", "CCIPAT_ CCIPRJ_", r"\w{60,}"),
    Token("clojars_token", "CLOJARS_", ALNUM + "{60}"),
    Token("cloudflare_key", "v1.0-", "[a-f0-9]{24}-[a-f0-9]{146}"),
    Token("databricks_token", "dapi", r"[a-f0-9]{32}(?:-\d)?" + END),
    Token("digitalocean_token", "dop_v1_ doo_v1_ dor_v1_", "[a-f0-9]{64}"),
    Token("docker_token", "dckr_pat_ dckr_oat_", r"[\w-]{24,}"),
    Token("doppler_token", "dp.pt. dp.st. dp.sa.", r"(?:[a-z_-]{2,35}\.)?" + ALNUM + "{40,}"),
    Token("dropbox_token", "sl.", r"(?:u\.)?[\w-]{130,}"),
    Token("dynatrace_token", "dt0c01.", ALNUM + r"{24}\." + ALNUM + "{64}"),
    Token("facebook_token", "EAA", "[B-Z]" + ALNUM + "{100,}", _is_no_data),
    Token("figma_token", "figd_", r"[\w-]{40,}"),
    Token("fly_token", "fo1_ fm1a_ fm1r_ fm2_", r"[\w+/-]{43,}=*"),
    Token(
        "github_token", "ghp_ gho_ ghu_ ghs_ ghr_", rf"\d{{1,12}}_eyJ[\w.-]{{30,}}|{ALNUM}{{30,}}"
    ),
    Token("github_token", "github_pat_", r"\w{36,}"),
    Token(
        "gitlab_token",
        "glpat- gldt- glrt- glptt- glcbt- glffct- glft- glimt- glagent- gloas- glsoat- GR1348941",
        r"[\w-]{20,}(?:(?:\.\w\w)?\.\w{9})?",
    ),
    Token("google_key", "AQ.", r"[\w-]{40,}"),
    Token("google_token", "1//0", r"[\w-]{40,}"),
    Token("grafana_token", "eyJrIjoi", ALNUM + "{60,}=*"),
    Token("google_key", "AIza", r"[\w-]{35}" + END),
    Token("google_token", "GOCSPX- ya29.", r"(?:[a-z]\.)?[\w-]{24,}"),
    Token("grafana_token", "glsa_ glc_", r"[\w+/]{32,}=*"),
    Token("groq_key", "gsk_", ALNUM + "{40,}"),
    Token("huggingface_token", "hf_ api_org_", ALNUM + "{30,}"),
    Token("heroku_key", "HRKU-", r"[\w-]{36,}"),
    Token("hubspot_token", "pat-na1- pat-na2- pat-eu1-", "[a-f0-9-]{36}"),
    Token("jwt", "ZXlKaGJHY2lPaU ZXlKMGVYQWlPaU", "[A-Za-z0-9+/]{60,}=*"),
    Token("jwt", "eyJ", r"[\w-]{10,}(?:={0,2}\.\.?[\w-]+){0,4}", _is_jwt),
    Token("langsmith_key", "lsv2_pt_ lsv2_sk_", r"\w{32,}"),
    Token("linear_key", "lin_api_", ALNUM + "{32,}"),
    Token("mailgun_key", "key-", "[a-f0-9]{32}" + END),
    Token("mapbox_token", "sk.eyJ", r"[\w.-]{60,}"),
    Token("netlify_token", "nfp_", ALNUM + "{36,}"),
    Token("newrelic_key", "NRAK- NRII- NRAA-", r"[\w-]{27,}"),
    Token("notion_token", "ntn_", ALNUM + "{40,}"),
    Token("npm_token", "npm_", ALNUM + "{36,}"),
    Token("nvidia_key", "nvapi-", r"[\w-]{60,}"),
    Token(
        "onepassword_key",
        "A3-",
        r"[A-Z0-9]{6}-[A-Z0-9]{6}-?[A-Z0-9]{5}(?:-[A-Z0-9]{5}){3}",
        lambda body: "XXXXX" not in body,
    ),
    Token("onepassword_token", "ops_eyJ", r"[\w+/-]{100,}=*"),
    Token("openai_key", "sk-proj- sk-svcacct- sk-admin-", r"[\w-]{20,}"),
    Token("openrouter_key", "sk-or-v1-", ALNUM + "{32,}"),
    Token("openshift_token", "sha256~", r"[\w-]{43}"),
    Token("perplexity_key", "pplx-", ALNUM + "{40,}"),
    Token("pinecone_key", "pcsk_", r"\w{40,}"),
    Token("planetscale_token", "pscale_tkn_ pscale_pw_ pscale_oauth_", r"[\w=-]{32,}"),
    Token("postman_key", "PMAK-", "[a-f0-9]{24}-[a-f0-9]{34}"),
    Token("private_key", "LS0tLS1CRUdJTi", "[A-Za-z0-9+/]+=*", _is_encoded_private_key),
    Token("prefect_key", "pnu_ pnb_", ALNUM + "{36}"),
    Token("pulumi_token", "pul-", "[a-f0-9]{40}"),
    Token("pypi_token", "pypi-AgE", r"[\w-]{50,}"),
    Token("replicate_token", "r8_", ALNUM + "{37,}"),
    Token("rubygems_key", "rubygems_", "[a-f0-9]{48}"),
    Token("sendgrid_key", "SG.", r"[\w-]{22}\.[\w-]{43}"),
    Token("sentry_token", "sntrys_ sntryu_", r"[\w+/=]{60,}"),
    Token("shopify_token", "shpat_ shpca_ shppa_ shpss_", "[a-fA-F0-9]{32}"),
    Token("slack_token", "xoxb- xoxp- xoxa- xoxr- xoxs- xoxo- xoxc- xoxe- xapp-", r"\d[\w-]{16,}"),
    Token("sonar_token", "squ_ sqp_ sqa_", "[a-f0-9]{40}"),
    Token("sourcegraph_token", "sgp_", r"\w{40,}"),
    Token("square_token", "EAAA", r"[\w-]{60}(?![\w+/=-])", _is_no_data),
    Token("square_token", "sq0atp- sq0csp-", r"[\w-]{22,}"),
    Token(
        "stripe_key",
        "sk_live_ sk_test_ sk_prod_ rk_live_ rk_test_ rk_prod_ whsec_",
        ALNUM + "{16,}",
    ),
    Token("supabase_key", "sbp_ sb_secret_", r"[\w-]{30,}"),
    Token("tailscale_key", "tskey-", r"[\w-]{24,}"),
    Token("tavily_key", "tvly-", r"[\w-]{28,}"),
    Token("twilio_key", "SK", "[a-f0-9]{32}" + END),
    Token("typeform_token", "tfp_", r"\w{50,}"),
    Token("vault_token", "hvs. hvb. hvr.", r"[\w-]{24,}"),
    Token("xai_key", "xai-", ALNUM + "{60,}"),
    # OpenAI's older keys, and those of the many services that copy their form.
    Token("api_key", "sk-", r"[\w-]{20,}"),
)
# Formats with no prefix: a kind, a piece that every such token holds, and a pattern.
UNPREFIXED = (
    ("azure_key", "JQQJ99", rf"{ALNUM}{{52}}JQQJ99{ALNUM}{{26}}"),
    ("azure_secret", "Q~", r"[\w~.-]{3}\dQ~[\w~.-]{31,34}"),
    ("discord_token", ".G", r"[MNO][DTjz][\w-]{22,25}\.G[\w-]{5}\.[\w-]{27,38}"),
    ("mailchimp_key", "-us", r"[a-f0-9]{32}-us\d\d?"),
    ("telegram_token", ":AA", r"(?<=\d{8}:)AA[\w-]{32,33}"),
    ("terraform_token", ".atlasv1.", rf"{ALNUM}{{14}}\.atlasv1\.[\w=-]{{60,90}}"),
)

# Every format has a run of 20 of these characters. Looking for prefixes only around such runs
# is several times faster than looking everywhere.
_IN_RUN = (string.ascii_letters + string.digits + "_-~").encode()
_RUNS = bytes(ord("a") if byte in _IN_RUN else ord(" ") for byte in range(256))
_RUN = b"a" * 20
_BEFORE_RUN = 24
_NEAR = 90
_LONGEST_START = 400
_BASE64 = string.ascii_letters + string.digits + "+/"
IN_TOKEN = _BASE64 + "_-.~"


def find(text: str, data: bytes) -> list[Secret]:
    found: list[Secret] = []
    runs = data.translate(_RUNS)
    position = 0
    while (start := runs.find(_RUN, position)) >= 0:
        if (end := runs.find(b" ", start)) < 0:
            end = len(runs)
        position = max(position, start - _BEFORE_RUN)
        if has_sign()(data[max(0, start - _BEFORE_RUN) : end]):
            found += _unprefixed(text, start, end)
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
    if token.confirm(body[0]) and not _is_in_base64(text, prefix.start(), body.end()):
        found.append(Secret(token.kind, prefix.start(), body.end()))
    return body.end()


def _is_in_base64(text: str, start: int, end: int) -> bool:
    """Any short prefix turns up by chance, after a `+` or a `/`, in an encoded image."""
    if text[start - 1 : start] not in ("+", "/") or text[start:end].strip(_BASE64 + "="):
        return False
    before = text[max(0, start - 80) : start].replace("\n", "").replace("\r", "")
    around = before[len(before.rstrip(_BASE64)) :] + text[end : end + 40]
    around = around[: len(around) - len(around.lstrip(_BASE64))]
    return len(around) >= 40 and sum(map(str.isupper, around)) > len(around) / 5


def starts_token(text: str) -> bool:
    """Whether `text` starts with a prefix that is unlikely to be there by chance."""
    prefix = _prefixes().match(text)
    return prefix is not None and (len(prefix[0]) > 3 or not prefix[0].isalnum())


def ends_in_token(text: str) -> bool:
    """Whether more text could make a token of the last word."""
    tail = text[-_LONGEST_START:]
    word = len(tail.rstrip(IN_TOKEN))
    prefixes = _prefixes().finditer(tail, word)
    return any(starts_word(tail, p.start()) and (p[0] != "pat") for p in prefixes)


def _unprefixed(text: str, start: int, end: int) -> list[Secret]:
    first = max(0, start - _NEAR)
    near = text[first:end]
    return [
        Secret(kind, *match.span())
        for kind, sign, form in UNPREFIXED
        if sign in near
        for match in compiled(form + END).finditer(text, first, end + _NEAR)
        if match.start() < end and match.end() > start and not is_masked(match[0])
    ]


@cache
def has_sign() -> Callable[[bytes], bool]:
    return any_of(*_by_prefix(), *(sign for _, sign, _ in UNPREFIXED))


@cache
def _by_prefix() -> dict[str, Token]:
    return {prefix: token for token in TOKENS for prefix in token.prefixes.split()}


@cache
def _prefixes() -> re.Pattern[str]:
    return compiled("|".join(map(re.escape, sorted(_by_prefix(), key=len, reverse=True))))
