"""A workbench with the official MCP client before it, for tests that are not coroutines."""

import re
import shutil
from contextlib import asynccontextmanager
from types import SimpleNamespace

from agentguard import Gate, Policy
from agentguard.approval import Answer
from agentguard.policy.schema.presets import overlay
from tests.browser.sites import Site, self_signed


class Refused(Exception):
    """A tool's error, as the model would read it."""


class Web(SimpleNamespace):
    """`home` and `other` are allowed, `denied` and `unknown` are not, and `bank` takes payments."""

    def __init__(self, folder):
        tls = self_signed(folder)
        names = ("home", "other", "denied", "unknown", "bank")
        sites = {name: Site(f"{name}.test", tls) for name in names}
        sites |= {"plain": Site("plain.test"), "dev": Site("localhost"), "local": Site("localhost")}
        super().__init__(**sites, sites=list(sites.values()), folder=folder)
        self.chromium = folder / "chromium"
        self.chromium.write_text(
            f'#!/bin/sh\nexec {shutil.which("chromium")} --ignore-certificate-errors "$@"\n'
        )
        self.chromium.chmod(0o755)
        (folder / "work").mkdir()

    def resolve(self, host, port):
        if host == "localhost" or host.endswith((".test", ".localhost")):
            return ["127.0.0.1"]
        raise OSError("tests reach only their own sites")

    def policy(self, **changes):
        public = [site for site in self.sites if site.host != "localhost"]
        keys = {
            "workspace": str(self.folder / "work"),
            "categories": {"browser_control": "allow"},
            "network": {
                "allow": ["home.test", "other.test", "bank.test", "plain.test"]
                + [f"127.0.0.1:{site.port}" for site in public],
                "deny": ["denied.test"],
            },
            "browser": {
                "chromium": str(self.chromium),
                "more_payment_hosts": ["bank.test"],
                "sites": {
                    "home": {"url": self.home.origin},
                    "dev": {"url": self.dev.origin, "kind": "developer"},
                },
            },
        }
        return Policy(**overlay(keys, changes))


class Operator:
    """The person and the audit log behind a gate."""

    def __init__(self, policy, **options):
        self.reset()
        self.gate = Gate(policy, approver=self._answer, audit=self, **options)

    def reset(self):
        self.events, self.asked, self.answer = [], [], Answer.DENY

    def emit(self, event):
        self.events.append(event)

    def _answer(self, request):
        self.asked.append(request)
        return self.answer(request) if callable(self.answer) else self.answer

    def refusals(self, target=""):
        """The rules of the blocked events whose actions mention `target`."""
        blocked = (event for event in self.events if event.get("outcome") == "blocked")
        found = ((event["rule"], str(event.get("actions"))) for event in blocked)
        # Chromium asks for icons whenever it likes, even as the next test starts.
        return [rule for rule, what in found if target in what and "/favicon.ico" not in what]


@asynccontextmanager
async def connect(url, token, **options):
    import httpx2
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    headers = {"Authorization": f"Bearer {token}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=90, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http), **options) as client,
    ):
        yield client


class Agent:
    """`agent.click(target=...)` calls `browser_click`."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def raw(self, tool, **arguments):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        if result.is_error:
            raise Refused(result.content[0].text)
        return result

    def __getattr__(self, name):
        return lambda **arguments: self.raw(f"browser_{name}", **arguments).structured_content

    def tools(self):
        return {tool.name: tool for tool in self.portal.call(self.client.list_tools).tools}

    def read(self, **arguments):
        return self.get_content(**arguments)["content"]

    def ref(self, text):
        """The reference of the control whose markup, or own text, holds `text`."""
        html = self.read(format="html")
        found = [m for m in re.finditer(r'<[^<]*data-ref="(e\d+)"[^<]*', html) if text in m[0]]
        assert found, html
        return found[0][1]
