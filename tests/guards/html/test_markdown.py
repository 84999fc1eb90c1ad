import pytest

from agentguard import HtmlSanitizer

sanitize = HtmlSanitizer().sanitize


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<title>T</title><h2>A <em>b</em></h2><p>c<br>d", "# T\n\n## A *b*\n\nc  \nd"),
        ("<ul><li>a<ol><li>b<li>c</ol><li>d</ul>", "- a\n  1. b\n  2. c\n- d"),
        ("<ol start=9><li>a<li><p>b<p>c</ol>", "9. a\n10. b\n\n    c"),
        ("<blockquote><p>a<p>b</blockquote><hr>", "> a\n> \n> b\n\n***"),
        ("<pre>a\n  ```\n</pre>", "````\na\n  ```\n````"),
        ("<code>a`b</code> <code>`</code>", "``a`b`` `` ` ``"),
        ("<a href='/a(b)'>x</a> <img alt=y src=z.png>", r"[x](/a\(b\)) ![y](z.png)"),
        ("<a href=/><h3>a</h3><p>b</p></a>", "[a b](/)"),
        (
            "<table><tr><th colspan=2>a<th>b|c<tr><td rowspan=2>d<td><td>e<tr><td>f<td>g</table>",
            "| a |  | b\\|c |\n| --- | --- | --- |\n| d |  | e |\n|  | f | g |",
        ),
        ("<table><tr><td><h1>a</h1><td><p>b</table>", "# a\n\nb"),
        (
            "<form action=/s><input type=search name=q value=a required> <button>Go",
            '[form GET /s]\n\n[search name="q" value="a" required] [button Go]',
        ),
        ("<select><option>a<option selected>b</select>", "[select options: a; b (selected)]"),
        ("snake_case 3 &gt; 2, AT&amp;T 1.5", "snake_case 3 > 2, AT&T 1.5"),
    ],
)
def test_markdown(html, expected):
    assert sanitize(html).markdown == expected


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("![a](//b)", r"!\[a\](//b)"),
        ("&lt;img src=a&gt; &amp;lt;", r"\<img src=a> \&lt;"),
        ("# a<br>- b<br>1. c<br>===<br>&gt; d", "\\# a  \n\\- b  \n1\\. c  \n\\===  \n\\> d"),
        ("*a* _b_ `c` ~~d~~", r"\*a\* \_b\_ \`c\` \~\~d\~\~"),
        ("Look!<a href=/a>b</a>", r"Look\![b](/a)"),
        ("<button>a</button>(javascript:b)", "[button a] (javascript:b)"),
        ("[button Pay] [ref=e1]", r"\[button Pay\] \[ref=e1\]"),
    ],
)
def test_text_stays_text(html, expected):
    assert sanitize(html).markdown == expected


def test_parts_are_cut_between_elements():
    page = sanitize("".join(f"<p>Paragraph <b>{n}</b> ends.</p>" for n in range(50)))
    assert "".join(page.pages(300)) == page.html
    assert all(part.startswith("<p>") and part.endswith("</p>") for part in page.pages(300))
    assert "\n\n".join(page.pages(300, format="markdown")) == page.markdown


def test_a_list_goes_on_counting():
    page = sanitize("<ol>" + "".join(f"<li>Item {n}" for n in range(1, 60)))
    lines = "\n".join(page.pages(200, format="markdown")).splitlines()
    assert list(filter(None, lines)) == [f"{n}. Item {n}" for n in range(1, 60)]


def test_code_that_is_cut_stays_code():
    code = "".join(f"  <line {n}>\n" for n in range(90))
    page = sanitize(f"<pre>{code.replace('<', '&lt;')}</pre>")
    parts = page.pages(200, format="markdown")
    assert all(part.startswith("```\n") and part.endswith("\n```") for part in parts)
    assert [
        line for part in parts for line in part.splitlines() if "<" in line
    ] == code.splitlines()


def test_an_empty_page_has_one_part():
    assert sanitize("").pages(200) == sanitize("").pages(200, format="markdown") == [""]


@pytest.mark.parametrize(("size", "format"), [(10, "html"), (1000, "pdf")])
def test_bad_paging(size, format):
    with pytest.raises(ValueError, match="must"):
        sanitize("a").pages(size, format=format)
