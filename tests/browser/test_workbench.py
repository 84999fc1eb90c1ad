"""The endpoint, the token, stopping, and what workbenches do not share."""

import asyncio
import http.client
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from click.testing import CliRunner

from agentguard import PolicyError
from agentguard.approval import Answer
from agentguard.browser import BrowserError
from agentguard.browser.scoped_store import owner_of
from agentguard.cli import main
from agentguard.store import SqliteStore, stops
from tests.browser.harness import Agent, Operator, Refused, connect
from tests.browser.panel.client import send
from tests.browser.sites import eventually
from tests.browser.test_forms import COMMENT

CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
COMMAND = [sys.executable, "-m", "agentguard", "workbench"]


def status(url, token, body=CALL, **headers):
    parts = urlsplit(url)
    client = http.client.HTTPConnection(parts.netloc, timeout=60)
    headers |= {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    if token:
        headers["Authorization"] = f"Bearer {token}"
    try:
        client.request("POST", parts.path, json.dumps(body), headers)
        return client.getresponse().status
    finally:
        client.close()


def test_the_endpoint_checks_token_host_and_origin(bench):
    assert urlsplit(bench.url).hostname == "127.0.0.1"
    assert status(bench.url, bench.token) == 200
    assert status(bench.url, None) == status(bench.url, bench.token[:-1] + "é") == 401
    assert status(bench.url, bench.token, Host="rebound.test") == 421
    for origin in ("https://home.test", "http://localhost:1", "null"):
        assert status(bench.url, bench.token, Origin=origin) == 403


def test_a_client_of_the_older_protocol(portal, bench):
    with portal.wrap_async_context_manager(
        connect(bench.url, bench.token, mode="legacy")
    ) as client:
        assert Agent(portal, client).list_sessions()["sessions"][0]["name"] == "workbench"


def test_no_tab_reaches_the_workbenchs_own_ports(agent, bench, operator, web, policy):
    reserved = type(web.local)("localhost")
    bench.reserve_port(reserved.port)
    policy(network={"allow": ["127.0.0.1"]}, mode="allow_all")
    agent.open_tab(
        url=web.dev.page(f"<img src={reserved.origin}><img src={bench.url}>"), site="dev"
    )
    assert operator.refusals() == ["browser.own_port"] * 2
    for url in (bench.url, reserved.origin, f"http://plain.test:{reserved.port}"):
        with pytest.raises(Refused, match=r"browser\.own_port"):
            agent.open_tab(url=url)
    assert reserved.connections == 0
    reserved.close()


def test_a_stop_aborts_work_in_flight(agent, operator, web):
    agent.navigate(url=web.home.page("<script>setInterval(() => fetch('/tick'), 50)</script>"))
    with ThreadPoolExecutor() as pool:
        loading = pool.submit(agent.open_tab, url=web.other.serve("/slow", hang=True))
        eventually(lambda: web.other.got("/slow"))
        operator.gate.stop("enough")
        with pytest.raises(Refused, match="stopped"):
            loading.result(20)
    eventually(lambda: "stopped" in operator.refusals("/tick"))
    with pytest.raises(Refused, match="enough"):
        agent.read()
    operator.gate.resume()
    assert agent.navigate(url=web.home.origin)["status"] == 200


def test_each_stop_cuts_sockets(agent, operator, web):
    url = web.home.serve("/socket", hang=True).replace("http", "ws")
    script = f"new WebSocket('{url}').onclose = () => document.title = 'Cut'"
    agent.navigate(url=web.home.page(f'<button onclick="{script}">Go</button>'))
    operator.gate.stop()
    operator.gate.resume()
    agent.click(target="button")
    eventually(lambda: web.home.got("/socket"))
    operator.gate.stop()
    operator.gate.resume()
    eventually(lambda: agent.get_content()["title"] == "Cut")


@pytest.mark.parametrize("older_protocol", [False, True])
def test_a_call_that_is_given_up_is_withdrawn(portal, agent, bench, operator, web, older_protocol):
    agent.open_tab(url=web.home.page(COMMENT), site="home")
    operator.answer = lambda request: request.withdrawn.wait(60) and Answer.ONCE
    click = {"name": "browser_click", "arguments": {"target": "button"}}
    if older_protocol:
        send_one = partial(status, bench.url, bench.token)
        portal.start_task_soon(
            asyncio.to_thread, send_one, CALL | {"method": "tools/call", "params": click}
        )
        notice = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
        give_up = partial(send_one, notice)
    else:
        give_up = portal.start_task_soon(agent.client.call_tool, *click.values()).cancel
    (request,) = eventually(lambda: operator.asked)
    give_up()
    assert request.withdrawn.wait(20)
    assert "Post comment" in agent.read() and not web.home.got("/sent")


def test_an_old_client_is_told_why_it_is_refused(portal, bench):
    async def connect_with_another_token():
        async with connect(bench.url, "old", mode="legacy"):
            pass

    with pytest.raises(Exception) as raised:
        portal.call(connect_with_another_token)
    assert "has been replaced" in repr(raised.value)


def test_plan_mode(agent, operator, web, policy):
    assert "propose_plan" not in agent.tools()
    policy(mode="plan")
    url = web.home.page("<img src=/picture><a href=/next>Next</a>")
    with pytest.raises(Refused, match=r"plan\.required"):
        agent.navigate(url=url)

    def propose(**steps):
        listed = [{"tool": f"browser_{name}", "arguments": given} for name, given in steps.items()]
        return agent.raw("propose_plan", steps=listed).structured_content["result"]

    assert "propose_plan" in agent.tools()
    assert "can never run" in propose(navigate={"url": web.denied.origin})
    operator.answer = Answer.ONCE
    assert "Approved" in propose(navigate={"url": url}, get_content={}, click={"target": "a"})
    assert "Nothing is known" not in operator.asked[0].preview
    with pytest.raises(Refused, match=r"plan\.required"):
        agent.navigate(url=web.other.origin)
    agent.navigate(url=url)
    assert "Next" in agent.read()
    agent.click(target="a")
    with pytest.raises(Refused, match=r"plan\.required"):
        agent.read()
    assert [each.path for each in web.home.received] == ["/page", "/picture", "/next"]
    assert len(operator.asked) == 1 and web.other.connections == 0


@pytest.mark.parametrize("redirected", [False, True])
@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ({"browser": {"scopes": {"navigate": False}}}, "browser.scope"),
        ({"expires": datetime(2001, 1, 1)}, "policy.expired"),
    ],
)
def test_scopes_and_expiry_are_checked_after_a_wait(
    agent, operator, web, policy, change, rule, redirected
):
    operator.answer = lambda _: policy(**change) or Answer.ONCE
    url = web.home.redirect("/hop", web.unknown.origin) if redirected else web.unknown.origin
    with pytest.raises(Refused, match=rule):
        agent.navigate(url=url)
    assert len(operator.asked) == 1 and web.unknown.connections == 0


def test_the_time_that_a_person_takes_is_not_the_pages(agent, operator, web, policy):
    agent.navigate(url=web.home.page(f"<a href={web.unknown.origin}>Out</a>"))
    policy(browser={"timeout": 3})

    def answer_slowly(_):
        time.sleep(3)
        policy()  # What follows the answer may take its time on a busy machine.
        time.sleep(0.3)
        return Answer.ONCE

    operator.answer = answer_slowly
    assert agent.click(target="a")["url"].startswith(web.unknown.origin)


def test_a_second_workbench_shares_only_the_lists(portal, agent, bench, operator, web, tmp_path):
    from agentguard.browser import Workbench

    (lists := tmp_path / "lists.toml").write_text('deny = ["other.test"]')
    keys = {"network": {"include": [lists]}, "browser": {"profile": str(tmp_path / "profile")}}
    theirs = Operator(web.policy(**keys))
    second = Workbench(theirs.gate, resolver=web.resolve, connection=tmp_path / "connection.json")

    def call(tool, **arguments):
        return portal.call(second.call, f"browser_{tool}", arguments)

    mine = agent.open_tab(url=web.home.serve("/in", Set_Cookie="first=1"), site="home")["tab"]
    with portal.wrap_async_context_manager(second):
        assert status(second.url, bench.token) == status(bench.url, second.token) == 401
        with pytest.raises(BrowserError, match="No tab is open"):
            call("get_content", tab=mine)
        call("open_tab", url=web.home.serve("/2", Set_Cookie="second=2; Max-Age=999"), site="home")
        assert web.home.got("/2")[0].cookie == "" and "/2" not in str(operator.events)
        with pytest.raises(PermissionError, match=r"host\.denied"):
            call("open_tab", url=web.other.origin)
        with pytest.raises(BrowserError, match="in use"):
            portal.call(Workbench(theirs.gate).__aenter__)

        old, slow = second.token, {"url": web.home.serve("/slow", hang=True)}
        request = CALL | {"method": "tools/call"}
        request["params"] = {"name": "browser_navigate", "arguments": slow}
        with ThreadPoolExecutor() as pool:
            under_way = pool.submit(status, second.url, old, request)
            eventually(lambda: web.home.got("/slow"))
            new = second.regenerate_token()
            assert under_way.result(20) == 401
        assert (status(second.url, old), status(second.url, new)) == (401, 200)
        assert json.loads((tmp_path / "connection.json").read_text())["token"] == new
        assert old not in str(theirs.events) and new not in str(theirs.events)
    with portal.wrap_async_context_manager(second):
        call("open_tab", url=f"{web.home.origin}/later", site="home")
    assert web.home.got("/later")[0].cookie == "second=2"


@pytest.mark.parametrize(
    ("browser", "error", "said"),
    [
        ({"scopes": {"clik": False}}, PolicyError, "Did you mean `click`"),
        ({"sites": {"no": {"url": "https://denied.test"}}}, PolicyError, "sites.no"),
        ({"profile": "./profile"}, PolicyError, "could read the cookies"),
        ({"chromium": "no-such-browser"}, BrowserError, "browser.chromium"),
    ],
)
def test_settings_that_cannot_work_fail_at_the_start(portal, web, browser, error, said):
    from agentguard.browser import Workbench

    with pytest.raises(error, match=said):
        portal.call(Workbench(Operator(web.policy(browser=browser)).gate).__aenter__)


def test_the_command(portal, web, tmp_path):
    file, policy = tmp_path / "connection.json", tmp_path / "policy.toml"
    policy.write_text('[network]\nunknown = "deny"\n[browser.audit]\nsave = true\n')
    store = SqliteStore(tmp_path / "state.db")
    command = [*COMMAND, "--policy", policy, "--connection", file, "--store", store.path]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as run:
        try:
            panel = run.stdout.readline().split()[-1]
            eventually(file.exists, 60)
            url, token = (json.loads(file.read_text())[key] for key in ("url", "token"))
            assert file.stat().st_mode & 0o777 == 0o600
            with portal.wrap_async_context_manager(connect(url, token)) as client:
                agent = Agent(portal, client)
                agent.navigate(url=web.local.page("<p>Hello"))
                assert "Hello" in agent.read()
                with pytest.raises(Refused, match=r"browser\.own_port"):
                    agent.navigate(url=panel.partition("#")[0])
                send(SimpleNamespace(url=panel, port=urlsplit(panel).port), "/api/stop", {})
                with pytest.raises(Refused, match="stopped"):
                    agent.read()
            assert list(stops.in_force(store)) == [f"user:{owner_of('workbench', file)}"]
            regenerated = CliRunner().invoke(main, [*map(str, command[3:]), "--regenerate-token"])
            assert regenerated.exit_code == 0
            new = json.loads(file.read_text())["token"]
            assert (status(url, token), status(url, new)) == (401, 200)
        finally:
            run.terminate()
            store.close()
        said = run.stdout.read() + (tmp_path / "browser-audit.jsonl").read_text()
    assert run.returncode == 0 and not file.exists()
    assert "browser_get_content" in said and token not in said and new not in said


def test_the_connection_file_replaces_no_other_file(portal, web, tmp_path):
    from agentguard.browser import Workbench

    (notes := tmp_path / "notes.json").write_text("{}")
    with pytest.raises(BrowserError, match="left as is"):
        portal.call(Workbench(Operator(web.policy()).gate, connection=notes).__aenter__)
    assert notes.read_text() == "{}"


def test_signing_in_says_only_what_is_wrong(portal):
    result = CliRunner().invoke(main, ["workbench", "--sign-in", "shop"])
    assert "no site `shop`" in result.output and "close the tab" not in result.output


def test_signing_in_without_a_display_says_so(portal, web, tmp_path, monkeypatch):
    from agentguard.browser.errors import BrowserError
    from agentguard.browser.sign_in import sign_in

    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    browser = {"profile": str(tmp_path / "profile"), "sites": {"mine": {"url": web.local.origin}}}
    with pytest.raises(BrowserError, match="there is no display"):
        portal.call(sign_in, Operator(web.policy(browser=browser)).gate, "mine")


def test_a_persons_sign_in_is_there_for_site_tabs(portal, web, tmp_path, monkeypatch):
    from agentguard.browser import Workbench, chromium
    from agentguard.browser.sign_in import sign_in

    async def launch_for_a_person_who_closes_the_tab(*arguments, launch=chromium.launch):
        context = await launch(*arguments)
        context.pages[0].on("load", lambda page: page.close())
        return context

    # A test has no screen.
    (hidden := tmp_path / "chromium").write_text(
        f'#!/bin/sh\nexec {web.chromium} --headless "$@"\n'
    )
    hidden.chmod(0o755)
    start = web.local.serve("/in", "Welcome", Set_Cookie="who=me; Max-Age=999")
    browser = {"chromium": str(hidden), "profile": str(tmp_path / "profile")}
    gate = Operator(web.policy(browser=browser | {"sites": {"mine": {"url": start}}})).gate
    with monkeypatch.context() as patch:
        patch.setattr(chromium, "launch", launch_for_a_person_who_closes_the_tab)
        portal.call(sign_in, gate, "mine")
    with portal.wrap_async_context_manager(Workbench(gate, resolver=web.resolve)) as bench:
        portal.call(bench.call, "browser_open_tab", {"site": "mine", "url": web.local.origin})
    assert web.local.got("/")[0].cookie == "who=me"
