"""One Chromium for most tests. Each starts with no tabs, and may swap the policy."""

import shutil

import pytest

from tests.browser.harness import Agent, Operator, Web, connect


@pytest.fixture(scope="package")
def portal():
    pytest.importorskip("playwright")
    pytest.importorskip("mcp")
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on PATH")
    from anyio.from_thread import start_blocking_portal

    with start_blocking_portal() as portal:
        yield portal


@pytest.fixture(scope="package")
def all_sites(portal, tmp_path_factory):
    web = Web(tmp_path_factory.mktemp("web"))
    yield web
    for site in web.sites:
        site.close()


@pytest.fixture
def web(all_sites):
    for site in all_sites.sites:
        site.reset()
    return all_sites


@pytest.fixture(scope="package")
def running(portal, all_sites):
    from agentguard.browser import Workbench

    operator = Operator(all_sites.policy())
    bench = Workbench(operator.gate, resolver=all_sites.resolve)
    with (
        portal.wrap_async_context_manager(bench),
        portal.wrap_async_context_manager(connect(bench.url, bench.token)) as client,
    ):
        yield bench, operator, Agent(portal, client)


@pytest.fixture
def bench(running):
    return running[0]


@pytest.fixture
def operator(running):
    return running[1]


@pytest.fixture
def agent(running, web):
    _, operator, agent = running
    operator.reset()
    yield agent
    operator.gate.resume()
    operator.gate.reload(web.policy())
    for grant in operator.gate.grants.list():
        operator.gate.grants.revoke(grant.id)
    for tab in agent.list_tabs()["tabs"]:
        agent.close_tab(tab=tab["tab"])


@pytest.fixture
def policy(operator, web):
    return lambda **changes: operator.gate.reload(web.policy(**changes))
