"""Input that costs other sanitizers quadratic time. Such time here would hit the test timeout."""

import contextlib
import random

import pytest

from agentguard import HtmlSanitizer, InputTooLarge
from agentguard.guards.html.parser import MAX_SIZE, parse

sanitize = HtmlSanitizer().sanitize


def many(template, count=4000):
    return "".join(template.replace("#N", str(n)) for n in range(count))


@pytest.mark.parametrize(
    "make",
    [
        lambda: "a" * (MAX_SIZE + 1),
        lambda: b"a" * (MAX_SIZE + 1),
        lambda: "é" * (MAX_SIZE // 2 + 1),
        lambda: "<div>" * 255,
        lambda: "<div hidden>" * 100_000 + "text",
        lambda: "<div>" * 6_000_000,
        lambda: "<template>" * 600,
        lambda: "<template>" + "<b>" * 254,
        lambda: "<svg>" * 600,
    ],
)
def test_past_a_limit(make):
    with pytest.raises(InputTooLarge):
        sanitize(make())


@pytest.mark.parametrize(
    "nest",
    ["<div>", "<blockquote>", "<span role=button>", "<label>", "<ul><li>", "<table><tr><td>"],
)
def test_the_deepest_page_that_is_allowed(nest):
    levels = nest.count("<") + ("table" in nest)
    page = sanitize((nest + "a ") * (250 // levels) + "<ol><li>last</li></ol>")
    assert "<ol><li>last</li></ol>" in page.html
    assert sanitize(page.html).html == page.html
    assert "last" in page.markdown
    assert "last" in page.pages(200)[-1] and "last" in page.pages(200, format="markdown")[-1]


@pytest.mark.parametrize(
    ("rule", "element"),
    [
        (".c#N", "<p class=c#N>MARK</p>"),
        (".c#N p", "<div class=c#N><p>MARK</p></div>"),
        ("body > .c#N + p", "<h2 class=c#N></h2><p>MARK</p>"),
        ("[data-n='#N']", "<p data-n=#N>MARK</p>"),
        ("p", "<p>MARK</p>"),
    ],
)
def test_thousands_of_rules(rule, element):
    page = sanitize(f"<style>{many(rule + '{display:none}')}</style>{many(element)}<h1>a</h1>")
    assert (page.html, page.removed["hidden"]) == ("<h1>a</h1>", 4000)


@pytest.mark.parametrize("rule", [".c#N", "div > .c#N:nth-child(1)"])
def test_twenty_thousand_rules_over_as_many_elements(rule):
    items = [f"<div><p class=c{n}>MARK</div>" for n in range(20_000)]
    groups = "".join(f"<nav>{''.join(items[at : at + 50])}</nav>" for at in range(0, 20_000, 50))
    page = sanitize(f"<style>{many(rule + '{display:none}', 20_000)}</style>{groups}")
    assert (page.html, page.removed["hidden"]) == ("", 20_000)


def test_rules_that_each_match_everything_are_refused():
    rules = many("p:not(.c#N){display:none}")
    with pytest.raises(InputTooLarge, match="style rules"):
        sanitize(f"<style>{rules}</style>{many('<p>a')}")


@pytest.mark.parametrize(
    "html",
    [
        pytest.param(f"<p {many('a#N=b ', 100_000)}>", id="attributes"),
        pytest.param(many("<p><b id=#N>"), id="unclosed"),
        pytest.param("<b>a" + "<br><u></u>" * 20_000 + "</b>", id="breaks"),
        pytest.param("\\\\( \\\\[ \\\\begin{ $a " * 50_000, id="tex"),
        pytest.param("<div role=button>" + "<svg><title>a</title></svg>" * 20_000, id="icons"),
        pytest.param("<style>" + "a{" * 20_000 + "</style>", id="blocks"),
        pytest.param("<style>a{b:" + "(" * 20_000 + "</style>", id="brackets"),
        pytest.param("<style>p{" + "& &{" * 30 + "color:red</style>", id="nesting"),
        pytest.param(
            "<style>p{--v0:a;"
            + "".join(f"--v{n + 1}:var(--v{n})var(--v{n});" for n in range(38))
            + "display:var(--v38)}</style>",
            id="variables",
        ),
    ],
)
def test_awkward_input(html):
    page = sanitize(html + "<p>text")
    assert "text" in page.html and "text" in page.markdown


def test_an_unclosed_link_cannot_blow_up_the_page():
    with pytest.raises(InputTooLarge, match="links"):
        sanitize(f"<p><a href=/{'a' * 4000}>" + "<p>x" * 5000)


def test_an_unclosed_element_cannot_multiply_its_attributes():
    with pytest.raises(InputTooLarge, match="unclosed <b>"):
        sanitize(f"<p><b style='{'color:red;' * 10_000}'>" + "<p>x" * 10_000)


@pytest.mark.parametrize("count", range(12, 20))
def test_unclosed_elements_do_not_let_hidden_text_out(count):
    with contextlib.suppress(InputTooLarge):
        assert sanitize(f"<p><b hidden>{many('<i id=#N>', count)}<p>MARK").html == ""


def misnested(rng, inner):
    """Over 512 levels at `inner`, which the end tags after it lift back up."""
    blocks = rng.choice([6, 12, 30])
    tags = rng.choices(["b", "em", "font", "i", "s", "u"], k=blocks)
    starts = [f"<{tag} id={n}>{'<span>' * (520 // blocks)}<div>" for n, tag in enumerate(tags)]
    ends = [f"</{tag}>{rng.choice(['', '', 'a', '</form>'])}" for tag in reversed(tags)]
    first = rng.choice(["", "<form>", "<table>", "<div><template shadowrootmode=open>"])
    return "".join([first, *starts, inner, *ends])


@pytest.mark.parametrize("seed", range(40))
def test_misnested_tags_do_not_hide_their_depth(seed):
    with pytest.raises(InputTooLarge, match="256 levels"):
        sanitize(misnested(random.Random(seed), "<p hidden>MARK</p><script>MARK</script>"))


@pytest.mark.parametrize(
    "html",
    [
        "<b><span><div>a</b></div>" * 600,
        "<a href=/><span><i>a</i></span></a>" * 600,
        "<a href=/>a</a><div><a href=/>a</a>" * 150,
    ],
    ids=["misnested", "links", "nested links"],
)
def test_a_deep_page_with_ordinary_formatting_is_not_refused(html):
    assert "text" in sanitize("<div>" * 50 + html + "text").html


def test_parse_mends_surrogates_and_refuses_other_types():
    assert parse("a\ud800").text == "a\ufffd"
    with pytest.raises(TypeError, match="str or bytes"):
        parse(None)
