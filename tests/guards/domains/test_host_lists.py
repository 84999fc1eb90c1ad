import re
import subprocess
import sys
from pathlib import Path

import pytest
from publicsuffixlist import PSLFILE

from agentguard.core.errors import PolicyError
from agentguard.guards.domains import suffixes
from agentguard.guards.domains.entries import normalize_entry
from agentguard.guards.domains.hostlist import HostList
from agentguard.guards.domains.suffixes import site_of


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("https://Example.com/", "example.com"),
        ("*.example.com", "example.com"),
        ("*://*.example.com/*", "example.com"),
        ("\ufeff .example.com.\u00a0\r\n", "example.com"),
        ("example.com:*", "example.com"),
        ("https://example.com:443", "example.com:443"),
        ("HTTP://Bäcker.example:8080/", "xn--bcker-gra.example:8080"),
        ("faß.example", "xn--fa-hia.example"),
        ("10.0.0.1:80", "10.0.0.1:80"),
        ("FD00:0::1", "[fd00::1]"),
        ("[::1]:80", "[::1]:80"),
        ("::ffff:10.0.0.1", "10.0.0.1"),
        ("10.0.0.0/255.0.0.0", "10.0.0.0/8"),
        ("FD00::/8", "fd00::/8"),
        ("::ffff:10.0.0.0/104", "10.0.0.0/8"),
    ],
)
def test_entries_as_people_type_them(typed, clean):
    assert normalize_entry(typed) == clean
    assert normalize_entry(clean) == clean


@pytest.mark.parametrize("allowing", [True, False])
@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("https://github.com/acme", "has a path"),
        ("example.com/?a=1", "has a path"),
        ("example.com\\docs", "has a path"),
        ("ada@example.com", "user name"),
        ("ftp://example.com", "only http and https"),
        ("a.example, b.example", "an entry of its own"),
        ("*", "set `unknown`"),
        ("example.*", "only stand first"),
        ("*example.com", "only stand first"),
        ("192.168.*.*", "write a range"),
        ("*.10.0.0.1", "no subdomains"),
        ("192.168.1", "ambiguous"),
        ("010.0.0.1", "ambiguous"),
        ("10.0.0.5/8", "`10.0.0.0/8` for the range"),
        ("10.0.0.0/33", "not a valid range"),
        ("example.com:99999", "port"),
        ("example..com", "not a valid host name"),
        ("", "names no host"),
        (8080, "must be text"),
    ],
)
def test_a_bad_entry_names_its_cause(typed, cause, allowing):
    with pytest.raises(PolicyError, match=re.escape(cause)):
        HostList([typed], allowing=allowing)


def test_match_gives_the_entry():
    hosts = HostList(["*.Example.com", "bäcker.example", "fd00::/8", "a.test:81"], allowing=True)
    assert hosts.match("Docs.Example.com.") == "example.com"
    assert hosts.match("bäcker.example", 443) == "xn--bcker-gra.example"
    assert hosts.match("fd00::1") == hosts.match("[fd00::1]") == "fd00::/8"
    assert hosts.match("a.test", 81) == "a.test:81"
    for other in ("a.test", "com", "", "other.test/.example.com", "other.test@example.com"):
        assert hosts.match(other) is None
    assert hosts
    assert not HostList([], allowing=True)


def test_a_deny_list_matches_when_the_port_is_not_known():
    hosts = HostList(["a.test:81"], allowing=False)
    assert (hosts.match("a.test"), hosts.match("a.test", 80)) == ("a.test:81", None)


def test_one_string_is_one_entry():
    assert HostList("example.com", allowing=False).match("example.com") == "example.com"


@pytest.mark.parametrize("suffix", ["com", "*.co.uk", "GitHub.io:443", "a.ck", "ck", "公司.cn"])
def test_a_public_suffix_can_be_denied_but_not_allowed(suffix):
    with pytest.raises(PolicyError, match="public suffix"):
        HostList([suffix], allowing=True)
    assert HostList([suffix], allowing=False)


def test_names_that_only_look_like_suffixes_can_be_allowed():
    assert HostList(["acme.github.io", "www.ck", "intranet", "localhost"], allowing=True)


def test_every_rule_of_the_list_is_refused():
    rules = Path(PSLFILE).read_text(encoding="utf-8")
    names = re.findall(r"(?m)^[^/!\s]\S*", rules)
    assert len(names) > 9000
    for name in names:
        assert suffixes.is_public_suffix(normalize_entry(name.replace("*", "any"))), name


def test_an_ordinary_list_loads_nothing_heavy():
    program = (
        "import sys; from agentguard.guards.domains import DomainMatcher\n"
        "matcher = DomainMatcher(allow=['python.org', 'acme.github.io'], deny=['co.uk'])\n"
        "assert 'pydantic_core' not in sys.modules\n"
        "assert matcher.check('https://python.org').allowed\n"
        "assert not {'requests', 'pydantic'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_site_boundaries():
    assert site_of("Docs.Python.org.") == "python.org"
    assert site_of("a.b.github.io") == "b.github.io"
    assert site_of("www.食狮.公司.cn") == "xn--85x722f.xn--55qx5d.cn"
    assert site_of("a.acme.example") == "acme.example"
    for alone in ("localhost", "127.0.0.1", "[::1]", "co.uk", "not a host"):
        assert site_of(alone) == alone


def test_the_public_suffix_lists_own_cases(shared_data):
    text = (shared_data / "test_psl.txt").read_text(encoding="utf-8")
    cases = re.findall(r"(?m)^checkPublicSuffix\('([^']+)', (?:'([^']+)'|null)\)", text)
    assert len(cases) > 70
    for host, site in cases:
        # A name with no registrable domain is a site of its own.
        expected = host if host.startswith(".") else normalize_entry(site or host)
        assert site_of(host) == expected
