"""Confined commands and the proxy. Every name resolves to a site of the test's own."""

import asyncio
import socket
import sys
import threading
from types import SimpleNamespace

import pytest

from agentguard import confine
from agentguard.approval import Answer
from agentguard.audit import MemorySink
from agentguard.core.errors import Blocked
from agentguard.gate import Gate
from tests.confine.sites import serve
from tests.confine.world import SYSTEM_PYTHON, make_world, until


def resolver(host, port):
    return ["127.0.0.1"]


def online(world, site, **keys):
    return world.policy(network={"allow": ["good.test", f"127.0.0.1:{site.port}"]}, **keys)


@pytest.mark.parametrize("tunnel", ["", "--proxytunnel"])
def test_only_listed_hosts_are_reached(each_user, site, tunnel):
    script = f"for h in good bad; do curl -fsS {tunnel} http://$h.test:{site.port}/$h; done"
    result = each_user.run(script, policy=online(each_user, site), resolver=resolver)
    assert result.stdout == "hello" and [seen.path for seen in site.seen] == ["/good"]
    assert "A connection to `bad.test` was refused" in result.stderr


@pytest.mark.parametrize(
    "code",
    [
        "socket().connect(address)",
        "socket().sendto(b'x', MSG_FASTOPEN, address)",
        "socket(AF_INET, SOCK_STREAM, IPPROTO_MPTCP).connect(address)",
        "socket(AF_INET6).connect(('::ffff:127.0.0.1', address[1]))",
    ],
)
def test_there_is_no_way_round_the_proxy(each_user, site, code):
    code = f"from socket import *; address = '127.0.0.1', {site.port}; {code}"
    result = each_user.run([SYSTEM_PYTHON, "-ISc", code], policy=online(each_user, site))
    assert "[Errno" in result.stderr


def test_the_proxys_port_on_another_address_is_landlocks_gap(world, site):
    port = "${http_proxy##*:}"
    script = f"echo {port} > p; mv p port; until test -e go; do sleep .02; done"
    script += f"; : <> /dev/tcp/127.0.0.2/{port}"
    results = []
    thread = threading.Thread(
        target=lambda: results.append(world.run(script, policy=online(world, site)))
    )
    thread.start()
    until((world.workspace / "port").exists)
    with socket.create_server(("127.0.0.2", int(world.read("port")))):
        world.write({"go": ""})
        thread.join()
    assert (results[0].returncode == 0) == ("proxy_port" in world.backend.gaps(proxy=True))


def test_an_old_landlock_declares_that_it_cannot_hold_tcp(site, monkeypatch):
    with make_world("landlock-3", "same", monkeypatch) as world:
        policy = online(world, site, confine={"accept_gaps": ["signals"]})
        with pytest.raises(Blocked, match='add "direct_tcp" to'):
            world.run("true", policy=policy)


def test_the_parents_loopback_is_closed_unless_listed(world, site):
    with serve() as other:
        urls = [f"http://{h}:{s.port}/" for s in (site, other) for h in ("127.0.0.1", "localhost")]
        urls.append(f"http://good.test:{other.port}/")
        command = ["curl", "-fsS", "--noproxy", "", *urls]
        result = world.run(command, policy=online(world, site), resolver=resolver)
        assert (len(site.seen), other.seen) == (1, [])
    assert "outside the sandbox" in result.stderr and "not a public address" in result.stderr


def test_each_refusal_is_audited_once(world, site):
    sink = MemorySink()
    session = Gate(online(world, site), audit=sink).session()
    with serve() as other:
        urls = [f"http://{host}:{other.port}/" for host in ("bad.test", "good.test", "127.0.0.1")]
        world.run(["curl", "-fs", "--noproxy", "", *urls], session=session, resolver=resolver)
    rules = [event["rule"] for event in sink.events if event.get("outcome") == "blocked"]
    assert rules[1:] == ["host.private", "host.loopback"] and len(rules) == 3


def test_a_command_reaches_its_own_servers(mounts):
    code = (
        "import http.server as h, threading, urllib.request as u\n"
        "s = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler)\n"
        "threading.Thread(target=s.handle_request).start()\n"
        "u.urlopen(f'http://localhost:{s.server_port}/').read()"
    )
    mounts.ok([SYSTEM_PYTHON, "-c", code], policy=mounts.policy(network={"allow": ["good.test"]}))


def test_the_model_is_told_which_name_for_loopback_is_which(mounts, site):
    def note(url):
        return mounts.run(["curl", "-fsS", url], policy=online(mounts, site)).notes[0]

    with serve() as other:
        assert "has started, use `localhost`" in note(f"http://127.0.0.1:{other.port}/")
    assert "the name that the policy lists" in note(f"http://localhost:{site.port}/")


@pytest.mark.parametrize(
    "code",
    [
        "import socketserver as s; s.TCPServer(('127.0.0.1', 0), None)",
        "import multiprocessing; multiprocessing.Lock()",
    ],
)
def test_what_only_bubblewrap_allows_is_named(world, code):
    result = world.run([SYSTEM_PYTHON, "-c", code])
    if world.backend.name == "bubblewrap":
        assert result.returncode == 0
    else:
        assert result.notes[-1].endswith("can use bubblewrap.")


def test_when_the_proxy_is_started(world):
    def started(**keys):
        return bool(world.ok("echo -n $https_proxy", policy=world.policy(**keys)))

    assert not started()
    assert started(allow=["fetch(good.test)"]) and started(network={"unknown": "allow"})
    assert started(confine={"network": "proxy"})
    assert not started(confine={"network": "none"}, network={"allow": ["good.test"]})


def test_an_approver_opens_the_proxy_only_where_that_opens_no_gap(world, site):
    def fetch(answer=Answer.ONCE, **keys):
        session = Gate(world.policy(**keys), approver=lambda request: answer).current_session
        script = f'test -n "$http_proxy" || exit 9; curl -fs http://new.test:{site.port}/'
        return world.run(script, session=session, resolver=lambda *_: ["127.0.0.1"])

    if world.backend.name == "bubblewrap":
        # The answer lets the name through. Its address is still checked, and is never dialled.
        assert "not a public address" in fetch().stderr
        refused = fetch(Answer.DENY).stderr
        assert "`new.test` was refused" in refused and "public address" not in refused
    else:
        assert fetch().returncode == 9
    assert fetch(approval={"prompts": False}).returncode == 9
    assert fetch(network={"unknown": "deny"}).returncode == 9
    assert fetch(confine={"network": "none"}).returncode == 9


def test_the_proxy_starts_when_the_callers_python_cannot_be_seen_inside(mounts, site, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(mounts.outside / "python"))
    assert mounts.ok(f"curl -s 127.0.0.1:{site.port}", policy=online(mounts, site)) == "hello"


def test_connections_are_asked_about_and_audited_under_the_call(world, site):
    asked, events = [], []

    def approver(request):
        asked.append(request)
        return Answer.ONCE if len(asked) < 3 else Answer.DENY

    policy = online(world, site)
    gate = Gate(policy, approver=approver, audit=SimpleNamespace(emit=events.append))
    script = f"curl -s http://new.test:{site.port}/; curl -s -d x http://good.test:{site.port}/"
    gate.call("tool", {}, lambda: confine.run(script, resolver=resolver).returncode, call_id="c1")
    assert len(asked) == 3 and [seen.method for seen in site.seen] == ["GET"]
    actions = [(e["call_id"], e["outcome"]) for e in events if e["kind"] == "action"]
    assert actions == [("c1", "approved"), ("c1", "blocked")]


def test_an_async_approver_is_asked_on_the_callers_loop(world, site):
    loops = []

    async def approver(request):
        loops.append(asyncio.get_running_loop())
        return Answer.ONCE

    async def main():
        with Gate(online(world, site), approver=approver).session():
            result = await confine.arun(f"curl -s http://new.test:{site.port}/", resolver=resolver)
        assert result.stdout == b"hello" and loops == [asyncio.get_running_loop()]

    asyncio.run(main())
