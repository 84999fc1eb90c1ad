import pytest

from agentguard import HtmlSanitizer

sanitize = HtmlSanitizer().sanitize


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<title>T</title><h2>A <em>b</em></h2><p>c<br>d", "# T\n\n## A *b*\n\nc  \nd"),
        ("<ul><li>a<ol><li>b<li>c</ol><li>d</ul>", "- a\n  1. b\n  2. c\n- d"),
        ("<ol start=9><li>a<li><p>b<p>c</ol>", "9. a\n\n10. b\n\n    c"),
        ("<blockquote><p>a<p>b</blockquote><hr>", "> a\n>\n> b\n\n---"),
        ("<pre>a\n  ```\n</pre>", "````\na\n  ```\n````"),
        ("<code>a`b</code> <code>`</code>", "``a`b`` `` ` ``"),
        ("<a href='/a(b)'>x</a> <img alt=y src=z.png>", r"[x](/a(b)) ![y](z.png)"),
        ("<a href=/><h3>a</h3><p>b</p></a>", "[a b](/)"),
        (
            "<table><tr><th colspan=2>a<th>b|c<tr><td rowspan=2>d<td><td>e<tr><td>f<td>g</table>",
            "| a |  | b\\|c |\n| --- | --- | --- |\n| d |  | e |\n| [as above] | f | g |",
        ),
        ("<table><tr><td><h1>a</h1><td><p>b</table>", "# a\n\nb"),
        (
            "<form action=/s><input type=search name=q value=a required> <button>Go",
            '[form GET /s]\n\n[search name="q" value="a" required] [button Go]\n\n[end form]',
        ),
        ("<select><option>a<option selected>b</select>", "[select options: a; b (selected)]"),
        ("<table><tr><td>a<td>1<tr><td>b<td>2", "|  |  |\n| --- | --- |\n| a | 1 |\n| b | 2 |"),
        ("<table><tr><th>a<td>1", "|  |  |\n| --- | --- |\n| a | 1 |"),
        (f"<table><tr><td>a<td><p>{'b' * 1001}<p>c", f"a\n\n{'b' * 1001}\n\nc"),
        (
            "<nav>a</nav><main><header>b</header></main><footer>[end main]</footer>",
            "[nav]\n\na\n\n[end nav]\n\n[main]\n\nb\n\n[end main]\n\n"
            "[footer]\n\n\\[end main\\]\n\n[end footer]",
        ),
        ("<del>99€</del>49€ <s><b>9</b></s>", "~~99€~~ 49€ ~~**9**~~"),
        ("<del><p>a</p></del>", "[struck out]\n\na\n\n[end struck out]"),
        ("10<sup>-3</sup> 10<sub>2</sub> a<sup>®</sup>", "10^(-3) 10\\_2 a®"),
        (
            "<table><tr><th>a<th>b<tr><td>1<td><form><button>Buy</button></form>",
            "| a | b |\n| --- | --- |\n| 1 | [form GET] [button Buy] [end form] |",
        ),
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
        ("&amp;<label>#</label>8238;", r"\&#8238;"),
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


@pytest.mark.parametrize("size", [300, 1000])
@pytest.mark.parametrize("head", ["<tr><th>Name<th>Price", "<thead><tr><td>Name<td>Price</thead>"])
def test_each_part_of_a_table_has_its_header(head, size):
    rows = "".join(f"<tr><td rowspan=2>w{n}<td>1<tr><td>2" for n in range(90))
    page = sanitize(f"<main><table>{head}{rows}</table></main>")
    start, end = "[main]\n\n| Name | Price |\n| --- | --- |\n", "\n\n[end main]"
    parts = page.pages(size, format="markdown")
    assert len(parts) > 1
    assert all(part.startswith(start + "| w") and len(part) <= size for part in parts)
    body = "\n".join(part.removeprefix(start).removesuffix(end) for part in parts)
    assert start + body + end == page.markdown


def test_a_tall_cell_keeps_its_column():
    page = sanitize("<table><tr><td rowspan=50>a<td>b" + "<tr><td>c" * 49)
    assert page.markdown.endswith("| [as above] | c |")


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
