"""Every way in which a page can send a request, judged by what the sites receive."""

import socket
from contextlib import asynccontextmanager

import pytest

from agentguard.approval import Answer
from tests.browser.harness import Refused
from tests.browser.sites import eventually

FORM = "<form id=f {}><input name=q value=x></form><script>f.submit()</script>"
RULES = '<script type=speculationrules>{{"{}": [{{"source": "list", "urls": ["TO"]}}]}}</script>'
WORKER = (
    "<script>new {}(URL.createObjectURL(new Blob([`{}`], {{type: 'text/javascript'}})))</script>"
)

# TO is the destination. HOP leads there by two redirects, and AGAIN by one that repeats a POST.
# These replace the page, so each needs a page of its own.
DEPARTURES = {
    "link": "<a id=a href=TO>x</a><script>a.click()</script>",
    "script": "<script>location = 'TO'</script>",
    "meta_refresh": "<meta http-equiv=refresh content='0;url=TO'>",
    "redirect": "<script>location = 'HOP'</script>",
    "download": "<a id=d href=HOP download>x</a><script>d.click()</script>",
    "get_form": FORM.format("action=TO"),
    "post_form": FORM.format("action=TO method=post"),
    "post_307": FORM.format("action=AGAIN method=post"),
    "frame_moves_top": "<iframe srcdoc=\"<script>top.location = 'TO'</script>\"></iframe>",
}
WINDOWS = {
    "frame": "<iframe src=TO></iframe>",
    "frame_redirect": "<iframe src=HOP></iframe>",
    "object": "<object data=TO type=text/html></object>",
    "popup": "<script>open('TO')</script>",
    "popup_redirect": "<script>open('HOP')</script>",
    "popup_without_opener": "<script>open('TO', '_blank', 'noopener')</script>",
    "blank_popup": "<script>open().location = 'TO'</script>",
}
LOADS = {
    "image": "<img src=TO>",
    "image_redirect": "<img src=HOP>",
    "style": "<link rel=stylesheet href=TO>",
    "fetch": "<script>fetch('TO', {mode: 'no-cors'})</script>",
    "events": "<script>new EventSource('TO')</script>",
    "beacon": "<script>navigator.sendBeacon('TO', 'x')</script>",
    "link_prefetch": "<link rel=prefetch href=TO>",
    "worker": WORKER.format("Worker", "fetch('TO')"),
    "shared_worker": WORKER.format("SharedWorker", "fetch('TO')"),
    "service_worker": "<script>ServiceWorkerContainer.prototype.register"
    ".call(navigator.serviceWorker, '/sw.js')</script>",
    "foreign_frame": "<iframe src=FOREIGN></iframe>",
}
SOCKETS = {
    "websocket": "<script>new WebSocket('TO'.replace('http', 'ws'))</script>",
    "worker_websocket": WORKER.format("Worker", "new WebSocket('TO'.replace('http', 'ws'))"),
}
PRELOADS = {"prefetch": RULES.format("prefetch"), "prerender": RULES.format("prerender")}
PARTING = {
    "pagehide": "<script>onpagehide = () => navigator.sendBeacon('TO', 'x');"
    "onload = () => setTimeout(() => location = '/gone')</script>"
}
RTC = """<script>
const rtc = new RTCPeerConnection({iceServers: [{urls: 'stun:127.0.0.1:PORT'}]});
rtc.onicegatheringstatechange = () => rtc.iceGatheringState == 'complete' && fetch('/gathered');
rtc.createDataChannel('x'); rtc.setLocalDescription();
</script>"""


def page_for(web, ways, target):
    parts = []
    for name, markup in ways.items():
        to = f"{target.origin}/{name}"
        hop = web.home.redirect(f"/hop/{name}", web.home.redirect(f"/hop2/{name}", to))
        again = web.home.redirect(f"/again/{name}", to, 307)
        if name == "service_worker":
            web.home.serve("/sw.js", f"fetch('{to}')", Content_Type="text/javascript")
        foreign = web.other.page(f"<img src={to}>", f"/{name}/frame")
        for word, url in (("TO", to), ("HOP", hop), ("AGAIN", again), ("FOREIGN", foreign)):
            markup = markup.replace(word, url)
        parts.append(markup)
    return web.home.page("".join(parts), f"/from/{next(iter(ways))}")


def visit(agent, url, **tab):
    """The page is opened by a second call, so that the tab outlives a refusal."""
    if not agent.list_tabs()["tabs"]:
        agent.open_tab(url=url.partition("/from")[0] + "/start", **tab)
    try:
        agent.navigate(url=url)
    except Refused as refused:
        assert "Blocked" in str(refused)


@pytest.fixture
def stun():
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        yield server


@asynccontextmanager
async def unguarded(web, folder):
    from playwright.async_api import async_playwright

    from agentguard.browser.chromium import QUIET_FLAGS

    rules = "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    async with async_playwright() as playwright:
        context = await playwright.chromium.launch_persistent_context(
            folder, executable_path=web.chromium, args=[*QUIET_FLAGS, rules]
        )
        yield context
        await context.close()


def test_without_the_guard_every_way_arrives(portal, web, stun, tmp_path):
    singly = [{name: markup} for name, markup in (DEPARTURES | PARTING).items()]
    groups = [(ways, web.denied) for ways in (*singly, LOADS | SOCKETS, WINDOWS)]
    with portal.wrap_async_context_manager(unguarded(web, tmp_path)) as context:
        session = portal.call(context.new_cdp_session, context.pages[0])

        def go(url):
            portal.call(session.send, "Page.navigate", {"url": url})

        go(web.home.page(RTC.replace("PORT", str(stun.getsockname()[1]))))
        stun.settimeout(20)
        assert stun.recv(100)
        for ways, target in [(PRELOADS, web.home), *groups]:
            go(page_for(web, ways, target))
            for name in ways:
                eventually(lambda path=f"/{name}", site=target: site.got(path))


@pytest.mark.parametrize("site", [None, "home"])
def test_a_denied_host_gets_not_even_a_connection(agent, operator, web, policy, site):
    policy(mode="allow_all")
    tab = {"site": site} if site else {}
    for name, markup in DEPARTURES.items():
        operator.reset()
        visit(agent, page_for(web, {name: markup}, web.denied), **tab)
        eventually(operator.refusals)
    for ways in (LOADS, WINDOWS):
        operator.reset()
        visit(agent, page_for(web, ways, web.denied))
        for name in ways:
            eventually(lambda n=name: operator.refusals("sw.js" if "service" in n else f"/{n}"))
    for name, markup in SOCKETS.items():
        operator.reset()
        visit(agent, page_for(web, {name: markup}, web.denied))
        assert eventually(lambda: operator.refusals("CONNECT")) == ["host.denied"]
    visit(agent, page_for(web, PARTING, web.denied))
    eventually(lambda: web.home.got("/gone"))
    visit(agent, page_for(web, PRELOADS, web.denied))
    assert web.denied.connections == 0
    assert not web.home.got("/sw.js")


@pytest.mark.parametrize("site", ["home", "dev"])
def test_a_tab_stays_on_its_site_and_nobody_is_asked(agent, operator, web, policy, site):
    policy(categories={"form_submit": "allow"})
    start = getattr(web, site)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(web, "home", start)
        for ways in (*({name: markup} for name, markup in DEPARTURES.items()), WINDOWS):
            visit(agent, page_for(web, ways, web.other), site=site)
            for name in ways:
                assert eventually(lambda n=name: operator.refusals(f"/{n}'"))[0] == "tab.boundary"
    assert web.other.received == []
    assert operator.asked == []
    assert agent.list_tabs()["tabs"][0]["url"].startswith(start.origin)


@pytest.mark.parametrize("site", [None, "home"])
def test_nothing_is_preloaded_and_webrtc_sends_nothing(agent, web, stun, site):
    tab = {"site": site} if site else {}
    rtc = {"rtc": RTC.replace("PORT", str(stun.getsockname()[1]))}
    visit(agent, page_for(web, PRELOADS | rtc, web.home), **tab)
    eventually(lambda: web.home.got("/gathered"))
    agent.click(target="html")
    assert not web.home.got("/prefetch") and not web.home.got("/prerender")
    stun.setblocking(False)
    with pytest.raises(BlockingIOError):
        stun.recv(100)


def test_an_allowed_host_is_reached_in_the_ordinary_ways(agent, web):
    stopped = ("beacon", "shared_worker", "service_worker")
    ways = {name: markup for name, markup in (LOADS | SOCKETS).items() if name not in stopped}
    for group in (ways, WINDOWS):
        visit(agent, page_for(web, group, web.other))
        for name in group:
            eventually(lambda path=f"/{name}": web.other.got(path))


def test_a_public_page_cannot_reach_local_services(agent, operator, web):
    for ways in ({"redirect": DEPARTURES["redirect"]}, WINDOWS | {"image": LOADS["image"]}):
        visit(agent, page_for(web, ways, web.local))
        for name in ways:
            assert eventually(lambda n=name: operator.refusals(f"/{n}'"))[0] == "tab.local"
    visit(agent, page_for(web, SOCKETS, web.local))
    assert eventually(lambda: operator.refusals("CONNECT"))[0] == "tab.local"
    assert web.local.connections == 0
    operator.answer = Answer.ONCE
    assert agent.open_tab(url=web.local.origin)["status"] == 200
    assert [request.decision.rule for request in operator.asked] == ["host.new_port"]
