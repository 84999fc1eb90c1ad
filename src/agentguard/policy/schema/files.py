"""Reading policy files."""

from __future__ import annotations

import json
import os
import re
import tomllib
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from agentguard.core.errors import PolicyError
from agentguard.policy.schema.errors import explain
from agentguard.policy.schema.tables import HostLists

MAX_BYTES = 16 * 2**20

_FILE_LISTS = {"paths": ("roots", "read_only_roots"), "network": ("include",)}
_JSON_HINT = "JSON takes double quotes, and neither comments nor a comma after the last item."
_TOML_HINTS = {
    "[\u2018\u2019\u201c\u201d]": "It has curly quotes: use straight ones.",
    "\u00a0": "It has a no-break space: use a plain one.",
    r'"[^"]*\\': "A backslash in double quotes is an escape: use / or 'single quotes'.",
    r"=\s*(True|False|TRUE|FALSE)\b": "Write true and false in lower case.",
    r"=\s*\[?\s*[A-Za-z.*/]": "Text goes in quotes.",
    r"^\s*[\w-]+:": "That looks like YAML: a policy is TOML or JSON.",
}


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The keys of a TOML file, or of a JSON file if its name ends in `.json`."""
    name, text = os.fspath(path), ""
    try:
        with open(os.path.expanduser(name), encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise ValueError(f"larger than the limit of {MAX_BYTES // 2**20} MB")
        is_json = name.lower().endswith(".json")
        keys = json.loads(text, object_pairs_hook=_once_each) if is_json else tomllib.loads(text)
    except OSError as error:
        raise PolicyError(f"{name}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise PolicyError(f"{name}: is not UTF-8 text. Save it with that encoding.") from None
    except tomllib.TOMLDecodeError as error:
        raise PolicyError(f"{name}: is not valid TOML: {error}. {_hint(text, error)}") from None
    except json.JSONDecodeError as error:
        raise PolicyError(f"{name}: is not valid JSON: {error}. {_JSON_HINT}") from None
    except (ValueError, RecursionError) as error:
        raise PolicyError(f"{name}: {error}") from None
    if not isinstance(keys, dict):
        raise PolicyError(f"{name}: must hold one object of keys, not a {type(keys).__name__}")
    keys.pop("$schema", None)
    return keys


def read_host_lists(path: str) -> HostLists:
    try:
        return HostLists(**read(path))
    except ValidationError as error:
        raise PolicyError(f"network.include: {path}: {explain(error, HostLists)}") from None
    except PolicyError as error:
        raise PolicyError(f"network.include: {error}") from None


def anchored(keys: Mapping[str, Any], folder: str) -> dict[str, Any]:
    """`keys`, with each name of a file or folder made absolute from `folder`."""
    keys = dict(keys)
    if "workspace" in keys:
        keys["workspace"] = absolute(keys["workspace"], folder)
    for table, names in _FILE_LISTS.items():
        if isinstance(section := keys.get(table), Mapping):
            keys[table] = {k: absolute(v, folder) if k in names else v for k, v in section.items()}
    return keys


def absolute(value: object, folder: str) -> object:
    """Anything that is not a path is left for the model to refuse."""
    if isinstance(value, list | tuple):
        return [absolute(item, folder) for item in value]
    if not isinstance(value, str | os.PathLike):
        return value
    path = os.fspath(value).replace("\\", "/") if isinstance(value, str) else os.fspath(value)
    return os.path.normpath(os.path.join(folder, os.path.expanduser(path)))


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    for key, value in pairs:
        if key in keys:
            raise ValueError(f"the key {key!r} stands twice, so one of them would be lost")
        keys[key] = value
    return keys


def _hint(text: str, error: Exception) -> str:
    number = re.search(r"line (\d+)", str(error))
    line = text.split("\n")[int(number[1]) - 1] if number else text.rstrip().rpartition("\n")[2]
    return next((hint for sign, hint in _TOML_HINTS.items() if re.search(sign, line[:1000])), "")
