from typing import Literal

import pytest
from pydantic import BaseModel, TypeAdapter

from agentguard.adapters.schemas import BadArguments, conformed


class Copy(BaseModel):
    kind: Literal["copy"]
    to: str = "backup"


class Count(BaseModel):
    kind: Literal["count"]
    to: int = 0


class Tree(BaseModel):
    size: int
    children: list["Tree"] = []


def convert(annotation, value):
    inner = TypeAdapter(annotation).json_schema()
    schema = {"properties": {"x": inner}, "$defs": inner.get("$defs", {})}
    return conformed(schema, {"x": value})["x"]


@pytest.mark.parametrize(
    ("annotation", "sent", "expected"),
    [
        (int, "5", 5),
        (int, 5.0, 5),
        (int, True, 1),
        (float, "2.5", 2.5),
        (bool, "false", False),
        (int | None, "5", 5),
        (int | str, "5", "5"),
        (str, '["a"]', '["a"]'),
        (str | list[str], ' ["a"]', ["a"]),
        (str | list[str], "[draft] a", "[draft] a"),
        (str | list[str], "[1]", "[1]"),
        (list[int], '["1", 2]', [1, 2]),
        (tuple[int, str], ["1", "2"], [1, "2"]),
        (dict[str, int], '{"a": "1"}', {"a": 1}),
        (object, "5", "5"),
        (Copy, {"kind": "copy"}, {"kind": "copy", "to": "backup"}),
        (Copy | Count, {"kind": "count", "to": "5"}, {"kind": "count", "to": 5}),
        (
            Tree,
            {"size": "1", "children": [{"size": "2"}]},
            {"size": 1, "children": [{"size": 2, "children": []}]},
        ),
    ],
)
def test_values_take_the_schemas_types(annotation, sent, expected):
    result = convert(annotation, sent)
    assert result == expected and type(result) is type(expected)


@pytest.mark.parametrize(
    ("annotation", "sent"),
    [(int, "five"), (int, 5.5), (str, ["a"]), (list[str], "a"), (Tree, {"size": []})],
)
def test_what_cannot_be_the_type_is_refused_by_name(annotation, sent):
    with pytest.raises(BadArguments, match="`x"):
        convert(annotation, sent)


@pytest.mark.parametrize("text", ["{", "[]", "5", "[" * 100_000])
def test_arguments_must_be_an_object(text):
    with pytest.raises(BadArguments):
        conformed({}, text)


def test_no_arguments_and_a_schema_that_refers_to_itself():
    assert conformed({}, "") == conformed({}, None) == {}
    loop = {"anyOf": [{"$ref": "#/$defs/a"}] * 8}
    assert conformed({"properties": {"x": loop}, "$defs": {"a": loop}}, {"x": 1}) == {"x": 1}
