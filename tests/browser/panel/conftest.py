"""A gate whose calls wait in its store, its panel, and a Chromium to open that in."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentguard import Gate, Policy
from agentguard.approval import StoreApprover
from agentguard.audit import MemorySink
from agentguard.browser.panel import Feed, Panel
from tests.support import SPECS, echo, eventually


@pytest.fixture
def feed():
    return Feed()


@pytest.fixture
def gate(tmp_path, feed):
    network = {"allow": ["docs.example.com"], "deny": ["evil.example.com"]}
    policy = Policy(workspace=tmp_path, network=network, approval={"timeout": 120})
    sink = MemorySink()
    gate = Gate(policy, approver=StoreApprover(), store=tmp_path / "state.db", audit=[feed, sink])
    for name, spec in SPECS.items():
        gate.register(name, spec)
    gate.events = sink.events
    yield gate
    gate.store.close()


@pytest.fixture
def start(gate):
    """Runs a function on a thread, and returns its future once it has asked."""

    def start(function, *arguments, **options):
        before = {request.id for request in gate.approvals.pending()}
        future = pool.submit(function, *arguments, **options)
        new = eventually(lambda: {request.id for request in gate.approvals.pending()} - before)
        future.id = new.pop()
        return future

    with ThreadPoolExecutor(8) as pool:
        yield start
        gate.stop()


@pytest.fixture
def ask(gate, start):
    return lambda tool, session=None, **given: start(gate.call, tool, given, echo, session=session)


@pytest.fixture
def panel(gate, feed):
    with Panel(gate, audit_log=feed, notify=False) as panel:
        yield panel


@pytest.fixture(scope="module")
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    playwright.expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=[loopback_only])
        yield browser
        browser.close()


@pytest.fixture
def tab(chromium):
    page = chromium.new_page(viewport={"width": 1200, "height": 1200})
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert not errors


@pytest.fixture
def page(tab, panel):
    tab.goto(panel.url)
    tab.locator("main").wait_for()
    return tab
