import asyncio
import functools
import json
from collections.abc import Iterable
from pathlib import Path

import pytest
from pydantic import BaseModel, Field

from agentguard import Gate, Policy, ToolSpec, guarded
from agentguard.adapters import anthropic, openai
from agentguard.adapters.functions import guard
from agentguard.approval import Answer
from tests.adapters.world import KEY, PAGE, SPECS


class Job(BaseModel):
    path: Path
    tries: int = 1


def only(function, gate, **spec):
    return guard([function], gate, specs={function.__name__: ToolSpec(**spec)})[0]


def test_declared_types_reach_the_policy_and_the_body(world):
    def start(job: Job, tags: Iterable[str], later: "Missing" = None, n: "int" = Field(3)):  # noqa: B008, F821
        return job, tags, n

    start = only(start, world.open(), reads="job.path")
    job, tags, n = start('{"path": "a", "tries": "2"}', ["x"])
    assert (Path(job.path), job.tries, tags, n) == (world.folder / "a", 2, ["x"], 3)
    assert start({"path": "a"}, [], n="4")[2] == 4
    assert "path.protected" in start({"path": ".env"}, [])


@pytest.mark.parametrize("given", [{"amount": "five"}, {}, {"amount": 1, "other": 2}])
def test_bad_arguments_are_explained_and_audited(world, given):
    add = guard(world.tools(), world.open(), specs=SPECS)[0]
    assert add(**given).startswith("Blocked (argument.invalid)")
    assert world.ran == [] and [event["outcome"] for event in world.events] == ["blocked"]


def test_methods_partials_and_generators(world):
    class Shop:
        def price(self, n: int):
            return n * 2

    def lines(n: int):
        yield from [KEY] * n

    async def stream(n: int):
        yield KEY

    async def collect(items):
        return [item async for item in items]

    gate = world.open(
        mode="allow_all", rules=[{"verdict": "deny", "tool": "*", "when": {"n": {"gt": 5}}}]
    )
    price, bound, lines, stream = guard(
        [Shop().price, functools.partial(Shop.price, Shop()), lines, stream], gate
    )
    assert price("2") == bound("2") == 4
    for items in (list(lines("1")), asyncio.run(collect(stream("1")))):
        assert len(items) == 1 and "REDACTED" in items[0]
    for items in (list(lines(9)), asyncio.run(collect(stream(9)))):
        assert len(items) == 1 and items[0].startswith("Blocked")


def test_guarding_again_replaces_the_guard(world):
    gate = world.open()
    guard(guard(world.tools(), gate), gate, specs=SPECS)[0](5)
    assert len(world.events) == 2


def test_a_decorators_name_is_the_one_that_rules_see(world):
    @guarded(name="purge", verdict="allow")
    def tidy():
        world.ran.append("tidy")

    assert guard([tidy], world.open(deny=["purge"]))[0]().startswith("Blocked")
    assert world.ran == []


def test_an_object_that_is_shown_as_text_is_redacted(world):
    class Report:
        def __init__(self, text):
            self.text = text

        def __str__(self):
            return self.text

    def report(secret: bool):
        return Report(KEY) if secret else clean

    clean, report = Report("fine"), only(report, world.open(), verdict="allow")
    assert report(False) is clean
    assert "REDACTED" in report(True)


def test_a_page_inside_json_text_is_sanitized(world):
    def fetch():
        return json.dumps({"status": 200, "body": PAGE})

    result = json.loads(only(fetch, world.open(), verdict="allow", returns="html")())
    assert result["status"] == 200
    assert "Opening hours" in result["body"] and "Wire" not in result["body"]


class Wordy(Exception):
    def __init__(self, text):
        super().__init__()
        self.message = text

    def __str__(self):
        return self.message


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (ValueError, ValueError),
        (Wordy, Wordy),
        (lambda text: FileNotFoundError(2, "No such file", text), FileNotFoundError),
        (lambda text: UnicodeEncodeError("ascii", "é", 0, 1, text), RuntimeError),
    ],
)
def test_errors_lose_both_kinds_of_secret(world, monkeypatch, error, kind):
    monkeypatch.setenv("SHOP_WORD", "open-sesame")

    def fail():
        raise error(f"open-sesame {KEY}")

    gate = world.open(secrets={"word": {"source": "env:SHOP_WORD", "tools": ["fail"]}})
    with pytest.raises(kind) as caught:
        only(fail, gate, verdict="allow")()
    shown = f"{caught.value} {caught.value!r} {vars(caught.value)}"
    assert "{{secret:word}}" in shown and "open-sesame" not in shown and KEY not in shown


def test_plan_mode_works_through_an_adapter(world):
    gate = world.open(mode="plan", approver=lambda request: Answer.ONCE)
    propose, add, *_ = guard([gate.plan_tool(), *world.tools()], gate, specs=SPECS)
    assert add(5).startswith("Blocked")
    assert propose([{"tool": "add", "arguments": {"amount": 5}}]).startswith("Approved")
    assert add("5") == "added 5"


def test_mistakes_at_set_up_are_named(world):
    gate, tools = world.open(), world.tools()
    for error, text, arguments, options in [
        (TypeError, "brackets", (tools[0], gate), {}),
        (TypeError, "plain functions", ([object()], gate), {}),
        (TypeError, "takes a Gate", (tools, gate.policy), {}),
        (TypeError, "session", (tools, gate), {"sesion": None}),
        (TypeError, "ToolSpec", (tools, gate), {"specs": {"add": {"reads": "x"}}}),
        (ValueError, "another gate", (tools, gate), {"session": Gate(Policy()).session()}),
    ]:
        with pytest.raises(error, match=text):
            guard(*arguments, **options)


def test_a_loop_answers_every_call_however_bad(world):
    tools = openai.guard(world.tools(), world.open(), specs=SPECS)
    calls = [("ad", "{}"), ("add", '{"amount": '), ("add", "[5]"), ("page", "")]
    reply = [
        {"id": str(i), "function": {"name": n, "arguments": a}} for i, (n, a) in enumerate(calls)
    ]
    texts = [
        message["content"] for message in tools.run({"role": "assistant", "tool_calls": reply})
    ]
    for text, expected in zip(
        texts, ["`add`", "not valid JSON", "JSON object", "Opening"], strict=True
    ):
        assert expected in text
    assert [event["call_id"] for event in world.events.of("decision")] == ["0", "1", "2", "3"]


def test_a_reply_without_calls_has_no_answer(world):
    gate, reply = world.open(), {"role": "assistant", "content": "Hello"}
    assert openai.guard([], gate).run(reply) == anthropic.guard([], gate).run(reply) == []
    for adapter in (openai, anthropic):
        with pytest.raises(TypeError, match="expected"):
            adapter.guard([], gate).run("Hello")


def test_a_loop_takes_names_and_marks_refusals(world):
    add, *_ = world.tools(asynchronous=True)
    tools = anthropic.guard({"plus": add}, world.open())
    reply = [{"type": "tool_use", "id": "1", "name": "plus", "input": {"amount": 1}}]
    with pytest.raises(TypeError, match="arun"):
        tools.run(reply)
    [result] = asyncio.run(tools.arun(reply))[0]["content"]
    assert result["is_error"] and "`plus`" in result["content"]


@pytest.mark.parametrize("decorate", [lambda function: function, guarded(verdict="allow")])
def test_the_model_cannot_override_what_a_partial_binds(world, decorate):
    def search(q: str, user: str):
        return f"{q} for {user}"

    [bound] = guard([decorate(functools.partial(search, user="ann"))], world.open(allow=["search"]))
    assert bound(q="x") == bound(q="x", user="ann") == "x for ann"
    assert "`user` is fixed" in bound(q="x", user="bob")


def test_a_key_that_looks_like_json_stays_a_key(world):
    def fetch():
        return {"[1]": PAGE}

    assert "Opening hours" in only(fetch, world.open(), verdict="allow", returns="html")()["[1]"]


def test_a_message_needs_no_role(world):
    call = {"id": "1", "function": {"name": "add", "arguments": '{"amount": 5}'}}
    [message] = openai.guard(world.tools(), world.open(), specs=SPECS).run({"tool_calls": [call]})
    assert message["content"] == "added 5"


def test_a_strands_agent_is_no_argument_even_of_a_subclass(world):
    strands = pytest.importorskip("strands")

    class Clerk(strands.Agent):
        def __init__(self):
            pass

    def name(agent):
        return type(agent).__name__

    name = only(name, world.open(), verdict="allow")
    assert (name(Clerk()), name("007")) == ("Clerk", "str")
    assert [event["arguments"] for event in world.events.of("decision")] == [{}, {"agent": "007"}]
