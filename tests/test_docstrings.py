"""Every public name says what it takes, returns and raises, and is in the API reference."""

import ast
import re
import textwrap
from pathlib import Path

import griffe
import pytest

ROOT = Path(__file__).parents[1]


def modules(module):
    yield module
    for member in module.members.values():
        if not member.is_alias and member.is_module:
            yield from modules(member)


@pytest.fixture(scope="module")
def exported():
    """By public path. The source is read and not imported, so no extra is needed."""
    package = griffe.load("agentguard", search_paths=[ROOT / "src"], allow_inspection=False)
    return {
        f"{module.path}.{name}": module[name]
        for module in modules(package)
        for name in module.exports or ()
    }


def named_under(item, *kinds):
    sections = item.docstring.parse("google", warnings=False)
    entries = [each for section in sections if section.kind in kinds for each in section.value]
    return {str(getattr(each, "name", None) or each.annotation).lstrip("*") for each in entries}


def raised_in(function):
    """The errors that its own body raises by name. Those of its callees cannot be seen here."""
    nodes = ast.walk(ast.parse(textwrap.dedent(function.source)))
    made = (n.exc for n in nodes if isinstance(n, ast.Raise) and isinstance(n.exc, ast.Call))
    return {name for call in made if (name := ast.unparse(call.func))[0].isupper()}


def gaps(item):
    if not item.docstring:
        yield "has no docstring"
        return
    if not item.docstring.value.partition("\n")[0].endswith("."):
        yield "does not start with a line of whole sentences"
    if item.name in ("Session", "Permit", "Tools"):  # Only the library makes these.
        return
    function = item.all_members.get("__init__") if item.is_class else item
    if function is not None and not function.is_function:
        return
    wanted, described = set(), named_under(item, "parameters")
    if function is not None:
        wanted = {each.name for each in function.parameters} - {"self", "cls"}
        yield from (f"describes {name}, which it does not take" for name in described - wanted)
        if function.lineno:  # That of a dataclass is not in the source.
            errors = raised_in(function) - named_under(item, "raises")
            yield from (f"does not say that it raises {error}" for error in errors)
    if item.is_class:
        if function is None:  # The fields of a named tuple or a typed dictionary.
            wanted = {n for n, m in item.members.items() if m.is_attribute and not m.docstring}
        described |= named_under(item, "attributes")
    elif str(item.returns) != "None" and not re.search(
        r"^(Returns|Yields):$", item.docstring.value, re.M
    ):
        yield "does not say what it returns"
    yield from (f"does not describe {name}" for name in wanted - described if name[0] != "_")


def with_methods(item, store):
    yield item
    for name, member in item.all_members.items() if item.is_class else ():
        # The protocol describes the methods that every store has.
        shared = item.name.endswith("Store") and item.name != "Store" and name in store.members
        if name[0] != "_" and not shared and (member.is_function or "property" in member.labels):
            yield member


def test_every_public_name_is_documented(exported):
    store = exported["agentguard.store.Store"]
    items = [each for item in exported.values() for each in with_methods(item, store)]
    assert len(items) > 200
    found = {f"{item.canonical_path} {gap}" for item in items for gap in gaps(item)}
    assert not found, "\n".join(sorted(found))


def test_gaps_are_found():
    source = 'def f(a) -> int:\n """Do it.\n\n Args:\n  b: Gone.\n """\n raise KeyError(a)'
    with griffe.temporary_visited_module(source) as module:
        assert list(gaps(module["f"])) == [
            "describes b, which it does not take",
            "does not say that it raises KeyError",
            "does not say what it returns",
            "does not describe a",
        ]


def test_every_public_name_is_in_the_api_reference(exported):
    text = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/reference/api/*.md"))
    paths = re.findall(r"^::: (\S+)", text, re.M)
    shown = {exported[path].canonical_path for path in paths if path in exported}
    assert [path for path, item in exported.items() if item.canonical_path not in shown] == []
