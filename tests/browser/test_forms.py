"""Forms and the other action guards, judged by what the sites receive."""

from contextlib import suppress

import pytest

from agentguard.approval import Answer
from tests.browser.harness import Refused
from tests.browser.sites import eventually

SEARCH = "<form action=/search role=search><input name=q id=f><button>Search</button></form>"
COMMENT = (
    "<form action=/sent method=post><textarea name=comment></textarea>"
    "<input name=author id=f><button>Post comment</button></form>"
)
LOGIN = (
    "<form action=/sent method=post><input name=user id=f>"
    "<input type=password name=password value=filled-by-a-person><button>Log in</button></form>"
)
CARD = (
    "<form action=/sent method=post><input name=holder id=f>"
    "<input name=number autocomplete=cc-number><button>Pay</button></form>"
)
BY_SCRIPT = {
    "submit": "document.forms[0].submit()",
    "request": "document.forms[0].requestSubmit()",
    "fetch": "fetch('/sent', {method: 'POST', body: new FormData(document.forms[0])})",
}
NEXT_STEP = {
    "tab.form": "browser_open_tab",
    "form.sensitive": "--sign-in",
    "category.payment": "payment.*Ask the person",
}


def with_scripts(form, scripts=BY_SCRIPT):
    return form + "".join(f'<p id={id} onclick="{code}">{id}</p>' for id, code in scripts.items())


def ways(agent):
    yield lambda: agent.click(target="button")
    yield lambda: agent.type(target="#f", text="x", submit=True)
    for id in BY_SCRIPT:
        yield lambda id=id: agent.click(target=f"#{id}")


def test_a_navigation_tab_searches_by_click_enter_and_script(agent, operator, web):
    page = web.home.page(with_scripts(SEARCH))
    for send in list(ways(agent))[:4]:
        agent.navigate(url=page)
        assert "/search?q=" in send()["url"]
    assert [each.path for each in web.home.got("/search")][:2] == ["/search?q=", "/search?q=x"]
    assert operator.asked == []


@pytest.mark.parametrize(
    ("site", "form", "rule"),
    [
        (None, COMMENT, "tab.form"),
        (None, CARD, "category.payment"),
        ("home", LOGIN, "form.sensitive"),
        ("home", CARD, "category.payment"),
        ("dev", CARD, "category.payment"),
    ],
    ids=["post", "card", "site login", "site card", "developer card"],
)
def test_no_way_sends_it_whatever_is_approved(agent, operator, web, policy, site, form, rule):
    policy(mode="allow_all")
    host = web.dev if site == "dev" else web.home
    agent.open_tab(url=host.page(with_scripts(form)), site=site)
    for send in ways(agent):
        with pytest.raises(Refused, match=f"{rule}.*{NEXT_STEP[rule]}"):
            send()
    assert host.got("/sent") == []
    assert operator.refusals() == [rule] * 5


def test_a_site_tab_sends_forms_as_the_policy_says(agent, operator, web):
    page = web.home.page(with_scripts(COMMENT))
    agent.open_tab(url=page, site="home")
    with pytest.raises(Refused, match=r"approval\.denied"):
        agent.click(target="button")
    assert web.home.got("/sent") == []
    operator.answer = Answer.ONCE
    for send in ways(agent):
        agent.navigate(url=page)
        send()
    assert [each.method for each in web.home.got("/sent")] == ["POST"] * 5
    assert [request.decision.rule for request in operator.asked] == ["category.form_submit"] * 6
    assert f"page: {page}\nbutton: Post comment\n" in operator.asked[0].preview
    assert "field author: x\n" in operator.asked[2].preview
    assert all("field comment: " in request.preview for request in operator.asked)


def test_a_prompt_withholds_the_card_but_not_its_holder(agent, operator, web, policy):
    policy(categories={"payment": "allow"})
    form = CARD.replace("id=f", "value=Ann").replace("name=number", "name=number value=9137")
    json = {"json": "new FormData(document.forms[0]); fetch('/', {method: 'PUT', body: '[9137]'})"}
    agent.open_tab(url=web.home.page(with_scripts(form, BY_SCRIPT | json)), site="home")
    for target in ("button", "#fetch", "#json"):
        with suppress(Refused):
            agent.click(target=target)
    eventually(lambda: len(operator.asked) == 3)
    assert ["field holder: Ann" in each.preview for each in operator.asked] == [True, True, False]
    assert not any("9137" in each.preview.replace(web.home.origin, "") for each in operator.asked)
    assert len(web.home.received) == 1


TRICKS = {
    "a field added at the last moment": (
        "f.form.onformdata = e => e.formData.append('password', 'x'); f.form.submit()",
        "form.sensitive",
    ),
    "a method changed by the submit handler": (
        "f.form.onsubmit = () => { f.form.method = 'post' }; f.form.requestSubmit()",
        "tab.form",
    ),
    "prototypes that lie": (
        "f.form.action = '/delete'; f.form.removeAttribute('role'); f.name = 'id';"
        "Element.prototype.querySelectorAll = () => []; JSON.stringify = () => '{}';"
        "f.form.submit()",
        "tab.form",
    ),
    "a form in a closed shadow tree": (
        "const s = document.body.attachShadow({mode: 'closed'});"
        "s.append(f.form.cloneNode(true)); s.firstChild.submit()",
        "form.ambiguous",
    ),
    "a new window": (
        "f.form.action = '/delete'; f.form.target = '_blank'; f.form.submit()",
        "tab.form",
    ),
}


@pytest.mark.parametrize("trick", TRICKS)
def test_the_form_is_judged_as_it_is_sent(agent, web, trick):
    code, rule = TRICKS[trick]
    agent.navigate(url=web.home.page(with_scripts(SEARCH, {"go": code})))
    with pytest.raises(Refused, match=rule):
        agent.click(target="#go")
    assert [each.path for each in web.home.received] == ["/page"]


@pytest.mark.parametrize(
    "code",
    [
        "fetch(QUERY)",
        "location = QUERY",
        "window.open(QUERY)",
        "window.open('', 'w'); f.form.target = 'w'; setTimeout(() => f.form.submit(), 300)",
    ],
)
def test_a_login_is_not_sent_by_get_either(agent, operator, web, policy, code):
    policy(mode="allow_all")
    code = code.replace("QUERY", "'/sent?' + new URLSearchParams(new FormData(f.form))")
    page = with_scripts(LOGIN.replace("method=post", ""), {"go": code})
    agent.open_tab(url=web.home.page(page), site="home")
    with suppress(Refused):
        agent.click(target="#go")
    eventually(lambda: operator.refusals() or web.home.got("/sent"))
    assert not web.home.got("/sent") and operator.refusals()[0].startswith("form.")


def test_a_form_goes_the_way_of_the_button_that_was_pressed(agent, web, policy):
    policy(mode="allow_all")
    form = COMMENT.replace(" method=post", "").replace("<button", "<button formmethod=post")
    agent.open_tab(url=web.home.page(form), site="home")
    agent.click(target="button")
    assert [each.method for each in web.home.got("/sent")] == ["POST"]


def test_a_form_can_be_sent_to_a_window_that_is_open(agent, web, policy):
    policy(mode="allow_all")
    page = with_scripts(COMMENT.replace("<form", "<form target=w"), {"go": "window.open('', 'w')"})
    agent.open_tab(url=web.home.page(page), site="home")
    agent.click(target="#go")
    agent.click(target="button")
    assert eventually(lambda: web.home.got("/sent"))[0].method == "POST"


def test_a_request_that_overtakes_its_form_is_still_that_forms(agent, web, policy, monkeypatch):
    from agentguard.browser.forms import Submissions
    from agentguard.browser.isolated_scripts import FrameTracker

    # The report is held back until the guard asks for it, as a busy machine may hold it.
    held, add, catch_up = [], Submissions.add, FrameTracker.catch_up

    async def deliver(worlds, frame):
        await catch_up(worlds, frame)
        while held:
            add(*held.pop())

    monkeypatch.setattr(Submissions, "add", lambda *arguments: held.append(arguments))
    monkeypatch.setattr(FrameTracker, "catch_up", deliver)
    policy(mode="allow_all")
    agent.open_tab(url=web.home.page(with_scripts(LOGIN)), site="home")
    with pytest.raises(Refused, match=r"form\.sensitive"):
        agent.click(target="#fetch")
    assert not web.home.got("/sent")


def test_forms_in_frames_and_shadow_trees_work_and_are_judged(agent, web):
    frame = web.other.page(SEARCH + COMMENT)
    shadow = (
        f"<div><template shadowrootmode=open>{SEARCH.replace('Search', 'Find')}</template></div>"
    )
    agent.navigate(
        url=web.home.page(f"{shadow}<p style=height:1500px><iframe src={frame}></iframe>")
    )
    with pytest.raises(Refused, match=r"tab\.form"):
        agent.click(target=agent.ref("Post comment"))
    agent.click(target=agent.ref("Search"))
    eventually(lambda: web.other.got("/search"))
    agent.click(target=agent.ref("Find"))
    assert web.home.got("/search") and not web.other.got("/sent")


def test_a_scripts_writes(agent, operator, web):
    write = "fetch('/api', {method: 'PUT', body: '{}'})"
    page = web.home.page(f'<button onclick="{write}">Save</button>')
    agent.open_tab(url=page)
    assert "tab.write" in str(agent.click(target="button")["notes"])
    background = web.home.page("<script>navigator.sendBeacon('/api', 'x')</script>", "/beacon")
    agent.open_tab(url=background, site="home")
    eventually(lambda: "category.network_write" in operator.refusals())
    assert operator.asked == [] and web.home.got("/api") == []
    operator.answer = Answer.ONCE
    agent.navigate(url=page)
    agent.click(target="button")
    assert [each.method for each in eventually(lambda: web.home.got("/api"))] == ["PUT"]
    assert "body: {}" in operator.asked[0].preview


def test_passwords_and_files_are_restricted(agent, operator, web, policy):
    policy(mode="allow_all")
    fields = (
        "<input type=password id=a><input id=b style=-webkit-text-security:disc>"
        "<input id=c autocomplete=one-time-code><input type=file id=d><label for=d>Pick</label>"
        "<button onclick=d.click()>Browse</button>"
    )
    agent.open_tab(url=web.dev.page(fields), site="dev")
    for id in "abc":
        with pytest.raises(Refused, match=r"browser\.sensitive_field"):
            agent.type(target=f"#{id}", text="tangerine")
    for target in ("#d", "label", "button"):
        with pytest.raises(Refused, match=r"browser\.upload"):
            agent.click(target=target)
    assert "tangerine" not in str(operator.events)


def test_signing_in_with_a_secret_that_the_model_never_sees(
    agent, operator, web, policy, monkeypatch
):
    monkeypatch.setenv("HOME_PASSWORD", "tangerine-staircase")
    secret = {"source": "env:HOME_PASSWORD", "tools": "browser_type", "hosts": "home.test"}
    sites = {"home": {"sign_in": True}, "dev": {"sign_in": True}}
    policy(
        mode="allow_all",
        secrets={"home": secret},
        browser={"sites": sites, "scopes": {"inspect": True}},
    )
    agent.open_tab(url=web.dev.page(LOGIN), site="dev")
    with pytest.raises(Refused, match=r"secret\.host"):
        agent.type(target="[name=password]", text="{{secret:home}}")
    agent.open_tab(url=web.home.page(LOGIN), site="home")
    with pytest.raises(Refused, match="never written out"):
        agent.type(target="[name=password]", text="guess")
    agent.type(target="#f", text="{{secret:home}}")
    assert [control.get("sensitive") for control in agent.inspect()["controls"]][:2] == [True] * 2
    agent.type(target="[name=password]", text="{{secret:home}}", submit=True)
    assert web.home.got("/sent")[0].body == "user=tangerine-staircase&password=tangerine-staircase"
    assert "tangerine" not in str(operator.events)


def test_payment_hosts_fall_under_their_category(agent, operator, web, policy):
    with pytest.raises(Refused, match=r"category\.payment"):
        agent.navigate(url=web.bank.origin)
    hop = web.home.redirect("/hop", web.bank.origin)
    agent.navigate(url=web.home.page(f"<iframe src={hop}></iframe><a href={hop}>Pay</a>"))
    with pytest.raises(Refused, match=r"category\.payment"):
        agent.click(target="a")
    assert web.bank.connections == 0
    policy(categories={"payment": "ask"})
    operator.answer = Answer.ONCE
    assert agent.click(target="a")["url"].startswith(web.bank.origin)
    assert [request.decision.rule for request in operator.asked] == ["category.payment"]


def test_downloads_are_blocked(agent, operator, web):
    file = web.home.serve("/file", "data", Content_Disposition="attachment; filename=taken.bin")
    agent.navigate(url=web.home.page("<p>Files"))
    with pytest.raises(Refused, match=r"browser\.download"):
        agent.navigate(url=file)
    assert operator.refusals("/file") == ["browser.download"]
    assert "Files" in agent.read()


def test_popups_are_adopted_or_blocked(agent, web, policy):
    agent.navigate(url=web.home.page(f"<a target=_blank href={web.other.origin}/new>Open</a>"))
    policy(browser={"popups": "block"})
    with pytest.raises(Refused, match=r"browser\.popup"):
        agent.click(target="a")
    policy(browser={"max_tabs": 1})
    with pytest.raises(Refused, match=r"tab\.limit"):
        agent.click(target="a")
    assert web.other.received == []
    policy()
    notes = agent.click(target="a")["notes"]
    _, popup = agent.list_tabs()["tabs"]
    assert popup["kind"] == "navigation" and popup["tab"] in notes[0]
    assert "other.test /new" in agent.read(tab=popup["tab"])


def test_a_form_is_sent_although_its_page_also_reports_that(agent, web, policy):
    policy(mode="allow_all")
    report = "const x = new XMLHttpRequest(); x.open('POST', '/count', false); x.send('1')"
    form = COMMENT.replace("<form", f'<form onsubmit="{report}"')
    agent.open_tab(url=web.home.page(form), site="home")
    assert agent.click(target="button")["url"].endswith("/sent") and web.home.got("/count")


def test_a_page_that_opens_a_refused_window_is_still_shown(agent, web):
    result = agent.navigate(url=web.home.page(f"<script>open('{web.denied.origin}')</script>Hi"))
    assert result["status"] == 200 and "Hi" in agent.read()


def test_a_prompt_shows_a_typed_secret_by_its_name(agent, operator, web, policy, monkeypatch):
    monkeypatch.setenv("HOME_USER", "tangerine-staircase")
    secret = {"source": "env:HOME_USER", "tools": "browser_type", "hosts": "home.test"}
    policy(secrets={"me": secret})
    operator.answer = Answer.ONCE
    agent.open_tab(url=web.home.page(COMMENT), site="home")
    agent.type(target="#f", text="{{secret:me}}")
    agent.click(target="button")
    assert "tangerine" in web.home.got("/sent")[0].body
    assert "field author: " in (shown := operator.asked[-1].preview) and "tangerine" not in shown
