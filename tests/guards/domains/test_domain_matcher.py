"""Every URL and address here is only a string: nothing is looked up or dialled."""

import json
import re
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentguard.core.actions import Fetch, Read, Submit
from agentguard.core.errors import Blocked, PolicyError
from agentguard.core.guard import judge
from agentguard.guards.domains import DomainMatcher

OPEN = DomainMatcher(unknown="allow")


def test_the_labelled_urls(shared_data):
    with open(shared_data / "urls.jsonl", encoding="utf-8") as file:
        for case in map(json.loads, file):
            matcher = DomainMatcher(allow=case["allow"], deny=case["deny"])
            assert matcher.check(case["url"]).verdict == case["expect"], case


def test_web_platform_urls_give_the_same_host_or_a_refusal(shared_data):
    cases = json.loads((shared_data / "urltestdata.json").read_text(encoding="utf-8"))
    accepted = 0
    for case in cases:
        if isinstance(case, dict) and (host := OPEN.locate(case["input"]).host):
            assert not case.get("failure"), case
            assert host == case["hostname"].removesuffix("."), case
            accepted += 1
    assert accepted > 120


@pytest.mark.parametrize(
    ("url", "rule"),
    [
        ("https://acme.example", "no_objection"),
        ("  HTTPS://Docs.ACME.example.:8443/a b  ", "no_objection"),
        ("https://ada:pw@acme.example/a\\b", "no_objection"),
        ("https://my_app.acme.example/", "no_objection"),
        ("https://a.ads.acme.example/", "host.denied"),
        ("https://ads。acme。example/", "host.denied"),
        ("https://a\u00adds.acme.example/", "host.denied"),
        ("https://notacme.example/", "host.unknown"),
        ("https://acme.example.other.test/", "host.unknown"),
        ("https://acme.example:1@other.test/", "host.unknown"),
        ("https://other.test#@acme.example/", "host.unknown"),
        ("https://аcme.example/", "host.unknown"),
        ("https://acme.example\\@other.test/", "url.malformed"),
        ("https://a@other.test@acme.example/", "url.malformed"),
        ("https://other.test／@acme.example/", "url.malformed"),
        ("https://other.test @acme.example/", "url.malformed"),
        ("https://{ads,a}.acme.example/", "url.malformed"),
        ("https://ads.acme.example../", "url.malformed"),
        ("https://ac\tme.example/", "url.malformed"),
        ("https://acme.example/\r\nHost: other.test", "url.malformed"),
        ("https://acme.example/\ud800", "url.malformed"),
        ("https:acme.example", "url.malformed"),
        ("https:///acme.example", "url.malformed"),
        ("//acme.example", "url.malformed"),
        ("acme.example:8080/a", "url.malformed"),
        pytest.param("https://" + "a." * 200 + "acme.example", "url.malformed", id="long name"),
        pytest.param("https://" + "ü" * 100_000, "url.malformed", id="long host"),
        pytest.param("https://acme.example/" + "a" * 3_000_000, "url.malformed", id="long URL"),
        (None, "url.malformed"),
        (b"https://acme.example", "url.malformed"),
        ("file:///etc/hosts", "url.scheme"),
        ("data:text/html,hello", "url.scheme"),
        ("wss://acme.example/", "url.scheme"),
    ],
)
def test_the_rule_for_each_url(url, rule):
    decision = DomainMatcher(allow=["acme.example"], deny=["ads.acme.example"]).check(url)
    assert (decision.rule, decision.allowed) == (rule, rule == "no_objection")


PRIVATE = """10.0.0.1 172.31.255.255 192.168.1.1 100.64.0.1 169.254.1.1 0.0.0.0 0 167772161
    0xa000001 012.0.0.1 10.1 10.0.0.1. １０.0.0.1 %31%30.0.0.1 224.0.0.1 255.255.255.255 [::]
    [fe80::1] [fd00::1] [fec0::1] [ff02::1] [::ffff:10.0.0.1] [::10.0.0.1] [::ffff:0:10.0.0.1]
    [64:ff9b::10.0.0.1] [64:ff9b::127.0.0.1] [64:ff9b:1::1] [2002:a00:1::] [2001:0:1::1]
    [2600::5efe:10.0.0.1] db.internal printer.local nas.home.arpa metadata"""


@pytest.mark.parametrize("host", PRIVATE.split())
def test_a_private_host_is_denied_even_when_unknown_ones_are_allowed(host):
    assert OPEN.check(f"http://{host}/").rule == "host.private"


@pytest.mark.parametrize("host", ["172.32.0.1", "[2600::1]", "[64:ff9b::172.32.0.1]", "a.test"])
def test_a_public_host_follows_the_unknown_setting(host):
    url = f"http://{host}/"
    assert OPEN.check(url).allowed
    assert DomainMatcher().check(url).verdict == "deny"
    finding = DomainMatcher(unknown="Ask").locate(url).finding
    assert (finding.verdict, finding.rule, finding.waivable) == ("ask", "host.unknown", True)


@pytest.mark.parametrize(
    "host", ["localhost", "app.localhost.", "127.0.0.2", "2130706433", "[::1]", "[::ffff:7f00:1]"]
)
def test_loopback_can_be_switched_off(host):
    assert DomainMatcher().check(f"http://{host}:3000/").allowed
    closed = DomainMatcher(unknown="allow", loopback=False)
    assert closed.check(f"http://{host}:3000/").rule == "host.private"


def test_listing_opens_only_what_is_listed():
    matcher = DomainMatcher(
        allow=["10.1.0.0/16", "db.internal", "localhost:3000"], deny=["10.1.2.3"], loopback=False
    )
    for host in ("10.1.9.9", "[::ffff:10.1.9.9]", "db.internal", "localhost:3000"):
        assert matcher.check(f"http://{host}/").allowed
    for host in ("10.2.0.1", "[2002:a01:909::]", "localhost:3001"):
        assert matcher.check(f"http://{host}/").rule == "host.private"
    for host in ("10.1.2.3", "0xa010203", "[::ffff:10.1.2.3]", "[64:ff9b::10.1.2.3]"):
        assert matcher.check(f"http://{host}/").rule == "host.denied"


def test_normalize_and_locate():
    normal = "https://xn--fa-hia.example/b?c%20d"
    assert DomainMatcher().normalize("HTTPS://Faß.example:443/a/../b?c d") == normal
    assert OPEN.locate(normal) == (normal, "xn--fa-hia.example", None, 443)
    with pytest.raises(Blocked, match="backslash"):
        OPEN.normalize("https://a.test\\@b.test/")


def test_a_reason_holds_no_password_and_no_control_character():
    reason = OPEN.check("ftp://ada:hunter2@a.test/\x1b[2J").reason
    assert "hunter2" not in reason
    assert reason.isprintable()


@pytest.mark.parametrize(
    ("unknown", "deny", "expected"),
    [
        ("deny", [], ("deny", False)),
        ("ask", [], ("ask", True)),
        ("allow", [], None),
        ("ask", ["a.test"], ("ask", False)),
        ("allow", ["a.test"], ("ask", False)),
    ],
)
def test_a_destination_that_was_not_worked_out(unknown, deny, expected):
    matcher = DomainMatcher(allow=["acme.example"], deny=deny, unknown=unknown)
    findings = judge([Fetch("https://acme.example/$X", unknown=True)], [matcher]).findings
    assert [(f.verdict, f.waivable) for f in findings] == ([expected] if expected else [])


def test_it_judges_fetches_and_forms_only():
    guards = [DomainMatcher(allow=["acme.example"])]
    assert judge([Fetch("https://acme.example"), Read("https://a.test")], guards).allowed
    assert judge([Fetch("https://a.test", "POST")], guards).rule == "host.unknown"
    assert judge([Submit(SimpleNamespace(action="https://a.test"))], guards).rule == "host.unknown"


@pytest.mark.parametrize(
    ("host", "address", "port", "rule"),
    [
        ("acme.example", "172.32.0.1", 443, "no_objection"),
        ("approved.test", "64:ff9b::172.32.0.1", 443, "no_objection"),
        ("acme.example", "10.1.0.5", 443, "no_objection"),
        ("acme.example", "10.2.0.5", 8443, "no_objection"),
        ("acme.example", "10.2.0.5", 443, "host.private"),
        ("acme.example", "127.0.0.1", 443, "host.private"),
        ("acme.example", "::ffff:127.0.0.1", 443, "host.private"),
        ("acme.example", "fe80::1%eth0", 443, "host.private"),
        ("acme.example", "0.0.0.0", 443, "host.private"),
        ("acme.example", "172.33.0.1", 443, "host.denied"),
        ("ads.acme.example", "172.32.0.1", 443, "host.denied"),
        ("LOCALHOST", "::1", 80, "no_objection"),
        ("::1", "::1", 80, "no_objection"),
        ("app.localhost", "172.32.0.1", 80, "host.private"),
        ("acme.example", "acme.example", 80, "address.malformed"),
        ("acme.example", None, 80, "address.malformed"),
        (None, "172.32.0.1", 80, "address.malformed"),
    ],
)
def test_the_address_that_a_name_resolves_to(host, address, port, rule):
    matcher = DomainMatcher(
        allow=["acme.example", "10.1.0.0/16", "10.2.0.5:8443"],
        deny=["172.33.0.0/16", "ads.acme.example"],
    )
    assert matcher.check_address(host, address, port).rule == rule


def test_localhost_is_dialled_only_when_it_is_allowed():
    matcher = DomainMatcher(allow=["localhost:3000"], loopback=False)
    assert matcher.check_address("localhost", "127.0.0.1", 3000).allowed
    assert not matcher.check_address("localhost", "127.0.0.1", 22).allowed


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"unknown": "alow"}, "Did you mean `allow`?"),
        ({"loopback": "false"}, "True or False"),
        ({"deny": None}, "as a list"),
    ],
)
def test_bad_settings(settings, cause):
    with pytest.raises(PolicyError, match=re.escape(cause)):
        DomainMatcher(**settings)


PIECES = ["a.test", "b.test", "0x7f", "::1", "%2e", "80", *"@:/\\?#.[]; \t。ß"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=7).map("".join))
def test_another_parser_finds_the_same_host_in_the_normalised_url(rest):
    located = OPEN.locate(f"http://{rest}")
    if located.host is None:
        assert located.finding.verdict == "deny"
    else:
        assert urlsplit(located.url).hostname.removesuffix(".") == located.host.strip("[]")
        assert OPEN.locate(located.url) == located
