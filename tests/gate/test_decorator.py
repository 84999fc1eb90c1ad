import asyncio
import dataclasses
import functools
import inspect
from pathlib import Path

import pydantic
import pytest

from agentguard import Blocked, Gate, Policy, PolicyError, ToolSpec, guarded
from agentguard.approval import Answer
from tests.support import GITHUB_TOKEN, Person, blocked, make_gate, python


@pytest.fixture
def gate(tmp_path):
    return make_gate(tmp_path, network={"allow": ["good.example"]})


def plain(path: str, n: int = 1) -> str:
    """Docs."""
    return path


async def coroutine(path: str, n: int = 1) -> str:
    """Docs."""
    return path


def generator(path: str, n: int = 1):
    """Docs."""
    yield path


async def async_generator(path: str, n: int = 1):
    """Docs."""
    yield path


def result_of(value):
    async def drain():
        return [item async for item in value].pop() if inspect.isasyncgen(value) else await value

    if inspect.isgenerator(value):
        return next(iter(list(value)))
    return (
        asyncio.run(drain()) if inspect.isasyncgen(value) or inspect.iscoroutine(value) else value
    )


KINDS = pytest.mark.parametrize("function", [plain, coroutine, generator, async_generator])


@KINDS
def test_the_wrapper_looks_like_the_function(gate, function):
    tool = guarded(gate=gate, reads="path")(function)
    for look in (
        inspect.signature,
        inspect.getdoc,
        inspect.get_annotations,
        inspect.iscoroutinefunction,
        inspect.isgeneratorfunction,
        inspect.isasyncgenfunction,
    ):
        assert look(tool) == look(function)
    assert tool.__name__ == function.__name__


@KINDS
def test_each_kind_gets_checked_values_and_is_audited_once(gate, function):
    tool = guarded(gate=gate, reads="path")(function)
    assert result_of(tool("docs/../a")) == f"{gate.paths.root}/a"
    with blocked("path.protected"):
        result_of(tool(path=".env"))
    assert [(e["kind"], e["outcome"]) for e in gate.events] == [
        ("decision", "allowed"),
        ("result", "ok"),
        ("decision", "blocked"),
    ]
    assert gate.events[0]["arguments"] == {"path": f"{gate.paths.root}/a", "n": 1}


@KINDS
def test_a_refusal_can_be_the_result(gate, function):
    tool = guarded(gate=gate, reads="path", on_blocked="return")(function)
    assert result_of(tool(".env")).startswith("Blocked (path.protected)")


def test_every_way_of_passing_an_argument_is_seen(gate):
    @guarded(gate=gate, reads=["first", "more", "last", "extra?"])
    def tool(first, /, *more, last=".env", **options):
        return first, more, last, options

    a = f"{gate.paths.root}/a"
    assert tool("a", "a", last="a", extra="a", n=1) == (a, (a,), a, {"extra": a, "n": 1})
    for args, kwargs in [
        (["a"], {}),
        ([".env"], {"last": "a"}),
        (["a", ".env"], {"last": "a"}),
        (["a"], {"last": "a", "extra": ".env"}),
    ]:
        with blocked("path.protected"):
            tool(*args, **kwargs)
    with pytest.raises(TypeError):
        tool()


def test_a_call_that_python_would_refuse_is_refused(gate):
    tool = guarded(gate=gate, reads="path")(plain)
    for args, kwargs in [(["a"], {"path": ".env"}), (["a", 1, 2], {}), (["a"], {"m": 1})]:
        with pytest.raises(TypeError):
            tool(*args, **kwargs)
    assert gate.events == []


def test_methods(gate):
    class Files:
        @guarded(gate=gate, reads="path")
        def read(self, path):
            return self, path

        @guarded(gate=gate, reads="path")
        @classmethod
        def of_class(cls, path):
            return cls

    files = Files()
    assert files.read(Path("a")) == (files, Path(gate.paths.root, "a"))
    assert Files.of_class("a") is Files
    assert gate.call("read", {"path": "a"}, files.read)[0] is files
    assert [list(e["arguments"]) for e in gate.events if "arguments" in e] == [["path"]] * 3


@dataclasses.dataclass(frozen=True)
class Data:
    url: str


class Model(pydantic.BaseModel, frozen=True):
    url: str


@pytest.mark.parametrize("kind", [dict, Data, Model])
def test_nested_fields_are_checked_and_the_callers_object_is_left_alone(gate, kind):
    @guarded(gate=gate, fetches="requests.url")
    def fetch(requests):
        return requests

    given = [kind(url="HTTPS://Good.Example")]
    assert fetch(given) == [kind(url="https://good.example/")]
    assert given == [kind(url="HTTPS://Good.Example")]
    with blocked("host.private"):
        fetch([*given, kind(url="http://10.0.0.1/")])
    with blocked("argument.invalid"):
        fetch('[{"url": "http://10.0.0.1/"}]')


def test_an_argument_that_defaults_to_none_may_be_none(gate):
    @guarded(gate=gate, reads=["path", "other"])
    def tool(path, other=None):
        return other

    assert tool("a") is None
    with blocked("argument.invalid"):
        tool(None)


def test_mistakes_fail_at_decoration(gate):
    def send(request: Model): ...

    with pytest.raises(PolicyError, match="Did you mean `path`"):
        guarded(reads="pth")(plain)
    with pytest.raises(PolicyError, match="Did you mean `url`"):
        guarded(fetches="request.uri")(send)
    with pytest.raises(PolicyError, match="`messaging`"):
        guarded(category="mesaging")(plain)
    with pytest.raises(TypeError, match="`reads`"):
        guarded(read="path")
    with pytest.raises(TypeError, match="takes a function"):
        guarded(gate)


def test_generators_pass_on_sends_throws_and_returns_and_redact_each_item(gate):
    @guarded(gate=gate, verdict="allow")
    def talk():
        try:
            yield (yield GITHUB_TOKEN)
        except KeyError:
            return "done"

    stream = talk()
    assert next(stream).startswith("[REDACTED")
    assert stream.send("back") == "back"
    with pytest.raises(StopIteration, match="done"):
        stream.throw(KeyError())


def test_async_generators_do_too_and_are_closed(gate):
    closed = []

    @guarded(gate=gate, verdict="allow")
    async def talk():
        try:
            yield (yield GITHUB_TOKEN)
        except KeyError:
            yield "caught"
        finally:
            closed.append(True)

    async def main():
        stream = talk()
        items = [await anext(stream), await stream.asend("back"), await stream.athrow(KeyError())]
        await stream.aclose()
        return items, list(closed)

    (first, *rest), was_closed = asyncio.run(main())
    assert first.startswith("[REDACTED") and rest == ["back", "caught"] and was_closed
    assert gate.events[-1]["outcome"] == "cancelled"


def test_a_tool_both_decorated_and_called_through_the_gate_is_asked_once(tmp_path):
    person = Person(Answer.ONCE)
    gate = make_gate(tmp_path, approver=person)
    tool = guarded(gate=gate, writes="path")(plain)
    gate.call("plain", {"path": "a"}, tool)
    asyncio.run(gate.acall("plain", {"path": "a"}, lambda path: tool(path)))
    assert len(person.asked) == 2 and len(gate.events) == 4
    # Neither other arguments nor a second call ride on the first approval.
    gate.call("plain", {"path": "a"}, lambda path: tool("b"))
    gate.call("plain", {"path": "a"}, lambda path: (tool(path), tool(path)))
    assert len(person.asked) == 6


def test_without_a_gate_the_active_sessions_is_used_and_none_blocks(gate):
    tool = guarded(reads="path")(plain)
    with gate.session(agent="a", user="u"):
        tool("a")
    assert (gate.events[0]["agent"], gate.events[0]["user"]) == ("a", "u")
    with blocked("gate.missing", "gate="):
        tool("a")


def test_a_program_with_no_gate_gets_the_default_policy(tmp_path):
    code = """
from agentguard import guarded
print(guarded(reads="path")(lambda path: path)("a"))
print(guarded(writes="path", on_blocked="return")(lambda path: path)("a"))
"""
    path, refusal = python("-c", code, cwd=tmp_path, input="y\n").stdout.splitlines()
    assert path == str(tmp_path.resolve() / "a") and "approval.no_terminal" in refusal
    assert list(tmp_path.iterdir()) == []


def test_a_call_sees_the_functions_own_defaults(gate):
    with blocked("path.protected"):
        gate.call("read", {}, lambda path=".env": path)


@pytest.mark.parametrize("option", ["approver", "audit", "guards"])
def test_a_gate_refuses_a_part_that_it_could_not_use(option):
    with pytest.raises(TypeError, match=option):
        Gate(Policy(), **{option: "audit.jsonl"})


def test_authorize_leaves_the_running_to_the_host(gate):
    permit = gate.authorize("t", {"p": "a"}, spec=ToolSpec(reads="p"))
    assert permit.arguments == {"p": f"{gate.paths.root}/a"} and permit.decision.allowed
    assert GITHUB_TOKEN not in permit.finish(GITHUB_TOKEN)
    with pytest.raises(Blocked):
        asyncio.run(gate.aauthorize("write", {"path": "a"}))


def test_an_argument_that_was_left_out_stays_so_for_a_decorator_below(gate):
    @guarded(gate=gate, reads="path")
    @pydantic.validate_call
    def validated(path: Path, n: int = pydantic.Field(3)):
        return n

    def with_db(function):
        return functools.wraps(function)(lambda *a, **k: function(*a, db="given", **k))

    injected = guarded(gate=gate, reads="path")(with_db(lambda path, db=None: db))
    assert (validated("a"), injected("a")) == (3, "given")


def test_a_decorator_below_gets_by_position_what_was_given_so(gate):
    @functools.wraps(lambda path, mode="r": None)
    def wrapper(*args, **kwargs):
        return len(args), list(kwargs)

    assert guarded(wrapper, gate=gate, name="read", reads="path")("a", mode="w") == (1, ["mode"])
