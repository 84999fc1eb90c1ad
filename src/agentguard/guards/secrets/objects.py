"""Taking secrets out of a value of any type, which keeps its type and shape."""

from __future__ import annotations

import datetime
import io
import numbers
import sys
import uuid
from collections import UserList, UserString, deque
from collections.abc import AsyncIterator, ItemsView, Iterator, Mapping, MappingView, Sequence
from contextlib import closing, suppress
from types import SimpleNamespace
from typing import Any

from agentguard.core.values import (
    SEQUENCES,
    fields_of,
    names_of,
    with_fields,
    with_items,
    with_keys,
)
from agentguard.guards.secrets import binary, items
from agentguard.guards.secrets.fields import names_in_row, redact_field
from agentguard.guards.secrets.names import is_secret_name
from agentguard.guards.secrets.pieces import Pieces
from agentguard.guards.secrets.tables import is_heading

MAX_FILE = 64 << 20

_TEXTLESS = (
    type(None),
    int,
    float,
    numbers.Number,
    datetime.date,
    datetime.time,
    datetime.timedelta,
    uuid.UUID,
)
_COLUMNS = ("columns", "header", "headers", "fields")


class Redactor:
    """What has no secret comes back as the same object. The original is never changed.

    `known` maps the spellings of a policy's secrets, longest first, to their references. With
    `scan`, the scanner looks for others. Raises ValueError for a secret that cannot be taken out.
    """

    def __init__(self, known: Mapping[str, str], *, scan: bool) -> None:
        self._known, self._scan = known, scan
        self.pieces = Pieces(known, scan)

    def text(self, text: str, name: object = None) -> str:
        for form, reference in self._known.items():
            text = text.replace(form, reference)
        return redact_field(text, name) if self._scan else text

    def value(self, value: Any, name: object = None) -> Any:
        """`name` is that of the field that holds it."""
        if isinstance(value, str):
            return value if (new := self.text(value, name)) == value else new
        if type(value) is int and value >= 100 and isinstance(name, str) and is_secret_name(name):
            is_number = self._scan and "token" not in name.lower()  # A tokenizer's are numbers.
            return (
                new if is_number and (new := self.text(str(value), name)) != str(value) else value
            )
        if type(value) in (list, tuple):  # Before the slower tests, since most results are these.
            return value if (parts := self._items(value, name)) is None else type(value)(parts)
        if type(value) is dict:
            return self._record(value, value, name)
        if isinstance(value, _TEXTLESS):
            return value
        if isinstance(value, bytes | bytearray | memoryview):
            data = binary.redacted(old := bytes(value), lambda text: self.text(text, name))
            return value if data is old else data if isinstance(value, bytes) else type(value)(data)
        if (fields := fields_of(value)) is not None or (fields := _attributes(value)) is not None:
            return self._record(value, fields, name)
        if isinstance(value, SEQUENCES):
            return (
                value if (parts := self._items(value, name)) is None else with_items(value, parts)
            )
        return self._other(value, name)

    def _record(self, value: Any, fields: Mapping[Any, Any], name: object) -> Any:
        columns = next(filter(_is_header, [fields[key] for key in _COLUMNS if key in fields]), None)
        changes = {}
        for (key, old), label in zip(fields.items(), names_of(fields, name), strict=True):
            if key in ("data", "stringData") and _is_kubernetes_secret(fields):
                new = self._all_secret(old)
            elif columns and isinstance(old, list) and old is not columns:
                new = self._items(old, label, columns) or old
            else:
                new = self.value(old, label)
            if new is not old:
                changes[key] = new
        value = with_fields(value, changes) if changes else value
        if isinstance(value, Mapping):
            keys = [
                self.text(k, "id") if isinstance(k, str) and not k.isdigit() else k for k in value
            ]
            return value if keys == list(value) else with_keys(value, keys)
        return value

    def _items(self, value: Any, name: object, columns: Any = None) -> list[Any] | None:
        """None if nothing changes. `columns` names the cells of the items, if those are rows."""
        old = list(value)
        new = old if isinstance(value, set | frozenset) else items.across(old, self.pieces.redact)
        if columns is None and len(old) > 1 and _is_header(old[0]) and len(old[0]) > 1:
            columns = old[0] if _is_row(old[1], old[0]) and not _is_pairs(old) else None
        new = [
            self._row(item, columns)
            if _is_row(item, columns) and item is not columns
            else self.value(item, label)
            for item, label in zip(new, names_in_row(old, name), strict=True)
        ]
        return new if any(a is not b for a, b in zip(new, old, strict=True)) else None

    def _all_secret(self, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return self.value(data)
        new = {key: self.value(part, "private_key") for key, part in data.items()}
        return data if new == data else new

    def _row(self, row: Any, columns: Sequence[str]) -> Any:
        cells = [self.value(cell, column) for cell, column in zip(row, columns, strict=True)]
        return row if all(a is b for a, b in zip(cells, row, strict=True)) else type(row)(cells)

    def _other(self, value: Any, name: object) -> Any:
        if isinstance(value, ItemsView):
            return value if (new := self.value(old := dict(value))) is old else new.items()
        if isinstance(value, deque | UserList | MappingView):
            if (parts := self._items(value, name)) is None:
                return value
            return deque(parts, value.maxlen) if isinstance(value, deque) else parts
        if isinstance(value, UserString):
            return value if (new := self.text(value.data, name)) == value.data else UserString(new)
        if _is_a(value, "sqlite3", "Row"):
            return self._sqlite_row(value)
        if isinstance(value, io.IOBase) and (value.closed or not value.readable()):
            return value
        if isinstance(value, io.IOBase) and value.seekable():
            return self._file(value)
        if isinstance(value, Iterator):
            return items.FilteredIterator(value, self.pieces, lambda item: self.value(item, name))
        if isinstance(value, AsyncIterator):
            return items.FilteredAsyncIterator(
                value, self.pieces, lambda item: self.value(item, name)
            )
        if callable(as_dict := getattr(type(value), "_asdict", None)):  # A row, as in SQLAlchemy.
            return value if (new := self.value(old := as_dict(value))) is old else new
        for show in (str, repr):
            text = ""
            with suppress(Exception):  # Then it shows nothing.
                text = show(value)
            if self.text(text, "id") != text:
                raise ValueError(
                    f"a {type(value).__name__} holds a secret that cannot be taken out"
                )
        return value

    def _file(self, file: Any) -> Any:
        start = file.tell()
        if isinstance(file, io.StringIO | io.BytesIO):
            old = file.getvalue()
        else:
            old = file.read(MAX_FILE + 1)
            file.seek(start)
            if len(old) > MAX_FILE:
                raise ValueError(f'an open file is over {MAX_FILE >> 20} MB: use returns="raw"')
        if (new := self.value(old)) is old:
            return file
        return io.StringIO(new, newline="") if isinstance(new, str) else io.BytesIO(new)

    def _sqlite_row(self, row: Any) -> Any:
        names = row.keys()
        if (cells := self._row(old := tuple(row), names)) is old:
            return row
        # Only a cursor can make one.
        with closing(sys.modules["sqlite3"].connect(":memory:")) as database:
            database.row_factory = type(row)
            columns = ", ".join('? AS "{}"'.format(name.replace('"', '""')) for name in names)
            return database.execute(f"SELECT {columns}", cells).fetchone()


def _attributes(value: object) -> Mapping[str, Any] | None:
    """The parts of an object that is known to be no more than its attributes."""
    if isinstance(value, SimpleNamespace) or _is_a(value, "argparse", "Namespace"):
        return vars(value)
    if _is_a(value, "subprocess", "CompletedProcess"):
        return vars(value)
    if attributes := getattr(type(value), "__attrs_attrs__", None):
        return {each.name: getattr(value, each.name, None) for each in attributes}
    return None


def _is_kubernetes_secret(fields: Mapping[Any, Any]) -> bool:
    return isinstance(kind := fields.get("kind"), str) and kind == "Secret"


def _is_a(value: object, module: str, name: str) -> bool:
    """A class whose module is not loaded has no instances, so nothing need be imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _is_header(row: Any) -> bool:
    return type(row) in (list, tuple) and all(isinstance(c, str) and is_heading(c) for c in row)


def _is_row(row: Any, columns: Any) -> bool:
    return columns is not None and type(row) in (list, tuple) and len(row) == len(columns)


def _is_pairs(rows: list[Any]) -> bool:
    """Names and values, such as a request's headers, where the first is no heading."""
    return len(rows[0]) == 2 and not is_secret_name(rows[0][1])
