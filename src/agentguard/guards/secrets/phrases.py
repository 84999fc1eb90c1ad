"""Secrets known by their place: in a URL, a header, a statement or a program's option."""

from __future__ import annotations

import binascii
from collections.abc import Callable
from typing import NamedTuple

from agentguard.guards.secrets.span import Name, Secret, compiled
from agentguard.guards.secrets.values import is_made_up, is_password, is_random, is_stand_in


def _is_token(value: str) -> bool:
    return is_random(value, 8)


def _is_long_token(value: str) -> bool:
    return is_random(value, 16)


def _is_chosen(value: str) -> bool:
    return is_made_up(value, Name("password"))


def _is_no_port(value: str) -> bool:
    return is_password(value) and not compiled(r"[\d.:]+").fullmatch(value)


def _is_login(value: str) -> bool:
    """It is `user:password` in base64."""
    try:
        login = binascii.a2b_base64(value + "==").decode()
    except ValueError:
        return False
    return ":" in login and login.isprintable()


class Phrase(NamedTuple):
    """`pattern` runs on the text in lower case, and its last group is the secret."""

    kind: str
    pattern: str
    confirm: Callable[[str], bool] = is_password
    flag: str = ""
    """An option or keyword whose case matters, which the pattern's first group must spell."""


_ARGUMENT = r"""(?:'([^'\n]{3,200}+)'|"([^"\n]{3,200}+)"|([^\s'"`;|&)\\-][^\s'"`;|&)\\]{2,200}+))"""
_OPTIONS = r"(?:[^\n|;&]|(?<=\\)\n){0,300}?"
_SQL_PASSWORD = r"(?:with \w{1,40} )?by ['\"]([^'\"\n]{3,200}+)['\"]"
_ECHO = r"echo (?:-n )?[\"']?"
_PIPED = r"([^\s\"'|]{3,200}+)[\"']? ?\| ?(?:sudo )?"
_TWO_TEXTS = r"\([\"'][^\"'\n]{1,100}+[\"'], ?[\"']([^\"'\n]{4,200}+)[\"']\)"
_TOKEN = r"([\w.~+/|:-]{7,}[\w+/-]=*)"

# By a word that the text must hold. Each pattern starts with a literal, which is what `re`
# searches for quickly.
PHRASES = {
    "://": (
        Phrase(
            "url_password",
            r"://[^\s/:\"'<>\[]{0,128}+:(?!\d+[?#,;])([^\s/\"'<>]{1,512})@(?=[\w\[${])",
        ),
        Phrase("token", r"://([\w-]{20,255}+)(?::(?:x-oauth-basic)?)?@", _is_long_token),
    ),
    "sig=": (Phrase("url_signature", r"sig=(?<=[?&;]sig=)([\w%+/=-]{40,}+)", _is_token),),
    "-signature=": (
        Phrase(
            "url_signature",
            r"-signature=([\w%+/=-]{40,}+)",
            _is_token,
        ),
    ),
    "securestring": (
        Phrase("secret", r"securestring[\"'],\s{0,80}+[\"']value[\"']: ?[\"']([^\"'\n]++)", bool),
        Phrase("password", r"securestring(?<=-securestring) (?:-string )?[\"']([^\"'\n]{3,200}+)"),
    ),
    "webhookb2": (
        Phrase("teams_webhook", r"webhookb2/[\w@-]{73}/incomingwebhook/([\w/-]{32,})", _is_token),
    ),
    "redis-cli": (
        Phrase("password", rf"redis-cli(?= ){_OPTIONS} (-a|--pass) {_ARGUMENT}", flag="-"),
    ),
    "mongo": (
        Phrase(
            "password",
            rf"mongo[a-z]{{0,7}}(?= -| \S+ -){_OPTIONS} (-p) {_ARGUMENT}",
            _is_no_port,
            "-p",
        ),
    ),
    "sqlcmd": (Phrase("password", rf"sqlcmd(?= ){_OPTIONS} (-p) ?{_ARGUMENT}", flag="-P"),),
    "ldap": (Phrase("password", rf"ldap[a-z]{{3,6}}(?= ){_OPTIONS} (-w) {_ARGUMENT}", flag="-w"),),
    "zip ": (Phrase("password", rf"zip(?= ){_OPTIONS} (-p) {_ARGUMENT}", flag="-P"),),
    "hooks": (
        Phrase("slack_webhook", r"hooks\.slack\.com/[a-z]{8,9}/(t[\w/]{30,})", _is_token),
        Phrase("discord_webhook", r"hooks/\d{17,20}/([\w-]{60,})", _is_token),
    ),
    "bearer": (Phrase("bearer_token", rf"bearer(?:[ \t]{{1,4}}|%20){_TOKEN}", _is_token),),
    "basic ": (Phrase("basic_auth", r"basic ([a-z0-9+/]{8,}={0,2})", _is_login),),
    "?key=": (Phrase("api_key", r"\?key=(\w{24,}+)(?![\w./%-])", _is_long_token),),
    "@tcp(": (Phrase("url_password", r":([^\s:\"'@]{3,200}+)@tcp\("),),
    "oracle:": (Phrase("url_password", r"oracle:\w{3,4}:\w{1,30}/([^\s\"'@]{3,200}+)@"),),
    "smbclient": (Phrase("password", rf"smbclient(?= ){_OPTIONS} -u [^\s%]{{1,99}}%{_ARGUMENT}"),),
    "chpasswd": (Phrase("password", rf"{_ECHO}\w{{1,32}}:{_PIPED}chpasswd"),),
    "password-stdin": (Phrase("password", rf"{_ECHO}{_PIPED}{_OPTIONS}--password-stdin"),),
    "secret set ": (Phrase("secret", rf"secret set {_OPTIONS}(?<= )(?:-b|--body)[ =]{_ARGUMENT}"),),
    "login(": (Phrase("password", rf"login{_TWO_TEXTS}", _is_chosen),),
    "auth": (
        Phrase("password", rf"auth(?: ?= ?)?{_TWO_TEXTS}", _is_chosen),
        Phrase(
            "token",
            r"authorization[\\\"'\]]{0,3} ?[:=] ?[\\\"']{0,2}"
            rf"(?:token|bot|api-?key|key) {_TOKEN}",
            _is_token,
        ),
    ),
    "cookie": (
        Phrase(
            "cookie", r"cookie\",\s{0,80}+\"value\": ?\"([^\"\n]{16,}+)", lambda value: "=" in value
        ),
        Phrase(
            "cookie",
            r"cookie[\\\"']{0,2}: ?[\\\"']{0,2}"
            r"([\w.-]{1,64}+=[^\s;\"'\\]++(?:; ?[\w.-]{1,64}+=[^\s;\"'\\]*+|(?!))*+)",
            lambda value: any(map(_is_long_token, compiled(r"=([^;]+)").findall(value))),
        ),
    ),
    "curl": (
        Phrase(
            "password",
            rf"curl {_OPTIONS}(?<= )(?:-[a-z]{{0,4}}u ?|--(?:proxy-)?user[ =])[\"']?"
            r"[^\s:\"']{0,100}+:([^\s\"'`;|)\\]{3,200}+)",
        ),
    ),
    "mariadb": (
        Phrase("password", rf"mariadb[a-z-]{{0,6}}(?= ){_OPTIONS} (-p){_ARGUMENT}", flag="-p"),
    ),
    "mysql": (Phrase("password", rf"mysql[a-z]{{0,6}}(?= ){_OPTIONS} (-p){_ARGUMENT}", flag="-p"),),
    "login ": (
        Phrase("password", rf"login(?<=\w login)(?= ){_OPTIONS} (-p) {_ARGUMENT}", flag="-p"),
        Phrase("password", r"login (?<![^\s]login )\S{1,100}+\s{1,9}password (\S{4,200}+)(?! \w)"),
    ),
    "identified ": (
        Phrase("password", rf"(identified) {_SQL_PASSWORD}", flag="IDENTIFIED"),
        Phrase("password", rf"identified(?<=['\"`] identified) {_SQL_PASSWORD}"),
    ),
    "pass": (
        Phrase(
            "password",
            r"password[\"'](?<=type=.password.) [^<>]{0,200}?\bvalue=[\"']([^\"'\n]{4,200}+)",
        ),
        Phrase("password", rf"sshpass (-p) ?{_ARGUMENT}", flag="-p"),
        Phrase(
            "password",
            rf"htpasswd -[a-z]{{0,3}}b[a-z]{{0,3}} \S{{1,200}}+ \S{{1,200}}+ {_ARGUMENT}",
        ),
        Phrase(
            "password",
            rf"pass(?:(?<=requirepass)|(?<=-storepass)|(?<=-keypass)) {_ARGUMENT}(?! [a-z])",
        ),
        Phrase("password", rf"pass(?:in|out)? pass:{_ARGUMENT}"),
        Phrase("password", r"password '(?<= password ')([^'\s]{3,200}+)'"),
    ),
}


def find(text: str, lower: str, word: str) -> list[Secret]:
    found = []
    for phrase in PHRASES[word]:
        for match in compiled(phrase.pattern).finditer(lower):
            if phrase.flag and not text.startswith(phrase.flag, match.start(1)):
                continue
            start, end = match.span(match.lastindex or 0)
            value = text[start:end]
            if phrase.confirm(value) and not is_stand_in(value):
                found.append(Secret(phrase.kind, start, end))
    return found
