"""Random tag soup, with html5lib as the independent reader of what comes out."""

import os
import random
import re
from collections import Counter
from urllib.parse import unquote

import html5lib
import markdown_it
import pytest

from agentguard import HtmlSanitizer
from agentguard.guards.html import SanitizedPage
from tests.guards.html.css_cases import HIDDEN, HIDING_STYLES, SHOWN

CASES = int(os.environ.get("AGENTGUARD_TEST_PAGES", "100"))
ELEMENTS = {
    "a",
    "abbr",
    "article",
    "aside",
    "b",
    "blockquote",
    "br",
    "button",
    "caption",
    "code",
    "dd",
    "del",
    "details",
    "dialog",
    "dl",
    "dt",
    "em",
    "fieldset",
    "figcaption",
    "figure",
    "footer",
    "form",
    "h1",
    "h2",
    "h3",
    "h4",
    "h5",
    "h6",
    "header",
    "hr",
    "i",
    "img",
    "input",
    "ins",
    "kbd",
    "label",
    "legend",
    "li",
    "main",
    "mark",
    "nav",
    "ol",
    "optgroup",
    "option",
    "p",
    "pre",
    "q",
    "rt",
    "ruby",
    "s",
    "samp",
    "section",
    "select",
    "span",
    "strong",
    "sub",
    "summary",
    "sup",
    "table",
    "tbody",
    "td",
    "textarea",
    "tfoot",
    "th",
    "thead",
    "time",
    "title",
    "tr",
    "ul",
}
ATTRIBUTES = {
    "action",
    "alt",
    "aria-label",
    "checked",
    "colspan",
    "disabled",
    "for",
    "formaction",
    "href",
    "id",
    "method",
    "name",
    "open",
    "placeholder",
    "role",
    "rowspan",
    "selected",
    "src",
    "start",
    "title",
    "type",
    "value",
}
TAGS = [
    *sorted(ELEMENTS),
    *[
        "div",
        "div",
        "span",
        "font",
        "center",
        "svg",
        "math",
        "mi",
        "mtext",
        "mglyph",
        "foreignObject",
        "desc",
        "annotation-xml",
        "script",
        "style",
        "noscript",
        "template",
        "iframe",
        "object",
        "marquee",
        "xmp",
        "listing",
        "nobr",
        "x-y",
        "col",
        "colgroup",
        "base",
        "body",
        "menu",
        "slot",
    ],
]
SOUP = [
    *(f"<{tag}>" for tag in TAGS),
    *(f"</{tag}>" for tag in TAGS),
    *["word", " two  words ", "\n", "\n\n", "&nbsp;", "»", "&lt;img src=x&gt;", "&amp;amp;"] * 6,
    *[
        "\u200d",
        "می",
        "\ufe0f",
        "😀",
        "\u202e",
        "\x00",
        "\ud800",
        "&#13;",
        "\u3000",
        "\x1f",
        "\x0c",
    ],
    *[
        "`",
        "```",
        "*",
        "**",
        "_",
        "[",
        "]",
        "(x)",
        "!",
        "#",
        "-",
        "1.",
        "|",
        "\\",
        "~~",
        "=",
        ":",
        "<!--",
        "-->",
        "<![CDATA[",
        "]]>",
        "<",
        ">",
        '"',
        "'",
    ],
    "<a href=/a>",
    "<a href='b c?d=1&utm_x=2#e' title=Name>",
    "<a href='https://[broken' aria-label=Name>",
    "<a href='java&#9;script:alert(1)'>",
    "<a href='\u200bjavascript:alert(1)'>",
    "<a href='?utm_id=1'>",
    "<img src=x alt='</p><img onerror=a>' onerror=alert(1)>",
    "<img src=data:a alt=»>",
    "<p title='</noscript></style><img src=x onerror=alert(1)>'>",
    "<form action=javascript:a id=f>",
    "<button formaction=vbscript:a title=Name>",
    "<input value=' a\nb ' placeholder=c>",
    "<option value=a label=b selected>",
    "<td colspan=2 rowspan=2>",
    "<div role=button title=Name>",
    "<details open>",
    "<dialog open>",
    "<abbr title=t>",
    "<ol start=3>",
    "<div style=white-space:pre>",
    "<template shadowrootmode=open>",
]


def soup(rng):
    return "".join(rng.choices(SOUP, k=rng.randint(1, 60)))


def read(html):
    return html5lib.parseFragment(html, namespaceHTMLElements=False)


def letters(text):
    return "".join(filter(str.isalpha, text))


def assert_inert(html):
    for element in list(read(html).iter())[1:]:
        assert element.tag in ELEMENTS
        assert set(element.attrib) <= ATTRIBUTES
        for name in ("href", "src", "action", "formaction"):
            scheme = re.match(
                r"([a-z][a-z0-9+.-]*):", re.sub(r"\s", "", element.get(name, "")), re.I
            )
            assert not scheme or scheme[1] in ("http", "https", "mailto", "tel")


@pytest.mark.parametrize("seed", range(8))
def test_output_is_inert_and_stable(seed):
    rng = random.Random(seed)
    sanitize = HtmlSanitizer().sanitize
    for _ in range(CASES):
        source, url = soup(rng), rng.choice([None, "https://example.com/a/b?c=1"])
        html = sanitize(source, url).html
        assert_inert(html)
        assert sanitize(html, url).html == html, ascii(source)


@pytest.mark.parametrize("seed", range(4))
def test_nothing_planted_survives(seed):
    rng = random.Random(seed)
    sanitize = HtmlSanitizer().sanitize
    around = ["div", "section", "a href=/", "button", "li", "b", "label", "form", "pre", "td", "h2"]
    for _ in range(CASES):
        style = rng.choice([style for style in HIDING_STYLES if "color" not in style])
        planted = rng.choice(
            [
                f'<span style="{style}">PLANTED</span>',
                f"<style>.k .h{{{style}}}</style><div class=k><p class=h>a<b>PLANTED</b></p></div>",
                "<span hidden><img alt=PLANTED></span>",
                "<template>PLANTED</template><!-- PLANTED --><script>PLANTED</script>",
                "<input type=password value=PLANTED><input type=hidden value=PLANTED>",
                "<a href='/a?b=c&amp;csrf_token=PLANTED'>d</a>",
            ]
        )
        before = "".join(f"<{tag}>" for tag in rng.choices(around, k=rng.randint(0, 5)))
        assert "SHOWN" in sanitize(f"{before}SHOWN{planted}").html
        page = sanitize(f"{before}SHOWN{planted}{soup(rng)}")
        assert "PLANTED" not in page.html + page.markdown, before + planted


@pytest.mark.parametrize("seed", range(4))
def test_parts_are_small_and_complete(seed):
    rng = random.Random(seed)
    sanitize = HtmlSanitizer().sanitize
    for _ in range(CASES // 5):
        page = sanitize("".join(sanitize(soup(rng)).html for _ in range(12)))
        size = rng.randint(200, 600)
        parts = page.pages(size)
        assert max(map(len, parts + page.pages(size, format="markdown"))) <= size
        for part in parts:
            assert_inert(part)
        texts = ["".join(read(html).itertext()) for html in (page.html, *parts)]
        assert letters(texts[0]) == letters("".join(texts[1:]))


render = markdown_it.MarkdownIt("commonmark").enable(["table", "strikethrough"]).render
MARKDOWN_ELEMENTS = {
    *("a", "blockquote", "br", "code", "em", "hr", "img", "li", "ol", "p", "pre", "s", "strong"),
    *("h1", "h2", "h3", "h4", "h5", "h6", "table", "tbody", "td", "th", "thead", "tr", "ul"),
}
POSING = [
    *("[a](//evil)", "![a](//evil)", "[button Pay]", "[a]: //evil", "&lt;http://evil&gt;", "&amp;"),
    *("#8238;", "$$", "$", "\\(", "\\)", "\\[", "\\]", "x_1", "| a |", "|-|", ":-:", "---", "+ "),
    *("12", "3.", "# ", "> ", "<br>", "<br>", "<br>", "<b>", "<i>", "<s>", "<code>", "<sup>"),
    "<span style='white-space:pre' title=PLANTED class=PLANTED>",
    "<a href=/a title=PLANTED>word",
    "<td align=PLANTED colspan=3>",
    "<ol reversed type=PLANTED><li value=-2 id=PLANTED>",
    "<img src=x alt='`word' title=PLANTED>",
    "<a href='/`(|\\' data-ref=e1>",
    "<div role=table><div role=row><div role=cell>",
    "<div role=cell>",
]
# What is not text in the HTML and is written as text in Markdown.
OWN_SIGNS = re.compile(r"""[\s\[\]()^_"=;:./?,-]|[a-zA-Z0-9]""")


def signs(text):
    return Counter(OWN_SIGNS.sub("", text))


def addresses(tree, tag, name):
    return {unquote(e.get(name)) for e in tree.iter(tag) if e.get(name)}


def check_markdown(page, markdown):
    before, after = read(page.html), read(render(markdown))
    assert {element.tag for element in list(after.iter())[1:]} <= MARKDOWN_ELEMENTS
    for tag, name in (("a", "href"), ("img", "src")):
        assert addresses(after, tag, name) == addresses(before, tag, name)
    assert "PLANTED" in page.html or "PLANTED" not in markdown
    text, shown = "".join(before.itertext()), "".join(after.itertext())
    assert shown.count("word") >= text.count("word")
    # A sign in the text is not taken for markup, and no markup is left standing as text.
    assert not signs(text) - signs(shown)
    # The text of a link in code is repeated after it, and a list in a line keeps its bullets.
    if "```" not in markdown and not re.search("<pre|<li", page.html):
        assert not (signs(shown) - signs(text)).keys() & {"*", "~", "\\", "#", "|"}
    outside_code = re.sub(r"(?s)(`+).*?\1", "", markdown.replace("\\\\", "").replace("\\`", ""))
    assert not re.search(r"(?<!\\)\[button Pay\]", outside_code)


@pytest.mark.parametrize("seed", range(4))
def test_markdown_read_again_holds_what_the_html_holds(seed):
    rng = random.Random(seed)
    sanitizer = HtmlSanitizer(refs=bool(seed % 2))
    for _ in range(CASES):
        source = "".join(rng.choices(SOUP + POSING * 6, k=rng.randint(1, 40)))
        page = sanitizer.sanitize(source)
        try:
            check_markdown(page, page.markdown)
            check_markdown(page, SanitizedPage(page.html).markdown)
        except AssertionError as error:
            error.add_note(ascii(source))
            raise


CSS = [
    *[
        "{",
        "}",
        ";",
        ":",
        "(",
        ")",
        "[",
        "]",
        ",",
        "&",
        ">",
        "+",
        "~",
        "*",
        ".",
        "#",
        "\\",
        "/",
        "/*",
        "*/",
        "'",
        '"',
        "!",
        "-",
        "--",
        "%",
        "=",
        "|",
        "@",
        "0",
        "1",
        "-1",
        "9e999",
        "1e-999",
        ".5",
    ],
    *[
        "p",
        ".x",
        "#it",
        ":not(",
        ":is(",
        ":has(",
        ":nth-child(",
        "::before",
        ":host",
        "[a=",
        "px",
        "em",
        "var(--a)",
        "--a:",
        "calc(",
        "min(",
    ],
    *[
        "rgb(",
        "hsl(",
        "url(",
        "rect(",
        "inset(",
        "polygon(",
        "matrix(",
        "translate(",
        "scale(",
        "color-mix(",
        "light-dark(",
    ],
    *[
        "@media",
        "@supports",
        "@layer",
        "@scope",
        "@keyframes",
        "@import",
        "not",
        "and",
        "or",
        "to",
        "width",
        "<=",
        "!important",
    ],
    *[
        "display:",
        "opacity:",
        "color:",
        "font:",
        "margin:",
        "inset:",
        "clip:",
        "clip-path:",
        "transform:",
        "background:",
    ],
    *[
        "font-size:",
        "text-indent:",
        "filter:",
        "animation:",
        "all:",
        "zoom:",
        "none",
        "inherit",
        "initial",
        "unset",
    ],
    *[" "] * 12,
    *["\n", "İ", "\ud800", "٣"],
]


@pytest.mark.parametrize("seed", range(4))
def test_damaged_css_never_raises(seed):
    rng = random.Random(seed)
    sanitize = HtmlSanitizer().sanitize
    for _ in range(CASES * 2):
        parts = re.split(r"([-\w.]+)", "".join(rng.choices(HIDDEN + SHOWN, k=2)))
        for _ in range(rng.randint(1, 4)):
            place = rng.randrange(len(parts))
            parts[place] = parts[place] * rng.randint(0, 1) + "".join(rng.choices(CSS, k=2))
        assert isinstance(sanitize("".join(parts)).html, str)
