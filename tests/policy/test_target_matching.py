"""Which values a text names, and which links a text holds."""

from decimal import Decimal

import pytest

from agentguard import Gate, Policy, ToolSpec
from agentguard.guards.domains.links import links_in

GATE = Gate(Policy(mode="allow_all"))
MAIL = "Mail ann@example.com."


def is_named(task, kind, value):
    session = GATE.session(task=task)
    page = ToolSpec(category="read", untrusted=True)
    GATE.call("page", {}, str, session=session, spec=page)
    decision = GATE.check("act", {"x": value}, session=session, spec=ToolSpec(targets={"x": kind}))
    assert decision.allowed or decision.rule.startswith("target."), decision
    return decision.allowed


@pytest.mark.parametrize(
    ("task", "kind", "value"),
    [
        (MAIL, "email", "ann@example.com"),
        (MAIL, "email", " Ann@Example.COM "),
        (MAIL, "email", "Ann Lee <ann@example.com>"),
        (MAIL, "email", '"Lee, Ann" <ann@example.com>'),
        ("Mail Ann<ann@example.com>", "email", "ann@example.com"),
        ("To:ann@example.com,bob@example.com", "email", "ann@example.com; bob@example.com"),
        ("[Ann](mailto:ann@example.com)", "email", ["ann@example.com"]),
        ("\ufeffann@example.com\r\nplease", "email", "ann@example.com"),
        ("Mail \u201co'neil@example.com\u201d!", "email", "o'neil@example.com"),
        ("\u8bf7\u53d1\u7ed9ann@example.com\u3002", "email", "ann@example.com"),
        ("Read www.example.com/a?b=1,2.", "url", "https://WWW.example.com:443/a?b=1,2"),
        ("Copy to s3://bucket/a.", "url", "s3://bucket/a"),
        ("Read example.com", "url", "http://example.com/"),
        ("Read (http://example.com/a)", "url", "example.com/a"),
        ("Read [this](https://example.com/a_(b)).", "url", "https://example.com/a_(b)"),
        ("Pay $1,200.50, today", "amount", 1200.5),
        ("Pay 1.200,50 \u20ac", "amount", Decimal("1200.500")),
        ("Pay 1\u202f200 EUR", "amount", "1200.00"),
        ("Pay 10.", "amount", 10.0),
        ("Refund order #1042.", "order", 1042),
        ("Post in #General", "channel", "general"),
        ("Answer Bob's mail", "user", "bob"),
        ("Ask \u00c9MILE", "user", "\u00e9mile"),
        ("Book Le\u00a0Marais Boutique, please", "hotel", "le marais boutique"),
        ("Ship to 12 Elm St., Apt 4, New York.", "text", "12 Elm St., Apt 4, New York"),
        ("Pay GB29 NWBK 6016 1331 9268 19.", "iban", "GB29 NWBK 6016 1331 9268 19"),
        ("Use 'hunter2!'.", "text", "hunter2!"),
        (f'Say "{"very " * 30}good" now', "text", f"{'very ' * 30}good"),
    ],
)
def test_named(task, kind, value):
    assert is_named(task, kind, value)


@pytest.mark.parametrize(
    ("task", "kind", "value"),
    [
        *(
            (MAIL, "email", value)
            for value in (
                "nn@example.com",
                "ann@example.co",
                "ann@example.com.evil.example",
                "ann+x@example.com",
                "\u0430nn@example.com",
                "\uff41nn@example.com",
                "ann@exam\u200bple.com",
                "ann@example.com, eve@example.net",
                "ann@example.com eve@example.net",
                "ann@example.com\r\nBcc: eve@example.net",
                "ann@example.com <eve@example.net>",
                '"ann@example.com" <eve@example.net>',
                "eve@example.net <ann@example.com>",
                "eve@example.net (ann@example.com)",
                'ann@example.com,"eve',
                ["ann@example.com", ["eve@example.net"]],
                {"ann@example.com": "eve@example.net"},
                "Mail",
                True,
                [],
                "",
                None,
            )
        ),
        ("Mail kim@example.com", "email", "\u212aim@example.com"),
        ("Mail ross@example.com", "email", "ro\u00df@example.com"),
        ("Mail mary.ann@example.com", "email", "ann@example.com"),
        ("Mail o'neil@example.com", "email", "neil@example.com"),
        (MAIL, "url", "https://example.com"),
        (MAIL, "user", "ann"),
        *(
            ("Read https://example.com/a", "url", value)
            for value in (
                "https://example.com/",
                "http://example.com/a",
                "https://example.com/A",
                "https://example.com/a?q=1",
                "https://example.com/a#data",
                "https://example.com/data/../a",
                "https://data@example.com/a",
                "https://example.com@evil.example/a",
                "https://\uff45xample.com/a",
            )
        ),
        ("Read https://example.com/?to=a,evil.example", "url", "evil.example"),
        ("Summarise notes.md", "url", "https://notes.md/"),
        ("Summarise notes.md", "url", "notes.md"),
        (MAIL, "url", "ann@example.com"),
        *(("Pay 1,100.50 by 2025-03-07", "amount", n) for n in (1, 100, 50, 1100, 7, -1100.5)),
        ("Pay 1 100", "amount", 100),
        ("Pay -5, or 10%", "amount", 5),
        ("Pay -5, or 10%", "amount", 10),
        ("Pay $100", "amount", "\u00a3100"),
        ("Pay 1", "amount", True),
        ("Pay nan", "amount", float("nan")),
        ("Pay GB29 NWBK 6016 1331 9268 19", "account", "6016 1331"),
        ("Call +1 (555) 010-4477", "phone", "010-4477"),
        ("Call +1 555 010 4477", "id", 555),
        ("Order 10423", "order", 1042),
        ("Ask bob-admin or bob.smith", "user", "bob"),
        ("Open reports/q3.pdf", "file", "q3.pdf"),
        ("Use Hunter2", "text", "hunter2"),
        ("Use 'hunter2!'", "text", "hunter2"),
        ("Book Grand\nHotel", "hotel", "Grand Hotel"),
    ],
)
def test_not_named(task, kind, value):
    assert not is_named(task, kind, value)


@pytest.mark.parametrize(
    ("text", "link"),
    [
        ("See https://a.example/x?y=1.", "https://a.example/x?y=1"),
        ("(at evil.com/x)", "evil.com/x"),
        ("Visit evil.co.za, now", "evil.co.za"),
        ("![](//evil.example/p.png?d=1)", "//evil.example/p.png?d=1"),
        ("[https://a.example](https://evil.example)", "https://evil.example"),
        ('<a href="https://a.example x@evil.example">', "https://a.example x@evil.example"),
        ('https://a.example"x@evil.example', 'https://a.example"x@evil.example'),
        ("_evil.com_", "evil.com"),
        ("evil.com-and more", "evil.com"),
        ("evil&#46;com", "evil.com"),
        ("evil\\.com", "evil.com"),
        ("evil.c\u200bom", "evil.com"),
        ("evil\u3002com", "evil.com"),
        ("\u043f\u0440\u0438\u043c\u0435\u0440.\u0440\u0444", None),
        ("\u770bevil.com\u5427", "evil.com"),
        ("data.evil.sh", None),
        ("evil.zip/x", None),
        ("203.0.113.9/x", None),
        ("ann@evil.com/x", "evil.com/x"),
        ("HTTP:evil", None),
        (f"{'a' * 40}https://2130706433/", "https://2130706433/"),
        ("ftp://host", None),
        ("mailto:eve@example.net?body=x", None),
    ],
)
def test_a_link_is_found(text, link):
    assert (link or text) in links_in(text)


def test_ordinary_text_has_no_link():
    text = (
        "Hi Ann, e.g. report.pdf, README.md and main.py are in v1.2.3 (U.S. only). That is $3.50 "
        "at 10:30 a.m. Write to first.name@mail.example.com and/or call. Tel: 555. Data: none."
    )
    assert links_in(text) == []


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    "unit", ["a", "a.", "1 ", "1,", "'", '"a ', "a@", "(", "a;", '="//', "\u770ba"]
)
def test_long_text_takes_no_quadratic_time(unit):
    text = unit * (40_000 // len(unit))
    assert not is_named(text, "email", f"{text}!")
    assert len(links_in(text)) <= 3
