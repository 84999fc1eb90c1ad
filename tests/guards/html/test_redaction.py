import pytest

from agentguard import HtmlSanitizer, SecretScanner
from agentguard.guards.html.redaction import redacted

sanitize = HtmlSanitizer().sanitize
redact = SecretScanner().redact
TOKEN = "ghp_" + "aB3dE5gH7jK9mN1pQ3sT5vW7yZ9bC1dE3fG5"
KEY = "AIza" + "Sy_A1b2C3d4E5f6G7h8I9j0K1l2M3n4O-_5"


@pytest.mark.parametrize(
    ("html", "part"),
    [
        (f"<p>{KEY}", "A1b2C3d4"),
        ("<p>password=hun*ter2xyz", "ter2xyz"),
        ("<p>password=hun&amp;ter2xyz", "ter2xyz"),
        ("<p><b>password</b>=<code>hun*ter2xyz</code>", "ter2xyz"),
        (f"<p>{TOKEN[:9]}<b>{TOKEN[9:20]}</b><wbr>{TOKEN[20:]}", TOKEN[10:18]),
        (f"<pre>{'x' * 170}={TOKEN}</pre>", TOKEN[-10:]),
        (f"<a href='/a/{TOKEN}'>a</a><img alt='{TOKEN}'><input value={TOKEN}>", TOKEN[-10:]),
    ],
)
def test_a_secret_goes_before_escapes_and_cuts(html, part):
    page = redacted(sanitize(html), redact)
    forms = page.html, page.markdown, *page.pages(200), *page.pages(200, format="markdown")
    assert part not in "".join(forms)
    assert "REDACTED" in page.markdown


def test_the_rest_of_the_page_stays_where_it_was():
    page = sanitize(
        f"<table><tr><td>a<td>{TOKEN}<td><b>b</b> {TOKEN} c<td>d</table><script></script>"
    )
    clean = redacted(page, redact)
    assert clean.html == page.html.replace(TOKEN, redact(TOKEN))
    assert clean.removed == page.removed


def test_a_page_without_secrets_is_the_same_page():
    page = sanitize("<p>a")
    assert redacted(page, redact) is page


def test_a_change_that_is_no_marker_leaves_plain_text():
    page = redacted(sanitize("<p>a <b>hunter2</b>"), lambda text: text.replace("hunter2", "<x>"))
    assert page.html == "<pre>a &lt;x&gt;\n</pre>"
