"""curl and wget: the method, and the files that are named after the URL."""

from __future__ import annotations

import posixpath
import re

from agentguard.guards.shell.apply_program import apply_roles
from agentguard.guards.shell.invocation import Invocation
from agentguard.guards.shell.state import DOWNLOAD, Value, unknown


def _request(call: Invocation, method_flag: str) -> list[Value]:
    arguments = call.arguments
    for method in arguments.flags.get(method_flag, ()):
        call.keys["body"] = call.keys.get(
            "body", "method" in call.keys and call.keys["method"] != "HEAD"
        )
        call.keys["method"] = method.text.upper() if method.exact else "POST"
    # Whatever it saves came from the network, even if the flag comes before the URL.
    call.output = unknown(origin=call.output.origin | DOWNLOAD)
    return [*arguments.operands, *arguments.flags.get("--url", ())]


def _save(call: Invocation, urls: list[Value], folders: list[Value], named_by_server: bool) -> None:
    folder = folders[-1] if folders else Value("")
    for url in urls:
        path = re.sub(r"^(?:\w+://)?[^/]*|[?#].*", "", url.text)
        name = posixpath.join(folder.text, posixpath.basename(path) or "index.html")
        call.write(Value(name, url.known and folder.exact and not named_by_server))


def handle_curl(call: Invocation) -> None:
    arguments = call.arguments
    urls = _request(call, "-X")
    for at, url in enumerate(arguments.operands):
        # curl expands `{a,b}` and `[1-9]` itself, which can change the host or the file.
        local = url.text.lower().startswith("file:")
        start = url.text if local else re.sub(r"^\w+://(?:\[[\da-fA-F:]+\])?|/.*", "", url.text)
        if re.search(r"[{\[]", start):
            arguments.operands[at] = unknown(url.text, url.origin)
    folders = arguments.flags.get("--output-dir", [])
    apply_roles(call)
    if arguments.has("-O", "--remote-name-all"):
        _save(call, urls, folders, arguments.has("-J"))
    for folder in folders:
        for name in arguments.flags.get("-o", ()):
            call.write(Value(f"{folder.text}/{name.text}", folder.exact and name.exact))
    if any(
        "%output{" in layout.text or not layout.exact for layout in arguments.flags.get("-w", ())
    ):
        call.write(unknown("%output{...}"))


def handle_wget(call: Invocation) -> None:
    arguments = call.arguments
    urls = _request(call, "--method")
    apply_roles(call)
    if arguments.has("-i"):
        urls.append(unknown("the URLs in a file"))
        call.fetch(urls[-1])
    if not arguments.has("-O", "--spider"):
        named_by_server = arguments.has("--content-disposition", "-r", "-m", "-p")
        _save(call, urls, arguments.flags.get("-P", []), named_by_server)
