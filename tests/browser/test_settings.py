"""The `[browser]` table, which needs no browser."""

import subprocess
import sys

import pytest

from agentguard import Policy, PolicyError
from agentguard.browser.urls import instructions_for, on_site
from agentguard.policy.schema.browser import SiteInstructions, SiteSettings

KEY = "AKIA" + "Q3EGRZ7X" + "TN4WVB2L"


@pytest.mark.parametrize(
    ("browser", "said"),
    [
        ({"instructions": [{"url": "https://a.example", "text": f"Use {KEY}"}]}, "holds a secret"),
        ({"sites": {"a": {"url": "wiki.example.com"}}}, "should start with https://"),
        ({"sites": {"a": {"url": "https://example.com", "hosts": "example.org"}}}, "not a host of"),
        ({"payment_hosts": ["two hosts"]}, "browser.payment_hosts"),
        ({"max_tab": 3}, "Did you mean `max_tabs`"),
    ],
)
def test_faults_are_named_at_load(browser, said):
    with pytest.raises(PolicyError, match=said) as raised:
        Policy(browser=browser)
    assert KEY not in str(raised.value)


@pytest.mark.parametrize(
    ("site", "url", "inside"),
    [
        ({"url": "https://app.example.com"}, "https://login.example.com/x", True),
        ({"url": "https://app.example.com"}, "https://example.com.example.org/", False),
        ({"url": "https://app.example.com"}, "http://app.example.com/", False),
        ({"url": "https://app.example.com"}, "https://app.example.com:8443/", False),
        ({"url": "http://example.com"}, "https://www.example.com/", True),
        ({"url": "https://me.github.io"}, "https://you.github.io/", False),
        (
            {"url": "https://a.example.com", "hosts": "a.example.com"},
            "https://b.example.com/",
            False,
        ),
        ({"url": "http://localhost:3000", "kind": "developer"}, "http://localhost:3000/a", True),
        ({"url": "http://localhost:3000", "kind": "developer"}, "http://localhost:3001/", False),
        ({"url": "https://dev.example.com", "kind": "developer"}, "https://example.com/", False),
    ],
)
def test_the_extent_of_a_site(site, url, inside):
    assert on_site(SiteSettings(**site), url) is inside


@pytest.mark.parametrize(
    ("pattern", "url", "matches"),
    [
        ("https://example.com", "https://www.example.com/a?b", True),
        ("https://*.example.com/*", "https://a.example.com/", True),
        ("https://*.example.com/*", "https://example.org/a.example.com/", False),
        ("https://example.com/*/edit", "https://example.com/a/edit?x", True),
        ("https://example.com/*/edit", "https://example.com/a/view", False),
    ],
)
def test_which_pages_instructions_are_for(pattern, url, matches):
    assert bool(instructions_for([SiteInstructions(url=pattern, text="Hi")], url)) is matches


def test_the_package_loads_neither_playwright_nor_mcp():
    code = "import sys, agentguard.browser; assert not {'playwright', 'mcp'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)
