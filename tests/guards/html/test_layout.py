import pytest

from agentguard import HtmlSanitizer

sanitize = HtmlSanitizer().sanitize
SPOKEN = 'style="position:absolute;clip:rect(0,0,0,0)"'


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<div style='display: flex'><span>Qty</span><span>2</span>15</div>", "Qty 2 15"),
        ("a<span style=display:inline-grid><b>1</b><b>2</b></span>", "a <b>1</b> <b>2</b>"),
        ("<span style=display:block>one</span>two", "one<br>two"),
        ("<span style=display:inline-block>o</span>ne", "one"),
        (
            "<pre>" + "<span style=display:flex><span>a</span><span>()\n</span></span>" * 2,
            "<pre>a()\na()\n</pre>",
        ),
        (
            "<span style=text-decoration:line-through>$99</span> $49"
            "<span style=vertical-align:super>99</span>",
            "<del>$99</del> $49<sup>99</sup>",
        ),
        ("<style>.r{display:flex}</style><p class=r>Qty<span>2</span><span>15", "<p>Qty 2 15</p>"),
        ("<style>.b{display:block}</style><span class=b>a</span><span>b</span>", "a<br>b"),
        ("<style>span{display:block}.i{display:inline}</style>a<span class=i>b</span>", "ab"),
        ("<span style=background:url(line-through.png)>9</span>", "9"),
        (
            "<div style=visibility:hidden><svg aria-label=unseen></svg>"
            "<span style=visibility:visible>a",
            "a",
        ),
        ("<math><semantics><mi>a</mi><mi>unseen</mi></semantics></math><meter>unseen", "a"),
        ("<svg role=img aria-label=No></svg>", '<img alt="No">'),
        ("<svg><title>Yes</title><text>unseen</text></svg>", '<img alt="Yes">'),
        ("<span role=img aria-label='3 stars'><i></i></span>", '<img alt="3 stars">'),
        ("<span role=img aria-label=unseen>★★</span>", "★★"),
        ("<svg hidden aria-label=unseen></svg><svg aria-hidden=true aria-label=unseen></svg>", ""),
        ("<svg width=0 aria-label=unseen></svg><svg><symbol><title>unseen", ""),
        ("<span role=img aria-label=unseen style=opacity:0></span>", ""),
        (
            "<div role=button><svg aria-label=Close></svg></div>",
            '<span aria-label="Close" role="button"></span>',
        ),
        (
            f"<table><td><svg></svg><span {SPOKEN}>No</span><td><span {SPOKEN}>unseen</span>",
            '<table><tbody><tr><td><img alt="No"></td><td></td></tr></tbody></table>',
        ),
        (
            "<math><msup><mi>c</mi><mn>2</mn></msup><mfrac><mn>1</mn><msqrt><mi>x</mi></msqrt>",
            "c^2 1/√(x)",
        ),
    ],
)
def test_looks_that_carry_meaning_stay(html, expected):
    assert sanitize(html).html == expected
    assert sanitize(expected).html == expected


@pytest.mark.parametrize(
    ("html", "notice"),
    [
        (
            "<title>App</title><div id=root></div><script>a()</script>",
            "Nothing visible is left; the page may need its scripts to show anything.",
        ),
        ("<p>Pay here<iframe src=/pay></iframe>", "Left out: 1 frame or player."),
        ("<p>a<script>b()</script>", ""),
        ("", ""),
    ],
)
def test_missing_content_is_never_silent(html, notice):
    assert sanitize(html).notice == notice
