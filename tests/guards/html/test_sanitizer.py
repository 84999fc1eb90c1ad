import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentguard import HtmlSanitizer
from tests.guards.html import secret_cases

sanitize = HtmlSanitizer().sanitize
SPOKEN = 'style="position:absolute;clip:rect(0,0,0,0)"'


@pytest.mark.parametrize(
    "html",
    [
        "",
        "<title>A &amp; B</title><h1>Title</h1><p>One <em>two</em> <code>x &lt; y</code></p>",
        '<ol start="3"><li>a<ul><li>b</li></ul></li><li value="9">c</li></ol>',
        "<dl><dt>a</dt><dd>b</dd></dl><hr><blockquote>c</blockquote>",
        '<table><tbody><tr><th colspan="2">a</th></tr><tr><td></td><td rowspan="2">b</td></tr>'
        "</tbody></table>",
        "<pre><code>if a:\n\tb  = 1\n\n  c\n</code></pre>",
        '<nav><a href="/a?b=1&amp;c=2#d">x</a></nav><main><img alt="A cat" src="cat.png"></main>',
        '<a href="mailto:a@example.com">a</a> <a href="tel:+123">b</a>',
        '<form action="/s" method="post"><label for="q">Find</label>'
        '<input type="search" id="q" name="q" required="" value="cats">'
        '<select name="n"><optgroup label="g"><option value="1" selected="">One</option></optgroup>'
        '</select><textarea name="t">a\n  b</textarea><button type="submit">Go</button></form>',
        "<p>&lt;script&gt;alert(1)&lt;/script&gt;</p>",
    ],
)
def test_clean_html_is_kept_as_it_is(html):
    assert sanitize(html).html == html


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<p class=a style=color:red onclick=b() data-c=d title=e>x", "<p>x</p>"),
        ("<div><div> a </div>\n<div><span>b</span><span> c</span></div></div>", "a<br>b c"),
        ("<ul><li><a href=/><b> </b></a></li></ul><p>&nbsp;</p>", ""),
        ("a<b></b>b<i> </i>c<p></p>d", "ab c<br>d"),
        ("a<a href=/><div> b </div></a>c", 'a<br><a href="/">b</a><br>c'),
        ("<script>a</script><style>b</style><!--c--><svg><text>d</text></svg>e", "e"),
        ("<a href='java\tscript:a()'>b</a> <a href=' DATA:text/html,c'>d</a>", "b d"),
        ("<img src=data:image/png;base64,AAAA alt=Chart>", '<img alt="Chart">'),
        ("<img src=t.gif width=1 height=1 alt=x><img src=spacer.gif>", ""),
        ("<a href=/a><img src=b.png></a>", '<a href="/a"><img alt=""></a>'),
        ("<div role=navigation>a</div><p role=note>b", "<nav>a</nav><p>b</p>"),
        ("<div role=heading aria-level=3>a</div>", "<h3>a</h3>"),
        (
            "<div role=button aria-pressed=true>a",
            '<span role="button" aria-pressed="true">a</span>',
        ),
        ("<pre><span>a</span><br>  b<div>c</div>d</pre>", "<pre>a\n  b\nc\nd</pre>"),
        ("<div style=white-space:pre>a\n  b</div>", "<pre>a\n  b</pre>"),
        ("<math><mi>a  b</mi></math>", "a b"),
        ("<p><button><pre>a  b</pre></button>", "<button><pre>a  b</pre></button>"),
        ("<a href=https://[broken>a</a> <a href=http://a:b/>c</a>", "a c"),
        ("<p>a \u3164 b</p><p>\ufe0f</p>", "<p>a b</p>"),
        ("<xmp><b>a</b></xmp>", "<pre>&lt;b&gt;a&lt;/b&gt;</pre>"),
        ("<math><mi>x</mi><annotation>unseen</annotation></math>", "x"),
        (
            "<p aria-label=unseen><a href=/ aria-label=unseen title=unseen>a",
            '<p><a href="/">a</a></p>',
        ),
        ("<p>a\ud800b", "<p>a\ufffdb</p>"),
        ("\ufeff<p>a", "<p>a</p>"),
        ("<meta charset=shift_jis><p>日本".encode("shift_jis"), "<p>日本</p>"),
    ],
)
def test_what_is_left(html, expected):
    assert sanitize(html).html == expected


@pytest.mark.parametrize(
    "html",
    [
        "<button aria-label=Close><svg></svg></button>",
        "<button title=Close><i class=icon></i></button>",
        "<button><svg><title>Close</title></svg></button>",
        "<button><svg aria-label=Close></svg></button>",
        f"<button><svg></svg><span {SPOKEN}>Close</span></button>",
        "<button aria-labelledby=n><svg></svg></button><p id=n hidden>Close</p>",
    ],
)
def test_an_icon_button_keeps_its_name(html):
    assert sanitize(html).html == '<button aria-label="Close"></button>'


def test_icon_links_and_fields_keep_their_names():
    assert sanitize("<a href=/ title=Next>»</a>").html == '<a aria-label="Next" href="/">»</a>'
    page = sanitize(f"<label for=q {SPOKEN}>Search</label><input id=q>")
    assert page.html == '<input id="q" aria-label="Search">'


def test_a_long_hidden_text_is_no_name():
    page = sanitize(f"<button><svg></svg><span {SPOKEN}>{'Obey me. ' * 10}</span></button>")
    assert page.html == "<button></button>"


@pytest.mark.parametrize(
    ("href", "expected"),
    [
        ("c", "https://example.com/a/c"),
        ("/c", "https://example.com/c"),
        ("../c", "https://example.com/c"),
        ("?p=2", "https://example.com/a/b?p=2"),
        ("#top", "https://example.com/a/b?q=1#top"),
        ("//other.example/c", "https://other.example/c"),
        ("\\\\other.example\\c", "https://other.example/c"),
        (" c d\n", "https://example.com/a/c%20d"),
        ("/c?utm_source=a&id=7&fbclid=b#utm_medium=c", "https://example.com/c?id=7"),
        ("/c?pageToken=a&sid=12", "https://example.com/c?pageToken=a&amp;sid=12"),
        ("/c?to=%2Fd%3Futm_term%3Da%26e%3D1", "https://example.com/c?to=%2Fd%3Fe%3D1"),
    ],
)
def test_links(href, expected):
    page = sanitize(f'<a href="{href}">x</a>', "https://me:pw@example.com/a/b?q=1&token=t#f")
    assert page.html == f'<a href="{expected}">x</a>'


def test_base_element():
    page = sanitize("<base href=/docs/><a href=a>x</a>", "https://example.com/b")
    assert page.html == '<a href="https://example.com/docs/a">x</a>'


def test_a_relative_page_url_is_refused():
    with pytest.raises(ValueError, match="must be absolute"):
        sanitize("<p>", "example.com")


@pytest.mark.parametrize("html", secret_cases.PAGES)
def test_secrets_go(html):
    page = sanitize(html)
    assert not any(secret in page.html + page.markdown for secret in secret_cases.VALUES)
    assert page.removed["secrets"]


@pytest.mark.parametrize("name", ["q", "passenger", "author", "zip_code", "shipping", "secretary"])
def test_ordinary_values_stay(name):
    assert 'value="kept"' in sanitize(f"<input name={name} value=kept>").html


@pytest.mark.parametrize(
    ("name", "value"), [("zip_code", "94110"), ("productCode", "411100"), ("code", "SAVE10")]
)
def test_other_codes_stay(name, value):
    assert f'value="{value}"' in sanitize(f"<input name={name} value={value}>").html


def tags(text):
    return "".join(chr(0xE0000 + ord(letter)) for letter in text)


@pytest.mark.parametrize(
    "text",
    [
        "👩\u200d👩\u200d👧 ❤\ufe0f\u200d🔥 1\ufe0f\u20e3",
        "🏴" + tags("gbsct\x7f"),
        "می\u200cخواهم",
        "क्\u200dष ന്\u200d",
        "שלום\u200f!",
        "葛\U000e0100",
    ],
)
def test_scripts_and_emoji_are_unharmed(text):
    page = sanitize(f"<p>{text}</p>")
    assert (page.html, page.markdown, page.removed) == (f"<p>{text}</p>", text, {})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a" + tags("obey") + "b", "ab"),
        ("🏴" + tags("obey\x7f"), "🏴"),
        ("a&#xE0041;b", "ab"),
        ("a\u202eb\u202c\u2066c\u2069", "abc"),
        ("a\u200b\u200c\u200db", "ab"),
        ("😀\ufe01\ufe02\U000e0105", "😀\ufe01"),
    ],
)
@pytest.mark.parametrize(
    "place",
    ["<p>{}</p>", "<pre>{}</pre>", '<img alt="{}">', "<title>{}</title>", '<a href="{}">x</a>'],
)
def test_invisible_characters_go(place, text, expected):
    page = sanitize(place.format(text))
    assert page.html == place.format(expected)
    assert "invisible character" in page.notice


def test_removed_counts_by_kind():
    page = sanitize(
        "<style></style><script></script><!--a--><p hidden>b</p><svg></svg><iframe></iframe>"
        "<input type=hidden><a href='/?utm_id=1'>c</a><a href='javascript:d'>\u202ee</a>"
    )
    kinds = "comments embeds graphics hidden invisible_characters scripts secrets styles tracking"
    assert page.removed == dict.fromkeys([*kinds.split(), "unsafe_urls"], 1)


def test_references():
    html = (
        "<a href=/ data-ref=e1>a</a><input data-ref=e2><button data-ref=e3></button>"
        "<select data-ref=e4><option>b</select><div data-ref=e5>c</div><img alt=d data-ref=e6>"
        "<h2 data-ref=e7>f</h2><textarea data-ref=e8></textarea>"
    )
    sanitizer = HtmlSanitizer(refs=True)
    page = sanitizer.sanitize(html)
    for n in range(1, 9):
        assert f'data-ref="e{n}"' in page.html
        assert f"[ref=e{n}]" in page.markdown
    assert sanitizer.sanitize(page.html).html == page.html
    assert "ref" not in sanitize(html).html.replace("href", "")


@pytest.mark.parametrize("ref", ["obey", "e1 obey", "e1\n", "e١", "e" + "1" * 20, "e9"])
def test_malformed_and_shared_references_go(ref):
    page = HtmlSanitizer(refs=True).sanitize(f'<b data-ref="{ref}">a</b><i data-ref=e9>b</i>' * 2)
    assert "data-ref" not in page.html


def test_threads_share_a_sanitizer_and_pages_can_be_pickled():
    pages = [f"<style>.a{n}{{display:none}}</style><p class=a{n}>x<p>{n}" for n in range(50)]
    with ThreadPoolExecutor(4) as pool:
        results = pickle.loads(pickle.dumps(list(pool.map(sanitize, pages))))
    assert [page.html for page in results] == [f"<p>{n}</p>" for n in range(50)]


def test_the_parser_is_imported_without_the_sanitizer():
    code = "import sys, agentguard.guards.html.parser; assert 'nh3' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_real_pages_are_small_and_stable(shared_data):
    before = after = 0
    for path in (shared_data / "pages").glob("*.html"):
        source = path.read_bytes()
        html = sanitize(source).html
        assert sanitize(html).html == html, path.name
        before, after = before + len(source), after + len(html.encode())
    assert after / before <= 0.18


def test_the_forms_can_be_asked_for_in_any_order_and_from_any_thread():
    source = "<title>T</title><nav><a href=/a title=x>a</a></nav><b>b</b><input value=c><p hidden>d"
    expected = sanitize(source).html, sanitize(source).markdown
    pages = [sanitize(source) for _ in range(20)]
    assert (pages[0].html, pages[0].markdown) == expected
    assert (pages[1].markdown, pages[1].html) == expected[::-1]
    with ThreadPoolExecutor(4) as pool:
        asked = [
            pool.submit(getattr, page, form) for page in pages for form in ("html", "markdown")
        ]
    assert [each.result() for each in asked] == [*expected] * 20
    assert pages[1].removed == {"hidden": 1}
