"""A redirect is a `Read`, a `Write` or a `Fetch` of its own."""

from __future__ import annotations

from collections.abc import Sequence

from agentguard.guards.shell.call import Call
from agentguard.guards.shell.state import Value, unknown
from agentguard.guards.shell.tree import Redirect

_SOCKETS = ("/dev/tcp/", "/dev/udp/")


def redirect_input(call: Call, redirects: Sequence[Redirect], targets: list[list[Value]]) -> None:
    for redirect, values in zip(redirects, targets, strict=True):
        for value in values if redirect.operator[0] == "<" else ():
            if redirect.operator != "<<":
                if not _connects(call, value, sends=redirect.operator == "<>"):
                    if not _is_descriptor(redirect, value):
                        call.read(value)
                    if (
                        not value.known
                        and not value.places
                        and "/dev/".startswith(value.prefix[:5])
                    ):
                        call.frame.walk.redirected("network", "A redirect may open a connection.")
                value = unknown(origin=value.origin | call.output.origin)
            if redirect.descriptor in ("", "0"):
                call.frame.stdin = value
            call.output = unknown(origin=call.output.origin | value.origin)


def redirect_output(call: Call, redirects: Sequence[Redirect], targets: list[list[Value]]) -> None:
    for redirect, values in zip(redirects, targets, strict=True):
        for value in values if ">" in redirect.operator else ():
            if not _is_descriptor(redirect, value) and not _connects(call, value, sends=True):
                call.write(value, own=False)
            # Messages may now be mixed into the output, or the output be gone.
            if redirect.descriptor != "2" or value.text != "/dev/null":
                call.output = unknown(origin=call.output.origin)


def _is_descriptor(redirect: Redirect, value: Value) -> bool:
    number = value.text.removesuffix("-")
    return redirect.operator[-1] == "&" and value.exact and (number.isdecimal() or not number)


def _connects(call: Call, value: Value, *, sends: bool) -> bool:
    if not value.text.startswith(_SOCKETS):
        return False
    address = value.text[len("/dev/tcp/") :].replace("/", ":", 1)
    url = Value(f"http://{address}/", value.known)
    call.fetch(url, "POST" if sends else "GET", body=sends, own=False)
    return True
