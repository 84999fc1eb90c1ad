"""A redirect is a `Read`, a `Write` or a `Fetch` of its own."""

from __future__ import annotations

from collections.abc import Sequence

from agentguard.guards.shell.invocation import Invocation
from agentguard.guards.shell.state import DOWNLOAD, PROCESSES, Value, unknown
from agentguard.guards.shell.tree import Redirect, Text

_SOCKETS = ("/dev/tcp/", "/dev/udp/")
_REOPENS = "A redirect could reopen an input file for writing."


def redirect_input(
    call: Invocation, redirects: Sequence[Redirect], targets: list[list[Value]]
) -> None:
    has_input = call.frame.piped
    for redirect, values in zip(redirects, targets, strict=True):
        if not all(isinstance(part, Text) for part in redirect.target.parts):
            # A substitution here can take part of the input that an earlier redirect set up.
            call.frame.stdin = call.frame.stdin.guessed()
        for value in values if redirect.operator[0] == "<" else ():
            if redirect.operator != "<<":
                _open(call, redirect, value)
                value = unknown(origin=value.origin | call.output.origin & (DOWNLOAD | PROCESSES))
                if redirect.operator == "<&" or values[0].text.startswith("/dev/"):
                    value = unknown(origin=value.origin | call.frame.stdin.origin)
            if redirect.descriptor in ("", "0"):
                # zsh joins this to a pipe or an earlier redirect, where bash replaces them.
                earlier = call.frame.stdin
                if has_input:
                    text = earlier.text if earlier.known else ""
                    value = unknown(text + value.text, earlier.origin | value.origin)
                call.frame.stdin, call.frame.piped = value, redirect.operator == "<<"
                has_input = True
            call.output = unknown(origin=call.output.origin | value.origin)
    call.files = 0


def _open(call: Invocation, redirect: Redirect, value: Value) -> None:
    walk = call.frame.walk
    descriptor = redirect.descriptor.lstrip("0") or "0"
    walk.inputs.add(descriptor)
    if descriptor in ("1", "2"):
        walk.redirected("unknown", _REOPENS)
    if _connects(call, value, sends=redirect.operator == "<>") or _is_descriptor(redirect, value):
        return
    call.read(value)
    if not value.known and not value.places and "/dev/".startswith(value.prefix[:5]):
        walk.redirected("network", "A redirect's file is not worked out, and may be a connection.")


def redirect_output(
    call: Invocation, redirects: Sequence[Redirect], targets: list[list[Value]]
) -> None:
    walk = call.frame.walk
    for redirect, values in zip(redirects, targets, strict=True):
        for value in values if ">" in redirect.operator else ():
            if _is_descriptor(redirect, value):
                if value.text != "-" and (value.text.strip("-").lstrip("0") or "0") in walk.inputs:
                    walk.redirected("unknown", _REOPENS)
            elif not _connects(call, value, sends=True):
                call.write(value, own=False)
            # Messages may now be mixed into the output, or the output be gone.
            if redirect.descriptor != "2" or value.text != "/dev/null":
                call.output = unknown(origin=call.output.origin)


def _is_descriptor(redirect: Redirect, value: Value) -> bool:
    number = value.text.removesuffix("-")
    is_number = number.isascii() and number.isdecimal()
    return redirect.operator[-1] == "&" and value.exact and (is_number or value.text == "-")


def _connects(call: Invocation, value: Value, *, sends: bool) -> bool:
    if not value.text.startswith(_SOCKETS):
        return False
    address = value.text[len("/dev/tcp/") :].replace("/", ":", 1)
    url = Value(f"http://{address}/", value.known)
    call.fetch(url, "POST" if sends else "GET", body=sends, own=False)
    return True
