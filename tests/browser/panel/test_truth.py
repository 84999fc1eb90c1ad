"""In Chromium: the page shows what the store and the log hold, also when things go wrong."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from agentguard import ApprovalPending, Gate, Policy, ToolSpec
from agentguard.approval import Answer, StoreApprover
from agentguard.audit import JsonlSink
from agentguard.audit.verify import verify
from agentguard.browser.panel import Panel
from agentguard.store import SqliteStore, stops
from tests.browser.panel.client import button, card
from tests.postgres_server import running
from tests.support import GITHUB_TOKEN, blocked, echo, eventually, make_gate, never

expect = pytest.importorskip("playwright.sync_api").expect

PAUSES = StoreApprover(wait=False)


@pytest.fixture(scope="module")
def shared_tab(chromium):
    return chromium.new_page()


@pytest.fixture
def tab(shared_tab):
    """One tab serves all these tests, since a new one costs more than most of them do."""
    errors = []
    shared_tab.on("pageerror", keep := lambda error: errors.append(error))
    shared_tab.set_viewport_size({"width": 1000, "height": 700})
    yield shared_tab
    shared_tab.goto("about:blank")
    shared_tab.remove_listener("pageerror", keep)
    assert not errors


def pause(gate, tool, arguments, call_id="c1", session=None):
    """Leaves a request that no process waits for, as when the agent has died."""
    with pytest.raises(ApprovalPending) as caught:
        gate.call(tool, arguments, never, call_id=call_id, session=session, approver=PAUSES)
    return caught.value.id


def shows(card, title, *details):
    expect(card.get_by_role("timer")).to_have_text(title)
    for detail in details:
        expect(card.locator(".outcome")).to_contain_text(detail)


def hold_cards(page):
    """A card that is over stays while the pointer is on the list."""
    page.locator(".card h3").first.hover()


@contextmanager
def opened(tab, gate, **options):
    with Panel(gate, notify=False, **options) as panel:
        tab.goto(panel.url)
        yield panel
        tab.goto("about:blank")


def test_the_whole_log_is_searched_with_pages_and_a_time_range(gate, tab, tmp_path):
    log, start = tmp_path / "logs" / "audit.jsonl", datetime(2026, 3, 1, 12, tzinfo=UTC)
    path = "/srv" + "/a-folder-with-a-long-name" * 20 + "/payroll.csv"
    with JsonlSink(log, max_bytes=50_000) as sink:
        for n in range(1500):
            event = {"version": 1, "time": (start + timedelta(minutes=n)).isoformat()}
            event |= {"kind": "decision", "tool": f"tool{n}", "outcome": "allowed"}
            if n == 3:
                actions = [{"type": "read", "target": path}]
                event |= {"outcome": "blocked", "agent": "clerk", "actions": actions}
            sink.emit(event)
    assert len(list(log.parent.iterdir())) > 4

    def local(minutes):
        return (start + timedelta(minutes=minutes)).astimezone().strftime("%Y-%m-%dT%H:%M")

    with opened(tab, gate, audit_log=log):
        tools = tab.locator("#events .tool")
        expect(tools).to_have_count(100)
        button(tab, "Show older events").click()
        expect(tools).to_have_text([f"tool{n}" for n in range(1499, 1299, -1)])

        tab.get_by_label("Search the audit").fill("PAYROLL")
        expect(tools).to_have_text(["tool3"])
        row = tab.locator("#events summary")
        expect(row.locator("time")).to_have_text(local(3).replace("T", " ") + ":00")
        expect(row.locator(".agent")).to_have_text("clerk")
        expect(row.locator(".file")).to_have_text("/payroll.csv")
        expect(row.locator(".file")).to_be_in_viewport(ratio=0.99)

        tab.get_by_label("From").fill(local(10))
        expect(tab.locator("#audit-note")).to_have_text("No event matches.")
        tab.get_by_label("To", exact=True).fill(local(12))
        tab.get_by_label("Search the audit").fill("")
        expect(tools).to_have_text(["tool12", "tool11", "tool10"])


def test_on_postgresql_an_operator_who_was_offline_learns_that_the_call_ran(chromium, tmp_path):
    # A tab of its own, since a changed clock cannot be put back.
    with running() as server, ThreadPoolExecutor() as pool, chromium.new_page() as tab:
        url = server.new_url()
        agent = make_gate(tmp_path, approver=StoreApprover(), store=url, approval={"timeout": 60})
        operator = make_gate(tmp_path, store=url)
        with closing(agent.store), closing(operator.store), opened(tab, operator):
            call = pool.submit(agent.call, "mail", {"to": "ann"}, echo)
            expect(card(tab, "to: ann")).to_be_visible()
            hold_cards(tab)
            tab.route("**/api/**", lambda route: route.abort())
            operator.grants.add("pay")  # Ends the poll that is under way.
            expect(tab.locator("#link")).to_have_text("Offline")
            (request,) = operator.approvals.pending()
            assert operator.approvals.answer(request.id, Answer("once", who="maria"))
            assert call.result(30) == {"to": "ann"}

            tab.clock.set_system_time(time.time() + 120)  # For this page, the deadline has passed.
            shows(card(tab, "to: ann"), "Outcome unknown")
            tab.unroute("**/api/**")
            shows(card(tab, "to: ann"), "Went ahead", "Allowed once by maria.")

            button(tab, "Stop all agents").click()
            expect(tab.locator("#stops")).to_contain_text("All agents are stopped.")
            eventually(lambda: agent.current_session.stopped)


def test_always_is_stored_and_audited_at_once_and_the_card_says_what_ran(gate, tab):
    dead, late = {"url": "https://dead.example.org/"}, {"url": "https://late.example.org/"}
    pause(gate, "get", dead)
    with opened(tab, gate, who="maria"), ThreadPoolExecutor() as pool:
        button(card(tab, dead["url"]), "Always").click()
        stored = "Always allowed by maria. Stored as a grant: host(dead.example.org)."
        shows(card(tab, dead["url"]), "Not run yet", stored, "has not picked that up")
        assert [grant.rule for grant in gate.grants.list()] == ["host(dead.example.org)"]
        (event,) = (event for event in gate.events if event["kind"] == "answer")
        assert (event["answer"], event["answered_by"]) == ("always", "maria")

        call = pool.submit(gate.call, "get", late, never)
        expect(card(tab, late["url"])).to_be_visible()
        gate.grants.add("host(example.org)", "deny")
        button(card(tab, late["url"]), "Always").click()
        shows(card(tab, late["url"]), "Not run", "But then", "example.org")
        assert call.exception(30)
        expect(tab.locator("#allow li", has_text="late")).to_contain_text("No effect.")


def test_a_line_in_a_diff_is_drawn_as_what_it_is(gate, page, ask, tmp_path):
    gate.reload(Policy(workspace=tmp_path, mode="always_ask"))
    (tmp_path / "a.sql").write_text("-- check\n> quote\nsame\n")
    ask("write", path="a.sql", content="++ more\nsame\n")
    ask("write", path="missing.sql", old="-- check\n> quote", new="++ more")
    for name in ("a.sql", "missing.sql"):
        expect(card(page, name).locator(".removed")).to_have_text(["--- check", "-> quote"])
        expect(card(page, name).locator(".added")).to_have_text(["+++ more"])
        expect(card(page, name).locator(".aside")).to_have_count(3)


def test_of_two_steps_that_differ_in_a_secret_the_ticked_one_runs(gate, page, start):
    first, second = ({"to": "ann", "text": GITHUB_TOKEN[:-2] + end} for end in ("aB", "cD"))
    session = gate.session()
    plan = start(session.propose, [{"tool": "mail", "arguments": a} for a in (first, second)])
    (request,) = gate.approvals.pending()
    assert request.call.arguments["steps"][0] == request.call.arguments["steps"][1]
    page.get_by_role("checkbox").first.uncheck()
    button(page, "Approve plan").click()
    shows(page.locator(".card"), "Went ahead", "with changed steps")
    assert [step.arguments for step in plan.result(30)] == [second]


def test_a_request_that_is_pushed_past_the_hundredth_still_waits(gate, tab, tmp_path):
    own = make_gate(tmp_path)
    first = pause(own, "mail", {"to": "first"})
    with opened(tab, own):
        expect(card(tab, "to: first")).to_be_visible()
        own.reload(Policy(workspace=tmp_path, approval={"pause_timeout": 600}))
        for n in range(101):
            pause(own, "mail", {"to": n}, f"urgent-{n}")
        expect(tab).to_have_title("(102) agentguard")
        expect(card(tab, "to: first").get_by_role("timer")).to_contain_text("left")
        button(card(tab, "to: first"), "Deny").click()
        eventually(lambda: own.approvals.outcome(first).answer == "deny")


def test_the_command_starts_before_the_agent_and_does_not_lock_it_out(tab, tmp_path):
    store, log, key = tmp_path / "new.db", tmp_path / "audit.jsonl", "k" * 32
    options = ["--store", store, "--audit", log, "--role", "manager", "--no-notify"]
    command = [sys.executable, "-m", "agentguard", "panel", *options]
    keyless = {name: value for name, value in os.environ.items() if "AGENTGUARD" not in name}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=keyless) as process:
        try:
            tab.goto(process.stdout.readline().strip())
            expect(tab.locator("#problem")).to_contain_text("no store at")
            assert not store.exists() and not log.exists()

            sink = JsonlSink(log, key=key)
            gate = Gate(Policy(workspace=tmp_path), store=store, audit=sink)
            expect(tab.locator("#link")).to_have_text("Live")
            expect(tab.locator("#who")).to_contain_text("manager")
            expect(tab.locator("#unknown")).to_contain_text("policy is not shown")
            button(tab, "Stop all agents").click()
            expect(tab.locator("#unaudited")).to_contain_text("Events not yet audited: 1")
            assert log.read_text() == ""

            gate.record("decision", tool="first")
            expect(tab.locator("#events")).to_contain_text("first")
            expect(tab.locator("#unaudited")).to_contain_text("key")
            process.send_signal(signal.SIGTERM)
            assert process.wait(30) == 0
        finally:
            process.kill()
    gate.record("decision", tool="second")
    sink.close(), gate.store.close()
    assert [json.loads(line)["tool"] for line in log.read_text().splitlines()] == [
        "first",
        "second",
    ]
    assert verify(str(log), key=key).fault is None


def test_a_stop_that_fails_says_so_in_view_until_one_works(gate, page, monkeypatch):
    monkeypatch.setattr("agentguard.store.sqlite._LOCK_SECONDS", 2.5)
    page.set_viewport_size({"width": 390, "height": 400})
    banner = page.locator("#not-stopped")
    with closing(sqlite3.connect(gate.store.path, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        button(page, "Stop all agents").click()
        expect(page.locator("#stop")).to_have_text("Stopping…")
        expect(banner).to_contain_text("NOT stopped yet.")
        expect(page.locator("#link")).to_have_text("No store")
        expect(banner).to_contain_text("NOT stopped. The store failed")
    expect(page.locator("#link")).to_have_text("Live")
    page.reload()
    page.locator("#learn").scroll_into_view_if_needed()
    assert page.evaluate("scrollY") > 0
    expect(banner).to_be_in_viewport(ratio=0.99)
    assert not stops.in_force(gate.store) and gate.events[-1]["outcome"] == "error"

    button(page, "Stop all agents").click()
    expect(page.locator("#stops")).to_contain_text("All agents are stopped.")
    expect(banner).to_be_hidden()
    button(page, "Resume").click()
    eventually(lambda: not gate.current_session.stopped)


def test_a_store_that_is_removed_or_replaced_is_not_shown_as_it_was(gate, page, tmp_path):
    gate.grants.add("host(old.example.org)")
    expect(page.locator("#allow")).to_contain_text("old.example.org")
    with closing(SqliteStore(tmp_path / "backup.db")) as backup:
        Gate(gate.policy, store=backup).grants.add("host(restored.example.org)")
    shutil.move(gate.store.path, tmp_path / "aside.db")
    expect(page.locator("#link")).to_have_text("No store")
    expect(page.locator("#idle")).to_be_hidden()
    shutil.move(tmp_path / "backup.db", gate.store.path)
    expect(page.locator("#replaced")).to_contain_text("was replaced")
    expect(page.locator("#allow code")).to_have_text(["restored.example.org", "docs.example.com"])


def test_an_allowed_host_under_a_learned_denial_is_refused_on_a_phone_too(gate, page):
    page.set_viewport_size({"width": 390, "height": 800})
    long = "a-very-long-name-" * 3 + "x.example.net"
    gate.grants.add(f"host({long})", user="someone-with-a-long-name@example.com", seconds=600)
    gate.grants.add("host(example.org)", "deny")
    page.get_by_role("textbox", name="Host", exact=True).fill("wiki.example.org")
    button(page, "Add").click()
    expect(page.locator("#hosts-error")).to_contain_text("grant that denies `example.org`")
    assert len(gate.grants.list()) == 2

    expect(page.locator("#allow")).to_contain_text(long)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    for part in page.locator("#hosts :is(input, select, button, code):visible").all():
        box = part.bounding_box()
        assert box["width"] >= 45 and box["x"] + box["width"] <= 390 - 16, part


@pytest.mark.parametrize("id", [None, "stored"])
def test_a_session_grant_is_shown_and_removed(gate, page, ask, id):
    session, arguments = gate.session(id=id, user="bob"), {"url": "https://wiki.example.org/"}
    call = ask("get", session, **arguments)
    button(page, "This session").click()
    call.result(30)
    assert gate.check("get", arguments, session=session).allowed
    expect(page.locator("#session-rules")).to_contain_text(f"for bob, in session {session.id}")
    button(page, "Remove host(wiki.example.org)").click()
    expect(page.locator("#for-sessions")).to_be_hidden()
    assert gate.check("get", arguments, session=session).verdict == "ask"
    assert gate.events[-1]["outcome"] == "revoked"


def test_roles_and_changed_arguments(gate, tab, start, tmp_path):
    rules = [
        {"verdict": "ask", "tool": "refund", "approvers": ["manager"]},
        {"verdict": "deny", "tool": "refund", "when": {"amount": {"gt": 500}}},
    ]
    gate.reload(Policy(workspace=tmp_path, rules=rules))
    gate.register("refund", ToolSpec(category="messaging"))

    def refund(user):
        arguments = {"amount": 250, "memo": f"for {user}", "proof": "a\r\nb"}
        return start(gate.call, "refund", arguments, echo, session=gate.session(user=user))

    def change(user, amount):
        card(tab, f"for {user}").get_by_role("textbox", name="amount").fill(amount)
        button(card(tab, f"for {user}"), "Allow as changed").click()

    _, lowered, raised = refund("Maria"), refund("bob"), refund("eve")
    with opened(tab, gate, who="maria", roles=["manager"]):
        own = card(tab, "for Maria")
        expect(own).to_contain_text("`maria` is that user")
        expect(own.locator(".answers button:not([disabled])")).to_have_text(["Deny", "Never"])

        for user in ("bob", "eve"):
            button(card(tab, f"for {user}"), "Change arguments").click()
        change("bob", "5O")
        expect(card(tab, "for bob").get_by_role("alert")).to_contain_text("cannot be read")
        change("bob", "50")
        shows(card(tab, "for bob"), "Went ahead", "by maria, with changed amount.")
        assert lowered.result(30).items() >= {"amount": 50, "proof": "a\r\nb"}.items()
        change("eve", "900")
        shows(card(tab, "for eve"), "Not run", "But then")
        assert raised.exception(30).decision.verdict == "deny"
    answer = next(event for event in gate.events if event["kind"] == "answer")
    assert (answer["proposed"]["amount"], answer["arguments"]["amount"]) == (250, 50)
    assert answer["roles"] == ["manager"]


def test_tenants_are_shown_together_and_answered_apart(gate, page):
    acme, beta = (Gate(gate.policy, store=gate.store, tenant=name) for name in ("acme", "beta"))
    arguments = {"url": "https://wiki.example.org/"}
    for each in (acme, beta):
        each.register("get", ToolSpec(fetches="url"))
    id, other = (pause(each, "get", arguments) for each in (acme, beta))
    assert id == other
    button(card(page, "tenant acme"), "Always").click()
    shows(card(page, "tenant acme"), "Not run yet")
    expect(card(page, "tenant beta").get_by_role("timer")).to_contain_text("left")
    expect(page.locator("#allow")).to_contain_text("tenant acme")
    assert [len(each.grants.list()) for each in (gate, acme, beta)] == [0, 1, 0]
    assert gate.events[-1]["tenant"] == "acme"

    button(page, "Stop all agents").click()
    shows(card(page, "tenant beta"), "Withdrawn: not run")
    expect(page.locator("#stops .banner")).to_have_count(1)
    with blocked("stopped"):
        beta.call("get", arguments, never)
