import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentguard import DomainMatcher, FormClassifier, InputTooLarge, Run, Submit, judge

PAGE = "https://example.com/docs/page?x=1"
Q = "<input name=q>"


def read(html, url=PAGE):
    (form,) = FormClassifier().classify(html, url=url)
    return form


@pytest.mark.parametrize(
    "html",
    [
        f"<form>{Q}",
        "<form><input type=SEARCH name=x>",
        "<form role=search><input name=x>",
        "<form><input name=keys id=edit-keys><button>Update results</button>",
        "<search><form><input name=x></form></search>",
        "<form>Search: <input name=x>",
        "<form action=/s><input name=x><button><img alt=Search></button>",
        "<label for=x>Rechercher</label><form><input id=x name=x>",
        "<p id=l>Искать</p><form><input aria-labelledby=l name=x>",
        "<form><input name=x placeholder=サイト内検索>",
        "<form><input name=x><input type=submit value=BÚSQUEDA>",
        "<form><input name=x><button>검색</button>",
        "<form action=/%E6%90%9C%E7%B4%A2><input name=x>",
        "<form action=/search><textarea name=q></textarea>",
        "<form action=/contacts/search><input name=x><button>Search contacts</button>",
        "<form action=/blog-index class=enable-tooltips><input name=q>",
        "<form><input name=q placeholder='Search by name or email'>",
        f"<form>{Q}<input type=checkbox name=in_comments>",
        f"<form>{Q}<input type=hidden name=post_type value=product><input type=hidden name=cc>",
        f"<form>{Q}<input type=hidden name=_method value=get>",
        f"<form>{Q}<button type=button>Cancel</button><button>Go</button>",
        f"<form action=/search>{Q}<button>Go</button><button formaction=/search/images>Images",
        "<form action=/search><input name=checkin type=date><input name=checkout type=date>",
        f"<form action=/runSearch>{Q}<input type=hidden name=reset value=1><input type=reset>",
        f"<form action=/share/find>{Q}",
        "<form action=/cars><select name=make></select><input name=max_price>",
    ],
)
def test_searches_are_allowed(html):
    form = read(html)
    assert (form.kind, form.method, form.decision.rule) == ("search", "GET", "form.safe_search")
    assert form.decision.allowed
    assert not form.sensitive


@pytest.mark.parametrize(
    ("html", "rule"),
    [
        ("<form><input name=x><button>Go</button>", "not_search"),
        ("<form id=research><input name=x placeholder='such as a name'>", "not_search"),
        ("<form action=/search><input type=hidden name=x><button>Search</button>", "not_search"),
        ("<form action=/search><select name=sort></select>", "not_search"),
        (f"<form role=search action=/account/deleteUser>{Q}", "not_search"),
        (f"<form action=/%64elete/search>{Q}", "not_search"),
        (f"<form action=/cart/add>{Q}", "not_search"),
        (f"<form action=/logout>{Q}", "not_search"),
        (f"<form action=/device/reset>{Q}", "not_search"),
        (f"<form action=/jobs/run.php>{Q}", "not_search"),
        (f"<form>{Q}<input type=hidden name=cmd value=flush_cache>", "not_search"),
        (f"<form class=delete-form>{Q}", "not_search"),
        (f"<form>{Q}<input type=hidden name=do value=del>", "not_search"),
        (f"<form>{Q}<input type=hidden name=z value=unsubscribe>", "not_search"),
        (f"<form>{Q}<select name=action><option>view<option>delete</select>", "not_search"),
        (f"<form>{Q}<input type=hidden name=csrfmiddlewaretoken>", "not_search"),
        (f"<form>{Q}<input name=amount>", "not_search"),
        (f"<form>{Q}<input name=checkout type=hidden>", "not_search"),
        (f"<form>{Q}<input type=email name=x>", "not_search"),
        (f"<form>{Q}<textarea name=body></textarea>", "not_search"),
        (f"<form>{Q}<button>Search</button><button>Lö&shy;schen</button>", "not_search"),
        (f"<form>{Q}<button>Search and delete</button>", "not_search"),
        (f"<form>{Q}<input type=PassWord name=x>", "sensitive"),
        (f"<form>{Q}<input name=userPwd>", "sensitive"),
        (f"<form>{Q}<input type=file name=x>", "sensitive"),
        (f"<form>{Q}<input name=x autocomplete=one-time-code>", "sensitive"),
        (f"<form>{Q}<input name=x autocomplete='billing cc-number'>", "payment"),
        (f"<form method=post>{Q}", "method"),
        (f"<form method=dialog>{Q}", "method"),
        (f"<form>{Q}<input name=_method value=get>", "method"),
        (f"<form>{Q}<select name=_METHOD><option>PUT</select>", "method"),
        (f"<form>{Q}<button>Go</button><button name=_method value=put>X</button>", "method"),
        (f"<form>{Q}<button>Go</button><button formmethod=post>X</button>", "submitter"),
        (f"<form>{Q}<button>Go</button><button formaction=/other>X</button>", "submitter"),
        (f"<form>{Q}<button>Go</button><input type=image formaction=//b.test/search>", "submitter"),
        (f"<form action=' java\nscript:search()'>{Q}", "destination"),
        (f"<form action=mailto:search@example.com>{Q}", "destination"),
        (f"<form action=https://a:b@example.com/search>{Q}", "destination"),
        (f"<form action=http://[/search>{Q}", "destination"),
        (f"<base href=ftp://example.com/><form action=search>{Q}", "destination"),
        (f"<table><form><tr><td>{Q}<link agentguard-at=40><input type=password>", "unreadable"),
    ],
)
def test_everything_else_asks(html, rule):
    decision = read(html).decision
    assert (decision.verdict, decision.rule) == ("ask", f"form.{rule}")
    assert all(finding.waivable for finding in decision.findings)


@pytest.mark.parametrize(
    ("kind", "inside"),
    [
        ("search", Q),
        ("login", "<input name=user><input type=password name=p>"),
        ("login", "<input type=email name=id><button>Sign in</button>"),
        ("registration", "<input name=user><input type=password><input type=password>"),
        ("registration", "<input type=email><input type=password><button>Crear cuenta</button>"),
        ("password_recovery", "<input type=email><button>Passwort vergessen</button>"),
        ("contact", "<input name=name><input name=email><textarea name=x></textarea>"),
        ("mailing_list", "<input type=email><button>S'abonner</button>"),
        ("order", "<input name=qty><button>В корзину</button>"),
        ("order", "<input name=cardNumber><input name=cvv>"),
        ("upload", "<input type=file name=x><button>Go</button>"),
        ("other", "<input type=radio name=x><button>Vote</button>"),
    ],
)
def test_kinds(kind, inside):
    assert read(f"<form method=post>{inside}</form>").kind == kind


@pytest.mark.parametrize(
    ("html", "payment", "sensitive"),
    [
        ("<form><label>Kreditkartennummer <input name=x></label>", True, True),
        ("<form><input name=credit_card>", True, True),
        ("<form><input name=iban>", True, True),
        ("<form><input name=account_number><input name=amount>", True, True),
        ("<form action=https://www.paypal.com/cgi-bin/webscr><input type=image>", True, True),
        ("<form><button>A</button><button formaction=https://paypal.com/>B</button>", True, True),
        ("<form><script src=//checkout.stripe.com/checkout.js></script>", True, True),
        ("<form><input name=account_number><input type=password>", False, True),
        ("<form action=https://notpaypal.com/><input name=x>", False, False),
        ("<form><input name=to><input name=cc><textarea></textarea>", False, False),
        ("<form><input name=qty><button>Add to cart</button>", False, False),
    ],
)
def test_payment_and_sensitive(html, payment, sensitive):
    form = read(html)
    assert (form.payment, form.sensitive) == (payment, sensitive)


def test_a_search_on_a_processors_own_site_is_no_payment():
    assert read(f"<form action=/search>{Q}", "https://docs.stripe.com/").decision.allowed


@pytest.mark.parametrize(
    ("html", "method"),
    [
        ("<form method=post><input type=hidden name=_method value=patch>", "PATCH"),
        ("<form method=post action=/x?_method=DELETE>", "DELETE"),
        (f"<form method=post>{Q}<input type=hidden name=_method value=get>", "POST"),
        ("<form method=post><input type=hidden name=_method value=put disabled>", "POST"),
    ],
)
def test_method_overrides(html, method):
    form = read(html)
    assert (form.method, form.decision.allowed) == (method, False)


def test_reasons_name_evidence_and_no_values():
    assert "the field `q`" in read(f"<form>{Q}").decision.reason
    reason = read("<form><input type=password name='p\x1b[2J' value=hunter2>").decision.reason
    assert "of type `password`" in reason
    assert reason.isprintable()
    assert "hunter2" not in reason


def test_as_a_guard_with_the_domain_matcher():
    guards = [FormClassifier(), DomainMatcher(allow=["example.com"])]
    assert judge([Submit(read(f"<form>{Q}")), Run("ls")], guards).allowed
    assert judge([Submit(read(f"<form action=//other.test>{Q}"))], guards).verdict == "deny"
    (finding,) = judge([Submit(read(f"<form method=post>{Q}"))], guards).findings
    assert (finding.verdict, finding.rule, finding.waivable) == ("ask", "form.method", True)
    with pytest.raises(dataclasses.FrozenInstanceError):
        read("<form>").method = "GET"


def test_without_a_usable_page_url():
    form = read(f"<form action=/search>{Q}", None)
    assert (form.action, form.decision.allowed) == ("/search", True)
    assert read("<base href=https://b.test/a/><form action=s>", None).action == "https://b.test/a/s"
    assert read(f"<form action=/search>{Q}", "example.com").decision.rule == "form.destination"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1251"])
def test_bytes_read_as_text_does(encoding):
    html = "<table><form>\r\n<tr><td><input name=x><button>Найти</button></form><input type=file>"
    declared = "<meta charset=windows-1251>" if encoding == "cp1251" else ""
    assert read((declared + html).encode(encoding)) == read(html)
    assert read(html).decision.allowed


@pytest.mark.parametrize(
    "html",
    ["<div>" * 300, "<form>" + Q * 20_001, "<form>" + "</form>" * 20_001, " " * (33 << 20)],
    ids=["depth", "controls", "end tags", "size"],
)
def test_limits(html):
    with pytest.raises(InputTooLarge):
        FormClassifier().classify(html)


PIECES = [
    *("<form>", "</form>", "<form id=a action=\ud800>", "<table>", "</table>", "<td>", "<div>"),
    *("</div>", "<template>", "</template>", "<svg>", "<!--", "-->", "<select>", "<textarea>"),
    *("<input ", "'", ">", "<b>", "</b>", "<label>", "<base href=//[>", "<button>", "\0", Q),
    *("<input form=a>", "<template shadowrootmode=open>", "<frameset>", "<noscript>"),
]


@given(st.lists(st.sampled_from(PIECES), max_size=25), st.none() | st.text() | st.just(PAGE))
def test_broken_markup_gets_an_answer(pieces, url):
    for form in FormClassifier().classify("".join(pieces), url=url):
        assert form.decision.reason.isprintable()
        assert not form.decision.allowed or Q in pieces


@pytest.mark.parametrize(
    ("html", "reason"),
    [
        ("<form><input type=email name=email>", "(the field `email` of type `email`)."),
        ("<form><input name=q><input type=checkbox name=deleted>", "(the field `deleted`)."),
        ("<form action=/unsubscribe><input name=q>", "(`unsubscribe` in the destination)."),
        (
            "<form method=post><input name=n autocomplete=cc-number>",
            "This order form takes a payment (the field `n` for `cc-number`); its method is POST.",
        ),
    ],
)
def test_a_reason_says_each_thing_once(html, reason):
    (form,) = FormClassifier().classify(html, url=PAGE)
    assert form.decision.verdict == "ask"
    assert form.decision.reason.endswith(reason)


@pytest.mark.parametrize(
    "more",
    [
        "<input name=api_key>",
        "<input type=hidden name=access_token value=a>",
        "<input name=a style=-webkit-text-security:disc>",
        "<button>Run SQL</button>",
    ],
)
def test_a_query_with_a_key_or_a_command_asks(more):
    (form,) = FormClassifier().classify(f"<form><input name=query>{more}", url=PAGE)
    assert form.decision.verdict == "ask"


LIVE = {
    "url": PAGE,
    "attributes": {},
    "controls": [
        {"tag": "input", "attributes": {"name": "q"}},
        {"tag": "button", "attributes": {}, "label": "Search"},
        {"tag": "button", "attributes": {"formmethod": "post"}, "label": "Delete"},
    ],
    "submitter": 1,
}


def test_a_live_form_is_judged_on_the_button_pressed():
    classify = FormClassifier().classify_live
    assert classify(LIVE).decision.allowed
    deleting = classify({**LIVE, "submitter": 2})
    assert (deleting.method, deleting.decision.verdict) == ("POST", "ask")


@pytest.mark.parametrize(
    "change",
    [
        *({"submitter": index} for index in (-1, 0, 3, True, "1")),
        {"url": None},
        {"controls": [None]},
        {"attributes": {"method": 1}},
    ],
)
def test_a_malformed_description_is_denied(change):
    form = FormClassifier().classify_live({**LIVE, **change})
    decision = judge([Submit(form)], [FormClassifier()])
    assert (decision.verdict, decision.rule) == ("deny", "form.unreadable")


def test_destinations_against_the_url_standards_cases(shared_data):
    from agentguard.guards.forms.submission import resolve

    cases = json.loads((shared_data / "urltestdata.json").read_text("utf-8"))
    cases = [c for c in cases if isinstance(c, dict) and (c["base"] or "").startswith("http")]
    assert len(cases) > 100
    for case in cases:
        address = resolve(case["input"], resolve(case["base"], None))
        if case.get("failure"):
            assert not address.readable, case
        elif case["protocol"] in ("http:", "https:"):
            assert address.text == case["href"], case


def test_the_labelled_forms_meet_the_targets(shared_data):
    script = Path(__file__).parents[3] / "benchmarks" / "forms.py"
    done = subprocess.run([sys.executable, script, shared_data], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
