"""The files and URLs that a request for a resource or a prompt names."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from urllib.parse import unquote

from agentguard.core.calls import ToolSpec
from agentguard.core.values import texts
from agentguard.mcp_proxy.content import Json

METHODS = ("resources/read", "prompts/get")

_WEB = re.compile(r"(?i)(https?|wss?|ftps?):")
_FILE = re.compile(r"(?is)file:(?://(?:localhost(?=/))?)?(?:/(?=[a-z]:))?(.+)")
_URL_ARGUMENT = re.compile(r"(?i)ur[il]s?$")
_PATH_ARGUMENT = re.compile(
    r"(?i)(^|[\W_]|(?-i:(?=[A-Z])))(file_?(path|name)?|path|dir(ectory)?|folder)s?$"
)


def as_call(method: str, params: Json, workspace: str) -> tuple[Json, ToolSpec] | None:
    """The arguments and the spec to give the gate. None if the request names neither."""
    if method == "resources/read":
        shown = values = {"uri": params.get("uri")}
    else:
        values = params.get("arguments") or {}
        shown = {"name": params.get("name"), "arguments": values}
    paths: list[str] = []
    urls: list[str] = []
    for name, value in values.items():
        for text in map(str.strip, texts(value)):
            # A sentence that begins with a link is text for the model, and no address.
            if _WEB.match(text) and (_URL_ARGUMENT.search(name) or len(text.split()) == 1):
                urls.append(text)
            else:
                paths += _paths(name, text, workspace)
    named = {key: found for key, found in (("paths", paths), ("urls", urls)) if found}
    spec = ToolSpec(
        reads="paths" if paths else (), fetches="urls" if urls else (), untrusted=bool(urls)
    )
    return (shown | named, spec) if named else None


def _paths(name: str, text: str, workspace: str) -> Iterator[str]:
    """Each file that a server may take the text for, since it gets the request as it is."""
    if uri := _FILE.fullmatch(text):
        spellings = {unquote(uri[1]), unquote(re.split("[?#]", uri[1])[0])}
    else:
        spellings = {text}
    for path in sorted(map(os.path.expanduser, spellings - {""})):
        if uri or _PATH_ARGUMENT.search(name) or os.path.isfile(os.path.join(workspace, path)):
            yield path
        # The server runs in the proxy's own folder, which need not be the workspace.
        if not os.path.isabs(path) and os.getcwd() != workspace and os.path.isfile(path):
            yield os.path.abspath(path)
