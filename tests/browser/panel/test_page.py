"""The page in Chromium, against a real gate."""

import json
import re
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from agentguard import Blocked, Gate, Policy
from agentguard.approval import Answer
from agentguard.approval.terminal import account_name
from agentguard.audit import JsonlSink
from tests.browser.panel.client import button, card
from tests.support import blocked, echo, eventually, never, python

expect = pytest.importorskip("playwright.sync_api").expect


def middle(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_each_of_the_five_answers(gate, page, ask):
    page.set_viewport_size({"width": 1200, "height": 2000})
    labels = {"once": "Allow once", "session": "This session", "always": "Always"}
    labels |= {"deny": "Deny", "never": "Never"}
    urls = {choice: f"https://{choice}.example.org/" for choice in labels}
    calls = {choice: ask("get", url=url) for choice, url in urls.items()}
    expect(page).to_have_title("(5) agentguard")
    remembers = card(page, urls["never"]).locator(".memory dd")
    expect(remembers).to_have_text(["host(never.example.org)"] * 2)
    card(page, urls["deny"]).get_by_role("textbox").fill("use the mirror")
    for choice, label in labels.items():
        button(card(page, urls[choice]), label).click()

    for choice in ("once", "session", "always"):
        assert calls[choice].result(30) == {"url": urls[choice]}
    with blocked("approval.denied", "use the mirror"):
        calls["deny"].result(30)
    with blocked("approval.denied"):
        calls["never"].result(30)
    for session, verdicts in [
        (None, ["ask", "allow", "allow", "ask", "deny"]),
        (gate.session(), ["ask", "ask", "allow", "ask", "deny"]),
    ]:
        decisions = [gate.check("get", {"url": url}, session=session) for url in urls.values()]
        assert [decision.verdict for decision in decisions] == verdicts
    assert all(e["answered_by"] == account_name() for e in gate.events if "answer" in e)
    expect(page.locator("#allow")).to_contain_text("always.example.org")


def test_only_offered_answers_are_enabled_and_time_runs_out(gate, page, ask, tmp_path):
    gate.reload(Policy(workspace=tmp_path, mode="always_ask", approval={"timeout": 100}))
    ask("mail", to="ann")
    first = card(page, "to: ann")
    expect(first.locator(".answers button:disabled")).to_have_text(["This session", "Always"])
    expect(first.get_by_role("timer")).to_have_text(re.compile(r"1:\d\d left"))
    expect(first.get_by_role("timer")).not_to_have_text(first.get_by_role("timer").inner_text())

    gate.reload(Policy(workspace=tmp_path, mode="always_ask", approval={"timeout": 3}))
    ask("mail", to="bob")
    first = card(page, "to: bob")
    expect(first.get_by_role("timer")).to_have_text(re.compile("(Out of time|Withdrawn): not run"))
    expect(first.locator(".answers button:enabled")).to_have_count(0)


def test_a_plan_is_approved_cut_down_or_cancelled(gate, page, start):
    def propose(name):
        steps = [
            {"tool": "mail", "arguments": {"to": f"{name}-{n}", "text": "a\n2. forged"}}
            for n in range(3)
        ]
        return start(gate.session().propose, steps)

    whole, part, none = map(propose, ("whole", "part", "none"))
    button(card(page, "whole-0"), "Approve plan").click()
    card(page, "part-0").get_by_role("checkbox").nth(1).uncheck()
    button(card(page, "part-0"), "Approve plan").click()
    for box in card(page, "none-0").get_by_role("checkbox").all():
        box.uncheck()
    assert button(card(page, "none-0"), "Approve plan").get_attribute("disabled") is not None
    button(card(page, "none-0"), "Cancel plan").click()

    assert len(whole.result(30)) == 3
    assert [step.arguments["to"] for step in part.result(30)] == ["part-0", "part-2"]
    with blocked("approval.denied"):
        none.result(30)


def test_a_changing_list_does_not_turn_a_click_into_another_approval(gate, page, ask):
    first, second = ask("mail", to="ann"), ask("mail", to="bob")
    aimed_at, other = (button(card(page, to), "Allow once") for to in ("to: ann", "to: bob"))
    expect(other).to_be_enabled()
    orders = []
    page.on("request", lambda request: request.method == "POST" and orders.append(request))
    # With the page's clock in hand, "at once" holds on a busy machine too.
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 30"))
    spot, below = middle(aimed_at), middle(other)

    # Under the pointer, a request that is answered elsewhere keeps its place.
    page.mouse.move(*spot)
    gate.approvals.answer(first.id, Answer.DENY)

    def has_heard():
        page.clock.run_for(250)  # The page may be in the pause between two polls.
        return "Denied: not run" in card(page, "to: ann").inner_text()

    eventually(has_heard)
    page.clock.run_for(10_000)
    page.wait_for_timeout(300)
    assert middle(other) == below
    page.mouse.click(*spot)

    # Once the other has moved up, a click is too early, and so is a press that is held.
    page.mouse.move(0, 0)
    expect(card(page, "to: ann")).to_have_count(0)
    assert middle(other) == spot
    page.mouse.click(*spot)
    page.mouse.down()
    page.clock.run_for(1000)
    page.mouse.up()
    page.wait_for_timeout(200)
    assert not orders and not second.done()

    page.mouse.click(*spot)
    assert second.result(30) == {"to": "bob"}


def test_what_an_agent_wrote_stays_text(gate, page, ask):
    text = "<img src=x onerror=alert(1)>\u202egpj.exe\x1b[2J\u200b"
    shown = r"<img src=x onerror=alert(1)>\u202egpj.exe\x1b[2J\u200b"
    session = gate.session(agent=text, user=text, id=text)
    gate.record("decision", session=session, tool=text, reason=text, arguments={text: text})
    gate.grants.add("mail", user=text)
    ask(text, session, **{text: text, "long": "line\n" * 100 + "the end"})
    for part in (".card h3", ".card .who", ".card pre", "#events summary", "#rules"):
        expect(page.locator(part).last).to_contain_text(shown)
    page.locator("#events summary").last.click()
    expect(page.locator("#events dl")).to_contain_text(shown)
    assert not set(page.content()) & set("\u202e\x1b\u200b")
    assert page.locator("main img").count() == 0

    # On a phone too, nothing is out of sight without the page saying so.
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    button(page, "There is more. Show all of it").click()
    assert page.locator(".card pre").evaluate("box => box.scrollHeight <= box.clientHeight + 1")


def test_the_keyboard_answers_one_request_and_no_more(gate, page, ask):
    first, second = ask("mail", to="ann"), ask("mail", to="bob")
    expect(button(card(page, "to: bob"), "Allow once")).to_be_enabled()
    button(page, "Stop all agents").focus()
    for key in ("Tab", "Tab", "Enter", "Enter", "Enter"):
        page.keyboard.press(key)
    assert first.result(30) == {"to": "ann"}
    expect(page.locator(".card")).to_have_count(1)
    assert not second.done()
    expect(page.locator("#approvals-title")).to_be_focused()


def test_the_audit_is_live_and_can_be_filtered(gate, page):
    def fetch(host, agent):
        with suppress(Blocked):
            gate.call("get", {"url": f"https://{host}/"}, echo, session=gate.session(agent=agent))

    tags = page.locator("#events .tag")
    fetch("docs.example.com", "ann")
    fetch("evil.example.com", "bob")
    expect(tags).to_have_text(["blocked", "ok", "allowed"])
    page.get_by_label("Agent", exact=True).select_option("ann")
    expect(tags).to_have_text(["ok", "allowed"])
    page.get_by_label("Search the audit").fill("EVIL")
    expect(page.locator("#audit-note")).to_contain_text("None of the last 1,000 events matches.")
    page.get_by_label("Agent", exact=True).select_option("")
    expect(tags).to_have_text(["blocked"])

    button(page, "Pause").click()
    with page.expect_response(lambda response: "/api/poll" in response.url):
        fetch("evil.example.com", "bob")
    page.wait_for_timeout(100)
    assert tags.count() == 1
    button(page, "Pause").click()
    expect(tags).to_have_text(["blocked", "blocked"])


def test_learned_hosts_are_added_and_removed(gate, page):
    def verdict():
        return gate.check("get", {"url": "https://wiki.example.org/"}).verdict

    expect(page.locator("#allow code")).to_have_text(["docs.example.com"])
    expect(page.locator("#deny code")).to_have_text(["evil.example.com"])
    expect(page.locator("#unknown")).to_contain_text("this machine is allowed")
    assert page.locator("#hosts li button").count() == 0
    host = page.get_by_role("textbox", name="Host", exact=True)
    host.fill("wiki.example.org/page")
    host.press("Enter")
    expect(page.locator("#hosts-error")).to_contain_text("it has a path")
    expect(host).to_have_value("wiki.example.org/page")
    host.fill("wiki.example.org")
    host.press("Enter")
    expect(page.locator("#allow code")).to_have_text(["wiki.example.org", "docs.example.com"])
    assert verdict() == "allow"
    button(page, "Remove wiki.example.org").click()
    expect(page.locator("#allow code")).to_have_text(["docs.example.com"])
    assert verdict() == "ask"


def test_the_token_stays_in_the_tab(tab, panel):
    address, _, token = panel.url.partition("#")
    urls = []
    tab.on("request", lambda request: urls.append(request.url))
    tab.goto(address)
    expect(tab.get_by_role("alert")).to_contain_text("does not have the panel's token")
    tab.goto(panel.url)
    expect(tab.locator("#link")).to_have_text("Live")
    tab.reload()
    expect(tab.locator("#link")).to_have_text("Live")
    assert tab.url == address
    assert not tab.context.cookies() and not tab.evaluate("localStorage.length")
    assert not any(token in url.partition("#")[0] for url in urls)


def test_without_a_desktop_notifier_the_browser_notifies(tab, panel, ask):
    tab.add_init_script(
        """window.raised = [];
        document.hasFocus = () => false;
        window.Notification = class {
          static permission = "default";
          static async requestPermission() { this.permission = "granted"; }
          constructor(title, { body }) { raised.push(body); }
        };"""
    )
    tab.goto(panel.url)
    button(tab, "Notify me").click()
    expect(button(tab, "Notify me")).to_be_hidden()
    ask("mail", to="ann")
    expect(card(tab, "to: ann")).to_be_visible()
    assert tab.evaluate("raised") == ["An agent asks to use mail."]


WITHOUT_EXTRAS = (
    "import sys; sys.modules.update(playwright=None, mcp=None, uvicorn=None, starlette=None);"
    "from agentguard.cli import main; main()"
)


def test_the_command_serves_a_gate_in_another_process(gate, tab, ask, tmp_path):
    policy, log = tmp_path / "policy.toml", tmp_path / "audit.jsonl"
    policy.write_text('[network]\nallow = ["listed.example.com"]\n')
    with JsonlSink(log) as sink:
        Gate(gate.policy, audit=sink).record("decision", tool="earlier", outcome="allowed")
    options = ["--store", gate.store.path, "--audit", log, "--policy", policy, "--no-notify"]
    command = [sys.executable, "-c", WITHOUT_EXTRAS, "panel", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            tab.goto(process.stdout.readline().strip())
            expect(tab.locator("#allow")).to_contain_text("listed.example.com")
            expect(tab.locator("#events")).to_contain_text("earlier")
            approved, waiting = ask("mail", to="ann"), ask("mail", to="bob")
            button(card(tab, "to: ann"), "Allow once").click()
            assert approved.result(30) == {"to": "ann"}

            button(tab, "Stop all agents").click()
            expect(tab.locator("#stops")).to_contain_text("All agents are stopped.")
            with pytest.raises(Blocked):
                waiting.result(30)
            eventually(lambda: gate.current_session.stopped)
            with blocked("stopped", "at the panel"):
                gate.call("read", {"path": "a"}, never)
            assert python("-m", "agentguard", "stop", *options[:2], "--agent", "x").returncode == 0
            for name, left in (("All agents", 1), ("agent:x", 0)):
                button(tab.locator(".banner", has_text=name), "Resume").click()
                expect(tab.locator("#stops .banner")).to_have_count(left)
            eventually(lambda: gate.check("read", {"path": "a"}).allowed)

            process.send_signal(signal.SIGTERM)
            assert process.wait(30) == 0
            expect(tab.locator("#link")).to_have_text("Offline")
        finally:
            process.kill()
    events = [json.loads(line) for line in log.read_text().splitlines()]
    assert [event["kind"] for event in events] == ["decision", "answer", "stop", "resume", "resume"]
    assert python("-m", "agentguard", "audit", "verify", log).returncode == 0
