"""From SQL text to a `Query` for each thing that it does. Whatever is not understood is unknown."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from contextvars import ContextVar
from itertools import pairwise
from typing import Any, TypeAlias

from sqlglot import Dialect, TokenType, exp
from sqlglot.errors import SqlglotError

from agentguard.core.actions import SQL_EFFECTS, Query
from agentguard.guards.sql import names

MAX_CHARACTERS = 100_000
# The parser backtracks, so that its work doubles with each bare join or nested `STRUCT(`.
_NODES_PER_TOKEN = 10
_MAX_NESTED_TYPES = 4

Node: TypeAlias = Any

_COMMON_DIALECTS = ("postgres", "sqlite", "mysql", "tsql")
_QUOTING_DIFFERS = re.compile(r"""[\\#]|\$\w*+\$|\[[^\[\]'";]*+['";]""")
# MySQL runs `/*! ... */`. Servers disagree on comments in comments, and on a lone carriage return.
_UNSAFE_COMMENT = re.compile(r"/\*M?!|/\*(?:(?!\*/|/\*).|(?!))*+/\*|\r(?!\n)|\x00", re.DOTALL)
_EXPLAIN_OPTIONS = re.compile(r"(?:\s+|\([\w\s,]*\)|analy[sz]e|verbose|query\s+plan)*", re.I)
_LOCKING_HINT = re.compile(r"updlock|xlock|tablockx", re.I)
_CHANGES: dict[type[Node], str] = {
    exp.Insert: "insert",
    exp.Update: "update",
    exp.Delete: "delete",
    exp.Merge: "merge",
    exp.Create: "create",
    exp.Alter: "alter",
    exp.Drop: "drop",
    exp.TruncateTable: "truncate",
    exp.Comment: "alter",
    exp.Grant: "grant",
    exp.Revoke: "grant",
    exp.Transaction: "transaction",
    exp.Commit: "transaction",
    exp.Rollback: "transaction",
}
_UNKNOWN = Query("database_write", verb=None)

# sqlglot logs the text of what it cannot parse, and that may hold a secret.
_parsing = ContextVar("parsing", default=False)
logging.getLogger("sqlglot").addFilter(lambda record: not _parsing.get())


def queries(text: str, dialect: str | None) -> list[Query]:
    """With no dialect, text that servers could split differently must pass as each of them."""
    if len(text) > MAX_CHARACTERS or _UNSAFE_COMMENT.search(text):
        return [_UNKNOWN]
    found: list[Query] = []
    for each in [dialect] if dialect else _COMMON_DIALECTS:
        reading = _in_dialect(text, each)
        if dialect or _splits_differently(text):
            found += reading
        elif _UNKNOWN not in reading:
            found = reading
            break
        else:
            found = found or reading
    return sorted(dict.fromkeys(found), key=lambda q: (q.category != "database_delete", q.reads))


def _splits_differently(text: str) -> bool:
    in_backticks = "".join(text.split("`")[1::2])
    odd = _QUOTING_DIFFERS.search(text) or re.search("""['";]""", in_backticks)
    return bool(odd) or _is_no_comment(text)


def _is_no_comment(text: str) -> bool:
    """In MySQL, `1--1` is two."""
    return re.search(r"--[^\s-]", text) is not None


def _in_dialect(text: str, name: str) -> list[Query]:
    dialect, token = Dialect.get_or_raise(name), _parsing.set(True)
    try:
        tokens = dialect.tokenize(text)
        parser = dialect.parser(max_nodes=_NODES_PER_TOKEN * (len(tokens) + 100))
        if _nests_types(tokens, parser.TYPE_TOKENS):
            return [_UNKNOWN]
        statements = [each for each in parser.parse(tokens, text) if each]
        found = [query for each in statements for query in _statement(each, name)]
    except (SqlglotError, RecursionError):
        return [_UNKNOWN]
    finally:
        _parsing.reset(token)
    # The tree renames the functions that the parser knows, so those are found as written.
    for word, after in pairwise(tokens):
        known = (
            word.text.upper() in parser.FUNCTIONS or word.text.upper() in parser.FUNCTION_PARSERS
        )
        is_call = known and word.token_type is TokenType.VAR and after.text == "("
        if is_call and word.text.lower() not in names.FUNCTIONS:
            found += _does("call", word.text.lower())
    if _hides_statement(statements, tokens):
        found.append(_UNKNOWN)
    if name == "mysql" and any(each.comments for each in tokens) and _is_no_comment(text):
        found.append(_UNKNOWN)
    return found or [_UNKNOWN]


def _nests_types(tokens: list[Any], types: set[TokenType]) -> bool:
    opened = [0]
    for before, token in pairwise(tokens):
        if token.token_type in (TokenType.L_PAREN, TokenType.L_BRACKET):
            opened.append(opened[-1] + (before.token_type in types))
            if opened[-1] > _MAX_NESTED_TYPES:
                return True
        elif token.token_type in (TokenType.R_PAREN, TokenType.R_BRACKET) and len(opened) > 1:
            opened.pop()
    return False


def _hides_statement(statements: list[Node], tokens: list[Any]) -> bool:
    """To SQL Server, `SELECT 1 DELETE FROM t` is two statements. After `AS`, a word starts none."""
    after_as = {token.start for before, token in pairwise(tokens) if before.text.upper() == "AS"}
    return any(
        _is_word(word := alias.args.get("alias") or alias.this, names.LONE_STATEMENTS)
        and word.meta.get("start") not in after_as
        for statement in statements
        for alias in statement.find_all(exp.Alias, exp.TableAlias)
        if not isinstance(alias.parent, exp.CTE)
    )


def _does(verb: str, name: str = "", *, destroys: bool = False) -> list[Query]:
    category = "read" if SQL_EFFECTS[verb] == "read" else "database_write"
    categories = ("database_delete", category) if destroys else (category,)
    return [Query(each, verb=verb, name=name) for each in categories]


def _statement(root: Node, dialect: str) -> Iterator[Query]:
    if isinstance(root, exp.Semicolon):  # What is left of a last comment.
        return
    if isinstance(root, exp.Command):
        yield from _unparsed(root.name.lower(), root.text("expression"), dialect)
    elif isinstance(root, exp.Pragma):
        name = re.match(r"(?:\w+\.)?(\w*)(.*)", root.this.sql(), re.DOTALL)
        assert name
        reads = name[1].lower() in (names.PRAGMAS_WITH_A_NAME if name[2] else names.PRAGMAS)
        yield from _does("select") if reads else _does("pragma", name[1].lower())
    elif isinstance(root, exp.Describe) and not isinstance(root.this, exp.Table):
        inner = list(_statement(root.this, dialect))
        yield from inner if root.args.get("style") else _planned(inner)
    elif isinstance(root, (exp.Query, exp.Values, exp.Describe, exp.Show, *_CHANGES)):
        found = list(_parts(root))
        yield from found or _does("select")
    else:
        yield _UNKNOWN


def _unparsed(word: str, rest: str, dialect: str) -> list[Query]:
    """The parser knows these only by their first word."""
    if word == "explain" and (options := _EXPLAIN_OPTIONS.match(rest)):
        inner = _in_dialect(rest[options.end() :], dialect)
        return inner if "analy" in options[0].lower() else _planned(inner)
    if word == "show" and dialect != "tsql" and "(" not in rest:
        return _does("select")
    if word == "replace" and dialect in ("mysql", "sqlite"):
        return _in_dialect(f"INSERT OR REPLACE {rest}", dialect)
    destroys = word == "truncate" or re.search(r"(?i)\bdrop\b", f"{word} {rest}")
    return [*_does("drop", destroys=True), _UNKNOWN] if destroys else [_UNKNOWN]


def _planned(inner: list[Query]) -> list[Query]:
    """A plan changes no rows, but planning may evaluate a function."""
    kept = [query for query in inner if query.verb in (None, "call", "select", "pragma")]
    return kept or _does("select")


def _parts(root: Node) -> Iterator[Query]:
    changed: set[int] = set()
    for node in root.walk():
        if (verb := _CHANGES.get(type(node))) and not node.find_ancestor(exp.When, exp.Alter):
            tables = _changed_tables(node)
            if not node.args.get("returning"):  # Which reads them too.
                changed.update(map(id, tables))
            for each in _verbs(node, verb):
                for name in [_name(table) for table in _with_sources(node, tables)] or [""]:
                    yield from _does(each, name, destroys=_destroys(node))
        elif isinstance(node, exp.Into):
            changed.add(id(node.this))
            yield from _does("create", _name(node.this)) if node.this else [_UNKNOWN]
        elif isinstance(node, exp.Returning) and node.args.get("into"):
            yield from _does("insert", _name(node.args["into"]))
        elif isinstance(node, exp.In) and isinstance(node.args.get("field"), exp.Column):
            yield from _does("select", _name(node.args["field"]))  # SQLite's `IN table`.
        elif isinstance(node, exp.Table) and id(node) not in changed and node.name:
            if not _is_cte(node):
                yield from _does("select", _name(node))
        elif isinstance(node, exp.Func) and (function := _unknown_function(node)):
            yield from _does("call", function)
        elif isinstance(node, exp.NextValueFor) or _is_word(node, {"nextval"}):
            yield from _does("call", "nextval")
        elif isinstance(node, exp.Lock) or (
            isinstance(node, exp.WithTableHint) and _LOCKING_HINT.search(node.sql())
        ):
            yield from _does("lock")
        elif isinstance(node, exp.Command | exp.DML | exp.DDL) and type(node) not in _CHANGES:
            yield _UNKNOWN


def _unknown_function(node: Node) -> str | None:
    """Under a schema's name it is somebody's own function, whatever it is called."""
    outer, schema = node.parent, ""
    if isinstance(outer, exp.Dot) and outer.expression is node:
        schema = outer.this.sql().lower()
    elif isinstance(outer, exp.Table):
        schema = outer.db.lower()
    unnamed = isinstance(node, exp.Anonymous | exp.AnonymousAggFunc)
    name: str = (node.name if unnamed else node.sql().partition("(")[0] if schema else "").lower()
    if schema not in ("", "pg_catalog"):
        return f"{schema}.{name}"
    return name if unnamed and name not in names.FUNCTIONS else None


def _is_word(node: Node, words: frozenset[str] | set[str]) -> bool:
    return isinstance(node, exp.Identifier) and not node.quoted and node.name.lower() in words


def _is_cte(table: Node) -> bool:
    """Only a name that an enclosing query has defined earlier hides a real table."""
    node = table
    while not table.db and node.parent:
        node, inner = node.parent, node
        ctes = node.expressions[: inner.index] if isinstance(node, exp.With) else []
        if not isinstance(inner, exp.With):
            ctes = ctes or getattr(node, "ctes", [])
        if any(cte.alias == table.name for cte in ctes):
            return True
    return False


def _changed_tables(node: Node) -> list[Node]:
    """With a join, as in MySQL's `UPDATE a, b`, any of its tables may be the one that changes."""
    places = [node.this, node.args.get("securable"), *(node.args.get("tables") or ())]
    if isinstance(node, exp.TruncateTable | exp.Drop):
        places += node.expressions
    return [t for place in places if isinstance(place, exp.Expr) for t in place.find_all(exp.Table)]


def _with_sources(node: Node, targets: list[Node]) -> list[Node]:
    """A target may stand for another table, a subquery or a CTE: `UPDATE t ... FROM users t`."""
    if not isinstance(node, exp.DML):
        return targets
    aliased: dict[str, list[Node]] = {}
    for source in node.find_all(exp.Table, exp.Subquery, exp.CTE):
        if source.alias:
            aliased.setdefault(source.alias.lower(), []).append(source)
    tables = list(targets)
    for table in tables:  # It grows meanwhile, since one CTE may select from another.
        for source in aliased.pop(table.name.lower(), ()):
            tables += source.find_all(exp.Table)
    return tables


def _verbs(node: Node, verb: str) -> list[str]:
    """An insert that replaces rows does more than an insert."""
    conflict = node.args.get("conflict")
    replaces = str(node.args.get("alternative")).lower() == "replace"
    return [verb, "update"] if replaces or (conflict and conflict.expressions) else [verb]


def _destroys(node: Node) -> bool:
    if isinstance(node, exp.Update | exp.Delete):
        where = node.args.get("where")
        return where is None or not _narrows(where.this)
    if isinstance(node, exp.Alter):
        return node.find(exp.Drop, exp.DropPartition, exp.Delete) is not None
    if isinstance(node, exp.Create):
        return bool(node.args.get("replace")) and node.kind in ("TABLE", "SCHEMA", "DATABASE")
    return isinstance(node, exp.Drop | exp.TruncateTable) or bool(node.args.get("overwrite"))


def _narrows(condition: Node) -> bool:
    """False for what plainly holds for every row, such as `1 = 1`, `id = id` or `x OR true`."""
    condition = condition.unnest()
    if isinstance(condition, exp.And | exp.Or):
        parts = map(_narrows, condition.flatten())
        return any(parts) if isinstance(condition, exp.And) else all(parts)
    same = isinstance(condition, exp.Binary) and condition.left == condition.right
    return not same and condition.find(exp.Column) is not None


def _name(table: Node) -> str:
    parts = table.parts if isinstance(table, exp.Table | exp.Column) else [table]
    return ".".join(p.name if p.args.get("quoted") else p.name.lower() for p in parts)
