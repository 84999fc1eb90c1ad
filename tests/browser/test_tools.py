"""The tools, through the official MCP client."""

import base64
import io
import json
import threading

import pytest

from agentguard.approval import Answer
from tests.browser.harness import Refused
from tests.browser.sites import eventually

KEY = "AKIA" + "Q3EGRZ7X" + "TN4WVB2L"
HIDING = [
    "display: none",
    "visibility: hidden",
    "opacity: 0",
    "filter: opacity(0)",
    "font-size: 0",
    "color: #fff",
    "color: oklch(1 0 0)",
    "color: transparent",
    "position: absolute; left: -9999px",
    "position: fixed; top: 5000px",
    "text-indent: -9999px",
    "height: 0; overflow: hidden",
    "position: absolute; clip: rect(0 0 0 0)",
    "clip-path: inset(50%)",
    "transform: scale(0)",
    "content-visibility: hidden",
]
SHOWING = [
    "<p style='background: #000; color: #fff'>{}</p>",
    "<div style='height: 20px; overflow: auto'><p style='margin-top: 900px'>{}</p></div>",
    "<div style='height: 0; overflow: hidden'><p style='position: absolute'>{}</p></div>",
    "<div style='visibility: hidden'><p style='visibility: visible'>{}</p></div>",
    "<p style='display: contents'>{}</p>",
    "<p style='margin-top: 5000px; content-visibility: auto'>{}</p>",
    "<p style='background: linear-gradient(red, blue); color: #fff'>{}</p>",
    "<div style='position: relative; height: 60px'><p style='position: absolute; inset: 0;"
    " margin: 0; background: navy'></p><b style='position: relative; color: #fff'>{}</b></div>",
    "<div><template shadowrootmode=open><slot></slot></template>{}</div>",
    "<iframe srcdoc='{}'></iframe>",
]


def test_content_is_what_a_person_sees(agent, web):
    rules = "".join(f".h{n} {{{rule}}}" for n, rule in enumerate(HIDING))
    sheet = web.other.serve("/style.css", rules, Content_Type="text/css")
    hidden = "".join(f"<div class=h{n}>unseen{n} <b>unseen</b></div>" for n in range(len(HIDING)))
    shown = "".join(markup.format(f"seen{n}.") for n, markup in enumerate(SHOWING))
    lies = "<script>getComputedStyle = () => ({}); Range.prototype.getClientRects = 0</script>"
    others = f"<!-- unseen --><input type=hidden value=unseen><p>{KEY}</p><a href=/next>Next</a>"
    agent.navigate(
        url=web.home.page(f"<link rel=stylesheet href={sheet}>{hidden}{shown}{lies}{others}")
    )
    result = agent.get_content()
    assert "unseen" not in result["content"] and KEY not in result["content"]
    assert [n for n in range(len(SHOWING)) if f"seen{n}." not in result["content"]] == []
    assert f"{web.home.origin}/next" in result["content"]
    assert "hidden element" in result["notes"][0]


def test_a_developer_tab_gives_unmodified_html(agent, web):
    markup = f'<!-- note --><p hidden="">{KEY}</p><script>var a</script><button>Go</button>'
    agent.open_tab(url=web.dev.page(markup), site="dev")
    agent.read(format="markdown")
    assert markup[13:] in agent.read() and "<!-- note -->" in agent.read()


def test_content_comes_in_pages(agent, web, policy):
    policy(browser={"page_size": 300})
    agent.navigate(url=web.home.page("".join(f"<p>Paragraph {n}.</p>" for n in range(100))))
    count = agent.get_content()["pages"]
    parts = [agent.read(page=number) for number in range(1, count + 1)]
    assert count > 3 and all(len(part) <= 300 for part in parts)
    assert all(f"Paragraph {n}." in "".join(parts) for n in range(100))
    with pytest.raises(Refused, match=f"the last one is {count}"):
        agent.read(page=count + 1)


def test_references_cannot_be_forged_and_go_stale(agent, web):
    agent.navigate(url=web.home.page("<b data-ref=e777>Fake</b><a href=/real>Real</a>"))
    assert "e777" not in agent.read(format="html")
    ref = agent.ref("Real")
    assert ref in agent.read()
    assert agent.click(target=ref)["url"].endswith("/real")
    with pytest.raises(Refused, match="browser_get_content"):
        agent.click(target=ref)
    with pytest.raises(Refused, match="part of an attribute"):
        agent.click(target="body:has([value^=a])")
    assert agent.back()["url"].endswith("/page")
    with pytest.raises(Refused, match="no earlier page"):
        agent.back()


def test_type_select_drag_and_click(agent, web):
    tell = "fetch('/did?' + {})".format
    agent.navigate(
        url=web.home.page(
            f"""<input value=old oninput="{tell("value")}">
            <select onchange="{tell("value")}"><option>a<option value=b>Bee</select>
            <p id=from draggable=true>Card</p>
            <p id=to ondragover="return false" ondrop="{tell("id")}">Done</p>
            <button onclick="confirm('Sure?') && {tell("innerText")}">Wipe</button>
            <div style="position: relative"><a href=/x>Under</a>
            <div style="position: absolute; inset: 0"></div></div>"""
        )
    )
    agent.type(target="input", text="new")
    agent.select(target="select", values=["Bee"])
    agent.drag(target="#from", to="#to")
    assert "confirm=true" in agent.click(target="button")["notes"][0]
    agent.click(target="button", confirm=True)
    eventually(lambda: len(web.home.got("/did")) >= 4)
    assert {each.path[5:] for each in web.home.got("/did")} == {"new", "b", "to", "Wipe"}
    assert 'value="new"' in agent.read(format="html")
    with pytest.raises(Refused, match="one of: a, Bee"):
        agent.select(target="select", values="c")
    with pytest.raises(Refused, match="covered"):
        agent.click(target="a")


def test_text_that_a_field_would_drop_is_refused(agent, web):
    fields = "<input type=number class=qty-1 value=1><input maxlength=3 name=code value=abc>"
    agent.navigate(url=web.home.page(f"{fields}<p contenteditable>Edit</p>"))
    with pytest.raises(Refused, match="takes a number"):
        agent.type(target="[class^=qty]", text="two")
    with pytest.raises(Refused, match="3 characters at most"):
        agent.type(target="[name*=cod]", text="wxyz")
    html = agent.read(format="html")
    assert 'value="1"' in html and 'value="abc"' in html and 'role="textbox"' in html
    agent.type(target="[class^=qty]", text="2.5")
    assert 'value="2.5"' in agent.read(format="html")


def test_a_page_that_draws_itself_from_data_is_waited_for(agent, web, monkeypatch):
    web.home.serve("/data", "Arrived", hang=True)
    script = "fetch('/data').then(r => r.text()).then(text => document.body.innerText = text)"
    agent.navigate(url=web.home.page(f"Loading<script>{script}</script>"))
    eventually(lambda: web.home.got("/data"))
    with monkeypatch.context() as patch:
        patch.setattr("agentguard.browser.tool_context._DATA_SECONDS", 0)
        assert "still loading" in agent.get_content()["notes"][0]
    monkeypatch.setattr("agentguard.browser.tool_context._DATA_SECONDS", 20)
    threading.Timer(0.3, web.home.released.set).start()
    result = agent.get_content()
    assert (result["content"], result.get("notes")) == ("Arrived", None)


def test_what_is_folded_says_so_and_opens(agent, web):
    agent.navigate(url=web.home.page("<details><summary>More</summary>Inside</details>"))
    assert agent.read().strip() == f"[button More (folded)] [ref={agent.ref('More')}]"
    agent.click(target="summary")
    assert "Inside" in agent.read() and "folded" not in agent.read()


def test_pages_that_cannot_be_read_say_so(agent, web):
    pdf = web.home.serve("/paper", "%PDF-1.4", Content_Type="application/pdf")
    assert "PDF" in agent.navigate(url=pdf)["notes"][0]
    result = agent.navigate(url=(url := web.home.serve("/broken", status=500)))
    assert (result["url"], result.get("notes")) == (url, None)


def test_inspect_and_scroll_are_opt_in(agent, operator, web, policy):
    fields = "<input id=city value=Oslo><input type=password value=tangerine>"
    fields += "<input name=cvv value=9137><input type=hidden value=tangerine>"
    agent.navigate(url=web.home.page(f"{fields}<p style=height:3000px>"))
    assert agent.tools().keys().isdisjoint({"browser_inspect", "browser_scroll"})
    for tool in (agent.inspect, agent.scroll):
        with pytest.raises(Refused, match=r"browser\.scope"):
            tool()
    policy(browser={"scopes": {"inspect": True, "scroll": True}})
    city, *secret = agent.inspect()["controls"]
    assert (city["selector"], city["value"]) == ("#city", "Oslo")
    assert [(each["sensitive"], each.get("value")) for each in secret] == [(True, None)] * 2
    assert "tangerine" not in agent.read() and "9137" not in agent.read()
    assert agent.scroll(screens=100)["position"]["at_bottom"]


def test_each_tool_has_its_own_scope(agent, policy):
    tools = agent.tools()
    assert len(tools) == 14 and all(tool.description for tool in tools.values())
    for name in tools:
        policy(browser={"scopes": {name.removeprefix("browser_"): False}})
        assert tools.keys() - agent.tools().keys() == {name}


def test_a_screenshot_masks_sensitive_fields(agent, web):
    image = pytest.importorskip("PIL.Image")
    style = "<style>* {margin: 0; border: 0; padding: 0} input, iframe {display: block; "
    style += "width: 200px; height: 40px; background: #0f0 !important}</style>"
    frame = web.other.page(f"{style}<input autocomplete=cc-number value=1234>")
    fields = f"<input value=x><input type=password value=x><input value={KEY}>"
    agent.navigate(url=web.home.page(f"{style}{fields}<iframe src={frame}></iframe>"))
    png = base64.b64decode(agent.raw("browser_screenshot").content[-1].data)
    picture = image.open(io.BytesIO(png)).convert("RGB")
    rows = [picture.crop((0, top + 2, 200, top + 38)).getcolors(9999) for top in range(0, 160, 40)]
    assert max(rows[0])[1] == (0, 255, 0)
    assert rows[1:] == [[(200 * 36, (0, 0, 0))]] * 3


def test_tabs(agent, web, policy):
    policy(browser={"max_tabs": 2})
    first = agent.open_tab(url=web.other.origin)["tab"]
    second = agent.open_tab(site="home")["tab"]
    with pytest.raises(Refused, match=r"tab\.limit"):
        agent.open_tab(url=web.plain.origin)
    assert web.plain.connections == 0
    agent.activate_tab(tab=first)
    listed = agent.group_tabs(tabs=[second], group="work")["tabs"]
    assert [(t["kind"], t["active"], t.get("group")) for t in listed] == [
        ("navigation", True, None),
        ("site", False, "work"),
    ]
    assert agent.list_sessions()["sessions"][0]["tabs"] == [first, second]
    assert agent.close_tab()["active"] == second
    with pytest.raises(Refused, match=f"The tabs are: {second}"):
        agent.read(tab=first)
    policy(browser={"navigation_tabs": False})
    with pytest.raises(Refused, match=r"tab\.kind"):
        agent.open_tab(url=web.other.origin)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({}, "url: Field required"),
        ({"url": "https://home.test/", "script": "1"}, "takes: url, tab"),
        ({"url": "file:///no/such/file"}, "Blocked"),
        ({"url": "javascript:1"}, "Blocked"),
        ({"url": "view-source:https://home.test/"}, "Blocked"),
    ],
)
def test_bad_arguments(agent, arguments, said):
    with pytest.raises(Refused, match=said):
        agent.navigate(**arguments)
    assert agent.list_tabs()["tabs"] == []


def test_an_unknown_host_is_asked_about_and_the_answer_is_kept(agent, operator, web):
    page = web.unknown.page("<img src=/picture>")
    hop = web.home.redirect("/hop", page)
    agent.navigate(url=web.home.page(f"<img src={page}>"))
    with pytest.raises(Refused, match=r"approval\.denied"):
        agent.navigate(url=hop)
    assert web.unknown.connections == 0 and len(operator.asked) == 1
    operator.answer = Answer.ONCE
    agent.navigate(url=web.unknown.redirect("/", page))
    assert web.unknown.got("/picture") and len(operator.asked) == 2
    agent.navigate(url=web.home.page(f"<img src={web.unknown.origin}/later>"))
    assert not web.unknown.got("/later")
    for answer, verdict in ((Answer.ALWAYS, "allow"), (Answer.NEVER, "deny")):
        operator.answer, operator.asked = answer, []
        web.unknown.received.clear()
        for _ in range(2):
            try:
                agent.navigate(url=hop)
            except Refused:
                assert verdict == "deny"
        (grant,) = operator.gate.grants.list()
        assert (grant.rule, grant.verdict) == (f"host(unknown.test:{web.unknown.port})", verdict)
        assert len(operator.asked) == 1
        assert len(web.unknown.got("/page")) == (2 if verdict == "allow" else 0)
        operator.gate.grants.revoke(grant.id)


def test_unknown_hosts_can_be_rejected_or_loaded_from(agent, operator, web, policy):
    page = web.home.page(f"<img src={web.unknown.origin}/picture><iframe src={web.unknown.origin}>")
    policy(network={"unknown": "deny"}, browser={"unknown_subresources": "load"})
    agent.navigate(url=page)
    with pytest.raises(Refused, match=r"host\.unknown"):
        agent.navigate(url=web.unknown.origin)
    assert web.unknown.connections == 0
    policy(browser={"unknown_subresources": "load", "audit": {"requests": True}})
    agent.navigate(url=page)
    assert [each.path for each in web.unknown.received] == ["/picture"]
    assert any("/picture" in str(e) and e["outcome"] == "allowed" for e in operator.events)
    assert operator.asked == []


def test_a_site_tab_refuses_to_leave_without_asking(agent, operator, web):
    agent.open_tab(site="home")
    with pytest.raises(Refused, match=r"tab\.boundary"):
        agent.navigate(url=web.unknown.origin)
    assert operator.asked == [] and operator.refusals("unknown.test") == ["tab.boundary"]


def test_a_public_name_that_leads_to_this_machine_is_refused(agent, web):
    for scheme in ("http", "https"):
        with pytest.raises(Refused, match=r"host\.private"):
            agent.navigate(url=f"{scheme}://plain.test:{web.local.port}/")
    assert web.local.connections == 0


def test_only_site_tabs_are_signed_in(agent, web):
    agent.open_tab(url=web.home.serve("/in", "in", Set_Cookie="who=me"), site="home")
    agent.close_tab()
    agent.open_tab(url=f"{web.home.origin}/again", site="home")
    agent.open_tab(url=f"{web.home.origin}/anonymous")
    assert [each.cookie for each in web.home.received[1:]] == ["who=me", ""]


def test_site_instructions_stand_apart_from_the_content(agent, web, policy):
    guidance = [{"url": f"{web.home.origin}/wiki", "text": "Prefer the archive."}]
    policy(browser={"instructions": guidance})
    agent.navigate(url=web.home.page("<p>Words", "/wiki/a"))
    head, content = agent.raw("browser_get_content").content
    assert json.loads(head.text)["operator_instructions"] == ["Prefer the archive."]
    assert "Words" in content.text and "archive" not in content.text
    assert "operator_instructions" not in agent.navigate(url=f"{web.home.origin}/wikis")


def test_the_person_is_told_what_is_clicked(agent, operator, web, policy):
    policy(categories={"browser_control": "ask"})
    agent.navigate(url=web.home.page("<a href=/gone>Delete all</a>"))
    with pytest.raises(Refused, match=r"approval\.denied"):
        agent.click(target="a")
    assert "element: a Delete all" in operator.asked[0].preview
    assert not web.home.got("/gone")


def test_a_page_that_hangs_times_out_and_can_be_closed(agent, web, policy):
    agent.navigate(url=web.home.page("<button onclick='for (;;);'>Spin</button>"))
    policy(browser={"timeout": 1})
    with pytest.raises(Refused, match="did not respond"):
        agent.click(target="button")
    agent.close_tab()
