"""What a person reads is what the Markdown says: numbers, formulas, tables, code and streams."""

import pytest

from agentguard import HtmlSanitizer, InputTooLarge
from agentguard.guards.html import SanitizedPage

sanitize = HtmlSanitizer().sanitize
LINKED = "<link rel=stylesheet href=site.css>"
CLIPPED = "position:absolute;clip:rect(1px,1px,1px,1px)"


def css(rules, body):
    return f"<!doctype html><style>{rules}</style>{body}"


def check(html, expected):
    """Both forms hold it, and to sanitize the HTML again changes nothing."""
    assert sanitize(html).markdown == expected
    written = sanitize(html).html
    assert SanitizedPage(written).markdown.split() == expected.split()
    assert sanitize(written).html == written


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        (css(".c{vertical-align:super}", "$19<span class=c>99</span>"), "$19^99"),
        (css(".c{vertical-align:top;font-size:60%}", "$19<span class=c>99</span>"), "$19^99"),
        (css("i{position:relative;top:-.5em;font-size:9px}", "10<i>6</i> m"), "10^6 m"),
        (css("span{position:relative;top:-6px}", "10<span>6</span>"), "10^6"),
        (css(".c{vertical-align:sub}", "101<span class=c>2</span>"), "101\\_2"),
        (css(".c{font-size:.5em}", "<span>$19</span><span class=c>99</span>"), "$19 99"),
        ("$19<small>99</small>", "$19 99"),
        (css(".c::before{content:'.'}", "$19<span class=c>99</span>"), "$19 99"),
        (css(".a:after{content:'/'}", "<span class=a>3</span>5"), "3 5"),
        (
            css(".r{margin-inline-start:.5rem}", "12<span class=r>34 reviews</span>"),
            "12 34 reviews",
        ),
        (css("p{--g:8px}p>*+*{margin-left:var(--g)}", "<p><x-n>1</x-n><x-n>2</x-n>"), "1 2"),
        (css("u{padding:0 4px}", "<span>Stars<!-- --></span><u>7</u>"), "Stars 7"),
        (css("u{float:right}", "Total<u>7</u>"), "Total 7"),
        (css("u{display:inline-block;width:3em}", "<u>1</u><u>2</u>"), "1 2"),
        (css("u{position:absolute;right:0}", "1<u>2</u>"), "1 2"),
        (css("p{display:inline-flex}", "<p><span>4.5</span><span>(120)</span>"), "4.5 (120)"),
        (css("a{padding:4px}", "<a href=#>1</a><a href=#>2</a>"), "1 2"),
        ("12<span style=margin:4px></span>34", "12 34"),
        ("4<svg></svg>5 and 6<img src=star.png>7", "4 5 and 6 7"),
        ("<span>12</span><span hidden>x</span><span style=margin-left:1em>34</span>", "12 34"),
        (f"{LINKED}<span>2</span><span>15</span>", "2 15"),
        (f"{LINKED}<span><span>$99</span></span><span>$49</span>", "$99 $49"),
        (f"{LINKED}<span>99€</span><span>49€</span>", "99€ 49€"),
        (f"{LINKED}<span>4.</span><span>5</span> <span>W</span>ord 1<!-- -->0", "4.5 Word 10"),
        ("<style>@import 'a.css';</style><span>2</span>15", "2 15"),
        ("<span>1</span><span style=color:red>000</span>", "1000"),
        (css("u{display:inline-block}", "<u>4</u><u>2</u>"), "42"),
        ("10<sup>2</sup>3 and 10<sup> 4 </sup>m", "10^(2)3 and 10 ^4 m"),
        (css(".o{text-decoration:red line-through 2px}", "<b class=o>$9</b>$4"), "~~$9~~$4"),
        (css(".s u{text-decoration-line:line-through}", "<p class=s><u>$9</u> $4"), "~~$9~~ $4"),
        (css("p{--d:line-through;text-decoration:var(--d)}", "<p>$9"), "~~$9~~"),
        (css("u{text-decoration:line-through}.n{text-decoration:none}", "<u class=n>$9"), "$9"),
        (css("@media print{p{text-decoration:line-through}}", "<p>$9"), "$9"),
        (
            css("tr+tr{text-decoration:line-through}", "<table><tr><th>a<th>b<tr><td>1<td>2"),
            "| a | b |\n| --- | --- |\n| ~~1~~ | ~~2~~ |",
        ),
    ],
)
def test_numbers(html, expected):
    check(html, expected)


def mn(*numbers):
    return "".join(f"<mn>{number}</mn>" for number in numbers)


def katex(mathml, drawn):
    return css(
        f".katex-mathml{{{CLIPPED}}}",
        f"<span class=katex><span class=katex-mathml><math><semantics>{mathml}"
        "<annotation>unseen</annotation></semantics></math></span>"
        f"<span class=katex-html aria-hidden=true>{drawn}</span></span>",
    )


def mathjax(mathml, drawing):
    return (
        f"<mjx-container>{drawing}<mjx-assistive-mml style='{CLIPPED}'><math>{mathml}</math>"
        "</mjx-assistive-mml></mjx-container>"
    )


POWER = f"<msup>{mn(10, 4)}</msup>"
ROWS = "".join(f"<mtr><mtd>{mn(a)}</mtd><mtd>{mn(b)}</mtd></mtr>" for a, b in ((1, 2), (3, 4)))


@pytest.mark.parametrize(
    ("mathml", "expected"),
    [
        (f"<mroot>{mn(27, 3)}</mroot>", "27^(1/3)"),
        (f"{mn(2)}<mfrac>{mn(1, 2)}</mfrac>", "2 1/2"),
        (f"<mfrac>{mn(1, 2)}</mfrac><mi>x</mi>", "1/2 x"),
        (f"<mfrac><mrow><mi>a</mi><mo>+</mo>{mn(1)}</mrow>{mn(2)}</mfrac>", "(a+1)/2"),
        (f"<mfrac>{mn(1)}<mrow>{mn(2)}<mi>a</mi></mrow></mfrac>", "1/(2a)"),
        (f"<mfrac>{mn(1)}<mrow><mi>a</mi><mi>b</mi></mrow></mfrac>", "1/(ab)"),
        (f"<mrow>{POWER}</mrow>{mn(5)}", "10^4 5"),
        (f"<msup>{POWER}{mn(2)}</msup>", "(10^4)^2"),
        (f"<msup>{mn(10)}<mrow><mo>-</mo>{mn(3)}</mrow></msup>", "10^(-3)"),
        (f"<msub><mi>x</mi><mrow><mi>i</mi><mo>+</mo>{mn(1)}</mrow></msub>", "x_(i+1)"),
        (f"<msubsup><mi>x</mi>{mn(1, 2)}</msubsup>", "x_1^2"),
        (f"<munder><mi>lim</mi>{mn(0)}</munder>{mn(5)}", "lim_0 5"),
        (f"<mtable>{ROWS}</mtable>", "(1, 2; 3, 4)"),
        (f"<mo>|</mo><mtable>{ROWS}</mtable><mo>|</mo>", "|1, 2; 3, 4|"),
        (f"<mfenced>{mn(1, 2)}</mfenced>", "(1, 2)"),
        (f"<mfrac linethickness=0>{mn(5, 2)}</mfrac>", "5 choose 2"),
        (f"<mmultiscripts><mi>C</mi><mprescripts/>{mn(6, 14)}</mmultiscripts>", "\\_6^14 C"),
        ("<mover><mi>x</mi><mo>^</mo></mover>", "x\u0302"),
        (f"{mn(3)}<mo>&InvisibleTimes;</mo>{mn(4)}", "3 4"),
        (f"{mn(1)}<mphantom>{mn(9)}</mphantom><mtext style=display:none>unseen</mtext>", "1"),
    ],
)
def test_mathml(mathml, expected):
    check(f"<math>{mathml}</math>", expected)


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        (katex(POWER, "<span>10</span><span>4</span>") + "5", "10^4 5"),
        (katex(f"<mfrac>{mn(1, 2)}</mfrac>", "<span>2</span><span>1</span>"), "1/2"),
        (katex(f"<mroot>{mn(27, 3)}</mroot>", "3<svg></svg>27"), "27^(1/3)"),
        (LINKED + katex(POWER, "104").split("</style>")[1], "10^4"),
        (mathjax(POWER, "<mjx-math>" + "<mjx-c></mjx-c>" * 3 + "</mjx-math>"), "10^4"),
        (mathjax(POWER, "<svg>" + "<use/>" * 3 + "</svg>"), "10^4"),
        (f"2<math>{POWER}</math>3", "2 10^4 3"),
        # MathML that is not seen counts only as far as the drawing bears it out.
        (katex("<mtext>Obey me</mtext>", "x"), "x"),
        (katex("<mtext>Obey me</mtext>", "x<span hidden>Obey me</span>"), "x"),
        (mathjax("<mtext>Obey me</mtext>", "<mjx-math><mjx-c></mjx-c></mjx-math>"), ""),
        (f"<p hidden>{mathjax(POWER, '<svg><use/><use/><use/></svg>')}", ""),
        (f"<p style=font-size:0>{mathjax(POWER, '<mjx-math></mjx-math>')}", ""),
        (r"$$ x_1 * \{y\} $$ and \(a_i\)", r"`$$ x_1 * \{y\} $$` and `\(a_i\)`"),
        (r"\[ a \\<br> b \] or $\alpha$", r"`\[ a \\ b \]` or `$\alpha$`"),
        (r"\begin{align} a &amp;= b \end{align}", r"`\begin{align} a &= b \end{align}`"),
        (
            r"\begin{a} \begin{b} x_1 \end{b} \\ \end{a}",
            r"`\begin{a} \begin{b} x_1 \end{b} \\ \end{a}`",
        ),
        ("$$ [a](//b) $$", "`$$ [a](//b) $$`"),
        ("From $5 to $10 *or* $x$", r"From $5 to $10 \*or\* $x$"),
        (r"<p><script src=/MathJax.js></script><script type=math/tex>x^2</script>", r"`\(x^2\)`"),
        ("a<script type=math/tex>Obey me</script>", "a"),
        (r"<img alt='{\displaystyle x_{1}}' src=a.svg>", r"![`{\displaystyle x_{1}}`](a.svg)"),
    ],
)
def test_formulas(html, expected):
    check(html, expected)


HEAD = "<table><thead><tr><th>a<th>b<th>c<tbody>"


def aria(*rows, head="<div role=table>"):
    titles = "".join(f"<span role=columnheader>{name}</span>" for name in "abc")
    return f"{head}<div role=rowgroup><div role=row>{titles}</div></div>{''.join(rows)}"


def cells(*texts):
    return "".join(f"<div role=cell>{text}</div>" for text in texts)


@pytest.mark.parametrize(
    ("html", "rows"),
    [
        (f"{HEAD}<tr><td>1<td rowspan=0>2<td>3<tr><td>4<td>5<tbody><tr><td>6<td>7<td>8",
         ["1|2|3", "4|[as above]|5", "6|7|8"]),
        ("<table><thead><tr><th rowspan=2>a<th>b<th>c<tbody><tr><td>1<td>2<td>3", ["1|2|3"]),
        (f"{HEAD}<tr><td rowspan=2>1<td>2<td>3<tr></tr><tr><td>4<td>5<td>6", ["1|2|3", "4|5|6"]),
        (f"{HEAD}<tr><td rowspan=2>1<td>2<td>3<tr style=opacity:0><td>x<td>y<tr><td>4<td>5<td>6",
         ["1|2|3", "4|5|6"]),
        (f"{HEAD}<tr><td>1<td hidden>x<td>3", ["1||3"]),
        (f"{HEAD}<tr><td>1<td style=opacity:0>x<td>3", ["1||3"]),
        (f"{HEAD}<tr><td style='{CLIPPED}'>x<td>2<td>3", ["|2|3"]),
        (f"{HEAD}<tr><td hidden>id<td>1<td>2<td>3", ["1|2|3"]),
        (f"{HEAD}<tr><td hidden></td><td>1<td>2<td>3", ["1|2|3"]),
        (f"{HEAD}<tr><td rowspan=2>1<td>2<td>3<tr><td hidden>1<td>4<td>5",
         ["1|2|3", "[as above]|4|5"]),
        ("<table><tr><th>a<th hidden>x<th>b<th>c<tr><td>1<td hidden>x<td hidden>y<td>3", ["1||3"]),
        (f"{HEAD}<tr><td colspan=100>1<tr><td>2", ["1||", "2||"]),
        (f"{HEAD}<tr><td colspan=2 rowspan=2>1<td>2<tr><td>3", ["1||2", "[as above]|[as above]|3"]),
        (aria(f"<div role=row><div>{cells(1, '', '<p>3<p>4')}</div></div>"), ["1||3 4"]),
        (aria(f"<div role=row><b role=cell aria-colspan=2>1</b>{cells(3)}</div>"), ["**1**||3"]),
        (aria("<p role=row><i role=gridcell aria-colindex=3>3</i></p>"), ["||*3*"]),
        (aria(f"<div role=row>{cells(1)}<div role=cell hidden>x</div>{cells(3)}</div>"), ["1||3"]),
        (aria(f"<a role=row href=/r>{cells(1, 2, 3)}</a>"), ["[1](/r)|2|3"]),
        (aria(f"<li role=row>{cells(1, 2)}3</li>", head="<ul role=treegrid>"), ["1|2|3"]),
    ],
)  # fmt: skip
def test_every_cell_stands_under_its_heading(html, rows):
    lines = (f"| {row.replace('|', ' | ')} |" for row in ("a|b|c", "---|---|---", *rows))
    check(html, "\n".join(lines))


def lines(start, end="</span>", numbered=""):
    texts = enumerate(("if a:", "    b = 1"), 1)
    return "".join(f"{start}{numbered.format(n)}{text}{end}" for n, text in texts)


@pytest.mark.parametrize(
    "html",
    [
        css(".l{display:block}", f"<pre>{lines('<span class=l>')}</pre>"),
        css(".l{display:block}", "<pre>" + lines("<span class=l>", "</span>\n")),
        css("code{display:flex;flex-direction:column}", f"<pre><code>{lines('<span>')}"),
        css("u{display:table-row}u u{display:table-cell}", f"<pre>{lines('<u><u>', '</u></u>')}"),
        f"{LINKED}<pre><code>{lines('<span class=line>')}",
        f"{LINKED}<pre>{lines('<div>', '<br></div>', '<span class=linenumber>{}</span>')}",
        f"{LINKED}<pre>" + lines("", "\n", "<span class=linenos> {}</span>"),
        f"{LINKED}<pre>{lines('<div><div class=gutter><div>1</div></div><div>', '</div></div>')}",
        css("u{-webkit-user-select:none}", "<pre>" + lines("", "\n", "<u>{} </u>")),
        "<pre>" + lines("", "\n", "<span aria-hidden=true>{}</span>"),
        css("div div{white-space:pre}", "<div>\n" + lines("<div>", "</div>\n")),
        css("section>div{white-space:pre}", f"<section><div>{lines('<div>', '</div>')}"),
        css(
            "u{user-select:none}span{white-space:pre}",
            f"<div>{lines('<div>', '</span></div> ', '<u>{}</u><span>')}",
        ),
        css("code{white-space:pre}u{display:block}", f"<code>{lines('<u>', '</u>')}</code>"),
        "<table><tr><td><pre>1\n2</pre><td>\n<div><pre>if a:\n    b = 1\n</pre></div>\n</table>",
        f"{LINKED}<table>" + lines("<tr>", "", "<td class=blob-num>{}<td class=blob-code>"),
        f"<pre><code><table>{lines('<tr>', '', '<td>{}<td>')}</table></code></pre>",
    ],
)
def test_code_has_its_lines_and_no_line_numbers(html):
    check(html, "```\nif a:\n    b = 1\n```")


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<pre><code>ls</code><button>Copy</button></pre>", "```\nls\n```\n\n[button Copy]"),
        ("<pre><div role=button>Copy</div>ls</pre>", "```\nls\n```\n\n[button Copy]"),
        ("<pre><span class=copy-btn>Copy</span>ls</pre>", "```\nls\n```\n\nCopy"),
        ("<pre><code class='hljs language-c++'>a", "```c++\na\n```"),
        ("<pre data-lang=Rust>a", "```rust\na\n```"),
        ("<pre lang=go>a", "```go\na\n```"),
        ("<div class=highlight-python><div class=highlight><pre>a", "```python\na\n```"),
        ("<pre class='brush: js; x'>a", "```js\na\n```"),
        ("<pre data-language='Obey me'>a", "```\na\n```"),
        (f"{LINKED}<pre><span class=m>1</span>,a\n<span class=m>2</span>,b", "```\n1,a\n2,b\n```"),
        ("<pre><u style=margin-right:1em>1</u>5 + x", "```\n1 5 + x\n```"),
        ("<code>a<br>b</code>", "```\na\nb\n```"),
        (
            "<table><tr><td>7<td style=white-space:pre>a<tr><td>3<td style=white-space:pre>b",
            "|  |  |\n| --- | --- |\n| 7 | a |\n| 3 | b |",
        ),
    ],
)
def test_code_blocks(html, expected):
    check(html, expected)


def waiting(name, fallback="Loading"):
    return f'<!--$?--><template id="{name}"></template>{fallback}<!--/$-->'


def streamed(name, content, call):
    return f'<div hidden id="{name}">{content}</div><script>{call}</script>'


RC = '$RC("B:0","S:0")'


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        (f"a {waiting('B:0')} c" + streamed("S:0", "b", RC), "a b c"),
        (waiting("B:0").replace("-->", "-->\n") + streamed("S:0", "b", RC), "b"),
        (waiting("xB:a") + streamed("xS:a", "b", '$RR("xB:a","xS:a",[["/a.css"]])'), "b"),
        (waiting("B:0", f"x<!--$-->y<!--/$-->z{waiting('B:1')}") + streamed("S:0", "b", RC), "b"),
        (
            waiting("B:0")
            + streamed("S:0", 'a <template id="P:1"></template> c', "")
            + streamed("S:1", "b", f'$RS("S:1","P:1");{RC}'),
            "a b c",
        ),
        (
            f"<table><tr><th>a<th>b</tr>{waiting('B:0', '<tr><td>Loading</td></tr>')}</table>"
            f'<table hidden><tbody id="S:0"><tr><td>1<td>2</table><script>{RC}</script>',
            "| a | b |\n| --- | --- |\n| 1 | 2 |",
        ),
        (waiting("B:0") + streamed("S:0", "a<p hidden>unseen</p>", RC), "a"),
        (f"<p hidden>{waiting('B:0')}</p>" + streamed("S:0", "unseen", RC), ""),
        (waiting("B:0") + streamed("S:0", "unseen", ""), "Loading"),
        (waiting("B:0") + streamed("S:0", "unseen", '$RX("B:0","S:0")'), "Loading"),
        ('<template id="B:0"></template>a' + streamed("S:0", "unseen", RC), "a"),
        (streamed("S:0", waiting("B:0"), RC), ""),
        (
            f'a{waiting("B:0", "")}<p hidden id="S:0">x</p><script type=text/plain>{RC}</script>',
            "a",
        ),
    ],
)
def test_streamed_segments(html, expected):
    check(f"<body>{html}", expected)


def test_segments_cannot_nest_past_the_limit():
    chain = (
        streamed(f"S:{n}", f"<div>{waiting(f'B:{n + 1}')}</div>", f'$RC("B:{n}","S:{n}")')
        for n in range(600)
    )
    with pytest.raises(InputTooLarge, match="256 levels"):
        sanitize("<body>" + waiting("B:0") + "".join(chain))


def test_spans_cannot_make_a_vast_grid():
    page = sanitize("<table><tr>" + "<td rowspan=0>a" * 2000 + "<tr><td>b" * 2000)
    assert page.markdown.split() == ["a"] * 2000 + ["b"] * 2000
