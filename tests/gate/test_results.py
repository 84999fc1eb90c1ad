"""Results of every shape lose their secrets, and nothing else."""

import asyncio
import base64
import collections
import io
import os
import random
import sqlite3
import subprocess
import types
import zipfile

import pytest

from agentguard import Blocked, ToolSpec
from tests.guards.secrets import samples
from tests.support import GITHUB_TOKEN as TOKEN
from tests.support import blocked, make_gate

VALUE = "Vq7mZk2pXw9Lr4Tb"
MARK = "[REDACTED:github_token]"
LONG_TOKEN = "sk-proj-" + samples.noise(random.Random(1), samples.URLSAFE, 156)
KEY = samples.private_key(random.Random(2))


@pytest.fixture
def through(tmp_path):
    def call(value, **keys):
        return call.gate.call("t", {}, lambda: value, spec=ToolSpec(category="read", **keys))

    call.gate = make_gate(tmp_path)
    return call


def chunks(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


@pytest.mark.parametrize(
    ("make", "read"),
    [
        (lambda t: subprocess.CompletedProcess([], 0, t.encode()), lambda v: v.stdout.decode()),
        (lambda t: types.SimpleNamespace(text=t), lambda v: v.text),
        (lambda t: collections.deque([t], 3), lambda v: v.pop()),
        (lambda t: bytearray(t.encode()), lambda v: v.decode()),
        (lambda t: memoryview(t.encode()), lambda v: v.tobytes().decode()),
        (lambda t: t.encode("utf-16"), lambda v: v.decode("utf-16")),
        (io.StringIO, lambda v: v.read()),
        (lambda t: io.BytesIO(t.encode()), lambda v: v.getvalue().decode()),
        (collections.UserString, str),
    ],
)
def test_an_object_keeps_its_type(through, make, read):
    result = through(original := make(TOKEN))
    assert type(result) is type(original)
    assert (read(result), read(original)) == (MARK, TOKEN)
    assert through(clean := make("nothing here")) is clean


def test_attrs_classes(through):
    attrs = pytest.importorskip("attrs")
    login = attrs.make_class("Login", ["user", "password"], frozen=True, slots=True)
    assert through(login("ann", "letmein")) == login("ann", "[REDACTED:secret]")


def test_rows_and_cursors(through):
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    query = ("select 'letmein' as password, ? as note, 3 as n", [TOKEN])
    rows = [through(database.execute(*query).fetchone()), *through(database.execute(*query))]
    for row in rows + through(database.execute(*query)).fetchall():
        assert (row["password"], row[1], row["n"]) == ("[REDACTED:secret]", MARK, 3)
    database.close()


def test_iterators_views_and_open_files(through, tmp_path):
    for value in (map(str, [TOKEN]), iter([TOKEN]), {1: TOKEN}.values(), {TOKEN: 1}.keys()):
        assert list(through(value)) == [MARK]
    assert list(through({"rows": (t for t in [TOKEN])})["rows"]) == [MARK]
    (tmp_path / "f").write_text(TOKEN)
    with open(tmp_path / "f") as file:
        assert through(file).read() == MARK


def test_an_unknown_object_is_withheld_only_if_it_shows_a_secret(through):
    class Reply:
        def __init__(self, text):
            self.text = text

        def __repr__(self):
            return f"Reply({self.text})"

    assert through(reply := Reply("fine")) is reply
    with blocked("result.withheld", "Reply"):
        through({"replies": [Reply(TOKEN)]})
    with pytest.raises(Blocked):
        next(through(iter([Reply(TOKEN)])))


@pytest.mark.parametrize(
    "value",
    [
        {"env": [{"name": "DB_PASSWORD", "value": VALUE}, {"name": "A", "value": "kept"}]},
        {"Name": "/prod/db", "Type": "SecureString", "Value": VALUE, "b": "kept"},
        {"db_password": {"sensitive": True, "value": VALUE, "type": "kept"}},
        [("X-Api-Key", VALUE), ("Accept", "kept")],
        [(b"authorization", VALUE.encode()), (b"accept", b"kept")],
        [["user", "password"], ["kept", VALUE]],
        {"columns": ["id", "api_key", "plan"], "rows": [(1, VALUE, "kept")]},
        ["tool", "--password", VALUE, "kept"],
        ["password: >-", f"  {VALUE}", "kept"],
        {"token": VALUE, "STRIPE_KEY": VALUE, "Cookie": f"sid={VALUE}", "a": "kept"},
        {"kind": "Secret", "data": {"db": VALUE}, "metadata": {"name": "kept"}},
        {"password": VALUE, "a": "kept"}.items(),
    ],
    ids=str,
)
def test_a_name_and_its_value_may_lie_apart(through, value):
    shown = str(through(value))
    assert VALUE not in shown and "kept" in shown


def test_the_audit_knows_a_value_by_the_name_beside_it(through):
    through.gate.call("crm", {"env": [{"name": "DB_PASSWORD", "value": VALUE}]}, lambda env: None)
    assert VALUE not in str(through.gate.events)


@pytest.mark.parametrize(
    "value",
    [
        {"token": "USDC", "access_token": "string", "authorization": "pending_review"},
        {"token": "0x" + "a0b86991" * 5},
        [{"token": " Hello", "logprob": -0.1}, {"token": 50256}],
        {"credentials": "MD, PhD", "cookie": "chocolate chip", "secret": "my-tls-cert"},
        {"password": ["This field is required."], "api_key": "not set", "cvv": "invalid"},
        {"password": "required|min:8", "dependencies": {"cookie": "^0.7.1", "secret": "1.2.3"}},
        {"password": "Enter your password", "ssn": "Social security number"},
        {"order": "4111111111111111", "by_id": {"4111111111111111": 1}},
        ["4111111111111111", "4111111111111112", "4111111111111113"],
        ["4111", "1111", "1111", "1111"],
        [["password", "email"], ["username", "password"]],
        ["DB_PASSWORD=", "HOME=/root1"],
        [f"sk-{number}" for number in range(30)],
    ],
    ids=str,
)
def test_ordinary_data_is_the_same_object(through, value):
    assert through(value) is value


def test_binary_data_is_never_rewritten(through):
    def archive(text):
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as file:
            file.writestr("a", text)
        return buffer.getvalue()

    for data in (
        archive('"pbkdf2-password": "1.2.1" 4111111111111111'),
        b"%PDF-1 4111111111111111",
        b"\1_kpasswd\0_krb524\0",
    ):
        assert through(data) is data
    with blocked("result.withheld", "binary"):
        through(archive(f" {TOKEN} "))
    assert through(b"caf\xe9 password=hunter22") == b"caf\xe9 password=[REDACTED:password]"


@pytest.mark.parametrize("holder", [list, iter, lambda items: (item for item in items)])
@pytest.mark.parametrize("size", [1, 4, 16, 50])
@pytest.mark.parametrize(
    ("place", "secret"),
    [
        ("use %s now", TOKEN),
        ("use %s now", LONG_TOKEN),
        ("A=1\nDB_PASSWORD=%s\nB=2", VALUE),
        ("at postgres://app:%s@db/main", VALUE),
        ("key:\n%s\ndone", KEY),
    ],
    ids=["token", "long token", "password", "url", "key"],
)
def test_a_secret_cut_into_items(through, holder, size, place, secret):
    items = chunks(place % secret, size)
    result = list(through(holder(items)))
    text, (before, after) = "".join(result), place.split("%s")
    assert len(result) == len(items) and text.startswith(before) and text.endswith(after)
    body = "".join(secret.split("\n")[1:-1]) or secret[3:]
    assert not [body[n : n + 5] for n in range(len(body) - 4) if body[n : n + 5] in text]


@pytest.mark.parametrize("holder", [list, lambda items: (item for item in items)])
def test_a_key_in_lines_or_in_pages(through, holder):
    lines, pages = KEY.splitlines(), [{"page": 1, "text": text} for text in chunks(KEY, 200)]
    for items in (lines, KEY.splitlines(True), KEY.encode().splitlines(True), pages):
        shown = str(list(through(holder(items))))
        assert not [line for line in lines[1:-2] if line[:20] in shown or line[-20:] in shown]


def test_items_beside_a_secret_are_kept(through):
    items = ["first", TOKEN, "next", "DB_PASSWORD=hunter22", "PORT=8080", "npm_config", "last"]
    kept = ["first", MARK, "next", "DB_PASSWORD=[REDACTED:password]", *items[4:]]
    assert through(items) == list(through(item for item in items)) == kept


def test_a_stream_reads_ahead_only_after_a_possible_start_and_loses_nothing(through):
    made = []

    def source():
        for item in ("plain words", "use ghp_", "and npm_"):
            made.append(item)
            yield item
        raise KeyError

    stream = through(source())
    assert (next(stream), len(made)) == ("plain words", 1)
    assert [next(stream), next(stream)] == made[1:]
    with pytest.raises(KeyError):
        next(stream)
    assert through.gate.events[-1]["outcome"] == "error"


def test_async_streams(through):
    async def source():
        for item in chunks(TOKEN, 8):
            yield item

    async def drain(stream):
        return "".join([item async for item in stream])

    assert asyncio.run(drain(through(source()))) == MARK
    assert asyncio.run(drain(through({"items": source()})["items"])) == MARK


def test_a_policys_secret_cut_into_items(tmp_path, monkeypatch):
    monkeypatch.setenv("PHRASE", value := "plum tree by the old mill")
    gate = make_gate(tmp_path, secrets={"db": {"source": "env:PHRASE", "tools": ["get"]}})
    for text in (value, base64.b64encode(value.encode()).decode()[:-3]):
        for items in (chunks(text, 5), (item for item in chunks(text, 5))):
            assert "".join(gate.call("crm", {}, lambda i=items: i)) == "{{secret:db}}"


@pytest.mark.parametrize("holder", [list, lambda items: (item for item in items)])
@pytest.mark.parametrize("start", ["<div hidden>", "<style>p{display:none}</style>", "<div hid"])
def test_a_page_in_pieces_is_sanitized_whole(through, holder, start):
    rest = "den>" * start.endswith("hid") + "<p>planted</p></div>"
    (page,) = through(holder([f"<h1>ok</h1>{start}", rest]), returns="html")
    assert "ok" in page and "planted" not in page


def test_fragments_stay_apart_and_a_page_is_redacted_as_it_reads(through):
    assert through(["<p>a</p>", "<p>b</p>"], returns="html") == ["<p>a</p>", "<p>b</p>"]
    assert VALUE not in through(f"<p><a href=/x>Password:</a> {VALUE}</p>", returns="html")


def test_a_pipe_can_still_be_read_and_closed(through):
    source, sink = os.pipe()
    os.write(sink, TOKEN.encode())
    os.close(sink)
    with open(source, "rb") as pipe:
        with through(pipe) as shown:
            assert shown.read() == MARK.encode()
        assert pipe.closed


def test_the_output_that_an_error_carries(through):
    def fail(output):
        raise subprocess.CalledProcessError(1, "make", output)

    for output, shown in ((TOKEN.encode(), MARK.encode()), (b"\0\1" + b"4111" + b"1" * 12,) * 2):
        with pytest.raises(subprocess.CalledProcessError) as caught:
            through.gate.call("crm", {"output": output}, fail)
        assert caught.value.output == shown
