"""Our reading of forms, held to what Chromium sends to a loopback server."""

import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from agentguard import FormClassifier
from agentguard.guards.forms.reader import read_forms

Q = "<input name=q>"
P = "<input type=password name=p>"
# Enter is pressed in the field `q`, which belongs to the page's first form.
CASES = {
    "plain": f"<form action=search>{Q}</form>",
    "no action": f"<base href=/b/><form>{Q}</form>",
    "blank action": f"<base href=/b/><form action=' '>{Q}</form>",
    "base": f"<base target=_self><base href=/b/><base href=/c/><form action=s>{Q}</form>",
    "base after the form": f"<form action=s>{Q}</form><base href=/b/>",
    "base in a template": f"<template><base href=/b/></template><form action=s>{Q}</form>",
    "backslashes": f"<form action='\\\\HOST\\a\\..\\s\te'>{Q}</form>",
    "scheme alone": f"<form action=http:s>{Q}</form>",
    "method's case": f"<form method=PoSt>{Q}</form>",
    "invalid method": f"<form method=delete>{Q}</form>",
    "padded method": f"<form method=' post'>{Q}</form>",
    "method field": f"<form>{Q}<input type=hidden name=_method value=delete></form>",
    "overrides": f"<form action=/s>{Q}<button formmethod=post formaction=/o></button><button>",
    "second button": f"<form action=/s>{Q}<button></button><button formmethod=post formaction=/o>",
    "empty overrides": f"<form method=post action=/s>{Q}<button formmethod formaction>",
    "no submit button": f"<form>{Q}<button type=button formmethod=post></button><button>",
    "invalid button type": f"<form>{Q}<button type=x formmethod=post></button><button>",
    "image button": f"<form>{Q}<input type=image formaction=/o><button>",
    "button outside": f"<button form=f formmethod=post></button><form id=f>{Q}<button>",
    "field outside": f"<form id=f>{Q}<button></button></form><input form=f type=password name=p>",
    "field given away": f"<form>{Q}<input form=g type=password name=p></form><form id=g></form>",
    "id taken": f"<p id=f></p><form id=f>{Q}<input form=f type=password name=p></form>",
    "table": f"<table><form><tr><td>{Q}{P}<button></button></tr></form><tr><td><input name=z>",
    "table closed": f"<table><form><tr><td>{Q}</td></tr></form><tr><td>{P}</table>",
    "moved out of a table": f"<table><input name=z><form>{P}<tr><td>{Q}<button></button></form>",
    "closed by a parent": f"<div><form>{Q}</div><!-- </form> -->{P}<button></button></form>",
    "end tag in a script": f"<div><form>{Q}</div><script>'</form>'</script>{P}<button>",
    "end tag in a template": f"<div><form>{Q}</div><template></form></template>{P}<button>",
    "nested": f"<form method=post action=/o><form action=/s>{Q}</form>{P}</form>",
    "really nested": f"<form><div></form>{Q}<form method=post>{P}</form></div>",
    "noscript": f"<form method=post>{Q}<noscript><button formmethod=get></button></noscript>",
    "shadow tree": f"<div><template shadowrootmode=open><form>{Q}</form></template></div>{P}",
    "shadowed properties": f"<img name=URL><form action=/s>{Q}<button></button>"
    + "".join(f"<input name={name}>" for name in ("action", "attributes", "childNodes", "closest")),
}


class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = self.server.html.encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def page():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=[loopback_only])
        yield browser.new_page()
        browser.close()


def test_forms_are_read_as_chromium_sends_them(server, page, subtests):
    for number, (name, html) in enumerate(CASES.items()):
        with subtests.test(name):
            host = f"127.0.0.1:{server.server_port}"
            server.html = html = html.replace("HOST", host)
            compare(page, html, f"http://{host}/dir/{number}")


def compare(page, html, url):
    classifier = FormClassifier()
    page.goto(url)
    field = page.locator("[name=q]")
    live = field.evaluate(f"""field => {{
        const buttons = [...field.getRootNode().querySelectorAll(':default')];
        const submitter = buttons.find(button => button.form === field.form);
        return ({classifier.live_script()})(field.form, submitter);
    }}""")
    with page.expect_navigation() as navigation:
        field.press("Enter")
    request = navigation.value.request
    sent = parse_qs(request.post_data or urlsplit(request.url).query, keep_blank_values=True)

    owned = read_forms(html, url)[0].controls
    assert [c.attributes for c in owned] == [c["attributes"] for c in live["controls"]]
    assert {c.name for c in owned if c.name} == sent.keys() - {"x", "y"}
    method = sent["_method"][0].upper() if "_method" in sent else request.method
    for form in classifier.classify(html, url=url)[0], classifier.classify_live(live):
        assert (form.method, form.action) == (method, request.url.partition("?")[0])
        assert form.sensitive == ("p" in sent)
        assert not form.decision.allowed or (method == "GET" and "p" not in sent)


def test_the_live_script_gives_labels_and_nothing_typed(page):
    classifier = FormClassifier()
    page.set_content("<form><label>Card number <input name=x value=4111></label></form>")
    page.fill("input", "4242")
    live = page.locator("form").evaluate(classifier.live_script())
    assert classifier.classify_live(live).payment
    assert "4111" not in str(live)
    assert "4242" not in str(live)
