"""Credentials by reference, redaction, and filtered results."""

import base64
import dataclasses
import traceback

import pytest

from agentguard import Fetch, ToolSpec
from agentguard.approval import Answer
from tests.support import GITHUB_TOKEN, Person, blocked, echo, make_gate, never

VALUE = "plain looking/value&1"
REFERENCE = "{{secret:api}}"
CALL = {"url": "https://api.good.example/", "headers": {"X-Auth": f"key {REFERENCE}"}}


@pytest.fixture
def gate(tmp_path, monkeypatch):
    monkeypatch.setenv("API_VALUE", VALUE)
    secrets = {
        "api": {"source": "env:API_VALUE", "tools": ["get", "sh"], "hosts": ["good.example"]},
        "db": {"source": "session", "tools": "crm"},
        "ring": {"source": "keyring:service/account", "tools": "crm"},
    }
    person = Person(Answer.ONCE)
    gate = make_gate(tmp_path, approver=person, secrets=secrets)
    gate.asked = person.asked
    return gate


def test_only_the_body_sees_the_value(gate):
    seen = {}

    def body(url, headers):
        seen.update(url=url, **headers)
        basic = [
            base64.b64encode(f"{user}:{VALUE}".encode()).decode() for user in ("a", "ab", "abc")
        ]
        return {"echo": [headers, url.encode(), *basic]}

    result = gate.call(
        "get", CALL | {"url": f"https://good.example/{REFERENCE}?k={REFERENCE}"}, body
    )
    encoded = "plain%20looking%2Fvalue%261"
    assert seen == {"X-Auth": f"key {VALUE}", "url": f"https://good.example/{encoded}?k={encoded}"}
    assert all(REFERENCE in str(item) for item in result["echo"])
    assert "looking" not in f"{result} {gate.events} {gate.asked}"


@pytest.mark.parametrize(
    ("call", "rule"),
    [
        (("get", CALL | {"url": "https://other.example/"}), "secret.host"),
        (("post", CALL | {"data": "x"}), "secret.tool"),
        (("get", CALL | {"headers": "{{secret:other}}"}), "secret.unknown"),
        (("sh", {"command": f"curl https://good.example; echo {REFERENCE} | rev"}), "secret.place"),
        (("sh", {"command": "make", "env": REFERENCE}), "secret.host"),
        (("crm", {"login": "{{secret:db}}"}), "secret.unavailable"),
    ],
)
def test_a_secret_goes_only_where_it_is_bound(gate, call, rule):
    with blocked(rule):
        gate.call(*call, never)


def test_a_redirect_cannot_carry_it_elsewhere(gate):
    with blocked("secret.host"):
        gate.call(
            "get", CALL, lambda **_: gate.current_session.require(Fetch("https://other.example"))
        )


class Opaque(Exception):
    def __str__(self):
        return f"failed with {VALUE}"


@pytest.mark.parametrize(
    ("error", "raised"), [(ValueError(VALUE), ValueError), (Opaque(), RuntimeError)]
)
def test_errors_are_scrubbed(gate, error, raised):
    def body(**_):
        raise error from KeyError(VALUE)

    with pytest.raises(raised) as caught:
        gate.call("get", CALL, body)
    assert VALUE not in "".join(traceback.format_exception(caught.value)) + str(gate.events)
    assert REFERENCE in str(caught.value)


@pytest.mark.parametrize(
    "error",
    [
        ValueError(f"bad {GITHUB_TOKEN}"),
        OSError(2, "missing", GITHUB_TOKEN),
        ExceptionGroup("two", [KeyError(GITHUB_TOKEN)]),
    ],
    ids=type,
)
def test_errors_are_redacted_and_keep_their_type(gate, error):
    def body():
        raise error

    with pytest.raises(type(error)) as caught:
        gate.call("crm", {}, body)
    assert GITHUB_TOKEN not in "".join(traceback.format_exception(caught.value))


def test_a_result_that_cannot_be_scrubbed_is_withheld(gate):
    with blocked("result.withheld"):
        gate.call("get", CALL, lambda **_: Opaque())


def test_session_memory_serves_one_session(gate):
    seen = []
    with gate.session() as session:
        session.set_secret("db", "first value")
        gate.call("crm", {"login": "{{secret:db}}"}, lambda login: seen.append(login))
        assert gate.call("inbox", {}, lambda: "it was first value") == "it was {{secret:db}}"
    assert seen == ["first value"]
    with blocked("secret.unavailable"):
        gate.call("crm", {"login": "{{secret:db}}"}, never)


def test_the_keyring(gate, monkeypatch):
    core = pytest.importorskip("keyring.core")

    class Ring:
        def get_password(self, service, account):
            return f"{service}+{account}"

    monkeypatch.setattr(core, "_keyring_backend", Ring())
    assert gate.call("crm", {"a": "{{secret:ring}}"}, lambda a: [a == "service+account", a]) == [
        True,
        "{{secret:ring}}",
    ]


def test_no_secrets_keeps_them_out_of_memory_files(gate):
    spec = ToolSpec(no_secrets="text", verdict="allow")
    with blocked("secret.found", "`text`"):
        gate.call("remember", {"text": ["note", f"use {GITHUB_TOKEN}"]}, never, spec=spec)
    assert gate.call("remember", {"text": REFERENCE}, lambda text: text == REFERENCE, spec=spec)


@dataclasses.dataclass(frozen=True)
class Row:
    note: str
    password: str


def test_results_and_events_are_redacted_and_keep_their_shape(tmp_path):
    gate = make_gate(tmp_path)
    arguments = {"password": "correct horse", "card": 4111_1111_1111_1111, "max_tokens": "100"}
    (row,), number = gate.call(
        "crm", arguments, lambda **_: ([Row(f"use {GITHUB_TOKEN}", "letmein")], 3)
    )
    assert (
        row.note.startswith("use [REDACTED")
        and row.password.startswith("[REDACTED")
        and number == 3
    )
    assert [str(v).startswith("[REDACTED") for v in gate.events[0]["arguments"].values()] == [
        True,
        True,
        False,
    ]
    clean = {"rows": [1, "two"]}
    assert gate.call("crm", {}, lambda: clean) is clean
    assert gate.call(
        "t", {"a": GITHUB_TOKEN}, echo, spec=ToolSpec(verdict="allow", returns="raw")
    ) == {"a": GITHUB_TOKEN}
    assert (
        make_gate(tmp_path, redaction={"results": False}).call("crm", {}, lambda: GITHUB_TOKEN)
        == GITHUB_TOKEN
    )


def test_html_results_are_sanitized_against_the_fetched_url(tmp_path):
    gate, spec = make_gate(tmp_path, mode="allow_all"), ToolSpec(fetches="url", returns="html")
    page = '<a href="b">link</a><p hidden>planted</p><script>planted</script>'
    for result in (page, page.encode(), {"url": "a?b&c", "page": page}):
        clean = str(
            gate.call("t", {"url": "https://a.example/"}, lambda url, r=result: r, spec=spec)
        )
        assert "https://a.example/b" in clean and "planted" not in clean and "hid" in clean.lower()
    for result in ("<div>" * 1000, object()):
        with blocked("result.withheld"):
            gate.call("t", {"url": "https://a.example/"}, lambda url, r=result: r, spec=spec)


def test_what_a_body_requires_is_shown_and_audited_without_the_value(gate):
    def body(url):
        assert gate.current_session.require(Fetch(f"{url}&p=2")).url == f"{url}&p=2"

    gate.call("get", {"url": f"https://good.example/?k={REFERENCE}"}, body)
    assert len(gate.asked) == 2 and "looking" not in f"{gate.events} {gate.asked}"


def test_the_keys_of_a_result_are_redacted_and_no_entry_is_lost(gate):
    result = gate.call("crm", {}, lambda: {GITHUB_TOKEN: 1, GITHUB_TOKEN[:-1] + "x": 2})
    assert GITHUB_TOKEN[:12] not in str(result) and list(result.values()) == [1, 2]


@pytest.mark.parametrize(
    ("tool", "arguments", "asks"),
    [
        ("jail", {"command": "python3 -c \"open('a', 'w').write('[REDACTED:password]')\""}, True),
        ("jail", {"command": "git apply <<'E'\n+p=[REDACTED:password]\nE"}, True),
        ("post", {"url": "https://a.example/", "data": {"token": "[REDACTED:secret]"}}, True),
        ("post", {"url": "https://a.example/", "data": b"t=%5BREDACTED%3Asecret%5D"}, True),
        ("other", {"rows": [{"note": "\\[REDACTED:jwt\\]"}]}, True),
        ("jail", {"command": "grep -F '[REDACTED:' notes"}, False),
        ("get", {"url": "https://a.example/?q=[REDACTED:jwt]"}, False),
        ("write", {"path": "a", "text": "REDACTED: a novel. [REDACTED]"}, False),
    ],
)
def test_only_a_call_that_reads_may_hold_a_marker_unasked(tmp_path, tool, arguments, asks):
    decision = make_gate(tmp_path, mode="allow_all").check(tool, arguments)
    assert decision.rule == ("secret.marker" if asks else "mode.allow_all")
